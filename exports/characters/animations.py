"""The animations in a character's file, as poses of our body."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.rotations import shortest_turn
from ...scene.skeleton import SIDES
from ..gltf import Document, Json
from .character import Character

MAX_S = 600

_LIMBS = {
    f"{side}_{joint}": (f"{side}_{end}", direction)
    for side, outward in zip(SIDES, (1, -1), strict=True)
    for joint, end, direction in (
        ("shoulder", "elbow", (outward, 0, 0)),
        ("elbow", "wrist", (outward, 0, 0)),
        ("hip", "knee", (0, -1, 0)),
        ("knee", "ankle", (0, -1, 0)),
    )
}
"""Where each limb's bone ends, and the way that it points in our body at rest."""


def animations(path: Path, joints: Sequence[str], rate_hz: float) -> Iterator[tuple[Array, Array]]:
    """For each: (frames, joints, 3, 3) orientations in a Y-up world, and the pelvis's places in lengths of a leg."""
    character = Character.read(path)
    upright = character.R_scene_upright
    rest = character.rest_joints
    leg = np.linalg.norm(rest["left_hip"] - rest["left_ankle"])
    try:
        nodes = [character.bones[joint] for joint in joints]
        R_rest_ours = np.array([_turns(character.T_scene_node[node]).T @ upright for node in nodes])
        for n, joint in enumerate(joints):
            if limb := _LIMBS.get(joint.replace("wrist", "elbow")):
                start = rest[joint.replace("wrist", "elbow")]
                R_rest_ours[n] @= shortest_turn(np.array(limb[1], float), rest[limb[0]] - start)
        for animation in character.document.animations:
            T_scene_node = _played(character, animation, rate_hz)
            orientations = upright.T @ _turns(np.stack([T_scene_node[node] for node in nodes], 1)) @ R_rest_ours
            yield orientations, T_scene_node[character.bones["pelvis"]][:, :3, 3] @ upright / leg
    except (LookupError, ValueError, TypeError) as error:
        raise LivemeshError(f"{path} lacks a bone of the spine, or has an animation that cannot be read") from error


def _played(character: Character, animation: Json, rate_hz: float) -> dict[int | None, Array]:
    """Each node's (frames, 4, 4) transforms. Keys are joined by straight lines, and a bone keeps its scale."""
    document = character.document
    keys = {
        (channel["target"]["node"], channel["target"]["path"]): _keys(
            document, animation["samplers"][channel["sampler"]]
        )
        for channel in animation["channels"]
    }
    times_s = np.arange(0, min(max(at_s[-1] for at_s, _ in keys.values()), MAX_S), 1 / rate_hz)
    T_scene_node: dict[int | None, Array] = {None: np.tile(np.eye(4), (len(times_s), 1, 1))}
    for node, parent in character.parents.items():
        T = np.linalg.inv(character.T_scene_node[parent]) @ character.T_scene_node[node] @ T_scene_node[None]
        if (node, "rotation") in keys:
            at_s, xyzw = keys[node, "rotation"]
            turns = Slerp(at_s, Rotation.from_quat(xyzw))(times_s.clip(at_s[0], at_s[-1]))
            T[:, :3, :3] = turns.as_matrix() * document.nodes[node].get("scale", 1)
        if (node, "translation") in keys:
            at_s, places = keys[node, "translation"]
            T[:, :3, 3] = make_interp_spline(at_s, places, k=1)(times_s.clip(at_s[0], at_s[-1]))
        T_scene_node[node] = T_scene_node[parent] @ T
    return T_scene_node


def _keys(document: Document, sampler: Json) -> tuple[Array, Array]:
    """Times and values, with the last held a moment longer so that there are at least two."""
    at_s = document.floats(sampler["input"])[:, 0].astype(float)
    values = document.floats(sampler["output"])
    values = values[1::3] if sampler.get("interpolation") == "CUBICSPLINE" else values
    return np.append(at_s, at_s[-1] + 1e-3), np.concatenate([values, values[-1:]])


def _turns(T: Array) -> Array:
    return np.asarray(T[..., :3, :3] / np.linalg.norm(T[..., :3, :3], axis=-2, keepdims=True))
