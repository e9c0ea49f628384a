"""Random people in front of random cameras."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ...engines.open.context import MAX_GAP_S
from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.camera import Camera
from ...scene.skeleton import BODY_JOINTS, CONTACTS, KEYPOINTS, indices
from .draws import Draws
from .mocap import LEG_M, RATE_HZ, Mocap, X, Y, Z, turn
from .poses.contacts import contacts

_UPRIGHT = 0.6
_CLOSE_UP_CHANCES = 0.3, 0.06
"""For a pelvis that is upright, by the cosine of its tilt, and for one that is not."""
_ASPECTS = np.array([16 / 9, 16 / 9, 4 / 3, 9 / 16, 9 / 16, 3 / 4])
_LEVEL = np.diag([1.0, -1, -1])
"""From a Y-up world to a level camera that looks along -Z, at the front of a body at rest."""

_GESTURE_CHANCES = 0.55, 0.1
_FACING_CHANCES = 0.8, 0.4
_FACING_SD_RAD = 0.55, 0.8
_MIN_DISTANCES_M = 0.55, 1.5
"""These pairs are for a close-up, then for a whole body."""
_TELEPHOTO_SHARE = 0.15
_TELEPHOTO_FOV_DEG = 12, 50
_USUAL_FOV_DEG = 45, 68, 110
_LOW_CAMERA_SHARE = 0.8
_LOW_CAMERA_HEIGHTS_M = 0.1, 1.35, 2.1
_PLAYBACK_SPEEDS = (0.25, 0.5, 1.1), (0.3, 1.0, 1.4)
"""Triples are the least, likeliest and greatest value of a triangular distribution."""
_LEVEL_CAMERA_SHARE = 0.6
_LEVEL_PITCH_SD_RAD = 0.05
_ROLL_SDS_RAD = [0.02, 0.1, 0.5]
_ROLL_CHANCES = [0.75, 0.2, 0.05]
_LONG_SIDE_PX = 1280
_STEPS_S = np.array([1, 2, 2, 3, 3, 4, 5, 6]) / 30
_UNEVEN_CHANCE = 0.45
"""The times between sightings, and the chance that they differ within a clip."""
_BACKWARDS_CHANCE = 0.1
_FOLLOWING_CHANCE = 0.35
"""Of a camera that travels with a whole body. One for a close-up always does."""


@dataclass(frozen=True)
class Staged:
    """Many people, each alone before a camera of their own. Every field has a row for each moment of each."""

    rotations: Array
    """(n, 22, 3, 3); the first is in the camera's frame."""
    betas: Array
    transl: Array
    focal_px: Array
    size_px: Array
    close_up: Array
    up: Array
    """(n, 3) the up vector, in the camera's frame."""
    mocap_frame: Array
    time_s: Array

    def __len__(self) -> int:
        return len(self.betas)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def camera(self, row: int) -> Camera:
        return Camera.from_focal(self.focal_px[row], (int(self.size_px[row, 0]), int(self.size_px[row, 1])))


def stage(body: BodyModel, mocap: Mocap, n: int, rng: np.random.Generator, rows: int = 1) -> Staged:
    """Whole bodies from any side and height, and close-ups of the upper body as webcams take them.

    Each of the `n` people has that many `rows`, and the camera is set up for the middle one.
    """
    chosen = mocap.draw(n, rng)
    is_upright = mocap.at(chosen)[0][:, 0, 1, 1] > _UPRIGHT
    close_up = rng.random(n) < np.where(is_upright, *_CLOSE_UP_CHANCES)

    def either(close: Array | float, whole: Array | float) -> Array:
        return np.where(close_up, close, whole)

    frames, time_s = _moments(mocap, chosen, close_up, rows, rng)
    has_free_hands = ~(contacts(body, mocap, chosen)[:, indices(CONTACTS, "hand", "elbow")] > 0.5).any(1)
    poses = mocap.dressed(frames, has_free_hands * either(*_GESTURE_CHANCES), Draws(time_s, rng))
    pelvis_m = mocap.at(frames.ravel())[1].reshape(n, rows, 3)
    rotations = poses[rows // 2 :: rows]  # A view, which turns with the poses.
    pelvis_height_m = pelvis_m[:, rows // 2, 1]
    heading = np.arctan2(*(rotations[:, 0, :, 2] + np.cross(rotations[:, 0, :, 0], Y))[:, [0, 2]].T)
    facing = rng.random(n) < either(*_FACING_CHANCES)
    yaw = np.where(facing, rng.normal(0, either(*_FACING_SD_RAD)), rng.uniform(-np.pi, np.pi, n))
    R_world_capture = turn(Y, yaw - heading)
    poses[:, 0] = R_world_capture.repeat(rows, 0) @ poses[:, 0]
    betas = rng.normal(size=(n, body.beta_count))
    keypoints = body.points(body.keypoints, rotations, betas, np.zeros((n, 3)))
    neck = keypoints[:, indices(KEYPOINTS, "shoulder", "ear")].mean(1)
    target = np.where(close_up[:, None], neck, (keypoints.max(1) + keypoints.min(1)) / 2)

    aspect = either(rng.choice(_ASPECTS[:4], n), rng.choice(_ASPECTS, n))
    size = np.column_stack([aspect, np.ones(n)]) / np.maximum(aspect, 1)[:, None]
    long_fov_deg = np.where(
        rng.random(n) < _TELEPHOTO_SHARE, rng.uniform(*_TELEPHOTO_FOV_DEG, n), rng.triangular(*_USUAL_FOV_DEG, n)
    )
    focal = 0.5 / np.tan(np.radians(long_fov_deg) / 2)
    shown_m = np.exp(either(rng.uniform(np.log(0.5), np.log(1.6), n), rng.triangular(0.5, 0.9, 2.3, n)))
    distance_m = np.maximum(shown_m * focal / size[:, 1], either(*_MIN_DISTANCES_M))

    height_m = np.where(
        rng.random(n) < _LOW_CAMERA_SHARE,
        rng.triangular(*_LOW_CAMERA_HEIGHTS_M, n),
        rng.uniform(1.8, 2.5 + distance_m / 3),
    )
    above_m = either(rng.normal(0.08, 0.25 * distance_m.clip(max=1.5)), height_m - pelvis_height_m - target[:, 1])
    elevation = np.arcsin((above_m / distance_m).clip(-0.7, 0.85))
    spare_m = size * (distance_m / focal)[:, None] - np.column_stack([either(0.4, 0.7), either(0.45, 1.6)])
    reach = np.arctan(spare_m.clip(0.1) / 2 / distance_m[:, None])  # How far off the axis the person can stand.
    aside, below = rng.triangular(-1, 0, 1, (2, n)) * reach.T
    below -= either(0.5 * reach[:, 1], 0)  # People frame themselves with the head above the middle.
    level = (rng.random(n) < _LEVEL_CAMERA_SHARE) & (abs(elevation) < reach[:, 1] + 0.03)
    pitch = np.where(level, rng.normal(0, _LEVEL_PITCH_SD_RAD, n), elevation - below)
    roll = rng.normal(0, rng.choice(_ROLL_SDS_RAD, n, p=_ROLL_CHANCES))

    R_camera_world = turn(Z, roll) @ turn(X, pitch) @ turn(Y, aside) @ _LEVEL
    sight_line = np.column_stack([np.zeros(n), -np.sin(elevation), -np.cos(elevation)])
    travel_m = _travel_m(body, betas, pelvis_m, time_s, close_up, rng) @ R_world_capture.mT
    transl = ((sight_line * distance_m[:, None] - target)[:, None] + travel_m) @ R_camera_world.mT
    poses[:, 0] = R_camera_world.repeat(rows, 0) @ poses[:, 0]
    lens = _LONG_SIDE_PX * focal, np.rint(_LONG_SIDE_PX * size)
    fixed: list[Array] = [betas, *lens, close_up, R_camera_world[:, :, 1]]
    shapes, focal_px, size_px, is_close_up, up = (each.repeat(rows, 0) for each in fixed)
    return Staged(
        poses, shapes, transl.reshape(-1, 3), focal_px, size_px, is_close_up, up, frames.ravel(), time_s.ravel()
    )


def _moments(mocap: Mocap, chosen: Array, close_up: Array, rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """(n, rows) frames and their times. Clips mostly play slower: people are calmer than performers."""
    n = len(chosen)
    least, likeliest, greatest = np.where(close_up[:, None], *_PLAYBACK_SPEEDS).T
    speeds = rng.triangular(least, likeliest, greatest, n)[:, None]
    rates_hz = np.maximum(speeds * RATE_HZ, 1 / _STEPS_S[-1])
    steps_s = rng.choice(_STEPS_S, (n, rows))
    steps_s = np.where(rng.random((n, 1)) < _UNEVEN_CHANCE, steps_s, steps_s[:, :1])
    steps = np.rint(steps_s * rates_hz).clip(1, np.floor(MAX_GAP_S * rates_hz)).astype(int).cumsum(1)
    steps -= steps[:, :1]
    frames = mocap.around(chosen, steps)
    is_backwards = rng.random((n, 1)) < _BACKWARDS_CHANCE
    return np.where(is_backwards, frames[:, ::-1], frames), np.where(is_backwards, -steps[:, ::-1], steps) / rates_hz


def _travel_m(
    body: BodyModel, betas: Array, pelvis_m: Array, time_s: Array, close_up: Array, rng: np.random.Generator
) -> Array:
    """(n, rows, 3) how far each pelvis is from its middle place, less how far the camera has followed it."""
    n, rows = time_s.shape
    hip, ankle = indices(BODY_JOINTS, "left_hip", "left_ankle")
    leg_m = body.rest_joints[:, hip, 1] - body.rest_joints[:, ankle, 1]
    travel_m = (pelvis_m - pelvis_m[:, [rows // 2]]) * ((leg_m[0] + betas @ leg_m[1:]) / LEG_M)[:, None, None]
    since_s = (time_s - time_s[:, [rows // 2]])[..., None]
    steady_m = since_s * (since_s.mT @ travel_m) / (since_s.mT @ since_s + 1e-6)
    following = (rng.random(n) < _FOLLOWING_CHANCE) * np.minimum(rng.uniform(0.3, 1.5, n), 1)
    swaying = np.where(close_up, rng.uniform(0.1, 0.6, n), 1)
    following = np.where(close_up, 1, following)
    return np.asarray(swaying[:, None, None] * (travel_m - following[:, None, None] * steady_m))
