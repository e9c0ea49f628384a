"""The lens and the rate that a file says it was taken with."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import PIL.Image
from PIL.ExifTags import IFD, Base

FULL_FRAME_DIAGONAL_MM = 43.267
FOUR_THIRDS_WIDTH_MM = 34.614
VIDEO_CROP = 1.08
"""Phones film across the whole width of a 4:3 sensor, less up to 15 % for stabilisation."""
MIN_SLOWING = 1.4
"""Phones also tag ordinary video with the rate that they aimed for, which it may miss by less than this factor."""

_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
_MAX_BOXES = 1000
_MAX_TAG_BYTES = 256
_INTEGER_TAGS = 21, 22
"""QuickTime's codes for signed and unsigned values. The others that matter here are text."""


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
    stated = [value for key, value in tags.items() if "focal_length.35mm_equivalent" in key]
    equivalent_mm = max((_positive(re.sub(r"\s*mm$", "", value).replace(",", ".")) for value in stated), default=0)
    return _plausible(VIDEO_CROP * equivalent_mm / FOUR_THIRDS_WIDTH_MM, 0.07)


def slow_motion_rate(tags: Mapping[str, str], rate_hz: float) -> float | None:
    """The rate at which Android shot a file that plays slower or faster than life."""
    shot_hz = _positive({key.lower(): value for key, value in tags.items()}.get("com.android.capture.fps"))
    # In dim light a phone may deliver as few as half of an ordinary rate's frames.
    is_ordinary = 1 / MIN_SLOWING < shot_hz / rate_hz < MIN_SLOWING or rate_hz < shot_hz <= 30
    return shot_hz if shot_hz and not is_ordinary else None


def track_tags(path: Path) -> dict[str, str]:
    """The metadata of a QuickTime file's tracks, where an iPhone puts its lens. FFmpeg shows only the movie's."""
    tags = {}
    with path.open("rb") as file:

        def read(span: range) -> bytes:
            file.seek(span.start)
            return file.read(min(len(span), _MAX_TAG_BYTES))

        for meta in _nested(file, range(path.stat().st_size), b"moov", b"trak", b"meta"):
            inside = meta if any(read(meta[:4])) else meta[4:]  # In an MP4 it starts with a version.
            keys = [read(key) for listed in _nested(file, inside, b"keys") for _, key in _boxes(file, listed[8:])]
            items = [item for listed in _nested(file, inside, b"ilst") for item in _boxes(file, listed)]
            for number, item in items:
                for data in map(read, _nested(file, item, b"data")):
                    is_integer = int.from_bytes(data[:4]) in _INTEGER_TAGS
                    value = str(int.from_bytes(data[8:])) if is_integer else data[8:].decode(errors="replace")
                    if 0 < int.from_bytes(number) <= len(keys):
                        tags[keys[int.from_bytes(number) - 1].decode(errors="replace")] = value
    return tags


def _nested(file: BinaryIO, span: range, *kinds: bytes) -> list[range]:
    """The contents of the boxes at the end of a path of kinds."""
    spans = [span]
    for wanted in kinds:
        spans = [inner for outer in spans for kind, inner in _boxes(file, outer) if kind == wanted]
    return spans


def _boxes(file: BinaryIO, span: range) -> Iterator[tuple[bytes, range]]:
    """The kind of each box in a span of a QuickTime file, and the span of its content."""
    for _ in range(_MAX_BOXES):
        file.seek(span.start)
        header = file.read(16)
        is_long = int.from_bytes(header[:4]) == 1
        size = int.from_bytes(header[8:] if is_long else header[:4])
        if not 8 <= size <= len(span):
            return
        yield header[4:8], span[16 if is_long else 8 : size]
        span = span[size:]


def _positive(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        return 0.0
    return number if 0 < number < math.inf else 0.0


def _plausible(focal_per_long_side: float, sd: float) -> StatedLens | None:
    return StatedLens(focal_per_long_side, sd) if 0.2 < focal_per_long_side < 40 else None
