"""Saving live results as the files that `livemesh process` writes, without holding up the tracking."""

import itertools
import queue
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import av

from ...engines.models import Models
from ...scene.body import BodyModel
from ...scene.errors import LivemeshError, describe
from ...scene.files import atomic_path
from ...scene.results.frames import FrameResult
from ...stream.recording import LeftRecording, Recording
from ...stream.settings import Settings
from ..overlay.draw import draw_people
from ..overlay.video import VideoWriter, new_mp4
from ..registry import Export
from .folder import RECORDING, ResultFolder
from .publish import foreseen_names, publish
from .summary import read_summary

MAX_WAITING_PICTURES = 30
"""When drawing and encoding fall this far behind, the overlay skips frames. `motion.npz` never does."""

_OVERLAY = "overlay.mp4"
_RESULTS = "results"


def check_room_to_record(
    folder: ResultFolder, overwrite: bool, formats: Sequence[str], source: Path | None = None
) -> None:
    """Refuse a folder in which a recording would replace what it may not."""
    if folder.recording.is_dir() and not overwrite:
        advice = f"`livemesh recover {folder.path}` saves it, and --overwrite discards it"
        raise LivemeshError(f"{folder.path} holds a recording that has not ended; {advice}")
    folder.check_room(foreseen_names(folder, _OVERLAY, formats), overwrite, source)


class Recorder:
    """Call it with each result, from any thread, and then `finish` it. It holds the folder's lock until then."""

    def __init__(
        self,
        folder: Path,
        source: str,
        models: Models,
        settings: Settings,
        *,
        max_s: float = float("inf"),
        overwrite: bool = False,
        formats: Sequence[str] = (),
        on_failure: Callable[[str], object] = lambda problem: None,
    ) -> None:
        """`on_failure` is told in a sentence, from another thread, as soon as something cannot be written."""
        self.folder = folder
        self._end_s = time.monotonic() + max_s
        self._exports = [Export(format) for format in formats]
        self._on_failure = on_failure
        with ExitStack() as stack:
            self._result = stack.enter_context(ResultFolder(folder, "--record"))
            check_room_to_record(self._result, overwrite, formats)
            self._pending = self._result.recording
            shutil.rmtree(self._pending, ignore_errors=True)
            self._pending.mkdir()
            run = {"engine": models.engine.name, "backend": models.backend.name, "causal": True}
            body = models.engine.body
            self._recording = Recording.begin(
                self._pending / _RESULTS, body, source, settings.mirror, settings.rotate or 0, **run
            )
            self._result.end_run()
            stack.pop_all()
        self._waiting: queue.SimpleQueue[FrameResult | None] = queue.SimpleQueue()
        self._finished = threading.Event()
        self._thread = ThreadPoolExecutor(1, "livemesh-record")
        self._written = self._thread.submit(self._write)

    @property
    def is_recording(self) -> bool:
        return not (self._finished.is_set() or self._written.done()) and time.monotonic() <= self._end_s

    def __call__(self, result: FrameResult) -> None:
        if self.is_recording:
            self._waiting.put(result if self._waiting.qsize() < MAX_WAITING_PICTURES else replace(result, image=None))

    def finish(self) -> int:
        """Wait for the files, and give the number of frames in them. With none, nothing is written."""
        self._finished.set()
        self._waiting.put(None)
        self._thread.shutdown()
        self._written.result()
        return len(self._recording)

    def _write(self) -> None:
        with self._result:
            try:
                with closing(self._recording):
                    overlay_problem = self._record()
                    motion = self._recording.motion() if len(self._recording) else None
                if motion is None:
                    shutil.rmtree(self._pending)
                else:
                    publish(self._result, motion, self._recording.run, stage=self._pending, exports=self._exports)
            except (OSError, LivemeshError) as error:
                problem = f"the motion is saved in {self.folder}, but not its exports: {describe(error)}"
                if self._pending.exists():
                    advice = f"`livemesh recover {self.folder}` saves what was recorded"
                    problem = f"cannot write the recording ({describe(error)}); {advice}"
                if not self._finished.is_set():
                    self._finished.set()
                    self._on_failure(f"The recording has stopped: {describe(error)}")
                raise LivemeshError(problem) from error
        if overlay_problem:
            raise LivemeshError(f"the motion is saved in {self.folder}, but not the overlay: {overlay_problem}")

    def _record(self) -> str:
        """Write results until the last, and give the reason why there is no overlay, if there is none."""
        results = self._gathered()
        try:
            self._write_overlay(results)
        except OSError as error:
            (self._pending / _OVERLAY).unlink(missing_ok=True)  # Which makes room for the motion.
            problem = error.strerror or describe(error)
            self._on_failure(f"Recording the motion only, without the overlay: {problem}")
            for _ in results:
                pass
            return problem
        return ""

    def _gathered(self) -> Iterator[FrameResult]:
        while (result := self._waiting.get()) is not None:
            try:
                self._recording.add(result)
            except OSError as error:  # As it is, it would be taken for the overlay's.
                raise LivemeshError(error.strerror or describe(error)) from error
            yield result

    def _write_overlay(self, results: Iterator[FrameResult]) -> None:
        if (first := next(results, None)) is None:
            return
        with new_mp4(self._pending / _OVERLAY, survives_a_kill=True) as output:
            video = VideoWriter(output, first.camera.size_px, 30, first.time_s)
            for result in itertools.chain([first], results):
                if result.image is not None:
                    image = result.image.copy()
                    draw_people(image, result)
                    video.write(image, result.time_s)
            video.finish()


def recover(path: Path, bodies: Sequence[BodyModel], overwrite: bool = False) -> int:
    """Finish the recording that a killed run left, and give its number of frames."""
    if not (path / RECORDING).is_dir():
        raise LivemeshError(f"{path} holds no recording that was cut off; for `process`, use --resume")
    with ResultFolder(path, "folder") as folder:
        if not folder.recording.is_dir():  # It was killed while it was published, which the folder has now finished.
            return int(read_summary(path)["frames"])
        folder.check_room(foreseen_names(folder, _OVERLAY, ()), overwrite)
        with closing(LeftRecording(folder.recording / _RESULTS, bodies)) as recording:
            if not len(recording):
                shutil.rmtree(folder.recording, ignore_errors=True)
                raise LivemeshError(f"the recording in {path} was cut off before its first frame was kept")
            motion = recording.motion(f"the recording was cut off after {len(recording)} frames")
        _mend(folder.recording / _OVERLAY)
        folder.end_run()
        publish(folder, motion, recording.run, stage=folder.recording)
    return len(motion)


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
