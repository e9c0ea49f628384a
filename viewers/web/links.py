"""The two ways to reach a visitor: WebRTC, and a WebSocket for when a browser or a network will not carry that."""

import asyncio
import io
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

import av
import numpy as np
import PIL.Image
from aiohttp import WSMsgType, web
from aiortc import (
    MediaStreamTrack,
    RTCConfiguration,
    RTCDataChannel,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)
from aiortc.mediastreams import MediaStreamError
from av.video.reformatter import VideoReformatter

from ...scene.arrays import Image
from ...scene.errors import LivemeshError
from ...stream.sources.files import upright_rgb
from .broadcast import Packet, Shown
from .limits import Limits

START_KBIT_PER_S = 2500
"""Left to itself a browser starts far lower, and sends a small picture for many seconds."""

_BUSY_BYTES = 32 * 1024
_MAX_WAITING = 8


class Listener(Protocol):
    def opened(self) -> None: ...
    def heard(self, text: str) -> None: ...
    def saw(self, picture: Callable[[], Image], time_s: float | None) -> None: ...
    def leave(self, reason: str = "") -> None: ...


class RtcLink:
    wants_jpeg = False

    def __init__(self, ice_servers: tuple[RTCIceServer, ...], limits: Limits) -> None:
        self._ice_servers = ice_servers
        self._limits = limits
        self._peer = RTCPeerConnection(RTCConfiguration(list(ice_servers)))
        self._channel: RTCDataChannel | None = None
        self._track = _Packets()

    @property
    def wants_keyframe(self) -> bool:
        return self._track.wants_keyframe

    @property
    def is_busy(self) -> bool:
        return self._channel is None or self._channel.bufferedAmount > _BUSY_BYTES

    async def answer(self, offer: str, listener: Listener, sends_video: bool) -> str:
        self._peer.on("datachannel", partial(self._attach, listener))
        self._peer.on("connectionstatechange", partial(self._changed, listener))
        video = self._peer.addTransceiver(
            self._track if sends_video else "video", "sendonly" if sends_video else "recvonly"
        )
        if sends_video:
            codecs = RTCRtpSender.getCapabilities("video").codecs
            video.setCodecPreferences([codec for codec in codecs if codec.mimeType in ("video/VP8", "video/rtx")])
        else:
            self._peer.on("track", partial(self._drain, listener))
        if sorted(re.findall(r"^m=(\w+)", offer, re.MULTILINE)) != ["application", "video"]:
            raise LivemeshError("An offer must hold one video track and one data channel.")
        if not self._ice_servers:
            # The visitor can reach us, and its first packet gives its address. So none that it names is ever tried.
            offer = re.sub(r"^a=(candidate:|end-of-candidates).*\n?", "", offer, flags=re.MULTILINE)
        try:
            await self._peer.setRemoteDescription(RTCSessionDescription(offer, "offer"))
            await self._peer.setLocalDescription(await self._peer.createAnswer())
        except Exception as error:  # aiortc has no one type for SDP that it cannot use.
            raise LivemeshError(f"The offer cannot be used ({error or type(error).__name__}).") from error
        return with_start_bitrate(self._peer.localDescription.sdp)

    def send(self, text: str) -> None:
        if self._channel and self._channel.readyState == "open":
            self._channel.send(text)

    def show(self, shown: Shown) -> None:
        for packet in shown.packets:
            self._track.put(packet)

    async def close(self) -> None:
        for _ in range(10):  # Let the last words out.
            if self._channel and self._channel.readyState == "open" and self._channel.bufferedAmount:
                await asyncio.sleep(0.02)
        await self._peer.close()
        self._peer.remove_all_listeners()

    def _attach(self, listener: Listener, channel: RTCDataChannel) -> None:
        if self._channel is None:
            self._channel = channel
            channel.on("message", listener.heard)
            channel.on("close", listener.leave)
            listener.opened()

    def _changed(self, listener: Listener) -> None:
        if self._peer.connectionState in ("failed", "closed"):
            listener.leave()

    async def _drain(self, listener: Listener, track: MediaStreamTrack) -> None:
        """aiortc's queue has no limit, so every frame is taken from it at once."""
        reformatter = VideoReformatter()
        with suppress(MediaStreamError):
            while isinstance(frame := await track.recv(), av.VideoFrame):
                listener.saw(partial(self._rgb, frame, reformatter), frame.time)

    def _rgb(self, frame: av.VideoFrame, reformatter: VideoReformatter) -> Image:
        _check_size(frame.width, frame.height, self._limits)
        return upright_rgb(frame, reformatter)


class _Packets(MediaStreamTrack):
    """Video that is already encoded. After a gap it starts again at a keyframe."""

    kind = "video"

    def __init__(self) -> None:
        super().__init__()
        self.wants_keyframe = True
        self._packets: asyncio.Queue[Packet] = asyncio.Queue(_MAX_WAITING)

    def put(self, packet: Packet) -> None:
        self.wants_keyframe = self._packets.full() or (self.wants_keyframe and not packet.is_keyframe)
        if not self.wants_keyframe:
            self._packets.put_nowait(packet)

    async def recv(self) -> Packet:
        return await self._packets.get()


class SocketLink:
    """The same messages as text, and frames as JPEG. A watcher answers each frame with an empty binary message."""

    wants_jpeg = True
    wants_keyframe = False

    def __init__(self, limits: Limits) -> None:
        self.socket = web.WebSocketResponse(max_msg_size=2 * limits.jpeg_bytes, compress=False, timeout=1)
        self._limits = limits
        self._unanswered = 0
        self._waiting: deque[str | bytes] = deque()
        self._writing: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return len(self._waiting) > _MAX_WAITING or self._unanswered > 2

    async def listen(self, listener: Listener) -> None:
        listener.opened()
        async for message in self.socket:
            if message.type == WSMsgType.TEXT:
                listener.heard(message.data)
            elif message.type != WSMsgType.BINARY:
                break
            elif len(message.data) > self._limits.jpeg_bytes:
                listener.leave(f"A frame may be at most {self._limits.jpeg_bytes // 1024} KB.")
            elif message.data:
                listener.saw(partial(self._rgb, message.data), None)
            else:
                self._unanswered = max(self._unanswered - 1, 0)

    def send(self, data: str | bytes) -> None:
        self._waiting.append(data)
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write())

    def show(self, shown: Shown) -> None:
        if shown.jpeg and not self.is_busy:
            self._unanswered += 1
            self.send(shown.jpeg)

    async def close(self) -> None:
        if self._writing:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._writing, 1)
        if self.socket.prepared:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.socket.close(), 2)

    async def _write(self) -> None:
        with suppress(ConnectionError):
            while self._waiting:
                data = self._waiting.popleft()
                await (self.socket.send_str(data) if isinstance(data, str) else self.socket.send_bytes(data))

    def _rgb(self, jpeg: bytes) -> Image:
        try:
            with PIL.Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as picture:
                _check_size(*picture.size, self._limits)
                return np.array(picture.convert("RGB"))
        except (OSError, PIL.Image.DecompressionBombError) as error:
            raise LivemeshError("A frame was not a JPEG picture that can be read.") from error


def with_start_bitrate(sdp: str) -> str:
    """An answer with the hint on each video codec: Chromium sends VP8, and Safari H.264, which has parameters."""
    hint = f"x-google-start-bitrate={START_KBIT_PER_S}"
    for codec in re.finditer(r"a=rtpmap:(\d+) (?:VP8|H264)/90000\r\n", sdp):
        sdp, has_parameters = re.subn(rf"a=fmtp:{codec[1]} [^\r]*", rf"\g<0>;{hint}", sdp)
        if not has_parameters:
            sdp = sdp.replace(codec[0], f"{codec[0]}a=fmtp:{codec[1]} {hint}\r\n")
    return sdp


def _check_size(width: int, height: int, limits: Limits) -> None:
    if width * height > limits.frame_px:
        raise LivemeshError(f"A frame may have at most {limits.frame_px / 1e6:.1f} megapixels, not {width} x {height}.")
