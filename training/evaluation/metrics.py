"""The papers' measures of error. Points are (n, points, axes), and each result is (n,) in their unit."""

import numpy as np

from ...scene.arrays import Array
from ...scene.rotations import nearest_rotation

_ACCELERATION_RATE_HZ = 30


def mean_distance(found: Array, true: Array) -> Array:
    """MPJPE for joints and PVE for vertices."""
    return np.asarray(np.linalg.norm(found - true, axis=-1).mean(-1))


def aligned_distance(found: Array, true: Array) -> Array:
    """PA-MPJPE: after the best rotation, scale and shift."""
    found = _centred(found)
    true = _centred(true)
    turned = found @ nearest_rotation(found.mT @ true)
    scale = (turned * true).sum((1, 2), keepdims=True) / np.square(turned).sum((1, 2), keepdims=True)
    return mean_distance(scale * turned, true)


def rescaled_distance(found: Array, true: Array) -> Array:
    """SSP-3D's PVE-T-SC, given meshes at rest: after matching their centres and their spreads."""
    found = _centred(found)
    true = _centred(true)
    found_size, true_size = (np.linalg.norm(points, axis=(1, 2), keepdims=True) for points in (found, true))
    return mean_distance(found * true_size / found_size, true)


def pck(found: Array, true: Array, threshold: float, *, labelled_only: bool) -> float:
    """The share of points nearer than `threshold`. `true` ends in a confidence.

    CameraHMR's published figures count unlabelled points as correct.
    """
    near = np.linalg.norm(found - true[..., :2], axis=-1) < threshold
    labelled = true[..., 2] > 0
    return float(near[labelled].mean() if labelled_only else (near | ~labelled).mean())


def acceleration_error(found: Array, true: Array, rate_hz: float) -> float:
    """The error per second squared of (frames, ..., 3) points, NaN where unknown. It is taken at about 30 Hz."""
    stride = max(round(rate_hz / _ACCELERATION_RATE_HZ), 1)
    misses = np.concatenate([np.diff((found - true)[first::stride], 2, axis=0) for first in range(stride)])
    sizes = np.linalg.norm(misses, axis=-1)
    return float(np.nanmean(sizes) * (rate_hz / stride) ** 2) if np.isfinite(sizes).any() else np.nan


def _centred(points: Array) -> Array:
    return np.asarray(points - points.mean(1, keepdims=True, dtype=float))
