"""Still pictures through Pillow, and the numbered ones in a folder."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import pillow_heif

from ...scene.arrays import Image
from ...scene.errors import LivemeshError

MAX_PICTURE_PIXELS = 120_000_000
MAX_SIDE_PX = 32_000
PICTURE_SUFFIXES = r"\.(avif|bmp|hei[cf]|jpe?g|png|tiff?|webp)"

_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF")
_NUMBER = re.compile(r"\d+")


class NotAPictureError(LivemeshError):
    pass


@contextmanager
def open_picture(path: Path) -> Iterator[PIL.Image.Image]:
    """Pillow's errors, in opening it and in reading it afterwards, are put in words."""
    pillow_heif.register_heif_opener()
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = PIL.Image.open(path, formats=_FORMATS)
        with picture:
            check_size(path, *picture.size, MAX_PICTURE_PIXELS)
            yield picture
    except PIL.UnidentifiedImageError as error:
        raise NotAPictureError(f"{path} is not a picture") from error
    except PIL.Image.DecompressionBombError as error:
        raise LivemeshError(f"{path} is over the limit of {MAX_PICTURE_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError) as error:
        raise LivemeshError(f"cannot read {path}: {error}") from error


def picture_rgb(picture: PIL.Image.Image) -> Image:
    """Upright, in 8 bits, and on white where it is transparent."""
    upright = PIL.ImageOps.exif_transpose(picture)
    if upright.mode.startswith("I"):  # 16-bit grey, which Pillow would clip rather than scale.
        upright = PIL.Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    if upright.has_transparency_data:
        upright = PIL.Image.alpha_composite(PIL.Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    return np.array(upright.convert("RGB"))


def check_size(path: Path, width: int, height: int, limit: int) -> None:
    if width * height > limit or max(width, height) > MAX_SIDE_PX:
        limits = f"{limit // 10**6} megapixels and {MAX_SIDE_PX} pixels a side"
        raise LivemeshError(f"{path} is {width} x {height}, over the limit of {limits}")


def numbered_series(folder: Path) -> list[list[Path]]:
    """The folder's pictures whose names differ only in their numbers, each series in the order of those."""
    series: dict[str, list[Path]] = {}
    for path in folder.iterdir():
        is_picture = re.fullmatch(PICTURE_SUFFIXES, path.suffix, re.I) and not path.name.startswith(".")
        if is_picture and _NUMBER.search(path.stem):
            series.setdefault(_NUMBER.sub("0", path.name).casefold(), []).append(path)
    return [
        sorted(paths, key=lambda path: [int(number) for number in _NUMBER.findall(path.stem)])
        for _, paths in sorted(series.items())
    ]
