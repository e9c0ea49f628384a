"""Where a track's joints have been, which gives each sighting its context."""

import numpy as np

from ...engines.open import context
from ...engines.open.view import Rays
from ...scene.arrays import Array


class History:
    """The last second or so of one track's 2D joints, within one shot."""

    def __init__(self) -> None:
        self._shots = np.empty(0, int)
        self._times_s = np.empty(0)
        self._xy = np.empty((0, len(context.POINTS), 2))

    def add(self, rays: Rays, times_s: Array, shots: Array, trusted: Array) -> Array:
        """Remember the `trusted` ones of some new sightings, and give the temporal context of them all."""
        # A new shot may have another lens, and so other rays.
        kept = (self._shots == shots[0]) & (self._times_s > times_s[0] + context.OFFSETS_S[0] - context.MAX_GAP_S)
        xy = np.where(rays.inside[..., None], rays.xy, np.nan)[:, context.POINTS]
        self._shots, self._times_s, self._xy = (
            np.concatenate([old[kept], new[trusted]])
            for old, new in ((self._shots, shots), (self._times_s, times_s), (self._xy, xy))
        )
        return context.context_at(times_s, self._times_s, self._xy)
