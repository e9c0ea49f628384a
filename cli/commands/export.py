"""`livemesh export`."""

from argparse import Namespace
from pathlib import Path

from ... import exports
from ...exports.overlay.footage import overlay_in
from ...exports.registry import exported
from ...stream import load


def export(options: Namespace) -> None:
    motion = load(options.input, options.models)
    folder = folder_of(options.input)
    out = options.out or folder
    person = options.person
    exports.export(motion, out, options.export, person=person, overwrite=options.overwrite, overlay=overlay_in(folder))
    for name in options.export:
        files = sorted(path.name for path in exported(out, [name], person))
        print(f"{name}: {f'{len(files)} files' if len(files) > 4 else ', '.join(files) or 'nobody to write'}")
    print(f"Results: {out}")


def folder_of(result: Path) -> Path:
    """A result may be named by its folder or by its `motion.npz`."""
    return result if result.is_dir() else result.parent
