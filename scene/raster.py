"""A z-buffer rasteriser: meshes with a colour at each vertex, anti-aliased, over a picture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array, Image, doubles, kernel
from .camera import NEAR_M, Camera

_SAMPLES = 4
_BLOCK_PX = 4
_SAMPLE_X = np.add.outer(np.arange(_BLOCK_PX), (0.375, 0.875, 0.125, 0.625)).astype(np.float32).ravel()
_SAMPLE_Y = np.tile(np.array((0.125, 0.375, 0.625, 0.875), np.float32), _BLOCK_PX)
"""Four samples a pixel on a rotated grid, as graphics cards place them, for a block of pixels side by side."""

_DEPTH_SCALE = 1e7
_MAX_INVERSE_DEPTH = 1e9
"""Inverse depth is stored as a whole number, `_DEPTH_SCALE` over metres, which must fit 32 bits."""


class Mesh(NamedTuple):
    vertices_camera: Array
    faces: Array
    colours: Array
    """(vertices, 3) RGB from 0 to 255, already lit."""


def draw_meshes(image: Image, camera: Camera, meshes: Sequence[Mesh], opacity: float = 1.0) -> None:
    """Draw on `image` in place. Nearer surfaces hide farther ones, between meshes too."""
    if not meshes:
        return
    pixels = [camera.project(mesh.vertices_camera) for mesh in meshes]
    boxes = np.array([bounding_box(points) for points in pixels])
    left, top = np.floor(boxes[:, :2].min(0)).clip(0, image.shape[1::-1]).astype(int)
    right, bottom = np.ceil(boxes[:, 2:].max(0)).clip((left, top), image.shape[1::-1]).astype(int)
    samples = np.zeros((bottom - top, (right - left + _BLOCK_PX) * _SAMPLES), np.int64)
    for mesh, points in zip(meshes, pixels, strict=True):
        _rasterise(points - (left, top), doubles(mesh.vertices_camera), mesh.faces, doubles(mesh.colours), samples)
    _blend(samples, image, left, top, opacity)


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
def _rasterise(pixels: Array, vertices: Array, faces: Array, colours: Array, samples: Array) -> None:
    """Draw one mesh's front faces into `samples`.

    A sample holds inverse depth above 24 bits of colour, so that the largest value is the nearest surface.
    The innermost loop has a fixed length, no branch and single precision, so that it becomes a few vector instructions.
    """
    height = samples.shape[0]
    width = samples.shape[1] // _SAMPLES - _BLOCK_PX
    single = np.float32
    for f in range(len(faces)):
        a = faces[f, 0]
        b = faces[f, 1]
        c = faces[f, 2]
        ax = pixels[a, 0]
        ay = pixels[a, 1]
        bx = pixels[b, 0] - ax
        by = pixels[b, 1] - ay
        cx = pixels[c, 0] - ax
        cy = pixels[c, 1] - ay
        area = bx * cy - by * cx
        if not area < 0 or min(vertices[a, 2], vertices[b, 2], vertices[c, 2]) < NEAR_M:
            continue
        x0 = max(ax + min(0.0, bx, cx), 0.0)
        x1 = min(ax + max(0.0, bx, cx), width - 0.5)
        y0 = max(ay + min(0.0, by, cy), 0.0)
        y1 = min(ay + max(0.0, by, cy), height - 0.5)
        if x0 > x1 or y0 > y1:
            continue
        ux = single(cy / area)
        uy = single(-cx / area)
        vx = single(-by / area)
        vy = single(bx / area)
        near = _plane(_DEPTH_SCALE / vertices[a, 2], _DEPTH_SCALE / vertices[b, 2], _DEPTH_SCALE / vertices[c, 2])
        red = _plane(colours[a, 0], colours[b, 0], colours[c, 0])
        green = _plane(colours[a, 1], colours[b, 1], colours[c, 1])
        blue = _plane(colours[a, 2], colours[b, 2], colours[c, 2])
        for y in range(int(y0), int(y1) + 1):
            for x in range(int(x0), int(x1) + 1, _BLOCK_PX):
                left = single(x - ax)
                top = single(y - ay)
                first = np.uint64(x * _SAMPLES)
                for s in range(_SAMPLES * _BLOCK_PX):
                    dx = left + _SAMPLE_X[s]
                    dy = top + _SAMPLE_Y[s]
                    u = ux * dx + uy * dy
                    v = vx * dx + vy * dy
                    shaded = (
                        _at(near, u, v, _MAX_INVERSE_DEPTH) << 24
                        | _at(red, u, v, 255) << 16
                        | _at(green, u, v, 255) << 8
                    )
                    shaded |= _at(blue, u, v, 255)
                    inside = (u >= 0) & (v >= 0) & (u + v <= 1)
                    at = first + np.uint64(s)
                    samples[y, at] = max(samples[y, at], shaded * inside)


@kernel
def _plane(a: float, b: float, c: float) -> tuple[np.float32, np.float32, np.float32]:
    """A value at a triangle's first corner, and its change towards each of the other two."""
    return np.float32(a), np.float32(b - a), np.float32(c - a)


@kernel
def _at(plane: tuple[np.float32, np.float32, np.float32], u: np.float32, v: np.float32, most: float) -> np.int64:
    """A `_plane`'s value at barycentric coordinates `u` and `v`, clamped between 0 and `most`."""
    return np.int64(np.int32(min(max(plane[0] + u * plane[1] + v * plane[2], np.float32(0)), np.float32(most))))


@kernel
def _blend(samples: Array, image: Array, left: int, top: int, opacity: float) -> None:
    """Average each pixel's samples and blend them over the picture, in 16-bit fixed point."""
    weight = int(opacity * 2**16 / _SAMPLES)
    for y in range(len(samples)):
        row = samples[y]
        pixels = image[top + y, left:]
        for x in range(len(row) // _SAMPLES - _BLOCK_PX):
            covered = red_blue = green = 0
            for s in range(_SAMPLES):
                sample = row[np.uint64(_SAMPLES * x + s)]
                covered += sample > 0
                red_blue += sample & 0xFF00FF
                green += sample & 0xFF00
            if covered:
                for channel, total in enumerate((red_blue >> 16, green >> 8, red_blue & 0xFFFF)):
                    below = np.int64(pixels[x, channel])
                    pixels[x, channel] = below + (weight * (total - covered * below) + 2**15 >> 16)
