"""What the landmark network would have said in the frames around a rendered one, without rendering them.

Its mistakes depend on the pose, so they last while a joint keeps still and fade as it moves. The constants are measured
on rendered clips.
"""

import numpy as np

from ...engines.open.context import OFFSETS_S
from ...scene.arrays import Array, doubles, kernel

KEPT_WHEN_STILL = 0.97
FADE_M = 0.22
"""The correlation of a joint's mistakes in two frames, and the move within the body that cuts it by e."""
FRESH_M = 0.011
FRESH_SHARE = 0.4
"""The deviation of a new mistake: this much, and this share of the last."""

PHOTOGRAPHS = 0.15
LIVE = 0.35
MOVING_CAMERAS = 0.3
"""The shares of the examples that have no context, only the past, and a camera that moves."""

_GLITCHY = 0.15
_GLITCH_CHANCE = 0.03
_GLITCH_M = 0.15
_MAX_JITTER_M = 0.015
"""In that share of the examples the joints jitter, and now and then one jumps."""

_MAX_TRACK_REACH_S = 8
_SHAKE = 0.3
_MEAN_PAN = 0.12
"""A moving camera's drift a second, in landmark spreads; `_SHAKE` is its jitter as a share of that."""
_FRAME_DROPOUT = 0.03
_MIN_DEPTH_M = 0.3


def seen_around(points: Array, xy: Array, travel_m: Array, rng: np.random.Generator) -> Array:
    """(n, offsets, points, 2) simulated context, from the true `points`, their observed rays `xy` and their travel."""
    n = len(points)
    moving = rng.random((n, 1)) < MOVING_CAMERAS
    following = moving * rng.uniform(-0.3, 1.5, (n, 1)).clip(0, 1)
    drift = rng.normal(size=(n, 1, 2)) * OFFSETS_S[:, None] + _SHAKE * rng.normal(size=(n, len(OFFSETS_S), 2))
    pan = drift * moving[..., None] * rng.exponential(_MEAN_PAN, (n, 1, 1)) * xy.std(1).sum(1)[:, None, None]
    around = rng.standard_normal((*travel_m.shape[:3], 2))
    _follow_mistakes(doubles(points), doubles(xy), doubles(travel_m), following[:, 0], around)

    kind = rng.random((n, 1))
    reach_s = rng.uniform(0, _MAX_TRACK_REACH_S, (2, n, 1))  # A track may begin or end nearby.
    known = (kind > PHOTOGRAPHS) & (-reach_s[0] < OFFSETS_S) & (reach_s[1] * (kind > PHOTOGRAPHS + LIVE) > OFFSETS_S)
    around[~known | (rng.random(known.shape) < _FRAME_DROPOUT)] = np.nan
    return np.asarray(around + pan[:, :, None])


def glitches(points: Array, rng: np.random.Generator) -> Array:
    """(n, 1 + offsets, points, 2) mistakes in the rays that last for one frame: the rendered one, then its context."""
    n, count, _ = points.shape
    slips = np.zeros((n, 1 + len(OFFSETS_S), count, 2))
    rows = np.flatnonzero(rng.random(n) < _GLITCHY)
    shape = len(rows), *slips.shape[1:3]
    sds_m = np.where(rng.random(shape) < _GLITCH_CHANCE, _GLITCH_M, rng.uniform(0, _MAX_JITTER_M, (len(rows), 1, 1)))
    slips[rows] = rng.normal(size=(*shape, 2)) * (sds_m / points[rows, None, :, 2].clip(_MIN_DEPTH_M))[..., None]
    return slips


@kernel
def _follow_mistakes(points: Array, xy: Array, travel_m: Array, following: Array, around: Array) -> None:
    """Turn the standard normal numbers in `around` into rays, going outwards in time from the rendered frame."""
    half = travel_m.shape[1] // 2
    count = points.shape[1]
    middles = np.zeros((2 * half, 3))
    last = np.zeros(3)
    for n in range(len(points)):
        middles[:] = 0.0
        for offset in range(2 * half):
            for k in range(count):
                for axis in range(3):
                    middles[offset, axis] += travel_m[n, offset, k, axis] / count
        for k in range(count):
            x = points[n, k, 0]
            y = points[n, k, 1]
            z = max(points[n, k, 2], _MIN_DEPTH_M)
            for first, step in ((half - 1, -1), (half, 1)):
                miss_x = xy[n, k, 0] * z - x
                miss_y = xy[n, k, 1] * z - y
                last[:] = 0.0
                for offset in range(first, first + half * step, step):
                    travel = travel_m[n, offset, k]
                    middle = middles[offset]
                    moved = 0.0
                    for axis in range(3):
                        moved += (travel[axis] - middle[axis] - last[axis]) ** 2
                        last[axis] = travel[axis] - middle[axis]
                    kept = KEPT_WHEN_STILL * np.exp(-np.sqrt(moved) / FADE_M)
                    fresh = np.sqrt((1 - kept**2) * (FRESH_M**2 + FRESH_SHARE**2 * (miss_x**2 + miss_y**2)))
                    miss_x = kept * miss_x + fresh * around[n, offset, k, 0]
                    miss_y = kept * miss_y + fresh * around[n, offset, k, 1]
                    depth = max(z + travel[2] - following[n] * middle[2], _MIN_DEPTH_M)
                    around[n, offset, k, 0] = (x + travel[0] - following[n] * middle[0] + miss_x) / depth
                    around[n, offset, k, 1] = (y + travel[1] - following[n] * middle[1] + miss_y) / depth
