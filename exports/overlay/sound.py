"""The source's sound, in the overlay."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer

from ...stream.sources.files import default_first
from ...stream.sources.timeline import Timeline

RATE_HZ = 48_000


class Sound:
    """One track as stereo AAC, whatever its channels and rate are from moment to moment."""

    def __init__(
        self, frames: Iterator[av.AudioFrame], timeline: Timeline, output: OutputContainer, start_s: float
    ) -> None:
        self._frames = frames
        self._timeline = timeline
        self._output = output
        self._start_s = start_s
        self._stream = output.add_stream("aac", RATE_HZ, {"aac_coder": "fast"}, layout="stereo")
        self._next = next(frames, None)
        self._stamp_s = (self._next.time or 0.0) if self._next else 0.0
        self._copied_s = -math.inf
        self._part = 0
        self._kind: object = None

    @classmethod
    def of(
        cls, original: InputContainer, timeline: Timeline, output: OutputContainer, start_s: float
    ) -> "Sound | None":
        """The default track of those that can be decoded, if there is one. `timeline` is the picture's."""
        tracks = default_first([track for track in original.streams.audio if track.codec_context is not None])
        return cls(_decoded(original, tracks[0]), timeline, output, start_s) if tracks else None

    def copy_until(self, until_s: float) -> None:
        while frame := self._next:
            stamp_s = frame.time or 0.0
            if self._timeline.is_jump(stamp_s - self._stamp_s):
                if self._part + 1 < len(self._timeline.offsets_s):
                    self._part += 1
                    self._stamp_s = stamp_s
                elif stamp_s < self._stamp_s:
                    return  # It has restarted, and waits for the picture to.
            time_s = stamp_s + self._timeline.offsets_s[self._part]
            if time_s >= until_s:
                return
            self._stamp_s = stamp_s
            if time_s >= max(self._start_s, self._copied_s):
                self._copied_s = time_s + frame.samples / frame.sample_rate / 2
                self._encode(frame, time_s - self._start_s)
            self._next = next(self._frames, None)

    def finish(self) -> None:
        self._output.mux(self._stream.encode(None))

    def _encode(self, frame: av.AudioFrame, time_s: float) -> None:
        if (kind := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._kind:
            self._kind = kind
            self._resampler = av.AudioResampler("fltp", "stereo", RATE_HZ)
        frame.time_base = Fraction(1, frame.sample_rate)
        frame.pts = round(time_s * frame.sample_rate)
        for resampled in self._resampler.resample(frame):
            self._output.mux(self._stream.encode(resampled))


def _decoded(original: InputContainer, track: AudioStream) -> Iterator[av.AudioFrame]:
    """Damaged packets are left out."""
    with suppress(av.FFmpegError):
        for packet in original.demux(track):
            with suppress(av.FFmpegError):
                yield from (frame for frame in track.decode(packet) if frame.pts is not None)
