"""Which parts of a captured body rest on something. The capture does not say, so these labels come from rules."""

import numpy as np

from ....scene.arrays import Array, sigmoid, unit
from ....scene.body import BodyModel
from ....scene.skeleton import CONTACTS, LANDMARKS, indices
from ..mocap import RATE_HZ, Mocap

_LIMB_POINTS = indices(LANDMARKS, "heel", "toe", "knee", "wrist", "elbow")
_HIPS, _SHOULDERS, _ANKLES = (indices(LANDMARKS, name) for name in ("hip", "shoulder", "ankle"))
_FEET = indices(CONTACTS, "heel", "toe")
_KNEES, _HANDS = (indices(CONTACTS, name) for name in ("knee", "hand"))
_SEAT, _BACK = indices(CONTACTS, "seat", "back")
_FLESH_M = np.array([0.035, 0.035, 0.02, 0.02, 0.06, 0.06, 0.05, 0.05, 0.05, 0.05, 0.12, 0.12])
"""How far above what it rests on each point is."""

_STILL_M_S = 0.35
_STILL_SOFTNESS_M_S = 0.06
_NEAR_M = 0.06
_NEAR_SOFTNESS_M = 0.01
_OFF_THE_FLOOR_M = 0.18
_LEVEL_THIGH = 0.55
_SEAT_BEHIND_FEET_M = 0.24
_UPRIGHT = 0.5
"""The least sine of the slope of a sitter's trunk."""


def contacts(body: BodyModel, mocap: Mocap, frames: Array) -> Array:
    """(n, 12) the chance that each of `CONTACTS` rests on something; NaN where the rules cannot tell.

    A part rests if it is still, and as low as the body's lowest on the floor. So does the seat of someone who could
    not otherwise keep their balance, and so do the hands of someone who is off the floor and holds them still.
    """
    now = _landmarks(body, mocap, frames)
    steps = (mocap.later(frames, np.array(step)) for step in (-1, 1))
    before, after = (_contact_points(_landmarks(body, mocap, then)) for then in steps)
    points = _contact_points(now)
    speeds_m_s = np.linalg.norm(after - before, axis=2) * RATE_HZ / 2
    still = sigmoid((_STILL_M_S - speeds_m_s) / _STILL_SOFTNESS_M_S)
    heights_m = points[..., 1] - _FLESH_M
    lowest_m = heights_m.min(1, keepdims=True).clip(0)
    is_aloft = lowest_m[:, 0] > _OFF_THE_FLOOR_M
    resting = still * sigmoid((_NEAR_M - heights_m + lowest_m) / _NEAR_SOFTNESS_M) * ~is_aloft[:, None]

    seat = points[:, _SEAT]
    trunk = unit(points[:, _BACK] - seat)
    facing = np.cross(unit(now[:, _HIPS[0]] - now[:, _HIPS[1]]), trunk)
    resting[:, [_SEAT, _BACK]] *= facing[:, 1:2] > -_UPRIGHT  # Someone face down lies on neither.
    has_level_thighs = (abs(unit(points[:, _KNEES] - seat[:, None])[..., 1]) < _LEVEL_THIGH).all(1)
    middle = (seat + points[:, _BACK]) / 2
    is_off_feet = np.linalg.norm((now[:, _ANKLES].mean(1) - middle)[:, ::2], axis=1) > _SEAT_BEHIND_FEET_M
    is_seated = has_level_thighs & is_off_feet & (trunk[:, 1] > _UPRIGHT) & ~is_aloft
    resting[is_seated, _SEAT] = still[is_seated, _SEAT]

    hangs = (points[:, _HANDS, 1] > points[:, _BACK, 1:2]).all(1)
    holds_on = is_aloft & (still[:, _HANDS] > 0.5).all(1) & (hangs | (still[:, _FEET] < 0.5).all(1))
    resting[is_aloft[:, None] & (still > 0.5)] = np.nan  # A step or a ledge may be there.
    resting[np.ix_(holds_on, _HANDS)] = 1
    return np.asarray(resting)


def _landmarks(body: BodyModel, mocap: Mocap, frames: Array) -> Array:
    rotations, pelvis_m = mocap.at(frames)
    return body.points(body.landmarks, rotations, np.zeros((len(frames), body.beta_count)), pelvis_m)


def _contact_points(landmarks: Array) -> Array:
    trunk = [landmarks[:, pair].mean(1, keepdims=True) for pair in (_HIPS, _SHOULDERS)]
    return np.concatenate([landmarks[:, _LIMB_POINTS], *trunk], 1)
