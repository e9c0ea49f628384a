"""VRM Animation 1.0: one person a file, for any VRM to play."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...scene.arrays import Array
from ...scene.face.expressions import EXPRESSIONS
from ..characters.face import LOOKS, eye_turns, presets
from ..clip import Clip, Performer
from ..gltf import Document, Json
from ..humanoid import Humanoid, standing_hips_m, vrm_names

EXTENSION = "VRMC_vrm_animation"


def write_vrma(clip: Clip, folder: Path) -> None:
    for person in clip.people():
        document = Document()
        keys = document.keys(person.rows["time_s"] - person.rows["time_s"][0])
        extension = {"specVersion": "1.0", "humanoid": {"humanBones": _add_bones(document, person, keys)}}
        if person.has_face:
            extension |= _add_face(document, person.rows["expression"], keys)
        document.json |= {"extensionsUsed": [EXTENSION], "extensions": {EXTENSION: extension}}
        document.save(folder / f"{person.name}.vrma")


def _add_bones(document: Document, person: Performer, keys: int) -> Json:
    """Players put the animation where the avatar stands, so it starts on the origin."""
    body = person.body
    humanoid = Humanoid.of(body, person.betas)
    offsets_m = humanoid.offsets_m.copy()
    offsets_m[0, 1] = standing_hips_m(body, person.betas)
    names = vrm_names(body)
    bones = document.add_skeleton(names, body.parents, offsets_m)
    document.roots.append(bones[0])
    document.animate(bones[0], "translation", keys, person.pelvis_m - person.pelvis_m[0] * (1, 0, 1))
    for bone, rotations in zip(bones, humanoid.rotations(person.rows["pose"]).swapaxes(0, 1), strict=True):
        document.turn(bone, keys, Rotation.from_matrix(rotations))
    return {name: {"node": bone} for name, bone in zip(names, bones, strict=True)}


def _add_face(document: Document, expression: Array, keys: int) -> Json:
    def node(name: str, weights: Array) -> Json:
        """An expression's weight is the X of a node's translation."""
        index = document.add_root(name=name)
        document.animate(index, "translation", keys, np.outer(weights, (1, 0, 0)))
        return {"node": index}

    eyes = document.add_root(name="lookAt")
    document.turn(eyes, keys, eye_turns(expression))
    preset = {name: node(name, weights) for name, weights in presets(expression).items() if name not in LOOKS}
    custom = {name: node(name, weights) for name, weights in zip(EXPRESSIONS, expression.T, strict=True)}
    return {"expressions": {"preset": preset, "custom": custom}, "lookAt": {"node": eyes}}
