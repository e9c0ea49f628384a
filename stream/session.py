"""One source's run through the pipeline: observe, then solve."""

import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from ..engines.models import Models
from ..scene.arrays import Image
from ..scene.results.frames import FrameResult
from ..scene.results.motion import Motion
from ..trackers.camera.shots import ShotTracker
from . import notices
from .framing.framer import Framer
from .framing.sideways import stored_turn_deg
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
from .sources.files import File, Frame, Source
from .threads import Stopwatch, on_thread

MakeObserver = Callable[[Run], PeopleObserver]

FRAMES_AHEAD = 2, 32
PIXELS_AHEAD = 16_000_000
"""The decoder may be this far ahead, within those numbers of frames, since the networks work in bursts."""
OBSERVATIONS_AHEAD = 64
"""Offline, where they hold no picture. Online they may be as far ahead as the decoder."""
FRAMING_VERSION = 1
"""Raise it whenever a file would give other pictures or times, so that kept observations are discarded."""


class Session:
    """Use one of `frames` and `motion`, once. A live source is always solved online."""

    def __init__(
        self, source: Source, settings: Settings, models: Models, observer: MakeObserver = TrackingObserver
    ) -> None:
        models.check_process()
        self.source = source
        self.settings = settings
        self.models = models
        self.stopwatch = Stopwatch()
        self.was_stopped = False
        self.notices = list(notices.about_source(source, settings))
        """Lines for the user. `motion` may add to them."""
        self.before_frame: Callable[[int], object] = lambda number: None
        """Called on another thread before each frame of a file is observed, seconds ahead of `on_frame`. It may wait,
        to slow the run, or raise, to end it."""
        self._framer = Framer(source, settings)
        self._run = Run(source, settings, models, known_lens(source, settings, self._framer.window), self.stopwatch)
        self._observer = observer(self._run)
        # Another program's keypoints are in the pixels of whole frames.
        self._framer.cuts_bars = self._finds_people = isinstance(self._observer, TrackingObserver)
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
        with closing(self._observe(self._framer.frames(keeps_uncut=True))) as observations:
            for observation, frame in observations:
                yield self._framer.whole_result(replace(solver.step(observation), image=frame.image if frame else None))

    def can_continue(self, folder: Path) -> bool:
        """Whether `folder` holds observations of this input, by this release, with these observing settings."""
        return ObservationLog.is_of(folder, self._observer.nobody, self._what_is_observed())

    def motion(
        self,
        on_frame: Callable[[], object] = lambda: None,
        folder: Path | None = None,
        on_restart: Callable[[], object] = lambda: None,
    ) -> Motion:
        """With a `folder`, the observations are kept there, and only the frames that it lacks are observed.

        A video that proves to be stored sideways is gone through again, after a call to `on_restart`.
        """
        with ExitStack() as stack:
            folder = folder or Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)), "observed")
            log = stack.enter_context(closing(ObservationLog(folder, self._observer.nobody, self._what_is_observed())))
            observations = stack.enter_context(closing(self._logged(log, folder, on_frame)))
            if self._run.online:
                motion = self._solve_online(observations, folder)
            else:
                motion = solve_offline(self.solving, observations, log, folder.parent)
            log.commit()
            if turn_deg := self._stored_turn_deg(log):
                on_restart()
                return self._turned_motion(turn_deg, on_frame, folder)
            self.notices += notices.about_ids(self.settings, motion, log.sightings())
            ending = f"stopped after {len(motion)} frames" if self.was_stopped else log.ending or ""
            return replace(
                self._framer.whole_motion(motion),
                source=self.source.name,
                stopped_early=ending,
                mirrored=self.settings.mirror,
                rotated_deg=self.settings.rotate or 0,
            )

    def _stored_turn_deg(self, log: ObservationLog) -> int:
        may_guess = self.settings.rotate is None and self._finds_people and isinstance(self.source, File)
        if not may_guess or self._run.online or self.was_stopped or len(log) == 1:
            return 0

        def picture_of(number: int) -> Image:
            with closing(self._framer.frames()) as frames:
                return next(islice(frames, number, None)).image

        turn_deg = stored_turn_deg(log.sightings(), picture_of)
        return -turn_deg % 360 if self.settings.mirror else turn_deg

    def _turned_motion(self, turn_deg: int, on_frame: Callable[[], object], folder: Path) -> Motion:
        turned = Session(self.source, replace(self.settings, rotate=turn_deg), self.models)
        turned._stop = self._stop
        turned.before_frame = self.before_frame
        motion = turned.motion(on_frame, folder / f"turned-{turn_deg}")
        self.was_stopped = turned.was_stopped
        stored = "upside down" if turn_deg == 180 else "sideways"
        notice = f"{self.source.name} seems to be stored {stored}, and was turned as by --rotate {turn_deg}"
        self.notices = [f"{notice}; --rotate 0 leaves it as it is", *turned.notices]
        return motion

    def _solve_online(self, observations: Iterable[Observation], folder: Path) -> Motion:
        solver = OnlineSolver(self.solving)
        with (
            TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch,
            closing(Recording.begin(Path(scratch, "results"), self.models.engine.body, "", False)) as recording,
        ):
            for observation in observations:
                recording.add(solver.step(observation))
            motion = recording.motion()
        return replace(motion, sized_ids=frozenset(solver.sized_ids))

    def _logged(self, log: ObservationLog, folder: Path, on_frame: Callable[[], object]) -> Generator[Observation]:
        """Every frame's observation: those that `log` has, and then the others as they are added to it."""
        if log.ending is not None:
            self._framer.recall(folder)
            for observation in log:
                on_frame()
                yield observation
            return
        frames = self._framer.frames()
        for frame in islice(frames, len(log)):  # Decoding again is the one sure way to the same frame, and is quick.
            on_frame()
            if frame.number == len(log) - 1:
                self._observer.resume(log, log.sightings(), frame)
        yield from log
        with closing(self._observe(frames)) as observations:
            for observation, _ in observations:
                log.add(observation)
                on_frame()
                yield observation
        if not self.was_stopped:
            self._framer.keep(folder)
            log.end(self.source.damage)

    def _observe(self, frames: Generator[Frame]) -> Generator[Observed]:
        if self.source.live:  # A queue would only add delay.
            observations = self._observer.observe(frames)
        else:
            fewest, most = FRAMES_AHEAD
            ahead = min(fewest + PIXELS_AHEAD // (getattr(self.source, "pixel_count", 0) or PIXELS_AHEAD), most)
            frames = on_thread(self._admitted(self.stopwatch.each("decode", frames)), ahead, "decode")
            observations = on_thread(
                self._observer.observe(frames), ahead if self._run.online else OBSERVATIONS_AHEAD, "observe"
            )
        with closing(observations):
            for observed in observations:
                yield observed
                if self._stop.is_set():
                    self.was_stopped = True
                    return

    def _admitted(self, frames: Generator[Frame]) -> Generator[Frame]:
        with closing(frames):
            for frame in frames:
                self.before_frame(frame.number)
                if self._finds_people:  # This thread has time to spare, and the picture in its cache.
                    frame.samples()
                yield frame

    def _what_is_observed(self) -> str:
        settings = self.settings.for_observing(with_lens=self.models.engine.sees_pictures)
        inputs = [getattr(part, "identity", None) for part in (self.source, self._observer)]
        return repr((inputs, settings, self.models.identity, FRAMING_VERSION))
