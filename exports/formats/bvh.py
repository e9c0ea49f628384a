"""BVH: one skeleton a person, in metres, at a constant rate."""

import json
from pathlib import Path

import numpy as np
from pybvh import Bvh, write_bvh_file
from pybvh.bvhnode import BvhEndSite, BvhJoint, BvhNode, BvhRoot
from scipy.spatial.transform import Rotation

from ...scene.arrays import Array
from ..clip import Clip, Performer
from ..humanoid import mixamo_names, offsets_m, rest_joints_m

WHOLE_CLIP_SHARE = 0.5
"""A person who is in this share of the frames gets the whole clip. Others get their own span, to bound the size."""


def write_bvh(clip: Clip, folder: Path) -> None:
    for person in clip.people():
        times_s = clip.even_times_s
        if len(person.rows) < WHOLE_CLIP_SHARE * len(clip.times_s):
            first, last = (int(abs(times_s - time_s).argmin()) for time_s in person.rows["time_s"][[0, -1]])
            times_s = times_s[first : last + 1]
            start = {"first_frame": first, "first_s": round(float(times_s[0]), 6)}
            (folder / f"{person.name}.bvh.json").write_text(json.dumps(start) + "\n", encoding="utf-8")
        pose, pelvis_m, _ = person.at(times_s)
        nodes, joints = _skeleton(person)
        angles_rad = np.zeros(pose.shape)
        for column, joint in enumerate(joints):
            if pose[:, joint].any():
                angles_rad[:, column] = _continuous_euler_rad(pose[:, joint], _order(person.body.joint_names[joint]))
        bvh = Bvh(nodes, pelvis_m, angles_rad, 1 / clip.rate_hz, world_up="+y")
        write_bvh_file(bvh, folder / f"{person.name}.bvh")


def _order(joint: str) -> str:
    """The middle axis locks at a right angle, so it is one that the joint seldom turns so far about."""
    return "YZX" if joint.endswith(("pelvis", "hip", "knee", "ankle", "foot")) or "_" not in joint else "ZXY"


def _continuous_euler_rad(rotvecs: Array, order: str) -> Array:
    """Each rotation has two sets of angles, give or take whole turns. This takes the one nearer the set before."""
    first: Array = Rotation.from_rotvec(rotvecs).as_euler(order, suppress_warnings=True)
    second = np.pi + first * (1, -1, 1)
    swaps = np.cos(second[1:] - first[:-1]).sum(1) > np.cos(first[1:] - first[:-1]).sum(1)
    return np.unwrap(np.where(np.r_[0, np.cumsum(swaps)][:, None] % 2, second, first), axis=0)


def _skeleton(person: Performer) -> tuple[list[BvhNode], list[int]]:
    """The nodes depth first, and which joint each is, leaving out the end sites."""
    body = person.body
    nodes = []
    joints = []
    names = mixamo_names(body)
    offsets = offsets_m(body, person.betas).astype(float)
    vertices = body.rest_vertices(person.betas)
    centres = rest_joints_m(body, person.betas)

    def add(joint: int, parent: BvhJoint | None) -> BvhJoint:
        kind = BvhRoot if parent is None else BvhJoint
        node = kind(names[joint], offsets[joint], rot_channels=list(_order(body.joint_names[joint])), parent=parent)
        nodes.append(node)
        joints.append(joint)
        node.children = [add(child, node) for child in np.flatnonzero(body.parents == joint).tolist()]
        if not node.children:  # It ends as far beyond the middle of its flesh as it starts before it.
            weights = (body.skin_weights * (body.skin_joints == joint)).sum(1)
            tip = 2 * weights @ (vertices - centres[joint]) / max(weights.sum(), 1e-9)
            nodes.append(BvhEndSite(f"{names[joint]}End", tip.astype(float), node))
            node.children = nodes[-1:]
        return node

    add(0, None)
    return nodes, joints
