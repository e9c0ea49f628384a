"""`livemesh live`."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

from ...exports.results.folder import ResultFolder
from ...exports.results.recorder import Recorder, check_room_to_record
from ...scene.errors import LivemeshError, describe
from ...scene.results.frames import FrameResult
from ...stream.session import Session
from ...stream.sources.live_inputs import Webcam, open_live
from ...viewers.json_lines import JsonLines
from ...viewers.warm_up import warm_up
from ...viewers.window.handle import Window, why_no_window
from ..options import models_from, settings_from

_ENDED = "The video has ended."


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
    source = open_live(options.input, options.loop, options.camera_cert, lambda why: print(why, file=sys.stderr))
    given = Path(options.input) if options.input else None
    if options.record:
        with ResultFolder(options.record, "--record") as folder:
            check_room_to_record(folder, options.overwrite, options.export, given)
    models = models_from(options)
    session = Session(source, settings, models)
    status = _Status()
    source.on_status = status.of_source
    recording = _Recording(session, options.export, status.of_recording)
    consumers: list[Callable[[FrameResult], object]] = [recording]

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
                status.viewers.append(window.say)
            else:
                view = "web"
        if view == "web":
            from ...viewers.web.broadcast import Broadcast
            from .serve import serving, wait_for_ctrl_c

            broadcast = stack.enter_context(closing(Broadcast(source.name)))
            server = stack.enter_context(serving(options, models, broadcast))
            consumers.append(lambda result: broadcast(result, source.received_s))
            status.viewers.append(broadcast.say)
        else:
            print(
                f"Tracking {source.name} ({models.engine.name} engine on {models.backend.name}). Ctrl-C stops.",
                flush=True,
            )
        if options.record:
            recording.start(options.record, options.overwrite)
        if _run(session, consumers) and view == "web":
            recording.stop()
            broadcast.has_ended = True
            broadcast.say(_ENDED)
            if server.end_films("The recording ended here, with its source."):
                print("The source has ended. The page's takes can be opened until Ctrl-C.", flush=True)
                wait_for_ctrl_c()
            else:
                server.close(_ENDED)
    if source.damage:
        print(f"Incomplete: {source.damage}.")


def _run(session: Session, consumers: list[Callable[[FrameResult], object]]) -> bool:
    """Gives whether the source ended, rather than the user stopping it."""
    has_ended = False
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
        has_ended = True
    print(f"Tracked {tracked} of {offered} frames, with {len(people)} {'person' if len(people) == 1 else 'people'}.")
    return has_ended


class _Status:
    """What is wrong, for the terminal and the viewers. A recording's failure stays shown until the next recording."""

    def __init__(self) -> None:
        self.viewers: list[Callable[[str], object]] = []
        self._source = ""
        self._recording = ""

    def of_source(self, status: str) -> None:
        self._source = status
        self._tell(status)

    def of_recording(self, status: str) -> None:
        self._recording = status
        self._tell(status)

    def _tell(self, news: str) -> None:
        for say in self.viewers:
            say(self._recording or self._source)
        if news:
            with suppress(OSError):  # The terminal's text may be going to the disk that is full.
                print(f"livemesh: {news}", file=sys.stderr, flush=True)


class _Recording:
    """Started by `--record`, and turned on and off from the window's thread."""

    def __init__(self, session: Session, formats: tuple[str, ...], on_status: Callable[[str], object]) -> None:
        self.on_change: Callable[[bool], object] = lambda is_on: None
        self._session = session
        self._formats = formats
        self._on_status = on_status
        self._recorder: Recorder | None = None

    def __call__(self, result: FrameResult) -> None:
        if recorder := self._recorder:
            recorder(result)

    def start(self, folder: Path, overwrite: bool = False) -> None:
        session = self._session
        self._on_status("")
        self._recorder = Recorder(
            folder,
            session.source.name,
            session.models,
            session.settings,
            overwrite=overwrite,
            formats=self._formats,
            on_failure=self._failed,
        )
        self.on_change(True)

    def stop(self) -> None:
        recorder = self._recorder
        self._recorder = None
        self.on_change(False)
        if recorder and (frames := recorder.finish()):
            print(f"Recorded {frames} frames in {recorder.folder}", flush=True)

    def toggle(self) -> None:
        try:
            if self._recorder:
                self.stop()
            elif not (folder := Path(time.strftime("livemesh-%Y%m%d-%H%M%S"))).exists():
                self.start(folder)
        except (OSError, LivemeshError) as error:
            self._on_status(f"Cannot record: {describe(error)}")

    def _failed(self, problem: str) -> None:
        recorder = self._recorder
        self.on_change(recorder is not None and recorder.is_recording)
        self._on_status(problem)
