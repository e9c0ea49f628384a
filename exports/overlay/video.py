"""The overlay as a file: an MP4 that browsers play, with the source's timing and sound, or a picture for a picture."""

import itertools
import os
from collections.abc import Callable, Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path

import av
import PIL.Image
from av.container import OutputContainer

from ...scene.arrays import Image
from ...scene.files import atomic_path
from ...scene.results.frames import FrameResult
from ...scene.results.motion import Motion
from ...stream.sources.colour.yuv import BT601, BT709
from ...stream.sources.files import Animation, File, Frame, NumberedPictures, Picture, Source, Video
from ...stream.threads import Stopwatch, in_order, on_thread
from . import USUAL_LAYERS
from .draw import draw_people_on_planes
from .layers import draw_layers
from .planes import Planes, within
from .sound import Sound

LONGEST_SIDE_PX = 1920
"""A larger video's overlay is scaled down to this."""

_CORES = os.cpu_count() or 1
_DRAWERS = min(_CORES, 4)
_TICK_S = Fraction(1, 90_000)
_COLORSPACES = {BT601: "ITU601", BT709: "ITU709"}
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
    with atomic_path(path) as partial:
        if isinstance(source, Picture):
            image = next(source.frames()).oriented(motion.rotated_deg, motion.mirrored).image
            stopwatch.call("draw", draw_layers, image, next(iter(motion)), layers)
            PIL.Image.fromarray(image).save(partial, quality=92)
        else:
            size_px = _even(within(motion.shots[0].camera.size_px, LONGEST_SIDE_PX))
            with closing(on_thread(_drawn(source, motion, size_px, stopwatch, layers), 3, "draw")) as pictures:
                _write_video(pictures, source, partial, stopwatch, on_frame)


def _drawn(
    source: Source, motion: Motion, size_px: tuple[int, int], stopwatch: Stopwatch, layers: Collection[str]
) -> Generator[tuple[Planes, float]]:
    """Each picture, and its time in the file, which slow motion's results do not keep."""

    def drawn(result: FrameResult, frame: Frame) -> tuple[Planes, float]:
        with stopwatch.timing("draw"):
            if set(layers) != {"mesh"}:
                draw_layers(image := frame.oriented(motion.rotated_deg, motion.mirrored).image, result, layers)
                return Planes.of_image(image, size_px), frame.time_s
            planes = Planes.of_frame(frame, motion.rotated_deg, motion.mirrored, size_px)
            draw_people_on_planes(planes, result)
            return planes, frame.time_s

    with closing(stopwatch.each("decode again", source.frames())) as frames, ThreadPoolExecutor(_DRAWERS) as pool:
        yield from in_order(pool, drawn, zip(motion, frames, strict=False), _DRAWERS + 1)


def _write_video(
    pictures: Iterator[tuple[Planes, float]],
    source: Video | NumberedPictures | Animation,
    path: Path,
    stopwatch: Stopwatch,
    on_frame: Callable[[], object],
) -> None:
    first, start_s = next(pictures)
    with new_mp4(path) as output, ExitStack() as stack:
        video = VideoWriter(output, first.size_px, source.rate_hz, start_s)
        sound = None
        if isinstance(source, Video):
            sound = Sound.of(stack.enter_context(source.open()), source.timeline, output, start_s)
        for planes, time_s in itertools.chain([(first, start_s)], pictures):
            with stopwatch.timing("encode"):
                video.write(planes, time_s)
                if sound:
                    sound.copy_until(time_s + 1 / source.rate_hz)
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
        video.width, video.height = self.size_px = _even(size_px)
        video.pix_fmt = "yuv420p"
        video.thread_type = "FRAME"
        video.thread_count = 0 if _CORES > 2 else 1  # With two, decoding and drawing have the other.
        context = video.codec_context
        context.gop_size = keyframe_every
        context.color_primaries = context.color_trc = BT709

    def write(self, image: Image | Planes, time_s: float) -> None:
        """Planes must be of `size_px`."""
        planes = image if isinstance(image, Planes) else Planes.of_image(image, self.size_px)
        picture = planes.picture()
        context = self._video.codec_context
        if not context.is_open:
            context.colorspace = planes.matrix
        elif planes.matrix != context.colorspace:
            picture = picture.reformat(
                src_colorspace=_COLORSPACES[planes.matrix], dst_colorspace=_COLORSPACES[context.colorspace]
            )
        self._last_pts = max(round((time_s - self._start_s) / _TICK_S), self._last_pts + 1)
        picture.pts = self._last_pts
        picture.time_base = _TICK_S
        self._output.mux(self._video.encode(picture))

    def finish(self) -> None:
        self._output.mux(self._video.encode(None))


def _even(size_px: tuple[int, int]) -> tuple[int, int]:
    return max(size_px[0] // 2 * 2, 2), max(size_px[1] // 2 * 2, 2)
