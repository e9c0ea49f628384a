"""From a face's landmarks to the turn of its head and its expression, by a regressor fitted to rendered faces.

It knows nothing of whose face it is, so its readings are offset by their features: narrow eyes read as half closed.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array
from ...scene.face.expressions import pair
from ...scene.files import atomic_path
from ...scene.rotations import nearest_rotation
from .face_landmarker import IRIS, LID_CORNERS, LOWER_LID, UPPER_LID

RIGID = [10, 151, 168, 6, 197, 195, 5, 4, 33, 133, 362, 263, 127, 356, 234, 454, 67, 297, 21, 251]
"""The landmarks that expressions hardly move: on the forehead, the temples, the nose and the corners of the eyes."""

_MOUTH = [
    *(61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291, 409, 270, 269, 267, 0, 37, 39, 40, 185),
    *(78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308, 415, 310, 311, 312, 13, 82, 81, 80, 191),
    *(152, 148, 377, 199, 98, 327),
]
"""Around the outside of the lips and their inside, and then on the chin and beside the nose."""
_INNER_LIPS = np.array([[82, 13, 312], [87, 14, 317]])
_BROWS = [70, 63, 105, 66, 107, 46, 53, 52, 65, 55, 300, 293, 334, 296, 336, 276, 283, 282, 295, 285]


class Measures(NamedTuple):
    """What is read from landmarks, by group, in metres on a face of the usual size."""

    mouth: Array
    lips: Array
    """The gap between them, which alone tells the jaw: the chin's landmarks wander as the head turns."""
    brows: Array
    left_lids: Array
    right_lids: Array
    irises: Array


class ExpressionRegressor(NamedTuple):
    rigid_m: Array
    """(rigid, 3) those landmarks on the mean face, about their middle, in the axes of a body at rest."""
    weights: Array
    """(measures + 1, 52) the last row is the constant."""

    @classmethod
    def load(cls, path: Path) -> "ExpressionRegressor":
        with np.load(path) as stored:
            return cls(**stored)

    def save(self, path: Path) -> None:
        with atomic_path(path) as partial:
            np.savez_compressed(partial, **self._asdict())

    def __call__(self, points_px: Array, eyes_px: Array) -> tuple[Array, Array]:
        """The head's turn as seen along the line of sight to it, and readings for `from_readings`."""
        R_view_head, measures = measured(points_px, eyes_px, self.rigid_m)
        return R_view_head, np.concatenate([*measures, [1]]) @ self.weights


def measured(points_px: Array, eyes_px: Array, rigid_m: Array) -> tuple[Array, Measures]:
    """The similarity that best lays the mean face on (468, 3) landmarks, and their measures with it undone."""
    centred_px = points_px - points_px[RIGID].mean(0)
    covariance = centred_px[RIGID].T @ rigid_m
    R_view_head = nearest_rotation(covariance)
    m_per_px = (rigid_m**2).sum() / (covariance * R_view_head).sum()
    frontal_m = m_per_px * centred_px @ R_view_head[:, :2]
    eyes_m = m_per_px * eyes_px @ R_view_head[:2, :2]
    gaps_m = (eyes_m[:, UPPER_LID, 1] - eyes_m[:, LOWER_LID, 1]).mean(1, keepdims=True)
    irises_m = (eyes_m[:, IRIS] - eyes_m[:, LID_CORNERS].mean(1)).mean(0)
    sight_m = 0.01 * R_view_head[2, :2]  # What stands out from the face seems to shift as it turns.
    groups = frontal_m[_MOUTH].ravel(), frontal_m[_BROWS, 1], irises_m
    mouth, brows, irises = (np.concatenate([group, sight_m]) for group in groups)
    upper_m, lower_m = frontal_m[_INNER_LIPS, 1]
    return R_view_head, Measures(mouth, upper_m - lower_m, brows, gaps_m[0], gaps_m[1], irises)


_OPPOSITES = np.array(
    [
        [*pair("eyeBlink"), *pair("eyeLookOut"), *pair("eyeLookDown")],
        [*pair("eyeWide"), *pair("eyeLookIn"), *pair("eyeLookUp")],
    ]
)


def to_readings(expression: Array) -> Array:
    """Readings have a sign: one for `eyeBlink`, `eyeLookOut` or `eyeLookDown` is below 0 for its opposite."""
    readings = expression.copy()
    readings[..., _OPPOSITES[0]] -= expression[..., _OPPOSITES[1]]
    readings[..., _OPPOSITES[1]] = 0
    return readings


def from_readings(readings: Array) -> Array:
    """(..., 52) the inverse of `to_readings`, with every weight from 0 to 1."""
    expression = readings.copy()
    expression[..., _OPPOSITES[1]] = -readings[..., _OPPOSITES[0]]
    return expression.clip(0, 1)


def group_of(name: str) -> str:
    """The field of `Measures` that one of `EXPRESSIONS` is read from."""
    if name.startswith("eyeBlink"):
        return f"{name.removeprefix('eyeBlink').lower()}_lids"
    groups = {"eye": "irises", "brow": "brows", "jawOpen": "lips"}
    return next((group for start, group in groups.items() if name.startswith(start)), "mouth")
