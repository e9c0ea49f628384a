"""Which way is up in a take, along the axes that the camera had at its start.

What a cue knows of the up vector u is a matrix M, for a cost u'Mu / 2. The best u is an eigenvector of their sum.
"""

from collections.abc import Sequence

import numpy as np

from ...engines.vision.lines import align
from ...scene.arrays import Array, unit
from ...scene.camera import Camera
from .lens import LensCues

MAX_UP_SD_RAD = 0.035
"""Lines that leave up less sure than this are not shown to the networks."""
AGREEMENT_RAD = 0.07
DOUBTED_ROLL_SD_RAD = 0.025
STANDING_SD_RAD = 0.07
"""How far from the vertical one person's mean standing posture seems to be."""
ROLL_SD_RAD = 0.15
PITCH_SD_RAD = 0.5
"""Cameras are roughly level."""

_LEVEL = np.diag([ROLL_SD_RAD**-2, 0, PITCH_SD_RAD**-2])


class LineGravity:
    """What the straight edges of a take's sampled pictures say."""

    def __init__(self) -> None:
        self._samples: list[tuple[LensCues, Array]] = []
        self._by_lens: dict[Camera, tuple[Array, Array]] = {}

    def add(self, cues: LensCues, R_start_camera: Array) -> None:
        self._samples.append((cues, R_start_camera))
        self._by_lens.clear()

    def information(self, camera: Camera) -> Array:
        return self._through(camera)[0]

    def up(self, camera: Camera) -> Array:
        """The up vector if the lines show it clearly, and otherwise zero. With no pictures, the camera is level."""
        return self._through(camera)[1] if self._samples else np.array([0.0, -1, 0])

    def _through(self, camera: Camera) -> tuple[Array, Array]:
        """Pictures of one scene repeat each other's errors, so those that agree are averaged."""
        if camera not in self._by_lens and self._samples:
            found = [(align(cues.segments, camera.resized(cues.size_px), np.ones(1)), R) for cues, R in self._samples]
            ups = np.array([R @ alignment.up_camera[0] for alignment, R in found])
            each = np.array([R @ alignment.up_information(0) @ R.T for alignment, R in found])
            agree = ups @ ups.T > np.cos(AGREEMENT_RAD)
            best = (agree @ np.trace(each, axis1=1, axis2=2)).argmax()
            information = each[agree[best]].sum(0) / len(each)
            is_clear = np.linalg.eigvalsh(information)[1] > MAX_UP_SD_RAD**-2
            self._by_lens[camera] = information, best_up(information, ups[best]) * is_clear
        return self._by_lens.get(camera, (np.zeros((3, 3)), np.zeros(3)))


def level_camera(R_start_camera: Array) -> tuple[Array, Array]:
    """The information in how cameras are usually held, and the mean direction of the picture's top."""
    sample = R_start_camera[:: 1 + len(R_start_camera) // 200]
    return (sample @ _LEVEL @ sample.mT).mean(0), unit(-sample[:, :, 1].mean(0))


def standing_information(directions: Sequence[Array]) -> Array:
    """From each person's direction while they stand. Errors of posture are largely shared, so many count as a few."""
    across = sum((np.eye(3) - np.outer(direction, direction) for direction in directions), np.zeros((3, 3)))
    return np.asarray(across / STANDING_SD_RAD**2 / max(len(directions), 1) ** 0.5)


def roll_information(lines: Array, roughly: Array) -> Array:
    """What is left of the `lines`' information if they may be wrong about the first camera's pitch."""
    across = np.cross(best_up(lines, roughly), (0, 0, 1))
    information = across @ lines @ across
    return np.asarray(np.outer(across, across) * information / (1 + information * DOUBTED_ROLL_SD_RAD**2))


def best_up(information: Array, roughly: Array) -> Array:
    up = np.linalg.eigh(information)[1][:, 0]
    return np.asarray(up if up @ roughly > 0 else -up)
