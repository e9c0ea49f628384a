"""A person's true size, from how fast they fall. No picture shows size, but gravity is the same for everyone."""

import math

import numpy as np

from ....scene.arrays import Array, unit
from ....scene.body_track import BodyTrack
from ....scene.skeleton import LANDMARKS, indices
from ..series import runs
from ..supports import MASS_SHARES, RADII_M, SUPPORTS
from .contacts import GRAVITY_M_S2

STATURE_SD = 0.06
MAX_CHANGE = 0.15
"""Of the logarithm of size. A fall that asks for more than the second is slow motion, or no fall."""
CLEARANCE_M = 0.05
MIN_HEIGHT_M = 0.2
MIN_FLIGHT_S = 0.25
MAX_FLIGHT_S = 1.2
MIN_SIGHTINGS = 6
MIN_CONFIDENCE = 0.8
"""A clear jump has that many sure sightings with the whole body in the picture and above the clearance."""
CENTRE_SD_M = 0.008
FALL_SD = 0.04
"""The least noise in the centre of mass, and the error that all of one person's falls have in common."""

_MASSES = {"ear": 4, "shoulder": 13, "elbow": 2.3, "wrist": 1.5, "hip": 17.2, "knee": 8, "ankle": 4}
_WEIGHED = indices(LANDMARKS, *_MASSES)
_LANDMARK_SHARES = np.repeat(list(_MASSES.values()), 2) / 100


def scale_by_jumps(track: BodyTrack, points_m: Array, T_floor_camera: Array) -> float:
    """How much larger the person is than they were taken to be; 1 without a clear jump.

    `points_m` is `supports.POINTS` of the first estimate, above their floor. That is smoothed, which flattens a short
    flight, so the fall itself is measured on the landmarks' own rays.
    """
    assert track.evidence
    lowest_m = (points_m[:, : len(SUPPORTS), 1] - RADII_M).min(1)
    logs = []
    weights = []
    for run in runs(lowest_m > CLEARANCE_M):
        is_whole = run.start > 0 and run.stop < len(track) and lowest_m[run].max() > MIN_HEIGHT_M
        if not (is_whole and MIN_FLIGHT_S < np.ptp(track.time_s[run]) < MAX_FLIGHT_S):
            continue
        is_sure = track.evidence.ray_weights[run][:, _WEIGHED].all(1) & (track.confidence[run] > MIN_CONFIDENCE)
        if len(rows := run.start + np.flatnonzero(is_sure)) < MIN_SIGHTINGS:
            continue
        rays = _LANDMARK_SHARES @ track.evidence.rays[rows][:, _WEIGHED]
        fall_m_s2, sd_m_s2 = _fall(track.time_s[rows], rays, MASS_SHARES @ points_m[rows], T_floor_camera[rows])
        if fall_m_s2 > 0:
            logs.append(math.log(GRAVITY_M_S2 / fall_m_s2))
            weights.append((fall_m_s2 / sd_m_s2) ** 2)
    if not logs:
        return 1.0
    robust_weights = weights / (1 + np.multiply(weights, (np.array(logs) - np.median(logs)) ** 2) / 4)
    log = np.average(logs, weights=robust_weights)
    variance = 1 / robust_weights.sum() + FALL_SD**2
    if abs(log) > MAX_CHANGE + math.sqrt(variance):
        return 1.0
    return math.exp(np.clip(log * STATURE_SD**2 / (STATURE_SD**2 + variance), -MAX_CHANGE, MAX_CHANGE))


def _fall(times_s: Array, rays: Array, centres_m: Array, T_floor_camera: Array) -> tuple[float, float]:
    """The downward acceleration of what lies along these rays and goes steadily over the floor, and its deviation."""
    powers = np.vander(times_s - times_s.mean(), 3)
    cameras_m = T_floor_camera[:, :3, 3]
    sight = (T_floor_camera[:, :3, :3] @ np.column_stack([rays, np.ones(len(rays))])[..., None])[..., 0]
    ahead = unit(sight.mean(0) * (1, 0, 1))
    steady_m = powers[:, 1:] @ np.linalg.lstsq(powers[:, 1:], centres_m @ ahead)[0]
    heights_m = cameras_m[:, 1] + sight[:, 1] * (steady_m - cameras_m @ ahead) / (sight @ ahead)
    inverse = np.linalg.pinv(powers)
    misses_m = heights_m - powers @ inverse @ heights_m
    noise_m = max(math.sqrt((misses_m**2).sum() / (len(times_s) - 3)), CENTRE_SD_M)
    return -2 * float(inverse[0] @ heights_m), 2 * noise_m * float(np.linalg.norm(inverse[0]))
