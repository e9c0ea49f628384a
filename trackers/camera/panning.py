"""What a turning camera says about its lens: a turn stretches the picture's edges, the more so the wider the lens."""

import cv2
import numpy as np

from ...scene.arrays import Array, unit
from ...scene.rotations import nearest_rotation
from .motion.corners import CORNER, PIXEL, matched

MIN_SHIFT = 0.1
"""Two frames are compared when the scene has shifted by this much of the picture's long side, or is slipping away."""
MIN_CORNERS = 14
CORNER_WORTH = 12
"""Corners err together, so all of a pair of frames' count as this many."""
MAX_PAIRS = 40
NOISE = 0.25 * PIXEL

FOCALS = np.geomspace(0.3, 4, 88)
"""Those that are weighed, in units of the picture's long side."""


class Panning:
    def __init__(self) -> None:
        self._log_likelihoods: list[Array] = []
        self._reference = np.empty(0, CORNER)
        self._last = self._reference

    def update(self, corners: Array, size_px: tuple[int, int]) -> None:
        if len(self._log_likelihoods) == MAX_PAIRS:
            return
        self._middle = np.array(size_px) / max(size_px) / 2
        self._last = corners
        then, now = matched(self._reference, corners)
        is_slipping = len(now) <= max(len(self._reference) / 2, MIN_CORNERS)
        if (
            is_slipping
            or np.median(np.linalg.norm(corners["xy"][now] - self._reference["xy"][then], axis=1)) > MIN_SHIFT
        ):
            self._log_likelihoods += self._of_last_pair()
            self._reference = corners

    def log_likelihood(self) -> tuple[Array, int]:
        """For each of `FOCALS`, and how many pairs agree with it. Pairs err together, so many count as a few."""
        pairs = self._log_likelihoods + self._of_last_pair()
        total = sum(pairs, np.zeros(len(FOCALS))) / max(len(pairs), 1) ** 0.5
        return total, sum(abs(int(pair.argmax()) - int(total.argmax())) <= 2 for pair in pairs)

    def _of_last_pair(self) -> list[Array]:
        then, now = matched(self._reference, self._last)
        if len(now) < MIN_CORNERS or self._last is self._reference:
            return []
        pair = np.array([self._reference["xy"][then], self._last["xy"][now]], float) - self._middle
        # The distant part of the scene only turns, even if the camera travels. It is on one homography, and the ground
        # on another.
        for _ in range(2):
            homography, fits = cv2.findHomography(pair[0], pair[1], cv2.RANSAC, 3 * NOISE, maxIters=300)
            if homography is None or fits.sum() < MIN_CORNERS:
                break
            before, after = pair[:, fits.ravel() > 0]
            least = ((cv2.perspectiveTransform(before[None], homography)[0] - after) ** 2).sum(1).mean()
            squares = _squares_after_turning(before, after)
            # A step along a wall looks like a turn through an endless lens, and a zoom like no turn at all.
            if squares.argmin() not in (0, len(FOCALS) - 1) and squares.min() < 2 * least + NOISE**2:
                return [-CORNER_WORTH / 2 * np.log(squares + NOISE**2)]
            if (pair := pair[:, fits.ravel() == 0]).shape[1] < MIN_CORNERS:
                break
        return []


def _squares_after_turning(before: Array, after: Array) -> Array:
    """The mean square miss of the best pure turn under each of `FOCALS`."""
    focals = FOCALS[:, None, None]
    rays = [unit(np.dstack([xy / focals, np.ones((len(FOCALS), len(xy)))])) for xy in (before, after)]
    turned = rays[0] @ nearest_rotation(rays[0].mT @ rays[1])
    return np.asarray(((turned[..., :2] / turned[..., 2:] * focals - after) ** 2).sum(2).mean(1))
