"""Flags and commands for exporting and replaying results."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from ...exports.overlay import LAYERS, USUAL_LAYERS
from ...exports.registry import FORMATS, USUAL, format_names
from ...scene.errors import LivemeshError
from .common import Commands, store
from .web import page


def add_commands(commands: Commands) -> None:
    export = commands.add(
        "export", "commands.export:export", "write a result in other formats, without the networks", _result, rigging
    )
    export.add_argument(
        "--export",
        "--format",
        type=_formats,
        metavar="FORMATS",
        help=f"any of {','.join(FORMATS)}; default: {','.join(USUAL)}, or with --character only glb",
    )
    export.add_argument("--person", type=int, metavar="ID", help="export this id only")
    export.add_argument("--out", type=Path, metavar="DIR", help="default: the result's own folder")
    export.add_argument("--overwrite", action="store_true", help="replace earlier exports in the folder")

    view = commands.add("view", "commands.view:view", "replay a result, with a timeline", _result)
    view.add_argument("--view", choices=["open3d", "web"], help="default: open3d where it can run, else web")
    page(view, sessions=32)


def drawing(command: ArgumentParser) -> None:
    overlay = command.add_mutually_exclusive_group()
    overlay.add_argument("--no-overlay", dest="overlay", action="store_false", help="skip drawing the meshes")
    about = f"what the overlay shows: any of {','.join(LAYERS)}; default: {','.join(USUAL_LAYERS)}"
    overlay.add_argument("--draw", type=_layers, default=USUAL_LAYERS, metavar="WHAT", help=about)


def exporting(command: ArgumentParser) -> None:
    about = f"also write any of {','.join(FORMATS)}"
    command.add_argument("--export", type=_formats, default=(), metavar="FORMATS", help=about)


def rigging(command: ArgumentParser) -> None:
    command.add_argument("--character", type=Path, metavar="FILE", help="a rigged GLB, glTF or VRM for motion.glb")
    command.add_argument("--in-place", action="store_true", help="keep the hips over the origin in glb, bvh and vrma")


def _result(command: ArgumentParser) -> None:
    command.add_argument("input", type=Path, metavar="DIR", help="what `process` or `live --record` wrote")
    store(command)


def _layers(text: str) -> tuple[str, ...]:
    names = tuple(name.strip().lower() for name in text.removesuffix(",").split(","))
    if unknown := [name for name in names if name not in LAYERS]:
        raise ArgumentTypeError(f"cannot draw {unknown[0]!r}; choose from {', '.join(LAYERS)}")
    return names


def _formats(text: str) -> tuple[str, ...]:
    try:
        return format_names(text)
    except LivemeshError as error:
        raise ArgumentTypeError(error) from error
