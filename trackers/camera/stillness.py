"""Whether the camera stays where it is, going by the scene's corners. Those on people do not count."""

from collections.abc import Iterable

import cv2
import numpy as np

from ...scene.arrays import Array

CHECK_S = 0.25
RENEW_S = 5.0
MAX_SHIFT = 0.012
"""Of the picture's long side. A camera has moved when even the stillest third of the scene has shifted farther."""
MIN_CORNERS = 10
SAME_PATCH = 0.9
"""A corner whose pixels correlate this well has stayed, though optical flow may be dragged off by a passer-by."""
_PATCH_PX = 15, 15


class Stillness:
    def __init__(self) -> None:
        self.moved = False
        self._reference: tuple[float, Array, Array] | None = None
        self._checked_s = -np.inf

    def update(self, grey: Array, time_s: float, people_px: Iterable[Array]) -> None:
        """`grey` is a small copy of the frame, and `people_px` are boxes in it."""
        if self.moved or abs(time_s - self._checked_s) < CHECK_S:
            return
        self._checked_s = time_s
        scene = np.ones_like(grey)
        for box in people_px:
            x0, y0, x1, y1 = (box + np.outer((-0.5, 0.5), _PATCH_PX).ravel()).clip(0, max(grey.shape)).astype(int)
            scene[y0:y1, x0:x1] = 0
        if self._reference and self._reference[1].shape == grey.shape:
            since_s, reference, corners = self._reference
            corners = corners[scene[*corners.astype(int).T[::-1]] > 0]
            self.moved = len(corners) >= MIN_CORNERS and bool(_have_stayed(corners, reference, grey).mean() < 0.3)
            if abs(time_s - since_s) < RENEW_S and len(corners) >= MIN_CORNERS:
                return
        found = cv2.goodFeaturesToTrack(grey, 80, 0.01, max(grey.shape) / 16, mask=scene)
        self._reference = None if found is None else (time_s, grey, found.reshape(-1, 2))


def _have_stayed(corners: Array, before: Array, after: Array) -> Array:
    found = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=_PATCH_PX)[0]
    pairs = ([cv2.getRectSubPix(picture, _PATCH_PX, at) for picture in (before, after)] for at in corners.tolist())
    likeness = np.array([cv2.matchTemplate(one, other, cv2.TM_CCOEFF_NORMED).item() for one, other in pairs])
    return np.asarray(
        (np.linalg.norm(found - corners, axis=-1) <= MAX_SHIFT * max(after.shape)) | (likeness > SAME_PATCH)
    )
