"""Online: one take's camera pose and floor, frame by frame."""

import math
from collections import defaultdict, deque
from collections.abc import Container, Mapping

import numpy as np

from ...scene.arrays import Array
from ...scene.camera import Camera
from ...scene.rotations import matrix_to_rotvec, rotvec_to_matrix
from ...trackers.camera.floor import Floor, HeightDrift, find_floor
from ...trackers.camera.motion.odometry import Leg, Odometry
from ...trackers.camera.motion.travel import Travel
from ...trackers.camera.shots import CameraEvidence, Take
from ...trackers.camera.stance import Stance
from .world import poses

FLOOR_SAMPLE_S = 0.2
FLOOR_UPDATES = (1, 3, 6, 12, 25, 50, 100)
"""The floor is estimated when there are this many samples of people, and is then fixed. Once feet are seen, only the
samples that show them count."""
CATCH_UP_S = 0.4
"""A leg that ends corrects the pose. The correction is eased in over this long, so that nothing jumps."""
RECENT_FRAMES = 300
"""Lens cues come late, so this many frames' rotations are remembered."""


class RunningWorld:
    """For each frame call `turn`, and then `place`."""

    def __init__(self, take: Take) -> None:
        self.T_start_camera = np.eye(4)
        self.floor = Floor.level()
        self._take = take
        self._odometry = Odometry()
        self._travel = Travel()
        self._drift = HeightDrift()
        self._ended: Leg | None = None
        self._newest = self._odometry.newest()
        self._leg_people: dict[int, list[Stance]] = defaultdict(list)
        self._leg_frames = 0
        self._leg_start = np.zeros(3), -math.inf
        """Where and when the present leg began."""
        self._step = np.zeros((2, 3))
        self._lag = np.zeros((2, 3))
        """The last frame's turn and shift, and those that are still to be eased in."""
        self._recent: deque[tuple[float, Array]] = deque(maxlen=RECENT_FRAMES)
        self._was_moving = False
        self._vfov_deg = math.nan
        self._forget_samples()

    def turn(self, evidence: CameraEvidence, camera: Camera, time_s: float) -> Array | None:
        """The frame's `R_start_camera`, or None while the camera has not moved."""
        was_travelling = self._newest.points is not None
        self._ended = self._odometry.update(evidence.corners, camera, time_s)
        self._newest = self._odometry.newest()
        is_travelling = self._newest.points is not None
        self._jumps = not self._was_moving or was_travelling != is_travelling or (is_travelling and bool(self._ended))
        self._was_moving = self._take.has_moved
        self._decay = math.exp(-abs(time_s - self._recent[-1][0]) / CATCH_UP_S) if self._recent else 0.0
        R_before = self.T_start_camera[:3, :3]
        R = np.eye(3)
        if self._take.has_moved:
            measured = self._newest.R_start_camera[0]
            if self._jumps:
                self._lag[0] = matrix_to_rotvec(rotvec_to_matrix(self._step[0]) @ R_before @ measured.T)
            self._lag[0] *= self._decay
            R = rotvec_to_matrix(self._lag[0]) @ measured
            self._step[0] = matrix_to_rotvec(R @ R_before.T)
            self.T_start_camera = poses(R, self.T_start_camera[:3, 3])
        self._recent.append((time_s, R))
        if cues := evidence.lens_cues:
            self._take.gravity.add(cues, min(self._recent, key=lambda then: abs(then[0] - cues.time_s))[1])
        return R if self._take.has_moved else None

    def wants_stances(self, time_s: float) -> bool:
        return self._take.has_moved or self._is_sample_due(time_s)

    def place(self, people: Mapping[int, Stance], camera: Camera, time_s: float, sized_ids: Container[int]) -> None:
        """Move the camera on, and learn the floor. `people` may be empty if they are not wanted."""
        if not math.isclose(
            camera.vfov_deg, self._vfov_deg
        ):  # Through another lens the feet would have been elsewhere.
            self._vfov_deg = camera.vfov_deg
            self._forget_samples()
        self._move(people, time_s)
        if people and self._is_sample_due(time_s):
            self._sample(people, camera, time_s, sized_ids)

    def _move(self, people: Mapping[int, Stance], time_s: float) -> None:
        for track_id, stance in people.items():
            self._leg_people[track_id].append(stance._replace(frame=np.array([self._leg_frames])))
        self._leg_frames += 1
        start_m, start_s = self._leg_start
        if leg := self._ended:
            during = [Stance.joined(own) for own in self._leg_people.values()]
            start_m = start_m + leg.offsets[-1] * self._travel.add(leg, time_s - start_s, during, self.floor.up)
            self._travel.forget()
            self._leg_start = start_m * self._take.has_moved, time_s
            self._leg_people.clear()
            self._leg_frames = 0
        if self._take.has_moved:
            measured_m = start_m + self._newest.offsets[0] * self._travel.last_unit_m(self._newest)
            measured_m -= self._drift.update(measured_m, people.values(), self.floor, time_s) * self.floor.up
            before_m = self.T_start_camera[:3, 3]
            if self._jumps:
                self._lag[1] = before_m + self._step[1] - measured_m
            self._lag[1] *= self._decay
            self._step[1] = measured_m + self._lag[1] - before_m
            self.T_start_camera = poses(self.T_start_camera[:3, :3], measured_m + self._lag[1])

    def _forget_samples(self) -> None:
        self._samples: dict[int, list[Stance]] = defaultdict(list)
        self._sampled_poses: list[Array] = []
        self._sampled_s = -math.inf
        self._has_feet = False

    def _is_sample_due(self, time_s: float) -> bool:
        is_full = self._has_feet and len(self._sampled_poses) == FLOOR_UPDATES[-1]
        return not is_full and abs(time_s - self._sampled_s) >= FLOOR_SAMPLE_S

    def _sample(self, people: Mapping[int, Stance], camera: Camera, time_s: float, sized_ids: Container[int]) -> None:
        has_feet = any(stance.has_feet[0] for stance in people.values())
        if has_feet and not self._has_feet:
            self._forget_samples()
            self._has_feet = True
        self._sampled_s = time_s
        if has_feet != self._has_feet or len(self._sampled_poses) == FLOOR_UPDATES[-1]:
            return
        for track_id, stance in people.items():
            self._samples[track_id].append(stance._replace(frame=np.array([len(self._sampled_poses)])))
        self._sampled_poses.append(self.T_start_camera)
        if len(self._sampled_poses) in FLOOR_UPDATES:
            T = np.array(self._sampled_poses)
            stances = {track_id: Stance.joined(own) for track_id, own in self._samples.items()}
            scene = self._take.gravity.information(camera), self._travel.ground_information()
            floor = find_floor(stances, T[:, :3, :3], T[:, :3, 3], *scene, sized_ids)
            self.floor = floor if floor.footings or not self.floor.footings else self.floor
