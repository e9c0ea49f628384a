"""The life of takes: receiving or filming their footage, solving it, and deleting them.

Methods run on the server's event loop unless they say not. Each change of state is saved, so that the next server
carries on from it.
"""

import asyncio
import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ....engines.models import Models
from ....exports.progress import Progress, begin_stage
from ....exports.registry import MOTION
from ....exports.results.job import JobOptions, run_job
from ....scene.errors import LivemeshError, describe
from ....scene.results.frames import FrameResult
from ....scene.results.motion import Motion
from ....stream.settings import Settings
from ..limits import Limits
from .film import Film
from .footage import check_is_whole, write_preview
from .job import TRACKING, Job
from .pace import Pace
from .shelf import Shelf
from .take import Choices, Kind, Take

SWEEP_S = 0.5

_INTERRUPTED = "The upload was interrupted. Open the file again."
_CUT_OFF = "The recording was cut off here, when its page or the server went away."
_CANNOT_WRITE = "The recording stopped here, because the server could not write it. Its disk may be full."


class Studio:
    def __init__(self, shelf: Shelf, models: Models, settings: Settings, limits: Limits) -> None:
        self.shelf = shelf
        self.jobs: dict[Take, Job] = {}
        self.films: dict[Take, Film] = {}
        self.has_filmed = False
        self._models = models
        self._settings = settings
        self._limits = limits
        self._pace = Pace()
        self._tracking = asyncio.Lock()
        self._resizing = asyncio.Lock()  # A new height takes seconds, and does not queue behind whole videos.
        self._in_use: defaultdict[Take, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._heard_s: dict[Take, float] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_closing = False

    async def run(self) -> None:
        """Carry on from the last server, and then keep the limits until cancelled."""
        for take in reversed(self.shelf.all()):
            if take.state == "waiting":
                self._enqueue(take)
            elif take.state == "receiving" and take.kind == "film":
                self._end_footage(take, _CUT_OFF)
        while True:
            for take in self.shelf.all():
                self._sweep(take)
            await asyncio.sleep(SWEEP_S)

    async def close(self) -> None:
        self._is_closing = True
        await self.end_films("The recording ended here, when the server stopped.")
        for job in self.jobs.values():
            job.stop.set()
        await asyncio.gather(*self._tasks)
        self.shelf.close()

    def begin(self, owner: str, take_id: str, name: str, kind: Kind, file_name: str) -> Take:
        return self.shelf.add(owner, take_id, name, kind, file_name, Choices.of(self._settings))

    def heard_from(self, take: Take) -> None:
        """Its visitor is still there."""
        self._heard_s[take] = time.monotonic()

    def receive(self, take: Take, offset: int, piece: bytes) -> None:
        """Add what is new in a piece of footage. One that was sent twice, or would leave a gap, changes nothing."""
        self.heard_from(take)
        received = take.received_bytes
        if offset > received or not (new := piece[received - offset :]):
            return
        self.shelf.check_room(take, len(new))
        if take.state != "receiving":  # Its page had been given up for gone, and is back.
            self._stop_job(take)
            self._update(take, state="receiving", solved=None, note="", problem="")
        with take.footage.open("ab") as file:
            file.write(new)

    def complete(self, take: Take, note: str = "") -> None:
        """All of its footage has come."""
        if take.state == "receiving" or take.problem == _INTERRUPTED:
            self._end_footage(take, note)
        elif take.note == _CUT_OFF:
            self._update(take, note=note)

    def start_film(self, owner: str, take_id: str, name: str, feed: object) -> Take:
        take = self.begin(owner, take_id, name, "film", "recording.mp4")
        self.films = self.films | {take: Film(take.footage, feed)}  # A new dictionary, since `saw` may be reading it.
        self.has_filmed = True
        return take

    async def end_film(self, take: Take, note: str = "") -> None:
        if take not in self.films:
            return
        async with self._in_use[take]:
            if film := self.films.get(take):  # Unless it was ended meanwhile.
                await asyncio.to_thread(film.finish)
                self.films = {other: each for other, each in self.films.items() if other is not take}
                take.frames = film.frames
                self._end_footage(take, _CANNOT_WRITE if film.has_failed else note)

    async def end_films(self, note: str) -> None:
        await asyncio.gather(*(self.end_film(take, note) for take in self.films))

    def saw(self, feed: object, result: FrameResult) -> None:
        """From any thread, with every live result."""
        self._pace.count_live_result()
        for film in self.films.values():
            if film.feed is feed:
                film(result)

    def solve(self, take: Take, choices: Choices) -> None:
        """Solve it again, or carry on after it was stopped. Its earlier result stays until the new one is ready."""
        choices.applied_to(self._settings)  # Which refuses an impossible height.
        if take.state == "receiving" or not take.received_bytes:
            raise LivemeshError("Its footage has not all come.")
        if not take.is_busy:
            self.shelf.check_queue(take.owner)
        take.wanted = choices
        self._enqueue(take)

    def cancel(self, take: Take) -> None:
        """Stop solving it. Its footage, and what has been observed in it, are kept."""
        if take.state == "waiting":
            self._stop_job(take)
            self._give_up(take, "")

    async def delete(self, take: Take) -> None:
        await self.end_film(take)
        self._stop_job(take)
        self.shelf.forget(take)
        async with self._in_use[take]:
            await asyncio.to_thread(shutil.rmtree, take.folder, ignore_errors=True)
        self._in_use.pop(take, None)
        self._heard_s.pop(take, None)

    def new_job(self, take: Take) -> Job:
        def check() -> None:
            if self._is_closing or self.shelf.find(take.owner, take.id) is not take:
                raise LivemeshError("That was cancelled.")
            self.shelf.check_room(take)

        return Job(self._pace, check)

    def _sweep(self, take: Take) -> None:
        now_s = time.monotonic()
        silent_s = now_s - self._heard_s.setdefault(take, now_s)
        if take.expires_s and take.expires_s < time.time():
            self._spawn(self.delete(take))
        elif film := self.films.get(take):
            if note := self._why_film_ends(take, film, silent_s):
                self._spawn(self.end_film(take, note))
        elif take.state == "receiving" and silent_s > self._limits.silence_s:
            if take.kind == "file":
                self._give_up(take, _INTERRUPTED)
            else:
                self._end_footage(take, _CUT_OFF)

    def _why_film_ends(self, take: Take, film: Film, silent_s: float) -> str:
        try:
            self.shelf.check_room(take)
        except (LivemeshError, OSError):
            return _CANNOT_WRITE
        if time.monotonic() - film.started_s > self._limits.recording_s:
            return self._limits.recording_note
        if silent_s > self._limits.absence_s:
            return _CUT_OFF
        return _CANNOT_WRITE if film.has_failed else ""

    def _end_footage(self, take: Take, note: str) -> None:
        take.note = note
        if take.received_bytes or take.kind == "file":
            self._enqueue(take)
        else:
            self._give_up(take, "No frames came while it was recording.")

    def _enqueue(self, take: Take) -> None:
        self._stop_job(take)
        self._update(take, state="waiting", problem="")
        if not self._is_closing:
            self.jobs[take] = self.new_job(take)
            self._spawn(self._work(take, self.jobs[take]))

    def _stop_job(self, take: Take) -> None:
        if job := self.jobs.pop(take, None):
            job.stop.set()

    def _give_up(self, take: Take, problem: str) -> None:
        self._update(
            take, state="ready" if take.solved else "stopped", wanted=take.solved or take.wanted, problem=problem
        )

    def _update(self, take: Take, **changes: object) -> None:
        vars(take).update(changes)
        with suppress(OSError):  # On a full disk the visitor is still told. The next server starts from the last state.
            self.shelf.save(take)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _work(self, take: Take, job: Job) -> None:
        choices = take.wanted
        is_tracking = take.solved is None or take.solved.parts != choices.parts
        async with self._tracking if is_tracking else self._resizing:
            if job.stop.is_set():
                return
            async with self._in_use[take]:
                finish = await asyncio.to_thread(self._attempt, take, choices, job)
        if not job.stop.is_set():
            del self.jobs[take]
            finish()

    def _attempt(self, take: Take, choices: Choices, job: Job) -> Callable[[], None]:
        """On another thread. Gives what is then to be done on the event loop."""
        try:
            job.on_progress(Progress(TRACKING, 0, None))
            note = self._make_result(take, choices, job)
        except (LivemeshError, OSError, MemoryError) as error:
            problem = take.without_paths(describe(error))
        except Exception:
            logging.getLogger(__name__).exception("Solving a take failed")
            problem = "Solving failed. The server's terminal says why."
        else:
            return lambda: self._update(take, state="ready", solved=choices, revision=take.revision + 1, note=note)
        return lambda: self._give_up(take, problem)

    def _make_result(self, take: Take, choices: Choices, job: Job) -> str:
        """Gives the take's note."""
        settings = choices.applied_to(self._settings)
        if take.kind == "film":  # Its pictures are those of results, which have been turned and flipped already.
            settings = replace(settings, rotate=0, mirror=False)
        check_is_whole(take.footage)
        options = JobOptions(settings=settings, overlay=False, earlier="overwrite")
        outcome = run_job(
            take.footage, take.folder, options, lambda: self._models, job.on_progress, None, job.before_frame
        )
        if take.solved is None:
            motion = Motion.load(take.folder / MOTION, [self._models.engine.body])
            take.frames = len(motion)
            take.duration_s = float(motion.frame_time_s[-1] - motion.frame_time_s[0])
            write_preview(take, motion, begin_stage("Finishing", len(motion), job.on_progress))
        return take.note or " ".join(take.without_paths(line) for line in (outcome.note, *outcome.notices) if line)
