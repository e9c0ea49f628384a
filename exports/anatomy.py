"""A person's joint positions and anatomical angles. docs/exports.md states the conventions."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..scene.arrays import Array, unit
from ..scene.results.rows import posed
from ..scene.skeleton import BODY_JOINTS, KEYPOINTS, LANDMARKS, SIDES, indices, to_global
from .clip import Performer
from .humanoid import offsets_m

_FACE = indices(KEYPOINTS, "nose", "eye", "ear")
_FEET = indices(LANDMARKS, "heel", "toe")
POINTS = (*BODY_JOINTS, *(KEYPOINTS[n] for n in _FACE), *(LANDMARKS[n] for n in _FEET))
"""The rig's joint centres, and then points on the skin."""

_SIDED = (
    *("hip_flexion", "hip_abduction", "hip_rotation", "knee_flexion", "ankle_dorsiflexion", "ankle_inversion"),
    *("shoulder_flexion", "shoulder_abduction", "shoulder_rotation", "elbow_flexion"),
)
ANGLES = (
    *(f"{side}_{angle}" for side in SIDES for angle in _SIDED),
    *("trunk_flexion", "trunk_side_bend", "trunk_rotation", "trunk_lean"),
)

_ARM_RAISED = Rotation.from_euler("z", 90, degrees=True)
"""From hanging to the T-pose, for a left arm."""
_CHUNK_ROWS = 500


def points_m(person: Performer) -> Array:
    """(rows, points, 3) `POINTS` in the upright frame."""
    body = person.body
    count = len(BODY_JOINTS)
    skin = body.point_set(np.concatenate([body.keypoint_regressor[_FACE], body.landmark_regressor[_FEET]]))
    points = np.empty((len(person.rows), len(POINTS), 3))
    points[:, 0] = person.pelvis_m
    for start in range(0, len(points), _CHUNK_ROWS):
        rows = person.rows[start : start + _CHUNK_ROWS]
        chunk = points[start : start + _CHUNK_ROWS]
        rotations, betas, transl = posed(rows)
        orientations = to_global(rotations[:, :count])
        offsets = offsets_m(body, betas)
        for joint, parent in enumerate(body.parents[1:count], 1):
            chunk[:, joint] = chunk[:, parent] + np.einsum("nij,nj->ni", orientations[:, parent], offsets[:, joint])
        chunk[:, count:] = body.points(skin, rotations, betas, transl)
    return points


def angles_deg(person: Performer, points: Array) -> Array:
    """(rows, angles) `ANGLES`, given the person's `points_m`."""
    pose = person.rows["pose"]
    at = dict(zip(POINTS, points.swapaxes(0, 1), strict=True))
    spine1, spine2, spine3 = (Rotation.from_rotvec(pose[:, BODY_JOINTS.index(f"spine{n}")]) for n in (1, 2, 3))
    trunk = sum(at[f"{side}_shoulder"] - at[f"{side}_hip"] for side in SIDES)
    lean_rad = _between_rad(np.asarray(trunk), np.array([0, 1.0, 0]))
    limbs_rad = [angle for side in SIDES for angle in _limbs_rad(side, pose, at)]
    return np.asarray(np.degrees(np.column_stack([*limbs_rad, *_cardan_rad(spine1 * spine2 * spine3), lean_rad])))


def bend_rad(upper: Array, joint: Array, lower: Array) -> Array:
    """Zero when the three points lie in a line."""
    return _between_rad(joint - upper, lower - joint)


def _limbs_rad(side: str, pose: Array, at: dict[str, Array]) -> list[Array]:
    """`_SIDED`. A right limb is mirrored into a left one, so that the signs mean the same on both sides."""

    def turn(joint: str) -> Rotation:
        mirror = (1, -1, -1) if side == "right" else 1
        return Rotation.from_rotvec(pose[:, BODY_JOINTS.index(f"{side}_{joint}")] * np.array(mirror))

    def bend(*joints: str) -> Array:
        return bend_rad(*(at[f"{side}_{joint}"] for joint in joints))

    hip = _cardan_rad(turn("hip"))
    ankle = _cardan_rad(turn("ankle"))
    # Cardan angles lock with the arm held out level, so the shoulder has a swing and then a twist instead.
    arm = turn("collar") * turn("shoulder") * _ARM_RAISED
    along = arm.apply([0, -1, 0])
    (_, y, _, w) = arm.as_quat(canonical=True).T
    outward, forward = unit(along[:, ::2]).T * np.arccos(-along[:, 1].clip(-1, 1))
    leg = [-hip[0], hip[1], -hip[2], bend("hip", "knee", "ankle"), -ankle[0], -ankle[1]]
    return [*leg, forward, outward, -2 * np.arctan2(y, w), bend("shoulder", "elbow", "wrist")]


def _cardan_rad(rotation: Rotation) -> Array:
    """(3, rows) about the axis that points left, then the one that points forward, then the one that points up."""
    return np.asarray(rotation.as_euler("XZY", suppress_warnings=True).T)


def _between_rad(one: Array, other: Array) -> Array:
    return np.asarray(np.arccos((unit(one) * unit(other)).sum(-1).clip(-1, 1)))
