"""A saved result, played over and over at its own pace."""

import threading
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..exports.clip import Clip
from ..exports.overlay.footage import Footage
from ..scene.results.frames import FrameResult
from ..scene.results.motion import Motion

REPEAT_S = 0.2
"""A frame that stays is given again this often, for whoever has only just begun to watch."""


class Replay:
    """One thread takes `results`, and any may call the other methods."""

    def __init__(self, motion: Motion, overlay: Path | None = None) -> None:
        self.motion = motion
        self._overlay = overlay
        clip = Clip(motion)
        self.times_s = clip.times_s - clip.times_s[0]
        self.duration_s = float(self.times_s[-1])
        self._loop_s = self.duration_s + 1 / clip.rate_hz
        self._changed = threading.Event()
        self._closed = False
        self._clock = 0.0, time.monotonic(), len(motion) > 1
        """The position in seconds, when it was that, and whether it has moved on since."""

    @property
    def is_playing(self) -> bool:
        return self._clock[2]

    @property
    def position_s(self) -> float:
        position_s, since_s, is_playing = self._clock
        return (position_s + is_playing * (time.monotonic() - since_s)) % self._loop_s

    @property
    def frame(self) -> int:
        return int(np.searchsorted(self.times_s, self.position_s, "right") - 1)

    def play(self, is_on: bool) -> None:
        self._set(self.position_s, is_on)

    def seek(self, position_s: float) -> None:
        self._set(min(max(position_s, 0), self.duration_s), self.is_playing)

    def show(self, frame: int) -> None:
        """Pause on that frame."""
        self._set(float(self.times_s[min(max(frame, 0), len(self.times_s) - 1)]), False)

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    def results(self) -> Generator[FrameResult]:
        """Whichever frame is due, so a slow taker misses some rather than falling behind."""
        frames = list(self.motion)
        ends_s = np.append(self.times_s[1:], self._loop_s)
        with closing(Footage(self.motion, self._overlay)) as footage:
            while not self._closed:
                self._changed.clear()
                frame = self.frame
                yield replace(frames[frame], image=footage.picture(frame))
                if self.frame == frame and not self._closed:
                    self._changed.wait(min(ends_s[frame] - self.position_s if self.is_playing else np.inf, REPEAT_S))

    def _set(self, position_s: float, is_playing: bool) -> None:
        self._clock = position_s, time.monotonic(), is_playing
        self._changed.set()
