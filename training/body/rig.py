"""A body with the points that CameraHMR's labels and losses speak of: 44 joints and 138 dense points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from ...engines.official.framing import DENSE_POINTS
from ...engines.official.unpacked import Unpacked
from ...scene.arrays import Array
from ...scene.body import BodyModel, PointSet
from ...scene.skeleton import BODY_JOINTS, KEYPOINTS, LANDMARKS
from .bake import adult_body
from .decimation import surviving_vertices

OPENPOSE = (
    *("nose", "neck", *(f"{side}_{part}" for side in ("right", "left") for part in ("shoulder", "elbow", "wrist"))),
    *("pelvis", *(f"{side}_{part}" for side in ("right", "left") for part in ("hip", "knee", "ankle"))),
    *("right_eye", "left_eye", "right_ear", "left_ear"),
    *(f"{side}_{part}" for side in ("left", "right") for part in ("toe", "foot", "heel")),
)
"""The first 25 joints, by the nearest of our names: `foot` stands for the small toe."""
PELVIS = 39
_LAST_19 = (
    *("right_ankle", "right_knee", "right_hip", "left_hip", "left_knee", "left_ankle", "right_wrist", "right_elbow"),
    *("right_shoulder", "left_shoulder", "left_elbow", "left_wrist", "neck", "crown", "pelvis", "spine3", "spine2"),
    *("jaw", "head"),
)
_SMPL_SMALL_TOES = {"left_foot": 3226, "right_foot": 6624}


@dataclass(frozen=True)
class Rig:
    body: BodyModel
    joints: PointSet
    dense_vertices: Array
    turning: int
    """How many of a label's 24 rotations the body has."""

    @cached_property
    def dense(self) -> PointSet:
        return self.body.point_set(vertex_rows(self.body, self.dense_vertices))


def rig_from(official: Path | None) -> Rig:
    """SMPL's, from a folder of the official files, or else the open body's."""
    if official is None:
        return open_rig()
    files = Unpacked(official)
    body = files.body("SMPL_NEUTRAL.pkl")
    toes = {name: vertex_rows(body, [vertex])[0] for name, vertex in _SMPL_SMALL_TOES.items()}
    places = [toes[name] if name in toes else _place(body, name) for name in OPENPOSE]
    joints = _point_set(body, [*places, *files.matrix("SMPL_to_J19.pkl", 19)])
    return Rig(body, joints, files.matrix("downsample_mat.pkl", DENSE_POINTS).argmax(1), 24)


@cache
def open_rig() -> Rig:
    body = adult_body()
    joints = _point_set(body, [_place(body, name) for name in OPENPOSE + _LAST_19])
    return Rig(body, joints, surviving_vertices(body.template, body.faces, DENSE_POINTS), len(BODY_JOINTS))


def vertex_rows(body: BodyModel, vertices: Sequence[int] | Array) -> Array:
    """A regressor that picks these vertices."""
    return np.asarray(np.asarray(vertices)[:, None] == np.arange(len(body.template)))


def skeleton_points(body: BodyModel, joints: Sequence[int] | Array) -> PointSet:
    """A `PointSet` whose points are the joints themselves."""
    n = len(joints)
    return PointSet(np.arange(n), np.asarray(joints), np.ones(n), np.zeros((n, *body.keypoints.lever.shape[1:])))


def _place(body: BodyModel, name: str) -> int | Array:
    if name in BODY_JOINTS:
        return BODY_JOINTS.index(name)
    if name in KEYPOINTS:
        return np.asarray(body.keypoint_regressor[KEYPOINTS.index(name)])
    if name == "crown":
        return np.asarray(vertex_rows(body, [int(body.template[:, 1].argmax())])[0])
    landmarks = ("left_mouth", "right_mouth") if name == "jaw" else (name,)
    return np.asarray(body.landmark_regressor[[LANDMARKS.index(landmark) for landmark in landmarks]].mean(0))


def _point_set(body: BodyModel, places: Sequence[int | Array]) -> PointSet:
    """Each place is a joint, or weights for the vertices."""
    sets = [skeleton_points(body, [at]) if isinstance(at, int) else body.point_set(at[None]) for at in places]
    numbered = [one._replace(point=one.point + number) for number, one in enumerate(sets)]
    return PointSet(*map(np.concatenate, zip(*numbered, strict=True)))
