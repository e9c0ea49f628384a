"""Results with their pictures, sent to any number of watchers. Each picture is encoded once, whoever watches."""

import io
import threading
import time
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import av
import PIL.Image
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from ...scene.arrays import Image
from ...scene.results.frames import FrameResult
from ...stream.sources.live import Newest
from ..display import picture_of
from .messages import Message, result_message
from .stamp import NUMBERS, stamped

if TYPE_CHECKING:
    from ..replay import Replay

MAX_SIDE_PX = 1280
BITS_PER_S = 3_000_000
KEYFRAME_S = 2.0
"""A watcher who has lost packets for good waits at most this long for a whole picture."""

_TICK_S = Fraction(1, 90_000)

Packet: TypeAlias = "av.Packet[Any]"


class Shown(NamedTuple):
    message: Message
    received_s: float
    packets: list[Packet]
    jpeg: bytes


class Watcher(Protocol):
    """Its methods are called from other threads, and may not wait."""

    @property
    def wants_jpeg(self) -> bool: ...
    @property
    def wants_keyframe(self) -> bool: ...
    def show(self, shown: Shown) -> None: ...
    def say(self, status: str) -> None: ...


class Broadcast:
    """Call it with each result. It returns at once; if encoding cannot keep up, watchers miss frames."""

    def __init__(self, source: str, replay: "Replay | None" = None) -> None:
        """With a `replay`, watchers can steer it."""
        self.source = source
        self.status = ""
        self.has_ended = False
        self.replay = replay
        self.watchers: frozenset[Watcher] = frozenset()
        self.on_result: Callable[[FrameResult], object] = lambda result: None
        """Given every result, even those that watchers miss. It may not wait."""
        self._newest = Newest[tuple[FrameResult, float]]()
        self._vp8: VideoCodecContext | None = None
        self._reformatter = VideoReformatter()
        self._keyframe_s = 0.0
        self._thread = threading.Thread(target=self._send_all, name="livemesh-broadcast", daemon=True)
        self._thread.start()

    def __call__(self, result: FrameResult, received_s: float | None = None) -> None:
        self.on_result(result)
        self._newest.put((result, received_s or time.perf_counter()))

    def say(self, status: str) -> None:
        self.status = status
        for watcher in self.watchers:
            watcher.say(status)

    def close(self) -> None:
        self._newest.close()
        self._thread.join()

    def _send_all(self) -> None:
        for number, (result, received_s) in enumerate(self._newest):
            if not (watchers := self.watchers):
                continue
            image = stamped(picture_of(result, MAX_SIDE_PX, MAX_SIDE_PX), number)
            by_video = [watcher for watcher in watchers if not watcher.wants_jpeg]
            shown = Shown(
                result_message(result, number % NUMBERS) | ({"playing": self.replay.is_playing} if self.replay else {}),
                received_s,
                self._packets(image, any(watcher.wants_keyframe for watcher in by_video)) if by_video else [],
                _jpeg(image) if len(by_video) < len(watchers) else b"",
            )
            for watcher in watchers:
                watcher.show(shown)

    def _packets(self, image: Image, keyframe: bool) -> list[Packet]:
        now_s = time.perf_counter()
        if self._vp8 is None or (self._vp8.height, self._vp8.width) != image.shape[:2]:
            self._vp8 = vp8_encoder(image)
        frame = self._reformatter.reformat(av.VideoFrame.from_numpy_buffer(image, "rgb24"), format="yuv420p", threads=1)
        frame.pts = round(now_s / _TICK_S)
        frame.time_base = _TICK_S
        if keyframe or now_s - self._keyframe_s > KEYFRAME_S:
            frame.pict_type = PictureType.I
            self._keyframe_s = now_s
        return self._vp8.encode(frame)


def vp8_encoder(like: Image) -> VideoCodecContext:
    encoder = av.CodecContext.create("libvpx", "w")
    encoder.height, encoder.width = like.shape[:2]
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = _TICK_S
    encoder.framerate = Fraction(30)
    encoder.bit_rate = BITS_PER_S
    encoder.gop_size = 3000
    encoder.thread_count = 1
    encoder.options = {"deadline": "realtime", "cpu-used": "-12", "lag-in-frames": "0", "max-intra-rate": "600"}
    return encoder


def _jpeg(image: Image) -> bytes:
    PIL.Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()
