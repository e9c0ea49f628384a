"""`livemesh process` and `livemesh demo`."""

import sys
from argparse import Namespace

from ...engines import catalog
from ...engines.models import Models
from ...engines.store import ModelStore
from ...exports.results.job import Job, Outcome
from ..options import models_from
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
    return process(options)


def process(options: Namespace) -> int:
    if len(options.inputs) > 1 or options.inputs[0].is_dir() or options.ray:
        from .batch import process_many

        return process_many(options)
    job = Job(options.inputs[0], options.out, options)
    models = models_from(options)
    with stopping_gently(job.stop):
        outcome = job.run(models)
    if outcome.interrupted:
        print(
            f"livemesh: {outcome.stopped_early}, which are saved in {options.out}; --resume carries on", file=sys.stderr
        )
        return 130
    _report(outcome, models)
    print(f"Results: {options.out}")
    return 0


def _report(outcome: Outcome, models: Models) -> None:
    shot = outcome.first_shot
    found = {0: "Nobody", 1: "1 person"}.get(outcome.people, f"{outcome.people} people")
    frames = "1 frame" if outcome.frames == 1 else f"{outcome.frames} frames"
    print(f"{found} in {frames}, in {outcome.seconds:.1f} s ({models.engine.name} engine on {models.backend.name}).")
    give_or_take = f", give or take {shot.vfov_sd_deg:.0f}" if shot.vfov_sd_deg else ""
    print(f"Lens: {shot.camera.vfov_deg:.1f} degrees vertically{give_or_take} ({_LENS_WORDS[shot.lens_source]}).")
    if shot.camera_moves:
        print("The camera moves, so there is no floor: positions are relative to the camera.")
    if outcome.stopped_early:
        print(f"Incomplete: {outcome.stopped_early}.")
