"""Limbs that are out of the picture rest, rather than following the networks' fancies."""

import numpy as np

from ...engines.open.view import Rays
from ...scene.arrays import Array
from ...scene.rotations import rotvec_to_matrix
from ...scene.skeleton import BODY_JOINTS, KEYPOINTS, LANDMARKS, indices
from .series import median_nearby

HANGING_RAD = 1.35
"""How far a resting arm is lowered from the T-pose."""
RELAXED_ELBOW_RAD = 0.25
CLEAR_CONFIDENCE = 0.8
CLEAR_SIGHTINGS = 14
MAX_HEAD_MOVE = 5.0
MIN_HEAD_SIZE = 0.6
"""In units of the spread of the face's landmarks, which is about 5 cm."""


def _by_limb(names: tuple[str, ...], leg: tuple[str, ...], arm: tuple[str, ...]) -> Array:
    """(4, parts): the left and right leg, then the arms."""
    return np.vstack([indices(names, *parts).reshape(-1, 2).T for parts in (leg, arm)])


_LANDMARKS = _by_limb(LANDMARKS, ("knee", "ankle", "toe"), ("elbow", "wrist", "index"))
_KEYPOINTS = _by_limb(KEYPOINTS, ("knee", "ankle"), ("elbow", "wrist"))
_JOINTS = _by_limb(BODY_JOINTS, ("hip", "knee", "ankle", "foot"), ("collar", "shoulder", "elbow", "wrist"))
_SHOULDERS = indices(LANDMARKS, "shoulder")
_HIPS = indices(LANDMARKS, "hip")
_FACE = slice(_SHOULDERS[0])
_IS_BELOW_WAIST = np.arange(len(LANDMARKS)) >= _HIPS[0]
_REST_RAD = np.zeros((*_JOINTS.shape, 3))
_REST_RAD[2:, 1, 2] = -HANGING_RAD, HANGING_RAD
_REST_RAD[2:, 2, 1] = -RELAXED_ELBOW_RAD, RELAXED_ELBOW_RAD


def without_imagined_legs(rays: Rays, confidence: Array) -> Rays:
    """One person's sightings. The network sometimes squeezes a whole body into a close-up, and is then doubtful.

    If the nearest clear sightings have the hips out of the picture, and the head as large and in about the same place,
    they are still out of it.
    """
    clear = np.flatnonzero(confidence > CLEAR_CONFIDENCE)
    if not len(clear):
        return rays
    places = np.searchsorted((clear[1:] + clear[:-1]) / 2, np.arange(len(confidence)))
    nearest = clear[places]
    centres = rays.xy[:, _FACE].mean(1)
    sizes = np.sqrt(rays.xy[:, _FACE].var(1).sum(1)) + 1e-9
    has_stayed = np.linalg.norm(centres - centres[nearest], axis=1) < MAX_HEAD_MOVE * sizes[nearest]
    has_stayed &= sizes > MIN_HEAD_SIZE * sizes[nearest]
    usually_inside = median_nearby(rays.inside[clear], np.arange(len(clear)), CLEAR_SIGHTINGS)[places]
    is_close_up = ~usually_inside[:, _HIPS].all(1) & (confidence <= CLEAR_CONFIDENCE)
    is_imagined = np.outer(has_stayed & is_close_up, _IS_BELOW_WAIST) & ~usually_inside
    return rays._replace(inside=rays.inside & ~is_imagined, visibility=rays.visibility * ~is_imagined)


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
