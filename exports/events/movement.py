"""What the detectors look at: one person's motion while they stay in view, evenly sampled, in the world."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...scene.arrays import Array
from ...scene.results.motion import Motion
from ...scene.results.rows import posed
from ...scene.skeleton import CONTACTS, KEYPOINTS, indices
from ...trackers.body import supports
from ..anatomy import POINTS, angles_deg, points_m
from ..validity import angle_validity, keypoint_validity
from .signals import smoothed

MAX_GAP_S = 0.35
"""A longer absence ends a movement."""
MAX_RATE_HZ = 120

_CHUNK_ROWS = 500
_FEET = indices(CONTACTS, "heel", "toe")


@dataclass(frozen=True, eq=False)
class Movement:
    """Each array has a row for each time. Y is up, and pairs are left and then right."""

    person: int
    times_s: Array
    angles_deg: Array
    """(n, angles) `anatomy.ANGLES`."""
    validity: Array
    """(n, angles)"""
    feet_validity: Array
    """(n,) that of the ankle which is seen better, since from the side one leg hides the other."""
    pelvis_m: Array
    """(n, 3)"""
    hips_m: Array
    """(n, 2, 3)"""
    ankles_m: Array
    """(n, 2, 3)"""
    centre_m: Array
    """(n, 3) the centre of mass."""
    soles_m: Array
    """(n, 2) the height of each foot's lowest point."""
    stands: Array
    holds: Array
    """(n,) the chances that a foot, and that any other part, rests on something; zero in results without contacts."""

    @property
    def rate_hz(self) -> float:
        return float((len(self.times_s) - 1) / (self.times_s[-1] - self.times_s[0])) if len(self.times_s) > 1 else 1.0

    def smoothed(self, values: Array, sd_s: float) -> Array:
        return smoothed(values, sd_s * self.rate_hz)

    def samples(self, duration_s: float) -> int:
        return max(round(duration_s * self.rate_hz), 1)


def movements_of(motion: Motion, track: Array) -> Iterator[Movement]:
    """`track` is the indices of one person's rows."""
    times_s, firsts = np.unique(np.maximum.accumulate(motion.rows["time_s"][track]), return_index=True)
    for run in np.split(np.arange(len(times_s)), np.flatnonzero(np.diff(times_s) > MAX_GAP_S) + 1):
        yield _movement(motion, track[firsts[run]], times_s[run])


def _movement(motion: Motion, track: Array, times_s: Array) -> Movement:
    """Rows are measured a chunk at a time, so that a long take is never in memory whole."""
    step_s = max(np.median(np.diff(times_s)), 1 / MAX_RATE_HZ) if len(times_s) > 1 else 1.0
    even_s = np.linspace(times_s[0], times_s[-1], round(np.ptp(times_s) / step_s) + 1)
    places = np.interp(even_s, times_s, np.arange(len(times_s)))
    columns: dict[str, Array] = {}
    for start in range(0, len(places), _CHUNK_ROWS):
        chunk = places[start : start + _CHUNK_ROWS]
        needed, at = np.unique([np.floor(chunk), np.ceil(chunk)], return_inverse=True)
        for name, values in _measured(motion, motion.rows[track[needed.astype(int)]]).items():
            before, after = values[at.reshape(2, -1)]
            column = columns.setdefault(name, np.empty((len(places), *values.shape[1:]), np.float32))
            column[start : start + _CHUNK_ROWS] = before + ((after - before).T * (chunk % 1)).T
    return Movement(int(motion.rows["track_id"][track[0]]), even_s, **columns)


def _measured(motion: Motion, rows: Array) -> dict[str, Array]:
    body = motion.body
    T_upright_camera = motion.cameras.T_upright_camera[rows["frame"]]
    joints, supporting = (
        points @ T_upright_camera[:, :3, :3].mT + T_upright_camera[:, None, :3, 3]
        for points in (points_m(body, rows), body.points(supports.body_points(body), *posed(rows)))
    )
    validity = keypoint_validity(rows)
    soles_m = supporting[:, indices(supports.POINTS, "heel", "toe", "toe_tip"), 1]
    return {
        "angles_deg": angles_deg(rows["pose"], joints),
        "validity": angle_validity(validity),
        "feet_validity": validity[:, indices(KEYPOINTS, "ankle")].max(1),
        "pelvis_m": joints[:, 0],
        "hips_m": joints[:, indices(POINTS, "hip")],
        "ankles_m": joints[:, indices(POINTS, "ankle")],
        "centre_m": supports.MASS_SHARES @ supporting,
        "soles_m": soles_m.reshape(len(rows), -1, 2).min(1),
        "stands": rows["contact"][:, _FEET].max(1),
        "holds": np.delete(rows["contact"], _FEET, 1).max(1),
    }
