"""Carrying a person's landmarks to another frame by sparse optical flow (Lucas and Kanade).

Flow is always measured from the frame that the landmark network saw, so its errors do not add up.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ...engines.vision.landmarker import PIXEL, VISIBILITY, WORLD, Sighting
from ...scene.arrays import Array
from ...scene.region import REGION_M, warped
from ...scene.skeleton import LANDMARKS, indices
from ..frame import Frame

JOINTS = indices(LANDMARKS, "nose", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
"""The landmarks that are followed. Each of the others moves with the one that it is fixed to."""
MIN_VISIBILITY = 0.5

_FIXED_TO = {"eye": "nose", "mouth": "nose", "pinky": "wrist", "index": "wrist", "thumb": "wrist"}
_FIXED_TO |= {"heel": "ankle", "toe": "ankle"}
_CROP_PX = 192
_WINDOW_PX = 13
_LEVELS = 2
_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03
_MIN_TEXTURE = 1e-6
_NOISE_LEVELS = 3.0
_SAME_PATCH = 0.5
"""How much a joint's patch may differ, beyond noise and as a share of its contrast, and still be that joint."""
_PATCH = np.mgrid[-6:7:3, -6:7:3].reshape(2, -1)


def _leader(landmark: str) -> int:
    side, *words = landmark.split("_")
    part = _FIXED_TO.get(words[0], words[0]) if words else landmark
    return list(JOINTS).index(LANDMARKS.index(part if part in LANDMARKS else f"{side}_{part}"))


LEADERS = np.array([_leader(landmark) for landmark in LANDMARKS])
"""For each landmark, which of `JOINTS` it moves with."""
_HIPS = indices(LANDMARKS, "hip")


class Flow(NamedTuple):
    moves_px: Array
    """(joints, 2) how far each of `JOINTS` has moved in the picture."""
    matches: Array
    """(joints,) whether the picture there is like that where it started."""


class Anchor:
    """A sighting by the landmark network, with a small grey copy of its region to follow it from."""

    def __init__(self, sighting: Sighting, frame: Frame) -> None:
        self.sighting = sighting
        self.time_s = frame.time_s
        joints = sighting.landmarks[JOINTS]
        inside = ((joints[:, PIXEL] > 0) & (joints[:, PIXEL] < frame.size_px)).all(1)
        self.shown: Array = inside & (joints[:, VISIBILITY] > MIN_VISIBILITY)
        """Which of `JOINTS` can be seen."""
        self._size_px = frame.size_px
        size_px = np.array(frame.size_px)
        side_px = min(sighting.region.side_px, size_px.max())  # In a close-up most of the region is beyond the picture.
        spare_px = size_px - side_px
        self._scale = side_px / _CROP_PX
        self._corner_px = (np.array(sighting.region[:2]) - side_px / 2).clip(spare_px.clip(max=0), spare_px.clip(0))
        self._grey = self._crop(frame, self._corner_px)
        self._points = ((joints[:, PIXEL] - self._corner_px) / self._scale).astype(np.float32)
        x, y = (self._points.T[..., None] + _PATCH[:, None]).clip(0, _CROP_PX - 1).astype(int)
        patches = self._grey[y, x]
        self._allowed = _NOISE_LEVELS + _SAME_PATCH * abs(patches - patches.mean(1, keepdims=True)).mean(1)

    def flow(self, frame: Frame, expected_px: Array) -> Flow:
        """`expected_px` is (joints, 2): a guess at the moves."""
        if frame.size_px != self._size_px:
            return Flow(expected_px, np.zeros(len(JOINTS), bool))
        shift_px = expected_px.mean(0)
        guess = (self._points + (expected_px - shift_px) / self._scale).astype(np.float32)
        points, found, errors = cv2.calcOpticalFlowPyrLK(
            self._grey, self._crop(frame, self._corner_px + shift_px), self._points, guess, winSize=(_WINDOW_PX,) * 2,
            maxLevel=_LEVELS, criteria=_STOP, flags=cv2.OPTFLOW_USE_INITIAL_FLOW, minEigThreshold=_MIN_TEXTURE,
        )  # fmt: skip
        matches = (found.ravel() > 0) & (errors.ravel() < self._allowed)
        return Flow((points - self._points) * self._scale + shift_px, matches)

    def _crop(self, frame: Frame, corner_px: Array) -> Array:
        """A large person is sampled twice as finely and then averaged, which keeps out most aliasing."""
        fineness = 2 if self._scale > 2 else 1
        step_px = self._scale / fineness
        left, top = corner_px - (self._scale - step_px) / 2
        affine = np.array([[step_px, 0, left], [0, step_px, top]])
        crop = warped(frame.grey, affine, (fineness * _CROP_PX,) * 2, extend_edges=True)
        return cv2.resize(crop, (_CROP_PX,) * 2, interpolation=cv2.INTER_AREA)


def moved(sighting: Sighting, moves_px: Array) -> Sighting:
    """The sighting with its `JOINTS` moved by (joints, 2) pixels, and all else along with them."""
    moves_px = moves_px[LEADERS]
    hips_px = moves_px[_HIPS].mean(0)
    region = sighting.region
    landmarks = sighting.landmarks.copy()
    landmarks[:, PIXEL] += moves_px
    landmarks[:, WORLD][:, :2] += (moves_px - hips_px) * (REGION_M / region.side_px)
    region = region._replace(x_px=region.x_px + hips_px[0], y_px=region.y_px + hips_px[1])
    return sighting._replace(landmarks=landmarks, region=region)
