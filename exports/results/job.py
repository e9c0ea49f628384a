"""One file's whole job: observe, solve and publish. The command line, a cluster and a server all call `run_job`."""

import math
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ...engines.models import Models
from ...scene.errors import LivemeshError
from ...scene.mannequin import mannequin_of
from ...scene.results.frames import Shot
from ...scene.results.motion import Motion
from ...stream import load
from ...stream.observe.keypoints import KeypointObserver
from ...stream.observe.tracking import TrackingObserver
from ...stream.session import MakeObserver, Session
from ...stream.settings import Settings
from ...stream.sources.files import Source, fingerprint, open_source
from ...stream.sources.keypoints import Keypoints
from ...stream.sources.pictures import numbered_series
from ..exporting import add_exports, check_character_stays
from ..overlay import USUAL_LAYERS
from ..overlay.video import overlay_name, write_overlay
from ..progress import OnProgress, Progress, begin_stage, unwatched
from ..registry import AS_FILMED, Export, Rigging, export_named, exports_of
from .folder import ResultFolder, is_finished, overlay_in
from .publish import foreseen_names, publish
from .summary import read_summary

LENGTH_TOLERANCE_FRAMES = 2
"""How far the length that a file states may be from the number of its frames."""

_REQUEST = "request.txt"
"""Among a run's observations: all that was asked for. With it, damage can be told from a different request."""


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    settings: Settings = field(default_factory=Settings)
    start_s: float = 0.0
    end_s: float = math.inf
    fps: float | None = None
    """The rate of a folder of numbered pictures, or of a stream that has no times."""
    keypoints: Path | None = None
    """Another program's 2D keypoints for the whole file, to take in place of our own."""
    overlay: bool = True
    layers: tuple[str, ...] = USUAL_LAYERS
    """What the overlay shows."""
    formats: tuple[str, ...] = ()
    rigging: Rigging = AS_FILMED
    earlier: Literal["refuse", "overwrite", "resume", "complete"] = "refuse"
    """What to do about earlier work in the folder. `complete` resumes an interrupted run, and to a finished result of
    the same file only adds the formats that it lacks."""
    models_folder: Path | None = None
    """The store that has the body of such a finished result, if that is not the open one."""

    @property
    def exports(self) -> list[Export]:
        return exports_of(self.formats, rigging=self.rigging)


class Outcome(NamedTuple):
    state: Literal["done", "skipped", "stopped"]
    note: str
    """Why the result is incomplete, or what was done instead of tracking."""
    frames: int = 0
    people: int = 0
    """The most in any one frame."""
    seconds: float = 0.0
    first_shot: Shot | None = None
    ids: int = 0
    """Whoever is seen again after a cut or a long absence has a new one."""
    notices: tuple[str, ...] = ()

    @property
    def found(self) -> str:
        """Who and how much, in words."""
        people = {0: "Nobody", 1: "1 person"}.get(self.people, f"{self.people} people")
        if self.ids > self.people:
            people = f"At most {people} at once, under {self.ids} ids,"
        return f"{people} in {self.frames} {'frame' if self.frames == 1 else 'frames'}"


class _Stopped(Exception):
    """Ends drawing or exporting from within its progress callback."""


def run_job(
    path: Path,
    out: Path,
    options: JobOptions,
    load_models: Callable[[], Models],
    on_progress: OnProgress = unwatched,
    stop: threading.Event | None = None,
    before_frame: Callable[[int], object] = lambda number: None,
) -> Outcome:
    """Make the result of the file at `path` in the folder `out`.

    `load_models` is called once all that can be checked without the networks has been. Setting `stop`, from any thread,
    ends the job so that it can be resumed; the frames so far are saved unless they would replace an earlier result.
    `before_frame` is the `Session`'s.
    """
    start_s = time.perf_counter()
    stop = stop or threading.Event()

    def unless_stopped(progress: Progress) -> None:
        on_progress(progress)
        if stop.is_set():
            raise _Stopped(progress.stage.lower())

    def draw(stage: Path) -> Path:
        overlay = stage / overlay_name(source)
        advance = begin_stage("Drawing", len(motion), unless_stopped)
        write_overlay(source, motion, overlay, session.stopwatch, advance, options.layers)
        return overlay

    try:
        if options.earlier == "complete" and is_finished(out):
            return _complete(path, out, options, unless_stopped)
        source = open_source(path, options.start_s, options.end_s, options.fps)
        content = fingerprint(path)
        observer = _observer(options)
        with ResultFolder(out) as folder:
            _check_room(folder, path, source, options)
            models = load_models()
            session = Session(source, options.settings, models, observer)
            session.before_frame = before_frame
            if options.overlay:  # It is built while tracking waits for a network.
                threading.Thread(target=mannequin_of, args=[models.engine.body], name="livemesh-mannequin").start()
            is_continued = _prepare_observations(folder, session, content, options)
            motion = _track(folder, session, is_continued, on_progress, stop)
            run = {
                "engine": models.engine.name,
                "backend": models.backend.name,
                "causal": options.settings.causal,
                "tracking_s": round(time.perf_counter() - start_s, 2),
            }
            if session.was_stopped:
                is_own_start = is_continued and not folder.listing.is_whole and folder.listing.fingerprint == content
                if folder.replaceable() and not is_own_start:
                    return Outcome("stopped", f"{motion.stopped_early}; the earlier result in {out} stays")
                publish(folder, motion, run, fingerprint=content, is_whole=False)
                return Outcome("stopped", f"{motion.stopped_early}, which are saved in {out}")
            publish(
                folder,
                motion,
                run,
                draw=draw if options.overlay else None,
                exports=options.exports,
                fingerprint=content,
                on_progress=unless_stopped,
            )
            folder.end_run()
    except _Stopped as stage:
        return Outcome("stopped", f"stopped while {stage}")
    return Outcome(
        "done",
        motion.stopped_early,
        frames=len(motion),
        people=int(np.bincount(motion.rows["frame"]).max(initial=0)),
        seconds=time.perf_counter() - start_s,
        first_shot=motion.shots[0],
        ids=len(np.unique(motion.rows["track_id"])),
        notices=tuple(session.notices),
    )


def is_collection(path: Path, options: JobOptions) -> bool:
    """Whether it is a folder of files that each make a job, rather than of one take's pictures."""
    return path.is_dir() and not (options.fps and numbered_series(path))


def _observer(options: JobOptions) -> MakeObserver:
    if options.keypoints is None:
        return TrackingObserver
    if options.start_s or options.end_s < math.inf:
        raise LivemeshError("--keypoints are numbered by the whole file's frames, so they go without --start and --end")
    return partial(KeypointObserver, Keypoints.read(options.keypoints))


def _check_room(folder: ResultFolder, path: Path, source: Source, options: JobOptions) -> None:
    was_interrupted = folder.unfinished.is_dir()
    if was_interrupted and options.earlier == "refuse":
        raise LivemeshError(f"{folder.path} holds a run that was interrupted; add --resume or --overwrite")
    formats = [export.format for export in options.exports]
    names = foreseen_names(folder, overlay_name(source) if options.overlay else None, formats)
    check_character_stays(folder, options.exports, folder.replaceable())
    folder.check_room(names, options.earlier == "overwrite" or was_interrupted, path)


def _prepare_observations(folder: ResultFolder, session: Session, content: str, options: JobOptions) -> bool:
    """Put the observations that can be used again in `folder.unfinished`, and say whether there are any."""
    models = session.models
    request = repr(
        (content, options.start_s, options.end_s, options.fps, options.settings, models.engine.name, models.quality)
    )
    usable = [path for path in (folder.unfinished, folder.cache) if path.is_dir() and session.can_continue(path)]
    if options.earlier != "overwrite" and folder.unfinished not in usable:
        earlier = folder.unfinished / _REQUEST
        if earlier.is_file() and earlier.read_bytes() not in (b"", request.encode()):
            raise LivemeshError("the interrupted run had another input or other settings; use those, or --overwrite")
    for path in (folder.unfinished, folder.cache):
        if path not in usable[:1]:
            shutil.rmtree(path, ignore_errors=True)
    if usable[:1] == [folder.cache]:
        folder.cache.replace(folder.unfinished)
    folder.unfinished.mkdir(exist_ok=True)
    (folder.unfinished / _REQUEST).write_bytes(request.encode())
    return bool(usable)


def _track(
    folder: ResultFolder, session: Session, is_continued: bool, on_progress: OnProgress, stop: threading.Event
) -> Motion:
    has_observations = is_continued
    advance: Callable[[], object]

    def on_frame() -> None:
        nonlocal has_observations
        has_observations = True
        advance()
        if stop.is_set():
            session.stop()

    def on_restart() -> None:
        nonlocal advance
        advance = begin_stage("Tracking", session.source.frame_count, on_progress)

    try:
        advance = begin_stage("Tracking", session.source.frame_count, on_progress)
        return session.motion(on_frame, folder.unfinished, on_restart)
    finally:
        if not has_observations:
            shutil.rmtree(folder.unfinished, ignore_errors=True)


def _complete(path: Path, out: Path, options: JobOptions, on_progress: OnProgress) -> Outcome:
    """Add the formats that a finished result lacks, if it is of this file."""
    with ResultFolder(out) as folder:
        note = "done before"
        if folder.listing.fingerprint:
            is_same = folder.listing.fingerprint == fingerprint(path)
        else:  # Version 1 kept no fingerprint.
            summary = read_summary(out)
            frames = open_source(path, options.start_s, options.end_s, options.fps).frame_count or 0
            is_as_long = abs(summary.get("frames", math.inf) - frames) <= LENGTH_TOLERANCE_FRAMES
            is_same = summary.get("source") == path.name and is_as_long
            note = "done before, going by its name and length"
        if not is_same:
            advice = "add --overwrite to replace it, or choose another --out"
            raise LivemeshError(f"{out} holds the result of a different file; {advice}")
        present = {export.format for export in folder.exports() if export.person is None}
        for name in folder.listing.inherited:  # Version 1 did not note whether an export was of everyone.
            if (named := export_named(name)) and named.person is not None:
                present.add(named.format)
        if not (missing := [export for export in options.exports if export.format not in present]):
            return Outcome("skipped", note)
        add_exports(folder, load(out, options.models_folder), missing, False, overlay_in(out), on_progress)
    return Outcome("done", f"{note}; exported {', '.join(export.format for export in missing)}")
