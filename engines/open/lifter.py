"""ExtraPose's lifter: 2D joints and their motion, intrinsics and bone lengths in, a 3D skeleton out."""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, sigmoid
from ...scene.errors import LivemeshError
from ...scene.skeleton import BONES, CONTACTS, KEYPOINT_HIPS, KEYPOINTS
from .. import catalog
from ..backends.interface import Backend, Graph
from ..store import ModelStore
from .view import View

POSITIONS = slice(3 * len(KEYPOINTS))
LOG_ERRORS = slice(POSITIONS.stop, POSITIONS.stop + len(KEYPOINTS))
CONTACT_LOGITS = slice(LOG_ERRORS.stop, LOG_ERRORS.stop + len(CONTACTS))
OUTPUTS = CONTACT_LOGITS.stop
"""The network's columns: the keypoints in the view's frame, their errors over `USUAL_ERROR_M`, and the contacts."""
USUAL_ERROR_M = 0.05

_BONE_GAIN = 10
_USUAL_BONE_M = 0.3
"""Bone lengths are scaled as the shipped weights were trained; a change needs new weights."""


class Lifted(NamedTuple):
    keypoints: Array
    """(n, 17, 3) metres from the hips' centre, along the camera's axes."""
    keypoint_sd_m: Array
    """(n, 17) how far each can be expected to lie from the truth, given the right bone lengths."""
    contact: Array
    """(n, 12) the chance that each of `skeleton.CONTACTS` rests on something."""


def lifter_input(view: View, bone_lengths_m: Array) -> Array:
    return np.column_stack([view.features, _BONE_GAIN * np.log(bone_lengths_m / _USUAL_BONE_M)]).astype(np.float32)


class Lifter:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        path = store.weights(catalog.LIFTER)
        self._network = backend.load(Graph(path, ("output",)))
        if path != catalog.LIFTER.path:
            (output,) = self._network(lifter_input(View.of_nobody(1), np.ones((1, len(BONES)))))
            if output.shape[1] != OUTPUTS:
                raise LivemeshError(
                    f"{path} was trained for an earlier version of livemesh; move it out of that folder, and "
                    "bring it up to date with `livemesh train lifter --people DIR --start FILE --out DIR`"
                )

    def __call__(self, view: View, bone_lengths_m: Array) -> Lifted:
        (output,) = self._network(lifter_input(view, bone_lengths_m))
        keypoints = output[:, POSITIONS].reshape(len(output), -1, 3) @ view.R_camera_view.mT
        return Lifted(
            keypoints - keypoints[:, KEYPOINT_HIPS].mean(1, keepdims=True),
            USUAL_ERROR_M * np.exp(output[:, LOG_ERRORS]),
            sigmoid(output[:, CONTACT_LOGITS]),
        )
