"""Shaded meshes, drawn over the picture that they came from."""

from ...scene.arrays import Image
from ...scene.camera import Camera
from ...scene.raster import draw_meshes
from ...scene.results.frames import FrameResult
from .paint import lit_mesh

OPACITY = 0.92


def draw_people(image: Image, result: FrameResult, camera: Camera | None = None) -> None:
    """`camera` is for an image that has been scaled from the result's own."""
    draw_meshes(image, camera or result.camera, [lit_mesh(person) for person in result.people], OPACITY)
