"""Videos, still pictures and folders of numbered ones, as upright RGB frames with square pixels."""

import hashlib
import math
import os
import re
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import av
import numpy as np
import PIL.Image
import PIL.ImageSequence
from av.container import InputContainer
from av.video.stream import VideoStream

from ...scene.errors import LivemeshError
from ...trackers.frame import Frame as Frame
from .decoded import DecodedFrame, is_flipped
from .decoded import upright_rgb as upright_rgb
from .metadata import picture_lens, slow_motion_rate, track_tags, video_lens
from .pictures import NotAPictureError, check_size, numbered_series, open_picture, picture_rgb
from .timeline import Timeline, shortfall

MAX_VIDEO_PIXELS = 40_000_000
MIN_RATE_HZ = 0.1
MAX_RATE_HZ = 10_000

_SAMPLES = 16
_SAMPLE_BYTES = 65_536
_PART_SLACK_S = 1e-4
_ANIMATION_STEP_MS = 100
"""How long browsers show a frame that states no duration."""
_INDEXED_FORMATS = ("mov", "matroska")
"""Those in which a seek surely lands before its time. Others are decoded from their start."""
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
"""FFmpeg would show these text files as pictures of a terminal."""
_SURELY_VIDEO = re.compile(rb"....ftyp(iso|mp4|qt|M4V|avc1)|\x1aE\xdf\xa3", re.DOTALL)
"""How MP4, QuickTime and Matroska files begin. Pillow would load all its plugins before it gave up on one."""

Stream = TypeVar("Stream", bound=av.stream.Stream)


class Source(Protocol):
    name: str
    frame_count: int | None
    """As far as the file says."""
    damage: str
    """After the last frame: why there are fewer than there should be, or nothing."""
    live: bool
    """Whether frames come at their own pace. The newest is then asked for only when it can be used at once."""

    def frames(self) -> Generator[Frame]: ...


class Picture:
    live = False

    def __init__(self, path: Path, picture: PIL.Image.Image) -> None:
        self.name = path.name
        self.damage = ""
        self.frame_count: int | None = 1
        self.identity = _identity(path)
        self.stated_lens = picture_lens(picture)
        self._image = picture_rgb(picture)

    def frames(self) -> Generator[Frame]:
        yield Frame(0, 0.0, self._image.copy())


class NumberedPictures:
    """One take, from a folder's pictures."""

    live = False

    def __init__(self, folder: Path, rate_hz: float, start_s: float, end_s: float) -> None:
        series = numbered_series(folder)
        if not series:
            raise LivemeshError(f"{folder} holds no numbered pictures")
        if len(series) > 1:
            examples = " and ".join(paths[0].name for paths in series[:2])
            raise LivemeshError(f"{folder} holds several series of pictures, such as {examples}; give each a folder")
        self.name = folder.resolve().name
        self.damage = ""
        self.rate_hz = rate_hz
        timed = [(n / rate_hz, path) for n, path in enumerate(series[0])]
        self._timed = [(time_s, path) for time_s, path in timed if start_s <= time_s + _PART_SLACK_S < end_s]
        if not self._timed:
            raise LivemeshError(f"{folder} has no frame in that part")
        self.frame_count: int | None = len(self._timed)
        self.identity = fingerprint(folder), max(path.stat().st_mtime_ns for path in series[0]), rate_hz, start_s, end_s
        with open_picture(self._timed[0][1]) as first:
            self.stated_lens = picture_lens(first)

    def frames(self) -> Generator[Frame]:
        number = 0
        for time_s, path in self._timed:
            try:
                with open_picture(path) as picture:
                    image = picture_rgb(picture)
            except LivemeshError:
                if not number:
                    raise
                self.damage = f"{path.name} is damaged, and was left out"
                continue
            yield Frame(number, time_s, image)
            number += 1


class Animation:
    """An animated WebP, which FFmpeg does not decode."""

    live = False
    stated_lens = None

    def __init__(self, path: Path, picture: PIL.Image.Image, start_s: float, end_s: float) -> None:
        self.name = path.name
        self.damage = ""
        self.identity = _identity(path), start_s, end_s
        self.frame_count: int | None = getattr(picture, "n_frames", None)
        picture.load()
        self.rate_hz: float = 1000 / (picture.info.get("duration") or _ANIMATION_STEP_MS)
        self._path = path
        self._part_s = start_s, end_s

    def frames(self) -> Generator[Frame]:
        number = time_ms = 0
        with open_picture(self._path) as animation:
            for picture in PIL.ImageSequence.Iterator(animation):
                image = picture_rgb(picture)
                if self._part_s[0] <= time_ms / 1000 < self._part_s[1]:
                    yield Frame(number, time_ms / 1000, image)
                    number += 1
                time_ms += picture.info.get("duration") or _ANIMATION_STEP_MS
        if not number:
            raise LivemeshError(f"{self._path} has no frame in that part")


class Video:
    live = False

    def __init__(self, path: Path, start_s: float = 0.0, end_s: float = math.inf, fps: float | None = None) -> None:
        """`start_s` and `end_s` pick a part, counting from the first frame as a player does."""
        self.path = path
        self.name = path.name
        self.damage = ""
        with self.open() as container:
            stream = self._stream(container)
            check_size(path, stream.width, stream.height, MAX_VIDEO_PIXELS)
            self.pixel_count = stream.width * stream.height
            tags = {**container.metadata, **stream.metadata}
            self.stated_lens = video_lens(tags | track_tags(path) if "mov" in container.format.name else tags)
            self._is_bare = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
            states_rate = not self._is_bare or bool(stream.codec_context.framerate)
            self.rate_hz = float(stream.guessed_rate or stream.average_rate or 30)
            if fps and self._is_bare:
                self.rate_hz = fps
            self.is_rate_guessed = not (states_rate or fps)
            self.capture_fps = slow_motion_rate(tags, self.rate_hz)
            """The rate at which it was shot, if its tags say that it plays at another."""
            self.identity = _identity(path), start_s, end_s, self.rate_hz
            frames = stream.frames or (container.duration or 0) / av.time_base * self.rate_hz
            self.frame_count = round(max(min(frames, end_s * self.rate_hz) - start_s * self.rate_hz, 0)) or None
            first_s = float((stream.start_time or 0) * (stream.time_base or 0)) - _PART_SLACK_S
            self._seeks = start_s > 0
            self._part_s = (first_s + start_s if start_s else -math.inf, first_s + end_s)
            self.timeline = Timeline(self.rate_hz, container)
            """That of the latest `frames`, as far as it has got."""

    def open(self) -> InputContainer:
        try:
            # A playlist may name other files, but never an address.
            options = {"protocol_whitelist": "file"}
            return av.open(f"file:{self.path.resolve()}", options=options, metadata_errors="replace")
        except av.FFmpegError as error:
            raise LivemeshError(f"{self.path} is not a video or picture that can be read ({error.strerror})") from error

    def frames(self) -> Generator[Frame]:
        number = 0
        with self.open() as container:
            stream = self._stream(container)
            aspect = float(stream.sample_aspect_ratio or 1)
            flipped = False
            self.timeline = timeline = Timeline(self.rate_hz, container)
            for picture in self._decoded(container, stream):
                time_s = timeline.time_s(None if self._is_bare or picture.pts is None else picture.time)
                if time_s >= self._part_s[1]:
                    break
                if time_s >= self._part_s[0]:
                    flipped = flipped if number else is_flipped(picture)
                    yield DecodedFrame(number, time_s, picture, aspect, flipped)
                    number += 1
        if not number:
            raise LivemeshError(f"{self.path} has no frame {'in that part' if self._seeks else 'that can be decoded'}")

    def _decoded(self, container: InputContainer, stream: VideoStream) -> Generator[av.VideoFrame]:
        stream.codec_context.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
        # One thread costs less than several, and up to 1080p it keeps up with what a second core can observe.
        stream.thread_type = "AUTO"
        stream.thread_count = 0 if self.pixel_count > 2_100_000 or (os.cpu_count() or 1) > 2 else 1
        packets = bad_packets = 0
        reached_s = 0.0
        try:
            if self._seeks and container.format.name.startswith(_INDEXED_FORMATS):
                container.seek(round(self._part_s[0] * av.time_base))
            for packet in container.demux():  # The length that a file states is that of its longest stream.
                if packet.size and packet.time_base and (stamp := packet.pts or packet.dts):
                    reached_s = max(reached_s, (stamp + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream is not stream:
                    continue
                packets += packet.size > 0
                try:
                    yield from (picture for picture in packet.decode() if isinstance(picture, av.VideoFrame))
                except av.InvalidDataError:
                    bad_packets += 1
        except av.FFmpegError as error:
            self.damage = f"the file is damaged after {packets} frames ({error.strerror})"
        if bad_packets:
            self.damage = f"the file is damaged: {bad_packets} of its {packets} frames could not be decoded"
        elif (
            packets < stream.frames and not self.damage and not self._seeks and container.format.name.startswith("mov")
        ):
            self.damage = f"the file is cut short: it holds {packets} of its {stream.frames} frames"
        self.damage = self.damage or shortfall(container, stream, self.rate_hz, reached_s)

    def _stream(self, container: InputContainer) -> VideoStream:
        moving = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if container.format.name in _TEXT_FORMATS:
            raise LivemeshError(f"{self.path} is not a video or picture")
        if not moving:
            raise LivemeshError(f"{self.path} has no video{', only sound' if container.streams.audio else ''}")
        stream = default_first(moving)[0]
        if stream.codec_context is None:
            raise LivemeshError(f"{self.path} has video of a kind that cannot be decoded")
        return stream


File = Picture | NumberedPictures | Animation | Video


def open_source(path: Path, start_s: float = 0.0, end_s: float = math.inf, fps: float | None = None) -> File:
    """By what the file holds, whatever its name says. `fps` is for numbered pictures, and streams with no times."""
    if not 0 <= start_s < end_s:
        raise LivemeshError(
            f"the part must start at 0 or later and end after that, not run from {start_s:g} to {end_s:g}"
        )
    if fps is not None and not MIN_RATE_HZ <= fps <= MAX_RATE_HZ:
        raise LivemeshError(f"the rate must be from {MIN_RATE_HZ} to {MAX_RATE_HZ} frames a second, not {fps:g}")
    if path.is_dir():
        if fps is None:
            raise LivemeshError(f"{path} is a folder, not a file; numbered pictures are one take if you give their fps")
        return NumberedPictures(path, fps, start_s, end_s)
    if not path.is_file():
        raise LivemeshError(f"{path} does not exist")
    if not path.stat().st_size:
        raise LivemeshError(f"{path} is empty")
    source = _through_pillow(path, start_s, end_s) or Video(path, start_s, end_s, fps)
    if fps and not isinstance(source, Picture) and not math.isclose(source.rate_hz, fps, rel_tol=0.01):
        raise LivemeshError(
            f"{path} has its own times, at {source.rate_hz:.4g} frames a second; if it was shot at {fps:g}, "
            "give that as --capture-fps (`Settings.capture_fps`)"
        )
    return source


def _through_pillow(path: Path, start_s: float, end_s: float) -> Picture | Animation | None:
    if path.suffix.lower() in (".mjpeg", ".mjpg"):  # Such a stream begins with a whole JPEG.
        return None
    with path.open("rb") as file:
        if _SURELY_VIDEO.match(file.read(12)):
            return None
    try:
        with open_picture(path) as picture:
            if picture.format not in ("GIF", "PNG", "WEBP") or not getattr(picture, "is_animated", False):
                return Picture(path, picture)
            return Animation(path, picture, start_s, end_s) if picture.format == "WEBP" else None
    except NotAPictureError:
        return None


def default_first(streams: Sequence[Stream]) -> list[Stream]:
    """The one that players choose comes first."""
    return sorted(streams, key=lambda stream: not stream.disposition & av.stream.Disposition.default)


def fingerprint(path: Path) -> str:
    """A hash of a file's length and of samples spread through it. Cameras reuse names, so those say nothing."""
    if path.is_dir():
        pictures = [picture for series in numbered_series(path) for picture in series]
        sampled = [fingerprint(picture) for picture in pictures[:: 1 + len(pictures) // _SAMPLES]]
        sizes = [picture.stat().st_size for picture in pictures]
        return hashlib.sha256(repr((sampled, sizes)).encode()).hexdigest()[:32]
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in np.linspace(0, max(size - _SAMPLE_BYTES, 0), _SAMPLES).astype(int).tolist():
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def _identity(path: Path) -> tuple[str, int]:
    """The time also shows a small edit that falls between the fingerprint's samples."""
    return fingerprint(path), path.stat().st_mtime_ns
