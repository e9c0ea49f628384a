"""One person, as the report tells of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...scene.arrays import Array
from ..clip import Clip
from ..events import Event, events_of
from ..events.movement import Movement, movements_of
from ..events.totals import Totals, totals_of

SPEED_WINDOW_S = 0.5
"""Speed is taken over this long, which evens out the steps of a walk and the noise in depth."""
MIN_TRAVEL_M = 1.0
"""Someone who keeps within this distance has no path or speed to speak of."""


@dataclass(frozen=True, eq=False)
class Subject:
    id: int
    track: Array
    movements: list[Movement]
    events: list[Event]

    @classmethod
    def of(cls, clip: Clip, track: Array) -> "Subject":
        movements = list(movements_of(clip.motion, track))
        return cls(movements[0].person, track, movements, events_of(movements))

    def column(self, name: str) -> Array:
        """One of a `Movement`'s arrays, over all of the person's."""
        return np.concatenate([getattr(movement, name) for movement in self.movements])

    def of_kind(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.kind == kind]

    @cached_property
    def totals(self) -> Totals:
        return totals_of(self.events)

    @cached_property
    def times_s(self) -> Array:
        return self.column("times_s")

    @cached_property
    def path_m(self) -> Array:
        """(n, 2) X and Z of the pelvis."""
        return self.column("pelvis_m")[:, ::2]

    @cached_property
    def travels(self) -> bool:
        return bool(np.linalg.norm(np.ptp(self.path_m, axis=0)) > MIN_TRAVEL_M)

    @cached_property
    def speeds_m_per_s(self) -> Array:
        """Of the pelvis, over the floor."""
        speeds = []
        for movement in self.movements:
            times_s = movement.times_s
            start_s, end_s = ((times_s + side * SPEED_WINDOW_S / 2).clip(times_s[0], times_s[-1]) for side in (-1, 1))
            axes = movement.pelvis_m.T[::2]
            moves_m = [np.interp(end_s, times_s, axis) - np.interp(start_s, times_s, axis) for axis in axes]
            speeds.append(np.hypot(*moves_m) / (end_s - start_s).clip(1e-9))
        return np.concatenate(speeds)

    @property
    def distance_m(self) -> float:
        steps_s = [np.diff(movement.times_s, prepend=movement.times_s[0]) for movement in self.movements]
        return float(self.speeds_m_per_s @ np.concatenate(steps_s))
