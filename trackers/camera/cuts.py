"""Noticing a cut from one shot to another."""

import math

import cv2
import numpy as np

from ...scene.arrays import Array, Image

THUMBNAIL_PX = 320
_TINY_PX = 24
MIN_CHANGE = 0.55
"""The least change that is a cut. Change is 1 less the correlation of two tiny frames, which ignores exposure."""
MIN_JUMP = 3.0
"""How many times the recent change a cut must be, so that a fast pan is not one."""

_NOISE_VARIANCE = 16
"""The sensor noise that is allowed for, in grey levels squared."""
_CHANGE_DECAY = 0.7
"""The share of the recent change that is left after each frame."""


def thumbnail(image: Image) -> Image:
    """The small copy in which cuts, the camera's motion and moving people are looked for."""
    size_px = image.shape[1::-1]
    return np.asarray(cv2.resize(image, [math.ceil(side * THUMBNAIL_PX / max(size_px)) for side in size_px]))


class CutFinder:
    """Shot boundary detection, by normalised cross-correlation of each frame with the one before."""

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
        noise = _NOISE_VARIANCE * tiny.size  # Two blank pictures are alike, whatever their noise.
        both = ((tiny**2).sum() + noise) * ((last**2).sum() + noise)
        change = float(1 - ((tiny * last).sum() + noise) / np.sqrt(both))
        cut = change > max(MIN_CHANGE, MIN_JUMP * self._recent_change)
        self._recent_change = max(change, _CHANGE_DECAY * self._recent_change)
        return cut
