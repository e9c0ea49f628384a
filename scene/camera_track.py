"""The camera over time: intrinsics for each shot, and a pose for each frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .camera import Camera
from .results import Shot


@dataclass(frozen=True, eq=False)
class CameraTrack:
    shots: Sequence[Shot]
    frame_shot: Array
    frame_time_s: Array

    def cameras(self, frames: Array) -> list[Camera]:
        return [self.shots[n].camera for n in self.frame_shot[frames]]

    def takes(self) -> Iterator[tuple[range, range]]:
        """The shots and the frames of each take, which is all that lies between two cuts."""
        starts = [n for n, shot in enumerate(self.shots) if shot.after_cut]
        for first, stop in zip(starts, [*starts[1:], len(self.shots)], strict=True):
            yield range(first, stop), range(*np.searchsorted(self.frame_shot, (first, stop)))
