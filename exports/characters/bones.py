"""A character's node for each of our joints: by VRM's map, or by Mixamo's, Unreal's or Rigify's names."""

import re
from collections.abc import Mapping

from ...scene.skeleton import FINGERS, SIDES
from ..gltf import Json

REQUIRED = {
    "pelvis": "hips",
    "head": "head",
    **{
        f"{side}_{joint}": f"{side} {words}"
        for side in SIDES
        for joint, words in zip(
            ("shoulder", "elbow", "wrist", "hip", "knee", "ankle"),
            ("upper arm", "lower arm", "hand", "upper leg", "lower leg", "foot"),
            strict=True,
        )
    },
}
"""The joints that a humanoid must have, and what a message calls them."""

_CENTRAL = {"hips": "pelvis", "pelvis": "pelvis", "neck": "neck", "neck1": "neck", "head": "head"}
_RIGIFY_SPINE = {"spine": "pelvis", "spine4": "neck", "spine6": "head"}
"""Rigify numbers one chain from the hips to the head."""
_SIDED = {
    "hip": ("upleg", "upperleg", "thigh"),
    "knee": ("leg", "lowerleg", "calf", "shin"),
    "ankle": ("foot",),
    "foot": ("toebase", "toes", "toe", "ball"),
    "collar": ("shoulder", "clavicle"),
    "shoulder": ("arm", "upperarm"),
    "elbow": ("forearm", "lowerarm"),
    "wrist": ("hand",),
    "eye": ("eye",),
    **{
        f"{finger}{n}": (f"hand{finger}{n}", f"{finger}{n}", f"f{finger}{n}", finger.replace("pinky", "little") + bone)
        for finger in FINGERS
        for n, bone in enumerate(("proximal", "intermediate", "distal"), 1)
    },
}
_JOINTS_BY_NAME = _CENTRAL | {
    spelling: f"{side}_{joint}"
    for side in SIDES
    for joint, names in _SIDED.items()
    for name in names
    for spelling in (side + name, name + side[0])
}
_VRM_1_THUMB = {"ThumbProximal": "ThumbIntermediate", "ThumbMetacarpal": "ThumbProximal"}
"""VRM 1.0's names for what VRM 0.x and Unity name otherwise."""


def humanoid_nodes(contents: Json, parents: Mapping[int, int | None]) -> dict[str, int]:
    """The node for each joint that the character has, and for `left_eye` and `right_eye`.

    `parents` has every node of the scene, from the top down.
    """
    named = _vrm_bones(contents) or _named_bones(contents, parents)
    names = {_plain(name) for name, _ in named}
    joints_by_name = _JOINTS_BY_NAME | (_RIGIFY_SPINE if "spine6" in names and "head" not in names else {})
    nodes: dict[str, int] = {}
    for ending in ("$", r"_\d+$"):  # Some sites number every node of the files that they serve.
        for name, node in named:
            joint = joints_by_name.get(_plain(re.sub(ending, "", name)))
            if joint and node in parents and node not in nodes.values():
                nodes.setdefault(joint, node)
    return nodes | _spine(nodes, parents)


def _vrm_bones(contents: Json) -> list[tuple[str, int]]:
    extensions = contents.get("extensions", {})
    if "VRMC_vrm" not in extensions:
        bones = extensions.get("VRM", {}).get("humanoid", {}).get("humanBones", ())
        return [(bone["bone"], bone["node"]) for bone in bones]
    bones = extensions["VRMC_vrm"]["humanoid"]["humanBones"]
    thumbs = {side + new: side + old for side in SIDES for new, old in _VRM_1_THUMB.items()}
    return [(thumbs.get(name, name), bone["node"]) for name, bone in bones.items()]


def _named_bones(contents: Json, parents: Mapping[int, int | None]) -> list[tuple[str, int]]:
    """A skin's joints come first, and meshes last. Of a Rigify rig, only the bones that deform it count."""
    nodes = contents["nodes"]
    skinning = {joint for skin in contents.get("skins", ()) for joint in skin["joints"]}
    order = sorted(parents, key=lambda node: (node not in skinning, "mesh" in nodes[node]))
    named = [(nodes[node].get("name", ""), node) for node in order]
    return [(name, node) for name, node in named if name.startswith("DEF-")] or named


def _plain(name: str) -> str:
    """In lower case, with no namespace, rig's prefix, punctuation or leading zeros."""
    bare = re.sub(r"^(.*[:|]|mixamorig\d*|def-)", "", name.lower())
    return re.sub(r"[^a-z0-9]|(?<!\d)0+(?=\d)", "", bare)


def _spine(nodes: Mapping[str, int], parents: Mapping[int, int | None]) -> dict[str, int]:
    """Spines have from one to five bones, so they are told by their place. The top one always takes our top one's."""
    chain: list[int] = []
    node = parents[nodes.get("neck", nodes["head"])] if "head" in nodes else None
    while node is not None and node != nodes.get("pelvis"):
        chain.append(node)
        node = parents[node]
    if node is None or not chain:
        return {}
    by_node = {chain[len(chain) // 2]: "spine2", chain[-1]: "spine1"} | {chain[0]: "spine3"}
    return {joint: node for node, joint in by_node.items()}
