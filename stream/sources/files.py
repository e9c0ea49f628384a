"""Video files and still pictures, as upright RGB frames with square pixels."""

import hashlib
import math
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple, Protocol

import av
import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pillow_heif
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from ...scene.arrays import Array, Image
from ...scene.errors import LivemeshError
from . import hdr
from .metadata import picture_lens, video_lens

MAX_PICTURE_PIXELS = 120_000_000
MAX_VIDEO_PIXELS = 40_000_000
MAX_SIDE_PX = 32_000

_SAMPLES = 16
_SAMPLE_BYTES = 65_536
_INDEXED_FORMATS = ("mov", "matroska")
"""Those in which a seek surely lands before its time. Others are decoded from their start."""
_PICTURE_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF")
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
"""FFmpeg would show these text files as pictures of a terminal."""


class Frame(NamedTuple):
    number: int
    """In decoding order, from 0."""
    time_s: float
    image: Image

    @property
    def size_px(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    def mirrored(self) -> "Frame":
        return self._replace(image=np.asarray(cv2.flip(self.image, 1)))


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
        upright = PIL.ImageOps.exif_transpose(picture)
        if upright.mode.startswith("I"):  # 16-bit grey, which Pillow would clip rather than scale.
            upright = PIL.Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        if upright.has_transparency_data:
            upright = PIL.Image.alpha_composite(PIL.Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
        self._image = np.asarray(upright.convert("RGB"))

    def frames(self) -> Generator[Frame]:
        yield Frame(0, 0.0, self._image.copy())


class Video:
    live = False

    def __init__(self, path: Path, start_s: float = 0.0, end_s: float = math.inf) -> None:
        """`start_s` and `end_s` pick a part, counting from the first frame as a player does."""
        self.path = path
        self.name = path.name
        self.damage = ""
        self.identity = _identity(path), start_s, end_s
        with self.open() as container:
            stream = self._stream(container)
            _check_size(path, stream.width, stream.height, MAX_VIDEO_PIXELS)
            self.stated_lens = video_lens({**container.metadata, **stream.metadata})
            self.rate_hz = float(stream.guessed_rate or stream.average_rate or 30)
            frames = stream.frames or (container.duration or 0) / av.time_base * self.rate_hz
            self.frame_count = round(max(min(frames, end_s * self.rate_hz) - start_s * self.rate_hz, 0)) or None
            first_s = float((stream.start_time or 0) * (stream.time_base or 0))
            self._seeks = start_s > 0
            self._part_s = (first_s + start_s - 1e-4 if start_s else -math.inf, first_s + end_s - 1e-4)

    def open(self) -> InputContainer:
        try:
            # A playlist may name other files, but never an address.
            options = {"protocol_whitelist": "file"}
            return av.open(f"file:{self.path.resolve()}", options=options, metadata_errors="replace")
        except av.FFmpegError as error:
            raise LivemeshError(f"{self.path} is not a video or picture that can be read ({error.strerror})") from error

    def frames(self) -> Generator[Frame]:
        reformatter = VideoReformatter()
        number = 0
        time_s = -1 / self.rate_hz
        with self.open() as container:
            stream = self._stream(container)
            aspect = float(stream.sample_aspect_ratio or 1)
            flipped = False
            for picture in self._decoded(container, stream):
                time_s = picture.time if picture.pts is not None else time_s + 1 / self.rate_hz
                if time_s >= self._part_s[1]:
                    break
                if time_s >= self._part_s[0]:
                    flipped = flipped if number else _is_flipped(picture)
                    yield Frame(number, time_s, upright_rgb(picture, reformatter, aspect, flipped))
                    number += 1
        if not number:
            raise LivemeshError(f"{self.path} has no frame {'in that part' if self._seeks else 'that can be decoded'}")

    def _decoded(self, container: InputContainer, stream: VideoStream) -> Generator[av.VideoFrame]:
        stream.codec_context.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
        # One thread keeps up with the networks up to 1080p, and costs less than several.
        stream.thread_type = "AUTO"
        stream.thread_count = 0 if stream.width * stream.height > 2_100_000 else 1
        packets = bad_packets = 0
        try:
            if self._seeks and container.format.name.startswith(_INDEXED_FORMATS):
                container.seek(round(self._part_s[0] * av.time_base))
            for packet in container.demux(stream):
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

    def _stream(self, container: InputContainer) -> VideoStream:
        moving = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if container.format.name in _TEXT_FORMATS:
            raise LivemeshError(f"{self.path} is not a video or picture")
        if not moving:
            raise LivemeshError(f"{self.path} has no video{', only sound' if container.streams.audio else ''}")
        if moving[0].codec_context is None:
            raise LivemeshError(f"{self.path} has video of a kind that cannot be decoded")
        return moving[0]


def open_source(path: Path, start_s: float = 0.0, end_s: float = math.inf) -> Picture | Video:
    """By what the file holds, whatever its name says."""
    if not 0 <= start_s < end_s:
        raise LivemeshError(
            f"the part must start at 0 or later and end after that, not run from {start_s:g} to {end_s:g}"
        )
    if not path.is_file():
        raise LivemeshError(f"{path} is a folder, not a file" if path.is_dir() else f"{path} does not exist")
    if not path.stat().st_size:
        raise LivemeshError(f"{path} is empty")
    pillow_heif.register_heif_opener()
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(path, formats=_PICTURE_FORMATS) as picture:
            _check_size(path, *picture.size, MAX_PICTURE_PIXELS)
            if picture.format not in ("GIF", "PNG") or not getattr(picture, "is_animated", False):
                return Picture(path, picture)
    except PIL.UnidentifiedImageError:
        pass
    except PIL.Image.DecompressionBombError as error:
        raise LivemeshError(f"{path} is over the limit of {MAX_PICTURE_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError) as error:
        raise LivemeshError(f"cannot read {path}: {error}") from error
    return Video(path, start_s, end_s)


def fingerprint(path: Path) -> str:
    """A hash of a file's length and of samples spread through it. Cameras reuse names, so those say nothing."""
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


def _check_size(path: Path, width: int, height: int, limit: int) -> None:
    if width * height > limit or max(width, height) > MAX_SIDE_PX:
        limits = f"{limit // 10**6} megapixels and {MAX_SIDE_PX} pixels a side"
        raise LivemeshError(f"{path} is {width} x {height}, over the limit of {limits}")


def _is_flipped(frame: av.VideoFrame) -> bool:
    """Whether players mirror it, as a phone's front camera may ask. PyAV's `rotation` leaves that out."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    return bool(np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0)


def upright_rgb(
    frame: av.VideoFrame, reformatter: VideoReformatter, pixel_aspect: float = 1.0, flipped: bool = False
) -> Image:
    size = round(frame.width * max(pixel_aspect, 1)), round(frame.height / min(pixel_aspect, 1))
    rgb: Array = reformatter.reformat(frame, *size, "rgb24", threads=1).to_ndarray()
    if frame.color_trc in hdr.TRANSFERS:
        rgb = hdr.to_standard_range(rgb, frame.color_trc)
    if flipped:  # The rotation is that of the first axis, so it is the second that is reversed.
        rgb = cv2.flip(rgb, 0)
    code = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
    quarters = round(frame.rotation / 90) % 4
    return np.asarray(cv2.rotate(rgb, code[quarters])) if quarters else rgb
