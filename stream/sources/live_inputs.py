"""Webcams, network streams and files played at their own pace."""

import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

import av
import cv2
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from cv2_enumerate_cameras import enumerate_cameras

from ...scene.arrays import Image
from ...scene.errors import LivemeshError
from .files import open_source, upright_rgb
from .live import LiveSource

SCHEMES = ("rtsp", "rtsps", "http", "https")
CONNECT_S, SILENCE_S = 5.0, 2.0
"""How long a host may take to answer, and how long it may then send nothing."""

_CAMERA_API = {"darwin": cv2.CAP_AVFOUNDATION, "win32": cv2.CAP_DSHOW}.get(sys.platform, cv2.CAP_V4L2)
_FRAME_S = 1 / 30


def open_live(wanted: str | None, loop: bool = False) -> LiveSource:
    """An address, a file, or a camera by its index, its device or part of its name. The default is the first camera."""
    if wanted and "://" in wanted:
        return NetworkStream(wanted)
    if wanted and not wanted.isdecimal() and Path(wanted).exists() and not Path(wanted).is_char_device():
        return PacedFile(Path(wanted), loop)
    return Webcam(wanted)


class PacedFile(LiveSource):
    """Frames keep the file's own timestamps, which go on rising when it loops."""

    def __init__(self, path: Path, loop: bool = False) -> None:
        self._file = open_source(path)
        self._loop = loop
        self.stated_lens = self._file.stated_lens
        super().__init__(self._file.name)

    def read(self) -> None:
        pace = _Pace()
        offset_s = 0.0
        while self.wait():
            first_s = last_s = 0.0
            with closing(self._file.frames()) as frames:
                for frame in frames:
                    first_s = first_s if frame.number else frame.time_s
                    last_s = frame.time_s
                    if not self.wait(pace.until(offset_s + last_s)):
                        return
                    self.put(partial(cast, Image, frame.image), offset_s + last_s)
            self.damage = self._file.damage
            if not self._loop:
                return
            offset_s += last_s - first_s + _FRAME_S


class Webcam(LiveSource):
    def __init__(self, wanted: str | None) -> None:
        self._wanted = wanted
        self._capture, name = self._open()
        super().__init__(name)

    def read(self) -> None:
        try:
            while self.wait():
                grabbed, bgr = self._capture.read()
                if grabbed:
                    self.put(partial(_from_bgr, cast(Image, bgr)))
                    continue
                self._capture.release()
                self.lost(f"{self.name} has stopped: it was unplugged, or another program has it. Waiting for it.")
                if not (self._wanted or "").isdecimal():
                    self._wanted = self.name  # It may come back under another index.
                try:
                    self._capture, _ = self._open()
                except LivemeshError:
                    continue
        finally:
            self._capture.release()

    def _open(self) -> tuple[cv2.VideoCapture, str]:
        cameras = sorted(enumerate_cameras(_CAMERA_API), key=lambda camera: camera.index)
        wanted = self._wanted or ""
        if wanted.isdecimal():
            matches = [camera for camera in cameras if camera.index == int(wanted)]
        else:
            device = str(Path(wanted).resolve())
            matches = [camera for camera in cameras if camera.path == device or wanted.lower() in camera.name.lower()]
        if not matches:
            known = ", ".join(f"{camera.index} ({camera.name})" for camera in cameras)
            missing = f"there is no camera or file called {wanted}" if wanted else "no camera was found"
            advice = f"the cameras are {known}" if known else "connect a camera, or name a video or an address"
            raise LivemeshError(f"{missing}; {advice}")
        capture = cv2.VideoCapture(matches[0].index, _CAMERA_API)
        # Most USB cameras reach 30 frames a second at this size only as JPEG. Each takes the nearest mode that it has.
        # DirectShow applies the format along with the size, and forgets it if the rate is set afterwards.
        capture.set(cv2.CAP_PROP_FPS, 30)
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1280)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 720)
        if not capture.read()[0]:
            capture.release()
            raise LivemeshError(f"{matches[0].name} gives no picture: another program has it, or access is not allowed")
        return capture, matches[0].name


class NetworkStream(LiveSource):
    """Once reached it is reconnected for ever, unless it is a whole file that has been played to its end."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
        except ValueError as error:
            raise LivemeshError("that address cannot be understood") from error
        if parts.scheme not in SCHEMES:
            raise LivemeshError(f"an address must start with {', '.join(SCHEMES)}, not {parts.scheme}")
        # A password may be before the host or in the query, and may hold any character.
        place = url.partition("://")[2].rpartition("@")[2].partition("?")[0]
        super().__init__(f"{parts.scheme}://{place}")
        self._url = url
        self._reformatter = VideoReformatter()

    def read(self) -> None:
        reached = False
        while self.wait():
            try:
                with self._connect() as container:
                    reached = True
                    self._play(container)
                    if container.duration:
                        return
                cause = "the stream ended"
            except av.FFmpegError as error:
                cause = "no answer" if isinstance(error, av.ExitError) else str(error.strerror)
                if not reached:
                    raise LivemeshError(f"cannot open {self.name}: {cause}") from None
            self.lost(self._status if self._is_lost else f"Lost {self.name} ({cause}). Reconnecting.")

    def _connect(self) -> InputContainer:
        options = {
            "protocol_whitelist": "http,https,tcp,tls,rtp,udp,crypto",
            "rtsp_transport": "tcp",
            "analyzeduration": "300000",
        }
        return av.open(self._url, options=options, timeout=(CONNECT_S, SILENCE_S), metadata_errors="replace")

    def _play(self, container: InputContainer) -> None:
        if not container.streams.video:
            raise LivemeshError(f"{self.name} has no video")
        stream = container.streams.video[0]
        aspect = float(stream.sample_aspect_ratio or 1)
        # Files and their segments arrive faster than they play. Pacing a camera would keep its first backlog for ever.
        pace = _Pace() if container.duration or container.format.name in ("hls", "dash") else None
        for packet in container.demux(stream):
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                continue
            for frame in frames:
                if not self.wait(pace.until(frame.time) if pace and frame.pts is not None else 0):
                    return
                self.put(partial(upright_rgb, frame, self._reformatter, aspect))


class _Pace:
    def __init__(self) -> None:
        self._zero_s: float | None = None

    def until(self, time_s: float) -> float:
        """Seconds until a frame is due. The clock is set by the first frame, and again after a stall."""
        now_s = time.perf_counter()
        if self._zero_s is None or self._zero_s + time_s < now_s - 1:
            self._zero_s = now_s - time_s
        return self._zero_s + time_s - now_s


def _from_bgr(bgr: Image) -> Image:
    return cast(Image, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
