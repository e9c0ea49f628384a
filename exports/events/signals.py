"""Evenly sampled signals: smoothing them, and finding where they turn."""

import numpy as np

from ...scene.arrays import Array


def smoothed(values: Array, sd_samples: float) -> Array:
    """A Gaussian filter along the first axis. A straight line stays straight, up to its ends."""
    reach = min(int(3 * sd_samples), len(values) - 1)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sd_samples) ** 2)
    padded = np.concatenate([2 * values[0] - values[reach:0:-1], values, 2 * values[-1] - values[::-1][1 : reach + 1]])
    return np.asarray(np.apply_along_axis(np.convolve, 0, padded, weights / weights.sum(), "valid"))


def turning_points(values: Array, min_change: float) -> list[int]:
    """The maxima and minima, in turn, each at least `min_change` from the next.

    The first and the last are where the signal comes from and goes to: it need not turn there.
    """
    rises = np.diff(values) > 0
    candidates = [0, *(np.flatnonzero(rises[1:] != rises[:-1]) + 1).tolist(), len(values) - 1]
    points: list[int] = []
    lowest = highest = 0
    for index in candidates:
        if not points:
            lowest = index if values[index] < values[lowest] else lowest
            highest = index if values[index] > values[highest] else highest
            if values[highest] - values[lowest] >= min_change:
                points = sorted([lowest, highest])
            continue
        onward = (values[index] - values[points[-1]]) * np.sign(values[points[-1]] - values[points[-2]])
        if onward > 0:
            points[-1] = index
        elif onward <= -min_change:
            points.append(index)
    return points


def turning_time_s(times_s: Array, values: Array, index: int) -> float:
    """The time of a maximum or minimum, between samples: that of the parabola through its three nearest."""
    if not 0 < index < len(values) - 1:
        return float(times_s[index])
    before, at, after = values[index - 1 : index + 2]
    curvature = before - 2 * at + after
    shift = np.clip((before - after) / (2 * curvature), -0.5, 0.5) if curvature else 0.0
    return float(times_s[index] + shift * (times_s[index + 1] - times_s[index]))
