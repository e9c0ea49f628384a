"""MediaPipe's landmark network: 33 points on the person in a region."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, doubles, sigmoid
from ...scene.region import Crops, Pixels, Region, pixels_of
from ...scene.skeleton import LANDMARKS, indices, mirror_order
from .. import catalog
from ..backends.interface import Backend, Graph, Network
from ..store import ModelStore
from .bystanders import Figure, in_the_way, paint_out

SIZE_PX = 256
HEAT_MAP_CELLS = 64
MIN_HEAT = 0.5
"""A heat map that is weaker than this near the regressed point does not refine it."""

_REFINE_CELLS = np.arange(-3, 4)
_MAIN_JOINTS = indices(LANDMARKS, "nose", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_FEATURES = indices(LANDMARKS, "nose", "eye", "mouth")
_SHOULDERS = indices(LANDMARKS, "shoulder")

PIXEL = slice(0, 2)
VISIBILITY = 2
DEPTH = 3
WORLD = slice(4, 7)
PEAK = 7
UNREFINED = slice(8, 10)
"""The columns of an array of landmarks, (..., 33, 10): x and y in the picture; the chance that the point is not hidden;
its depth behind the hips in pixels; the network's own guess in metres from the hips, along the camera's axes; the peak
of its heat map, or 0 if there was none; and the pixels from it to where it lay before that map refined it."""
COLUMNS = 10
_SCORE = COLUMNS
_MIRROR_ORDER = mirror_order((*LANDMARKS, "centre", "top"))

_BOX_MARGIN = 0.04
"""What a bounding box adds around the landmarks, as a share of the region's side."""
_SURE_HEAT_PEAK = 0.75
"""A lower heat peak lowers a sighting's confidence in proportion."""
_MIN_JOINTS_INSIDE = 3
"""With fewer main joints in the picture, the missing ones count as a heat peak of 0."""


class Sighting(NamedTuple):
    """One person in one frame, as the landmark network sees them."""

    landmarks: Array
    """(33, `COLUMNS`)"""
    score: float
    """The chance that the region holds a person; 0 if the network gave anything that is not a number."""
    region: Region
    """The square that fits this person, in which to look next."""
    heat_peak: float
    """The mean peak of the heat maps of the main joints that are in the picture. `score` is near 1 for all sorts of
    things once a region has settled on them, but the peak is high only for people: 19 in 20 rendered people are above
    0.5, and nearly all of the detector's false positives are below 0.45."""

    @property
    def box_px(self) -> Array:
        """A rough bounding box of the person: x0, y0, x1, y1."""
        pixels = self.landmarks[:, PIXEL]
        margin = _BOX_MARGIN * self.region.side_px
        return np.concatenate([pixels.min(0) - margin, pixels.max(0) + margin])

    @property
    def confidence(self) -> float:
        return self.score * min(1.0, self.heat_peak / _SURE_HEAT_PEAK)


class Landmarker:
    def __init__(self, backend: Backend, store: ModelStore, thorough: bool = False) -> None:
        """`thorough` also runs the heavy network, on the crop and its mirror image, and takes the median."""
        outputs = ("Identity", "Identity_1", "Identity_3", "Identity_4")  # All but the mask, a third of the work.
        self._backend = backend
        self._graph = Graph(store.path(catalog.LANDMARKER), outputs, (0, 1), exact_tail=True)
        self._network = backend.load(self._graph)
        self._heavy = (
            backend.load(replace(self._graph, path=store.path(catalog.HEAVY_LANDMARKER))) if thorough else None
        )

    @cached_property
    def _mask_network(self) -> Network:
        return self._backend.load(replace(self._graph, outputs=("Identity_2",), exact_tail=False, is_seldom_run=True))

    def mask(self, image: Pixels, region: Region) -> Array:
        """(256, 256) the chance that each pixel of the region shows the person."""
        (logits,) = self._mask_network(region.crop(image, SIZE_PX, extend_edges=True))
        return sigmoid(np.nan_to_num(logits[0, ..., 0]))

    def __call__(
        self, image: Pixels, region: Region, figures: Sequence[Figure] = (), *, mirrored: bool = False
    ) -> Sighting:
        """The person in `region`. `figures` are those known to be in view, who are painted out unless wanted.

        If `mirrored`, the network is shown the mirror image, and its answer is mirrored back.
        """
        crop = region.crop(image, SIZE_PX, extend_edges=True)
        if nearby := in_the_way(region, figures):
            crop = paint_out(pixels_of(crop)[0], region, nearby)[None]
        points = _predict(self._network, crop, mirrored)
        if self._heavy:
            points = np.median([points, _predict(self._heavy, crop), _predict(self._heavy, crop, mirrored=True)], 0)
        count = len(LANDMARKS)
        landmarks = np.zeros((len(points), COLUMNS), np.float32)
        nobody = Sighting(landmarks[:count], 0.0, region, 0.0)
        if not np.isfinite(points.sum()):
            return nobody
        landmarks[:, PIXEL] = pixels = region.to_pixels(points[:, PIXEL])
        landmarks[:, VISIBILITY] = sigmoid(points[:, VISIBILITY])
        landmarks[:, DEPTH] = points[:, DEPTH] * region.side_px / SIZE_PX
        world_m = points[:, WORLD]
        landmarks[:, WORLD] = np.column_stack([world_m[:, :2] @ region.R_image_region.T, world_m[:, 2]])
        landmarks[:, PEAK] = points[:, PEAK]
        landmarks[:, UNREFINED] = points[:, UNREFINED] * region.side_px @ region.R_image_region.T
        next_region = Region.around_body(pixels[count], pixels[count + 1])  # The next two points frame the body.
        heat_peak = _heat_peak(points[:, PEAK], np.asarray(((pixels > 0) & (pixels < image.shape[1::-1])).all(1)))
        if not (next_region.side_px > 1 and heat_peak >= 0):
            return nobody
        return Sighting(landmarks[:count], float(points[0, _SCORE]), next_region, heat_peak)


def _heat_peak(peaks: Array, inside: Array) -> float:
    """A head alone has too few main joints in the picture, so all five of its features must be clear instead."""
    joints_inside = inside[_MAIN_JOINTS]
    peak = float(peaks[_MAIN_JOINTS] @ joints_inside / max(joints_inside.sum(), _MIN_JOINTS_INSIDE))
    if inside[_FEATURES].all() and not inside[_SHOULDERS].all():
        return max(peak, float(peaks[_FEATURES].prod()))
    return peak


def _predict(network: Network, crop: Array | Crops, mirrored: bool = False) -> Array:
    """One network's 35 points, in the crop's frame: the columns of landmarks, then the score."""
    regressed, score, heat, world = network(pixels_of(crop)[:, :, ::-1].copy() if mirrored else crop)
    raw = regressed.reshape(-1, 5)[: len(_MIRROR_ORDER)]
    points = np.empty((len(_MIRROR_ORDER), _SCORE + 1))
    if not np.isfinite(raw.sum()):
        return np.full_like(points, np.nan)
    shares = doubles(raw[:, :2] / SIZE_PX)
    points[:, PEAK] = _refine(shares, heat[0])
    points[:, _SCORE] = score[0, 0]
    points[:, PIXEL] = shares
    points[:, UNREFINED] = raw[:, :2] / SIZE_PX - shares
    points[:, VISIBILITY] = raw[:, 3]
    points[:, DEPTH] = raw[:, 2]
    points[:, WORLD] = world.reshape(-1, 3)[: len(points)]
    if mirrored:
        points = points[_MIRROR_ORDER]
        points[:, PIXEL.start] = 1 - points[:, PIXEL.start]
        points[:, [WORLD.start, UNREFINED.start]] *= -1
    return points


def _refine(shares: Array, heat_logits: Array) -> Array:
    """Move each point, in place, to the centre of its heat map's cells around it. Gives the peak of those cells."""
    cells = np.floor(shares.clip(-1, 2) * HEAT_MAP_CELLS).astype(int)[..., None] + _REFINE_CELLS
    within = cells.clip(0, HEAT_MAP_CELLS - 1)
    exists = cells == within
    heat = sigmoid(heat_logits[within[:, 1, :, None], within[:, 0, None], np.arange(len(shares))[:, None, None]])
    heat *= exists[:, 1, :, None] & exists[:, 0, None]
    peaks: Array = heat.max((1, 2))
    sure = (peaks >= MIN_HEAT) & exists[..., len(_REFINE_CELLS) // 2].all(1)
    marginals = np.stack([heat.sum(1), heat.sum(2)], 1)[sure]
    shares[sure] = (marginals * cells[sure]).sum(2) / marginals.sum(2) / HEAT_MAP_CELLS
    return peaks
