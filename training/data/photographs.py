"""Photographs labelled from their EXIF, with HumanFoV's filter and augmentation."""

import math
import sys
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pillow_heif
from PIL.ExifTags import IFD, Base
from tqdm import tqdm

from ...scene.arrays import Image
from ...scene.errors import LivemeshError

UNCROPPED = (16 / 9, 4 / 3, 3 / 2, 1, 5 / 4)
"""The ratios that cameras give. Any other counts as cropped, which makes the stated lens wrong."""
_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp")
_ON_ITS_SIDE = (5, 6, 7, 8)
_SENSOR_MM = 24, 36

_RECROP_CHANCE = 0.5
_FLIP_CHANCE = 0.2
_ASPECT_TOLERANCE = 0.01


class Photograph(NamedTuple):
    path: Path
    vfov_rad: float

    def view(self, long_side_px: int, rng: np.random.Generator | None = None) -> tuple[Image, float]:
        """The picture and its vertical field of view. With `rng`, perhaps cut to another ratio, and flipped."""
        with PIL.Image.open(self.path) as picture:
            picture.thumbnail((2 * long_side_px, 2 * long_side_px))
            image = np.asarray(PIL.ImageOps.exif_transpose(picture).convert("RGB"))
        if rng is None:
            return image, self.vfov_rad
        height, width = image.shape[:2]
        aspect = rng.choice(UNCROPPED) ** rng.choice([-1, 1]) if rng.random() < _RECROP_CHANCE else width / height
        left = int(max(width - height * aspect, 0) / 2)
        top = int(max(height - width / aspect, 0) / 2)
        image = image[top : height - top, left : width - left]
        vfov_rad = 2 * math.atan(math.tan(self.vfov_rad / 2) * len(image) / height)
        return np.asarray(cv2.flip(image, 1)) if rng.random() < _FLIP_CHANCE else image, vfov_rad


def pictures_in(folder: Path) -> list[Path]:
    if not (paths := sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)):
        raise LivemeshError(f"{folder} holds no pictures")
    return paths


def labelled_photographs(folder: Path) -> dict[str, list[Photograph]]:
    """The folder's usable photographs by split: about a tenth, chosen by name, are "val" and the rest "train"."""
    pillow_heif.register_heif_opener()
    results = [_labelled(path) for path in tqdm(pictures_in(folder), unit="picture", disable=None)]
    for reason, count in Counter(result for result in results if isinstance(result, str)).items():
        print(f"Skipped: {count} {reason}", file=sys.stderr)
    kept = [result for result in results if isinstance(result, Photograph)]
    if len(kept) < 2:
        raise LivemeshError(f"{folder} holds fewer than two uncropped photographs whose EXIF has a 35 mm focal length")
    kept.sort(key=lambda photograph: zlib.crc32(bytes(photograph.path.relative_to(folder))))
    return {"val": kept[: math.ceil(len(kept) / 10)], "train": kept[math.ceil(len(kept) / 10) :]}


def _labelled(path: Path) -> Photograph | str:
    """The photograph with its field of view from EXIF, or else the reason why it is of no use."""
    try:
        with PIL.Image.open(path) as picture:
            exif = picture.getexif()
            width, height = picture.size[::-1] if exif.get(Base.Orientation) in _ON_ITS_SIDE else picture.size
            focal_mm = float(exif.get_ifd(IFD.Exif).get(Base.FocalLengthIn35mmFilm, 0))
            picture.thumbnail((64, 64))  # A file that is cut short fails here, and not in the middle of training.
    except (OSError, ValueError, TypeError, PIL.Image.DecompressionBombError):
        return "that cannot be read"
    if not focal_mm > 0:
        return "without a 35 mm focal length"
    if min(abs(max(width, height) / min(width, height) / ratio - 1) for ratio in UNCROPPED) > _ASPECT_TOLERANCE:
        return "cropped"
    return Photograph(path, 2 * math.atan(_SENSOR_MM[height > width] / 2 / focal_mm))
