"""Proportions that the open body lacks. The lifter should not take a child's short legs, say, for bent ones."""

from dataclasses import replace
from functools import cache

import numpy as np

from ....scene.arrays import Array
from ....scene.body import BodyModel
from ....scene.skeleton import JOINTS, LANDMARKS, SIDES, indices
from ...body.bake import adult_body
from ..draws import Draws

_GROWTH = {"head": (0.4, 0.35, 0.4), "neck": (0, -0.3, 0), "hip": (0, -0.2, 0), "knee": (0, -0.2, 0)}
_GROWTH |= {"collar": (-0.15, 0, 0), "shoulder": (-0.15, 0, 0), "elbow": (-0.15, 0, 0)}
"""How much larger each part is along X, Y and Z on a child of about four than on an adult with as long a trunk."""
_ARM = "shoulder", "elbow", "wrist", "pinky", "index", "thumb"
_LEG = "hip", "knee", "ankle", "heel", "toe"
_LIMB_SD = 0.04
_TRUNK_SD = 0.05
_WIDTH_SD = 0.07
_NECK_SD = 0.1
_FACE_SD = 0.12
"""How much lengths between landmarks differ from the body's, through clothes, build and each detector's own habits."""


@cache
def body_of_any_age() -> BodyModel:
    """The adult body with one more beta, which goes from 0 for an adult to 1 for a small child."""
    body = adult_body()
    growth = np.zeros((len(JOINTS), 3))
    for part, shares in _GROWTH.items():
        growth[indices(JOINTS, part)] = shares
    joints = body.rest_joints[0]
    shifts_m = np.zeros_like(joints)
    for joint, parent in enumerate(body.parents[1:], 1):
        shifts_m[joint] = shifts_m[parent] + growth[parent] * (joints[joint] - joints[parent])
    own = body.skin_joints
    moves_m = shifts_m[own] + growth[own] * (body.template[:, None] - joints[own])
    direction = np.einsum("vs,vsa->va", body.skin_weights, moves_m).astype(np.float32)
    return replace(
        body,
        shape_dirs=np.concatenate([body.shape_dirs, direction[None]]),
        rest_joints=np.concatenate([body.rest_joints, shifts_m[None]]),
    )


def reproportioned(points: Array, draw: Draws) -> Array:
    """(n, 33, 3) landmarks in the same pose, with each clip's limbs, trunk, neck and face a little changed in size."""
    moved = points.copy()
    boldness = draw.uniform(0.3, 1.4)
    for chain in _ARM, _LEG:
        changes = [boldness * draw.normal(1, 1) * sd for sd in (_WIDTH_SD / 2, _LIMB_SD, _LIMB_SD)]
        limbs = [indices(LANDMARKS, *(f"{side}_{part}" for part in chain)) for side in SIDES]
        for limb, twin in limbs, limbs[::-1]:
            for n, (start, change) in enumerate(zip((twin[0], *limb[:2]), changes, strict=True)):
                moved[:, limb[n:]] += change * (points[:, [limb[n]]] - points[:, [start]])
    face = slice(LANDMARKS.index("left_shoulder"))
    hips, shoulders, ears = (
        points[:, indices(LANDMARKS, name)].mean(1)[:, None] for name in ("hip", "shoulder", "ear")
    )
    moved[:, : LANDMARKS.index("left_hip")] += boldness * _TRUNK_SD * draw.normal(1, 1) * (shoulders - hips)
    moved[:, face] += boldness * _NECK_SD * draw.normal(1, 1) * (ears - shoulders)
    moved[:, face] += boldness * _FACE_SD * draw.normal(1, 1) * (points[:, face] - ears)
    return moved
