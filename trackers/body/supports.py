"""The points of a body that can rest on something or go through the floor, and those whose motion is smoothed."""

from functools import cache

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel, PointSet
from ...scene.skeleton import CONTACTS, SIDES, indices

SUPPORTS = (*CONTACTS, "left_toe_tip", "right_toe_tip", "left_fingers", "right_fingers", "head")
"""Each is a ball that stands in for the flesh about it. A `toe` is the ball of the foot."""
POINTS = (*SUPPORTS, "left_shoulder", "right_shoulder", "left_hip", "right_hip")
SOLES = indices(POINTS, "heel", "toe")

_RADII_M = {"knee": 0.055, "hand": 0.02, "elbow": 0.04, "seat": 0.11, "back": 0.11, "fingers": 0.01, "head": 0.1}
RADII_M = np.array([_RADII_M.get(name.split("_")[-1], 0.0) for name in SUPPORTS])

_MASSES = {
    "heel": 3,
    "toe": 1,
    "knee": 8,
    "hand": 1.5,
    "elbow": 2.2,
    "seat": 10,
    "back": 20,
    "head": 7,
    "shoulder": 6,
    "hip": 9.8,
}
MASS_SHARES = np.array([_MASSES.get(name.split("_")[-1], 0.0) for name in POINTS]) / 100
"""Each point's share of the body's mass, which gives the centre of mass."""

_SOLE_THICKNESS_M = 0.05


@cache
def body_points(body: BodyModel) -> PointSet:
    """`POINTS`"""
    return body.point_set(points_regressor(body))


@cache
def points_regressor(body: BodyModel) -> Array:
    """(points, vertices) `POINTS`, as means of vertices."""
    joints = dict(zip(body.joint_names, body.rest_joints[0], strict=True))
    vertices = {
        "seat": _around(body, (joints["left_hip"] + joints["right_hip"]) / 2, axis=1),
        "back": _around(body, joints["spine3"], axis=1),
        "head": np.flatnonzero(body.skin_joints[:, 0] == body.joint_names.index("head")),
    }
    vertices["head"] = np.intersect1d(vertices["head"], body.even_vertices)
    for side, outward in zip(SIDES, (1, -1), strict=True):
        x, y, z = body.template.T
        foot = (outward * x > 0) & (y < y.min() + _SOLE_THICKNESS_M)
        along = (z - z[foot].min()) / np.ptp(z[foot])
        for part, within in (("heel", along < 0.25), ("toe", abs(along - 0.7) < 0.1), ("toe_tip", along > 0.93)):
            sole = np.flatnonzero(foot & within)
            vertices[f"{side}_{part}"] = sole[np.argsort(y[sole])[:4]]
        fingers = np.argsort(-outward * x)[:4]
        palm = 0.7 * joints[f"{side}_wrist"] + 0.3 * body.template[fingers].mean(0)
        vertices |= {f"{side}_fingers": fingers, f"{side}_hand": _around(body, palm, axis=0)}
        for part, axis in (("knee", 1), ("elbow", 0), ("shoulder", 0), ("hip", 1)):
            vertices[f"{side}_{part}"] = _around(body, joints[f"{side}_{part}"], axis)
    regressor = np.zeros((len(POINTS), len(body.template)), np.float32)
    for row, name in zip(regressor, POINTS, strict=True):
        np.add.at(row, vertices[name], 1 / len(vertices[name]))
    return regressor


def _around(body: BodyModel, centre: Array, axis: int) -> Array:
    """A ring of vertices about a limb that lies along `axis`: the nearest in each of some directions."""
    offsets = body.template - centre
    near = np.flatnonzero(abs(offsets[:, axis]) < 0.03)
    across = np.delete(offsets[near], axis, 1)
    sectors = np.floor(np.arctan2(*across.T) / (2 * np.pi) * 6) % 6
    order = np.argsort(np.linalg.norm(across, axis=1))
    return np.asarray(near[order[np.unique(sectors[order], return_index=True)[1]]])
