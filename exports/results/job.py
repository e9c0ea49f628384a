"""One file's whole job: track, save, draw, export."""

import shutil
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ...cli.options import settings_from
from ...engines.models import Models
from ...scene.errors import LivemeshError
from ...scene.results import Shot
from ...stream.session import Session
from ...stream.sources.files import open_source
from .. import export
from ..overlay.footage import OVERLAY_NAMES, overlay_in
from ..overlay.video import overlay_name, write_overlay
from ..registry import exported
from .summary import write_summary

RESULT_NAMES = ("motion.npz", "summary.json", *OVERLAY_NAMES)
UNFINISHED = ".unfinished"
"""The folder, among the results, of the run's journal. It is removed last, so it marks a run that did not end."""


class Outcome(NamedTuple):
    frames: int
    people: int
    seconds: float
    first_shot: Shot
    stopped_early: str
    interrupted: bool


class Job:
    def __init__(self, path: Path, out: Path, options: Namespace) -> None:
        """Checks all that can be checked before the networks are loaded."""
        self._start_s = time.perf_counter()
        self._out = out
        self._options = options
        self._settings = settings_from(options)
        self._source = open_source(path, options.start, options.end)
        self._session: Session | None = None
        self._stopping = False
        unfinished = (out / UNFINISHED).is_dir()
        if unfinished and not (options.resume or options.overwrite):
            raise LivemeshError(f"{out} holds a run that was interrupted; add --resume or --overwrite")
        self._earlier = earlier_results(path, out, options.overwrite or unfinished)

    def stop(self) -> None:
        """From any thread: save what has been tracked, and end."""
        self._stopping = True
        if self._session:
            self._session.stop()

    def run(self, models: Models, show_progress: bool = True) -> Outcome:
        out = self._out
        source = self._source
        journal = self._out / UNFINISHED
        self._session = session = Session(source, self._settings, models)
        if self._stopping:
            session.stop()
        if not self._options.resume:
            shutil.rmtree(journal, ignore_errors=True)
        resuming = journal.exists()
        frames = 0
        journal.mkdir(parents=True, exist_ok=True)
        with progress("Tracking", source.frame_count, show_progress) as advance:

            def on_frame() -> None:
                nonlocal frames
                frames += 1
                advance()

            try:
                motion = session.motion(on_frame, journal)
            finally:
                if not frames and not resuming:
                    shutil.rmtree(journal)

        motion.save(out / "motion.npz")
        for stale in {*self._earlier, *out.glob(".partial-*")} - {out / "motion.npz"}:
            stale.unlink()
        run = {
            "engine": models.engine.name,
            "backend": models.backend.name,
            "causal": self._settings.causal,
            "tracking_s": round(time.perf_counter() - self._start_s, 2),
        }
        write_summary(motion, run, out / "summary.json")
        if not session.was_stopped:
            if self._options.overlay:
                with progress("Drawing", len(motion), show_progress) as advance:
                    write_overlay(
                        source, motion, out / overlay_name(source), session.stopwatch, self._unless_stopping(advance)
                    )
            export(motion, out, self._options.export, overlay=overlay_in(out))
            shutil.rmtree(journal)
        people = len(np.unique(motion.rows["track_id"]))
        seconds = time.perf_counter() - self._start_s
        return Outcome(len(motion), people, seconds, motion.shots[0], motion.stopped_early, session.was_stopped)

    def _unless_stopping(self, advance: Callable[[], object]) -> Callable[[], object]:
        def step() -> None:
            if self._stopping:
                raise KeyboardInterrupt
            advance()

        return step


@contextmanager
def progress(title: str, frames: int | None, show: bool = True) -> Iterator[Callable[[], object]]:
    with tqdm(desc=title, total=frames, unit=" frames", leave=False, disable=None if show else True) as bar:
        yield bar.update


def earlier_results(source: Path | None, out: Path, overwrite: bool, flag: str = "--out") -> set[Path]:
    """The files of an earlier run, exports included, which the caller may replace."""
    if out.exists() and not out.is_dir():
        raise LivemeshError(f"{flag} must be a folder, and {out} is a file")
    earlier = {out / name for name in RESULT_NAMES if (out / name).exists()} | exported(out)
    if source and source.exists() and any(path.samefile(source) for path in earlier):
        raise LivemeshError(f"the results would replace the input, {source}; choose another {flag}")
    if earlier and not overwrite:
        raise LivemeshError(f"{min(earlier)} exists; add --overwrite to replace it, or choose another {flag}")
    return earlier
