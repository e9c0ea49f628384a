"""The loss that the head and the lifter are trained on together."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from ...engines.open import lifter
from ...scene.skeleton import (
    BODY_JOINTS,
    BONES,
    KEYPOINT_HIPS,
    KEYPOINT_LANDMARKS,
    KEYPOINTS,
    LANDMARKS,
    PARENTS,
    indices,
)
from ..body.bake import adult_body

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

_KNEES, _ELBOWS = (indices(BODY_JOINTS, joint) for joint in ("knee", "elbow"))

_FROM_HIPS_WEIGHT = 0.4
_ABSOLUTE_WEIGHT = 0.02
_BONES_WEIGHT = 0.8
_FACE_WEIGHT = 0.2
_MOVES_WEIGHT = 0.5
_JOINTS_WEIGHT = 0.4
_GLOBAL_ROTATION_WEIGHT = 0.08
_LOCAL_ROTATION_WEIGHT = 0.05
_FLEXION_WEIGHT = 0.05
_ORTHONORMALITY_WEIGHT = 0.005
_SHAPE_WEIGHT = 0.015
_ERRORS_WEIGHT = 0.02
_CONTACT_WEIGHT = 0.04
"""The weights of the terms, beside 1 for the keypoints' positions."""
_MAX_MISS_M = 0.4
_SURENESS_POWER = 0.8
"""A row counts by its expected error to the minus this, or those in which nothing can be seen would blur the rest."""


class Truth(NamedTuple):
    """Each has the shape (clips, rows, ...), and is along the view's axes."""

    keypoints: Tensor
    axes: Tensor
    """Each joint's orientation, with its axes as rows."""
    betas: Tensor
    misses_m: Tensor
    """How far each landmark's ray passes from the true one."""
    contact: Tensor
    inside: Tensor
    is_seen: Tensor
    R_camera_view: Tensor


class PoseLoss(torch.nn.Module):
    """It is a module so that its tables move to the GPU once."""

    def __init__(self) -> None:
        super().__init__()
        rest = adult_body().rest_joints[0, : len(BODY_JOINTS)]
        ancestry = torch.zeros(len(BODY_JOINTS), len(BODY_JOINTS))
        for joint, parent in enumerate(_PARENTS, 1):
            ancestry[joint] = ancestry[parent]
            ancestry[joint, joint] = 1
        self.ancestry = torch.nn.Buffer(ancestry[:, 1:])
        """(22, 21) whether the bone that ends in each joint but the root lies on the way to each joint."""
        self.bones_m = torch.nn.Buffer(torch.tensor(rest[1:] - rest[_PARENTS])[..., None])
        self.hinges = torch.nn.Buffer(torch.tensor([*_KNEES, *_ELBOWS]))
        self.hinge_bones = torch.nn.Buffer(torch.eye(3)[[1, 1, 0, 0]])
        """The axis along which each one's limb lies."""
        self.parents, self.bones, self.face, self.hips, self.of_keypoints, self.of_joints = (
            torch.nn.Buffer(torch.tensor(table))
            for table in (_PARENTS, BONES.T, _FACE, KEYPOINT_HIPS, KEYPOINT_LANDMARKS, _JOINT_LANDMARKS)
        )

    def forward(self, betas: Tensor, output: Tensor, *arrays: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the keypoints' mean error about the hips in mm. Each term has a value for each row."""
        if self.bones.device != output.device:
            self.to(output.device)
        true = Truth(*arrays)
        weights = UNSEEN_WEIGHT + (1 - UNSEEN_WEIGHT) * true.inside
        error = output[..., lifter.POSITIONS].reshape(true.keypoints.shape) - true.keypoints
        from_hips = _distance(error - error[:, :, self.hips].mean(2, keepdim=True))
        logits = output[..., lifter.CONTACT_LOGITS]
        is_known = true.contact.isfinite().float()
        contacts = binary_cross_entropy_with_logits(logits, true.contact.nan_to_num(), is_known, reduction="none")
        errors = _surprise(output[..., lifter.LOG_ERRORS], from_hips.detach()).mean(2)
        errors += (true.inside * _surprise(output[..., lifter.LOG_MISSES], true.misses_m.clip(0, _MAX_MISS_M))).mean(2)
        loss = (
            self._of_keypoints(error, from_hips, weights[..., self.of_keypoints], true)
            + self._of_rotations(output[..., lifter.AXES], true.axes, weights[..., self.of_joints])
            + _SHAPE_WEIGHT * (betas - true.betas).square().mean(2)
            + _ERRORS_WEIGHT * errors
            + _CONTACT_WEIGHT * contacts.mean(2)
        )
        sureness = (-_SURENESS_POWER * output[..., lifter.LOG_ERRORS].detach().mean(2).clip(-1, 2)).exp()
        shares = true.is_seen * sureness
        return (shares * loss).sum() / shares.sum(), 1e3 * (true.is_seen * from_hips.mean(2)).sum() / true.is_seen.sum()

    def _of_keypoints(self, error: Tensor, from_hips: Tensor, weights: Tensor, true: Truth) -> Tensor:
        """On joints, on bones (ExtraPose's direction loss), and on the moves from one sighting to the next."""
        starts, ends = self.bones
        bones = _distance(error[:, :, ends] - error[:, :, starts]) * weights[..., ends]
        centred = _centred(error, weights)
        face = _distance(_centred(error[:, :, self.face], weights[..., self.face])) * weights[..., self.face]
        in_camera = centred @ true.R_camera_view.mT
        moves = _distance(in_camera.diff(dim=1, prepend=in_camera[:, :1])) * true.is_seen.roll(1, 1)[..., None]
        each = weights * (_distance(centred) + _FROM_HIPS_WEIGHT * from_hips + _MOVES_WEIGHT * moves)
        return (
            (each + _ABSOLUTE_WEIGHT * _distance(error)).mean(2)
            + _BONES_WEIGHT * bones.mean(2)
            + _FACE_WEIGHT * face.mean(2)
        )

    def _of_rotations(self, output: Tensor, true_axes: Tensor, weights: Tensor) -> Tensor:
        """On global and local orientations, and on where they put the joints."""
        first, second = output.reshape(*output.shape[:2], -1, 2, 3).unbind(3)
        x = normalize(first, dim=-1)
        y = normalize(second - (second * x).sum(-1, keepdim=True) * x, dim=-1)
        axes = torch.stack([x, y, torch.linalg.cross(x, y)], 3)
        error = axes - true_axes
        ours, true = ((each[:, :, 1:, :, None] * each[:, :, self.parents, None]).sum(-1) for each in (axes, true_axes))
        joints = self.ancestry @ (self.bones_m * error[:, :, self.parents]).sum(3)
        each: Tensor = (
            _JOINTS_WEIGHT * weights * _distance(_centred(joints, weights))
            + _GLOBAL_ROTATION_WEIGHT * weights * _distance(error.flatten(3))
            + _ORTHONORMALITY_WEIGHT * ((first.norm(dim=-1) - 1).square() + (second - y).square().mean(-1))
        )
        local = weights[..., 1:] * _distance((ours - true).flatten(3))
        flexions = weights[..., self.hinges] * _distance((self._bends(ours) - self._bends(true))[..., None])
        return each.mean(2) + _LOCAL_ROTATION_WEIGHT * local.mean(2) + _FLEXION_WEIGHT * flexions.mean(2)

    def _bends(self, local: Tensor) -> Tensor:
        """Of knees and elbows, as chords, from the local rotations of all joints but the root.

        The likeliest places of a limb's joints, each taken alone, make a bent limb even if it is most likely straight.
        """
        bones = (local[:, :, self.hinges - 1] * self.hinge_bones[..., None]).sum(3)
        return _distance(bones - self.hinge_bones)


def _distance(difference: Tensor) -> Tensor:
    """Smoothed lengths, not squares, so that hidden limbs, which cannot be known, do not drown the rest."""
    return (difference.square().sum(-1) + 1e-6).sqrt()


def _centred(error: Tensor, weights: Tensor) -> Tensor:
    """(..., points, 3) errors about their own centre, since a close-up does not show the hips."""
    return error - (weights[..., None] * error).sum(-2, keepdim=True) / weights.sum(-1)[..., None, None]


def _surprise(log_errors: Tensor, errors_m: Tensor) -> Tensor:
    """The exponential distribution's negative log likelihood, which is least where the mean error is foretold."""
    return log_errors + errors_m / lifter.USUAL_ERROR_M * (-log_errors).exp()
