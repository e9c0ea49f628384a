"""The camera over time: intrinsics for each shot, and a pose for each frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array
from .camera import Camera
from .results.frames import Shot


@dataclass(frozen=True, eq=False)
class CameraTrack:
    shots: Sequence[Shot]
    frame_shot: Array
    frame_time_s: Array
    T_upright_camera: Array
    """(frames, 4, 4) to a frame with Y up and the floor, found or guessed, at 0."""
    has_floor: Array
    """(frames,) whether the floor was found, which makes that frame the world."""

    @classmethod
    def fixed(cls, shots: Sequence[Shot], frame_shot: Array, frame_time_s: Array) -> "CameraTrack":
        """The constant case: each frame has the pose of its shot."""
        poses = np.array([shot.T_upright_camera for shot in shots])
        has_floor = np.array([shot.T_world_camera is not None for shot in shots])
        return cls(shots, frame_shot, frame_time_s, poses[frame_shot], has_floor[frame_shot])

    def __len__(self) -> int:
        return len(self.frame_shot)

    @property
    def T_world_camera(self) -> Array:
        """(frames, 4, 4), and NaN where no floor was found."""
        return np.where(self.has_floor[:, None, None], self.T_upright_camera, np.nan)

    def cameras(self, frames: Array) -> list[Camera]:
        return [self.shots[n].camera for n in self.frame_shot[frames]]

    def shot_at(self, frame: int) -> Shot:
        """The frame's shot, with the camera where it is in that frame."""
        shot: Shot = self.shots[self.frame_shot[frame]]
        return shot.posed(self.T_upright_camera[frame], self.has_floor[frame]) if shot.camera_moves else shot

    def takes(self) -> Iterator[tuple[range, range]]:
        """The shots and the frames of each take, which is all that lies between two cuts."""
        starts = [n for n, shot in enumerate(self.shots) if shot.after_cut or not n]
        for first, stop in zip(starts, [*starts[1:], len(self.shots)], strict=True):
            yield range(first, stop), range(*np.searchsorted(self.frame_shot, (first, stop)))

    def with_poses(self, T_upright_camera: Array, has_floor: Array) -> "CameraTrack":
        """The track with other poses. A fixed camera's shot takes the pose of its last frame."""
        lasts = np.searchsorted(self.frame_shot, np.arange(len(self.shots)), "right") - 1
        shots = [
            replace(shot, T_world_camera=None) if shot.camera_moves else shot.posed(T_upright_camera[n], has_floor[n])
            for shot, n in zip(self.shots, lasts, strict=True)
        ]
        return CameraTrack(shots, self.frame_shot, self.frame_time_s, T_upright_camera, has_floor)
