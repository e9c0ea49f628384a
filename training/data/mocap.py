"""Poses for our body from CMU motion capture, with what that lacks added: collarbones, wrists and gestures."""

import csv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.rotations import rotvec_to_matrix
from ...scene.skeleton import BODY_JOINTS, indices, mirror_order

X, Y, Z = np.eye(3)
MIRROR = np.array([1, -1, -1])
"""What reflecting left and right does to a rotation vector."""

# The capture's joints, in its order.
CAPTURED = (
    *("pelvis", "spine1", "spine3", "neck", "head"),
    *(f"{side}_{part}" for side in ("left", "right") for part in ("shoulder", "elbow", "wrist")),
    *(f"{side}_{part}" for side in ("left", "right") for part in ("hip", "knee", "ankle")),
)
RATE_HZ = 30
LEG_M = 0.819
"""The capture's thigh and shin."""
FRAME_STEP = 3
_CLUSTERS = 400

_BORROWED_ARMS_CHANCE = 0.25
"""The chance that a body takes its arms from another frame."""
_GAZE_SD_RAD = (0.1, 0.18, 0.05)
_WAIST_SHARES = [[0.7], [0.3]]
_GESTURE_ELBOW_RAD = 0.4, 2.0, 2.6
_GESTURE_SHOULDER_RAD = (-0.3, 0.1, -0.7), (0.3, 0.2, 0.4), (1.7, 1.2, 1.3)
"""The least, likeliest and greatest angles of a gesture; the shoulder's are forward, outward and inward."""
_SHRUG_GAIN = 0.25
_HANGING_ARM_DROP = 0.8
_REACH_GAIN = 0.2
_COLLAR_SD_RAD = 0.06
_WRIST_BEND_SD_RAD = (0, 0.15, 0.3)


@dataclass(frozen=True)
class Mocap:
    """All the captured frames of one split. Frame numbers run to twice their count: the second half are mirrored."""

    captured: Array
    """(frames, 17, 3) rotation vectors; the first is the orientation in a Y-up world."""
    pelvis_m: Array
    clip: Array
    """Which clip each frame is of."""
    chance: Array
    """How often to draw every third frame: rare poses more, so that walking does not rule."""

    @classmethod
    def load(cls, folder: Path, split: str) -> "Mocap":
        if not (folder / "index.tsv").is_file():
            raise LivemeshError(f"{folder} has no index.tsv, so it is not a motion capture folder")
        with (folder / "index.tsv").open(encoding="utf-8-sig", newline="") as index:
            rows = [
                row for row in csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE) if row["split"] == split
            ]
        clips = []
        places = []
        for row in rows:
            with np.load(folder / row["file"]) as clip:
                clips.append(clip["rotvec"])
                places.append(clip["root_pos"])
        captured = np.concatenate(clips)
        numbers = np.repeat(np.arange(len(clips)), [len(clip) for clip in clips])
        return cls(captured, np.concatenate(places), numbers, _rarity(retargeted(captured[::FRAME_STEP])))

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """The numbers of `n` random frames."""
        return FRAME_STEP * rng.choice(len(self.chance), n, p=self.chance) + len(self.clip) * rng.integers(2, size=n)

    def at(self, frames: Array) -> tuple[Array, Array]:
        """(n, 22, 3, 3) rotations as they were captured, and (n, 3) places of the pelvis."""
        in_mirror, rows = np.divmod(frames, len(self.clip))
        rotations = rotvec_to_matrix(retargeted(self.captured[rows]))
        flip = in_mirror > 0
        rotations[flip] = mirrored(rotations[flip])
        return rotations, self.pelvis_m[rows] * np.where(flip[:, None], -MIRROR, 1)

    def later(self, frames: Array, steps: Array) -> Array:
        """The frames that many steps on, or -1 beyond the clip's end."""
        rows = frames % len(self.clip)
        then = (rows + steps).clip(0, len(self.clip) - 1)
        return np.where((then == rows + steps) & (self.clip[then] == self.clip[rows]), frames + steps, -1)

    def dressed(self, frames: Array, gesturing: Array, rng: np.random.Generator) -> Array:
        """(n, 22, 3, 3) rotations with what the capture lacks. `gesturing` is each one's chance of a new gesture.

        Those with no chance of one keep their own arms.
        """
        n = len(frames)
        rotations = self.at(frames)[0]
        arms = indices(BODY_JOINTS, "shoulder", "elbow", "wrist")
        borrowing = np.flatnonzero(rng.random(n) < _BORROWED_ARMS_CHANCE * (gesturing > 0))[:, None]
        rotations[borrowing, arms] = rotations[rng.integers(n, size=borrowing.shape), arms]
        for _ in range(2):  # Each round dresses the left arm, then mirrors the body.
            _dress_left_arm(rotations, rng.random(n) < gesturing, rng)
            rotations = mirrored(rotations)
        gaze = rng.normal(size=(n, 1, 3)) * _GAZE_SD_RAD * rng.uniform(0, 1.5, (n, 1, 1))
        rotations[:, indices(BODY_JOINTS, "neck", "head")] @= rotvec_to_matrix(gaze)
        return rotations


def retargeted(captured: Array) -> Array:
    """The capture's (n, 17, 3) rotation vectors as (n, 22, 3) of ours."""
    rotvecs = np.zeros((len(captured), len(BODY_JOINTS), 3), np.float32)
    rotvecs[:, indices(BODY_JOINTS, *CAPTURED)] = captured
    waist = indices(BODY_JOINTS, "spine1", "spine2")  # The capture bends at one point, between these two.
    rotvecs[:, waist] = rotvecs[:, waist[:1]] * np.array(_WAIST_SHARES)
    return rotvecs


def mirrored(rotations: Array) -> Array:
    return np.asarray(rotations[:, mirror_order(BODY_JOINTS)] * np.outer(MIRROR, MIRROR))


def turn(axis: Array, angles_rad: Array) -> Array:
    return rotvec_to_matrix(angles_rad[..., None] * axis)


def _dress_left_arm(rotations: Array, gesturing: Array, rng: np.random.Generator) -> None:
    collar, shoulder, elbow, wrist = indices(BODY_JOINTS, "left_collar", "left_shoulder", "left_elbow", "left_wrist")
    n = len(rotations)
    g = gesturing.sum()
    forward, outward, inward = rng.triangular(*_GESTURE_SHOULDER_RAD, (g, 3)).T
    rotations[gesturing, shoulder] = turn(X, -forward) @ turn(Z, outward - np.pi / 2) @ turn(X, inward)
    rotations[gesturing, elbow] = turn(Y, -rng.triangular(*_GESTURE_ELBOW_RAD, g))

    upper_arm = rotations[:, shoulder, :, 0]  # The shoulder blade follows the arm.
    shrug = _SHRUG_GAIN * (upper_arm[:, 1] + _HANGING_ARM_DROP)
    reach = _REACH_GAIN * upper_arm[:, 2]
    rotations[:, collar] = turn(Z, rng.normal(shrug, _COLLAR_SD_RAD)) @ turn(Y, -rng.normal(reach, _COLLAR_SD_RAD))
    rotations[:, shoulder] = rotations[:, collar].mT @ rotations[:, shoulder]

    twist = np.arctan2(rotations[:, wrist, 2, 1], rotations[:, wrist, 1, 1])
    twist = rng.normal(twist, np.where(gesturing, 0.8, 0.3)).clip(-1.5, 1.6)
    bend = rng.normal(size=(n, 3)) * _WRIST_BEND_SD_RAD * rng.uniform(0.3, 1.3, (n, 1))
    rotations[:, elbow] @= turn(X, twist / 2)
    rotations[:, wrist] = turn(X, twist / 2) @ rotvec_to_matrix(bend)


def _rarity(rotvecs: Array) -> Array:
    """Each pose's chance of being drawn: clusters of like poses count by the square root of their size."""
    up = rotvec_to_matrix(rotvecs[:, 0])[:, 1]
    limbs = rotvecs[:, indices(BODY_JOINTS, "spine1", "hip", "knee", "shoulder", "elbow")]
    features = np.column_stack([2 * up, limbs.reshape(len(up), -1)]).astype(np.float32)
    cv2.setRNGSeed(0)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 5, 0.0)
    unset = np.empty(0, np.int32)
    cluster: Array = cv2.kmeans(features, min(_CLUSTERS, len(up)), unset, stop, 1, cv2.KMEANS_PP_CENTERS)[1].ravel()
    chance = np.bincount(cluster)[cluster] ** -0.5
    return np.asarray(chance / chance.sum())
