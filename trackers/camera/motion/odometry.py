"""The camera's turning and the shape of its path, from the scene's corners.

The take is cut into legs, each measured from its first frame to its last. No map is kept: a leg hands the next only the
distances of the corners that it ends with. A leg's unit of length is its own; `travel.py` finds how many metres it is.
Vectors are along the axes that the camera had at the start of the take.
"""

from typing import NamedTuple

import numpy as np

from ....scene.arrays import Array, unit
from ....scene.camera import Camera
from .corners import MIN_CORNERS, PIXEL, has_shifted, matched
from .relative_pose import MIN_PARALLAX_CORNERS, MIN_PARALLAX_SIGMAS, Pose, resected, with_parallax

NOISE = 0.4 * PIXEL
"""Of a corner's position."""
CHECK_S = 0.4
"""How often a leg is checked for parallax, which ends it."""
MAX_LEG_S = 2.0
MIN_SHARED = 0.6
"""A leg also ends when it has lasted this long, or has only this share of its corners left."""
MIN_ZOOM = 0.01
MIN_NEAR_CORNERS = 8
"""Travel begins only once this many show their distance clearly. A few always do, by the errors of flow and lens."""
MIN_LINKS = 6
"""How many corners' distances two legs must share for their units to be compared."""


class Leg(NamedTuple):
    R_start_camera: Array
    """(n, 3, 3) for each frame after the first."""
    offsets: Array
    """(n, 3) how far the camera has come. With parallax the last has length 1."""
    points: Array | None = None
    """(m, 3) the corners whose distance is clear, from where the leg began. None without parallax: the offsets are then
    those of a zoom, taken for a step towards the people, in units of their distance."""
    unit_ratio: float = np.nan
    """Its unit over that of the last leg with parallax, if their corners show it."""


class _Frame(NamedTuple):
    corners: Array
    rays: Array
    camera: Camera

    @classmethod
    def through(cls, camera: Camera, corners: Array) -> "_Frame":
        return cls(corners, camera.rays(corners["xy"].astype(float) * max(camera.size_px)), camera)


class Odometry:
    def __init__(self) -> None:
        self._key: _Frame | None = None
        self._key_s = 0.0
        self._checked_s = 0.0
        self._R_start_key = np.eye(3)
        self._inverse_ranges = np.empty(0)
        """Of the key frame's corners, in the last unit; NaN where unknown."""
        self._is_travelling = False
        self._last_step = np.zeros(3)
        self._frames: list[_Frame | None] = []
        """Those since the key frame. None is one in which nothing moved."""
        self._turns: list[Pose] = []
        self._pose = Pose.identity()

    def update(self, corners: Array | None, camera: Camera, time_s: float) -> Leg | None:
        """Take in the next frame. Gives the leg that it ends, if it does. Every frame is in one leg."""
        if corners is None:
            self._frames.append(None)
            self._turns.append(self._turns[-1] if self._turns else Pose.identity())
            return None
        frame = _Frame.through(camera, corners)
        if self._key and self._key.camera is not camera:
            self._key = _Frame.through(camera, self._key.corners)
        self._noise = NOISE * max(camera.size_px) / camera.K[1, 1]
        turn = self._turns[-1] if self._turns else Pose.identity()
        then, now = matched(self._key.corners if self._key else corners[:0], corners)
        if self._key is None or len(now) < MIN_CORNERS:  # Nothing shows how the camera moves, so it stays as it was.
            self._frames.append(None)
            self._turns.append(turn)
            return self._end(self._turning_leg(), frame, time_s, np.full(len(corners), np.nan))
        before = self._key.rays[then]
        after = frame.rays[now]
        has_moved = has_shifted(self._key.corners["xy"][then], corners["xy"][now], NOISE)
        turn, misses = (
            resected(before, after, None, turn, self._noise) if has_moved else (Pose.identity(), np.zeros(len(now)))
        )
        self._frames.append(frame)
        self._turns.append(turn)

        must_end = len(now) < MIN_SHARED * len(self._key.corners) or abs(time_s - self._key_s) >= MAX_LEG_S
        if not must_end and abs(time_s - self._checked_s) < CHECK_S:
            return None
        self._checked_s = time_s
        inverse_ranges = np.full(len(corners), np.nan)
        guess = turn._replace(t=-turn.R @ (self._last_step @ self._R_start_key))
        if found := with_parallax(before, after, misses, guess, self._noise):
            pose, inverse_depths = found
            is_clear = self._shows_its_distance(before, pose, inverse_depths)
            if self._is_travelling or is_clear.sum() >= MIN_NEAR_CORNERS:
                leg = self._travelling_leg(self._key, then, pose, inverse_depths)
                scaled = before @ pose.R.T + inverse_depths[:, None] * pose.t
                inverse_ranges[now] = inverse_depths / np.linalg.norm(scaled, axis=1)
                return self._end(leg, frame, time_s, inverse_ranges)
        if not must_end and not self._is_travelling:
            return None
        inverse_ranges[now] = self._inverse_ranges[then]
        if self._is_travelling:  # It may have stopped, or only lost sight of what is near. The known corners tell.
            leg = self.finish()
            near = self._inverse_ranges[then, None] * (leg.offsets[-1] @ self._R_start_key)
            inverse_ranges[now] /= np.linalg.norm(unit(before) - near, axis=1)
            self._end(leg, frame, time_s, inverse_ranges)
            self._is_travelling = False
            return leg
        return self._end(self._turning_leg(), frame, time_s, inverse_ranges)

    def finish(self) -> Leg:
        """The frames since the last leg ended. A camera that was travelling is taken to go on."""
        if self._is_travelling and self._key and self._frames:
            poses = self._resect_all(self._key, self._inverse_ranges * np.linalg.norm(self._key.rays, axis=1))
            return self._leg(poses, np.empty((0, 3)), 1.0)
        return self._turning_leg()

    def newest(self) -> Leg:
        """The newest frame's pose before its leg has ended, as a leg of one frame in the last leg's unit."""
        if self._is_travelling and self._key:
            inverse_depths = self._inverse_ranges * np.linalg.norm(self._key.rays, axis=1)
            self._pose = self._resect(self._key, self._frames[-1] if self._frames else None, inverse_depths, self._pose)
            return self._leg([self._pose], np.empty((0, 3)), 1.0)
        return self._leg([_without_slight_zoom(turn, turn) for turn in self._turns[-1:]] or [Pose.identity()])

    def _turning_leg(self) -> Leg:
        return self._leg([_without_slight_zoom(turn, self._turns[-1]) for turn in self._turns])

    def _travelling_leg(self, key: _Frame, shared: Array, end: Pose, shared_inverse_depths: Array) -> Leg:
        inverse_depths = np.full(len(key.rays), np.nan)
        inverse_depths[shared] = shared_inverse_depths
        inverse_ranges = inverse_depths / np.linalg.norm(key.rays, axis=1)
        is_clear = self._shows_its_distance(key.rays, end, inverse_depths)
        links = is_clear & (self._inverse_ranges > 0)
        ratio = np.median(inverse_ranges[links] / self._inverse_ranges[links]) if links.sum() >= MIN_LINKS else np.nan
        points = key.rays[is_clear] / inverse_depths[is_clear, None] @ self._R_start_key.T
        return self._leg([*self._resect_all(key, inverse_depths)[:-1], end], points, float(ratio))

    def _shows_its_distance(self, rays: Array, end: Pose, inverse_depths: Array) -> Array:
        """Whether each of the key frame's rays has parallax enough."""
        sideways = np.linalg.norm(np.cross(unit(rays), end.centre), axis=1)
        parallax_rad = inverse_depths / np.linalg.norm(rays, axis=1) * sideways
        return np.asarray(parallax_rad > MIN_PARALLAX_SIGMAS * 2 * self._noise)

    def _resect_all(self, key: _Frame, inverse_depths: Array) -> list[Pose]:
        poses = [Pose.identity()]
        for frame in self._frames:
            poses.append(self._resect(key, frame, inverse_depths, poses[-1]))
        return poses[1:]

    def _resect(self, key: _Frame, frame: _Frame | None, inverse_depths: Array, start: Pose) -> Pose:
        known = np.flatnonzero(np.isfinite(inverse_depths))
        if frame is None:
            return start
        then, now = matched(key.corners[known], frame.corners)
        if len(now) < MIN_PARALLAX_CORNERS / 2:
            return start
        return resected(key.rays[known[then]], frame.rays[now], inverse_depths[known[then]], start, self._noise)[0]

    def _leg(self, poses: list[Pose], points: Array | None = None, unit_ratio: float = np.nan) -> Leg:
        turns = np.reshape([pose.R for pose in poses], (-1, 3, 3))
        offsets = np.reshape([pose.centre for pose in poses], (-1, 3)) @ self._R_start_key.T
        return Leg(self._R_start_key @ turns.mT, offsets, points, unit_ratio)

    def _end(self, leg: Leg, frame: _Frame, time_s: float, inverse_ranges: Array) -> Leg:
        self._key = frame
        self._key_s = self._checked_s = time_s
        self._R_start_key = leg.R_start_camera[-1]
        self._inverse_ranges = inverse_ranges
        self._is_travelling = leg.points is not None
        self._last_step = leg.offsets[-1]
        self._frames = []
        self._turns = []
        self._pose = Pose.identity()
        return leg


def _without_slight_zoom(turn: Pose, last: Pose) -> Pose:
    """Noise would otherwise add up to travel."""
    return turn if abs(last.t[2]) >= MIN_ZOOM else turn._replace(t=np.zeros(3))
