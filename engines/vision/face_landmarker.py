"""MediaPipe's face and iris networks: 468 points on the face in a region, and finer ones on each eye."""

import math
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, Image, sigmoid
from ...scene.region import Region
from .. import catalog
from ..backends.interface import Backend, Graph
from ..store import ModelStore

SIZE_PX = 192
EYE_SIZE_PX = 64
MIN_SCORE = 0.5

EYE_CORNERS = np.array([[263, 362], [33, 133]])
"""The outer and the inner corner of the person's left eye, and of their right."""
LOWER_LID = slice(3, 6)
UPPER_LID = slice(11, 14)
LID_CORNERS = [0, 8]
IRIS = 16
"""An eye's 17 points: the middles of its lids, its outer and inner corners, and the centre of its iris."""

_REGION_SCALE = 1.5
_EYE_REGION_SCALE = 2.3
"""The sides of the regions that the networks were trained on, over the face's and the eye's own."""


class FaceMesh(NamedTuple):
    points_px: Array
    """(468, 3) x and y in the picture, and depth in pixels."""
    score: float
    """The chance that the region holds a face; 0 if the network gave anything that is not a number."""

    @property
    def region(self) -> Region:
        """The square in which to look next."""
        left, right = self.points_px[EYE_CORNERS[:, 0], :2]
        level = Region(0, 0, 1, math.atan2(*(left - right)[::-1]))
        turned = self.points_px[:, :2] @ level.R_image_region
        low = turned.min(0)
        high = turned.max(0)
        x, y = level.R_image_region @ (low + high) / 2
        return Region(x, y, _REGION_SCALE * (high - low).max(), level.turn_rad)


class FaceLandmarker:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        face = Graph(store.path(catalog.FACE), ("conv2d_21", "conv2d_31"), (0, 1), exact_tail=True)
        iris = Graph(
            store.path(catalog.IRIS), ("output_eyes_contours_and_brows", "output_iris"), (0, 1), exact_tail=True
        )
        self._face = backend.load(face)
        self._iris = backend.load(iris)

    def __call__(self, image: Image, region: Region) -> FaceMesh:
        points, logit = self._face(region.crop(image, SIZE_PX, extend_edges=True))
        shares = np.nan_to_num(points).reshape(-1, 3) / SIZE_PX
        points_px = np.column_stack([region.to_pixels(shares[:, :2]), shares[:, 2] * region.side_px])
        is_sound = math.isfinite(points.sum() + logit.sum())
        return FaceMesh(points_px, float(sigmoid(logit).item()) if is_sound else 0.0)

    def eye(self, image: Image, face: FaceMesh, side: int) -> Array:
        """(17, 2) pixels. `side` is 0 for the person's left eye, which is mirrored: the network knows right eyes."""
        outer, inner = face.points_px[EYE_CORNERS[side], :2]
        x, y = (outer + inner) / 2
        dx, dy = inner - outer if side else outer - inner
        region = Region(x, y, _EYE_REGION_SCALE * math.hypot(dx, dy), math.atan2(dy, dx))
        crop = region.crop(image, EYE_SIZE_PX, extend_edges=True)
        if not side:
            crop = crop._replace(affines=crop.affines @ [[-1, 0, EYE_SIZE_PX], [0, 1, 0], [0, 0, 1]])
        contour, iris = self._iris(crop)
        points = np.nan_to_num(np.vstack([contour.reshape(-1, 3)[:IRIS, :2], iris[:, :2]]))
        return np.asarray(points @ crop.affines[0, :, :2].T + crop.affines[0, :, 2])
