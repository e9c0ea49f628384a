"""The overlay as a file: an MP4 that browsers play, with the source's timing and sound, or a picture for a picture."""

import itertools
from collections.abc import Callable, Collection, Generator
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import PIL.Image
from av.container import OutputContainer

from ...scene.arrays import Image
from ...scene.files import atomic_path
from ...scene.results.motion import Motion
from ...stream.sources.files import Animation, File, Frame, NumberedPictures, Picture, Source, Video
from ...stream.threads import Stopwatch, on_thread
from . import USUAL_LAYERS
from .layers import draw_layers
from .sound import Sound

_TICK_S = Fraction(1, 90_000)
_BT709 = 1
_BT601 = 6
_X264 = {"preset": "ultrafast", "qp": "25", "x264-params": "deblock=1"}
"""A fixed quantiser spares the encoder its look ahead, which is a third of its work."""
_INDEX_FIRST = {"movflags": "+faststart"}
_IN_FRAGMENTS = {"movflags": "+hybrid_fragmented", "frag_duration": "1000000", "flush_packets": "1"}
"""Written a second at a time, and made an ordinary MP4 when it is closed."""


def overlay_name(source: Source) -> str:
    return "overlay.jpg" if isinstance(source, Picture) else "overlay.mp4"


def write_overlay(
    source: File,
    motion: Motion,
    path: Path,
    stopwatch: Stopwatch,
    on_frame: Callable[[], object] = lambda: None,
    layers: Collection[str] = USUAL_LAYERS,
) -> None:
    drawn = _drawn(source, motion, stopwatch, layers)
    with atomic_path(path) as partial, closing(on_thread(drawn, 3, "draw")) as frames:
        if isinstance(source, Picture):
            PIL.Image.fromarray(next(frames).image).save(partial, quality=92)
        else:
            _write_video(frames, source, motion, partial, stopwatch, on_frame)


def _drawn(source: Source, motion: Motion, stopwatch: Stopwatch, layers: Collection[str]) -> Generator[Frame]:
    with closing(on_thread(stopwatch.each("decode again", source.frames()), 3, "decode")) as frames:
        for result, decoded in zip(motion, frames, strict=False):
            frame = decoded.oriented(motion.rotated_deg, motion.mirrored)
            stopwatch.call("draw", draw_layers, frame.image, result, layers)
            yield frame


def _write_video(
    frames: Generator[Frame],
    source: Video | NumberedPictures | Animation,
    motion: Motion,
    path: Path,
    stopwatch: Stopwatch,
    on_frame: Callable[[], object],
) -> None:
    first = next(frames)
    start_s = first.time_s  # The file's own time, which slow motion's results do not keep.
    with new_mp4(path) as output, ExitStack() as stack:
        video = VideoWriter(output, motion.shots[0].camera.size_px, source.rate_hz, start_s)
        sound = None
        if isinstance(source, Video):
            sound = Sound.of(stack.enter_context(source.open()), source.timeline, output, start_s)
        for frame in itertools.chain([first], frames):
            with stopwatch.timing("encode"):
                video.write(frame.image, frame.time_s)
                if sound:
                    sound.copy_until(frame.time_s + 1 / source.rate_hz)
            on_frame()
        video.finish()
        if sound:
            sound.finish()


def new_mp4(path: Path, survives_a_kill: bool = False) -> OutputContainer:
    return av.open(f"file:{path}", "w", "mp4", options=dict(_IN_FRAGMENTS if survives_a_kill else _INDEX_FIRST))


class VideoWriter:
    """An H.264 track. Pictures of any size are scaled to fit its own, between black bars if their shape differs."""

    def __init__(
        self,
        output: OutputContainer,
        size_px: tuple[int, int],
        rate_hz: float,
        start_s: float,
        keyframe_every: int = 250,
    ) -> None:
        self._output = output
        self._start_s = start_s
        self._last_pts = -1
        rate = Fraction(rate_hz).limit_denominator(1001)
        self._video = video = output.add_stream("libx264", rate, dict(_X264), time_base=_TICK_S)
        video.width, video.height = (max(2, side - side % 2) for side in size_px)
        video.pix_fmt = "yuv420p"
        video.thread_type = "FRAME"
        context = video.codec_context
        context.gop_size = keyframe_every
        context.color_primaries = context.color_trc = _BT709
        context.colorspace = _BT601  # The matrix that OpenCV converts with, at seven times FFmpeg's speed.

    def write(self, image: Image, time_s: float) -> None:
        if image.shape[1::-1] != (size_px := (self._video.width, self._video.height)):
            image = _fitted(image, *size_px)
        planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8)
        picture = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        self._last_pts = max(round((time_s - self._start_s) / _TICK_S), self._last_pts + 1)
        picture.pts = self._last_pts
        picture.time_base = _TICK_S
        self._output.mux(self._video.encode(picture))

    def finish(self) -> None:
        self._output.mux(self._video.encode(None))


def _fitted(image: Image, width: int, height: int) -> Image:
    scale = min(width / image.shape[1], height / image.shape[0])
    x = int(width - scale * image.shape[1]) // 2
    y = int(height - scale * image.shape[0]) // 2
    if max(x, y) <= 1:  # The shapes differ only by rounding.
        return np.asarray(cv2.resize(image, (width, height)))
    inner = cv2.resize(image, (width - 2 * x, height - 2 * y))
    return np.asarray(cv2.copyMakeBorder(inner, y, y, x, x, cv2.BORDER_CONSTANT))
