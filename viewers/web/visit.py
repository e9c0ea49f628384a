"""One visitor, from arrival until all that it used is freed. Methods run on the event loop unless they say not."""

import asyncio
import json
import logging
import secrets
import threading
import time
import zipfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from ...engines.models import Models
from ...exports.results.listing import result_names_in
from ...exports.results.recorder import Recorder
from ...scene.arrays import Image
from ...scene.errors import LivemeshError
from ...scene.results.frames import FrameResult
from ...stream.session import Session
from ...stream.settings import Settings
from ...stream.sources.live import LiveSource
from .broadcast import Broadcast, Shown
from .limits import Limits
from .links import RtcLink, SocketLink
from .messages import Message, result_message
from .scratch import Scratch
from .stamp import unstamped

Mode = Literal["send", "upload", "watch"]
"""The visitor sends video; or uploads a file and watches that; or watches the server's own source."""

_CANNOT_RECORD = "The server could not write the recording. Its disk may be full."


class Visit:
    def __init__(
        self,
        link: RtcLink | SocketLink,
        mode: Mode,
        is_stamped: bool,
        body_name: str,
        models: Models | None,
        settings: Settings,
        limits: Limits,
        broadcast: Broadcast | None,
    ) -> None:
        self.id = secrets.token_urlsafe(16)
        self.mode = mode
        self.download: Path | None = None
        self._link = link
        self._is_stamped = is_stamped
        self._body_name = body_name
        self._replay = broadcast.replay if broadcast else None
        self._models = models
        self._settings = settings
        self._limits = limits
        self._broadcast = Broadcast("upload") if mode == "upload" else broadcast
        self._loop = asyncio.get_running_loop()
        self._left = asyncio.Event()
        self._heard_s = time.monotonic()
        self._source: LiveSource | None = None
        self._tracker: threading.Thread | None = None
        self._recorder: Recorder | None = None
        self._saving: asyncio.Task[None] | None = None
        self._stamp: int | None = None
        self._scratch: Scratch | None = None

    @property
    def folder(self) -> Path:
        """This visit's own, for its upload and its recording."""
        self._scratch = self._scratch or Scratch()
        return self._scratch.path

    @property
    def is_over(self) -> bool:
        return self._left.is_set()

    @property
    def wants_jpeg(self) -> bool:
        return self._link.wants_jpeg

    @property
    def wants_keyframe(self) -> bool:
        return self._link.wants_keyframe

    async def run(self) -> None:
        while not self.is_over:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._left.wait(), self._limits.silence_s / 4)
            if time.monotonic() - self._heard_s > self._limits.silence_s:
                self.leave(f"Nothing came from you for {self._limits.silence_s:g} seconds.")
        if self._broadcast:
            self._broadcast.watchers -= {self}
        if self._source:
            self._source.close()
        await self._link.close()
        if self._saving:
            await self._saving
        await asyncio.to_thread(self._free)

    def opened(self) -> None:
        if self.is_over:
            return
        self._heard_s = time.monotonic()
        flipped = self.mode == "send" and self._settings.mirror
        self._send({"type": "hello", "visit": self.id, "body": self._body_name, "flipped": flipped})
        if self._broadcast:
            self._broadcast.watchers |= {self}
            self.say(self._broadcast.status)

    def heard(self, text: str) -> None:
        self._heard_s = time.monotonic()
        if len(text) > self._limits.message_bytes:
            return self.leave(f"A message may be at most {self._limits.message_bytes // 1024} KB.")
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            message = None
        match message:
            case _ if self.is_over:
                pass
            case {"type": "ping"}:
                if not self._link.is_busy:
                    self._send({"type": "pong"})
            case {"type": "record", "on": True}:
                self._start_recording()
            case {"type": "record", "on": False}:
                self._stop_recording()
            case {"type": "play", "on": bool(is_on)} if self._replay:
                self._replay.play(is_on)
            case {"type": "seek", "frame": int(frame)} if self._replay:
                self._replay.show(frame)
            case _:
                self.leave("That message is not one that this server knows.")
        return None

    def saw(self, picture: Callable[[], Image], time_s: float | None) -> None:
        self._heard_s = time.monotonic()
        if self.mode == "send" and not self.is_over:
            source = self._source or self.track(LiveSource("browser"))
            source.put(partial(self._unstamped, picture) if self._is_stamped else picture, time_s)

    def track(self, source: LiveSource) -> LiveSource:
        if self.is_over:
            raise LivemeshError("That visit is over.")
        self._source = source
        source.on_status = self.say
        self._tracker = threading.Thread(target=self._track, args=[source], name="livemesh-visit", daemon=True)
        self._tracker.start()
        return source

    def leave(self, reason: str = "") -> None:
        if reason and not self.is_over:
            self._send({"type": "error", "message": reason})
        self._left.set()

    def record(self, result: FrameResult) -> None:
        """From any thread."""
        if recorder := self._recorder:
            recorder(result)

    def show(self, shown: Shown) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._show, shown)

    def say(self, status: str) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._send, {"type": "status", "message": status})

    def _send(self, message: Message) -> None:
        self._link.send(json.dumps(message, separators=(",", ":")))

    def _show(self, shown: Shown) -> None:
        if not self._link.is_busy:
            self._send(shown.message | {"server_ms": round(1e3 * (time.perf_counter() - shown.received_s), 2)})
        self._link.show(shown)

    def _unstamped(self, picture: Callable[[], Image]) -> Image:
        image, self._stamp = unstamped(picture())
        return image

    def _track(self, source: LiveSource) -> None:
        """On its own thread. A live session takes one frame at a time, so a result is always of the last one taken."""
        assert self._models
        reason = ""
        try:
            with closing(Session(source, self._settings, self._models).frames()) as results:
                for result in results:
                    if self._broadcast:
                        self._broadcast(result, source.received_s)
                    else:
                        self.show(Shown(result_message(result, self._stamp), source.received_s, [], b""))
                        self.record(result)
        except LivemeshError as error:
            reason = str(error)
        except Exception:
            logging.getLogger(__name__).exception("A visitor's tracking failed")
            reason = "Tracking failed. The server's terminal says why."
        self._loop.call_soon_threadsafe(self.leave, reason)

    def _start_recording(self) -> None:
        if self._recorder is None and self._models:
            source = self._broadcast.source if self._broadcast else "browser"
            try:
                self._recorder = Recorder(
                    self.folder / "recording",
                    source,
                    self._models,
                    self._settings,
                    max_s=self._limits.recording_s,
                    overwrite=True,
                    on_failure=lambda _: self._loop.call_soon_threadsafe(self._stop_recording),
                )
            except OSError:
                self._send({"type": "recorded", "frames": 0, "problem": _CANNOT_RECORD})

    def _stop_recording(self) -> None:
        if self._recorder and not self._saving and not self.is_over:
            self._saving = asyncio.create_task(self._save(self._recorder))

    async def _save(self, recorder: Recorder) -> None:
        try:
            if frames := await asyncio.to_thread(recorder.finish):
                self.download = await asyncio.to_thread(_zipped, recorder.folder)
            problem = "" if frames else "No frames came while it was recording."
        except (OSError, LivemeshError):
            frames = 0
            problem = _CANNOT_RECORD
        self._recorder = self._saving = None
        self._send({"type": "recorded", "frames": frames, "problem": problem})

    def _free(self) -> None:
        """On another thread, since all of it waits."""
        if self._tracker:
            self._tracker.join()
        if self._broadcast and self.mode == "upload":
            self._broadcast.close()
        if self._recorder:
            with suppress(OSError, LivemeshError):
                self._recorder.finish()
        if self._scratch:
            self._scratch.close()


def _zipped(folder: Path) -> Path:
    """An archive, beside a result's folder, of its files without the hidden ones."""
    with zipfile.ZipFile(path := folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in result_names_in(folder):
            archive.write(folder / name, name)
    return path
