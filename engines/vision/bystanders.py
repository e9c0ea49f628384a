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
# The widths of the strokes that cover a bystander.
TRUNK_M = 0.2
ARM_M = 0.13
LEG_M = 0.19
HEAD_M = 0.3
REACH = 0.3, 0.5
"""How far across and along a region, from its middle, another person can distract the network."""
_CELLS = 32
"""The side of the small copy of the crop in which holes are inpainted."""
_FEATHER_PX = 11

_HIPS_TO_FEET = 0.4
"""How far the feet are below the hips, as a share of a region's side."""
_OPAQUE_LEVEL = 170
"""Where the blurred mask reaches this, out of 255, the paint hides the picture wholly."""


class Figure(NamedTuple):
    """A person's 2D skeleton, which is enough to paint them out."""

    pixels: Array
    """(33, 2) their landmarks in the picture."""
    side_px: float
    """The side of their region."""
    wanted: bool = False
    """Whether this is the person to look at, who hides those behind them from the paint."""


def in_the_way(region: Region, figures: Sequence[Figure]) -> list[Figure]:
    """The figures near the region's middle, far to near going by their feet; none, if all of them are wanted."""
    nearby = [figure for figure in figures if (abs(region.to_shares(figure.pixels) - 0.5) < REACH).all(1).any()]
    if all(figure.wanted for figure in nearby):
        return []
    return sorted(nearby, key=lambda figure: figure.pixels[_TRUNK[2:], 1].mean() + _HIPS_TO_FEET * figure.side_px)


def paint_out(crop: Image, region: Region, far_to_near: Sequence[Figure]) -> Image:
    """`crop`, the picture of `region`, with the unwanted figures inpainted from their edges."""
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
    # The paint is feathered, because the network would take a sharp edge for a figure.
    cover = cv2.blur(paint, (_FEATHER_PX,) * 2).clip(max=_OPAQUE_LEVEL) * np.float32(1 / _OPAQUE_LEVEL)
    return np.asarray(cv2.blendLinear(filled, crop, cover, 1 - cover), np.uint8)
