"""`livemesh train`."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...engines import catalog
from ...engines.models import Models
from ...engines.store import ModelStore
from ...exports.characters.animations import animations
from ...scene.body import OPEN_BODY_PATH
from ...scene.errors import LivemeshError
from ...training.body.bake import adult_body, bake_body
from ...training.body.calibrate import calibrate_landmarks
from ...training.data.clips.examples import Examples
from ...training.data.clips.render import Seen, render_people
from ...training.data.mocap import CAPTURED, RATE_HZ, Mocap, from_animation

if TYPE_CHECKING:
    from ...training.jobs.loop import Job, Run

_USUAL_STEPS = {"lifter": 8000, "build": 2000, "humanfov": 1500, "camerahmr": 5000, "densekp": 5000}
_TRAINING_POSES = 300_000
_HELD_OUT_POSES = 10_000
_EXTRAPOSE = "small", "hourglass", "no_camera", "no_bones", "no_direction_loss", "mixture", "poses", "fixed_bones"
_RECIPE = "people", "mocap", "h36m", "photos", "panoramas", "labels", "backbone", "seed", *_EXTRAPOSE
"""The flags that a resumed run may not change."""


def train(options: Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    try:
        match options.step:
            case "body":
                bake_body().save(options.out / OPEN_BODY_PATH.name)
            case "face":
                _face(options)
            case "render":
                _render(options)
            case "pictures":
                _pictures(options)
            case "landmarks":
                examples = Examples.of(Seen.load(options.people, "train"))
                calibrate_landmarks(examples).save(options.out / OPEN_BODY_PATH.name)
            case "lifter" | "ablation" if not vars(options).get("people"):
                _extrapose(options)
            case _:
                _train(_job(options), _run(options, _USUAL_STEPS[options.step]))
    except ModuleNotFoundError as error:
        raise LivemeshError(f'training needs {error.name}; in the checkout, run: pip install ".[train]"') from error
    print(f"Written to {options.out}")


def _face(options: Namespace) -> None:
    from ...training.face.bake import bake_face
    from ...training.face.portraits import PortraitStudio
    from ...training.face.regress import fit_regressor, observe_faces

    shapes, traits = bake_face()
    shapes.save(options.out / catalog.OPEN_FACE.path.name)
    studio = PortraitStudio(adult_body(), shapes, traits)
    seen = observe_faces(studio, Models(options.models).face_landmarker, options.count)
    fit_regressor(seen, adult_body(), shapes).save(options.out / catalog.EXPRESSION.path.name)


def _render(options: Namespace) -> None:
    clips = [from_animation(*each) for path in options.animations for each in animations(path, CAPTURED, RATE_HZ)]
    work = options.count, ModelStore.at(options.models), options.processes
    render_people(options.out, options.mocap, options.backgrounds, *work, not options.no_silhouettes, clips)


def _pictures(options: Namespace) -> None:
    from ...training.data.pictures import render_pictures

    if any(options.out.iterdir()) and not options.overwrite:
        raise LivemeshError(f"{options.out} is not empty; add --overwrite to replace its pictures and labels")
    rng = np.random.default_rng([options.seed, options.split == "val"])
    render_pictures(options.out, Mocap.load(options.mocap, options.split), options.backgrounds, options.count, rng)


def _run(options: Namespace, usual_steps: int) -> "Run":
    from ...training.jobs.loop import Run

    steps = options.steps or usual_steps
    return Run(options.out, steps, options.seed, options.devices, options.machines, _given(options, _RECIPE))


def _given(options: Namespace, names: Sequence[str]) -> str:
    """Those of the flags that are set, as text."""
    words: list[object] = []
    for name in names:
        if value := vars(options).get(name):
            words += [f"--{name.replace('_', '-')}", *([] if value is True else np.ravel(value))]
    return " ".join(str(word.resolve() if isinstance(word, Path) else word) for word in words)


def _train(job: "Callable[[], Job]", run: "Run") -> None:
    from ...training.jobs import loop

    if report := loop.train(job, run).report:
        print(f"Error on held-out data: {report}")


def _job(options: Namespace) -> "Callable[[], Job]":
    if options.step == "lifter":
        from ...training.jobs.pose_job import pose_job

        if flags := _given(options, _EXTRAPOSE):
            raise LivemeshError(f"{flags} is for the published lifter, which takes --mocap or --h36m")
        return partial(pose_job, options.people, options.start)
    if options.step == "build":
        from ...training.jobs.shape_job import build_job

        return partial(build_job, options.people)
    if options.step == "humanfov":
        from ...training.jobs import humanfov_job

        if bool(options.panoramas) != bool(options.mocap):
            raise LivemeshError("--panoramas and --mocap go together")
        if options.photos:
            return partial(humanfov_job.on_photographs, options.photos)
        return partial(humanfov_job.on_panoramas, options.panoramas, options.mocap)

    from ...training.body.rig import rig_from
    from ...training.data.labels import Labels
    from ...training.jobs.crop_jobs import Choices, camerahmr_job, densekp_job

    if options.backbone == "vit-h" and not (options.start and options.official):
        raise LivemeshError("--backbone vit-h needs --official, and --start with vitpose_backbone.pth or a checkpoint")
    paths = [*options.labels, options.held_out]
    if len(folders := options.pictures or [None] * len(paths)) != len(paths):
        raise LivemeshError("--pictures takes a folder for each of --labels, and then one for --held-out")
    *training, held_out = map(Labels.read, paths, folders)
    job = camerahmr_job if options.step == "camerahmr" else densekp_job
    choices = Choices(options.backbone, options.batch, options.start)
    return partial(job, rig_from(options.official), Labels.joined(training), held_out, choices)


def _extrapose(options: Namespace) -> None:
    from ...training.data import skeletons
    from ...training.jobs import extrapose

    if options.hourglass and not options.h36m:
        raise LivemeshError("--hourglass needs --h36m")
    if vars(options).get("start"):
        raise LivemeshError("--start needs --people")
    poses = options.poses or _TRAINING_POSES
    training, held_out = (
        skeletons.from_h36m(options.h36m, split, options.hourglass)
        if options.h36m
        else skeletons.from_mocap(options.mocap, split, count)
        for split, count in (("train", poses), ("val", min(poses, _HELD_OUT_POSES)))
    )
    size = extrapose.SMALL if options.small else extrapose.PUBLISHED
    run = _run(options, extrapose.SMALL_STEPS if options.small else extrapose.published_steps(training))
    if options.step == "ablation":
        for name, report in extrapose.ablation(training, held_out, size, run, options.fixed_bones):
            print(f"{name}: {report}", flush=True)
    else:
        wanted = (not options.no_camera, not options.no_bones, not options.no_direction_loss, options.mixture)
        switches = extrapose.Switches(*wanted, options.fixed_bones)
        _train(partial(extrapose.extrapose_job, training, held_out, switches, size), run)
