"""`livemesh evaluate`."""

from argparse import Namespace

import numpy as np
from tqdm import tqdm

from ...engines.backends.requirements import missing_packages, refuse
from ...engines.official.files import DENSEKP
from ...engines.official.framing import CROP_PX
from ...engines.store import ModelStore
from ...scene.body_track import Bodies
from ...scene.errors import LivemeshError
from ...stream import Settings, capture, load
from ...training.evaluation.clips import clips_in, mean_scores
from ..flags.training import PROTOCOLS
from ..options import models_from
from ..tables import print_table

Scores = dict[str, dict[str, float]]


def evaluate(options: Namespace) -> None:
    scores = _on_clips(options) if options.data.is_dir() else _on_labels(options)
    columns = list(mean_scores(scores.values()))
    rows = ([name, *(f"{row[c]:.2f}" if c in row else "-" for c in columns)] for name, row in scores.items())
    print_table(["", *columns], *rows)


def _on_clips(options: Namespace) -> Scores:
    if options.lens not in (None, "true", "estimated"):
        raise LivemeshError("for clips, --lens is true or estimated")
    scores: Scores = {}
    clips = clips_in(options.data)
    models = None if options.results else models_from(options)
    for clip in tqdm(clips, unit="clip", disable=None):
        if not options.results:
            motion = capture(clip.media, Settings(fov_deg=clip.vfov_deg if options.lens == "true" else None), models)
        elif (options.results / clip.name).is_dir():
            motion = load(options.results / clip.name, options.models)
        else:
            scores[f"{clip.name} (no result)"] = {}
            continue
        scores[clip.name] = clip.scores(motion)
    if not any(scores.values()):
        raise LivemeshError(f"{options.results} has no folder with the name of a clip")
    takes = {clip.take for clip in clips}
    by_take = (mean_scores(scores.get(clip.name, {}) for clip in clips if clip.take == take) for take in sorted(takes))
    return scores | {"mean of takes": mean_scores(by_take)}


def _on_labels(options: Namespace) -> Scores:
    refuse("evaluating on a label file", missing_packages("camerahmr", "torch", "smplx"))
    from ...training.body.rig import rig_from
    from ...training.data.labels import Labels, in_box
    from ...training.evaluation.metrics import mean_distance
    from ...training.evaluation.predictions import Predictor
    from ...training.evaluation.protocols import PUBLISHED_BATCH, Scorer, lens_error_deg

    protocol = options.protocol or next((name for name in PROTOCOLS if options.data.name.startswith(name)), "plain")
    labels = Labels.read(options.data, options.pictures, scale_in_px=protocol == "coco")
    rig = rig_from(options.official)
    if protocol != "plain" and not options.official:
        raise LivemeshError(f"the {protocol} protocol is for SMPL; give the official files with --official")
    if options.as_published and not len(labels := labels[: len(labels) // PUBLISHED_BATCH * PUBLISHED_BATCH]):
        raise LivemeshError(f"--as-published needs at least {PUBLISHED_BATCH} people")
    has_lens = np.isfinite(labels.K).all()
    lens = options.lens or ("true" if protocol == "plain" and has_lens else "estimated")
    needed = {"coco": {}, "ssp-3d": {"shape": labels.betas}}.get(
        protocol, {"pose_cam": labels.pose, "shape": labels.betas}
    )
    labels.require(rig, **needed, **({"cam_int": labels.K} if lens == "true" else {}))

    predictor = Predictor(ModelStore.at(options.models), rig)
    dense = bool(np.isfinite(labels.dense_px).all()) and predictor.has(DENSEKP)
    bodies, K, heights_px, points = predictor(labels, lens, dense)
    score = Scorer(labels, rig, protocol, options.official, options.as_published)
    scores = {"networks": score(bodies, K)}
    guesses = {"networks": points}
    if has_lens and lens != "true":
        scores["networks"]["lens"] = lens_error_deg(K, labels.K, heights_px)
    if options.baseline:
        training = Labels.read(options.baseline)
        training.require(rig, pose_cam=training.pose, shape=training.betas)
        rotations, betas = (np.repeat(mean[None], len(labels), 0) for mean in training.mean_body(rig))
        mean_pose = score(Bodies(rotations[:, : rig.turning], betas, bodies.transl), K)
        scores["mean pose"] = {name: value for name, value in mean_pose.items() if not name.startswith("pck")}
        guesses["mean pose"] = training.mean_dense()
    for name, guess in guesses.items() if dense else ():
        scores[name]["dense"] = CROP_PX * mean_distance(guess, in_box(labels.dense_px, labels.box_px)).mean()
    return scores
