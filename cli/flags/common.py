"""Flags that several commands share."""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .values import heights, number, rate


class Commands:
    def __init__(self, top: ArgumentParser) -> None:
        self._commands = top.add_subparsers(required=True, metavar="COMMAND")

    def add(self, name: str, run: str, about: str, *groups: Callable[[ArgumentParser], None]) -> ArgumentParser:
        """`run` is `module:function` in `cli`; it gets the parsed flags, and may return an exit status."""
        command = self._commands.add_parser(name, help=about, description=about)
        command.set_defaults(run=run)
        for group in groups:
            group(command)
        return command


def store(command: ArgumentParser) -> None:
    command.add_argument(
        "--models", type=Path, metavar="DIR", help="model store (default: $LIVEMESH_MODELS or a cache)"
    )


HEIGHT: dict[str, Any] = {
    "dest": "height_m",
    "type": heights,
    "metavar": "M",
    "help": "the main person's height in metres, or heights by id such as 0=1.82,1=1.64",
}


def tracking(command: ArgumentParser) -> None:
    """Each `dest` is a field of `Settings`, which holds the defaults."""
    group = command.add_argument_group("tracking", argument_default=SUPPRESS)
    group.add_argument("--fov", dest="fov_deg", type=number, metavar="DEG", help="vertical field of view, upright")
    group.add_argument("--intrinsics", type=Path, metavar="FILE", help="a calibration in YAML, XML, JSON or TOML")
    group.add_argument("--height", **HEIGHT)
    group.add_argument("--hands", action="store_true", help="track wrists and fingers too")
    group.add_argument(
        "--rotate", type=int, choices=(0, 90, 180, 270), help="turn the picture clockwise first; 0 forbids a guess"
    )
    group.add_argument("--face", action="store_true", help="track expressions and gaze too")
    group.add_argument("--mirror", action="store_true", help="flip the picture first, for a mirrored webcam")
    group.add_argument("--max-people", type=int, metavar="N", help="follow the N most prominent (default: 16)")
    group.add_argument("--person", type=int, metavar="ID", help="give results for this id only")
    group.add_argument("--detector", metavar="NAME", help="search with an object detector from the hub or a folder")
    group.add_argument("--pose-model", metavar="NAME", help="a ViTPose from the hub or a folder, to outvote MediaPipe")
    group.add_argument("--smoothing", type=number, metavar="X", help="its strength; 0 turns it off (default: 1)")
    group.add_argument("--capture-fps", type=rate, metavar="FPS", help="the true rate of a slow-motion file")
