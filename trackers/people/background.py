"""What moves in the picture that neither a known person nor the camera explains."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from ...scene.arrays import Array
from ..camera.motion.corners import MIN_CORNERS, matched
from ..frame import Frame

LONG_SIDE_PX = 320
"""Of the small copy of the picture that is watched."""
STILL_S = 2.0
PANNING_S = 0.3
"""The time constants of the running mean that is the background model. Parallax soon spoils it in a pan."""
UPDATE_S = 0.09
MOVING_LEVELS = 16
"""A pixel that differs from the background by more grey levels is foreground."""

_UNSEEN_LEVEL = -100.0
"""The background of what a pan has only just brought into view, so that all of that is foreground at first."""
_MIN_PAN_PX = 0.3
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Background:
    def __init__(self) -> None:
        self.moving: Array | None = None
        """1 where the latest small picture is foreground, but for the boxes of known people."""
        self.moving_share = 0.0
        self._mean: Array | None = None
        self._updated_s = -math.inf
        self._corners: Array | None = None
        self._latest_corners: Array | None = None

    def update(self, frame: Frame, boxes_px: Iterable[Array], corners: Array | None) -> None:
        """`corners` are the scene's, as `CORNER` records; None if they are where they were."""
        self._latest_corners = self._latest_corners if corners is None else corners
        gap_s = abs(frame.time_s - self._updated_s)
        if gap_s < UPDATE_S:
            return
        self._updated_s = frame.time_s
        scale = LONG_SIDE_PX / max(frame.size_px)
        grey = cv2.resize(frame.grey, [math.ceil(side * scale) for side in frame.size_px]).astype(np.float32)
        if self._mean is None:
            self._mean = grey.copy()
        mean = darkest = lightest = self._mean
        pan = self._pan(max(grey.shape))
        if pan is not None:  # What is a pixel off after that has not moved either.
            mean = self._mean = cv2.warpAffine(mean, pan, grey.shape[::-1], borderValue=_UNSEEN_LEVEL)
            darkest = cv2.erode(mean, _NEIGHBOURS)
            lightest = cv2.dilate(mean, _NEIGHBOURS)
        free = np.ones(grey.shape, np.uint8)
        for box_px in boxes_px:
            x0, y0, x1, y1 = (scale * box_px).clip(0).astype(int)
            free[y0:y1, x0:x1] = 0
        self.moving = free * ((grey < darkest - MOVING_LEVELS) | (grey > lightest + MOVING_LEVELS))
        self.moving_share = cv2.countNonZero(self.moving) / grey.size
        np.copyto(mean, grey, where=mean < 0)
        cv2.accumulateWeighted(grey, mean, 1 - math.exp(-gap_s / (STILL_S if pan is None else PANNING_S)), free)

    def _pan(self, long_side_px: int) -> Array | None:
        """(2, 3) how the picture has moved since the background last did, if it has."""
        before = self._corners
        after = self._latest_corners
        if before is not None and after is not None and after is not before:
            old, new = matched(before, after)
            old_px = before["xy"][old] * long_side_px
            new_px = after["xy"][new] * long_side_px
            if len(old) >= MIN_CORNERS:
                if np.median(abs(new_px - old_px).max(1)) < _MIN_PAN_PX:
                    return None
                self._corners = after
                pan: Array | None = cv2.estimateAffinePartial2D(old_px, new_px, method=cv2.LMEDS, maxIters=20)[0]
                return pan
        self._corners = after
        return None
