"""`livemesh export`."""

from argparse import Namespace
from pathlib import Path

from ...exports.exporting import add_exports, checked_rigging
from ...exports.registry import USUAL, export_named, exports_of
from ...exports.results.folder import ResultFolder, overlay_in
from ...stream import load
from ..progress import progress_bars

MAX_NAMED_FILES = 4


def export(options: Namespace) -> None:
    options.input.stat()  # A result that is not there is named before any folder is made for it.
    source = folder_of(options.input)
    formats = options.export or (() if options.character else USUAL)
    wanted = exports_of(formats, options.person, checked_rigging(options.character, options.in_place))
    with ResultFolder(options.out or source) as folder, progress_bars() as show:
        motion = load(options.input, options.models)
        names = add_exports(folder, motion, wanted, options.overwrite, overlay_in(source), show)
    for format, _, _ in wanted:
        files = [name for name in names if (named := export_named(name)) and named.format == format]
        listed = f"{len(files)} files" if len(files) > MAX_NAMED_FILES else ", ".join(files)
        print(f"{format}: {listed or 'nobody to write'}")
    print(f"Results: {folder.path}")


def folder_of(result: Path) -> Path:
    """A result may be named by its folder or by its `motion.npz`."""
    return result if result.is_dir() else result.parent
