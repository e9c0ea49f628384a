"""MediaPipe's hand network: 21 points on the hand in a region."""

import math
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, Image
from ...scene.region import Region
from .. import catalog
from ..backends.interface import Backend, Graph
from ..store import ModelStore

SIZE_PX = 224
POINTS = 21
"""The wrist, then four points from root to tip on the thumb, index, middle, ring and little fingers."""
COLUMNS = 5
"""Each point has x and y in the picture, then the network's own guess in metres along the camera's axes."""
WRIST = 0
MIDDLE_KNUCKLE = 9

_STEADY = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]
"""The points that frame the hand: not the ends of the fingers, which come and go."""

_TOWARDS_FINGERS = 0.1
"""The next region's centre is moved this share of the steady points' height towards the fingertips."""
_REGION_SCALE = 2
"""The next region's side, over that of the box around the steady points."""


class Hand(NamedTuple):
    landmarks: Array
    """(21, 5); see `POINTS` and `COLUMNS`."""
    score: float
    """The chance that the region holds a hand; 0 if the network gave anything that is not a number."""
    leftness: float
    """The chance that it is a left hand."""

    @property
    def region(self) -> Region:
        """The square in which to look next, as the network was trained on."""
        pixels = self.landmarks[:, :2]
        upright = Region.around_body(pixels[WRIST], pixels[MIDDLE_KNUCKLE])
        turned = pixels[_STEADY] @ upright.R_image_region
        low = turned.min(0)
        high = turned.max(0)
        size = np.ptp(turned, axis=0)
        x, y = upright.R_image_region @ ((low + high) / 2 - (0, _TOWARDS_FINGERS * size[1]))
        return Region(x, y, _REGION_SCALE * size.max(), upright.turn_rad)


class HandLandmarker:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        outputs = ("Identity", "Identity_1", "Identity_2", "Identity_3")
        self._network = backend.load(Graph(store.path(catalog.HAND), outputs, (0, 1)))

    def __call__(self, image: Image, region: Region) -> Hand:
        points, score, rightness, world = self._network(region.crop(image, SIZE_PX, extend_edges=True))
        pixels = region.to_pixels(points.reshape(-1, 3)[:, :2] / SIZE_PX)
        world_m = world.reshape(-1, 3)
        landmarks = np.column_stack([pixels, world_m[:, :2] @ region.R_image_region.T, world_m[:, 2]])
        if not math.isfinite(landmarks.sum() + score.sum() + rightness.sum()):
            return Hand(np.zeros((POINTS, COLUMNS)), 0.0, 0.5)
        return Hand(landmarks, float(score[0, 0]), 1 - float(rightness[0, 0]))
