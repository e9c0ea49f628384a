"""A rigged character, read and checked: its document, its rest pose, and which nodes are its bones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...scene.arrays import Array, unit
from ...scene.errors import LivemeshError
from ...scene.skeleton import SIDES
from ..gltf import Document, Json
from .bones import REQUIRED, humanoid_nodes
from .face import Face, face_of

MAX_NODES = 20_000


@dataclass(frozen=True, eq=False)
class Character:
    document: Document
    parents: dict[int, int | None]
    """Every node of the scene, from the top down."""
    T_scene_node: dict[int | None, Array]
    """Each node's rest transform, which may scale. `None` is the scene itself."""
    bones: dict[str, int]
    """The node for each of our joints that it has."""
    R_scene_upright: Array
    """From the frame in which it stands as our bodies do: Y up, facing +Z."""
    face: Face

    @classmethod
    def read(cls, path: Path) -> "Character":
        try:
            document = Document.read(path)
            if len(document.nodes) > MAX_NODES:
                raise LivemeshError(f"{path} has {len(document.nodes)} nodes; a character may have {MAX_NODES}")
            parents, T_scene_node = _rest_pose(document)
            bones = humanoid_nodes(document.json, parents)
            if missing := [words for joint, words in REQUIRED.items() if joint not in bones]:
                raise LivemeshError(
                    f"{path} has no humanoid: it lacks bones for the {', '.join(missing)}; "
                    "use VRM's map, or Mixamo's, Unreal's or Rigify's names"
                )
            places = {joint: T_scene_node[node][:3, 3] for joint, node in bones.items()}
            return cls(document, parents, T_scene_node, bones, _facing(places), face_of(document.json, parents))
        except (LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
            raise LivemeshError(f"{path} is not a GLB, glTF or VRM file, or is damaged") from error

    @property
    def rest_joints(self) -> dict[str, Array]:
        """Where its bones start, in the upright frame and its own units."""
        return {joint: self.T_scene_node[node][:3, 3] @ self.R_scene_upright for joint, node in self.bones.items()}


def _rest_pose(document: Document) -> tuple[dict[int, int | None], dict[int | None, Array]]:
    parents: dict[int, int | None] = {}
    T_scene_node: dict[int | None, Array] = {None: np.eye(4)}
    waiting: list[tuple[int, int | None]] = [(root, None) for root in document.roots]
    for node, parent in waiting:
        if node in parents or node < 0:
            raise ValueError("the nodes are not a tree")
        parents[node] = parent
        T_scene_node[node] = T_scene_node[parent] @ _local_transform(document.nodes[node])
        waiting += [(child, node) for child in document.nodes[node].get("children", ())]
    if not np.isfinite(list(T_scene_node.values())).all():
        raise ValueError("a transform is not a number")
    return parents, T_scene_node


def _local_transform(node: Json) -> Array:
    """A node's matrix is first replaced by its parts, since only those may be animated."""
    if "matrix" in node:
        T = np.reshape(node.pop("matrix"), (4, 4)).T
        scale = np.copysign(np.linalg.norm(T[:3, :3], axis=0), np.linalg.det(T[:3, :3]))
        xyzw = Rotation.from_matrix(T[:3, :3] / scale if scale.all() else np.eye(3)).as_quat()
        node |= {"translation": T[:3, 3].tolist(), "rotation": xyzw.tolist(), "scale": scale.tolist()}
    T = np.eye(4)
    T[:3, :3] = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix() * node.get("scale", 1)
    T[:3, 3] = node.get("translation", 0)
    return T


def _facing(places: dict[str, Array]) -> Array:
    """Up is the axis of the scene that the character stands most nearly along. VRM 0.x faces -Z, and others +Z."""
    rise = places["head"] - places["left_ankle"] / 2 - places["right_ankle"] / 2
    up = np.sign(rise) * (np.arange(3) == abs(rise).argmax())
    left, right = (places[f"{side}_hip"] + places[f"{side}_shoulder"] for side in SIDES)
    forward = unit(np.cross(left - right, up))
    if not forward.any() or np.array_equal(places["left_hip"], places["left_ankle"]):
        raise ValueError("the bones have no length")
    return np.column_stack([np.cross(up, forward), up, forward])
