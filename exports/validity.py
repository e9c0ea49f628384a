"""How far a person's results can be trusted, and when."""

import numpy as np

from ..scene.arrays import Array
from ..scene.skeleton import KEYPOINTS, indices
from .anatomy import ANGLES

MIN_VALIDITY = 0.5
"""A confidence or a validity under this is doubtful."""
NOTICEABLE_S = 0.2
"""Doubt that is briefer than this goes unmarked, and so does a briefer return of trust."""
DOUBTFUL_SD_M = 0.15
"""A keypoint with this expected error has a validity of a half. It is over half the length of a forearm."""

_KEYPOINTS_OF = {
    "hip_rotation": ("hip", "knee", "ankle"),
    "hip": ("hip", "knee"),
    "knee": ("hip", "knee", "ankle"),
    "ankle": ("knee", "ankle"),
    "shoulder_rotation": ("shoulder", "elbow", "wrist"),
    "shoulder": ("shoulder", "elbow"),
    "elbow": ("shoulder", "elbow", "wrist"),
}
"""The keypoints that a limb's angle rests on: by its name, or else by its joint's."""


def keypoint_validity(rows: Array) -> Array:
    """(rows, 17) from 0 to 1: the least of the person's confidence, the keypoint's visibility and its precision."""
    sd_m = rows["keypoint_sd_m"] if "keypoint_sd_m" in (rows.dtype.names or ()) else 0.0
    precision = 1 / (1 + (sd_m / DOUBTFUL_SD_M) ** 4)
    return np.asarray(np.minimum(np.minimum(rows["visibility"], precision), rows["confidence"][:, None]), float)


def angle_validity(keypoints: Array) -> Array:
    """(rows, angles) for each of `ANGLES`, the least `keypoint_validity` of those that it rests on."""
    return np.column_stack([keypoints[:, _keypoints_of(angle)].min(1) for angle in ANGLES])


def _keypoints_of(angle: str) -> Array:
    side, _, name = angle.partition("_")
    if side == "trunk":
        return indices(KEYPOINTS, "shoulder", "hip")
    parts = _KEYPOINTS_OF.get(name) or _KEYPOINTS_OF[name.partition("_")[0]]
    return indices(KEYPOINTS, *(f"{side}_{part}" for part in parts))


def doubtful_spans_s(times_s: Array, validity: Array) -> list[tuple[float, float]]:
    """The first and last time of each noticeable stretch in which `validity`, or a confidence, is low."""
    doubtful_s = times_s[validity < MIN_VALIDITY]
    usual_step_s = np.median(np.diff(times_s)) if len(times_s) > 1 else 0.0
    stretches = np.split(doubtful_s, np.flatnonzero(np.diff(doubtful_s) > usual_step_s + NOTICEABLE_S) + 1)
    return [(float(one[0]), float(one[-1])) for one in stretches if len(one) * usual_step_s > NOTICEABLE_S - 1e-6]
