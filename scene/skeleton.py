"""The names and order of joints (which turn), keypoints (which are reported) and landmarks (which are seen)."""

from functools import cache
from typing import NamedTuple

import numpy as np

from .arrays import Array

SIDES = ("left", "right")


def _both(*parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for part in parts for side in SIDES)


FINGERS = ("index", "middle", "pinky", "ring", "thumb")

BODY_JOINTS = (
    *("pelvis", *_both("hip"), "spine1", *_both("knee"), "spine2", *_both("ankle"), "spine3", *_both("foot")),
    *("neck", *_both("collar"), "head", *_both("shoulder", "elbow", "wrist")),
)
"""The 22 joints that SMPL, SMPL-H and SMPL-X share."""

JOINTS = (*BODY_JOINTS, *(f"{side}_{finger}{n}" for side in SIDES for finger in FINGERS for n in (1, 2, 3)))
"""SMPL-H's 52 joints, in its order."""

PARENTS = np.array(
    [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19]
    + [20 + n // 15 if n % 3 == 0 else 21 + n for n in range(30)]
)

KEYPOINTS = ("nose", *_both("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"))
"""COCO's 17 keypoints, in its order."""

LANDMARKS = (
    *("nose", *(f"{side}_{part}" for side in SIDES for part in ("eye_inner", "eye", "eye_outer"))),
    *_both("ear", "mouth", "shoulder", "elbow", "wrist", "pinky", "index", "thumb"),
    *_both("hip", "knee", "ankle", "heel", "toe"),
)
"""The 33 points of MediaPipe's landmark network, in its order."""

CONTACTS = (*_both("heel", "toe", "knee", "hand", "elbow"), "seat", "back")
"""The parts of a body that may rest on something."""


def indices(names: tuple[str, ...], *parts: str) -> Array:
    """Where the parts stand in `names`. A part with two sides gives its left, then its right."""
    return np.array([names.index(name) for part in parts for name in ([part] if part in names else _both(part))])


def mirror_order(names: tuple[str, ...]) -> Array:
    """For each name, the index of its twin on the other side."""
    other = {"left": "right", "right": "left"}
    return np.array([names.index("_".join(other.get(word, word) for word in name.split("_"))) for name in names])


MIRROR = np.diag([-1.0, 1, 1])
"""Reflects points from left to right."""


def mirrored(rotations: Array) -> Array:
    """(n, 22, 3, 3) poses as a mirror shows them."""
    return np.asarray(rotations[:, mirror_order(BODY_JOINTS)] * np.outer(MIRROR.diagonal(), MIRROR.diagonal()))


class KeypointLayout(NamedTuple):
    """The points that a detector gives, in its own order and by the names of `LANDMARKS`."""

    name: str
    points: tuple[str, ...]

    @property
    def landmarks(self) -> Array:
        """The landmark that goes with each point."""
        return _landmark_indices(self.points)


@cache
def _landmark_indices(points: tuple[str, ...]) -> Array:
    return indices(LANDMARKS, *points)


MEDIAPIPE_LAYOUT = KeypointLayout("mediapipe", LANDMARKS)
COCO_LAYOUT = KeypointLayout("coco", KEYPOINTS)

KEYPOINT_LANDMARKS = COCO_LAYOUT.landmarks
"""The landmark that goes with each keypoint."""

KEYPOINT_HIPS = indices(KEYPOINTS, "hip")

BONES = np.stack(
    [
        indices(KEYPOINTS, "shoulder", "elbow", "hip", "knee", "hip", "shoulder", "left_shoulder", "left_hip"),
        indices(KEYPOINTS, "elbow", "wrist", "knee", "ankle", "shoulder", "ear", "right_shoulder", "right_hip"),
    ],
    axis=1,
)
"""(14, 2) pairs of keypoints: the limbs, the sides of the trunk and neck, and the widths of shoulders and hips."""


_FACE_SHRINK = 0.65
"""On the open body, the landmark network's ears and nose are this much as far from the head's middle as COCO's."""


def as_landmarks(keypoints_px: Array, is_found: Array) -> Array:
    """(17, 2) keypoints, moved to where the landmark network would put them. Or the head would seem far too large."""
    moved_px = keypoints_px.copy()
    face = indices(KEYPOINTS, "nose", "eye", "ear")
    if len(found := face[is_found[face]]):
        middle_px = keypoints_px[face[3:] if is_found[face[3:]].all() else found].mean(0)
        moved_px[found] = middle_px + _FACE_SHRINK * (keypoints_px[found] - middle_px)
    return moved_px


def to_global(rotations: Array, parents: Array = PARENTS) -> Array:
    """(n, joints, 3, 3) rotations, each relative to its parent, to orientations in the root's outer frame."""
    orientations = rotations.copy()
    for joint in range(1, rotations.shape[1]):
        orientations[:, joint] = orientations[:, parents[joint]] @ rotations[:, joint]
    return orientations


def to_local(orientations: Array, parents: Array = PARENTS) -> Array:
    """The inverse of `to_global`."""
    rotations = orientations.copy()
    rotations[:, 1:] = orientations[:, parents[1 : orientations.shape[1]]].mT @ orientations[:, 1:]
    return rotations
