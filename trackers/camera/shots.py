"""A source's shots and their lenses, from what each frame says of the camera."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...scene.arrays import Array
from ...scene.results.frames import Shot
from .gravity import LineGravity
from .lens import LensCues, LensEvidence
from .motion.stillness import Stillness
from .panning import Panning

ONLINE_SAMPLES = 3
"""Online, the lens is estimated from the first picture that is sampled, and once more from this many."""
MIN_CORRECTION = 0.03
"""Online, a better estimate starts a new shot, so it is taken only if it differs by this much."""

KnownLens = Callable[[tuple[int, int]], Shot | None]
"""Gives the lens for pictures of a size, if the user or the file has stated it."""


@dataclass(frozen=True, eq=False)
class CameraEvidence:
    """What one frame says of the camera."""

    size_px: tuple[int, int]
    after_cut: bool = False
    """Whether the frame starts a take. The first one does."""
    corners: Array | None = None
    """The scene's, as `CORNER` records. None if they are where they were, or were not looked at."""
    lens_cues: LensCues | None = None
    """Of a few pictures early in each take. Live, they come a few frames late."""


@dataclass
class Take:
    """All between two cuts: one shot, or several if the picture's size or the lens's estimate changes."""

    lens: LensEvidence
    cues: list[LensCues] = field(default_factory=list)
    gravity: LineGravity = field(default_factory=LineGravity)
    """The solver adds each of the `cues`, once it knows how the camera was turned."""
    stillness: Stillness = field(default_factory=Stillness)
    panning: Panning = field(default_factory=Panning)

    @property
    def has_moved(self) -> bool:
        return self.stillness.has_moved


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
        if evidence.corners is not None:
            take.stillness.update(evidence.corners)
            if take.has_moved and not self._online:
                take.panning.update(evidence.corners, size_px)
        if evidence.lens_cues:
            take.cues.append(evidence.lens_cues)
            take.lens.add(evidence.lens_cues)
            is_due = not self._online or len(take.cues) in (1, ONLINE_SAMPLES)
            if is_due and self._known_lens(size_px) is None:
                self._adopt(take.lens.shot(size_px), in_place=is_new or not self._online)
        return len(self.shots) - 1

    def settle(self, people_in: Callable[[int], tuple[Array, Array]]) -> None:
        """Offline, at the end: add the cue of people or of turning, and give each take's shots its final lens.

        `people_in` gives a shot's landmarks and their track ids.
        """
        for n, (shot, take) in enumerate(zip(self.shots, self.takes, strict=True)):
            size_px = shot.camera.size_px
            if self._known_lens(size_px) is None:
                if shot.after_cut and take.has_moved:
                    take.lens.add_panning(take.panning, size_px)
                elif shot.after_cut:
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
