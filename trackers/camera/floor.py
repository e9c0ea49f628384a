"""A take's floor, from the scene's lines and from where and how people stand.

Vectors are along the axes that the camera had at the start of the take, and positions from where it was then.
"""

import math
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import BodyTrack
from ...scene.rotations import columns_to_matrix
from .gravity import best_up, level_camera, roll_information, standing_information
from .stance import MIN_UPRIGHTNESS, Stance

FOOT_SD_M = 0.04
TILT_SD_RAD = 0.012
"""Of the floor under someone: what is left of the error in gravity, and ground that is not level."""
STATURE_SD = 0.06
SAME_FLOOR, SMALLEST_CHILD = 0.13, 0.6
"""Differences in the logarithm of the camera's height above two people's feet."""
MIN_DROP_M = 0.3
"""From a camera lower than this, sizes cannot be compared."""
USUAL_LEVEL, BOTTOM_LEVEL = 0.4, 0.05
"""Quantiles of the height of a body's lowest point."""
LEVEL_M, LEVEL_SHARE = 0.08, 0.08
"""Heights within these metres, plus this share of the camera's height, are one level."""
MAX_ROWS = 3000
LINES_FAIL_COST = 3.0
"""The negative log of the chance that lines mislead about pitch: after a crop that is off centre, or on a slope."""
USUAL_CAMERA_HEIGHT = 1.3, 0.45
"""In metres, and the deviation of its logarithm."""
ODD_HEIGHT_CHANCE = 0.1
MIN_CAMERA_HEIGHT_M = 0.08
IMPOSSIBLE_COST = 12.0


class Footing(NamedTuple):
    scale: float
    """How much larger and farther the person must be."""
    level_m: float
    """How far above the floor their feet then are: 0, unless they stand on something else."""


class Floor(NamedTuple):
    up: Array
    camera_height_m: float
    """At the start."""
    footings: Mapping[int, Footing]
    """By track id, for those whose feet are seen. With none there is no floor, and only `up` means anything."""

    @classmethod
    def level(cls) -> "Floor":
        return cls(np.array([0.0, -1, 0]), 0.0, {})

    def sized(self, track: BodyTrack, body: BodyModel) -> BodyTrack:
        """The person at the size that puts their feet on this floor."""
        footing = self.footings.get(track.track_id)
        return track.rescaled(body, footing.scale) if footing else track

    @property
    def T_upright_start(self) -> Array:
        """X is to the camera's right, and the camera looks along -Z."""
        up, right, forward = columns_to_matrix(self.up, np.array([1.0, 0, 0])).T
        return np.array([[*right, 0], [*up, self.camera_height_m], [*-forward, 0], [0, 0, 0, 1]])


def rough_up(stances: Iterable[Stance], R_start_camera: Array, lines: Array) -> Array:
    """Up, from all that does not depend on where the camera is."""
    people, usual_up = _upright_information(stances, R_start_camera)
    return best_up(lines + people, usual_up)


def find_floor(
    stances: Mapping[int, Stance],
    R_start_camera: Array,
    centres_m: Array,
    lines: Array,
    ground: Array,
    sized_ids: Container[int],
) -> Floor:
    """The stances' frames index the camera's rotations and centres. People in `sized_ids` have their true size.

    `lines` and `ground` are what the scene's edges and corners say of the up vector,
    in the form that `gravity.py` describes.
    """
    people, usual_up = _upright_information(stances.values(), R_start_camera)
    people = people + ground
    with_feet = _with_feet(stances).values()

    def believing(known: Array) -> tuple[float, Floor]:
        """The floor, and how unlikely the people and the camera's height then are."""
        up = best_up(known + people, usual_up)
        for _ in range(4):
            flat = sum(_flatness(stance.lowest_m(up), centres_m[stance.frame], up) for stance in with_feet)
            up = best_up(known + people + flat, usual_up)
        floor = floor_under(stances, centres_m, up, sized_ids)
        return float(up @ (people + flat) @ up) / 2 + _height_cost(floor), floor

    cost, floor = believing(lines)
    other_cost, other_floor = believing(roll_information(lines, usual_up))
    return floor if cost < other_cost + LINES_FAIL_COST else other_floor


def floor_under(stances: Mapping[int, Stance], centres_m: Array, up: Array, sized_ids: Container[int]) -> Floor:
    """The floor, once up is known."""
    if not (stances := _with_feet(stances)):
        return Floor(up, 0.0, {})
    lowest = [stance.lowest_m(up) for stance in stances.values()]
    rises_m = [centres_m[stance.frame] @ up for stance in stances.values()]
    drops_m = np.array([_drop_m(own @ up, rise) for own, rise in zip(lowest, rises_m, strict=True)])
    reaches_m = np.array([np.linalg.norm(own, axis=1).mean() for own in lowest])
    is_sized = np.array([track_id in sized_ids for track_id in stances])
    height_m, scales = _shared_level(drops_m, reaches_m, np.array([len(own) for own in lowest]), is_sized)
    return Floor(up, height_m, dict(zip(stances, map(Footing, scales, height_m - drops_m * scales), strict=True)))


class HeightDrift:
    """A travelling camera's height drifts with each error of tilt. The feet of those near the floor show how far."""

    MAX_SLOPE = 0.05
    """The correction for each metre of travel. Steeper ground is real."""
    MAX_ERROR_M = 0.25
    """Feet that are farther from the floor are on something else."""
    SETTLE_S = 1.0

    def __init__(self) -> None:
        self._drift_m = 0.0
        self._last: tuple[Array, float] | None = None

    def update(self, centre_m: Array, people: Iterable[Stance], floor: Floor, time_s: float) -> float:
        """How much too high the camera seems to be, given one row of each person."""
        lowest_m = [stance.lowest_m(floor.up)[0] @ floor.up for stance in people if stance.has_feet[0]]
        return self._follow(centre_m, np.median(lowest_m) if lowest_m else math.nan, floor, time_s)

    @classmethod
    def removed(cls, centres_m: Array, times_s: Array, stances: Mapping[int, Stance], floor: Floor) -> Array:
        """Offline: the same centres without their drift."""
        sums = np.zeros((2, len(times_s)))
        for track_id, (scale, level_m) in floor.footings.items():
            stance = stances[track_id].take(stances[track_id].has_feet)
            lowest_m = stance.lowest_m(floor.up)
            weights = 1 / (lowest_m**2).sum(1)
            sums[:, stance.frame] += weights * (scale * lowest_m @ floor.up - level_m), weights
        feet_m = sums[0] / np.where(sums[1] > 0, sums[1], np.nan)
        both_ways: list[Array] = []
        for order in (slice(None), slice(None, None, -1)):
            drift = cls()
            drift._drift_m = both_ways[0][-1] if both_ways else 0.0
            frames = zip(centres_m[order], feet_m[order], times_s[order], strict=True)
            both_ways.append(
                np.array([drift._follow(centre, feet, floor, time_s) for centre, feet, time_s in frames])[order]
            )
        return np.asarray(centres_m - np.outer(np.mean(both_ways, 0), floor.up))

    def _follow(self, centre_m: Array, feet_m: float, floor: Floor, time_s: float) -> float:
        error_m = feet_m + centre_m @ floor.up + floor.camera_height_m - self._drift_m
        if self._last and floor.footings and abs(error_m) < self.MAX_ERROR_M:
            most_m = self.MAX_SLOPE * math.dist(centre_m, self._last[0])
            wanted_m = error_m * min(abs(time_s - self._last[1]) / self.SETTLE_S, 1)
            self._drift_m += min(max(wanted_m, -most_m), most_m)
        self._last = centre_m.copy(), time_s
        return self._drift_m


def _upright_information(stances: Iterable[Stance], R_start_camera: Array) -> tuple[Array, Array]:
    level, usual_up = level_camera(R_start_camera)
    stances = list(stances)
    # A small or noisy bystander may seem to push themselves up, so only the most prominent person is believed.
    main = max(stances, key=lambda stance: (1 / np.linalg.norm(stance.chain_m[:, 2], axis=1)).sum(), default=None)
    propped = main.propped() if main and main.has_feet.mean() > 0.5 else None
    if propped is not None and propped @ usual_up < MIN_UPRIGHTNESS:  # Seen from above, they seem to stand.
        return standing_information([propped]), propped
    postures = (stance.standing(usual_up) for stance in stances)
    return level + standing_information([each for each in postures if each is not None]), usual_up


def _height_cost(floor: Floor) -> float:
    """Cameras are mostly held at about the height of a chest, and are never under the floor."""
    if not floor.footings:
        return 0.0
    if floor.camera_height_m < MIN_CAMERA_HEIGHT_M:
        return IMPOSSIBLE_COST
    usual_m, log_sd = USUAL_CAMERA_HEIGHT
    return -math.log(ODD_HEIGHT_CHANCE + math.exp(-((math.log(floor.camera_height_m / usual_m) / log_sd) ** 2) / 2))


def _with_feet(stances: Mapping[int, Stance]) -> dict[int, Stance]:
    """A sample of the rows that show feet. Feet that show only now and then in a close-up are imagined."""
    seen = {track_id: np.flatnonzero(stance.has_feet) for track_id, stance in stances.items()}
    step = 1 + sum(map(len, seen.values())) // MAX_ROWS
    return {
        i: stances[i].take(rows[::step]) for i, rows in seen.items() if len(rows) >= min(len(stances[i].frame) / 4, 50)
    }


def _drop_m(lowest_m: Array, rises_m: Array) -> float:
    """How far below the first camera someone's floor is, from their lowest points and the camera's own rise.

    It is their usual level. Someone who has none, as on stairs or in a climb, has their floor at about the lowest.
    """
    usual_m, bottom_m = np.quantile(lowest_m + rises_m, (USUAL_LEVEL, BOTTOM_LEVEL))
    spread_m = LEVEL_M + LEVEL_SHARE * abs(np.median(lowest_m))
    is_uneven = (abs(lowest_m + rises_m - usual_m) < spread_m).mean() < 0.5 and usual_m - bottom_m > spread_m
    return -float(bottom_m if is_uneven else usual_m)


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


def _flatness(feet_m: Array, centres_m: Array, up: Array) -> Array:
    """One person's feet stay at one height. Each place that they have been counts once, and jumps not at all."""
    firsts = np.unique(np.floor((feet_m + centres_m) / 0.5), axis=0, return_index=True)[1]
    places = (feet_m + centres_m)[firsts]
    sd_m = FOOT_SD_M + 0.02 * abs(feet_m[firsts] @ up).mean()
    heights = (places @ up - np.median(places @ up)) / sd_m
    weights = 1 / (1 + heights**2 / 4) ** 2
    spread = places - np.average(places, 0, weights)
    # Errors of depth run along the line of sight, and would tilt the floor towards it if they were not taken off.
    noise = 0.03 * feet_m[firsts]
    across = spread.T * weights @ spread - noise.T * weights @ noise * (1 - 1 / len(places))
    sizes, axes = np.linalg.eigh(across)
    return np.asarray(axes * sizes.clip(0) @ axes.T / sd_m**2 / np.sqrt(len(places)))
