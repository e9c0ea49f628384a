"""What some other program's detector might have said: COCO's 17 points with scores, some missing, and no depth."""

import numpy as np

from ....engines.open.view import HINTED_PEAK, Rays
from ....scene.arrays import Array
from ....scene.skeleton import KEYPOINT_LANDMARKS, LANDMARKS, indices, mirror_order
from ....trackers.body.flips import IS_LEG
from ..draws import Draws

_IS_KEYPOINT = np.isin(np.arange(len(LANDMARKS)), KEYPOINT_LANDMARKS)
_IS_FACE = np.arange(len(LANDMARKS)) < LANDMARKS.index("left_shoulder")
_HIPS, _SHOULDERS, _EARS = (indices(LANDMARKS, name) for name in ("hip", "shoulder", "ear"))
_NOSE = LANDMARKS.index("nose")

_NOISES_M = 0.003, 0.022
"""From the best detector to the worst."""
_NOISE_GAINS = np.where(_IS_FACE, 0.4, 1.0)
_NOISE_GAINS[_HIPS] = 1.3
_DIFFICULTY_SD = 0.4
_DIFFICULTY_PER_M = 1.5
"""A point's difficulty is the logarithm of a factor on its noise. It grows with its depth behind the others."""
_HIP_WIDTHS = 0.9, 1.3
_SHOULDER_WIDTHS = 0.92, 1.15
_HIP_SHIFT_SD = 0.04
_FACE_SIZE_SD = 0.15
_FACE_SHIFT_SD_M = 0.012
"""Detectors disagree on where hips, shoulders and ears are. The hips' shift is along the trunk, as a share of it."""

_LIMBS = np.array([indices(LANDMARKS, *parts).reshape(-1, 2).T for parts in (("elbow", "wrist"), ("knee", "ankle"))])
"""(arms and legs, sides, middle and end)"""
_FAILING_CHANCE = 0.5
_FAILURE_SDS = 1.1, 2.4
"""In such a clip a limb is misplaced while a wandering number is above a threshold in this range."""
_FAILURE_PERIOD_S = 1.2
_FAILURE_M = 0.12, 0.25
_FAILURE_DIFFICULTY = 1.5
_EXCHANGE_SDS = 1.5, 3.5
"""Likewise for left and right being exchanged, in the legs or in all."""

_WILD_CHANCE = 0.35
_MAX_WILD_SHARE = 0.07
_WILD_M = 0.5
_WILD_SCORES = 0.05, 0.3
"""A heat map with no peak puts its point anywhere about the body, for a frame, with a low score."""

_TOP_SCORES = 0.6, 1.0
_MAX_SCORE_SLOPE = 0.5
_SURE_PEAK = 0.8
_SCORE_SD = 0.06
_MAX_SCORE_HABIT = 0.2
"""A detector scores some points lower than others, however clear they are."""
_UNSCORED_CHANCE = 0.15
_GAPPY_CHANCE = 0.35
_MAX_MISSING_SHARE = 0.25
_FACELESS_CHANCE = 0.05
_HIDES_FACE_CHANCE = 0.25
"""Of a detector that, as OpenPose does, leaves out the points of the face that are turned away."""
_TURNED_AWAY_M = 0.04
_MIN_DEPTH_M = 0.3


def detected(rays: Rays, points: Array, draw: Draws) -> Rays:
    """Clips' `rays` with a detector's mistakes added to any that they have. `points` are the true (n, 33, 3)."""

    def each(low: float = 0, high: float = 1) -> Array:
        return draw.uniform(low, high)[:, 0]

    xy = rays.xy.copy()
    for pair, widths in ((_HIPS, _HIP_WIDTHS), (_SHOULDERS, _SHOULDER_WIDTHS)):
        xy[:, pair] += (draw.uniform(*widths) - 1) * (xy[:, pair] - xy[:, pair].mean(1, keepdims=True))
    xy[:, _HIPS] += _HIP_SHIFT_SD * draw.normal(1, 1) * (xy[:, _SHOULDERS] - xy[:, _HIPS])
    depth_m = points[..., 2].clip(_MIN_DEPTH_M)
    face = xy[:, _IS_FACE]
    xy[:, _IS_FACE] += _FACE_SIZE_SD * draw.normal(1, 2) * (face - face.mean(1, keepdims=True))
    xy[:, _IS_FACE] += _FACE_SHIFT_SD_M * draw.normal(_IS_FACE.sum(), 2) / depth_m[:, _IS_FACE, None]
    behind_m = depth_m - depth_m[:, _IS_KEYPOINT].mean(1, keepdims=True)
    lasting = draw.wander((len(LANDMARKS), 4), 2)
    difficulty = _DIFFICULTY_SD * lasting[..., 2] + _DIFFICULTY_PER_M * each() * behind_m
    brevity = draw.uniform(0.15, 1.2)
    noise = np.cos(brevity) * lasting[..., :2] + np.sin(brevity) * draw.rng.standard_normal(xy.shape, np.float32)
    xy += noise * (each(*_NOISES_M) * _NOISE_GAINS * np.exp(difficulty) / depth_m)[..., None]
    difficulty[:, _LIMBS] += _FAILURE_DIFFICULTY * each()[..., None, None] * _misplace_limbs(xy, depth_m, draw)

    peaks = rays.hints[..., HINTED_PEAK.start]
    doubts = np.where(peaks > 0, 2 * (1 - peaks / _SURE_PEAK).clip(0), 1 - rays.visibility) + difficulty.clip(0)
    scores = each(*_TOP_SCORES) - each(0, _MAX_SCORE_SLOPE) * doubts + _SCORE_SD * lasting[..., 3]
    scores += each(0, _MAX_SCORE_HABIT) * draw.normal(len(LANDMARKS))
    wild_share = (each() < _WILD_CHANCE) * each(0, _MAX_WILD_SHARE) * np.exp(difficulty)
    is_wild = draw.rng.random(depth_m.shape) < wild_share
    xy[is_wild] += draw.rng.normal(0, _WILD_M, (is_wild.sum(), 2)) / depth_m[is_wild, None]
    scores[is_wild] = draw.rng.uniform(*_WILD_SCORES, is_wild.sum())
    scores = np.where(each() < _UNSCORED_CHANCE, 1, scores.clip(0.05, 1))
    missing_share = (each() < _GAPPY_CHANCE) * each(0, _MAX_MISSING_SHARE) * np.exp(difficulty)
    is_turned_away = depth_m > depth_m[:, [*_EARS, _NOSE]].mean(1, keepdims=True) + _TURNED_AWAY_M
    lacks_face = (each() < _FACELESS_CHANCE) | (is_turned_away & (each() < _HIDES_FACE_CHANCE))
    inside = rays.inside & _IS_KEYPOINT & (draw.rng.random(depth_m.shape) > missing_share) & ~(_IS_FACE & lacks_face)

    legs, whole = (draw.wander((2,), _FAILURE_PERIOD_S) > each(*_EXCHANGE_SDS)).T[..., None]
    order = np.where((legs & IS_LEG) | (whole & ~_IS_FACE), mirror_order(LANDMARKS), np.arange(len(LANDMARKS)))
    exchanged = np.arange(len(xy))[:, None], order
    return Rays.unhinted((xy * inside[..., None])[exchanged], (scores * inside)[exchanged])


def _misplace_limbs(xy: Array, depth_m: Array, draw: Draws) -> Array:
    """Now and then put a limb astray, or on its twin, in place. Gives where that was done, in the shape of `_LIMBS`."""
    urges = draw.wander((2, 2, 2), _FAILURE_PERIOD_S)
    urges[..., 1] = urges.max(-1)  # The end goes wherever the middle does, and also alone.
    fails = (urges > draw.uniform(*_FAILURE_SDS)[..., None]) & draw.chance(_FAILING_CHANCE)[..., None]
    limbs = xy[:, _LIMBS]
    strays_m = draw.wander((2, 2, 2, 2), _FAILURE_PERIOD_S / 2) * np.array(_FAILURE_M)[:, None]
    is_on_twin = draw.wander((2, 2, 1, 1), 3 * _FAILURE_PERIOD_S) > 0.3
    wrong = np.where(is_on_twin, limbs[:, :, ::-1], limbs + strays_m / depth_m[:, _LIMBS, None])
    xy[:, _LIMBS] = np.where(fails[..., None], wrong, limbs)
    return np.asarray(fails)
