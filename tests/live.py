"""What the tests of live video share: waiting, slow models, a running command, and cameras on loopback."""

import copy
import re
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from aiortc.codecs.h264 import H264Encoder
from aiortc.rtp import RtpPacket

from livemesh.stream import Settings, capture
from livemesh.viewers.web.access import Access
from livemesh.viewers.web.limits import Limits
from livemesh.viewers.web.server import Server

_TAKES = tempfile.TemporaryDirectory()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def slowed(models, seconds):
    """Models that look at every frame, and whose landmark network takes that much longer."""

    class Slow(type(models.landmarker)):
        def __call__(self, *arguments, **options):
            time.sleep(seconds)
            return super().__call__(*arguments, **options)

    slow = copy.copy(models)
    slow.quality = "full"
    slow.landmarker = copy.copy(models.landmarker)
    slow.landmarker.__class__ = Slow
    return slow


def server_for(models, settings=None, access=None, broadcast=None, takes=None, **limits):
    takes = takes or Path(tempfile.mkdtemp(dir=_TAKES.name))
    return closing(Server(models, settings or Settings(), access or Access(), Limits(**limits), takes, broadcast))


@contextmanager
def running(*arguments, **options):
    """The installed command, with its two outputs as one."""
    command = [Path(sys.executable).with_name("livemesh"), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        watchdog = threading.Timer(180, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def printed(process, pattern):
    lines = []
    for line in process.stdout:
        lines.append(line)
        if match := re.search(pattern, line):
            return match[0]
    raise AssertionError(f"never printed {pattern}: {lines}")


def share_covered(picture, mesh_mask, models, folder):
    """How much of the person whom livemesh finds afresh in a bare `picture` the mask covers, as their IoU."""
    cv2.imwrite(str(folder / "bare.png"), picture[..., ::-1])
    (result,) = capture(folder / "bare.png", Settings(max_people=1), models)
    (person,) = result.people
    found = np.zeros(picture.shape[:2], np.uint8)
    for corners in result.camera.project(person.vertices())[result.body.faces].round().astype(np.int32):
        cv2.fillConvexPoly(found, corners, 1)
    return (found & mesh_mask).sum() / (found | mesh_mask).sum()


def secured(listener, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context.wrap_socket(listener, server_side=True)


class NetworkCamera(socketserver.ThreadingTCPServer):
    """Plays frames over RTSP, or as multipart JPEG over HTTP. While `is_up` is false it hangs up on everyone."""

    daemon_threads = True

    def __init__(self, scheme, frames, certificate=None):
        super().__init__(("127.0.0.1", 0), {"rtsp": _Rtsp, "http": _MultipartJpeg}[scheme[:4]])
        self.requests = []
        if certificate:
            self.socket = secured(self.socket, certificate)
        self.frames, self.is_up = frames, True
        self.url = f"{scheme}://viewer:hunter2@127.0.0.1:{self.server_address[1]}/door?key=hunter2"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.is_up = False
        self.shutdown()
        self.server_close()

    def playing(self):
        for number in range(30 * 120):
            if not self.is_up:
                return
            yield number, self.frames[number % len(self.frames)]
            time.sleep(1 / 30)


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(ConnectionError, ssl.SSLError):
            while self.server.is_up and (request := b"".join(iter(self._line, b"")).decode()):
                self.server.requests.append(request)
                self.answer(request)

    def _line(self):
        return self.rfile.readline().lstrip(b"\r\n")


class _MultipartJpeg(_Handler):
    def answer(self, request):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
        for _, image in self.server.playing():
            jpeg = cv2.imencode(".jpg", image[..., ::-1])[1].tobytes()
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")


class _Rtsp(_Handler):
    SDP = "v=0\r\ns=door\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"

    def answer(self, request):
        body = self.SDP if request.startswith("DESCRIBE") else ""
        head = re.search(r"CSeq: \d+", request)[0], "Session: 1", "Transport: RTP/AVP/TCP;interleaved=0-1"
        self.wfile.write("\r\n".join(["RTSP/1.0 200 OK", *head, f"Content-Length: {len(body)}", "", body]).encode())
        if request.startswith("PLAY"):
            self._play()

    def _play(self):
        encoder, sequence = av.CodecContext.create("libx264", "w"), 0
        encoder.height, encoder.width = self.server.frames[0].shape[:2]
        encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 30)
        encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "threads": "1"}
        for number, image in self.server.playing():
            (packet,) = encoder.encode(av.VideoFrame.from_ndarray(image, "rgb24"))
            units = list(H264Encoder._split_bitstream(bytes(packet)))
            for unit in units:
                sequence += 1
                rtp = RtpPacket(96, unit is units[-1], sequence, 3000 * number, 1, unit).serialize()
                self.wfile.write(b"$\0" + len(rtp).to_bytes(2) + rtp)
