"""From what a video decoder gives to upright pictures with square pixels."""

import re
import threading
from collections.abc import Sequence
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from ...scene.arrays import Array, Image
from ...scene.region import Pixels, warped
from ...trackers.frame import SAMPLES_PX, Frame, turned
from .colour import hdr
from .colour.yuv import rgb_from_yuv

_PLANAR = re.compile(r"yuv[aj]?4\d\dp(?P<bits>\d+le)?")
_CORNERS = np.array([[(0, 0), (1, 0)], [(0, 1), (1, 1)]], float)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.reformatter = VideoReformatter()


_OWN = _PerThread()


class DecodedFrame(Frame):
    """A video's frame, which stays as it was decoded until its whole `image` is asked for. It is `Unconverted`."""

    def __init__(self, number: int, time_s: float, picture: av.VideoFrame, pixel_aspect: float, flipped: bool) -> None:
        self.number = number
        self.time_s = time_s
        self.picture = picture
        width, height = _square_size_px(picture, pixel_aspect)
        self.size_px = (height, width) if _clockwise_deg(picture) % 180 else (width, height)
        self._pixel_aspect = pixel_aspect
        self._flipped = flipped
        self._converting = threading.Lock()
        self._converted: Image | None = None
        self._grey = None
        self._samples = None
        self._planes = _planes(picture)
        # These are read now, since PyAV changes them while it converts.
        self._transfer = picture.color_trc
        self._coding = picture.colorspace, picture.color_range == ColorRange.JPEG

    @property
    def image(self) -> Image:
        with self._converting:
            if self._converted is None:
                self._converted = upright_rgb(self.picture, _OWN.reformatter, self._pixel_aspect, self._flipped)
        return self._converted

    @property
    def pixels(self) -> Pixels:
        return self if self._planes else self.image

    @property
    def held_bytes(self) -> int:
        copied = self.grey.nbytes * self.grey.flags.owndata + (0 if self._planes else self.image.nbytes)
        return copied + sum(plane.buffer_size for plane in self.picture.planes)

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.size_px[::-1], 3

    def __array__(self) -> Image:
        return self.image

    def __getitem__(self, rows_and_columns: tuple[Array, Array]) -> Array:
        rows, columns = rows_and_columns
        shares = self._shares_from_upright() @ (columns, rows, np.ones_like(rows))
        levels = [plane[*(shares[::-1].T * plane.shape).astype(int).T][None] for plane in self._planes]
        return np.asarray(self._rgb(levels)[0])

    def cut(self, affine: Array, size_px: int, extend_edges: bool) -> Image:
        shares = self._shares_from_upright() @ np.vstack([affine, (0, 0, 1)])
        middle = 2 ** (self._bits - 1)
        levels = []
        for plane, black in zip(self._planes, (0, middle, middle), strict=True):
            to_plane = shares * np.array(plane.shape[::-1])[:, None] - (0, 0, 0.5)
            levels.append(warped(plane, to_plane, (size_px, size_px), extend_edges, black))
        return self._rgb(levels)

    @property
    def grey(self) -> Array:
        # The levels of the PQ curve are too flat to stand for brightness.
        if self._grey is None and self._planes and self._pixel_aspect == 1 and self._transfer != hdr.PQ:
            self._grey = _upright(self._in_8_bits(self._planes[0]), self.picture, self._flipped)
        return super().grey

    def planes(self, size_px: tuple[int, int]) -> list[Array]:
        """Y at that even size, and U and V at half of it, in 8 bits; nothing if it is stored in another way. They may
        be the decoder's own, so they are not to be changed."""
        width, height = size_px[::-1] if _clockwise_deg(self.picture) % 180 else size_px
        sizes_px = (width, height), *[(width // 2, height // 2)] * 2
        pairs = zip(self._planes, sizes_px, strict=False)
        scaled = (plane if plane.shape[::-1] == size else cv2.resize(plane, size) for plane, size in pairs)
        return [_upright(self._in_8_bits(plane), self.picture, self._flipped) for plane in scaled]

    def _sampled(self) -> Image:
        if not self._planes:
            return super()._sampled()
        planes = [cv2.resize(plane, (SAMPLES_PX,) * 2, interpolation=cv2.INTER_NEAREST) for plane in self._planes]
        return np.asarray(cv2.cvtColor(self._in_8_bits(cv2.merge(planes)), cv2.COLOR_YUV2RGB))

    def _shares_from_upright(self) -> Array:
        """(2, 3) from a pixel of the upright picture to shares of a plane's width and height."""
        (origin, right), (bottom, _) = _upright(_CORNERS, self.picture, self._flipped)
        steps = np.column_stack([right - origin, bottom - origin]) / self.size_px
        return np.column_stack([steps, origin + steps.sum(1) / 2])

    def _rgb(self, planes: Sequence[Array]) -> Image:
        rgb: Array = cv2.transform(self._in_8_bits(cv2.merge(planes)), rgb_from_yuv(*self._coding))
        return hdr.to_standard_range(rgb, self._transfer) if self._transfer in hdr.TRANSFERS else rgb

    @property
    def _bits(self) -> int:
        return int(self.picture.format.components[0].bits)

    def _in_8_bits(self, levels: Array) -> Array:
        if levels.dtype == np.uint8:
            return levels
        return np.asarray(cv2.convertScaleAbs(levels, alpha=2 ** (8 - self._bits)))


def is_flipped(picture: av.VideoFrame) -> bool:
    """Whether players mirror it, as a phone's front camera may ask. PyAV's `rotation` leaves that out."""
    if (matrix := picture.side_data.get("DISPLAYMATRIX")) is None:
        return False
    return bool(np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0)


def upright_rgb(
    picture: av.VideoFrame, reformatter: VideoReformatter, pixel_aspect: float = 1.0, flipped: bool = False
) -> Image:
    rgb: Array = reformatter.reformat(picture, *_square_size_px(picture, pixel_aspect), "rgb24", threads=1).to_ndarray()
    if picture.color_trc in hdr.TRANSFERS:
        rgb = hdr.to_standard_range(rgb, picture.color_trc)
    return _upright(rgb, picture, flipped)


def _planes(picture: av.VideoFrame) -> list[Array]:
    """Y, U and V, not copied; nothing if the picture is stored in another way."""
    if not (layout := _PLANAR.fullmatch(picture.format.name)) or picture.planes[0].line_size < 0:
        return []
    level = np.uint16 if layout["bits"] else np.uint8
    planes: Sequence[Any] = picture.planes[:3]
    return [np.frombuffer(each, level).reshape(each.height, -1)[:, : each.width] for each in planes]


def _square_size_px(picture: av.VideoFrame, pixel_aspect: float) -> tuple[int, int]:
    return round(picture.width * max(pixel_aspect, 1)), round(picture.height / min(pixel_aspect, 1))


def _clockwise_deg(picture: av.VideoFrame) -> int:
    return -90 * round(picture.rotation / 90) % 360


def _upright(pixels: Array, picture: av.VideoFrame, flipped: bool) -> Array:
    # The rotation is that of the first axis, so it is the second that is reversed.
    return turned(cv2.flip(pixels, 0) if flipped else pixels, _clockwise_deg(picture))
