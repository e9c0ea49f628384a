"""Two people do not share a body. Depth is what is least known, so it is in depth that they are parted."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ....scene.arrays import Array, unit
from ....scene.body import BodyModel
from ....scene.body_track import WINDOW_ROWS, BodyTrack
from ....scene.skeleton import indices
from ....scene.storage import windows
from ..series import runs
from ..supports import POINTS, body_points

CLEARANCE_M = 0.2
"""The least distance between the middles of two people's heads or trunks."""
MIN_OVERLAP_M = 0.04
"""Less than this is not worth fitting anyone again."""

_BALLS = np.array([[0, 1, 0], [0.5, 0.5, 0], [1, 0, 0], [0, 0, 1]])
_BALL_POINTS = indices(POINTS, "seat", "back", "head")
"""The back, the waist, the seat and the head, as mixtures of these."""


class Trunk(NamedTuple):
    frame: Array
    balls_m: Array
    """(n, balls, 3) in each frame's camera."""
    trust: Array

    @classmethod
    def of(cls, track: BodyTrack, body: BodyModel) -> "Trunk":
        pieces = (body.points(body_points(body), *track[at].bodies) for at, _ in windows(len(track), WINDOW_ROWS))
        return cls(track.frame, np.concatenate([_BALLS @ each[:, _BALL_POINTS] for each in pieces]), track.trust)


def distances_apart_m(trunks: Mapping[int, Trunk]) -> dict[int, Array]:
    """For each person who must give way: how far from the camera their back should be in each row, or else NaN.

    Whoever is nearer over most of a meeting stays in front throughout it, and the less trusted gives way more.
    """
    distances_m: dict[int, Array] = {}
    for ids in combinations(trunks, 2):
        one, other = (trunks[track_id] for track_id in ids)
        if one.frame[0] > other.frame[-1] or other.frame[0] > one.frame[-1]:
            continue
        _, own, others = np.intersect1d(one.frame, other.frame, assume_unique=True, return_indices=True)
        is_close = np.linalg.norm(one.balls_m[own, 0] - other.balls_m[others, 0], axis=1) < 5 * CLEARANCE_M
        for run in runs(is_close):
            rows = own[run], others[run]
            parting_m = _parting_m(one.balls_m[rows[0]], other.balls_m[rows[1]])
            if abs(parting_m).max() < MIN_OVERLAP_M:
                continue
            share = other.trust[rows[1]].sum() / (one.trust[rows[0]] + other.trust[rows[1]] + 1e-6).sum()
            for track_id, at, shifts_m in zip(ids, rows, (share * parting_m, (share - 1) * parting_m), strict=True):
                wanted_m = distances_m.setdefault(track_id, np.full(len(trunks[track_id].frame), np.nan))
                now_m = np.linalg.norm(trunks[track_id].balls_m[at, 0], axis=1)
                wanted_m[at[parting_m != 0]] = (now_m + shifts_m)[parting_m != 0]
    return distances_m


def _parting_m(one_m: Array, other_m: Array) -> Array:
    """(n,) how much farther from the camera the one must go, to be clear of the other."""
    gaps_m = (one_m[:, :, None] - other_m[:, None]).reshape(len(one_m), -1, 3)
    behind_m = (gaps_m * unit(one_m[:, :1])).sum(-1)
    across_m2 = (gaps_m**2).sum(-1) - behind_m**2
    overlaps = (across_m2 + behind_m**2 < CLEARANCE_M**2).any(1)
    is_in_line = across_m2 < CLEARANCE_M**2
    side = 1 if behind_m[is_in_line & overlaps[:, None]].sum() >= 0 else -1
    lacking_m = np.sqrt((CLEARANCE_M**2 - across_m2).clip(0)) - side * behind_m
    return np.asarray(side * (lacking_m * is_in_line).max(1).clip(0) * overlaps)
