"""The source's sound, in the overlay."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer

from ...stream.sources.files import default_first
from ...stream.sources.timeline import Timeline

RATE_HZ = 48_000

_PLAYS_AS_IT_IS = "mov,", "aac", "LC"
"""The container, codec and profile that phones and cameras record. Such a track has one form throughout."""


class Sound:
    """One track, in step with the picture, as AAC of at most two channels."""

    def __init__(self, track: "_Copied | _Encoded", timeline: Timeline, start_s: float) -> None:
        self.finish = track.finish
        self._pieces = track.pieces()
        self._timeline = timeline
        self._start_s = start_s
        self._next = next(self._pieces, None)
        self._stamp_s = self._next.stamp_s if self._next else 0.0
        self._copied_s = -math.inf
        self._part = 0

    @classmethod
    def of(
        cls, original: InputContainer, timeline: Timeline, output: OutputContainer, start_s: float
    ) -> "Sound | None":
        """The default track of those that can be decoded, if there is one. `timeline` is the picture's."""
        if not (tracks := default_first([each for each in original.streams.audio if each.codec_context is not None])):
            return None
        track = tracks[0]
        form = original.format.name[:4], track.codec_context.name, track.profile
        kind = _Copied if form == _PLAYS_AS_IT_IS and track.channels <= 2 else _Encoded
        return cls(kind(original, track, output), timeline, start_s)

    def copy_until(self, until_s: float) -> None:
        while piece := self._next:
            stamp_s = piece.stamp_s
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
                self._copied_s = time_s + piece.duration_s / 2
                piece.write_at(time_s - self._start_s)
            self._next = next(self._pieces, None)


class _Piece(NamedTuple):
    stamp_s: float
    duration_s: float
    write_at: Callable[[float], None]


class _Copied:
    """A track's packets as they are, which loses nothing and takes next to no time."""

    def __init__(self, original: InputContainer, track: AudioStream, output: OutputContainer) -> None:
        self._packets = _packets(original, track)
        self._tick_s = float(track.time_base or 0)
        self._output = output
        self._stream = output.add_stream_from_template(track)

    def pieces(self) -> Iterator[_Piece]:
        for packet in self._packets:
            if packet.size and packet.pts is not None and not packet.is_corrupt:
                duration_s = (packet.duration or 1) * self._tick_s
                yield _Piece(packet.pts * self._tick_s, duration_s, partial(self._write, packet))

    def finish(self) -> None:
        pass

    def _write(self, packet: "av.Packet[AudioStream]", time_s: float) -> None:
        packet.pts = packet.dts = round(time_s / self._tick_s)
        packet.stream = self._stream
        self._output.mux(packet)


class _Encoded:
    """A track as stereo, whatever its channels and rate are from moment to moment. Damaged packets are left out."""

    def __init__(self, original: InputContainer, track: AudioStream, output: OutputContainer) -> None:
        self._packets = _packets(original, track)
        self._track = track
        self._output = output
        self._stream = output.add_stream("aac", RATE_HZ, {"aac_coder": "fast"}, layout="stereo")
        self._kind: object = None

    def pieces(self) -> Iterator[_Piece]:
        for packet in self._packets:
            with suppress(av.FFmpegError):
                for frame in self._track.decode(packet):
                    if frame.pts is not None:
                        yield _Piece(frame.time or 0.0, frame.samples / frame.sample_rate, partial(self._write, frame))

    def finish(self) -> None:
        self._output.mux(self._stream.encode(None))

    def _write(self, frame: av.AudioFrame, time_s: float) -> None:
        if (kind := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._kind:
            self._kind = kind
            self._resampler = av.AudioResampler("fltp", "stereo", RATE_HZ)
        frame.time_base = Fraction(1, frame.sample_rate)
        frame.pts = round(time_s * frame.sample_rate)
        for resampled in self._resampler.resample(frame):
            self._output.mux(self._stream.encode(resampled))


def _packets(original: InputContainer, track: AudioStream) -> Iterator["av.Packet[AudioStream]"]:
    with suppress(av.FFmpegError):
        yield from original.demux(track)
