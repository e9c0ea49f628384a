"""Following the scene's corners by sparse optical flow. Those on people do not count.

Flow is measured from a key frame, not from the frame before, so errors add up only when the key frame is renewed.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ....scene.arrays import Array
from ...frame import Frame

CORNER = np.dtype([("id", "i8"), ("xy", "f4", (2,))])
"""`xy` is in units of the picture's long side, so it holds through a change of resolution. Ids ascend."""

LONG_SIDE_PX = 480
"""Of the grey copy in which corners are followed."""
PIXEL = 1 / LONG_SIDE_PX
MIN_CORNERS = 10
"""Fewer say nothing of the camera."""
STILLEST_SHARE = 0.3
KEY_S = 0.25
STILL_KEY_S = 2.0
RENEW_SHARE = 0.7
"""A key frame serves this long while the camera moves, this long while it does not, or until this share of its
corners is left."""

_WINDOW_PX = 13
_LEVELS = 3
_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02
_BLOCK_PX = 7
_MIN_STRENGTH = 8e-5
"""Of a corner, as OpenCV measures it. Sensor noise on a blank wall is weaker."""
_CELL_PX = 35
_MAX_PER_CELL = 2
_IDS_PER_FRAME = 256
_LOST_SHARE = 0.1
_PEOPLE_MARGIN_PX = 9
_NOISE_LEVELS = 2.0
_SAME_PATCH = 0.6
_UNMOVED_PATCH = 0.12
"""How much a patch may differ, beyond noise and as a share of its contrast, and be the same one; or not have moved."""
_PATCH = np.mgrid[-3:4:2, -3:4:2].reshape(2, -1).T * PIXEL


class CornerTracker:
    def __init__(self) -> None:
        self._corners = np.empty(0, CORNER)
        self._velocity: Array = np.zeros((0, 2), np.float32)
        self._key: Array | None = None
        self._key_xy: Array = np.zeros((0, 2), np.float32)
        self._key_s = -np.inf
        self._was_lost = False
        self._key_count = 0
        self._patches: Array = np.zeros((0, len(_PATCH)), np.float32)

    def update(self, frame: Frame, people_px: Sequence[Array]) -> Array | None:
        """The corners of this frame, or None if they are plainly where they were. Finding that costs little."""
        image = frame.grey
        time_s = frame.time_s
        boxes = np.reshape(people_px, (-1, 4)) / max(image.shape) + np.repeat((-1, 1), 2) * _PEOPLE_MARGIN_PX * PIXEL
        is_stale = abs(time_s - self._key_s) >= STILL_KEY_S
        if len(self._corners) < MIN_CORNERS and abs(time_s - self._key_s) < KEY_S:  # Too few to be worth following.
            return None
        if not is_stale and self._are_unmoved(image, boxes):
            self._velocity[:] = 0
            return None
        grey = _reduced(image)
        if self._key is not None and len(self._corners) and not self._follow(self._key, grey, boxes):
            return None
        is_thin = len(self._corners) < RENEW_SHARE * self._key_count
        is_bare = len(self._corners) < MIN_CORNERS
        has_moved = is_bare or has_shifted(self._key_xy, self._corners["xy"], PIXEL)
        if is_stale or is_thin or (has_moved and abs(time_s - self._key_s) >= KEY_S):
            self._refill(grey, frame.number, boxes)
            self._set_key(grey, time_s)
        self._patches = _patches(image, self._corners["xy"])
        return self._corners.copy()

    def resume(self, frame: Frame, corners: Array) -> None:
        """Carry on from a frame whose corners are known."""
        self._corners = corners.copy()
        self._velocity = np.zeros((len(corners), 2), np.float32)
        self._patches = _patches(frame.grey, corners["xy"])
        self._set_key(_reduced(frame.grey), frame.time_s)

    def _set_key(self, grey: Array, time_s: float) -> None:
        self._key = grey
        self._key_xy = self._corners["xy"].copy()
        self._key_s = time_s
        self._key_count = len(self._corners)

    def _are_unmoved(self, image: Array, boxes: Array) -> bool:
        free = _outside(self._corners["xy"], boxes)
        if free.sum() < MIN_CORNERS:
            return False
        before = self._patches[free]
        change = abs(_patches(image, self._corners["xy"][free]) - before).mean(1)
        return bool((change < _NOISE_LEVELS / 2 + _UNMOVED_PATCH * abs(before).mean(1)).mean() > 0.5)

    def _follow(self, key: Array, grey: Array, boxes: Array) -> bool:
        """Gives False for a flash or a damaged frame, which is passed over: one in which nearly all is lost."""
        if key.shape != grey.shape:
            key = cv2.resize(key, grey.shape[::-1])
        expected_px = _to_pixels(self._corners["xy"] + self._velocity)
        flow = cv2.calcOpticalFlowPyrLK(
            key, grey, _to_pixels(self._key_xy), expected_px, winSize=(_WINDOW_PX,) * 2, maxLevel=_LEVELS,
            criteria=_STOP, flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )  # fmt: skip
        xy = (np.asarray(flow[0], np.float32) + 0.5) / LONG_SIDE_PX
        before = _patches(key, self._key_xy)
        is_same = abs(_patches(grey, xy) - before).mean(1) < _NOISE_LEVELS + _SAME_PATCH * abs(before).mean(1)
        inside = ((xy > 3 * PIXEL) & (xy < (np.array(grey.shape[::-1]) - 3) * PIXEL)).all(1)
        kept = (flow[1].ravel() > 0) & is_same & inside & _outside(xy, boxes)
        self._was_lost = not self._was_lost and is_same.mean() < _LOST_SHARE
        if self._was_lost:
            return False
        self._velocity = (xy - self._corners["xy"])[kept]
        self._corners = self._corners[kept]
        self._corners["xy"] = xy[kept]
        self._key_xy = self._key_xy[kept]
        return True

    def _refill(self, grey: Array, frame: int, boxes: Array) -> None:
        """Give each cell of a grid one corner. The strongest alone would all be in the distance, with no parallax."""
        rows, columns = (np.array(grey.shape) - _WINDOW_PX) // _CELL_PX
        if min(rows, columns) < 1:
            return
        origin_px = (grey.shape[::-1] - np.array([columns, rows]) * _CELL_PX) // 2
        column, row = ((self._corners["xy"] * LONG_SIDE_PX - origin_px) // _CELL_PX).clip(0, (columns - 1, rows - 1)).T
        cells = (row * columns + column).astype(int)
        kept = np.tril(cells[:, None] == cells).sum(1) <= _MAX_PER_CELL
        self._corners = self._corners[kept]
        self._velocity = self._velocity[kept]

        strength = cv2.cornerMinEigenVal(grey, _BLOCK_PX)
        for x0, y0, x1, y1 in (boxes.clip(0, 1) * LONG_SIDE_PX).astype(int).tolist():
            strength[y0:y1, x0:x1] = 0
        grid = strength[origin_px[1] :, origin_px[0] :][: rows * _CELL_PX, : columns * _CELL_PX]
        by_cell = grid.reshape(rows, _CELL_PX, columns, _CELL_PX).swapaxes(1, 2).reshape(rows * columns, -1)
        wanted = np.setdiff1d(np.flatnonzero(by_cell.max(1) > _MIN_STRENGTH), cells)
        within_px = np.column_stack(np.divmod(by_cell[wanted].argmax(1), _CELL_PX)[::-1])
        found_px = origin_px + _CELL_PX * np.column_stack(np.divmod(wanted, columns)[::-1]) + within_px
        added = np.empty(len(found_px), CORNER)
        added["id"] = frame * _IDS_PER_FRAME + np.arange(len(added))
        added["xy"] = (found_px + 0.5) / LONG_SIDE_PX
        usual = np.median(self._velocity, 0) if len(self._velocity) else np.zeros(2, np.float32)
        self._corners = np.concatenate([self._corners, added])
        self._velocity = np.concatenate([self._velocity, np.tile(usual, (len(added), 1))])


def matched(earlier: Array, later: Array) -> tuple[Array, Array]:
    """The indices, in each, of the corners that two frames share."""
    return np.intersect1d(earlier["id"], later["id"], assume_unique=True, return_indices=True)[1:]


def has_shifted(before_xy: Array, after_xy: Array, limit: float) -> bool:
    """Whether even the stillest part of the scene has moved farther than `limit`."""
    stayed = np.linalg.norm(after_xy - before_xy, axis=1) <= limit
    return len(stayed) >= MIN_CORNERS and bool(stayed.mean() < STILLEST_SHARE)


def _reduced(grey: Array) -> Array:
    """Halving a large picture, after a quick resize, keeps out most aliasing at a small part of the cost."""
    size_px = [max(round(side * LONG_SIDE_PX / max(grey.shape)), 1) for side in grey.shape[::-1]]
    if max(grey.shape) > 2 * LONG_SIDE_PX:
        grey = cv2.resize(grey, [2 * side for side in size_px])
    return cv2.resize(grey, size_px)


def _to_pixels(xy: Array) -> Array:
    return np.asarray(xy * LONG_SIDE_PX - 0.5, np.float32)


def _patches(picture: Array, xy: Array) -> Array:
    """(n, samples) grey levels around each point, less their mean."""
    if not len(xy):
        return np.zeros((0, len(_PATCH)), np.float32)
    places_px = ((xy[:, None] + _PATCH) * max(picture.shape) - 0.5).astype(np.float32)
    levels = cv2.remap(picture, places_px[..., 0], places_px[..., 1], cv2.INTER_LINEAR).astype(np.float32)
    return np.asarray(levels - levels.mean(1, keepdims=True))


def _outside(xy: Array, boxes: Array) -> Array:
    within = np.asarray(((xy[:, None] > boxes[:, :2]) & (xy[:, None] < boxes[:, 2:])).all(2))
    return ~np.asarray(within.any(1))
