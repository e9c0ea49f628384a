"""One visitor, from arrival until all that it used is freed. Methods run on the event loop unless they say not."""

import asyncio
import json
import logging
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from ...engines.models import Models
from ...scene.arrays import Image
from ...scene.errors import LivemeshError
from ...stream.session import Session
from ...stream.settings import Settings
from ...stream.sources.live import LiveSource
from .broadcast import Broadcast, Shown
from .limits import Limits
from .links import RtcLink, SocketLink
from .messages import Message, result_message
from .scratch import Scratch
from .stamp import unstamped
from .takes.studio import Studio
from .takes.take import Take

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
        studio: Studio | None,
        owner: str,
    ) -> None:
        """Its recordings become takes of that `owner`, in the `studio`."""
        self.id = secrets.token_urlsafe(16)
        self.mode = mode
        self.recorded: Take | None = None
        self._link = link
        self._is_stamped = is_stamped
        self._body_name = body_name
        self._replay = broadcast.replay if broadcast else None
        self._models = models
        self._settings = settings
        self._limits = limits
        self._broadcast = Broadcast("upload") if mode == "upload" else broadcast
        self._studio = studio
        self._owner = owner
        self._feed = broadcast or self
        self._loop = asyncio.get_running_loop()
        self._left = asyncio.Event()
        self._heard_s = time.monotonic()
        self._source: LiveSource | None = None
        self._tracker: threading.Thread | None = None
        self._recording: Take | None = None
        self._saving: asyncio.Task[None] | None = None
        self._stamp: int | None = None
        self._scratch: Scratch | None = None

    @property
    def folder(self) -> Path:
        """This visit's own, for its upload."""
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
            if self._studio and self._recording:
                self._studio.heard_from(self._recording)
                if self._recording not in self._studio.films:  # It has met a limit.
                    self._stop_recording()
        if self._broadcast:
            self._broadcast.watchers -= {self}
        if self._source:
            self._source.close()
        await self._link.close()
        self._stop_recording()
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
        assert self._studio
        reason = ""
        try:
            with closing(Session(source, self._settings, self._models).frames()) as results:
                for result in results:
                    if self._broadcast:
                        self._broadcast(result, source.received_s)
                    else:
                        self.show(Shown(result_message(result, self._stamp), source.received_s, [], b""))
                    self._studio.saw(self._feed, result)
        except LivemeshError as error:
            reason = str(error)
        except Exception:
            logging.getLogger(__name__).exception("A visitor's tracking failed")
            reason = "Tracking failed. The server's terminal says why."
        self._loop.call_soon_threadsafe(self.leave, reason)

    def _start_recording(self) -> None:
        if self._recording is None and self._studio:
            try:
                self._recording = self._studio.start_film(self._owner, secrets.token_hex(8), "Recording", self._feed)
            except (OSError, LivemeshError) as error:
                problem = _CANNOT_RECORD if isinstance(error, OSError) else str(error)
                self._send({"type": "recorded", "frames": 0, "problem": problem})

    def _stop_recording(self) -> None:
        if self._studio and self._recording and not self._saving:
            self._saving = asyncio.create_task(self._save(self._studio, self._recording))

    async def _save(self, studio: Studio, take: Take) -> None:
        await studio.end_film(take)
        self.recorded = take if take.frames else None
        self._recording = self._saving = None
        self._send({"type": "recorded", "frames": take.frames, "problem": take.problem})

    def _free(self) -> None:
        """On another thread, since all of it waits."""
        if self._tracker:
            self._tracker.join()
        if self._broadcast and self.mode == "upload":
            self._broadcast.close()
        if self._scratch:
            self._scratch.close()
