"""The flags of the commands that serve the page."""

from argparse import ArgumentParser
from pathlib import Path


def page(command: ArgumentParser, sessions: int) -> None:
    group = command.add_argument_group("the page")
    group.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="H",
        help="any other than the default, %(default)s, gets HTTPS and a token",
    )
    group.add_argument("--port", type=int, default=8765, metavar="P", help="default: %(default)s; 0 takes a free one")
    group.add_argument("--cert", type=Path, metavar="FILE", help="PEM certificate and key; default: self-signed")
    group.add_argument(
        "--ice", action="append", default=[], metavar="URL", help="stun:HOST[:PORT] or turn:USER:PASSWORD@HOST[:PORT]"
    )
    group.add_argument("--max-sessions", type=int, default=sessions, metavar="N", help="at once; default: %(default)s")
    group.add_argument("--no-open", dest="open", action="store_false", help="do not open the page in a browser")


def takes(command: ArgumentParser) -> None:
    group = command.add_argument_group("takes made in the page")
    group.add_argument("--takes", type=Path, metavar="DIR", help="where they are kept; default: in your data folder")
    group.add_argument(
        "--keep-hours", type=float, default=24, metavar="H", help="with --host, their life; default: %(default)s"
    )
    group.add_argument(
        "--keep-gb", type=float, default=20, metavar="GB", help="with --host, room for them all; default: %(default)s"
    )
