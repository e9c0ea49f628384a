"""A person's joint positions and anatomical angles. docs/exports.md states the conventions."""

from functools import cache

import numpy as np

from ..scene.arrays import Array, unit
from ..scene.body import BodyModel, PointSet
from ..scene.results.rows import posed
from ..scene.rotations import rotvec_to_matrix
from ..scene.skeleton import BODY_JOINTS, KEYPOINTS, LANDMARKS, SIDES, indices, to_global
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
    *(f"{side}_shoulder_elevation" for side in SIDES),
)

_ARM_RAISED = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1.0]])
"""From hanging to the T-pose, for a left arm."""
_CHUNK_ROWS = 500


def points_m(body: BodyModel, rows: Array) -> Array:
    """(rows, points, 3) `POINTS`, in the frame of the rows' `pose` and `transl`."""
    count = len(BODY_JOINTS)
    points = np.empty((len(rows), len(POINTS), 3))
    for start in range(0, len(points), _CHUNK_ROWS):
        chunk = points[start : start + _CHUNK_ROWS]
        rotations, betas, transl = posed(rows[start : start + _CHUNK_ROWS])
        orientations = to_global(rotations[:, :count])
        offsets = offsets_m(body, betas)
        chunk[:, 0] = transl + body.rest_joints[0, 0] + betas @ body.rest_joints[1:, 0]
        for joint, parent in enumerate(body.parents[1:count], 1):
            chunk[:, joint] = chunk[:, parent] + np.einsum("nij,nj->ni", orientations[:, parent], offsets[:, joint])
        chunk[:, count:] = body.points(_skin_points(body), rotations, betas, transl)
    return points


@cache
def _skin_points(body: BodyModel) -> PointSet:
    return body.point_set(np.concatenate([body.keypoint_regressor[_FACE], body.landmark_regressor[_FEET]]))


def angles_deg(pose: Array, points: Array) -> Array:
    """(rows, angles) `ANGLES`, from the rows' `pose` and their `points_m` in a frame with Y up."""
    at = dict(zip(POINTS, points.swapaxes(0, 1), strict=True))
    spine1, spine2, spine3 = (rotvec_to_matrix(pose[:, BODY_JOINTS.index(f"spine{n}")]) for n in (1, 2, 3))
    trunk = np.asarray(sum(at[f"{side}_shoulder"] - at[f"{side}_hip"] for side in SIDES))
    limbs_rad = [angle for side in SIDES for angle in _limbs_rad(side, pose, at)]
    trunk_rad = [*_cardan_rad(spine1 @ spine2 @ spine3), _between_rad(trunk, np.array([0, 1.0, 0]))]
    elevations_rad = [_between_rad(trunk, at[f"{side}_shoulder"] - at[f"{side}_elbow"]) for side in SIDES]
    return np.asarray(np.degrees(np.column_stack([*limbs_rad, *trunk_rad, *elevations_rad])))


def bend_rad(upper: Array, joint: Array, lower: Array) -> Array:
    """Zero when the three points lie in a line."""
    return _between_rad(joint - upper, lower - joint)


def _limbs_rad(side: str, pose: Array, at: dict[str, Array]) -> list[Array]:
    """`_SIDED`. A right limb is mirrored into a left one, so that the signs mean the same on both sides."""

    def turn(joint: str) -> Array:
        mirror = (1, -1, -1) if side == "right" else 1
        return rotvec_to_matrix(pose[:, BODY_JOINTS.index(f"{side}_{joint}")] * np.array(mirror))

    def bend(*joints: str) -> Array:
        return bend_rad(*(at[f"{side}_{joint}"] for joint in joints))

    hip = _cardan_rad(turn("hip"))
    ankle = _cardan_rad(turn("ankle"))
    # Cardan angles lock with the arm held out level, so the shoulder has a swing and then a twist instead.
    arm = turn("collar") @ turn("shoulder") @ _ARM_RAISED
    along = -arm[:, :, 1]
    twist = 2 * np.arctan2(arm[:, 0, 2] - arm[:, 2, 0], 1 + np.trace(arm, axis1=1, axis2=2))
    outward, forward = unit(along[:, ::2]).T * np.arccos(-along[:, 1].clip(-1, 1))
    leg = [-hip[0], hip[1], -hip[2], bend("hip", "knee", "ankle"), -ankle[0], -ankle[1]]
    return [*leg, forward, outward, -twist, bend("shoulder", "elbow", "wrist")]


def _cardan_rad(R: Array) -> list[Array]:
    """The angles about the axis that points left, then the one that points forward, then the one that points up."""
    return [np.arctan2(R[:, 2, 1], R[:, 1, 1]), np.arcsin(-R[:, 0, 1].clip(-1, 1)), np.arctan2(R[:, 0, 2], R[:, 0, 0])]


def _between_rad(one: Array, other: Array) -> Array:
    return np.asarray(np.arccos((unit(one) * unit(other)).sum(-1).clip(-1, 1)))
