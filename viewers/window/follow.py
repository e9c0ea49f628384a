"""Keeping people in the window's view while their camera travels, with no change to how the user has turned it."""

from collections import deque

import numpy as np

from ...scene.arrays import Array
from ...scene.results.frames import FrameResult
from ...scene.skeleton import KEYPOINT_HIPS

SLACK_M = 0.75
"""People may stray this far before the view goes with them."""
TRAIL_FRAMES = 600
JUMP_M = 1.0
"""A longer step of the camera is a cut or a seek, and starts a new trail."""

_LEVEL = np.array([1.0, 0, 1])


class Follower:
    def __init__(self) -> None:
        self.origin_m: Array = np.zeros(3)
        """The point of the floor that is drawn at the scene's origin."""
        self.trail_m: deque[Array] = deque(maxlen=TRAIL_FRAMES)
        """Where the camera has been."""
        self._home_m: Array | None = None

    def update(self, result: FrameResult) -> None:
        T = result.shot.T_upright_camera
        if self.trail_m and (not result.shot.camera_moves or np.linalg.norm(T[:3, 3] - self.trail_m[-1]) > JUMP_M):
            self.trail_m.clear()
        self.trail_m.append(T[:3, 3])
        if not result.shot.camera_moves:
            self.origin_m = T[:3, 3] * _LEVEL
        if not len(result.rows):
            return
        ahead_m = T[:3, :3] @ result.rows["keypoints3d"][:, KEYPOINT_HIPS].mean((0, 1))
        if self._home_m is None:
            self._home_m = ahead_m
        strayed_m = (T[:3, 3] + ahead_m - self.origin_m - self._home_m) * _LEVEL
        if result.shot.camera_moves and (distance_m := np.linalg.norm(strayed_m)) > SLACK_M:
            self.origin_m = self.origin_m + strayed_m * (1 - SLACK_M / distance_m)
