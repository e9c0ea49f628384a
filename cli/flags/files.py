"""The commands that take a file."""

from argparse import SUPPRESS, ArgumentParser
from pathlib import Path

from .common import HEIGHT, Commands, store, tracking
from .engines import engine
from .exports import drawing, exporting, rigging
from .values import rate, seconds


def add_commands(commands: Commands) -> None:
    shared = _causal, tracking, engine
    demo = commands.add("demo", "commands.process:demo", "fetch a short clip and process it", _output, *shared)
    demo.add_argument("--out", type=Path, default=Path("out/demo"), metavar="DIR", help="default: %(default)s")

    process = commands.add(
        "process", "commands.process:process", "find the people in a video or picture", _output, *shared
    )
    process.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="videos, pictures or folders of them")
    process.add_argument("--keypoints", type=Path, metavar="PATH", help="lift these: OpenPose's JSON or COCO results")
    process.add_argument("--ray", metavar="ADDRESS", help="run on this Ray cluster, which must see the same paths")
    process.add_argument("--out", type=Path, required=True, metavar="DIR", help="for motion.npz, summary.json, overlay")

    scale = commands.add(
        "scale", "commands.scale:scale", "give people their true heights, without running the networks", store
    )
    scale.add_argument("input", type=Path, metavar="DIR", help="what `process` wrote")
    scale.add_argument("--height", required=True, **HEIGHT)
    scale.add_argument("--out", type=Path, required=True, metavar="DIR", help="may be the same, with --overwrite")
    scale.add_argument("--overwrite", action="store_true", help="replace an earlier result in the folder")

    bench = commands.add("bench", "bench.stages:bench", "time each stage", *shared)
    bench.add_argument(
        "input", type=Path, nargs="?", metavar="INPUT", help="default: the demo's clip; `live` times the server"
    )


def _causal(command: ArgumentParser) -> None:
    command.add_argument("--causal", action="store_true", default=SUPPRESS, help="use no later frame, as if live")


def _output(command: ArgumentParser) -> None:
    drawing(command)
    exporting(command)
    rigging(command)
    command.add_argument("--start", type=seconds, default=0.0, metavar="TIME", help="such as 90, 1:30 or 0:01:30.5")
    command.add_argument("--end", type=seconds, default=float("inf"), metavar="TIME", help="from the file's start too")
    command.add_argument("--fps", type=rate, metavar="N", help="the rate of numbered pictures, or of a bare stream")
    earlier = command.add_mutually_exclusive_group()
    earlier.add_argument("--overwrite", action="store_true", help="replace an earlier result in the folder")
    earlier.add_argument("--resume", action="store_true", help="carry on a run that was interrupted")
