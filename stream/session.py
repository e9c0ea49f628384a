"""One source's run through the pipeline: observe, then solve."""

import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from ..engines.models import Models
from ..scene.results.frames import FrameResult
from ..scene.results.motion import Motion
from ..trackers.camera.shots import ShotTracker
from .known_lens import known_lens
from .observation import Observation
from .observation_log import ObservationLog
from .observe.observer import Observed, PeopleObserver, Run
from .observe.tracking import TrackingObserver
from .recording import Recording
from .settings import Settings
from .solve.bodies import Solving
from .solve.offline import solve_offline
from .solve.online import OnlineSolver
from .sources.files import Frame, Source
from .threads import Stopwatch, on_thread

MakeObserver = Callable[[Run], PeopleObserver]

FRAMES_AHEAD = 4
OBSERVATIONS_AHEAD = 2


class Session:
    """Use one of `frames` and `motion`, once. A live source is always solved online."""

    def __init__(
        self, source: Source, settings: Settings, models: Models, observer: MakeObserver = TrackingObserver
    ) -> None:
        self.source = source
        self.settings = settings
        self.models = models
        self.stopwatch = Stopwatch()
        self.was_stopped = False
        self._run = Run(source, settings, models, known_lens(source, settings), self.stopwatch)
        self._observer = observer(self._run)
        shots = ShotTracker(self._run.known_lens, source.frame_count == 1, self._run.online)
        self.solving = Solving(settings, models, shots, self._observer.nobody, self.stopwatch)
        self._stop = threading.Event()

    def stop(self) -> None:
        """From any thread: finish after the next frame."""
        self._stop.set()

    def frames(self) -> Generator[FrameResult]:
        if not self._run.online:
            yield from self.motion()
            return
        solver = OnlineSolver(self.solving)
        with closing(self._observe(self._source_frames())) as observations:
            for observation, image in observations:
                yield replace(solver.step(observation), image=image)

    def can_continue(self, folder: Path) -> bool:
        """Whether `folder` holds observations of this input, by this release, with these observing settings."""
        return ObservationLog.is_of(folder, self._observer.nobody, self._what_is_observed())

    def motion(self, on_frame: Callable[[], object] = lambda: None, folder: Path | None = None) -> Motion:
        """With a `folder`, the observations are kept there, and only the frames that it lacks are observed."""
        with ExitStack() as stack:
            folder = folder or Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)), "observed")
            log = stack.enter_context(closing(ObservationLog(folder, self._observer.nobody, self._what_is_observed())))
            observations = stack.enter_context(closing(self._logged(log, on_frame)))
            if self._run.online:
                motion = self._solve_online(observations, folder)
            else:
                motion = solve_offline(self.solving, observations, log, folder.parent)
            log.commit()
            ending = f"stopped after {len(motion)} frames" if self.was_stopped else log.ending or ""
            return replace(motion, source=self.source.name, stopped_early=ending, mirrored=self.settings.mirror)

    def _solve_online(self, observations: Iterable[Observation], folder: Path) -> Motion:
        solver = OnlineSolver(self.solving)
        with (
            TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch,
            closing(Recording.begin(Path(scratch, "results"), self.models.engine.body, "", False)) as recording,
        ):
            for observation in observations:
                recording.add(solver.step(observation))
            motion = recording.motion()
        return replace(motion, choices=motion.choices._replace(sized_ids=frozenset(solver.sized_ids)))

    def _logged(self, log: ObservationLog, on_frame: Callable[[], object]) -> Generator[Observation]:
        """Every frame's observation: those that `log` has, and then the others as they are added to it."""
        for observation in log:
            if log.ending is not None:
                on_frame()
            yield observation
        if log.ending is not None:
            return
        frames = self._source_frames()
        for frame in islice(frames, len(log)):  # Decoding again is the one sure way to the same frame, and is quick.
            on_frame()
            if frame.number == len(log) - 1:
                self._observer.resume(log, log.sightings(), frame)
        with closing(self._observe(frames)) as observations:
            for observation, _ in observations:
                log.add(observation)
                on_frame()
                yield observation
        if not self.was_stopped:
            log.end(self.source.damage)

    def _observe(self, frames: Generator[Frame]) -> Generator[Observed]:
        if self.source.live:  # A queue would only add delay.
            observations = self._observer.observe(frames)
        else:
            frames = on_thread(self.stopwatch.each("decode", frames), FRAMES_AHEAD, "decode")
            observations = on_thread(self._observer.observe(frames), OBSERVATIONS_AHEAD, "observe")
        with closing(observations):
            for observed in observations:
                yield observed
                if self._stop.is_set():
                    self.was_stopped = True
                    return

    def _source_frames(self) -> Generator[Frame]:
        with closing(self.source.frames()) as frames:
            for frame in frames:
                if self.settings.capture_fps:
                    frame = frame._replace(time_s=frame.number / self.settings.capture_fps)
                yield frame.oriented(0, self.settings.mirror)

    def _what_is_observed(self) -> str:
        settings = self.settings.for_observing(with_lens=self.models.engine.sees_pictures)
        return repr((getattr(self.source, "identity", None), settings, self.models.identity))
