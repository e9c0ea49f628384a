"""The floor of frames in which none was found: one that the take has elsewhere, or else one under the ankles."""

import math

import numpy as np

from ..arrays import Array
from ..camera_track import CameraTrack
from ..skeleton import KEYPOINTS, indices

ANKLE_HEIGHT_M = 0.08
USUAL_CAMERA_HEIGHT_M = 1.2
RISE_S = 1.0
SINK_S = 0.2
"""How slowly a running guess follows the feet. A jump should not take it along."""

_ANKLES = indices(KEYPOINTS, "ankle")


def ankle_heights_m(rows: Array, T_upright_camera: Array) -> Array:
    """How far each row's lower ankle is above where it would be if they stood at 0. Each row may have its pose."""
    up = T_upright_camera[..., None, 1, :]
    return np.asarray(((rows["keypoints3d"][:, _ANKLES] * up[..., :3]).sum(-1) + up[..., 3]).min(1) - ANKLE_HEIGHT_M)


def with_guessed_floors(cameras: CameraTrack, rows: Array) -> CameraTrack:
    """A fixed camera's frames share the floor that their take ends with, since live results find it late."""
    poses = cameras.T_upright_camera.copy()
    has_floor = cameras.has_floor.copy()
    for shots, frames in cameras.takes():
        take = slice(frames.start, frames.stop)
        found = frames.start + np.flatnonzero(has_floor[take])
        if not len(found):
            people = rows[slice(*np.searchsorted(rows["frame"], (take.start, take.stop)))]
            if len(people):
                poses[take, 1, 3] -= np.median(ankle_heights_m(people, poses[people["frame"]]))
        elif not any(cameras.shots[n].camera_moves for n in shots):
            poses[take][~has_floor[take]] = poses[found[-1]]
            has_floor[take] = True
    return cameras.with_poses(poses, has_floor)


class RunningGuess:
    """The same guess frame by frame."""

    def __init__(self) -> None:
        self._floor_m = -USUAL_CAMERA_HEIGHT_M
        self._time_s = -math.inf

    def lowered(self, T_level_camera: Array, rows: Array, time_s: float) -> Array:
        """From a level frame that starts at the camera to one whose origin is under the lowest feet."""
        if len(rows):
            lowest_m = ankle_heights_m(rows, T_level_camera).min()
            settle_s = SINK_S if lowest_m < self._floor_m else RISE_S
            self._floor_m += (1 - math.exp(-abs(time_s - self._time_s) / settle_s)) * (lowest_m - self._floor_m)
            self._time_s = time_s
        T_upright_camera = T_level_camera.copy()
        T_upright_camera[1, 3] -= self._floor_m
        return T_upright_camera
