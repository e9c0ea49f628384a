"""One body shape for each track, sharpened as evidence comes in."""

from functools import cache

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.results.rows import height_m

JOINTS_WORTH = 0.5
"""All the guesses from joints alone count as this many from a silhouette."""


class Shape:
    """The mean of the shapes guessed so far. A guess counts by how much of the person could be seen."""

    def __init__(self, body: BodyModel) -> None:
        self._body = body
        # Row 0 is for guesses from joints alone, and row 1 for those from silhouettes.
        self._sums = np.zeros((2, body.beta_count))
        self._weights = np.array([1e-6, 0])

    @property
    def betas(self) -> Array:
        by_joints: Array = self._sums[0] / self._weights[0]
        if not self._weights[1]:
            return by_joints
        betas: Array = (JOINTS_WORTH * by_joints + self._sums[1]) / (JOINTS_WORTH + self._weights[1])
        # A silhouette shows shape but not size, and a loose shirt should not move anyone. The last beta is size alone.
        growth_m = _growth_m(self._body)
        betas[-1] += growth_m @ (by_joints - betas) / growth_m[-1]
        return betas

    def add(self, betas: Array, visibility: Array, from_silhouette: bool = False) -> None:
        """Take in (n, betas) guesses, with the (n, 33) visibility of the landmarks that they came from."""
        weights = visibility.mean(1) ** 2
        self._sums[int(from_silhouette)] += weights @ betas
        self._weights[int(from_silhouette)] += weights.sum()


@cache
def _growth_m(body: BodyModel) -> Array:
    """What each beta adds to the height."""
    return np.array([height_m(body, one) - height_m(body, 0 * one) for one in np.eye(body.beta_count)])
