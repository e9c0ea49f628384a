"""Where a person's joints are a little before and after a sighting. Motion tells much that one frame leaves open."""

import numpy as np

from ...scene.arrays import Array
from ...scene.skeleton import LANDMARKS, indices

OFFSETS_S = np.array([-30, -14, -6, -2, 2, 6, 14, 30]) / 30
"""The times of the temporal context, relative to the sighting."""
NAMES = "nose", *LANDMARKS[11:17], *LANDMARKS[23:29]
POINTS = indices(LANDMARKS, *NAMES)
"""The nose, and the joints of arms and legs."""
MAX_GAP_S = 0.22
"""Nothing is known between two sightings that are further apart."""


def context_at(times_s: Array, seen_s: Array, rays: Array) -> Array:
    """A track's (sightings, points, 3) rays around each of `times_s`: (n, offsets, points, 3), NaN if unknown."""
    wanted_s = times_s[:, None] + OFFSETS_S
    if len(seen_s) < 2:
        return np.full((*wanted_s.shape, *rays.shape[1:]), np.nan)
    after = np.searchsorted(seen_s, wanted_s).clip(1, len(seen_s) - 1)
    gaps_s = seen_s[after] - seen_s[after - 1]
    shares = (wanted_s - seen_s[after - 1]) / gaps_s.clip(1e-6)
    shares[(abs(shares - 0.5) > 0.501) | (gaps_s > MAX_GAP_S)] = np.nan
    return np.asarray(rays[after - 1] + (rays[after] - rays[after - 1]) * shares[..., None, None])
