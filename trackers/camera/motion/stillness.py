"""Whether the camera stays where it is, going by the scene's corners."""

import numpy as np

from ....scene.arrays import Array
from .corners import CORNER, has_shifted, matched

MAX_SHIFT = 0.008
"""As a share of the picture's long side. Tripods creep and sway by less."""
MIN_CORNERS = 20
"""Fewer may all be on someone's hair or clothes."""


class Stillness:
    def __init__(self) -> None:
        self.has_moved = False
        self._first_seen = np.empty(0, CORNER)

    def update(self, corners: Array) -> None:
        if self.has_moved:
            return
        then, now = matched(self._first_seen, corners)
        self.has_moved = len(now) >= MIN_CORNERS and has_shifted(
            self._first_seen["xy"][then], corners["xy"][now], MAX_SHIFT
        )
        first_seen = corners.copy()
        if len(now):  # New corners have come as far as the stillest of the others.
            shifts = corners["xy"][now] - self._first_seen["xy"][then]
            first_seen["xy"] -= shifts[np.argsort(np.linalg.norm(shifts, axis=1))[len(now) // 4]]
        first_seen[now] = self._first_seen[then]
        self._first_seen = first_seen
