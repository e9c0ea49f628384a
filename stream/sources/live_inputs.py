"""Webcams, network streams and files played at their own pace."""

import errno
import ssl
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path
from typing import cast

import av
import cv2
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from cv2_enumerate_cameras import enumerate_cameras

from ...scene.arrays import Image
from ...scene.errors import LivemeshError
from .addresses import address_name, tls_options
from .decoded import upright_rgb
from .files import open_source
from .hls import PLAYLIST_FORMATS, open_hls
from .live import LiveSource

SCHEMES = ("rtsp", "rtsps", "http", "https")
CONNECT_S, SILENCE_S = 5.0, 2.0
"""How long a host may take to answer, and how long it may then send nothing."""
PERMISSION_S, FIRST_PICTURE_S = 60.0, 8.0
"""How long the user may take to allow the use of a webcam, and how long it may then take to start."""

_CAMERA_API = {"darwin": cv2.CAP_AVFOUNDATION, "win32": cv2.CAP_DSHOW}.get(sys.platform, cv2.CAP_V4L2)
_FRAME_S = 1 / 30
_JPEG = cv2.VideoWriter.fourcc(*"MJPG")
_ATTEMPTS = 30
_ALLOW = "allow your terminal under System Settings > Privacy & Security > Camera"
_SECURE = ("https://", "rtsps://")


def open_live(
    wanted: str | None,
    loop: bool = False,
    certificate: Path | None = None,
    on_wait: Callable[[str], object] = lambda reason: None,
) -> LiveSource:
    """An address, a file, or a camera by its index, its device or part of its name. The default is the first camera.

    `certificate` is a network camera's own. `on_wait` is told in a sentence why a webcam does not open at once.
    """
    if certificate and not (wanted or "").startswith(_SECURE):
        raise LivemeshError(f"--camera-cert is for an address that starts with {' or '.join(_SECURE)}")
    if wanted and "://" in wanted:
        return NetworkStream(wanted, certificate)
    if wanted and not wanted.isdecimal() and Path(wanted).exists() and not Path(wanted).is_char_device():
        return PacedFile(Path(wanted), loop)
    return Webcam(wanted, on_wait)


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
    def __init__(self, wanted: str | None, on_wait: Callable[[str], object]) -> None:
        super().__init__("")
        self._wanted = wanted
        self._capture, self.name = self._open(on_wait)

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
                    self._capture, _ = self._open(on_wait=lambda reason: None)
                except LivemeshError:
                    continue
        finally:
            self._capture.release()

    def _open(self, on_wait: Callable[[str], object]) -> tuple[cv2.VideoCapture, str]:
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
        name = matches[0].name
        capture = self._permitted(matches[0].index, name, on_wait)
        # Most USB cameras reach 30 frames a second at this size only as JPEG. Each takes the nearest mode that it has.
        # Video4Linux chooses among the sizes of the present format. DirectShow forgets the format at each other change.
        capture.set(cv2.CAP_PROP_FPS, 30)
        capture.set(cv2.CAP_PROP_FOURCC, _JPEG)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1280)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 720)
        capture.set(cv2.CAP_PROP_FOURCC, _JPEG)
        waiting = partial(on_wait, f"Waiting for the first picture from {name}.")
        if not (capture.isOpened() and self._comes_true(lambda: capture.read()[0], FIRST_PICTURE_S, waiting)):
            capture.release()
            raise LivemeshError(f"{name} gives no picture: another program has it, or access is not allowed")
        return capture, name

    def _permitted(self, index: int, name: str, on_wait: Callable[[str], object]) -> cv2.VideoCapture:
        """On macOS, OpenCV asks the user for the camera and fails at once, so it is opened again until they answer."""
        capture = cv2.VideoCapture(index, _CAMERA_API)
        if capture.isOpened() or _CAMERA_API != cv2.CAP_AVFOUNDATION:
            return capture
        waiting = partial(on_wait, f"Waiting for permission to use {name}. Answer macOS's question, or {_ALLOW}.")
        if not self._comes_true(partial(capture.open, index, _CAMERA_API), PERMISSION_S, waiting):
            raise LivemeshError(f"macOS does not allow access to {name}; {_ALLOW}")
        return capture

    def _comes_true(self, attempt: Callable[[], bool], within_s: float, on_wait: Callable[[], object]) -> bool:
        if attempt():
            return True
        on_wait()
        deadline_s = time.perf_counter() + within_s
        while time.perf_counter() < deadline_s and self.wait(within_s / _ATTEMPTS):
            if attempt():
                return True
        return False


class NetworkStream(LiveSource):
    """Once reached it is reconnected for ever, unless it is a whole file that has been played to its end."""

    def __init__(self, url: str, certificate: Path | None = None) -> None:
        # What is before `://` is not repeated, since it could be a password in the wrong place.
        if url.partition("://")[0] not in SCHEMES:
            raise LivemeshError(f"an address must start with {', '.join(f'{scheme}://' for scheme in SCHEMES)}")
        super().__init__(address_name(url))
        self._url = url
        self._tls = tls_options(certificate)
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
            except (av.FFmpegError, OSError) as error:
                cause = "no answer" if isinstance(error, av.ExitError) else str(error.strerror or error)
                if not reached:
                    may_be_tls = error.errno == errno.EIO and self._url.startswith(_SECURE)  # FFmpeg says no more.
                    if may_be_tls or isinstance(error, ssl.SSLError):
                        cause = "its certificate is not trusted, or TLS failed; --camera-cert FILE names a camera's own"
                    raise LivemeshError(f"cannot open {self.name}: {cause}") from None
            self.lost(self._status if self._is_lost else f"Lost {self.name} ({cause}). Reconnecting.")

    def _connect(self) -> AbstractContextManager[InputContainer]:
        options = {
            "protocol_whitelist": "http,https,tcp,tls,rtp,udp,crypto",
            "rtsp_transport": "tcp",
            "analyzeduration": "300000",
            **self._tls,
        }
        is_https = self._url.startswith("https://")
        if is_https:
            options["format_whitelist"] = ",".join(av.formats_available - PLAYLIST_FORMATS)
        try:
            return av.open(self._url, options=options, timeout=(CONNECT_S, SILENCE_S), metadata_errors="replace")
        except av.FFmpegError as error:
            if not (is_https and error.errno == errno.EINVAL):  # FFmpeg's answer to a format that is not on the list.
                raise
        return open_hls(self._url, self._tls, CONNECT_S)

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
