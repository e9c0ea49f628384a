"""Poses for our body from CMU motion capture, with what that lacks added: collarbones, wrists and gestures."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.rotations import matrix_to_rotvec, rotvec_to_matrix
from ...scene.skeleton import BODY_JOINTS, indices, mirrored, to_local
from .draws import Draws

X, Y, Z = np.eye(3)
ROTVEC_MIRROR = np.array([1, -1, -1])
"""What reflecting left and right does to a rotation vector."""

# The capture's joints, in its order.
CAPTURED = (
    *("pelvis", "spine1", "spine3", "neck", "head"),
    *(f"{side}_{part}" for side in ("left", "right") for part in ("shoulder", "elbow", "wrist")),
    *(f"{side}_{part}" for side in ("left", "right") for part in ("hip", "knee", "ankle")),
)
_CAPTURED_PARENTS = np.array([-1, 0, 1, 2, 3, 2, 5, 6, 2, 8, 9, 0, 11, 12, 0, 14, 15])
RATE_HZ = 30
LEG_M = 0.819
"""The capture's thigh and shin."""
FRAME_STEP = 3
_CLUSTERS = 400
_MIN_ANIMATION_FRAMES = 5 * RATE_HZ

_BORROWED_ARMS_CHANCE = 0.25
"""The chance that a body takes its arms from another frame."""
_GAZE_SD_RAD = (0.1, 0.18, 0.05)
_WAIST_SHARES = [[0.7], [0.3]]
_GESTURE_ELBOW_RAD = 0.4, 2.0, 2.6
_GESTURE_SHOULDER_RAD = (-0.3, 0.1, -0.7), (0.3, 0.2, 0.4), (1.7, 1.2, 1.3)
"""The least, likeliest and greatest angles of a gesture; the shoulder's are forward, outward and inward."""
_GESTURE_SDS = 2.3
"""How many deviations from the likeliest angle the least and greatest are."""
_GESTURE_PERIOD_S = 7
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
    def load(
        cls, folder: Path, split: str, more: Iterable[tuple[Array, Array]] = (),
        mended: Callable[[Array], Array] = np.asarray,
    ) -> "Mocap":  # fmt: skip
        """`more` are further clips, as `from_animation` gives them. The folder's rotation vectors are `mended`."""
        if not (folder / "index.tsv").is_file():
            raise LivemeshError(f"{folder} has no index.tsv, so it is not a motion capture folder")
        with (folder / "index.tsv").open(encoding="utf-8-sig", newline="") as index:
            rows = list(csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE))
        stored = (np.load(folder / row["file"]) for row in rows if row["split"] == split)
        clips, places = zip(*((mended(clip["rotvec"]), clip["root_pos"]) for clip in stored), *more, strict=True)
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
        return rotations, self.pelvis_m[rows] * np.where(flip[:, None], -ROTVEC_MIRROR, 1)

    def later(self, frames: Array, steps: Array) -> Array:
        """The frames that many steps on, but no farther than the ends of their clips."""
        return np.asarray((frames + steps).clip(*self._ends(frames)))

    def around(self, frames: Array, steps: Array) -> Array:
        """(n, rows) frames that are those (n, rows) `steps` apart, about the given ones as far as their clips allow."""
        first, last = self._ends(frames)
        start = np.maximum(np.minimum(frames - steps[:, -1] // 2, last - steps[:, -1]), first)
        return self.later(start[:, None], steps)

    def _ends(self, frames: Array) -> tuple[Array, Array]:
        rows = frames % len(self.clip)
        first, stop = (frames - rows + np.searchsorted(self.clip, self.clip[rows], side) for side in ("left", "right"))
        return first, stop - 1

    def dressed(self, frames: Array, gesturing: Array, draw: Draws) -> Array:
        """(clips x rows, 22, 3, 3) rotations of (clips, rows) frames, with what the capture lacks.

        `gesturing` is each clip's chance of new gestures. Those with no chance keep their own arms.
        """
        rotations = self.at(frames.ravel())[0]
        gesturing = gesturing.repeat(frames.shape[1])[:, None, None]
        arms = indices(BODY_JOINTS, "shoulder", "elbow", "wrist")
        borrowing = np.flatnonzero(draw.chance(_BORROWED_ARMS_CHANCE * (gesturing > 0)))
        lenders = self.around(self.draw(len(frames), draw.rng), abs(frames - frames[:, :1])).ravel()
        rotations[borrowing[:, None], arms] = self.at(lenders[borrowing])[0][:, arms]
        for _ in range(2):  # Each round dresses the left arm, then mirrors the body.
            _dress_left_arm(rotations, draw.chance(gesturing).ravel(), draw)
            rotations = mirrored(rotations)
        gaze = draw.wander((1, 3), _GESTURE_PERIOD_S) * _GAZE_SD_RAD * draw.uniform(0, 1.5)
        rotations[:, indices(BODY_JOINTS, "neck", "head")] @= rotvec_to_matrix(gaze)
        return rotations


def from_animation(orientations: Array, pelvis_legs: Array) -> tuple[Array, Array]:
    """A clip as the capture has them, from the `CAPTURED` joints' orientations. A short one plays to and fro."""
    rotvecs = matrix_to_rotvec(to_local(orientations, _CAPTURED_PARENTS))
    rows = np.pad(np.arange(len(rotvecs)), (0, max(_MIN_ANIMATION_FRAMES - len(rotvecs), 0)), "reflect")
    return rotvecs[rows].astype(np.float16), LEG_M * pelvis_legs[rows]


def retargeted(captured: Array) -> Array:
    """The capture's (n, 17, 3) rotation vectors as (n, 22, 3) of ours."""
    rotvecs = np.zeros((len(captured), len(BODY_JOINTS), 3), np.float32)
    rotvecs[:, indices(BODY_JOINTS, *CAPTURED)] = captured
    waist = indices(BODY_JOINTS, "spine1", "spine2")  # The capture bends at one point, between these two.
    rotvecs[:, waist] = rotvecs[:, waist[:1]] * np.array(_WAIST_SHARES)
    return rotvecs


def turn(axis: Array, angles_rad: Array) -> Array:
    return rotvec_to_matrix(angles_rad[..., None] * axis)


def _dress_left_arm(rotations: Array, gesturing: Array, draw: Draws) -> None:
    collar, shoulder, elbow, wrist = indices(BODY_JOINTS, "left_collar", "left_shoulder", "left_elbow", "left_wrist")
    liveliness = draw.uniform(0, np.pi / 2)[:, 0]
    noise = np.cos(liveliness) * draw.normal(10) + np.sin(liveliness) * draw.wander((10,), _GESTURE_PERIOD_S)
    least, likeliest, greatest = np.column_stack([_GESTURE_SHOULDER_RAD, _GESTURE_ELBOW_RAD])
    shares = (noise[gesturing, :4] / _GESTURE_SDS).clip(-1, 1)
    forward, outward, inward, flexion = (
        likeliest + abs(shares) * (np.where(shares < 0, least, greatest) - likeliest)
    ).T
    rotations[gesturing, shoulder] = turn(X, -forward) @ turn(Z, outward - np.pi / 2) @ turn(X, inward)
    rotations[gesturing, elbow] = turn(Y, -flexion)

    upper_arm = rotations[:, shoulder, :, 0]  # The shoulder blade follows the arm.
    shrug = _SHRUG_GAIN * (upper_arm[:, 1] + _HANGING_ARM_DROP) + _COLLAR_SD_RAD * noise[:, 4]
    reach = _REACH_GAIN * upper_arm[:, 2] + _COLLAR_SD_RAD * noise[:, 5]
    rotations[:, collar] = turn(Z, shrug) @ turn(Y, -reach)
    rotations[:, shoulder] = rotations[:, collar].mT @ rotations[:, shoulder]

    twist = np.arctan2(rotations[:, wrist, 2, 1], rotations[:, wrist, 1, 1])
    twist = (twist + np.where(gesturing, 0.8, 0.3) * noise[:, 6]).clip(-1.5, 1.6)
    bend = noise[:, 7:] * _WRIST_BEND_SD_RAD * draw.uniform(0.3, 1.3)[:, 0]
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
