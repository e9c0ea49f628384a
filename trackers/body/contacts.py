"""Planting feet: a sole that is on the floor and still in the picture is held to one spot on the floor."""

from functools import cache

import numpy as np

from ...engines.fitting.fitter import Priors, Targets, fit
from ...scene.arrays import Array, unit
from ...scene.body import BodyModel, PointSet
from ...scene.body_track import Bodies, BodyTrack
from ...scene.skeleton import BODY_JOINTS, KEYPOINTS, indices
from ..camera.floor import feet_seen, sole_regressor

MAX_SPEED_M_S = 0.4
MIN_CONTACT_S = 0.15
MAX_DRIFT_M = 0.08
"""A sole that has crept this far across the picture has really moved, and is planted afresh."""
SAME_FOOT_M, OTHER_FOOT_M = 0.04, 0.08
"""How far a planted point may seem to be above the other end of its foot, and above the other foot."""
SIDEWAYS_SD_M, DEPTH_SD = 0.02, 0.035
"""How wrong a sole's position may be, across the line of sight and as a share of its distance."""
EASE_S = 0.12

_HELD = indices(KEYPOINTS, "shoulder", "hip", "knee")
_WEIGHTS = 1 / np.array([0.003] * 4 + [0.01] * 2 + [0.015] * 2 + [0.05] * 2)
_TURN_RAD = np.full((len(BODY_JOINTS), 3), 1e-3)
_TURN_RAD[indices(BODY_JOINTS, "hip", "ankle")] = 0.2
_TURN_RAD[indices(BODY_JOINTS, "knee"), 0] = 0.06  # Near straight, a few millimetres of reach would swing it far.
_PRIORS = Priors(1 / _TURN_RAD, np.empty(0), indices(BODY_JOINTS, "knee"), -np.array([np.eye(3)[1:]] * 2))


@cache
def _points(body: BodyModel) -> PointSet:
    return body.point_set(np.concatenate([sole_regressor(body), body.keypoint_regressor[_HELD]]))


def plant_feet(track: BodyTrack, body: BodyModel, up: Array, camera_height_m: float) -> BodyTrack:
    """The whole body moves first, and then the legs."""
    bodies = track.bodies._replace(rotations=track.rotations[:, : len(BODY_JOINTS)])
    points = body.points(_points(body), *bodies)
    times_s = track.time_s
    feet = points[:, :4]
    anchors = _anchors(feet, feet_seen(track).repeat(2, 1), times_s, up, camera_height_m)
    planted = np.isfinite(anchors[..., 0])
    if not planted.any():
        return track

    grounded = planted.any(1)
    shift = _eased(np.nanmean((anchors - feet)[grounded], 1), times_s[grounded], times_s, hold_s=1.0, blur_s=EASE_S)
    points += shift[:, None]
    for k in np.flatnonzero(planted.any(0)):
        down = planted[:, k]
        feet[:, k] += _eased(anchors[down, k] - feet[down, k], times_s[down], times_s, hold_s=2 * EASE_S, blur_s=0)
    sunk_m = (-(feet @ up) - camera_height_m).clip(0)
    feet += np.where(sunk_m < 2 * OTHER_FOOT_M, sunk_m, 0)[..., None] * up  # Much lower is another floor.

    weights = np.broadcast_to(_WEIGHTS[:, None], points.shape)
    targets = Targets(np.zeros_like(points[..., :2]), np.zeros(points.shape[:2]), points, weights)
    bodies = fit(body, _points(body), bodies, targets, _PRIORS, steps=3)
    misses = points - body.points(_points(body), *bodies)
    rotations = np.concatenate([bodies.rotations, track.rotations[:, len(BODY_JOINTS) :]], 1)
    return track.with_bodies(Bodies(rotations, track.betas, bodies.transl + np.average(misses, 1, _WEIGHTS**2)))


def _anchors(feet: Array, seen: Array, times_s: Array, up: Array, camera_height_m: float) -> Array:
    """(n, 4, 3) the spot on the floor where each sole point is planted; NaN while it is not."""
    sight = unit(feet)
    heights_m = feet @ up + camera_height_m
    anchors = np.full(feet.shape, np.nan)
    if len(feet) < 3:
        return anchors
    velocity = np.gradient(feet, axis=0) / np.gradient(times_s).clip(1e-3)[:, None, None]
    velocity -= 0.6 * (velocity * sight).sum(-1, keepdims=True) * sight  # Depth is noisy, so it counts for less.
    still = seen & (np.linalg.norm(velocity, axis=-1) < MAX_SPEED_M_S)
    still &= heights_m < heights_m[:, [1, 0, 3, 2]] + SAME_FOOT_M
    still &= heights_m < heights_m.min(1, keepdims=True) + OTHER_FOOT_M
    for k in range(feet.shape[1]):
        for run in _steady_runs(still[:, k], sight[:, k] * np.linalg.norm(feet[:, k], axis=1).mean(), times_s):
            spot = feet[run, k].mean(0)
            spread = SIDEWAYS_SD_M**2 * up + DEPTH_SD**2 * (spot @ up) * spot  # The covariance, times up.
            height_m = spot @ up + camera_height_m
            if times_s[run][-1] - times_s[run][0] >= MIN_CONTACT_S and height_m**2 < 2.5**2 * (spread @ up):
                anchors[run, k] = spot - spread * height_m / (spread @ up)
    return anchors


def _steady_runs(still: Array, places_m: Array, times_s: Array) -> list[slice]:
    runs: list[slice] = []
    total = np.zeros(3)
    for n in np.flatnonzero(still).tolist():
        follows = bool(runs) and runs[-1].stop == n and times_s[n] - times_s[n - 1] < 0.25
        if follows and np.linalg.norm(places_m[n] - total / (n - runs[-1].start)) < MAX_DRIFT_M:
            runs[-1] = slice(runs[-1].start, n + 1)
            total = total + places_m[n]
        else:
            runs.append(slice(n, n + 1))
            total = places_m[n]
    return runs


def _eased(offsets: Array, known_s: Array, times_s: Array, hold_s: float, blur_s: float) -> Array:
    """Offsets at all times: joined across short gaps, fading to nothing `hold_s` from the nearest that is known."""
    after = np.searchsorted(known_s, times_s).clip(max=len(known_s) - 1)
    gap_s = np.minimum(abs(known_s[after] - times_s), abs(known_s[(after - 1).clip(0)] - times_s))
    fade = 0.5 + 0.5 * np.cos(np.pi * (gap_s / hold_s).clip(max=1))
    steps = np.linspace(-2, 2, 17)
    shifted = times_s + blur_s * steps[:, None]
    blurred = [np.average(np.interp(shifted, known_s, axis), 0, np.exp(-(steps**2) / 2)) for axis in offsets.T]
    return np.asarray(np.column_stack(blurred) * fade[:, None])
