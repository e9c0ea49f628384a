"""Observing the scene behind the people: the corners that show how the camera moves, and cues to its lens."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace

from ...engines.engine import Engine
from ...scene.arrays import Array
from ...trackers.camera.lens import LensCues, is_blank
from ...trackers.camera.motion.corners import CornerTracker
from ...trackers.camera.motion.stillness import Stillness
from ...trackers.camera.shots import ONLINE_SAMPLES, CameraEvidence
from ..sources.files import Frame

SAMPLE_GAPS_S = (0.0, 0.4, 0.6, 4.0)
"""The time from one picture that the lens is estimated from to the next. Only a file whose camera has moved gets more
than `ONLINE_SAMPLES`."""


class SceneObserver:
    def __init__(self, engine: Engine | None, pool: Executor, online: bool, never_waits: bool) -> None:
        """`engine` is asked for the field of view, if there is one. A live source `never_waits` for lens cues: they
        come with a later frame."""
        self._engine = engine
        self._pool = pool
        self._online = online
        self._never_waits = never_waits
        self._cues: Future[LensCues] | None = None
        self.corners: Array | None = None
        """Those of the frame last watched, which need no waiting for."""
        self._begin_take()

    def watch(self, frame: Frame, people_px: Sequence[Array], after_cut: bool) -> Callable[[], CameraEvidence]:
        """Start on a frame. The function that is returned waits for its evidence."""
        if after_cut:
            self._begin_take()
        self.corners = self._corners.update(frame, people_px)
        if self.corners is not None and not self._online:
            self._stillness.update(self.corners)
        if self._is_sample_due(frame):
            self._sampled_s = frame.time_s
            if self._never_waits:  # A viewer may draw on it meanwhile.
                frame = frame.showing(frame.image.copy())
            self._cues = self._pool.submit(self._lens_cues, frame, people_px, not self._samples)
            self._samples += 1
        evidence = CameraEvidence(frame.size_px, after_cut, self.corners)
        cues = self._cues
        if cues is None or (self._never_waits and not cues.done()):
            return lambda: evidence
        self._cues = None
        return lambda: replace(evidence, lens_cues=cues.result())

    def unwatched(self, frame: Frame) -> CameraEvidence:
        """The evidence of a frame that is skipped."""
        return CameraEvidence(frame.size_px)

    def resume(self, earlier: Iterable[CameraEvidence], last: Frame) -> None:
        """Catch up with an interrupted run, which got as far as the frame `last`."""
        corners = None
        for evidence in earlier:
            if evidence.after_cut:
                self._begin_take()
            self._samples += evidence.lens_cues is not None
            corners = corners if evidence.corners is None else evidence.corners
        if corners is not None:
            self._corners.resume(last, corners)

    def _lens_cues(self, frame: Frame, people_px: Sequence[Array], is_first: bool) -> LensCues:
        return LensCues.of(frame.image, people_px, self._engine, frame.time_s, is_first)

    def _begin_take(self) -> None:
        self._corners = CornerTracker()
        self._stillness = Stillness()
        self._samples = 0
        self._sampled_s = -math.inf
        self._cues = None

    def _is_sample_due(self, frame: Frame) -> bool:
        gaps_s = SAMPLE_GAPS_S[: None if self._stillness.has_moved else ONLINE_SAMPLES]
        if self._cues or self._samples >= len(gaps_s):
            return False
        return abs(frame.time_s - self._sampled_s) >= gaps_s[self._samples] and not is_blank(frame.samples())
