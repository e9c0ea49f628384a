"""What the window and the page show besides the meshes: the picture, and each person's figures."""

import cv2
import numpy as np

from ..scene.arrays import Image
from ..scene.results import rows
from ..scene.results.frames import FrameResult, Person, Shot

_LENS_SOURCES = {
    "fov": "from --fov",
    "intrinsics": "calibrated",
    "metadata": "from the file",
    "estimate": "estimated",
    "prior": "a guess",
}


def lens_words(shot: Shot) -> str:
    """Where its field of view came from."""
    return _LENS_SOURCES[shot.lens_source]


def height_m(person: Person) -> float:
    return rows.height_m(person.body, person.betas)


def distance_m(person: Person) -> float:
    return float(np.linalg.norm(person.transl))


def picture_of(result: FrameResult, width_px: int, height_px: int, enlarge: bool = False) -> Image:
    """The result's picture, with even sides, to fit that size; a blank if it has none. It is not to be drawn on."""
    scale = min(width_px / result.camera.size_px[0], height_px / result.camera.size_px[1], np.inf if enlarge else 1)
    width, height = (max(2 * round(scale * side / 2), 16) for side in result.camera.size_px)
    if result.image is None:
        return np.full((height, width, 3), 24, np.uint8)
    if (height, width) == result.image.shape[:2]:
        return result.image
    return np.asarray(cv2.resize(result.image, (width, height)))
