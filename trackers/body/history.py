"""Where a track's joints have been, which gives each sighting its context."""

import numpy as np

from ...engines.open import context
from ...engines.open.view import Rays
from ...scene.arrays import Array

_MIN_DEPTH = 0.1
"""A ray that is no farther ahead than this, once the camera has turned away from it, is unknown."""


class History:
    """The last second or so of one track's 2D joints, within one shot."""

    def __init__(self) -> None:
        self._shots = np.empty(0, int)
        self._times_s = np.empty(0)
        self._rays_start = np.empty((0, len(context.POINTS), 3))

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
