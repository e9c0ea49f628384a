"""Saving live results as the files that `livemesh process` writes, without holding up the tracking."""

import itertools
import queue
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from pathlib import Path

import av
from filelock import FileLock, Timeout

from ...engines.models import Models
from ...scene.body import BodyModel
from ...scene.errors import LivemeshError, describe
from ...scene.files import atomic_path
from ...scene.results import FrameResult
from ...stream.recording import Recording
from ...stream.settings import Settings
from ..overlay.draw import draw_people
from ..overlay.video import VideoWriter, new_mp4
from .summary import write_summary

RECORDED_NAMES = ("motion.npz", "summary.json", "overlay.mp4")
PENDING = ".recording"
"""The folder, among the results, that a recording is written to as it comes. It outlasts only a run that is killed."""
MAX_WAITING_PICTURES = 30
"""When drawing and encoding fall this far behind, the overlay skips frames. `motion.npz` never does."""


class Recorder:
    """Call it with each result, from any thread, and then `finish` it."""

    def __init__(
        self, folder: Path, source: str, models: Models, settings: Settings, max_s: float = float("inf")
    ) -> None:
        self.folder = folder
        self._end_s = time.monotonic() + max_s
        self._pending = folder / PENDING
        self._pending.mkdir(parents=True, exist_ok=True)
        self._lock = _lock(folder)
        (self._pending / "overlay.mp4").unlink(missing_ok=True)
        run = {"engine": models.engine.name, "backend": models.backend.name, "causal": True}
        self._recording = Recording.begin(self._pending / "results", models.engine.body, source, settings.mirror, **run)
        self._waiting: queue.SimpleQueue[FrameResult | None] = queue.SimpleQueue()
        self._finished = threading.Event()
        self._thread = ThreadPoolExecutor(1, "livemesh-record")
        self._written = self._thread.submit(self._write)

    def __call__(self, result: FrameResult) -> None:
        if not (self._finished.is_set() or self._written.done()) and time.monotonic() <= self._end_s:
            self._waiting.put(result if self._waiting.qsize() < MAX_WAITING_PICTURES else replace(result, image=None))

    def finish(self) -> int:
        """Wait for the files, and give the number of frames in them. With none, nothing is written."""
        self._finished.set()
        self._waiting.put(None)
        self._thread.shutdown()
        self._written.result()
        return len(self._recording)

    def _write(self) -> None:
        results = self._gathered()
        failure = None
        try:
            with self._lock, closing(self._recording):
                try:
                    self._write_overlay(results)
                except OSError as error:
                    failure = error
                    (self._pending / "overlay.mp4").unlink(missing_ok=True)  # Which makes room for the motion.
                for _ in results:
                    pass
                _publish(self._recording, self.folder)
        except (OSError, LivemeshError) as error:
            advice = f"`livemesh recover {self.folder}` saves what was recorded"
            raise LivemeshError(f"cannot write the recording ({describe(error)}); {advice}") from error
        shutil.rmtree(self._pending)
        if failure:
            raise LivemeshError(f"the motion is saved in {self.folder}, but not the overlay: {failure.strerror}")

    def _gathered(self) -> Iterator[FrameResult]:
        while (result := self._waiting.get()) is not None:
            try:
                self._recording.add(result)
            except OSError as error:  # As it is, it would be taken for the overlay's.
                raise LivemeshError(describe(error)) from error
            yield result

    def _write_overlay(self, results: Iterator[FrameResult]) -> None:
        if (first := next(results, None)) is None:
            return
        with new_mp4(self._pending / "overlay.mp4", survives_a_kill=True) as output:
            video = VideoWriter(output, first.camera.size_px, 30, first.time_s)
            for result in itertools.chain([first], results):
                if result.image is not None:
                    image = result.image.copy()
                    draw_people(image, result)
                    video.write(image, result.time_s)
            video.finish()


def recover(folder: Path, bodies: Sequence[BodyModel]) -> int:
    """Finish the recording that a killed run left, and give its number of frames."""
    with _lock(folder), closing(Recording.left_in(folder / PENDING / "results", bodies)) as recording:
        _mend(folder / PENDING / "overlay.mp4")
        _publish(recording, folder, f"the recording was cut off after {len(recording)} frames")
    shutil.rmtree(folder / PENDING)
    return len(recording)


def remove_stale(earlier: set[Path]) -> None:
    """Of the files that were in a recording's folder before it, those that it has not replaced."""
    for path in earlier:
        if path.name not in RECORDED_NAMES:
            path.unlink(missing_ok=True)


def _lock(folder: Path) -> AbstractContextManager[object]:
    try:
        return FileLock(folder / PENDING / "lock", thread_local=False).acquire(blocking=False)
    except Timeout as error:
        raise LivemeshError(f"another run is still recording in {folder}") from error


def _publish(recording: Recording, folder: Path, stopped_early: str = "") -> None:
    if not len(recording):
        return
    motion = recording.motion(stopped_early)
    motion.save(folder / "motion.npz")
    write_summary(motion, recording.run, folder / "summary.json")
    (folder / "overlay.mp4").unlink(missing_ok=True)  # An earlier one would not match.
    with suppress(FileNotFoundError):
        (folder / PENDING / "overlay.mp4").replace(folder / "overlay.mp4")


def _mend(overlay: Path) -> None:
    """Make an ordinary MP4 of the fragments that were written. Without any, there is no overlay."""
    try:
        with atomic_path(overlay) as partial, av.open(f"file:{overlay}") as pieces, new_mp4(partial) as output:
            video = output.add_stream_from_template(pieces.streams.video[0])
            for packet in pieces.demux(video=0):
                if packet.size and not packet.is_corrupt:
                    packet.stream = video
                    output.mux(packet)
    except (av.InvalidDataError, av.EOFError, FileNotFoundError, IndexError):
        overlay.unlink(missing_ok=True)
