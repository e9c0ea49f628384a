"""Recording the pictures of live results as a take's footage, without holding up the tracking."""

import queue
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ....exports.overlay.video import VideoWriter, new_mp4
from ....scene.results.frames import FrameResult

MAX_WAITING_PICTURES = 30
"""When encoding falls this far behind, frames are left out."""
RATE_HZ = 30
"""Only what the file states. Each frame keeps its own time."""


class Film:
    """Call it with each result, from any thread, and then `finish` it. A kill costs it the last second or two."""

    def __init__(self, path: Path, feed: object) -> None:
        """`feed` is whatever its results come from."""
        self.feed = feed
        self.frames = 0
        self.started_s = time.monotonic()
        self._path = path
        self._waiting: queue.SimpleQueue[FrameResult | None] = queue.SimpleQueue()
        self._thread = ThreadPoolExecutor(1, "livemesh-film")
        self._written = self._thread.submit(self._write)

    @property
    def has_failed(self) -> bool:
        return self._written.done() and self._written.exception() is not None

    def __call__(self, result: FrameResult) -> None:
        if self._waiting.qsize() < MAX_WAITING_PICTURES:
            self._waiting.put(result)

    def finish(self) -> None:
        self._waiting.put(None)
        self._thread.shutdown()

    def _write(self) -> None:
        if (result := self._waiting.get()) is None:
            return
        with new_mp4(self._path, survives_a_kill=True) as output:
            video = VideoWriter(output, result.camera.size_px, RATE_HZ, result.time_s)
            while result is not None:
                if result.image is not None:
                    video.write(result.image, result.time_s)
                    self.frames += 1
                result = self._waiting.get()
            video.finish()
