"""ExtraPose's lifter: 2D joints and their motion, intrinsics and bone lengths in, a 3D skeleton out."""

import numpy as np

from ...scene.arrays import Array
from ...scene.skeleton import KEYPOINT_HIPS
from .. import catalog
from ..backends.interface import Backend, Graph
from ..store import ModelStore
from .view import View

_BONE_GAIN = 10
_USUAL_BONE_M = 0.3
"""Bone lengths are scaled as the shipped weights were trained; a change needs new weights."""


def lifter_input(view: View, bone_lengths_m: Array) -> Array:
    return np.column_stack([view.features, _BONE_GAIN * np.log(bone_lengths_m / _USUAL_BONE_M)]).astype(np.float32)


class Lifter:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        self._network = backend.load(Graph(store.weights(catalog.LIFTER), ("output",)))

    def __call__(self, view: View, bone_lengths_m: Array) -> Array:
        """(n, 17, 3) keypoints in metres from the hips' centre, along the camera's axes."""
        (keypoints_view,) = self._network(lifter_input(view, bone_lengths_m))
        keypoints = keypoints_view.reshape(len(bone_lengths_m), -1, 3) @ view.R_camera_view.mT
        return np.asarray(keypoints - keypoints[:, KEYPOINT_HIPS].mean(1, keepdims=True))
