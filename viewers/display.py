"""What the window and the page show besides the meshes: the picture, a floor to stand on, and each person's figures."""

import cv2
import numpy as np

from ..scene import rows
from ..scene.arrays import Array, Image
from ..scene.results import FrameResult, Person, Shot
from ..scene.skeleton import KEYPOINTS

ANKLE_HEIGHT_M = 0.08
SETTLE_S = 1.0
"""How slowly a floor that is only guessed follows the feet. A jump should not take it along."""

_LENS_SOURCES = {
    "fov": "from --fov",
    "intrinsics": "calibrated",
    "metadata": "from the file",
    "estimate": "estimated",
    "prior": "a guess",
}
_ANKLES = [KEYPOINTS.index("left_ankle"), KEYPOINTS.index("right_ankle")]


class Floor:
    """The shot's floor if it has one, and until then a level one under the lowest feet."""

    def __init__(self) -> None:
        self._camera_height_m = 1.2
        self._time_s = -np.inf

    def T_floor_camera(self, result: FrameResult) -> Array:
        """(4, 4) to a frame with Y up and the floor at 0."""
        T = result.shot.T_upright_camera.copy()
        if result.shot.T_world_camera is None:
            if len(result.rows):
                height_m = ANKLE_HEIGHT_M - (result.rows["keypoints3d"][:, _ANKLES] @ T[1, :3]).min()
                settle_s = SETTLE_S / 5 if height_m > self._camera_height_m else SETTLE_S
                share = 1 - np.exp(-abs(result.time_s - self._time_s) / settle_s)
                self._camera_height_m += share * (height_m - self._camera_height_m)
                self._time_s = result.time_s
            T[1, 3] = self._camera_height_m
        return T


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
    if (width, height) == result.camera.size_px:
        return result.image
    return np.asarray(cv2.resize(result.image, (width, height)))
