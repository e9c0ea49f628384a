"""Random people in front of random cameras."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ...engines.open import context
from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.camera import Camera
from ...scene.skeleton import BODY_JOINTS, CONTACTS, KEYPOINTS, indices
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
_PLAYBACK_SPEEDS = 0.3, 1, 1.5
"""Triples are the least, likeliest and greatest value of a triangular distribution."""
_LEVEL_CAMERA_SHARE = 0.6
_LEVEL_PITCH_SD_RAD = 0.05
_ROLL_SDS_RAD = [0.02, 0.1, 0.5]
_ROLL_CHANCES = [0.75, 0.2, 0.05]
_LONG_SIDE_PX = 1280


@dataclass(frozen=True)
class Staged:
    """Many people, each alone before a camera of their own. Every field has one row a person."""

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

    def __len__(self) -> int:
        return len(self.betas)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def camera(self, row: int) -> Camera:
        return Camera.from_focal(self.focal_px[row], (int(self.size_px[row, 0]), int(self.size_px[row, 1])))


def stage(body: BodyModel, mocap: Mocap, n: int, rng: np.random.Generator) -> Staged:
    """Whole bodies from any side and height, and close-ups of the upper body as webcams take them."""
    frames = mocap.draw(n, rng)
    is_upright = mocap.at(frames)[0][:, 0, 1, 1] > _UPRIGHT
    close_up = rng.random(n) < np.where(is_upright, *_CLOSE_UP_CHANCES)

    def either(close: Array | float, whole: Array | float) -> Array:
        return np.where(close_up, close, whole)

    has_free_hands = ~(contacts(body, mocap, frames)[:, indices(CONTACTS, "hand", "elbow")] > 0.5).any(1)
    rotations = mocap.dressed(frames, has_free_hands * either(*_GESTURE_CHANCES), rng)
    pelvis_height_m = mocap.at(frames)[1][:, 1]
    heading = np.arctan2(*(rotations[:, 0, :, 2] + np.cross(rotations[:, 0, :, 0], Y))[:, [0, 2]].T)
    facing = rng.random(n) < either(*_FACING_CHANCES)
    yaw = np.where(facing, rng.normal(0, either(*_FACING_SD_RAD)), rng.uniform(-np.pi, np.pi, n))
    rotations[:, 0] = turn(Y, yaw - heading) @ rotations[:, 0]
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
    transl = np.einsum("nab,nb->na", R_camera_world, sight_line * distance_m[:, None] - target)
    rotations[:, 0] = R_camera_world @ rotations[:, 0]
    up = R_camera_world[:, :, 1]
    return Staged(rotations, betas, transl, _LONG_SIDE_PX * focal, np.rint(_LONG_SIDE_PX * size), close_up, up, frames)


def travel_m(body: BodyModel, mocap: Mocap, staged: Staged, rng: np.random.Generator) -> Array:
    """(n, offsets, points, 3) how far the context's points move as each person's clip plays on, or back.

    NaN is beyond the clip's end. Clips play at several speeds, and mostly slower: people are calmer than performers.
    """
    paces = rng.triangular(*_PLAYBACK_SPEEDS, (len(staged), 1))
    hip, ankle = indices(BODY_JOINTS, "left_hip", "left_ankle")
    leg = body.rest_joints[:, hip, 1] - body.rest_joints[:, ankle, 1]
    sizes = (leg[0] + staged.betas @ leg[1:])[:, None] / LEG_M
    now, now_m = mocap.at(staged.mocap_frame)
    R_camera_capture = staged.rotations[:, 0] @ now[:, 0].mT
    travels = []
    here = body.points(body.landmarks, staged.rotations, staged.betas, staged.transl)
    for steps in np.rint(paces * context.OFFSETS_S * RATE_HZ).astype(int).T:
        frames = mocap.later(staged.mocap_frame, steps)
        then, then_m = mocap.at(frames.clip(0))
        rotations = then @ now.mT @ staged.rotations
        rotations[:, 0] = R_camera_capture @ then[:, 0]
        transl = staged.transl + sizes * np.einsum("nab,nb->na", R_camera_capture, then_m - now_m)
        there = body.points(body.landmarks, rotations, staged.betas, transl)
        travels.append(np.where(frames[:, None, None] < 0, np.nan, (there - here)[:, context.POINTS]))
    return np.stack(travels, 1)
