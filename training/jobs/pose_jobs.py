"""Training the lifter and the head: their inputs, targets and losses."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from ...engines.open import lifter
from ...engines.open.head import POSE_VALUES
from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.skeleton import (
    BODY_JOINTS,
    BONES,
    KEYPOINT_HIPS,
    KEYPOINT_LANDMARKS,
    KEYPOINTS,
    LANDMARKS,
    PARENTS,
    indices,
    to_global,
)
from ..body.bake import adult_body
from ..data.examples import Examples
from ..data.render import Moving, Seen
from .loop import Job
from .networks import ResidualMlp, optimisers

BATCH = 2048
_AS_KEYPOINTS = 576
_POSED = 448
"""How many of a batch are shown as COCO's keypoints alone, and how many of those were not rendered."""
LEARNING_RATE = 3e-3
FINE_TUNING_RATE = 1.5e-3
UNSEEN_WEIGHT = 0.25
"""The weight in the loss of a joint that is out of the picture."""

_PARENTS = PARENTS[1 : len(BODY_JOINTS)]
_FACE = indices(KEYPOINTS, "nose", "eye", "ear")
_JOINT_LANDMARKS = indices(
    LANDMARKS,
    *("left_hip", "knee", "right_hip", "ankle", "left_shoulder", "toe", "right_shoulder", "toe"),
    *("nose", "shoulder", "nose", "elbow", "wrist", "index"),
)
"""For each joint, a landmark that shows how it is turned."""

_MIN_SHAPE_KNOWN = 0.1
"""The least share of the true shape's variance that a simulated estimate explains."""
_FROM_HIPS_WEIGHT = 0.2
_ABSOLUTE_WEIGHT = 0.01
_JOINTS_WEIGHT = 0.5
_BONES_WEIGHT = 0.4
_FACE_WEIGHT = 0.1
_ERRORS_WEIGHT = 0.015
_CONTACT_WEIGHT = 0.02
"""The weights of the terms of the lifter's loss."""
_GLOBAL_ROTATION_WEIGHT = 0.15
_LOCAL_ROTATION_WEIGHT = 0.1
_SHAPE_WEIGHT = 0.02
_ORTHONORMALITY_WEIGHT = 0.01
"""The weights of the terms of the head's loss, beside 1 for the joints' positions."""


def _ancestry() -> Tensor:
    """(22, 21) whether the bone that ends in each joint but the root lies on the way to each joint."""
    table = torch.zeros(len(BODY_JOINTS), len(BODY_JOINTS))
    for joint, parent in enumerate(_PARENTS, 1):
        table[joint] = table[parent]
        table[joint, joint] = 1
    return table[:, 1:]


_ANCESTRY = _ancestry()


def pose_job(name: str, people: Path, start: Path | None = None) -> Job:
    """`name` is "lifter" or "head"; `people` is the folder of rendered people; `start` an ONNX file to go on from."""
    body = adult_body()
    lifting = name == "lifter"
    arrays, outputs = (_lifter_arrays, lifter.OUTPUTS) if lifting else (_head_arrays, POSE_VALUES + body.beta_count)
    rendered, validation = (Examples.of(Seen.load(people, split), body) for split in ("train", "val"))
    posed = Moving.load(people, "train", "posed")

    def batch(step: int, rng: np.random.Generator) -> tuple[Array, ...]:
        examples = rendered.take(rng.integers(len(rendered.betas), size=BATCH - _POSED))
        examples = examples.joined(Examples.faultless(posed[rng.integers(len(posed), size=_POSED)], body))
        examples = (examples.mirrored() if step % 2 else examples).varied(body, rng)
        return arrays(examples.as_keypoints(slice(-_AS_KEYPOINTS, None), rng), body, rng)

    held_out = arrays(validation, body, np.random.default_rng(0))
    network = ResidualMlp(held_out[0].shape[1], outputs)
    if start:
        network.take_weights(start)
    rate = FINE_TUNING_RATE if start else LEARNING_RATE
    steppers = optimisers(network, [network.first.weight, *network.blocks.parameters()], rate)
    return Job(name, network, steppers, batch, held_out, _lifter_loss if lifting else _head_loss, "mm")


def _distance(difference: Tensor) -> Tensor:
    """Smoothed lengths, not squares, so that hidden limbs, which cannot be known, do not drown the rest."""
    return (difference.square().sum(-1) + 1e-6).sqrt()


def _misplacement(error: Tensor, weights: Tensor) -> Tensor:
    """The mean length of (n, points, 3) errors about their own centre, since a close-up does not show the hips."""
    middle = (weights[:, None] @ error) / weights.sum(1)[:, None, None]
    return (weights * _distance(error - middle)).mean()


def _weights(examples: Examples, landmarks: Array) -> Array:
    return np.where(examples.rays.inside[:, landmarks], 1, UNSEEN_WEIGHT)


def _lifter_arrays(examples: Examples, body: BodyModel, rng: np.random.Generator) -> tuple[Array, ...]:
    """The lifter's inputs, targets and weights. Bone lengths are from a noisy shape, as in use, and set the scale."""
    view = examples.view(rng)
    n = len(examples.betas)
    known = rng.uniform(_MIN_SHAPE_KNOWN, 1, (n, 1))
    estimate = known * examples.betas + np.sqrt(known * (1 - known)) * rng.normal(size=examples.betas.shape)
    bones_m = body.bone_lengths_m(estimate)
    keypoints = body.points(body.keypoints, examples.rotations, examples.betas, examples.transl) @ view.R_camera_view
    keypoints -= keypoints[:, KEYPOINT_HIPS].mean(1, keepdims=True)
    scale = bones_m.sum(1) / body.bone_lengths_m(examples.betas).sum(1)
    weights = _weights(examples, KEYPOINT_LANDMARKS)
    return lifter.lifter_input(view, bones_m), keypoints * scale[:, None, None], weights, examples.contact


def _lifter_loss(output: Tensor, keypoints: Tensor, weights: Tensor, contact: Tensor) -> tuple[Tensor, Tensor]:
    """The loss on joints, bones (ExtraPose's direction loss), expected errors and contacts, and the MPJPE in mm."""
    error = output[:, lifter.POSITIONS].reshape(keypoints.shape) - keypoints
    from_hips = _distance(error - error[:, KEYPOINT_HIPS].mean(1, keepdim=True))
    bones = _distance(error[:, BONES[:, 1]] - error[:, BONES[:, 0]]) * weights[:, BONES[:, 1]]
    face = _misplacement(error[:, _FACE], weights[:, _FACE])
    joints = (
        _misplacement(error, weights)
        + _FROM_HIPS_WEIGHT * (weights * from_hips).mean()
        + _ABSOLUTE_WEIGHT * _distance(error).mean()
    )
    log_errors = output[:, lifter.LOG_ERRORS]  # The exponential distribution's likelihood is greatest at the mean.
    errors = (log_errors + from_hips.detach() / lifter.USUAL_ERROR_M * (-log_errors).exp()).mean()
    logits = output[:, lifter.CONTACT_LOGITS]
    contacts = binary_cross_entropy_with_logits(logits, contact.nan_to_num(), contact.isfinite().float())
    pose = _JOINTS_WEIGHT * joints + _BONES_WEIGHT * bones.mean() + _FACE_WEIGHT * face
    return pose + _ERRORS_WEIGHT * errors + _CONTACT_WEIGHT * contacts, 1e3 * from_hips.mean()


def _head_arrays(examples: Examples, body: BodyModel, rng: np.random.Generator) -> tuple[Array, ...]:
    view = examples.view(rng)
    rotations = examples.rotations.copy()
    rotations[:, 0] = view.R_camera_view.mT @ rotations[:, 0]
    rest = body.rest_joints[0, : len(BODY_JOINTS)]
    bones_m = rest[1:] - rest[_PARENTS]
    return view.features, to_global(rotations).mT, examples.betas, _weights(examples, _JOINT_LANDMARKS), bones_m


def _head_loss(
    output: Tensor, true_axes: Tensor, betas: Tensor, weights: Tensor, bones_m: Tensor
) -> tuple[Tensor, Tensor]:
    """The loss on global and local orientations, joint positions and shape, and the MPJPE. Axes are rows here."""
    first, second = output[:, :POSE_VALUES].reshape(len(output), -1, 2, 3).unbind(2)
    x = normalize(first, dim=-1)
    y = normalize(second - (second * x).sum(-1, keepdim=True) * x, dim=-1)
    axes = torch.stack([x, y, torch.linalg.cross(x, y)], 2)
    error = axes - true_axes
    turned = _distance(error.flatten(2)) * weights
    local = _distance((axes[:, 1:] @ axes[:, _PARENTS].mT - true_axes[:, 1:] @ true_axes[:, _PARENTS].mT).flatten(2))
    joints = _ANCESTRY.to(error) @ (bones_m[..., None] * error[:, _PARENTS]).sum(2)
    shape = (output[:, POSE_VALUES:] - betas).square().mean()
    lengths = (first.norm(dim=-1) - 1).square().mean() + (second - y).square().mean()
    pose = (
        _misplacement(joints, weights)
        + _GLOBAL_ROTATION_WEIGHT * turned.mean()
        + _LOCAL_ROTATION_WEIGHT * (local * weights[:, 1:]).mean()
    )
    return pose + _SHAPE_WEIGHT * shape + _ORTHONORMALITY_WEIGHT * lengths, 1e3 * _distance(joints).mean()
