"""How thick a person's trunk and limbs are in the landmark network's silhouette.

It stands in for DenseKP's surface points: joints alone leave everyone near the average shape.
"""

import cv2
import numpy as np

from ...scene.arrays import Array
from ...scene.region import Pixels
from ...scene.skeleton import LANDMARKS, SIDES, indices, mirror_order
from .landmarker import PIXEL, SIZE_PX, Landmarker, Sighting

MIN_HEAT_PEAK = 0.6
MIN_SIDE_PX = 180
"""A person with a lower heat peak, or a smaller region, has no silhouette worth measuring."""
_REACH = 0.15
"""How far out to look for the silhouette's edge, as a share of the region's side."""
_STEPS = 40

_LIMBS = (
    ("shoulder", "elbow", (0.1, 0.45, 0.8)),
    ("elbow", "wrist", (0.3, 0.7)),
    ("hip", "knee", (0.15, 0.4, 0.7, 1.0)),
    ("knee", "ankle", (0.3, 0.7, 1.0)),
)
_STATIONS = {
    f"{name}_{share}": (start, end, share)
    for name, start, end, shares in (
        ("neck", "shoulder", "ear", (0.5, 1.0, 1.25)),
        ("trunk", "shoulder", "hip", (0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.15)),
        *((f"{side}_{end}", f"{side}_{start}", f"{side}_{end}", at) for start, end, at in _LIMBS for side in SIDES),
    )
    for share in shares
}
"""Places on the body, each a share of the way from one landmark to another, or between the middles of two pairs."""
_STARTS = np.array([indices(LANDMARKS, start)[[0, -1]] for start, _, _ in _STATIONS.values()])
_ENDS = np.array([indices(LANDMARKS, end)[[0, -1]] for _, end, _ in _STATIONS.values()])
_SHARES = np.array([share for _, _, share in _STATIONS.values()])[:, None]
_MIRROR_ORDER = mirror_order(tuple(_STATIONS))

SHAPE = len(_STATIONS), 3
"""The array shape of one person's silhouette widths: from each station, the pixels to the silhouette's edge on one
side, straight on, and on the other side. A width is zero where the picture ends first."""


def is_measurable(sighting: Sighting) -> bool:
    return sighting.heat_peak > MIN_HEAT_PEAK and sighting.region.side_px > MIN_SIDE_PX


def measure_silhouette(landmarker: Landmarker, image: Pixels, sighting: Sighting) -> Array:
    """(stations, 3) the person's silhouette widths in pixels, from rays marched across the segmentation mask."""
    region = sighting.region
    pixels = sighting.landmarks[:, PIXEL]
    starts = pixels[_STARTS].mean(1)
    ends = pixels[_ENDS].mean(1)
    along = (ends - starts) / (np.linalg.norm(ends - starts, axis=1, keepdims=True) + 1e-6)
    across = along[:, ::-1] * (1, -1)
    directions = np.stack([across, along, -across], 1)
    stations = (starts + _SHARES * (ends - starts))[:, None]
    step_px = _REACH * region.side_px / _STEPS
    paths = stations[:, None] + directions[:, :, None] * step_px * (np.arange(_STEPS) + 0.5)[:, None]
    x, y = (region.to_shares(paths.reshape(-1, _STEPS, 2)) * SIZE_PX).astype(np.float32).transpose(2, 0, 1)
    on_body = cv2.remap(landmarker.mask(image, region), x, y, cv2.INTER_LINEAR)
    reach_px = step_px * np.minimum.accumulate(on_body, 1).sum(1).reshape(SHAPE)
    edges = stations + directions * reach_px[..., None]
    return np.asarray(reach_px * ((edges > 0) & (edges < image.shape[1::-1])).all(-1))


def mirrored_silhouettes(widths: Array) -> Array:
    """(n, stations, 3) silhouette widths as they would be in the mirror image."""
    return widths[:, _MIRROR_ORDER, ::-1]
