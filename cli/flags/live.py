"""The commands for live video."""

from pathlib import Path

from .common import Commands, store, tracking
from .engines import engine
from .exports import exporting
from .web import page, takes


def add_commands(commands: Commands) -> None:
    live = commands.add(
        "live", "commands.live:live", "track a webcam, a stream or a playing file, and show it", tracking, engine
    )
    live.add_argument(
        "input", nargs="?", metavar="CAMERA|FILE|URL", help="a camera's index or name; default: the first camera"
    )
    live.add_argument("--view", choices=["open3d", "web", "none"], help="default: open3d where it can run, else web")
    live.add_argument("--loop", action="store_true", help="play a file over and over")
    live.add_argument(
        "--camera-cert", type=Path, metavar="FILE", help="trust an https or rtsps camera's own certificate, in PEM"
    )
    live.add_argument("--record", type=Path, metavar="DIR", help="write motion.npz, summary.json and overlay.mp4")
    live.add_argument("--overwrite", action="store_true", help="replace an earlier recording in the folder")
    exporting(live)
    live.add_argument("--vmc", metavar="HOST:PORT", help="send one person to a VMC receiver, such as 127.0.0.1:39539")
    live.add_argument("--json", action="store_true", help="print each result as a line of JSON")
    page(live, sessions=32)
    takes(live)

    recover = commands.add(
        "recover", "commands.recover:recover", "save the recording of a live run that was killed", store
    )
    recover.add_argument("input", type=Path, metavar="DIR", help="the folder that it was recording in")
    recover.add_argument("--overwrite", action="store_true", help="replace an earlier result in the folder")

    serve = commands.add(
        "serve", "commands.serve:serve", "open the studio: a page for videos and cameras", tracking, engine
    )
    page(serve, sessions=4)
    takes(serve)
