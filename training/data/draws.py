"""Random numbers for clips: some hold throughout a clip, and some change smoothly in it."""

import math
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array

_WAVES = 3


class Draws(NamedTuple):
    """Every result has a row for each row of each clip."""

    time_s: Array
    """(clips, rows)"""
    rng: np.random.Generator

    def uniform(self, low: float = 0, high: float = 1) -> Array:
        """(n, 1, 1), one number for a clip."""
        return self._held(self.rng.uniform(low, high, (len(self.time_s), 1, 1)))

    def chance(self, chance: float | Array) -> Array:
        """(n, 1, 1), one answer for a clip."""
        return self.uniform() < chance

    def normal(self, *shape: int) -> Array:
        """(n, *shape), one set of numbers for a clip."""
        return self._held(self.rng.normal(size=(len(self.time_s), *shape)))

    def wander(self, shape: tuple[int, ...], period_s: float) -> Array:
        """(n, *shape) standard normal numbers, which swing about once in `period_s`."""
        clips = len(self.time_s)
        phases = self.time_s[..., None] * (2 * np.pi / period_s) * self.rng.normal(size=(clips, 1, _WAVES))
        waves = np.concatenate([np.cos(phases), np.sin(phases)], 2) / np.sqrt(_WAVES)
        return np.asarray(waves @ self.rng.normal(size=(clips, 2 * _WAVES, math.prod(shape)))).reshape(-1, *shape)

    def _held(self, values: Array) -> Array:
        return values.repeat(self.time_s.shape[1], 0)
