"""Contact, frame by frame: each new body is tied to the last one, so that what rests stays where it is.

A person has a correction to their smoothed body: a shift, and a turn of each joint that carries a support. It dies
away by itself, and each frame one damped step of Gauss-Newton adds what it takes to keep the resting parts still.
Depth is what the estimate knows least, so it is given back slowest: there the feet measure the stride.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...engines.fitting.fitter import FIRST_TURN, point_jacobians
from ...scene.arrays import Array, sigmoid
from ...scene.body import BodyModel
from ...scene.body_track import Bodies, BodyTrack
from ...scene.camera import NEAR_M
from ...scene.rotations import rotvec_to_matrix
from ...scene.skeleton import BODY_JOINTS, CONTACTS, indices
from .supports import body_points


class _Give(NamedTuple):
    """How one value of the correction gives way, in metres or radians."""

    per_s: float
    """How fast it may well change."""
    lasts_s: float
    reach: float
    """It dies away with that time constant, and ever faster beyond this size, so that nobody is pulled far."""


# The constants were chosen on rendered clips.
_ACROSS = _Give(0.4, 0.06, 0.05)
_DEPTH = _Give(1.2, 0.85, 0.12)
_PELVIS = _Give(0.2, 0.05, 0.08)
_LIMB = _Give(2.0, 0.09, 0.07)
_ANKLE = _Give(7.0, 0.2, 0.2)
_RIGID = _Give(0.0, 1.0, 1.0)
HELD_M_S = 0.14
CHANCE_POWER = 5.0
"""A part's weight is this power of the chance that it rests, so that it is held firmly or not at all."""
CHANCE_S = 0.055
"""The time constant with which that chance is followed."""
LET_GO_M = 0.05
LET_GO_SOFTNESS_M = 0.01
"""A part that is seen this far across the picture from where it is held is let go, as on a treadmill or on ice."""

_JOINTS = indices(BODY_JOINTS, "pelvis", "hip", "shoulder", "knee", "elbow", "ankle")
_TURNS = (FIRST_TURN + 3 * _JOINTS[:, None] + np.arange(3)).ravel()
_GIVES = np.array(
    [
        [_ACROSS, _ACROSS, _DEPTH],
        [_PELVIS] * 3,
        *[[_LIMB] * 3] * 4,
        *[[_LIMB, _RIGID, _RIGID]] * 2,
        *[[_RIGID, _LIMB, _RIGID]] * 2,
        *[[_ANKLE] * 3] * 2,
    ]
).reshape(-1, len(_Give._fields))
"""For the shift, and then for each of `_JOINTS` about its own axes."""


class Correction(NamedTuple):
    """One person's, after their last frame. Points are `CONTACTS`, in the frame of the take's first camera."""

    time_s: Array
    values: Array
    chances: Array
    points_m: Array


UNCORRECTED = Correction(
    np.array(-math.inf), np.zeros(len(_GIVES)), np.zeros(len(CONTACTS)), np.zeros((len(CONTACTS), 3))
)


def held(
    body: BodyModel, people: BodyTrack, corrections: Sequence[Correction], T_start_camera: Array
) -> tuple[Bodies, list[Correction]]:
    """One frame's smoothed `people`, held by their `contact`; and what to pass in for them on the next frame."""
    count = len(people)
    last = Correction(*map(np.array, zip(*corrections, strict=True)))
    steps_s = np.maximum(people.time_s - last.time_s, 1e-3)[:, None]
    per_s, lasts_s, reach = _GIVES.T
    values = last.values * np.exp(-steps_s / lasts_s * (1 + (last.values / reach) ** 2))
    R_start_camera = T_start_camera[:3, :3]
    points = body_points(body)
    smoothed_camera = body.points(points, *people.bodies)[:, : len(CONTACTS)]
    smoothed_m = smoothed_camera @ R_start_camera.T + T_start_camera[:3, 3]
    # The shift's axes are the camera's, but for the last, which is the line of sight.
    axes = np.eye(3)[None].repeat(count, 0)
    axes[:, :2, 2] = smoothed_camera[:, -1, :2] / np.maximum(smoothed_camera[:, -1, 2:], NEAR_M)

    away_m = (smoothed_m - last.points_m) @ R_start_camera
    across_m = np.linalg.norm(away_m[..., :2] - away_m[..., 2:] * axes[:, None, :2, 2], axis=-1)
    chances = people.parts["contact"] * sigmoid((LET_GO_M - across_m) / LET_GO_SOFTNESS_M)
    chances += (last.chances - chances) * np.exp(-steps_s / CHANCE_S)
    weights = (np.minimum(chances, last.chances) ** (CHANCE_POWER / 2) / HELD_M_S)[..., None]

    # The correction is small, so the points are taken to follow it linearly.
    trunk = people.bodies._replace(rotations=people.rotations[:, : len(BODY_JOINTS)])
    turning = point_jacobians(body, points, trunk, R_start_camera[None].repeat(count, 0))[:, : len(CONTACTS)]
    jacobians = np.concatenate([turning[..., :3] @ axes[:, None], turning[..., _TURNS]], -1)
    misses_m = last.points_m - smoothed_m - (jacobians @ values[:, None, :, None])[..., 0]
    weighted = (jacobians * per_s * weights[..., None]).reshape(count, -1, len(per_s))
    right = weighted.mT @ (weights * misses_m).reshape(count, -1, 1)
    values += per_s * np.linalg.solve(weighted.mT @ weighted + np.eye(len(per_s)), right)[..., 0]
    corrected_m = smoothed_m + (jacobians @ values[:, None, :, None])[..., 0]

    rotations = people.rotations.astype(float)
    rotations[:, _JOINTS] = rotations[:, _JOINTS] @ rotvec_to_matrix(values[:, 3:].reshape(count, -1, 3))
    bodies = Bodies(rotations, people.betas, people.transl + (axes @ values[:, :3, None])[..., 0])
    return bodies, list(map(Correction, people.time_s, values, chances, corrected_m))
