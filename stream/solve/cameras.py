"""A source's shots, each with its lens."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...engines.engine import Engine
from ...engines.vision.lines import align
from ...scene.arrays import Array
from ...scene.camera import Camera
from ...scene.results import Shot
from ...trackers.camera.lens import LensEvidence, calibrated, is_blank, vfov_sd_deg
from ...trackers.camera.stillness import Stillness
from ..settings import Settings
from ..sources.files import Frame, Source

SAMPLE_GAPS_S = (0.0, 0.4, 0.6, 4.0)
"""The time from one picture that the lens is estimated from to the next."""
CAUSAL_SAMPLES = 3
MAX_UP_SD_RAD = 0.035
MIN_CORRECTION = 0.03
"""Frame by frame, a better estimate starts a new shot, so it is taken only if it differs by this much."""


@dataclass
class Take:
    """All between two cuts: one shot, or several if the picture's size or the lens's estimate changes."""

    evidence: LensEvidence
    stillness: Stillness = field(default_factory=Stillness)
    samples: int = 0
    sampled_s: float = -np.inf
    job: Future[None] | None = None
    ups: dict[Camera, Array] = field(default_factory=dict)

    def up_information(self, camera: Camera) -> Array:
        """What the lines of the first picture say of the up vector, in the form that `find_floor` takes."""
        for segments, size_px in self.evidence.segments[:1]:
            return align(segments, camera.resized(size_px), np.ones(1)).up_information(0)
        return np.zeros((3, 3))


class Shots:
    def __init__(self, source: Source, settings: Settings, engine: Engine) -> None:
        self.all: list[Shot] = []
        self.takes: list[Take] = []
        """One for each shot."""
        self._source = source
        self._engine = engine
        self._fov_deg = settings.fov_deg
        self._causal = settings.causal or source.live
        self._calibration = None
        self._used = False
        if settings.intrinsics is not None:
            from ..sources.calibration import read_calibration

            self._calibration = read_calibration(Path(settings.intrinsics), Path(source.name).stem)

    def begin(self, size_px: tuple[int, int], cut: bool) -> None:
        if cut:
            self._add(Take(LensEvidence(is_photo=self._source.frame_count == 1)), size_px)
        else:
            last = self.all[-1]
            self.all.append(Shot(last.camera.resized(size_px), last.lens_source, last.vfov_sd_deg))
            self.takes.append(self.takes[-1])
        self._used = False

    def restore(self, size_px: tuple[int, int], cut: bool, take: Take) -> None:
        """Put back the next shot of an interrupted run. `take` is the later state of the last one, if not a cut."""
        if not cut:
            self.takes = [take if earlier is self.takes[-1] else earlier for earlier in self.takes]
        self._add(take, size_px)

    def watch(self, frame: Frame, grey: Array, people_px: Sequence[Array], pool: Executor) -> int:
        """Learn from a frame, and return its shot. A live source never waits for the estimate."""
        take = self.takes[-1]
        size_px = self.all[-1].camera.size_px
        take.stillness.update(grey, frame.time_s, (box * len(grey) / len(frame.image) for box in people_px))
        known = self._known(size_px) is not None
        wanted = 1 if known else CAUSAL_SAMPLES if self._causal else len(SAMPLE_GAPS_S)
        due = take.samples < wanted and abs(frame.time_s - take.sampled_s) >= SAMPLE_GAPS_S[take.samples]
        if due and not self._source.live:
            self._collect(wait=True)
        if due and not take.job and not is_blank(frame.image):
            take.samples = take.samples + 1
            take.sampled_s = frame.time_s
            take.job = pool.submit(take.evidence.add, frame.image.copy(), people_px, None if known else self._engine)
        if self._causal or self._engine.sees_pictures:  # Otherwise nothing needs the lens before the end.
            self._collect(wait=not self._source.live)
        self._used = True
        return len(self.all) - 1

    def settle_lenses(self, log: Array) -> None:
        """With hindsight: add what the people say, and give each shot of a take the final estimate."""
        for n, (shot, take) in enumerate(zip(self.all, self.takes, strict=True)):
            size_px = shot.camera.size_px
            if take.job:
                take.job.result()
            if self._known(size_px) is None:
                if not take.stillness.moved and (n == 0 or take is not self.takes[n - 1]):
                    rows = np.flatnonzero(log["shot"] == n)
                    sample = log[rows[:: 1 + len(rows) // 5000]]
                    take.evidence.add_people(sample["landmarks"], sample["track_id"], size_px)
                self.all[n] = take.evidence.shot(size_px)

    def up_camera(self, shot: int) -> Array:
        """Which way is up, if the scene's lines show it clearly and the camera stays still; otherwise zero."""
        take = self.takes[shot]
        camera = self.all[shot].camera
        if take.stillness.moved or not take.evidence.segments:
            return np.zeros(3)
        if camera not in take.ups:
            sureness, axes = np.linalg.eigh(take.up_information(camera))
            take.ups[camera] = -axes[:, 0] * np.sign(axes[1, 0]) * (sureness[1] > MAX_UP_SD_RAD**-2)
        return take.ups[camera]

    def _collect(self, wait: bool) -> None:
        take = self.takes[-1]
        size_px = self.all[-1].camera.size_px
        if take.job and (wait or take.job.done()):
            take.job.result()
            take.job = None
            if self._known(size_px) is None and (not self._causal or take.samples in (1, CAUSAL_SAMPLES)):
                self._adopt(take.evidence.shot(size_px))

    def _add(self, take: Take, size_px: tuple[int, int]) -> None:
        self.all.append(self._known(size_px) or take.evidence.shot(size_px))
        self.takes.append(take)

    def _adopt(self, shot: Shot) -> None:
        if not (self._causal and self._used):
            self.all[-1] = shot
        elif abs(shot.camera.K[1, 1] / self.all[-1].camera.K[1, 1] - 1) > MIN_CORRECTION:
            self.all.append(shot)
            self.takes.append(self.takes[-1])

    def _known(self, size_px: tuple[int, int]) -> Shot | None:
        if self._fov_deg is not None:
            return Shot(Camera.from_vfov(self._fov_deg, size_px), "fov")
        if self._calibration is not None:
            return Shot(calibrated(self._calibration, size_px), "intrinsics")
        if stated := getattr(self._source, "stated_lens", None):
            camera = Camera.from_focal(stated.focal_per_long_side * max(size_px), size_px)
            return Shot(camera, "metadata", vfov_sd_deg(camera, stated.sd))
        return None
