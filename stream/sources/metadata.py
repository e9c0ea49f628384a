"""The lens that a file says it was taken with."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import PIL.Image
from PIL.ExifTags import IFD, Base

FULL_FRAME_DIAGONAL_MM = 43.267
FOUR_THIRDS_WIDTH_MM = 34.614
VIDEO_CROP = 1.08
"""Phones film across the whole width of a 4:3 sensor, less up to 15 % for stabilisation."""

_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}


class StatedLens(NamedTuple):
    focal_per_long_side: float
    sd: float
    """As a share of the focal length."""


def picture_lens(picture: PIL.Image.Image) -> StatedLens | None:
    """From EXIF, unless the picture has been cropped to another shape than it records or than sensors have."""
    exif = picture.getexif().get_ifd(IFD.Exif)

    def number(tag: Base) -> float:
        return _positive(exif.get(tag))

    aspect = max(picture.size) / min(picture.size)
    recorded = number(Base.ExifImageWidth), number(Base.ExifImageHeight)
    if all(recorded) and abs(max(recorded) / min(recorded) / aspect - 1) > 0.02:
        return None
    if equivalent_mm := number(Base.FocalLengthIn35mmFilm):
        if abs(aspect / (16 / 9) - 1) < 0.02:  # Cut from the sensor's whole width.
            return _plausible(equivalent_mm / FOUR_THIRDS_WIDTH_MM, 0.06)
        if min(abs(aspect / shape - 1) for shape in (4 / 3, 3 / 2)) < 0.02:
            return _plausible(equivalent_mm / FULL_FRAME_DIAGONAL_MM * math.hypot(1, 1 / aspect), 0.04)
    unit_mm = _MM_PER_UNIT.get(exif.get(Base.FocalPlaneResolutionUnit, 2))
    if all(recorded) and unit_mm:
        return _plausible(number(Base.FocalLength) * number(Base.FocalPlaneXResolution) / unit_mm / max(recorded), 0.04)
    return None


def video_lens(tags: Mapping[str, str]) -> StatedLens | None:
    """From QuickTime's 35 mm equivalent."""
    stated = [_positive(value) for key, value in tags.items() if "focal_length.35mm_equivalent" in key]
    return _plausible(VIDEO_CROP * stated[0] / FOUR_THIRDS_WIDTH_MM, 0.07) if stated else None


def _positive(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        return 0.0
    return number if 0 < number < math.inf else 0.0


def _plausible(focal_per_long_side: float, sd: float) -> StatedLens | None:
    return StatedLens(focal_per_long_side, sd) if 0.2 < focal_per_long_side < 40 else None
