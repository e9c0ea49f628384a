"""One source's run through the pipeline."""

import threading
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from ..engines.models import Models
from ..scene.motion import Motion, Recording
from ..scene.results import FrameResult
from .causal import CausalSolver
from .hindsight import solve_clip
from .journal import Journal, Log
from .observe import Observer
from .settings import Settings
from .shots import Shots
from .sightings import Observed, sighting_type
from .sources import Frame, Source
from .stages import Stopwatch, on_thread


class Session:
    """Use one of `frames` and `motion`, once. A live source is always taken causally."""

    def __init__(self, source: Source, settings: Settings, models: Models) -> None:
        self.source, self.settings, self.models = source, settings, models
        self.stopwatch = Stopwatch()
        self.was_stopped = False
        self._causal = settings.causal or source.live
        self.shots = Shots(source, settings, models.engine)
        self._stop = threading.Event()

    def stop(self) -> None:
        """From any thread: finish after the next frame."""
        self._stop.set()

    def frames(self) -> Generator[FrameResult]:
        yield from self._frame_by_frame() if self._causal else self.motion()

    def motion(self, on_frame: Callable[[], object] = lambda: None, journal_folder: Path | None = None) -> Motion:
        """With a `journal_folder`, what is seen is kept there, and a run that left one there is carried on."""
        body = self.models.engine.body
        if self._causal:
            recording = Recording(body, self.source.name)
            with closing(self._frame_by_frame()) as results:
                for result in results:
                    recording.add(result)
                    on_frame()
            return replace(recording.motion(self._ending(len(recording))), mirrored=self.settings.mirror)

        with ExitStack() as stack:
            folder = journal_folder or Path(
                stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)), "journal"
            )
            record = sighting_type(self.models.engine, self.settings.hands)
            run = repr(
                (getattr(self.source, "identity", None), self.settings, self.models.engine.name, self.models.quality)
            )
            journal = stack.enter_context(closing(Journal(folder, record, run, self.shots)))
            with closing(self._observe(journal.log() if len(journal) else None, on_frame)) as observations:
                for observed in observations:
                    journal.add(observed)
                    on_frame()
            log = journal.log()
            rows, shots = solve_clip(log, self.shots, self.settings, self.models, self.stopwatch, folder.parent)
            frames = log.frame_time_s, log.frame_shot
            del log  # Windows cannot remove a file that is still mapped.
        return Motion(rows, *frames, shots, body, self.source.name, self._ending(len(journal)), self.settings.mirror)

    def _ending(self, frames: int) -> str:
        return f"stopped after {frames} frames" if self.was_stopped else self.source.damage

    def _observe(
        self, earlier: Log | None = None, on_skipped: Callable[[], object] = lambda: None
    ) -> Generator[Observed]:
        observer = Observer(self.models, self.shots, self.settings, not self._causal, self.stopwatch)
        frames = _adjusted(self.source.frames(), self.settings)
        if earlier:  # Decoding again is the one sure way to the same frame, and takes a fraction of the time.
            for frame in islice(frames, len(earlier.frame_time_s)):
                on_skipped()
                if frame.number == len(earlier.frame_time_s) - 1:
                    observer.resume(earlier.sightings, frame)
        if self.source.live:  # A queue would only add delay.
            observations = observer.observe(frames)
        else:
            frames = on_thread(self.stopwatch.each("decode", frames), 4, "decode")
            observations = on_thread(observer.observe(frames), 2, "observe")
        with closing(observations):
            for observed in observations:
                yield observed
                if self._stop.is_set():
                    self.was_stopped = True
                    return

    def _frame_by_frame(self) -> Generator[FrameResult]:
        solver = CausalSolver(self.shots, self.settings, self.models, self.stopwatch)
        with closing(self._observe()) as observations:
            yield from map(solver.step, observations)


def _adjusted(frames: Generator[Frame], settings: Settings) -> Generator[Frame]:
    with closing(frames):
        for frame in frames:
            timed = frame._replace(time_s=frame.number / settings.capture_fps) if settings.capture_fps else frame
            yield timed.mirrored() if settings.mirror else timed
