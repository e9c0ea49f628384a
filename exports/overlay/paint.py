"""Each person's colour, and the light that their mannequin is drawn in."""

import colorsys
import math

import numpy as np

from ...scene.arrays import Array, kernel
from ...scene.mannequin import coarse_mannequin, mannequin_of
from ...scene.raster import Mesh, vertex_normals
from ...scene.results.frames import Person

COLOURS = np.array(
    [list(bytes.fromhex(c)) for c in ("6ebeff", "ffc81e", "78e196", "eb78eb", "a596ff", "46e1e1")], float
)
"""RGB, for the first track ids. None is near to a colour of skin."""

FINEST_PX = 5
_CELLS_M = 0.014, 0.02, 0.03, 0.045, 0.07
"""A mannequin's vertices are merged in the largest of these cubes that is no larger than that in the picture."""

_HUES = 0.14, 0.92
"""Further ids take hues from this range, which leaves out those of skin."""
_GOLDEN_RATIO = 0.618034
_LIGHTNESSES = 0.5, 0.76
_SATURATION = 0.75
_LUMA = np.array([0.2126, 0.7152, 0.0722])
_MIN_LUMA = 0.5
"""A darker colour is mixed with white, so that a name can be read in it and on it."""
_JOINT_SHARE = 0.3
_SLATE = np.array([22, 27, 42])


def colour_of(track_id: int) -> Array:
    if track_id < len(COLOURS):
        return np.asarray(COLOURS[track_id])
    hue = float(np.interp(track_id * _GOLDEN_RATIO % 1, (0, 1), _HUES))
    colour = np.array(colorsys.hls_to_rgb(hue, _LIGHTNESSES[track_id % 2], _SATURATION))
    luma = colour @ _LUMA
    return np.asarray(255 * (1 - (1 - colour) * min((1 - _MIN_LUMA) / (1 - luma), 1))).round()


def tones_of(track_id: int) -> Array:
    """(2, 3) the colours of the mannequin's shells and of its joints, as `Mannequin.tones` indexes them."""
    colour = colour_of(track_id)
    return np.array([colour, _SLATE + _JOINT_SHARE * colour])


def figure_vertices(person: Person) -> Array:
    """The person's mannequin, posed in the camera's frame."""
    return mannequin_of(person.body).vertices(person.pose, person.betas, person.transl, person.expression)


def lit_mesh(person: Person, focal_px: float = math.inf) -> Mesh:
    """With a focal length, it has no more detail than would show."""
    finest_m = FINEST_PX * person.keypoints3d[:, 2].min() / focal_px
    cell_m = max((cell_m for cell_m in _CELLS_M if cell_m <= finest_m), default=0)
    is_whole = not cell_m or person.expression.any()
    mannequin = mannequin_of(person.body) if is_whole else coarse_mannequin(person.body, cell_m)
    vertices = mannequin.vertices(person.pose, person.betas, person.transl, person.expression)
    faces = mannequin.model.faces
    paint = tones_of(person.track_id).take(mannequin.tones, 0)
    return Mesh(vertices, faces, shaded(vertex_normals(vertices, faces), paint))


@kernel
def shaded(normals: Array, paint: Array) -> Array:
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
            colours[v, channel] = paint[v, channel] * (0.26 + 0.56 * key - 0.16 * z) + 35 * gloss + 55 * rim
    return colours
