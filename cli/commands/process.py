"""`livemesh process` and `livemesh demo`."""

import sys
import threading
from argparse import Namespace
from contextlib import ExitStack
from functools import cache

from ...engines import catalog
from ...engines.models import Models
from ...engines.store import ModelStore
from ...exports.exporting import checked_rigging
from ...exports.results.job import JobOptions, Outcome, is_collection, run_job
from ...scene.errors import LivemeshError
from ..options import models_from, settings_from
from ..progress import progress_bars
from ..signals import stopping_gently

_LENS_WORDS = {
    "fov": "from --fov",
    "intrinsics": "from the calibration",
    "metadata": "from the file's metadata",
    "estimate": "estimated",
    "prior": "a guess; set --fov for true depth",
}


def demo(options: Namespace) -> int:
    options.inputs = [ModelStore.at(options.models).path(catalog.DEMO_CLIP)]
    options.ray = None
    options.keypoints = None
    return process(options)


def process(options: Namespace) -> int:
    job = JobOptions(
        settings=settings_from(options),
        start_s=options.start,
        end_s=options.end,
        fps=options.fps,
        keypoints=options.keypoints,
        overlay=options.overlay,
        layers=options.draw,
        formats=options.export,
        rigging=checked_rigging(options.character, options.in_place),
        earlier="overwrite" if options.overwrite else "resume" if options.resume else "refuse",
    )
    if len(options.inputs) > 1 or is_collection(options.inputs[0], job) or options.ray:
        if job.keypoints:
            raise LivemeshError("--keypoints goes with one video or picture, and without --ray")
        from .batch import process_many

        return process_many(options, job)
    stop = threading.Event()
    with ExitStack() as stack:

        @cache
        def load_models() -> Models:
            models = models_from(options)
            stack.enter_context(stopping_gently(stop.set))  # Until now there was nothing to save.
            return models

        show = stack.enter_context(progress_bars())
        outcome = run_job(options.inputs[0], options.out, job, load_models, show, stop)
    if outcome.state == "stopped":
        print(f"livemesh: {outcome.note}; --resume carries on", file=sys.stderr)
        return 130
    _report(outcome, load_models())
    print(f"Results: {options.out}")
    return 0


def _report(outcome: Outcome, models: Models) -> None:
    shot = outcome.first_shot
    assert shot
    print(f"{outcome.found}, in {outcome.seconds:.1f} s ({models.engine.name} engine on {models.backend.name}).")
    give_or_take = f", give or take {shot.vfov_sd_deg:.0f}" if shot.vfov_sd_deg else ""
    print(f"Lens: {shot.camera.vfov_deg:.1f} degrees vertically{give_or_take} ({_LENS_WORDS[shot.lens_source]}).")
    if outcome.note:
        print(f"Incomplete: {outcome.note}.")
    for notice in outcome.notices:
        print(f"livemesh: {notice}", file=sys.stderr)
