"""Values that have a row for each of some moments."""

from itertools import pairwise

import numpy as np

from ...scene.arrays import Array

_SAMPLES = 15


def median_nearby(values: Array, times_s: Array, span_s: float) -> Array:
    """The median of the values within `span_s` either side of each moment, going by some that are evenly spaced."""
    starts_s = (times_s - span_s).clip(times_s[0])
    samples_s = starts_s + np.linspace(0, 1, _SAMPLES)[:, None] * ((times_s + span_s).clip(max=times_s[-1]) - starts_s)
    return np.asarray(np.sort(values[np.searchsorted(times_s, samples_s).clip(max=len(times_s) - 1)], 0)[_SAMPLES // 2])


def runs(is_so: Array) -> list[slice]:
    """The stretches in which it is so."""
    edges = np.flatnonzero(np.diff(is_so, prepend=False, append=False))
    return [slice(start, stop) for start, stop in list(pairwise(edges))[::2]]
