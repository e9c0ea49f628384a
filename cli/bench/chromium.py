"""The page in a real Chromium whose camera is a clip, for benchmarks and tests. It needs Playwright."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import av

from ...scene.arrays import Image

if TYPE_CHECKING:
    from playwright.sync_api import Browser

_FLAGS = (
    "--allow-loopback-in-peer-connection",
    "--disable-features=WebRtcHideLocalIpsWithMdns",
    "--disable-background-networking",
    "--disable-quic",
    "--enable-unsafe-swiftshader",
    "--use-fake-device-for-media-stream",
)


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def write_camera(path: Path, frames: Sequence[Image]) -> Path:
    """A file that Chromium plays over and over, at 30 frames a second, as its camera."""
    with av.open(f"file:{path}", "w", "yuv4mpegpipe") as output:
        stream = output.add_stream("rawvideo", 30)
        stream.height, stream.width = frames[0].shape[:2]
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
    return path


@contextmanager
def chromium(camera: Path, *flags: str) -> Iterator["Browser"]:
    from playwright.sync_api import sync_playwright

    arguments = [*_FLAGS, f"--use-file-for-fake-video-capture={camera}", *flags]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=arguments)
