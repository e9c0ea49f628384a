"""`livemesh live`."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

from ...exports import export
from ...exports.overlay.footage import overlay_in
from ...exports.results.job import earlier_results
from ...exports.results.recorder import PENDING, Recorder, remove_stale
from ...scene.errors import LivemeshError
from ...scene.motion import Motion
from ...scene.results import FrameResult
from ...stream.session import Session
from ...stream.sources.live_inputs import Webcam, open_live
from ...viewers.json_lines import JsonLines
from ...viewers.warm_up import warm_up
from ...viewers.window.handle import Window, why_no_window
from ..options import models_from, settings_from


def live(options: Namespace) -> None:
    lines = sys.stdout
    with redirect_stdout(sys.stderr if options.json else lines):
        _live(options, lines)


def chosen_view(options: Namespace) -> str:
    view: str = options.view or ("web" if why_no_window() else "open3d")
    if view == "open3d" and (reason := why_no_window()):
        raise LivemeshError(reason)
    return view


def has_opened(window: Window, options: Namespace) -> bool:
    """If it cannot, the page is to take its place, unless the window was asked for."""
    try:
        window.wait_until_open()
    except LivemeshError as error:
        if options.view:
            raise
        print(f"livemesh: {error}", file=sys.stderr)
        return False
    return True


def _live(options: Namespace, lines: TextIO) -> None:
    view = chosen_view(options)
    if options.export and not options.record and view != "open3d":
        raise LivemeshError("--export needs a recording: add --record DIR")
    settings = settings_from(options)
    source = open_live(options.input, options.loop)
    given = Path(options.input) if options.input else None
    earlier = set()
    if options.record:
        if (options.record / PENDING).is_dir() and not options.overwrite:
            advice = f"`livemesh recover {options.record}` saves it, and --overwrite discards it"
            raise LivemeshError(f"{options.record} holds a recording that has not ended; {advice}")
        earlier = earlier_results(given, options.record, options.overwrite, "--record")
    models = models_from(options)
    session = Session(source, settings, models)
    recording = _Recording(session, options.export, earlier)
    consumers: list[Callable[[FrameResult], object]] = [recording]
    listeners: list[Callable[[str], object]] = [_print_status]
    source.on_status = lambda status: [listener(status) for listener in listeners]

    with ExitStack() as stack:
        stack.callback(recording.stop)
        if options.json:
            consumers.append(JsonLines(lines, source.close))
        if options.vmc:
            from ...viewers.vmc import VmcSender

            consumers.append(stack.enter_context(closing(VmcSender(options.vmc))))
        if view == "open3d":
            window = Window(source.close, recording.toggle, mirrored=isinstance(source, Webcam))
            stack.callback(window.close)
        warm_up(models, settings)  # While the window's process starts.
        if view == "open3d":
            if has_opened(window, options):
                recording.on_change = lambda is_on: setattr(window, "is_recording", is_on)
                consumers.append(window)
                listeners.append(window.say)
            else:
                view = "web"
        if view == "web":
            from ...viewers.web.broadcast import Broadcast
            from .serve import serving

            broadcast = stack.enter_context(closing(Broadcast(source.name)))
            stack.enter_context(serving(options, models, broadcast))
            consumers.append(lambda result: broadcast(result, source.received_s))
            listeners.append(broadcast.say)
        else:
            print(
                f"Tracking {source.name} ({models.engine.name} engine on {models.backend.name}). Ctrl-C stops.",
                flush=True,
            )
        if options.record:
            recording.start(options.record)
        _run(session, consumers)
    if source.damage:
        print(f"Incomplete: {source.damage}.")


def _run(session: Session, consumers: list[Callable[[FrameResult], object]]) -> None:
    tracked = 0
    offered = 0
    people = set()
    with suppress(KeyboardInterrupt), closing(session.frames()) as results:
        for result in results:
            for consume in consumers:
                consume(result)
            tracked = tracked + 1
            offered = result.index + 1
            people.update(result.rows["track_id"].tolist())
    print(f"Tracked {tracked} of {offered} frames, with {len(people)} {'person' if len(people) == 1 else 'people'}.")


def _print_status(status: str) -> None:
    if status:
        print(f"livemesh: {status}", file=sys.stderr)


class _Recording:
    """Started by `--record`, and turned on and off from the window's thread."""

    def __init__(self, session: Session, formats: tuple[str, ...], earlier: set[Path]) -> None:
        """`earlier` are the files that the first recording replaces."""
        self.on_change: Callable[[bool], object] = lambda is_on: None
        self._session = session
        self._formats = formats
        self._earlier = earlier
        self._recorder: Recorder | None = None

    def __call__(self, result: FrameResult) -> None:
        if recorder := self._recorder:
            recorder(result)

    def start(self, folder: Path) -> None:
        self._recorder = Recorder(folder, self._session.source.name, self._session.models, self._session.settings)
        self.on_change(True)

    def stop(self) -> None:
        recorder = self._recorder
        self._recorder = None
        self.on_change(False)
        if recorder and (frames := recorder.finish()):
            print(f"Recorded {frames} frames in {recorder.folder}", flush=True)
            remove_stale(self._earlier)
            if self._formats:
                motion = Motion.load(recorder.folder / "motion.npz", [self._session.models.engine.body])
                export(motion, recorder.folder, self._formats, overlay=overlay_in(recorder.folder))
        self._earlier = set()

    def toggle(self) -> None:
        try:
            if self._recorder:
                self.stop()
            elif not (folder := Path(time.strftime("livemesh-%Y%m%d-%H%M%S"))).exists():
                self.start(folder)
        except (OSError, LivemeshError) as error:
            print(f"livemesh: cannot record: {error}", file=sys.stderr)
