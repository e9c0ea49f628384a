"""`livemesh scale`."""

from argparse import Namespace

from ...exports.results.folder import ResultFolder, overlay_in, read_listing
from ...exports.results.publish import foreseen_names, publish
from ...exports.results.summary import RUN_KEYS, read_summary
from ...stream import load, with_heights
from ..progress import progress_bars
from .export import folder_of


def scale(options: Namespace) -> None:
    source = folder_of(options.input)
    with ResultFolder(options.out) as folder, progress_bars() as show:
        motion = with_heights(load(options.input, options.models), options.height_m)
        folder.check_room(foreseen_names(folder, None, ()), options.overwrite, options.input)
        ids = {None, *motion.rows["track_id"].tolist()}
        exports = [export for export in folder.exports() if export.person in ids]
        summary = read_summary(source)
        listing = read_listing(source)
        if not source.samefile(folder.path):
            folder.end_run()
        publish(
            folder,
            motion,
            {key: summary[key] for key in RUN_KEYS if key in summary},
            overlay=overlay_in(source),
            exports=exports,
            fingerprint=listing.fingerprint,
            is_whole=listing.is_whole,
            on_progress=show,
        )
    if exports:
        print(f"Exported again at the new scale: {', '.join(dict.fromkeys(export.format for export in exports))}")
    print(f"Results: {options.out}")
