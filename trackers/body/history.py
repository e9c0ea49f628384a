"""What is kept of a track's last sightings: where its joints were, for the head, and its notes, for the lifter."""

import numpy as np

from ...engines.open import context, memory
from ...engines.open.view import Rays
from ...scene.arrays import Array

_MIN_DEPTH = 0.1
"""A ray that is no farther ahead than this, once the camera has turned away from it, is unknown."""
_ROWS_AT_ONCE = 64


class History:
    """Give each sighting to `add`, and then its notes to `recall`."""

    def __init__(self) -> None:
        self._shots = np.empty(0, int)
        self._times_s = np.empty(0)
        self._rays_start = np.empty((0, len(context.POINTS), 3))
        self._noted_s = np.empty(0)
        self._notes_start = np.empty((0, *memory.NOTES), np.float32)

    def add(
        self, rays: Rays, times_s: Array, shots: Array, trusted: Array, R_start_camera: Array | None = None
    ) -> Array:
        """Remember the `trusted` ones of some new sightings, and give the temporal context of them all.

        `R_start_camera` is (n, 3, 3): how each sighting's camera is turned, in any frame that is fixed for the shot.
        The context is as that camera would have seen it, so that a pan is not taken for the person's motion.
        """
        if R_start_camera is None:
            R_start_camera = np.eye(3)[None]
        # A new shot may have another lens, and so other rays.
        kept = (self._shots == shots[0]) & (self._times_s > times_s[0] + context.OFFSETS_S[0] - context.MAX_GAP_S)
        xy = np.where(rays.inside[..., None], rays.xy, np.nan)[:, context.POINTS]
        rays_start = xy @ R_start_camera.mT[:, :2] + R_start_camera.mT[:, 2:]
        self._shots, self._times_s, self._rays_start = (
            np.concatenate([old[kept], new[trusted]])
            for old, new in ((self._shots, shots), (self._times_s, times_s), (self._rays_start, rays_start))
        )
        around = context.context_at(times_s, self._times_s, self._rays_start) @ R_start_camera[:, None]
        return np.asarray(around[..., :2] / np.where(around[..., 2:] > _MIN_DEPTH, around[..., 2:], np.nan))

    def recall(self, notes: Array, times_s: Array, R_start_view: Array) -> Array:
        """Remember the head's notes of some new sightings, and give what the lifter recalls at each."""
        R_start_view = R_start_view.astype(np.float32)
        kept = abs(self._noted_s - times_s[0]) < memory.REACH_S
        self._noted_s = np.concatenate([self._noted_s[kept], times_s])
        self._notes_start = np.concatenate([self._notes_start[kept], memory.turned(notes, R_start_view)])
        recalled = []
        for start in range(0, len(times_s), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            own_s = times_s[rows]
            near = slice(*np.searchsorted(self._noted_s, (own_s[0] - memory.REACH_S, own_s[-1] + memory.REACH_S)))
            lags_s = (self._noted_s[near] - own_s[:, None]).astype(np.float32)
            recalled.append(memory.recalled(lags_s, self._notes_start[near], R_start_view[rows]))
        return np.concatenate(recalled)
