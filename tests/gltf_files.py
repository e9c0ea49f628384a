"""Reading glTF files back with other people's code: pygltflib, and Khronos's validator."""

import json
import os
import shutil
import subprocess

import numpy as np
import pygltflib
import pytest
from scipy.spatial.transform import Rotation

from .conftest import ROOT


def validator_complaints(*paths):
    """The errors and warnings for each file."""
    modules = ROOT / ".venv/node/node_modules"
    if not (shutil.which("node") and (modules / "gltf-validator").is_dir()):
        pytest.skip("needs Node.js and Khronos's validator; run `make .venv/node/ready`")
    command = ["node", ROOT / "tests/validate_gltf.js", *paths]
    reports = json.loads(subprocess.check_output(command, env=os.environ | {"NODE_PATH": str(modules)}))
    return [[message for message in report["messages"] if message["severity"] < 2] for report in reports]


class Played:
    """A GLB's nodes at a time that has keys, as the specification defines them."""

    def __init__(self, path, time_s):
        self.file = pygltflib.GLTF2.load_binary(path)
        self.go_to(time_s)

    def go_to(self, time_s):
        file = self.file
        self.states = [{"translation": n.translation, "rotation": n.rotation, "scale": n.scale} for n in file.nodes]
        for channel in file.animations[0].channels:
            sampler = file.animations[0].samplers[channel.sampler]
            times_s = self.array(sampler.input)[:, 0]
            key = max(np.searchsorted(times_s, time_s + 1e-4) - 1, 0)
            values = self.array(sampler.output).reshape(len(times_s), -1)
            self.states[channel.target.node][channel.target.path] = values[key].tolist()
        self.world = {}
        waiting = [(node, np.eye(4)) for node in file.scenes[0].nodes]
        for node, parent in waiting:
            local, state = np.eye(4), self.states[node]
            local[:3, :3] = Rotation.from_quat(state["rotation"] or [0, 0, 0, 1]).as_matrix() * (state["scale"] or 1)
            local[:3, 3] = state["translation"] or 0
            self.world[node] = parent @ local
            waiting += [(child, self.world[node]) for child in file.nodes[node].children]
        return self

    def array(self, index):
        accessor = self.file.accessors[index]
        kind = {5126: "f4", 5121: "u1"}[accessor.componentType]
        if not (sparse := accessor.sparse):
            return np.frombuffer(self.view(accessor.bufferView), kind).reshape(accessor.count, -1)
        values = np.zeros((accessor.count, 3))
        rows = np.frombuffer(self.view(sparse.indices.bufferView), "u4")
        values[rows] = np.frombuffer(self.view(sparse.values.bufferView), kind).reshape(-1, 3)
        return values

    def view(self, index):
        view = self.file.bufferViews[index]
        return self.file.binary_blob()[view.byteOffset : view.byteOffset + view.byteLength]

    def vertices(self, n):
        skin, primitive = self.file.skins[n], self.file.meshes[n].primitives[0]
        mesh = primitive.attributes
        (state,) = (state for state, node in zip(self.states, self.file.nodes, strict=True) if node.mesh == n)
        morphs = zip(state.get("weights", ()), primitive.targets, strict=True)
        rest = self.array(mesh.POSITION) + sum(weight * self.array(target["POSITION"]) for weight, target in morphs)
        bones = (
            np.array([self.world[j] for j in skin.joints]) @ self.array(skin.inverseBindMatrices).reshape(-1, 4, 4).mT
        )
        blended = np.einsum("vs,vsij->vij", self.array(mesh.WEIGHTS_0), bones[self.array(mesh.JOINTS_0)])
        return np.einsum("vij,vj->vi", blended[:, :3, :3], rest) + blended[:, :3, 3]
