"""One source's run through the pipeline."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from ..engines.models import Models
from ..scene.motion import Motion
from ..scene.results import FrameResult
from .ledger import Log
from .observation import Observed, sighting_type
from .observation_log import Journal
from .observe.tracking import Observer
from .recording import Recording
from .settings import Settings
from .solve.cameras import Shots
from .solve.offline import solve_clip
from .solve.online import CausalSolver
from .sources.files import Frame, Source
from .threads import Stopwatch, on_thread


class Session:
    """Use one of `frames` and `motion`, once. A live source is always taken causally."""

    def __init__(self, source: Source, settings: Settings, models: Models) -> None:
        self.source = source
        self.settings = settings
        self.models = models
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
        with ExitStack() as stack:
            folder = journal_folder or Path(
                stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)), "journal"
            )
            record = sighting_type(self.models.engine, self.settings.hands)
            run = repr(
                (getattr(self.source, "identity", None), self.settings, self.models.engine.name, self.models.quality)
            )
            journal = stack.enter_context(closing(Journal(folder, record, run, self.shots)))
            observations = stack.enter_context(closing(self._journalled(journal, on_frame)))
            return (self._causal_motion if self._causal else self._motion_with_hindsight)(journal, observations, folder)

    def _motion_with_hindsight(self, journal: Journal, observations: Iterator[Observed], folder: Path) -> Motion:
        for _ in observations:
            pass
        log = journal.log()
        body = self.models.engine.body
        rows, shots = solve_clip(log, self.shots, self.settings, self.models, self.stopwatch, folder.parent)
        frames = log.frame_time_s, log.frame_shot
        return Motion(rows, *frames, shots, body, self.source.name, self._ending(len(journal)), self.settings.mirror)

    def _causal_motion(self, journal: Journal, observations: Iterator[Observed], folder: Path) -> Motion:
        solver = CausalSolver(self.shots, self.settings, self.models, self.stopwatch)
        body = self.models.engine.body
        with closing(Recording.begin(folder / "results", body, self.source.name, self.settings.mirror)) as recording:
            for observed in chain(journal.replayed(), observations):
                recording.add(solver.step(observed))
            return recording.motion(self._ending(len(recording)))

    def _journalled(self, journal: Journal, on_frame: Callable[[], object]) -> Generator[Observed]:
        """The frames that `journal` lacks, as they are added to it."""
        with closing(self._observe(journal.log() if len(journal) else None, on_frame)) as observations:
            for observed in observations:
                journal.add(observed.sightings, observed.frame.time_s, observed.shot)
                on_frame()
                yield observed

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
                    observer.resume(earlier.records, frame)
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
