"""A character's expressions: morph targets with ARKit's names, and VRM's presets for blinks, vowels and gaze."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ...scene.arrays import Array
from ...scene.face.expressions import EXPRESSIONS, FULL_GAZE_RAD, gaze, pair
from ..gltf import Json

VRM_0_NAMES = {
    **{"aa": "A", "ih": "I", "ou": "U", "ee": "E", "oh": "O", "blinkLeft": "Blink_L", "blinkRight": "Blink_R"},
    **{"lookLeft": "LookLeft", "lookRight": "LookRight", "lookDown": "LookDown", "lookUp": "LookUp"},
}
"""The presets that we drive, by their names in VRM 1.0 and in VRM 0.x."""
VOWELS = "aa", "ih", "ou", "ee", "oh"
LOOKS = "lookLeft", "lookRight", "lookDown", "lookUp"
VRM_GAZE_SHARE = 1 / 3
"""A VRM's eye bones lie deep in its head, and by default turn by at most 10 degrees."""

_FULL_VOWEL_JAW = 0.6
"""The weight of `jawOpen` at which a vowel is fully shown."""
_FINER = {
    "eyeBlinkLeft": ("blink", "blinkLeft", "blinkRight"),
    "blinkLeft": ("blink",),
    "jawOpen": VOWELS,
    "eyeLookUpLeft": LOOKS,
}
"""A character that has one of these does without the presets that would move the same part a second time."""


class Bind(NamedTuple):
    """One morph target that a shape or a preset moves."""

    name: str
    node: int
    target: int
    weight: float


class Face(NamedTuple):
    binds: list[Bind]
    rest_weights: dict[int, Array]
    """The weights of all the morph targets of each node that is bound."""
    gaze_share: float
    """How far its eye bones turn, over how far a person's eyes do."""

    def weights(self, expression: Array) -> dict[int, Array]:
        """(n, 52) to each bound node's (n, targets)."""
        values = dict(zip(EXPRESSIONS, expression.T, strict=True)) | presets(expression)
        values["blink"] = np.minimum(values["blinkLeft"], values["blinkRight"])
        weights = {node: np.tile(rest, (len(expression), 1)) for node, rest in self.rest_weights.items()}
        for name, node, target, weight in self.binds:
            weights[node][:, target] = (weights[node][:, target] + weight * values[name]).clip(max=1)
        return weights


def presets(expression: Array) -> dict[str, Array]:
    """(..., 52) to the weight of each of `VRM_0_NAMES`. The vowels add up to at most 1."""
    weight = dict(zip(EXPRESSIONS, np.moveaxis(expression, -1, 0), strict=True))
    opened = (weight["jawOpen"] / _FULL_VOWEL_JAW).clip(max=1)
    rounded = np.maximum(weight["mouthFunnel"], weight["mouthPucker"])
    stretch, smile = (expression[..., pair(shape)].mean(-1) for shape in ("mouthStretch", "mouthSmile"))
    wide = np.maximum(stretch, smile)
    left, down = np.moveaxis(gaze(expression), -1, 0)
    return {
        "aa": opened * (1 - rounded) * (1 - wide),
        "ee": opened * (1 - rounded) * wide,
        "oh": opened * rounded,
        "ih": (1 - opened) * (1 - rounded) * stretch,
        "ou": (1 - opened) * rounded,
        "blinkLeft": weight["eyeBlinkLeft"],
        "blinkRight": weight["eyeBlinkRight"],
        **{name: np.maximum(value, 0) for name, value in zip(LOOKS, (left, -left, down, -down), strict=True)},
    }


def eye_turns(expression: Array, share: float = 1.0) -> Rotation:
    """(..., 52) to the turn of both eyes in the head."""
    return Rotation.from_euler("YX", share * FULL_GAZE_RAD * gaze(expression))


def face_of(contents: Json, nodes: Iterable[int]) -> Face:
    """The face of the character whose scene has these nodes."""
    meshes = {n: contents["meshes"][contents["nodes"][n]["mesh"]] for n in nodes if "mesh" in contents["nodes"][n]}
    rest_weights = {}
    named = []
    for node, mesh in meshes.items():
        first = mesh["primitives"][0]
        count = len(first.get("targets", ()))
        rest_weights[node] = np.zeros(count) + contents["nodes"][node].get("weights", mesh.get("weights", 0))
        names = (mesh.get("extras") or first.get("extras") or {}).get("targetNames", ())
        named += [Bind(name, node, target, 1.0) for target, name in enumerate(names)]
    binds = _known(_vrm_binds(contents, meshes), (*EXPRESSIONS, *VRM_0_NAMES, "blink"))
    taken = {bind.name for bind in binds}
    binds += [bind for bind in _known(named, EXPRESSIONS) if bind.name not in taken]
    binds = [bind for bind in binds if bind.target in range(len(rest_weights.get(bind.node, ())))]
    bound = {bind.name for bind in binds}
    binds = [bind for bind in binds if not any(bind.name in _FINER[name] for name in bound & _FINER.keys())]
    is_vrm = not {"VRM", "VRMC_vrm"}.isdisjoint(contents.get("extensions", {}))
    gaze_share = 0.0 if bound & {"eyeLookUpLeft", "lookUp"} else VRM_GAZE_SHARE if is_vrm else 1.0
    return Face(binds, {bind.node: rest_weights[bind.node] for bind in binds}, gaze_share)


def _vrm_binds(contents: Json, nodes: Iterable[int]) -> Iterator[Bind]:
    extensions = contents.get("extensions", {})
    expressions = extensions.get("VRMC_vrm", {}).get("expressions", {})
    for name, expression in (expressions.get("custom", {}) | expressions.get("preset", {})).items():
        for bind in expression.get("morphTargetBinds", ()):
            yield Bind(name, bind["node"], bind["index"], float(bind["weight"]))
    new_names = {old.lower(): new for new, old in VRM_0_NAMES.items()} | {"blink": "blink"}
    for group in extensions.get("VRM", {}).get("blendShapeMaster", {}).get("blendShapeGroups", ()):
        name = new_names.get(group.get("presetName"), group.get("name", ""))
        for bind in group.get("binds", ()):
            showing = (node for node in nodes if contents["nodes"][node]["mesh"] == bind["mesh"])
            yield from (Bind(name, node, bind["index"], bind["weight"] / 100) for node in showing)


def _known(binds: Iterable[Bind], names: Iterable[str]) -> list[Bind]:
    """Those that have one of the names, in any case, with any prefix that ends in a dot, or with `_L` for `Left`."""
    spellings = {
        spelling.lower(): name for name in names for spelling in (name, re.sub("(L)eft|(R)ight", r"_\1\2", name))
    }
    plain = ((bind, bind.name.rpartition(".")[2].lower()) for bind in binds)
    return [bind._replace(name=spellings[name]) for bind, name in plain if name in spellings]
