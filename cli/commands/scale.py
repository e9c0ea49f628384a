"""`livemesh scale`."""

import json
from argparse import Namespace

from ...exports import FORMATS, export
from ...exports.overlay.footage import overlay_in
from ...exports.registry import exported
from ...exports.results.job import earlier_results
from ...exports.results.summary import RUN_KEYS, write_summary
from ...stream import load, with_heights


def scale(options: Namespace) -> None:
    motion = with_heights(load(options.input, options.models), options.height_m)
    earlier_results(options.input, options.out, options.overwrite)
    old_summary = options.input / "summary.json"
    run = json.loads(old_summary.read_bytes()) if old_summary.is_file() else {}
    options.out.mkdir(parents=True, exist_ok=True)
    motion.save(options.out / "motion.npz")
    write_summary(motion, {key: run[key] for key in RUN_KEYS if key in run}, options.out / "summary.json")
    if stale := [name for name in FORMATS if exported(options.out, [name])]:
        export(motion, options.out, stale, overwrite=True, overlay=overlay_in(options.input))
        print(f"Exported again at the new scale: {', '.join(stale)}")
    print(f"Results: {options.out}")
