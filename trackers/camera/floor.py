"""Gravity and the floor, for a fixed camera, from the scene's lines and from where and how people stand."""

from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, unit
from ...scene.body import BodyModel, PointSet
from ...scene.body_track import BodyTrack
from ...scene.rotations import columns_to_matrix
from ...scene.skeleton import KEYPOINT_LANDMARKS, KEYPOINTS, indices

STANDING_SD_RAD = 0.07
"""How far from the vertical one person's mean standing posture seems to be."""
FOOT_SD_M = 0.04
TILT_SD_RAD = 0.012
"""Of the floor under someone: what is left of the error in gravity, and ground that is not level."""
STATURE_SD = 0.06
SAME_FLOOR, SMALLEST_CHILD = 0.13, 0.6
"""Differences in the logarithm of the camera's height above two people's feet."""
MIN_DROP_M = 0.3
"""From a camera lower than this, sizes cannot be compared."""
MAX_ROWS = 3000

_CHAIN = indices(KEYPOINTS, "ankle", "knee", "hip", "shoulder").reshape(4, 2)


class Footing(NamedTuple):
    scale: float
    """How much larger and farther the person must be."""
    drop_m: float
    """How far below the camera their feet then are: its height, unless they stand on something else."""


class Floor(NamedTuple):
    up_camera: Array
    camera_height_m: float
    footings: Mapping[int, Footing]
    """By track id, for those whose feet are seen."""

    @property
    def T_world_camera(self) -> Array:
        """X is to the camera's right, and the camera looks along -Z."""
        up, right, forward = columns_to_matrix(self.up_camera, np.array([1.0, 0, 0])).T
        return np.array([[*right, 0], [*up, self.camera_height_m], [*-forward, 0], [0, 0, 0, 1]])


@cache
def sole_regressor(body: BodyModel) -> Array:
    """(4, vertices) the left heel and ball of the foot, then the right: where soles touch the floor."""
    x, y, z = body.template.T
    rows = []
    for foot in (x > 0, x < 0):
        foot = foot & (y < y.min() + 0.05)
        along = (z - z[foot].min()) / np.ptp(z[foot])
        for part in (foot & (along < 0.25), foot & (along > 0.6) & (along < 0.8)):
            rows.append(np.isin(np.arange(len(y)), np.flatnonzero(part)[np.argsort(y[part])[:4]]) / 4)
    return np.array(rows, np.float32)


@cache
def soles(body: BodyModel) -> PointSet:
    return body.point_set(sole_regressor(body))


def feet_seen(track: BodyTrack) -> Array:
    """(n, 2) whether the left foot is seen, and the right."""
    return np.asarray(track.visibility[:, KEYPOINT_LANDMARKS[_CHAIN[:2]]].min(1) > 0.5)


def find_floor(
    tracks: Sequence[BodyTrack], body: BodyModel, up_information: Array, sized_ids: Container[int]
) -> Floor | None:
    """None if no feet are seen. People in `sized_ids` have their true size.

    `up_information` is what is already known of the up vector u, as the matrix M of a cost u'Mu / 2. Every cue here
    takes that form, so the best u is an eigenvector of their sum.
    """
    if not (tracks := _with_feet(tracks)):
        return None
    feet = [body.points(soles(body), *track.bodies) for track in tracks]
    known = up_information + np.diag([1 / 0.15**2, 0, 1 / 0.5**2])  # Cameras are roughly level.
    postures = (_standing(body.points(body.keypoints, *track.bodies)) for track in tracks)
    standing = [direction for direction in postures if direction is not None]
    for direction in standing:  # Errors of posture are largely shared, so many people count as a few.
        known += (np.eye(3) - np.outer(direction, direction)) / STANDING_SD_RAD**2 / len(standing) ** 0.5

    up = _best_up(known)
    for _ in range(4):
        up = _best_up(known + sum(_flatness(_lowest(own, up), up) for own in feet))

    lowest = [_lowest(own, up) for own in feet]
    drops_m = np.array([-np.quantile(own @ up, 0.4) for own in lowest])
    reaches_m = np.array([np.linalg.norm(own, axis=1).mean() for own in lowest])
    counts = np.array([len(track) for track in tracks])
    is_sized = np.array([track.track_id in sized_ids for track in tracks])
    level_m, scales = _shared_level(drops_m, reaches_m, counts, is_sized)
    footings = map(Footing, scales, drops_m * scales)
    return Floor(up, level_m, {track.track_id: footing for track, footing in zip(tracks, footings, strict=True)})


def _with_feet(tracks: Sequence[BodyTrack]) -> list[BodyTrack]:
    """A sample of the rows that show feet. Feet that show only now and then in a close-up are imagined."""
    seen = [np.flatnonzero(feet_seen(track).any(1)) for track in tracks]
    step = 1 + sum(map(len, seen)) // MAX_ROWS
    return [
        track[rows[::step]] for track, rows in zip(tracks, seen, strict=True) if len(rows) >= min(len(track) / 4, 50)
    ]


def _lowest(points: Array, up: Array) -> Array:
    """(n, points, 3) to (n, 3)."""
    return np.asarray(points[np.arange(len(points)), (points @ up).argmin(1)])


def _shared_level(drops_m: Array, reaches_m: Array, counts: Array, fixed: Array) -> tuple[float, Array]:
    """The camera's height, and the scale that puts each track's feet there.

    People were all taken for average adults, so the feet of short ones seem too low and of tall ones too high. Those
    near the main person's level share it. Those far below are children. Those far above stand on something.
    """
    if drops_m.max() < MIN_DROP_M:
        return float(drops_m.max()), np.ones(len(drops_m))
    usable = drops_m >= MIN_DROP_M
    logs = np.log(drops_m.clip(MIN_DROP_M))
    variances = (FOOT_SD_M**2 + (TILT_SD_RAD * reaches_m) ** 2) / np.exp(2 * logs) + 0.05**2 / counts
    priors = np.where(fixed, 0, STATURE_SD**2)
    together = (abs(logs[:, None] - logs) < SAME_FLOOR) & usable
    prominence = np.sqrt(counts) / reaches_m * np.where(fixed, 100, 1)
    adults = together[(together @ prominence * usable).argmax()]
    level = np.average(logs[adults], weights=1 / (variances + priors)[adults])
    children = (logs > level) & (logs < level + SMALLEST_CHILD) & (variances < STATURE_SD**2)
    shares = np.where(variances < STATURE_SD**2, 1, priors / (priors + variances))
    return float(np.exp(level)), np.exp((level - logs) * shares * ((adults | children) & ~fixed))


def _best_up(information: Array) -> Array:
    up = np.linalg.eigh(information)[1][:, 0]
    return np.asarray(up if up[1] < 0 else -up)


def _standing(keypoints: Array) -> Array | None:
    """The usual direction from ankles to shoulders while the body is straight, unless that is far from upright."""
    chain = keypoints[:, _CHAIN].mean(2)
    spans = chain[:, -1] - chain[:, 0]
    straight = np.linalg.norm(spans, axis=1) > 0.96 * np.linalg.norm(np.diff(chain, axis=1), axis=2).sum(1)
    directions = unit(spans[straight])
    directions = directions[directions[:, 1] < -0.6]
    return unit(np.median(directions, 0)) if len(directions) else None


def _flatness(points: Array, up: Array) -> Array:
    """One person's feet stay at one height. Each place that they have been counts once, and jumps not at all."""
    places = points[np.unique(np.floor(points / 0.5), axis=0, return_index=True)[1]]
    sd_m = FOOT_SD_M + 0.02 * abs(places @ up).mean()
    heights = (places @ up - np.median(places @ up)) / sd_m
    weights = 1 / (1 + heights**2 / 4) ** 2
    spread = places - np.average(places, 0, weights)
    # Errors of depth run along the line of sight, and would tilt the floor towards it if they were not taken off.
    noise = 0.03 * places
    across = spread.T * weights @ spread - noise.T * weights @ noise * (1 - 1 / len(places))
    sizes, axes = np.linalg.eigh(across)
    return np.asarray(axes * sizes.clip(0) @ axes.T / sd_m**2 / np.sqrt(len(places)))
