"""A body model in SMPL's form: a template, shape directions, a joint tree, skin weights and point regressors.

At rest a body stands in a T-pose, in metres, with Y up, its face to +Z and its left arm along +X. A pose is one
rotation a joint, relative to its parent; the first turns the whole body about the pelvis, and `transl` is added last.
"""

import hashlib
from dataclasses import dataclass, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, doubles, kernel
from .files import atomic_path
from .rotations import multiply_into, rotvec_to_matrix
from .skeleton import BODY_JOINTS, BONES, JOINTS

OPEN_BODY_PATH = Path(__file__).parent / "data" / "open_body.npz"
SMPL_JOINTS = (*BODY_JOINTS, "left_hand", "right_hand")

_EVEN_SPACING_M = 0.035


class PointSet(NamedTuple):
    """Weighted means of vertices, rearranged so that they can be posed exactly without skinning the mesh.

    Each point is a sum of terms, one for each joint that moves any of its vertices.
    """

    point: Array
    """(terms,) the point that each term adds to, ascending."""
    joint: Array
    """(terms,)"""
    weight: Array
    """(terms,) the joint's share of the point."""
    lever: Array
    """(terms, 1 + betas + correctives, 3) the weighted rest offset from the joint, then its change with each."""


@dataclass(frozen=True, eq=False, repr=False)
class BodyModel:
    name: str
    template: Array
    """(vertices, 3) the mean shape at rest."""
    shape_dirs: Array
    """(betas, vertices, 3) the blend shapes: metres for one standard deviation."""
    faces: Array
    """(faces, 3), counter-clockwise from outside."""
    rest_joints: Array
    """(1 + betas, joints, 3) the template's joints, then their change with each beta."""
    parents: Array
    """(joints,) parents come first; the root's is -1."""
    skin_joints: Array
    """(vertices, slots), the weightiest first. There are four slots, or more if the body needs them."""
    skin_weights: Array
    """(vertices, slots)"""
    keypoint_regressor: Array
    """(17, vertices) the weights of vertices that give `skeleton.KEYPOINTS`."""
    landmark_regressor: Array
    """(33, vertices) where on this body the landmark network puts `skeleton.LANDMARKS`."""
    pose_dirs: Array | None = None
    """(9 x (joints - 1), vertices, 3) pose correctives: metres for each entry of each rotation less the identity."""

    @classmethod
    def load(cls, path: Path) -> "BodyModel":
        with np.load(path) as stored:
            arrays = {key: stored[key] for key in stored.files if key != "name"}
            widened = {key: a.astype(np.float32 if a.dtype.kind == "f" else np.int32) for key, a in arrays.items()}
            return cls(str(stored["name"]), **widened)

    def save(self, path: Path, shape_type: DTypeLike = np.float16) -> None:
        arrays = self._parts() | {"shape_dirs": self.shape_dirs.astype(shape_type)}
        with atomic_path(path) as partial:
            np.savez_compressed(partial, allow_pickle=False, **arrays)

    def _parts(self) -> dict[str, Any]:
        return {field.name: part for field in fields(self) if (part := getattr(self, field.name)) is not None}

    @cached_property
    def hash(self) -> str:
        """Identifies all that a stored pose needs in order to give the same mesh and keypoints again."""
        digest = hashlib.sha256()
        for name, part in self._parts().items():
            if name not in ("name", "landmark_regressor"):
                digest.update(part.tobytes())
        return digest.hexdigest()[:16]

    @property
    def joint_names(self) -> tuple[str, ...]:
        return SMPL_JOINTS if len(self.parents) == len(SMPL_JOINTS) else JOINTS[: len(self.parents)]

    @property
    def beta_count(self) -> int:
        return len(self.shape_dirs)

    @cached_property
    def keypoints(self) -> PointSet:
        return self.point_set(self.keypoint_regressor)

    @cached_property
    def landmarks(self) -> PointSet:
        return self.point_set(self.landmark_regressor)

    @cached_property
    def even_vertices(self) -> Array:
        """The indices of an evenly spaced subset of vertices. Most of the others are in the face and fingers."""
        cells = np.floor(self.template / _EVEN_SPACING_M).astype(np.int64)
        return np.asarray(np.unique(cells @ (1 << 20, 1 << 10, 1), return_index=True)[1])

    def point_set(self, regressor: Array) -> PointSet:
        """The points of a (points, vertices) regressor, in the form that `points` and the fitter pose."""
        point, vertex = np.nonzero(regressor)
        joint = self.skin_joints[vertex]
        share = doubles(regressor[point, vertex, None] * self.skin_weights[vertex])
        position = np.concatenate([self.template[None, vertex], self.shape_dirs[:, vertex]])
        lever = (position[:, :, None] - self.rest_joints[:, joint]) * share[..., None]
        if self.pose_dirs is not None:
            lever = np.concatenate([lever, self.pose_dirs[:, vertex, None] * share[..., None]])
        used = share != 0
        pairs, term = np.unique((point[:, None] * len(self.parents) + joint)[used], return_inverse=True)
        levers = np.zeros((len(pairs), len(lever), 3))
        np.add.at(levers, term, lever[:, used].swapaxes(0, 1))
        return PointSet(pairs // len(self.parents), pairs % len(self.parents), np.bincount(term, share[used]), levers)

    def rest_vertices(self, betas: Array) -> Array:
        """The shaped mesh before posing: (betas,) to (vertices, 3)."""
        return np.asarray(self.template + np.einsum("b,bvi->vi", betas.astype(np.float32), self.shape_dirs))

    def vertices(self, pose: Array, betas: Array, transl: Array) -> Array:
        """The mesh of one person: (joints, 3) rotation vectors, (betas,) and (3,) to (vertices, 3)."""
        return self.skin(self.rest_vertices(betas), rotvec_to_matrix(pose), betas, transl)

    def skin(self, rest_vertices: Array, rotations: Array, betas: Array, transl: Array) -> Array:
        """Pose correctives, then linear blend skinning. Joints beyond those in `rotations` stay at rest."""
        if self.pose_dirs is not None:
            bends = (rotations[1:] - np.eye(3)).astype(np.float32).ravel()
            rest_vertices = rest_vertices + np.tensordot(bends, self.pose_dirs[: len(bends)], 1)
        posed = np.empty(rest_vertices.shape)
        state = doubles(rotations), doubles(betas), doubles(transl), doubles(self.rest_joints), self.parents
        _skin(*state, rest_vertices, self.skin_joints, self.skin_weights, posed)
        return posed

    def points(self, points: PointSet, rotations: Array, betas: Array, transl: Array) -> Array:
        """Posed (n, points, 3) from (n, joints, 3, 3), (n, betas) and (n, 3). Further joints stay at rest."""
        posed = np.zeros((len(betas), points.point[-1] + 1, 3))
        state = doubles(rotations), doubles(betas), doubles(transl), doubles(self.rest_joints), self.parents
        _pose_points(*state, *points, posed)
        return posed

    def bone_lengths_m(self, betas: Array) -> Array:
        """(n, betas) to (n, bones): the lengths of `skeleton.BONES` at rest."""
        bones = self._rest_bones[0] + np.einsum("nb,bki->nki", betas, self._rest_bones[1:])
        return np.asarray(np.sqrt((bones**2).sum(-1)))

    @cached_property
    def _rest_bones(self) -> Array:
        ends = self.keypoint_regressor[BONES[:, 1]] - self.keypoint_regressor[BONES[:, 0]]
        return np.concatenate([(ends @ self.template)[None], ends @ self.shape_dirs])


@cache
def open_body() -> BodyModel:
    """Anny, as `livemesh train body` bakes it."""
    return BodyModel.load(OPEN_BODY_PATH)


@kernel
def shape_into(basis: Array, betas: Array, shaped: Array) -> None:
    """`basis[0] + betas @ basis[1:]` for one (1 + betas, 3) basis."""
    for axis in range(3):
        shaped[axis] = basis[0, axis]
        for b in range(len(betas)):
            shaped[axis] += betas[b] * basis[b + 1, axis]


@kernel
def pose_joints(
    rotations: Array, betas: Array, transl: Array, rest_joints: Array, parents: Array
) -> tuple[Array, Array, Array]:
    """Forward kinematics: each joint's orientation and position after posing, and its position before."""
    orientation = np.zeros((len(parents), 3, 3))
    position = np.empty((len(parents), 3))
    rest = np.empty((len(parents), 3))
    for j in range(len(parents)):
        shape_into(rest_joints[:, j], betas, rest[j])
        parent = parents[j]
        for row in range(3):
            if parent < 0:
                orientation[j, row, row] = 1.0
                position[j, row] = rest[j, row] + transl[row]
                continue
            position[j, row] = position[parent, row]
            for column in range(3):
                orientation[j, row, column] = orientation[parent, row, column]
                position[j, row] += orientation[parent, row, column] * (rest[j, column] - rest[parent, column])
        if j < len(rotations):
            multiply_into(orientation[j], rotations[j], orientation[j])
    return orientation, position, rest


@kernel
def pose_terms(
    rotations: Array, betas: Array, orientation: Array, position: Array, joint: Array, weight: Array, lever: Array
) -> Array:
    """What each term of a `PointSet` adds to its point."""
    amounts = np.empty(min(lever.shape[1] - 1, len(betas) + 9 * max(len(rotations) - 1, 0)))
    for b in range(len(betas)):
        amounts[b] = betas[b]
    for i in range(len(amounts) - len(betas)):
        amounts[len(betas) + i] = rotations[1 + i // 9, i // 3 % 3, i % 3] - (1.0 if i % 9 % 4 == 0 else 0.0)
    terms = np.empty((len(joint), 3))
    offset = np.empty(3)
    for t in range(len(joint)):
        shape_into(lever[t], amounts, offset)
        for row in range(3):
            terms[t, row] = weight[t] * position[joint[t], row]
            for column in range(3):
                terms[t, row] += orientation[joint[t], row, column] * offset[column]
    return terms


@kernel
def _pose_points(
    rotations: Array, betas: Array, transl: Array, rest_joints: Array, parents: Array,
    point: Array, joint: Array, weight: Array, lever: Array, posed: Array,
) -> None:  # fmt: skip
    for n in range(len(posed)):
        orientation, position, _ = pose_joints(rotations[n], betas[n], transl[n], rest_joints, parents)
        terms = pose_terms(rotations[n], betas[n], orientation, position, joint, weight, lever)
        for t in range(len(terms)):
            for axis in range(3):
                posed[n, point[t], axis] += terms[t, axis]


@kernel
def _skin(
    rotations: Array, betas: Array, transl: Array, rest_joints: Array, parents: Array,
    rest_vertices: Array, skin_joints: Array, skin_weights: Array, posed: Array,
) -> None:  # fmt: skip
    turn, shift, rest = pose_joints(rotations, betas, transl, rest_joints, parents)
    for j in range(len(parents)):
        for row in range(3):
            for column in range(3):
                shift[j, row] -= turn[j, row, column] * rest[j, column]
    for v in range(len(posed)):
        x = rest_vertices[v, 0]
        y = rest_vertices[v, 1]
        z = rest_vertices[v, 2]
        px = py = pz = 0.0
        for slot in range(skin_joints.shape[1]):
            j = skin_joints[v, slot]
            w = skin_weights[v, slot]
            if w != 0:
                px += w * (turn[j, 0, 0] * x + turn[j, 0, 1] * y + turn[j, 0, 2] * z + shift[j, 0])
                py += w * (turn[j, 1, 0] * x + turn[j, 1, 1] * y + turn[j, 1, 2] * z + shift[j, 1])
                pz += w * (turn[j, 2, 0] * x + turn[j, 2, 1] * y + turn[j, 2, 2] * z + shift[j, 2])
        posed[v, 0] = px
        posed[v, 1] = py
        posed[v, 2] = pz
