"""The body's joints as animation programs know them."""

from typing import NamedTuple

import numpy as np

from ..scene.arrays import Array
from ..scene.body import BodyModel
from ..scene.rotations import rotvec_to_matrix, shortest_turn
from ..scene.skeleton import BODY_JOINTS, FINGERS

CHEST = BODY_JOINTS.index("spine2")
UPPER_CHEST = BODY_JOINTS.index("spine3")

_NAMES = {
    "pelvis": ("Hips", "Hips"),
    "spine1": ("Spine", "Spine"),
    "spine2": ("Spine1", "Chest"),
    "spine3": ("Spine2", "UpperChest"),
    "neck": ("Neck", "Neck"),
    "head": ("Head", "Head"),
    "hip": ("UpLeg", "UpperLeg"),
    "knee": ("Leg", "LowerLeg"),
    "ankle": ("Foot", "Foot"),
    "foot": ("ToeBase", "Toes"),
    "collar": ("Shoulder", "Shoulder"),
    "shoulder": ("Arm", "UpperArm"),
    "elbow": ("ForeArm", "LowerArm"),
    "wrist": ("Hand", "Hand"),
    "hand": ("HandMiddle1", "MiddleProximal"),  # SMPL's one joint for all the fingers.
    **{
        f"{finger}{n}": (f"Hand{finger.title()}{n}", finger.title().replace("Pinky", "Little") + bone)
        for finger in FINGERS
        for n, bone in enumerate(("Proximal", "Intermediate", "Distal"), 1)
    },
}


def mixamo_names(body: BodyModel) -> list[str]:
    return _names(body, 0)


def unity_names(body: BodyModel) -> list[str]:
    """Of `UnityEngine.HumanBodyBones`."""
    return _names(body, 1)


def vrm_names(body: BodyModel) -> list[str]:
    """Of VRM 1.0, whose thumb starts at the metacarpal."""
    names = (name.replace("ThumbProximal", "ThumbMetacarpal") for name in unity_names(body))
    return [name[0].lower() + name[1:].replace("ThumbIntermediate", "ThumbProximal") for name in names]


def _names(body: BodyModel, column: int) -> list[str]:
    return [side.title() + _NAMES[part][column] for side, _, part in (n.rpartition("_") for n in body.joint_names)]


def rest_joints_m(body: BodyModel, betas: Array) -> Array:
    """(..., betas) to (..., joints, 3)."""
    return np.asarray(body.rest_joints[0] + np.tensordot(betas, body.rest_joints[1:], 1))


def offsets_m(body: BodyModel, betas: Array) -> Array:
    """(..., joints, 3) from each joint's parent, at rest. The root's is zero."""
    joints_m = rest_joints_m(body, betas)
    return np.asarray(joints_m - joints_m[..., body.parents.clip(0), :])


def standing_hips_m(body: BodyModel, betas: Array) -> float:
    """The height of the pelvis above the soles, at rest."""
    heights = body.template[:, 1]
    sole = heights.argmin()
    return float(rest_joints_m(body, betas)[0, 1] - heights[sole] - betas @ body.shape_dirs[:, sole, 1])


class Humanoid(NamedTuple):
    """A body as VRM and Unity want it: in a strict T-pose, with the whole turn of the chest in a bone that all have."""

    parents: Array
    aims: Array
    """(joints, 3, 3) from the strict T-pose, whose fingers are straight, to the body's own rest pose."""
    offsets_m: Array
    """(joints, 3) from each joint's parent, in the strict T-pose."""

    @classmethod
    def of(cls, body: BodyModel, betas: Array) -> "Humanoid":
        offsets = offsets_m(body, betas)
        aims = np.tile(np.eye(3), (len(offsets), 1, 1))
        for joint, name in enumerate(body.joint_names):
            if name[:-1].endswith(FINGERS):
                straight = np.array([1.0 if name.startswith("left") else -1.0, 0, "thumb" in name])
                is_tip = name.endswith("3")
                aims[joint] = aims[joint - 1] if is_tip else shortest_turn(straight, offsets[joint + 1])
        parents = body.parents.clip(0)
        return cls(parents, aims, np.vecmat(offsets, aims[parents]))

    def rotations(self, pose: Array) -> Array:
        """(..., joints, 3) to (..., joints, 3, 3). Many avatars have no upper chest, and players drop its turn."""
        rotations: Array = self.aims[self.parents].mT @ rotvec_to_matrix(pose) @ self.aims
        rotations[..., CHEST, :, :] @= rotations[..., UPPER_CHEST, :, :]
        rotations[..., UPPER_CHEST, :, :] = np.eye(3)
        return rotations
