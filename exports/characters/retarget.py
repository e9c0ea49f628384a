"""Retargeting: a character's limbs point as the person's do, and it travels as far for the length of its legs."""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, unit
from ...scene.rotations import columns_to_matrix, rotvec_to_matrix, shortest_turn
from ...scene.skeleton import BODY_JOINTS, FINGERS, JOINTS, PARENTS, SIDES, indices, to_global
from ..clip import Performer
from ..humanoid import offsets_m, rest_joints_m
from .contacts import Figure, keep_contacts

_LIMBS = {"hip": "knee", "knee": "ankle", "shoulder": "elbow", "elbow": "wrist", "wrist": "middle1"}
_LIMBS |= {f"{finger}{n}": f"{finger}{n + 1}" for finger in FINGERS for n in (1, 2)}
"""The bones that are aimed, and the joint that each points at. The trunk, head and feet keep their own posture."""
_MAX_ANKLE_SHARE = 0.6
"""A character stands on 0 if its ankles are above that by less than this share of its legs."""

_HIPS = indices(BODY_JOINTS, "hip")
_LEGS = indices(BODY_JOINTS, "knee", "ankle")
_ANKLES = indices(BODY_JOINTS, "ankle")
_TOES = indices(BODY_JOINTS, "foot")


class Retargeted(NamedTuple):
    turns: dict[str, Array]
    """For each joint, (n, 3, 3): from the character's upright rest pose to the world."""
    places: dict[str, Array]
    """For each joint, (n, 3) in the world, in the character's units."""
    scale: float
    """The character's units for one of the person's metres."""


def retarget(person: Performer, rest: dict[str, Array]) -> Retargeted:
    """`rest` has the character's joints, upright."""
    body = person.body
    count = len(JOINTS) if body.joint_names == JOINTS else len(BODY_JOINTS)
    own_rest = rest_joints_m(body, person.betas)[:count]
    rest = {joint: rest[joint] for joint in JOINTS[:count] if joint in rest}
    aims = _aims(dict(zip(JOINTS, own_rest, strict=False)), rest)
    parents, offsets = _t_pose(rest, aims, count)
    turns = to_global(rotvec_to_matrix(person.rows["pose"][:, :count]))

    own_offsets = offsets_m(body, person.rows["betas"])[:, :count]
    own_ankle_m = own_rest[_ANKLES, 1].mean() - body.rest_vertices(person.betas)[:, 1].min()
    ours = Figure(PARENTS[:count], own_offsets, _soles(own_offsets[0, _TOES], own_ankle_m), turns, person.pelvis_m)
    leg, own_leg_m = (
        np.linalg.norm(each[_LEGS], axis=1).sum() / 2 for each in (offsets, offsets_m(body, person.betas))
    )
    ankle = rest["left_ankle"][1]
    if not 0 <= ankle < _MAX_ANKLE_SHARE * leg:
        ankle = own_ankle_m * leg / own_leg_m
    scale = float((leg + ankle) / (own_leg_m + own_ankle_m))
    toes = offsets[_TOES] if "left_foot" in rest else scale * own_offsets[0, _TOES]
    pelvis = scale * ours.places()[:, _HIPS].mean(1) - turns[:, 0] @ offsets[_HIPS].mean(0)
    figure = keep_contacts(Figure(parents, offsets, _soles(toes, ankle), turns, pelvis), ours, scale, person.rows)
    places = figure.places()
    return Retargeted(
        {joint: figure.turns[:, JOINTS.index(joint)] @ aims[joint] for joint in rest},
        {joint: places[:, JOINTS.index(joint)] for joint in rest},
        scale,
    )


def _aims(ours: dict[str, Array], rest: dict[str, Array]) -> dict[str, Array]:
    """The turn that takes each of the character's bones from its rest pose, which may be an A-pose, to ours."""
    aims: dict[str, Array] = {}
    for joint, parent in zip(ours, PARENTS, strict=False):
        side, _, part = joint.rpartition("_")
        aim = aims[JOINTS[parent]] if side and part != "ankle" else np.eye(3)
        end = f"{side}_{_LIMBS.get(part)}"
        knuckles = {f"{side}_index1", f"{side}_pinky1"}
        if {joint, end} <= rest.keys():
            aim = shortest_turn(aim @ (rest[end] - rest[joint]), ours[end] - ours[joint]) @ aim
            if part == "wrist" and knuckles <= rest.keys():
                aim = _palm(ours, side) @ _palm(rest, side).T
        aims[joint] = aim
    return aims


def _palm(joints: dict[str, Array], side: str) -> Array:
    wrist, index, middle, pinky = (joints[f"{side}_{part}"] for part in ("wrist", "index1", "middle1", "pinky1"))
    return columns_to_matrix(unit(middle - wrist), index - pinky)


def _t_pose(rest: dict[str, Array], aims: dict[str, Array], count: int) -> tuple[Array, Array]:
    """For each of our joints, the nearest above it that the character has, and its offset from that once aimed."""
    parents = PARENTS[:count].copy()
    offsets = np.zeros((count, 3))
    for n, joint in enumerate(JOINTS[1:count], 1):
        if JOINTS[parents[n]] not in rest:
            parents[n] = parents[parents[n]]
        parent = JOINTS[parents[n]]
        offsets[n] = aims[parent] @ (rest.get(joint, rest[parent]) - rest[parent])
    return parents, offsets


def _soles(toes: Array, ankle_height: float) -> Array:
    """(sides, 2, 3) from each ankle to the ground below it, and to the ground below its toes' joint."""
    soles = np.zeros((len(SIDES), 2, 3))
    soles[:, 1] = toes
    soles[..., 1] = -ankle_height
    return soles
