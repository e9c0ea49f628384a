"""ExtraPose's lifter: 2D joints, intrinsics and bone lengths in, a 3D skeleton out. The head has seen the first two."""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, sigmoid
from ...scene.rotations import columns_to_matrix
from ...scene.skeleton import (
    BODY_JOINTS,
    BONES,
    CONTACTS,
    KEYPOINT_HIPS,
    KEYPOINTS,
    LANDMARKS,
    MIRROR,
    mirror_order,
    mirrored,
    to_local,
)
from .. import catalog
from ..backends.interface import Backend
from ..store import ModelStore
from . import head, memory
from .trained import load_trained

INPUTS = head.FEATURES.stop - head.FEATURES.start + memory.RECALLED + len(BONES)
POSITIONS = slice(3 * len(KEYPOINTS))
AXES = slice(POSITIONS.stop, POSITIONS.stop + 6 * len(BODY_JOINTS))
LOG_ERRORS = slice(AXES.stop, AXES.stop + len(KEYPOINTS))
LOG_MISSES = slice(LOG_ERRORS.stop, LOG_ERRORS.stop + len(LANDMARKS))
CONTACT_LOGITS = slice(LOG_MISSES.stop, LOG_MISSES.stop + len(CONTACTS))
OUTPUTS = CONTACT_LOGITS.stop
"""The network's columns. Keypoints, and two axes of each joint, are in the view's frame; errors and misses are over
`USUAL_ERROR_M`."""
USUAL_ERROR_M = 0.05

_HELD_OUT_GAIN = 1.18
"""How much larger the errors are on held-out rendered clips than the network learns to expect in training."""
_BONE_GAIN = 10
_USUAL_BONE_M = 0.3
"""Bone lengths are scaled as the shipped weights were trained; a change needs new weights."""


class Lifted(NamedTuple):
    keypoints: Array
    """(n, 17, 3) metres from the hips' centre, along the camera's axes."""
    rotations: Array
    """(n, 22, 3, 3); the first is in the camera's frame."""
    keypoint_sd_m: Array
    """(n, 17) how far each keypoint can be expected to lie from the truth, given the right bone lengths."""
    ray_sd_m: Array
    """(n, 33) how far the ray of each landmark that was seen can be expected to pass from the true one."""
    contact: Array
    """(n, 12) the chance that each of `skeleton.CONTACTS` rests on something."""

    def averaged(self, in_mirror: "Lifted") -> "Lifted":
        """The mean of this and what was made of the same sightings' mirror images."""
        twin = Lifted(
            in_mirror.keypoints[:, mirror_order(KEYPOINTS)] @ MIRROR,
            mirrored(in_mirror.rotations),
            in_mirror.keypoint_sd_m[:, mirror_order(KEYPOINTS)],
            in_mirror.ray_sd_m[:, mirror_order(LANDMARKS)],
            in_mirror.contact[:, mirror_order(CONTACTS)],
        )
        mean = Lifted(*((one + other) / 2 for one, other in zip(self, twin, strict=True)))
        return mean._replace(rotations=columns_to_matrix(mean.rotations[..., 0], mean.rotations[..., 1]))


def bone_features(bone_lengths_m: Array) -> Array:
    return np.asarray(_BONE_GAIN * np.log(bone_lengths_m / _USUAL_BONE_M))


class Lifter:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        self._network = load_trained(backend, store, catalog.LIFTER, INPUTS, OUTPUTS)

    def __call__(self, glance: head.Glance, bone_lengths_m: Array, recalled: Array | None = None) -> Lifted:
        """`recalled` is from `memory`. Without it, each sighting is taken for a photograph."""
        if recalled is None:
            recalled = np.zeros((len(bone_lengths_m), memory.RECALLED))
        columns = glance.features, recalled, bone_features(bone_lengths_m)
        (output,) = self._network(np.concatenate(columns, 1, dtype=np.float32))
        R_camera_view = glance.R_camera_view
        keypoints = output[:, POSITIONS].reshape(len(output), -1, 3) @ R_camera_view.mT
        axes = output[:, AXES].reshape(len(output), -1, 2, 3).astype(float)
        return Lifted(
            keypoints - keypoints[:, KEYPOINT_HIPS].mean(1, keepdims=True),
            to_local(R_camera_view[:, None] @ columns_to_matrix(axes[:, :, 0], axes[:, :, 1])),
            _HELD_OUT_GAIN * USUAL_ERROR_M * np.exp(output[:, LOG_ERRORS]),
            USUAL_ERROR_M * np.exp(output[:, LOG_MISSES]),
            sigmoid(output[:, CONTACT_LOGITS]),
        )
