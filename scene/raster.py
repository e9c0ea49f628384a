"""A z-buffer rasteriser: meshes with a colour at each vertex, anti-aliased, over a picture."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Image, doubles, kernel
from .camera import NEAR_M, Camera

_SAMPLES = 4
_BLOCK_PX = 4
_SAMPLE_X = np.add.outer(np.arange(_BLOCK_PX), (0.375, 0.875, 0.125, 0.625)).astype(np.float32).ravel()
_SAMPLE_Y = np.tile(np.array((0.125, 0.375, 0.625, 0.875), np.float32), _BLOCK_PX)
"""Four samples a pixel on a rotated grid, as graphics cards place them, for a block of pixels side by side."""
_BLOCK = _SAMPLES * _BLOCK_PX
_BAND_BLOCKS = 3000
"""The picture is drawn in bands of rows with about this many blocks, whose samples stay in the processor's cache."""
_NARROW_PX = 2 * _BLOCK_PX
"""For a triangle no wider than this, it does not pay to find where each row enters and leaves it."""

_COVERED = 1 << 30
_FIELD = 1023
"""A sample's colour is one number: that bit, and ten for each channel. So one sum adds up all of a pixel's samples."""
_LEVELS = 0.01, 255.9
"""Colours are kept between these, so that no rounding carries into another channel."""
_FARTHEST_PX = 1e9


class Mesh(NamedTuple):
    vertices_camera: Array
    faces: Array
    colours: Array
    """(vertices, 3) from 0 to 255, already lit."""


class _Band(NamedTuple):
    """Some rows of the picture, rasterised. It begins on an even row and column."""

    samples: Array
    is_drawn: Array
    left: int
    top: int


def draw_meshes(image: Image, camera: Camera, meshes: Sequence[Mesh], opacity: float = 1.0) -> None:
    """Draw on `image` in place. Nearer surfaces hide farther ones, between meshes too."""
    for band in _bands(meshes, camera, image.shape[1], image.shape[0]):
        _blend(*band, image, opacity)


def draw_meshes_on_planes(
    planes: tuple[Array, Array, Array], camera: Camera, meshes: Sequence[Mesh], opacity: float = 1.0
) -> None:
    """The same on a video's Y, U and V, the last two at half the size. The meshes' colours are in those channels."""
    for band in _bands(meshes, camera, planes[0].shape[1], planes[0].shape[0]):
        _blend_planes(*band, *planes, opacity)


def _bands(meshes: Sequence[Mesh], camera: Camera, width: int, height: int) -> Iterator[_Band]:
    """Each must be blended, which clears it, before the next is asked for."""
    if not meshes:
        return
    vertices = doubles(np.concatenate([mesh.vertices_camera for mesh in meshes]))
    colours = doubles(np.concatenate([mesh.colours for mesh in meshes])).clip(*_LEVELS)
    firsts = np.cumsum([0, *(len(mesh.colours) for mesh in meshes)]).tolist()
    faces = np.concatenate([mesh.faces + first for mesh, first in zip(meshes, firsts, strict=False)], dtype=np.int32)
    pixels = camera.project(vertices)
    box = np.clip(bounding_box(pixels), 0, (width, height) * 2)
    left, top = (box[:2].astype(int) // 2 * 2).tolist()
    right, bottom = np.ceil(box[2:]).astype(int).tolist()
    if left >= right:
        return
    columns = -((left - right) // _BLOCK_PX)
    rows = 2 + _BAND_BLOCKS // columns // 2 * 2
    samples = np.zeros((rows, columns, 2 * _BLOCK), np.int32)
    is_drawn = np.zeros((rows, columns), np.uint8)
    shown = _front_faces(pixels, vertices, faces)
    for band_top in range(top, bottom, rows):
        size_px = right - left, min(rows, bottom - band_top)
        _rasterise(pixels, vertices, colours, shown, left, band_top, *size_px, samples, is_drawn)
        yield _Band(samples, is_drawn, left, band_top)


@kernel
def bounding_box(pixels: Array) -> tuple[float, float, float, float]:
    """The box x0, y0, x1, y1 around (n, 2) points."""
    x0 = np.inf
    y0 = np.inf
    x1 = -np.inf
    y1 = -np.inf
    for n in range(len(pixels)):
        x0 = min(x0, pixels[n, 0])
        y0 = min(y0, pixels[n, 1])
        x1 = max(x1, pixels[n, 0])
        y1 = max(y1, pixels[n, 1])
    return x0, y0, x1, y1


@kernel
def vertex_normals(vertices: Array, faces: Array) -> Array:
    """Unit normals, from the faces around each vertex weighted by area."""
    normals = np.zeros((len(vertices), 3))
    for f in range(len(faces)):
        a = faces[f, 0]
        b = faces[f, 1]
        c = faces[f, 2]
        for i in range(3):
            j = (i + 1) % 3
            k = (i + 2) % 3
            part = (vertices[b, j] - vertices[a, j]) * (vertices[c, k] - vertices[a, k])
            part -= (vertices[b, k] - vertices[a, k]) * (vertices[c, j] - vertices[a, j])
            normals[a, i] += part
            normals[b, i] += part
            normals[c, i] += part
    for v in range(len(normals)):
        scale = 1 / np.sqrt(normals[v, 0] ** 2 + normals[v, 1] ** 2 + normals[v, 2] ** 2 + 1e-30)
        for i in range(3):
            normals[v, i] *= scale
    return normals


@kernel
def _front_faces(pixels: Array, vertices: Array, faces: Array) -> Array:
    """(n, 5) the faces that are turned to the camera and beyond it: their vertices, and their first and last rows."""
    shown = np.empty((len(faces), 5), np.int32)
    count = 0
    for f in range(len(faces)):
        a = faces[f, 0]
        b = faces[f, 1]
        c = faces[f, 2]
        ay = pixels[a, 1]
        by = pixels[b, 1]
        cy = pixels[c, 1]
        area = (pixels[b, 0] - pixels[a, 0]) * (cy - ay) - (by - ay) * (pixels[c, 0] - pixels[a, 0])
        if area < 0 and min(vertices[a, 2], vertices[b, 2], vertices[c, 2]) >= NEAR_M:
            shown[count, 0] = a
            shown[count, 1] = b
            shown[count, 2] = c
            shown[count, 3] = min(max(min(ay, by, cy), 0.0), _FARTHEST_PX)
            shown[count, 4] = min(max(ay, by, cy, -1.0), _FARTHEST_PX)
            count += 1
    return shown[:count]


@kernel
def _rasterise(
    pixels: Array, vertices: Array, colours: Array, faces: Array,
    left: int, top: int, width: int, height: int, samples: Array, is_drawn: Array,
) -> None:  # fmt: skip
    """Draw `_front_faces` into one band's `samples`, and mark the blocks that they touch.

    A block holds its samples' inverse depths, so that the largest is the nearest surface, and then their colours.
    The innermost loop has a fixed length, no branch and single precision, so that it becomes a few vector instructions.
    """
    single = np.float32
    for f in range(len(faces)):
        if faces[f, 4] < top or faces[f, 3] >= top + height:
            continue
        a = faces[f, 0]
        b = faces[f, 1]
        c = faces[f, 2]
        ax = pixels[a, 0] - left
        ay = pixels[a, 1] - top
        bx = pixels[b, 0] - pixels[a, 0]
        by = pixels[b, 1] - pixels[a, 1]
        cx = pixels[c, 0] - pixels[a, 0]
        cy = pixels[c, 1] - pixels[a, 1]
        x0 = max(ax + min(0.0, bx, cx), 0.0)
        x1 = min(ax + max(0.0, bx, cx), width - 0.5)
        if not x0 <= x1:
            continue
        area = bx * cy - by * cx
        ux = single(cy / area)
        uy = single(-cx / area)
        vx = single(-by / area)
        vy = single(bx / area)
        near = _plane(1 / vertices[a, 2], 1 / vertices[b, 2], 1 / vertices[c, 2])
        red = _plane(colours[a, 0], colours[b, 0], colours[c, 0])
        green = _plane(colours[a, 1], colours[b, 1], colours[c, 1])
        blue = _plane(colours[a, 2], colours[b, 2], colours[c, 2])
        for y in range(max(faces[f, 3] - top, 0), min(faces[f, 4] - top + 1, height)):
            span = x0 - ax, x1 - ax
            if x1 - x0 > _NARROW_PX:
                span = _within(span, ux, uy, 0.0, y - ay)
                span = _within(span, vx, vy, 0.0, y - ay)
                span = _within(span, -ux - vx, -uy - vy, 1.0, y - ay)
                if span[0] > span[1]:
                    continue
            row = np.uint64(y)
            for block in range(int(ax + span[0]) // _BLOCK_PX, int(ax + span[1]) // _BLOCK_PX + 1):
                column = np.uint64(block)
                is_drawn[row, column] = 1
                start_x = single(block * _BLOCK_PX - ax)
                start_y = single(y - ay)
                for s in range(_BLOCK):
                    dx = start_x + _SAMPLE_X[s]
                    dy = start_y + _SAMPLE_Y[s]
                    u = ux * dx + uy * dy
                    v = vx * dx + vy * dy
                    depth = np.float32(_at(near, u, v)).view(np.int32)  # Positive floats sort as their bits do.
                    levels = np.int32(_at(red, u, v)) << 20 | np.int32(_at(green, u, v)) << 10
                    colour = np.int32(_COVERED | levels | np.int32(_at(blue, u, v)))
                    old_depth = samples[row, column, s]
                    old_colour = samples[row, column, _BLOCK + s]
                    wins = (u >= 0) & (v >= 0) & (u + v <= single(1)) & (depth > old_depth)
                    samples[row, column, s] = depth if wins else old_depth
                    samples[row, column, _BLOCK + s] = colour if wins else old_colour


@kernel
def _within(span: tuple[float, float], across: Any, down: Any, offset: float, y: float) -> tuple[float, float]:
    """The part of a span of x in which `across * x + down * y + offset` is positive somewhere in the row from `y`."""
    edge = -(down * y + max(down, 0.0) + offset) / across
    if across > 0:
        return max(span[0], edge), span[1]
    return span[0], min(span[1], edge) if across < 0 else span[1]


@kernel
def _plane(a: float, b: float, c: float) -> tuple[np.float32, np.float32, np.float32]:
    """A value at a triangle's first corner, and its change towards each of the other two."""
    return np.float32(a), np.float32(b - a), np.float32(c - a)


@kernel
def _at(plane: tuple[np.float32, np.float32, np.float32], u: np.float32, v: np.float32) -> np.float32:
    """A `_plane`'s value at barycentric coordinates `u` and `v`."""
    return plane[0] + u * plane[1] + v * plane[2]


@kernel
def _blend(samples: Array, is_drawn: Array, left: int, top: int, image: Array, opacity: float) -> None:
    """Average each pixel's samples and blend them over the picture. It clears the samples."""
    weight = int(opacity * 2**16 / _SAMPLES)
    for row in range(len(is_drawn)):
        for block in range(is_drawn.shape[1]):
            if not is_drawn[row, block]:
                continue
            is_drawn[row, block] = 0
            y = np.uint64(top + row)
            first = left + block * _BLOCK_PX
            for n in range(min(_BLOCK_PX, image.shape[1] - first)):
                x = np.uint64(first + n)
                total = 0
                for s in range(_SAMPLES):
                    total += samples[row, block, np.uint64(_BLOCK + _SAMPLES * n + s)]
                for channel in range(3):
                    levels = total >> 20 - 10 * channel & _FIELD
                    image[y, x, channel] = _mixed(image[y, x, channel], levels, total >> 30, weight)
            for s in range(2 * _BLOCK):
                samples[row, block, s] = 0


@kernel
def _blend_planes(
    samples: Array, is_drawn: Array, left: int, top: int, luma: Array, blue: Array, red: Array, opacity: float
) -> None:
    """The same, two by two pixels at a time."""
    weight = int(opacity * 2**16 / _SAMPLES)
    for row in range(0, len(is_drawn), 2):
        for block in range(is_drawn.shape[1]):
            if not (is_drawn[row, block] or is_drawn[row + 1, block]):
                continue
            first = left + block * _BLOCK_PX
            for pair in range(min(_BLOCK_PX, luma.shape[1] - first) // 2):
                covered = blues = reds = 0
                for corner in range(4):
                    down = np.uint64(row + corner // 2)
                    n = 2 * pair + corner % 2
                    total = 0
                    for s in range(_SAMPLES):
                        total += samples[down, block, np.uint64(_BLOCK + _SAMPLES * n + s)]
                    y = np.uint64(top + row + corner // 2)
                    x = np.uint64(first + n)
                    luma[y, x] = _mixed(luma[y, x], total >> 20 & _FIELD, total >> 30, weight)
                    covered += total >> 30
                    blues += total >> 10 & _FIELD
                    reds += total & _FIELD
                y = np.uint64((top + row) // 2)
                x = np.uint64(first // 2 + pair)
                blue[y, x] = _mixed(blue[y, x], blues, covered, weight // 4)
                red[y, x] = _mixed(red[y, x], reds, covered, weight // 4)
            for cleared in range(row, row + 2):
                is_drawn[cleared, block] = 0
                for s in range(2 * _BLOCK):
                    samples[cleared, block, s] = 0


@kernel
def _mixed(old: int, levels: int, covered: int, weight: int) -> int:
    """A level under some `covered` samples that add up to `levels`, each of that weight in 16-bit fixed point."""
    return old + ((levels - old * covered) * weight + 2**15 >> 16)
