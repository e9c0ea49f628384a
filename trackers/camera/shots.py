"""A source's shots and their lenses, from what each frame says of the camera."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ...engines.vision.lines import align
from ...scene.arrays import Array
from ...scene.camera import Camera
from ...scene.results.frames import Shot
from .lens import LensCues, LensEvidence

ONLINE_SAMPLES = 3
"""Online, the lens is estimated from the first picture that is sampled, and once more from this many."""
MAX_UP_SD_RAD = 0.035
MIN_CORRECTION = 0.03
"""Online, a better estimate starts a new shot, so it is taken only if it differs by this much."""

KnownLens = Callable[[tuple[int, int]], Shot | None]
"""Gives the lens for pictures of a size, if the user or the file has stated it."""


@dataclass(frozen=True)
class CameraEvidence:
    """What one frame says of the camera."""

    size_px: tuple[int, int]
    after_cut: bool = False
    """Whether the frame starts a take. The first one does."""
    has_moved: bool = False
    """Whether the camera has moved since the take began."""
    lens_cues: LensCues | None = None
    """Of a few pictures early in each take."""


@dataclass
class Take:
    """All between two cuts: one shot, or several if the picture's size or the lens's estimate changes."""

    lens: LensEvidence
    has_moved: bool = False
    _ups: dict[Camera, Array] = field(default_factory=dict)

    def up_information(self, camera: Camera) -> Array:
        """What the lines of the first picture say of the up vector, in the form that `find_floor` takes."""
        for segments, size_px in self.lens.segments[:1]:
            return align(segments, camera.resized(size_px), np.ones(1)).up_information(0)
        return np.zeros((3, 3))

    def up_camera(self, camera: Camera) -> Array:
        """Which way is up, if the scene's lines show it clearly and the camera stays still; otherwise zero."""
        if self.has_moved or not self.lens.segments:
            return np.zeros(3)
        if camera not in self._ups:
            sureness, axes = np.linalg.eigh(self.up_information(camera))
            self._ups[camera] = -axes[:, 0] * np.sign(axes[1, 0]) * (sureness[1] > MAX_UP_SD_RAD**-2)
        return self._ups[camera]


class ShotTracker:
    """Give it each frame's evidence in turn. It does no I/O, so the same evidence always gives the same shots."""

    def __init__(self, known_lens: KnownLens, is_photo: bool, online: bool) -> None:
        """Online, a frame's lens is final. Offline, a better estimate replaces that of the whole shot."""
        self.shots: list[Shot] = []
        self.takes: list[Take] = []
        """The take of each shot."""
        self._known_lens = known_lens
        self._is_photo = is_photo
        self._online = online

    def update(self, evidence: CameraEvidence) -> int:
        """Gives the index of the frame's shot."""
        size_px = evidence.size_px
        is_new = evidence.after_cut or size_px != self.shots[-1].camera.size_px
        if evidence.after_cut:
            self.takes.append(Take(LensEvidence(self._is_photo)))
            self.shots.append(self._known_lens(size_px) or self.takes[-1].lens.shot(size_px))
        elif is_new:
            self._continue_take(replace(self.shots[-1], camera=self.shots[-1].camera.resized(size_px)))
        take = self.takes[-1]
        take.has_moved = evidence.has_moved
        if evidence.lens_cues:
            take.lens.add(evidence.lens_cues)
            is_due = not self._online or len(take.lens.segments) in (1, ONLINE_SAMPLES)
            if is_due and self._known_lens(size_px) is None:
                self._adopt(take.lens.shot(size_px), in_place=is_new or not self._online)
        return len(self.shots) - 1

    def settle(self, people_in: Callable[[int], tuple[Array, Array]]) -> None:
        """Offline, at the end: add what the people say, and give each shot of a take the final estimate.

        `people_in` gives a shot's landmarks and their track ids.
        """
        for n, (shot, take) in enumerate(zip(self.shots, self.takes, strict=True)):
            size_px = shot.camera.size_px
            if self._known_lens(size_px) is None:
                if shot.after_cut and not take.has_moved:
                    take.lens.add_people(*people_in(n), size_px)
                self.shots[n] = replace(take.lens.shot(size_px), after_cut=shot.after_cut)

    def _adopt(self, estimate: Shot, in_place: bool) -> None:
        if in_place:
            self.shots[-1] = replace(estimate, after_cut=self.shots[-1].after_cut)
        elif abs(estimate.camera.K[1, 1] / self.shots[-1].camera.K[1, 1] - 1) > MIN_CORRECTION:
            self._continue_take(estimate)

    def _continue_take(self, shot: Shot) -> None:
        self.shots.append(replace(shot, after_cut=False))
        self.takes.append(self.takes[-1])
