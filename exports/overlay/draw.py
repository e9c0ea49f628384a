"""Shaded meshes, drawn over the picture that they came from."""

from ...scene.arrays import Image
from ...scene.camera import Camera
from ...scene.raster import Mesh, draw_meshes, draw_meshes_on_planes
from ...scene.results.frames import FrameResult
from .paint import lit_mesh
from .planes import Planes, fitted_camera

OPACITY = 0.92


def draw_people(image: Image, result: FrameResult, camera: Camera | None = None) -> None:
    """`camera` is for an image that has been scaled from the result's own."""
    camera = camera or result.camera
    draw_meshes(image, camera, _meshes(result, camera), OPACITY)


def draw_people_on_planes(planes: Planes, result: FrameResult) -> None:
    """The planes are of the result's picture, at any size."""
    camera = fitted_camera(result.camera, planes.size_px)
    meshes = [mesh._replace(colours=planes.levels_of(mesh.colours)) for mesh in _meshes(result, camera)]
    draw_meshes_on_planes(planes.apart(), camera, meshes, OPACITY)


def _meshes(result: FrameResult, camera: Camera) -> list[Mesh]:
    return [lit_mesh(person, camera.K[1, 1]) for person in result.people]
