"""Pictures as the encoder takes them. A video's frames come in nearly that form, and need never become RGB."""

from functools import cache
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from ...scene.arrays import Array, Image, kernel
from ...scene.camera import Camera
from ...stream.sources.colour import hdr
from ...stream.sources.colour.yuv import BLACK, BT601, BT709, BT2020, SPANS, rgb_from_yuv, yuv_from_rgb
from ...stream.sources.decoded import DecodedFrame
from ...trackers.frame import Frame, turned

_MATRICES = {BT709: BT709, 2: BT601, 5: BT601, BT601: BT601, BT2020: BT2020}
"""For each number that a frame may state. One that states none, which is 2, is read as BT.601 everywhere here."""
_FULL_RANGE_OFFSETS = BLACK - SPANS * (0, 128, 128)


class Planes(NamedTuple):
    """Y, and then U and V at half its width and height, in video's limited range."""

    levels: Array
    """(1.5 height, width)"""
    matrix: int

    @classmethod
    def of_image(cls, image: Image, size_px: tuple[int, int]) -> "Planes":
        """It is scaled to fit that size, between black bars if its shape differs."""
        # OpenCV converts with BT.601, at seven times FFmpeg's speed.
        return cls(cv2.cvtColor(_fitted(image, size_px), cv2.COLOR_RGB2YUV_I420), BT601)

    @classmethod
    def of_frame(cls, frame: Frame, rotate_deg: int, mirror: bool, size_px: tuple[int, int]) -> "Planes":
        """The frame turned clockwise, flipped, and then as `of_image`. They are a copy, to draw on."""
        unturned_px = size_px[::-1] if rotate_deg % 180 else size_px
        if not (
            isinstance(frame, DecodedFrame)
            and frame.picture.colorspace in _MATRICES
            and not any(_bars_px(frame.size_px, unturned_px))
            and (planes := frame.planes(unturned_px))
        ):
            return cls.of_image(frame.oriented(rotate_deg, mirror).image, size_px)
        decoded = frame.picture
        own = cls(np.empty((size_px[1] * 3 // 2, size_px[0]), np.uint8), _MATRICES[decoded.colorspace])
        for plane, copy, span, offset in zip(planes, own.apart(), SPANS, _FULL_RANGE_OFFSETS, strict=True):
            copy[:] = cv2.flip(turned(plane, rotate_deg), 1) if mirror else turned(plane, rotate_deg)
            if decoded.color_range == ColorRange.JPEG:
                cv2.convertScaleAbs(copy, copy, span, offset)
        if decoded.color_trc not in hdr.TRANSFERS and own.matrix != BT2020:
            return own
        _map_colours(*own.apart(), *_to_standard(own.matrix, decoded.color_trc))
        return own._replace(matrix=BT601)

    @property
    def size_px(self) -> tuple[int, int]:
        return self.levels.shape[1], len(self.levels) * 2 // 3

    def apart(self) -> tuple[Array, Array, Array]:
        """Views of Y, U and V."""
        width, height = self.size_px
        u, v = self.levels[height:].reshape(2, height // 2, width // 2)
        return self.levels[:height], u, v

    def picture(self) -> av.VideoFrame:
        picture = av.VideoFrame.from_numpy_buffer(self.levels, "yuv420p")
        picture.colorspace = self.matrix
        return picture

    def levels_of(self, rgb: Array) -> Array:
        """(n, 3) colours from 0 to 255 as Y, U and V, which round by truncation."""
        return np.asarray(rgb @ yuv_from_rgb(self.matrix).T + (BLACK + 0.5))


def within(size_px: tuple[int, int], longest_px: int) -> tuple[int, int]:
    """That size, reduced if a side is longer than that."""
    scale = min(longest_px / max(size_px), 1)
    return max(round(scale * size_px[0]), 1), max(round(scale * size_px[1]), 1)


def fitted_camera(camera: Camera, size_px: tuple[int, int]) -> Camera:
    """The camera of a picture that has been scaled to fit that size."""
    x, y = _bars_px(camera.size_px, size_px)
    return camera.resized((size_px[0] - 2 * x, size_px[1] - 2 * y)).cropped((-x, -y), size_px)


def _bars_px(inner_px: tuple[int, int], outer_px: tuple[int, int]) -> tuple[int, int]:
    """The width of the bars at the sides, and of those above and below. Shapes that differ by rounding have none."""
    scale = min(outer_px[0] / inner_px[0], outer_px[1] / inner_px[1])
    x = int(outer_px[0] - scale * inner_px[0]) // 2
    y = int(outer_px[1] - scale * inner_px[1]) // 2
    return (x, y) if max(x, y) > 1 else (0, 0)


def _fitted(image: Image, size_px: tuple[int, int]) -> Image:
    if (own_px := (image.shape[1], image.shape[0])) == size_px:
        return image
    x, y = _bars_px(own_px, size_px)
    inner = cv2.resize(image, (size_px[0] - 2 * x, size_px[1] - 2 * y))
    return np.asarray(cv2.copyMakeBorder(inner, y, y, x, x, cv2.BORDER_CONSTANT))


@cache
def _to_standard(matrix: int, transfer: int) -> tuple[Array, Array, Array, Array]:
    """What `_map_colours` takes, to give the colours of a frame's `image` in BT.601."""
    is_hdr = transfer in hdr.TRANSFERS
    curve = hdr.standard_levels(transfer) if is_hdr else np.arange(256, dtype=np.uint8)
    grey_curve = SPANS[0] * np.interp(np.arange(256), BLACK[0] + SPANS[0] * np.arange(256), curve)
    to_yuv = np.column_stack([yuv_from_rgb(BT601) @ (hdr.NARROWING if is_hdr else np.eye(3)), BLACK])
    return rgb_from_yuv(matrix, False), curve, to_yuv, grey_curve.round().astype(np.uint8)


def _map_colours(
    luma: Array, blue: Array, red: Array, to_rgb: Array, curve: Array, to_yuv: Array, grey_curve: Array
) -> None:
    """In place. The mean of each two by two pixels goes through RGB; they differ from it as greys would."""
    mean = cv2.resize(luma, blue.shape[::-1], interpolation=cv2.INTER_AREA)
    rgb = cv2.LUT(cv2.transform(cv2.merge([mean, blue, red]), to_rgb), curve)
    mapped, blue[:], red[:] = cv2.split(cv2.transform(rgb, to_yuv))
    _spread_luma(luma, mean, mapped, grey_curve)


@kernel
def _spread_luma(luma: Array, mean: Array, mapped: Array, grey_curve: Array) -> None:
    for row in range(len(luma)):
        for column in range(mean.shape[1]):
            shift = np.int32(mapped[row // 2, column]) - np.int32(grey_curve[mean[row // 2, column]])
            for x in 2 * column, 2 * column + 1:
                luma[row, x] = min(max(shift + np.int32(grey_curve[luma[row, x]]), 0), 255)
