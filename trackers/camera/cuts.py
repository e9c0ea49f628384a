"""Noticing a cut from one shot to another."""

import math

import cv2
import numpy as np

from ...scene.arrays import Array, Image

THUMBNAIL_PX = 320
_TINY_PX = 24
MIN_CHANGE = 0.55
"""One less the correlation of two tiny copies, which a change of exposure leaves alone."""
MIN_JUMP = 3.0
"""How many times the recent change a cut must be, so that a fast pan is not one."""


def thumbnail(image: Image) -> Image:
    """The small copy in which cuts, the camera's motion and moving people are looked for."""
    size_px = image.shape[1::-1]
    return np.asarray(cv2.resize(image, [math.ceil(side * THUMBNAIL_PX / max(size_px)) for side in size_px]))


class CutFinder:
    def __init__(self) -> None:
        self._last: Array | None = None
        self._recent_change = 0.0

    def is_cut(self, image: Image) -> bool:
        sparse = cv2.resize(image, (4 * _TINY_PX,) * 2, interpolation=cv2.INTER_NEAREST)
        tiny = cv2.resize(sparse, (_TINY_PX,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
        tiny -= cv2.mean(tiny)[:3]
        last = self._last
        self._last = tiny
        if last is None:
            return False
        noise = 16 * tiny.size  # Two blank pictures are alike, whatever their noise.
        both = ((tiny**2).sum() + noise) * ((last**2).sum() + noise)
        change = float(1 - ((tiny * last).sum() + noise) / np.sqrt(both))
        cut = change > max(MIN_CHANGE, MIN_JUMP * self._recent_change)
        self._recent_change = max(change, 0.7 * self._recent_change)
        return cut
