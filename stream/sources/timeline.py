"""A video's clock: times that always run on, and whether the file is as long as it says."""

import math

import av
from av.container import InputContainer
from av.video.stream import VideoStream

MAX_STEP_S = 1.0
"""Timestamps that go back by more than this have restarted. Where files can be joined, so have those that go on."""
MISSING_FRAMES = 3
MISSING_S = 0.15
"""A file is cut short if it lacks more than both of these."""

_STATING_LENGTH = ("mov", "matroska", "avi", "flv", "asf", "mxf")


class Timeline:
    """Give it each frame's timestamp in turn."""

    def __init__(self, rate_hz: float, container: InputContainer) -> None:
        self.offsets_s = [0.0]
        """What is added to the timestamps of each of the joined parts so far."""
        self._step_s = 1 / rate_hz
        self._last_s: float | None = None
        may_be_joined = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
        self._max_step_s = max(MAX_STEP_S, 10 * self._step_s) if may_be_joined else math.inf

    def time_s(self, stamp_s: float | None) -> float:
        if self._last_s is None:
            self._last_s = stamp_s or 0.0
            return self._last_s
        due_s = self._last_s + self._step_s
        if stamp_s is not None and self.is_jump(stamp_s + self.offsets_s[-1] - self._last_s):
            self.offsets_s.append(due_s - stamp_s)
        time_s = due_s if stamp_s is None else stamp_s + self.offsets_s[-1]
        self._last_s = time_s if time_s > self._last_s else due_s
        return self._last_s

    def is_jump(self, step_s: float) -> bool:
        return not -MAX_STEP_S / 2 < step_s < self._max_step_s


def shortfall(container: InputContainer, stream: VideoStream, rate_hz: float, reached_s: float) -> str:
    """Words for a file whose packets end at `reached_s`, if it states a greater length."""
    if not container.format.name.startswith(_STATING_LENGTH):
        return ""
    stated_s = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg scales its duration to the bytes that are there.
        stated_s = stream.frames * float(stream.time_base or 0)
    if stated_s - reached_s <= max(MISSING_S, MISSING_FRAMES / rate_hz):
        return ""
    return f"the file is cut short: it holds {reached_s:.1f} of its {stated_s:.1f} seconds"
