"""A visitor without a browser, whose video is encoded beforehand so that it costs a benchmark or a test little."""

import asyncio
import itertools
import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from fractions import Fraction
from typing import NamedTuple

import aiohttp
import av
from aiortc import MediaStreamTrack, RTCConfiguration, RTCDataChannel, RTCPeerConnection, RTCSessionDescription

from ...scene.arrays import Image
from ...scene.errors import LivemeshError
from ...viewers.web.broadcast import Packet, vp8_encoder
from ...viewers.web.messages import Message

RATE_HZ = 30


class Client(NamedTuple):
    peer: RTCPeerConnection
    channel: RTCDataChannel
    messages: asyncio.Queue[Message]

    async def next(self, kind: str) -> Message:
        """Messages of other kinds are passed over, but an error is raised."""
        while (message := await asyncio.wait_for(self.messages.get(), 30))["type"] != kind:
            if message["type"] == "error":
                raise LivemeshError(message["message"])
        return message


def encoded(frames: Sequence[Image]) -> list[bytes]:
    encoder = vp8_encoder(frames[0])
    packets = list[bytes]()
    for n, image in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        frame.pts = n
        frame.time_base = Fraction(1, RATE_HZ)
        packets += map(bytes, encoder.encode(frame))
    return packets


@asynccontextmanager
async def connected(url: str, video: Sequence[bytes] = (), query: str = "") -> AsyncIterator[Client]:
    """Sends `video`, from `encoded`, over and over. With none, it receives."""
    peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
    try:
        peer.addTransceiver(_Looped(video) if video else "video", "sendonly" if video else "recvonly")
        client = Client(peer, peer.createDataChannel("livemesh"), asyncio.Queue())
        client.channel.on("message", lambda text: client.messages.put_nowait(json.loads(text)))
        await peer.setLocalDescription(await peer.createOffer())
        async with aiohttp.request("POST", f"{url}api/offer?{query}", data=peer.localDescription.sdp) as response:
            if not response.ok:
                raise LivemeshError(await response.text())
            await peer.setRemoteDescription(RTCSessionDescription((await response.json())["sdp"], "answer"))
        yield client
    finally:
        await peer.close()


class _Looped(MediaStreamTrack):
    kind = "video"

    def __init__(self, video: Sequence[bytes]) -> None:
        super().__init__()
        self._video = enumerate(itertools.cycle(video))
        self._start_s = 0.0

    async def recv(self) -> Packet:
        number, data = next(self._video)
        self._start_s = self._start_s or time.perf_counter()
        await asyncio.sleep(self._start_s + number / RATE_HZ - time.perf_counter())
        packet = av.Packet(data)
        packet.pts = number
        packet.time_base = Fraction(1, RATE_HZ)
        return packet
