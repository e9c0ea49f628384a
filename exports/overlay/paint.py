"""Each person's colour, and the light that their mesh is drawn in."""

import numpy as np

from ...scene.arrays import Array, kernel
from ...scene.raster import Mesh, vertex_normals
from ...scene.results.frames import Person

COLOURS = np.array(
    [list(bytes.fromhex(c)) for c in ("6ebeff", "ffa569", "82e1a0", "fa87af", "bea0ff", "f5dc6e")], float
)
"""RGB, by track id in turn."""


def colour_of(track_id: int) -> Array:
    return np.asarray(COLOURS[track_id % len(COLOURS)])


def lit_mesh(person: Person) -> Mesh:
    vertices = person.vertices()
    faces = person.body.faces
    return Mesh(vertices, faces, shaded(vertex_normals(vertices, faces), colour_of(person.track_id)))


@kernel
def shaded(normals: Array, colour: Array) -> Array:
    """A soft key light from above left, a fill from the camera, a highlight, and a pale rim to part limb from limb."""
    colours = np.empty_like(normals)
    for v in range(len(normals)):
        x = normals[v, 0]
        y = normals[v, 1]
        z = normals[v, 2]
        key = max(0.25 + 0.75 * (-0.45 * x - 0.6 * y - 0.66 * z), 0.0)
        gloss = max(-0.25 * x - 0.33 * y - 0.91 * z, 0.0) ** 32
        rim = (1 - abs(z)) ** 4
        for channel in range(3):
            colours[v, channel] = colour[channel] * (0.26 + 0.56 * key - 0.16 * z) + 35 * gloss + 55 * rim
    return colours
