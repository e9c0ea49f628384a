"""Offline work on a take, as its threads see it: it reports progress, gives way to live sessions, and can be ended."""

import threading
import time
from collections.abc import Callable

from ....exports.progress import Progress
from ....scene.errors import LivemeshError
from .pace import HEAVY, LIGHT, Pace

TRACKING = "Tracking"
CHECK_S = 2.0


class Job:
    def __init__(self, pace: Pace, check: Callable[[], object]) -> None:
        """`check` is called every few seconds, and raises if the work may not go on."""
        self.stop = threading.Event()
        self.progress: Progress | None = None
        """None while it is in the queue."""
        self._pace = pace
        self._check = check
        self._checked_s = -CHECK_S

    def before_frame(self, number: int) -> None:
        """Observations come out seconds after their frames go in, so tracking is paced and counted here."""
        self.progress = Progress(TRACKING, number + 1, self.progress.total if self.progress else None)
        self._step(HEAVY)

    def on_progress(self, progress: Progress) -> None:
        is_tracking = progress.stage == TRACKING
        if not (is_tracking and self.progress and self.progress.done > progress.done):
            self.progress = progress
        self._step(0 if is_tracking else LIGHT)

    def _step(self, cost: float) -> None:
        if self.stop.is_set():
            raise LivemeshError("That was cancelled.")
        if time.monotonic() - self._checked_s > CHECK_S:
            self._check()
            self._checked_s = time.monotonic()
        self._pace.wait(cost)
