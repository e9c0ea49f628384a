"""Painting other people out of a crop. Shown two, the landmark network takes the larger, whoever is in the middle."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...scene.arrays import Array, Image
from ...scene.region import REGION_M, Region
from ...scene.skeleton import LANDMARKS, SIDES, indices

_TRUNK = indices(LANDMARKS, "shoulder", "right_hip", "left_hip")
_EARS = indices(LANDMARKS, "ear")
_ARMS, _LEGS = (
    np.array([indices(LANDMARKS, *(f"{side}_{part}" for part in parts)) for side in SIDES])
    for parts in (("shoulder", "elbow", "wrist", "index"), ("hip", "knee", "ankle", "toe"))
)
TRUNK_M, ARM_M, LEG_M, HEAD_M = 0.2, 0.13, 0.19, 0.3
"""Widths of the strokes."""
REACH = 0.3, 0.5
"""How far across and along a region, from its middle, another person can distract the network."""
_CELLS = 32
_FEATHER_PX = 11


class Figure(NamedTuple):
    pixels: Array
    """(33, 2)"""
    side_px: float
    """Of their region."""
    wanted: bool = False
    """Whether this is the person to look at, who hides those behind them from the paint."""


def in_the_way(region: Region, figures: Sequence[Figure]) -> list[Figure]:
    """From far to near, going by their feet; none, if nobody unwanted is near the region's middle."""
    nearby = [figure for figure in figures if (abs(region.to_shares(figure.pixels) - 0.5) < REACH).all(1).any()]
    if all(figure.wanted for figure in nearby):
        return []
    return sorted(nearby, key=lambda figure: figure.pixels[_TRUNK[2:], 1].mean() + 0.4 * figure.side_px)


def paint_out(crop: Image, region: Region, far_to_near: Sequence[Figure]) -> Image:
    """`crop` is the picture of `region`. The holes are filled from their edges."""
    paint = np.zeros(crop.shape[:2], np.uint8)
    for pixels, side_px, wanted in far_to_near:
        points = (region.to_shares(pixels).clip(-50, 50) * len(crop)).astype(np.int32)
        px_per_m = len(crop) * side_px / region.side_px / REGION_M
        level = 0 if wanted else 255
        head = points[_EARS].sum(0, dtype=np.int32) // 2
        cv2.fillPoly(paint, [points[_TRUNK]], level)
        for lines, closed, width_m in (
            ([points[_TRUNK]], True, TRUNK_M),
            (list(points[_ARMS]), False, ARM_M),
            (list(points[_LEGS]), False, LEG_M),
            ([np.array([head, head])], False, HEAD_M),
        ):
            cv2.polylines(paint, lines, closed, level, min(max(round(width_m * px_per_m), 1), 4 * len(crop)))
    small, holes = (cv2.resize(part, (_CELLS,) * 2, interpolation=cv2.INTER_AREA) for part in (crop, paint))
    filled = cv2.resize(cv2.inpaint(small, holes, 2, cv2.INPAINT_TELEA), paint.shape)
    cover = cv2.blur(paint, (_FEATHER_PX,) * 2).clip(max=170) * np.float32(1 / 170)  # A sharp edge would be a figure.
    return np.asarray(cv2.blendLinear(filled, crop, cover, 1 - cover), np.uint8)
