"""Limbs that are out of the picture rest, rather than following the networks' fancies."""

import numpy as np

from ...engines.open.view import Rays
from ...scene.arrays import Array
from ...scene.rotations import rotvec_to_matrix
from ...scene.skeleton import BODY_JOINTS, KEYPOINTS, LANDMARKS, indices

HANGING_RAD = 1.35
"""How far a resting arm is lowered from the T-pose."""
RELAXED_ELBOW_RAD = 0.25


def _by_limb(names: tuple[str, ...], leg: tuple[str, ...], arm: tuple[str, ...]) -> Array:
    """(4, parts): the left and right leg, then the arms."""
    return np.vstack([indices(names, *parts).reshape(-1, 2).T for parts in (leg, arm)])


_LANDMARKS = _by_limb(LANDMARKS, ("knee", "ankle", "toe"), ("elbow", "wrist", "index"))
_KEYPOINTS = _by_limb(KEYPOINTS, ("knee", "ankle"), ("elbow", "wrist"))
_JOINTS = _by_limb(BODY_JOINTS, ("hip", "knee", "ankle", "foot"), ("collar", "shoulder", "elbow", "wrist"))
_SHOULDERS = indices(LANDMARKS, "shoulder")
_REST_RAD = np.zeros((*_JOINTS.shape, 3))
_REST_RAD[2:, 1, 2] = -HANGING_RAD, HANGING_RAD
_REST_RAD[2:, 2, 1] = -RELAXED_ELBOW_RAD, RELAXED_ELBOW_RAD


def unseen_limbs(rays: Rays) -> Array:
    """(n, 4). An arm that has left the picture upwards is plainly not hanging."""
    unseen = ~np.asarray(rays.inside[:, _LANDMARKS].any(2))
    unseen[:, 2:] &= rays.xy[:, _LANDMARKS[2:, 0], 1] > rays.xy[:, _SHOULDERS, 1]
    return unseen


def rest(rotations: Array, unseen: Array) -> None:
    """Straighten those legs and lower those arms, in place."""
    if unseen.any():
        rotations[:, _JOINTS] = np.where(
            unseen[..., None, None, None], rotvec_to_matrix(_REST_RAD), rotations[:, _JOINTS]
        )


def are_keypoints_free(unseen: Array) -> Array:
    """(n, 17) False for those on a resting limb."""
    free = np.ones((len(unseen), len(KEYPOINTS)), bool)
    free[:, _KEYPOINTS] = ~unseen[..., None]
    return free
