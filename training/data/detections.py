"""What some other program's detector might have said: COCO's 17 points with scores, some missing, and no depth."""

import numpy as np

from ...engines.open.view import Rays
from ...scene.arrays import Array
from ...scene.skeleton import KEYPOINT_LANDMARKS, LANDMARKS, indices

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
"""Detectors disagree on where hips and shoulders are. The shift is along the trunk, as a share of it."""

_TOP_SCORES = 0.65, 1.0
_MAX_SCORE_SLOPE = 0.35
_SCORE_SD = 0.06
_UNSCORED_CHANCE = 0.15
_GAPPY_CHANCE = 0.35
_MAX_MISSING_SHARE = 0.25
_FACELESS_CHANCE = 0.05
_HIDES_FACE_CHANCE = 0.25
"""Of a detector that, as OpenPose does, leaves out the points of the face that are turned away."""
_TURNED_AWAY_M = 0.04
_MIN_DEPTH_M = 0.3


def detected(rays: Rays, points: Array, rng: np.random.Generator) -> Rays:
    """`rays` with a detector's mistakes added to any that they have. `points` are the true (n, 33, 3)."""
    n = len(points)

    def each(low: float = 0, high: float = 1) -> Array:
        return rng.uniform(low, high, (n, 1))

    xy = rays.xy.copy()
    for pair, widths in ((_HIPS, _HIP_WIDTHS), (_SHOULDERS, _SHOULDER_WIDTHS)):
        xy[:, pair] += (each(*widths)[..., None] - 1) * (xy[:, pair] - xy[:, pair].mean(1, keepdims=True))
    xy[:, _HIPS] += rng.normal(0, _HIP_SHIFT_SD, (n, 1, 1)) * (xy[:, _SHOULDERS] - xy[:, _HIPS])
    depth_m = points[..., 2].clip(_MIN_DEPTH_M)
    behind_m = depth_m - depth_m[:, _IS_KEYPOINT].mean(1, keepdims=True)
    difficulty = rng.normal(0, _DIFFICULTY_SD, depth_m.shape) + _DIFFICULTY_PER_M * each() * behind_m
    noise_m = each(*_NOISES_M) * _NOISE_GAINS * np.exp(difficulty)
    xy += rng.normal(size=xy.shape) * (noise_m / depth_m)[..., None]

    scores = each(*_TOP_SCORES) - each(0, _MAX_SCORE_SLOPE) * (difficulty.clip(0) + 1 - rays.visibility)
    scores = np.where(each() < _UNSCORED_CHANCE, 1, rng.normal(scores, _SCORE_SD).clip(0.05, 1))
    missing_share = (each() < _GAPPY_CHANCE) * each(0, _MAX_MISSING_SHARE) * np.exp(difficulty)
    is_turned_away = depth_m > depth_m[:, [*_EARS, _NOSE]].mean(1, keepdims=True) + _TURNED_AWAY_M
    lacks_face = (each() < _FACELESS_CHANCE) | (is_turned_away & (each() < _HIDES_FACE_CHANCE))
    inside = rays.inside & _IS_KEYPOINT & (rng.random(depth_m.shape) > missing_share) & ~(_IS_FACE & lacks_face)
    return Rays(xy * inside[..., None], inside, scores * inside, np.zeros_like(rays.hints))
