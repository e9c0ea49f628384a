"""Animating a character's own nodes. In a group, each person gets a copy of them, which shares the meshes."""

from copy import deepcopy

import numpy as np
from scipy.spatial.transform import Rotation

from ...scene.arrays import Array
from ...scene.skeleton import SIDES
from ..clip import Performer
from .character import Character
from .face import eye_turns
from .retarget import Retargeted

_STILL = 1e-5
"""A bone that moves in its parent by less than this share of a metre needs no keys for it."""


class Cast:
    def __init__(self, character: Character) -> None:
        self._character = character
        self._document = document = character.document
        self._lift_skinned_meshes()
        self._nodes = deepcopy(document.nodes)
        self._skins = deepcopy(document.json.get("skins", []))
        self._roots = list(document.roots)
        self._is_first = True

    def add(self, person: Performer, moved: Retargeted, keys: int, prefix: str) -> int:
        """Gives the new node that holds the person's character. `prefix` goes before the names of its nodes."""
        document = self._document
        first = self._copy()
        for n, node in enumerate(self._nodes):
            document.nodes[first + n]["name"] = prefix + node.get("name", f"node_{n}")
        skinned = [first + root for root in self._roots if "skin" in self._nodes[root]]
        document.roots.extend(skinned)
        self._move(moved, keys, first)
        if person.has_face:
            self._express(person.rows["expression"], keys, first)
        held = [first + root for root in self._roots if first + root not in skinned]
        return document.add_root(name=person.name, children=held)

    def _lift_skinned_meshes(self) -> None:
        """A skinned mesh follows its joints alone, so glTF wants it at the top of the scene, with no transform."""
        nodes = self._document.nodes
        for node, parent in self._character.parents.items():
            if "skin" in nodes[node] and "children" not in nodes[node]:
                for part in ("translation", "rotation", "scale"):
                    nodes[node].pop(part, None)
                if parent is not None:
                    self._document.roots.append(node)
                    nodes[parent]["children"].remove(node)
                    if not nodes[parent]["children"]:
                        del nodes[parent]["children"]

    def _copy(self) -> int:
        """The index of the first node of a character that is not yet in use, nor in the scene."""
        document = self._document
        if self._is_first:
            self._is_first = False
            document.roots.clear()
            return 0
        first = len(document.nodes)
        first_skin = len(document.json.get("skins", ()))
        for node in deepcopy(self._nodes):
            if "children" in node:
                node["children"] = [first + child for child in node["children"]]
            if "skin" in node:
                node["skin"] += first_skin
            document.add("nodes", node)
        for skin in self._skins:
            root = {"skeleton": first + skin["skeleton"]} if "skeleton" in skin else {}
            document.add("skins", skin | root | {"joints": [first + joint for joint in skin["joints"]]})
        return first

    def _move(self, moved: Retargeted, keys: int, first: int) -> None:
        """Other nodes follow the nearest bone above them. Rigify's limbs hang from such, so they need paths."""
        character = self._character
        rest = character.T_scene_node
        joints = {character.bones[joint]: joint for joint in moved.turns}

        def turn(node: int | None) -> Array:
            return np.eye(3) if node is None else moved.turns[joints[node]] @ character.R_scene_upright.T

        for node, joint in joints.items():
            leader = parent = character.parents[node]
            while leader is not None and leader not in joints:
                leader = character.parents[leader]
            self._turn(first, node, keys, turn(leader).mT @ turn(node))
            place = moved.places[joint]
            if leader is not None:
                place = np.vecmat(place - moved.places[joints[leader]], turn(leader)) + rest[leader][:3, 3]
            if abs(place - rest[node][:3, 3]).max() > _STILL * moved.scale:
                local = (place - rest[parent][:3, 3]) @ np.linalg.pinv(rest[parent][:3, :3]).T
                self._document.animate(first + node, "translation", keys, local)

    def _express(self, expression: Array, keys: int, first: int) -> None:
        character = self._character
        for node, weights in character.face.weights(expression).items():
            self._document.animate(first + node, "weights", keys, weights.ravel())
        R = character.R_scene_upright
        for side in SIDES:
            if character.face.gaze_share and (eye := character.bones.get(f"{side}_eye")) is not None:
                self._turn(first, eye, keys, R @ eye_turns(expression, character.face.gaze_share).as_matrix() @ R.T)

    def _turn(self, first: int, node: int, keys: int, turns: Array) -> None:
        """Turn a node from its rest pose, by (n, 3, 3) `turns` about the scene's axes as they are at rest."""
        left, _, right = np.linalg.svd(self._character.T_scene_node[self._character.parents[node]][:3, :3])
        axes = left @ right
        at_rest = Rotation.from_quat(self._nodes[node].get("rotation", (0, 0, 0, 1)))
        self._document.turn(first + node, keys, Rotation.from_matrix(axes.T @ turns @ axes) * at_rest)
