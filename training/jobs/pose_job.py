"""Training the head and the lifter, as one network over whole clips."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...engines import catalog
from ...engines.open import head, lifter, memory
from ...scene.arrays import Array
from ...scene.skeleton import KEYPOINT_HIPS, to_global
from ..body.bake import adult_body
from ..data.clips.examples import SHOWN, Examples
from ..data.clips.render import CLIP_ROWS, Moving, Seen
from ..data.draws import Draws
from .loop import Job
from .networks import ResidualMlp, export, optimisers
from .pose_loss import PoseLoss

CLIPS = 112, 20, 44
"""A batch's clips: rendered, rendered but shown as COCO's keypoints alone, and only posed and shown so."""
WIDTH = 320
HEAD_BLOCKS = 6
LIFTER_BLOCKS = 4
LEARNING_RATE = 2.5e-3
FINE_TUNING_RATE = 1e-3

_SHOWN_SHARES = 0.1, 0.35, 0.55
_POSED_BOLDNESS = 3
_UNMENDED_CHANCE = 0.25
"""Of a clip whose flips are left in: a live run mends them later than a file's does."""
_MIN_SHAPE_KNOWN = 0.1
"""The least share of the true shape's variance that a simulated estimate explains."""
_MAX_GRADIENT = 1.0


class SequenceModel(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.head = ResidualMlp(inputs, head.OUTPUTS, WIDTH, HEAD_BLOCKS)
        self.lifter = ResidualMlp(lifter.INPUTS, lifter.OUTPUTS, WIDTH, LIFTER_BLOCKS)

    def forward(self, features: Tensor, bones: Tensor, lags_s: Tensor, R_camera_view: Tensor) -> tuple[Tensor, Tensor]:
        """The betas and the lifter's columns. All have the shape (clips, rows, ...)."""
        each = features.shape[:2]
        glance = self.head(features.flatten(0, 1)).unflatten(0, each)
        with torch.autocast(features.device.type, enabled=False):
            notes = memory.turned(glance[..., head.NOTES].unflatten(2, memory.NOTES), R_camera_view, torch)
            recalled = memory.recalled(lags_s, notes, R_camera_view, torch)
        output = self.lifter(torch.cat([glance[..., head.FEATURES], recalled, bones], 2).flatten(0, 1))
        return glance[..., head.BETAS], output.unflatten(0, each)


def pose_job(people: Path, start: Path | None = None) -> Job:
    """`people` is the folder of rendered clips, and `start` a lifter.onnx, with its head.onnx, to go on from."""
    rendered, validation = (Seen.load(people, split) for split in ("train", "val"))
    posed = Moving.load(people, "posed")

    def batch(step: int, rng: np.random.Generator) -> tuple[Array, ...]:
        as_landmarks, as_keypoints, only_posed = CLIPS
        clips = rendered[_random_clips(rendered, as_landmarks + as_keypoints, rng)]
        is_mended = ~Draws(clips.time_s.reshape(-1, CLIP_ROWS), rng).chance(_UNMENDED_CHANCE).ravel()
        seen = Examples.of(clips, is_mended).varied(rng)
        unseen = Examples.faultless(posed[_random_clips(posed, only_posed, rng)]).varied(rng, _POSED_BOLDNESS)
        split = as_landmarks * CLIP_ROWS
        examples = seen.take(slice(split)).joined(seen.take(slice(split, None)).joined(unseen).as_keypoints(rng))
        return _arrays(examples.mirrored() if step % 2 else examples, rng)

    held_out = _arrays(Examples.of(validation), np.random.default_rng(0))
    network = SequenceModel(held_out[0].shape[2])
    if start:
        network.lifter.take_weights(start)
        network.head.take_weights(start.with_name(catalog.HEAD.path.name))
    inner = [
        weight for part in (network.head, network.lifter) for weight in (part.first.weight, *part.blocks.parameters())
    ]
    steppers = optimisers(network, [*inner, network.head.last.weight], FINE_TUNING_RATE if start else LEARNING_RATE)
    return Job(
        "lifter", network, steppers, batch, held_out, PoseLoss(), "mm", 4, max_gradient=_MAX_GRADIENT, write=_write
    )


def _random_clips(people: Moving, count: int, rng: np.random.Generator) -> Array:
    """The rows of that many clips."""
    return (CLIP_ROWS * rng.integers(len(people) // CLIP_ROWS, size=(count, 1)) + np.arange(CLIP_ROWS)).ravel()


def _arrays(examples: Examples, rng: np.random.Generator) -> tuple[Array, ...]:
    """The network's inputs, then a `pose_loss.Truth`. A child's truth is an adult in the same pose.

    Bone lengths are from a noisy shape, as in use, and set the scale.
    """
    body = adult_body()
    draw = Draws(examples.clip_time_s, rng)
    view, lags_s = examples.shown(rng.choice(len(SHOWN), len(draw.time_s), p=_SHOWN_SHARES).repeat(CLIP_ROWS))
    betas = examples.betas[:, : body.beta_count]
    known = draw.uniform(_MIN_SHAPE_KNOWN, 1)[:, 0]
    estimate = known * betas + np.sqrt(known * (1 - known)) * draw.normal(body.beta_count)
    bones_m, true_bones_m = (body.bone_lengths_m(each[::CLIP_ROWS]).repeat(CLIP_ROWS, 0) for each in (estimate, betas))
    rotations = examples.rotations.copy()
    rotations[:, 0] = view.R_camera_view.mT @ rotations[:, 0]
    keypoints = body.points(body.keypoints, rotations, betas, examples.transl)
    keypoints -= keypoints[:, KEYPOINT_HIPS].mean(1, keepdims=True)
    keypoints *= (bones_m.sum(1) / true_bones_m.sum(1))[:, None, None]
    points = examples.points
    misses_m = np.hypot(*(points[..., :2] - points[..., 2:] * examples.rays.xy).T).T
    inputs = view.features, lifter.bone_features(bones_m), lags_s.reshape(-1, CLIP_ROWS), view.R_camera_view
    pose = keypoints, to_global(rotations).mT, betas
    truth = *pose, misses_m, examples.contact, examples.rays.inside, examples.is_seen, view.R_camera_view
    return tuple(each.reshape(-1, CLIP_ROWS, *each.shape[1:]) for each in (*inputs, *truth))


def _write(network: nn.Module, _: Sequence[Tensor], stem: Path) -> None:
    for name, part in network.named_children():
        assert isinstance(part, ResidualMlp)
        export(part, [torch.zeros(2, part.first.in_features)], stem.with_name(name))
