"""MediaPipe's person detector, which looks for heads and says where the rest of the body should be."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...scene.arrays import Array, sigmoid
from ...scene.region import BODY_MARGIN, Pixels, Region
from .. import catalog
from ..backends.interface import Backend, Graph
from ..store import ModelStore

SIZE_PX = 224
MIN_SCORE = 0.35
"""The detection threshold. It is low, because the landmark network checks every detection."""
SAME_FACE_OVERLAP = 0.3
"""Non-maximum suppression merges detections whose faces have a greater intersection over union."""

_BOX_MARGIN = 1.1
"""The diameter of the circle around a body, over the long side of its box."""
_ANCHOR_LAYERS = ((8, 2), (16, 2), (32, 6))
"""The stride in pixels, and the anchors in each cell, of the network's three feature maps."""


def region_around_box(box_px: Array) -> Region:
    """The region of an upright person whose bounding box is x0, y0, x1, y1."""
    x, y = (box_px[:2] + box_px[2:]) / 2
    return Region(x, y, _BOX_MARGIN * BODY_MARGIN * max(box_px[2:] - box_px[:2]))


class Detection(NamedTuple):
    region: Region
    face_px: Array | None
    """The face's centre as x, y, if the detector gives it."""


class FindPeople(Protocol):
    """A person detector. One that `needs_tiles` sees few pixels, so it finds small people only tile by tile."""

    needs_tiles: bool

    def __call__(self, image: Pixels, tile: Region) -> Sequence[Detection]:
        """Everyone found in one square of the picture, the surest first."""


class Detector:
    needs_tiles = True

    def __init__(self, backend: Backend, store: ModelStore) -> None:
        self._network = backend.load(Graph(store.path(catalog.DETECTOR), ("Identity", "Identity_1"), (-1, 1)))
        self._anchors = np.concatenate([_cell_centres(stride).repeat(n, 0) for stride, n in _ANCHOR_LAYERS])

    def __call__(self, image: Pixels, tile: Region) -> list[Detection]:
        values, logits = self._network(tile.crop(image, SIZE_PX, extend_edges=False))
        scores = sigmoid(logits[0, :, 0])
        best = np.flatnonzero(scores >= MIN_SCORE)
        best = best[np.argsort(-scores[best])]
        # Each anchor gives its face's centre and size, the hips' centre and the top of the body's circle.
        found = values[0, best, :8].reshape(-1, 4, 2) / SIZE_PX
        found[:, [0, 2, 3]] += self._anchors[best, None]
        scores = scores[best]
        detections = []
        while len(found):
            same = _overlap(found[0], found) > SAME_FACE_OVERLAP
            same[0] = True
            face, _, hips, top = tile.to_pixels(np.average(found[same], 0, scores[same]))
            detections.append(Detection(Region.around_body(hips, top), face))
            found = found[~same]
            scores = scores[~same]
        return detections


def _cell_centres(stride_px: int) -> Array:
    steps = (np.arange(SIZE_PX // stride_px) + 0.5) * stride_px / SIZE_PX
    return np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)


def _overlap(one: Array, others: Array) -> Array:
    """Intersection over union of one detection's face box with those of others."""
    low = np.maximum(one[0] - one[1] / 2, others[:, 0] - others[:, 1] / 2)
    high = np.minimum(one[0] + one[1] / 2, others[:, 0] + others[:, 1] / 2)
    common = (high - low).clip(0).prod(1)
    return np.asarray(common / (one[1].prod() + others[:, 1].prod(1) - common))
