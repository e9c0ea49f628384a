"""How many metres the camera travels. The scene gives each leg's direction, and the people give its length.

Each length is weighed by two cues: whoever is on their feet has one that stands still, and many corners lie on the
floor that they stand on. Corners that two legs share tie their lengths together, so this is a hidden Markov model.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ....scene.arrays import Array, unit
from ..stance import Stance
from .odometry import Leg

STRIDE_S = 0.2
"""A foot's speed is measured over this long."""
FOOT_SD_M_S = 0.15
DEPTH_SD_PER_S = 0.07
"""Of the speed of a foot that stands: across the line of sight, and along it as a share of its distance."""
FLOOR_SD = 0.04
"""Of the floor's distance below the camera, as a share of it, going by the people's size."""
UNIT_RATIO_SD = 0.04
SPEED_CHANGE_SD = 0.35
"""Of the logarithm of a leg's length, given the last one's: with corners in common, and without."""
GROUND_SD_RAD = 0.015
"""How far from level the ground usually is."""
MIN_GROUND_LEGS = 3
MIN_GROUND_CORNERS = 12
MAX_GROUND_TILT = 0.25
USUAL_SCENE_M = 6.0
USUAL_PEOPLE_M = 4.0
MAX_SPEED_M_S = 4.0
"""Faster cameras are less likely."""

_LOG_LENGTHS = np.arange(np.log(0.004), np.log(12), 0.03)
_LENGTHS_M = np.exp(_LOG_LENGTHS)
_PEAK = 0.12
_FLOOR_WORTH = 8
"""Corners err together, so all of a leg's count as this many."""
_MAX_FOOT_WORTH = 8
_MAX_GROUND_LEGS = 1000
_MIN_DIP = 0.1
"""The sine of the angle below the horizon from which a corner may be on the floor."""


class Travel:
    """Give it each leg in turn."""

    def __init__(self) -> None:
        self._legs: list[tuple[Array, Array, float, float] | float] = []
        """For a leg with parallax: its likelihood, its belief so far, and the mean and deviation of its link to the
        last such leg. For any other, its unit in metres."""
        self._belief = np.ones(len(_LENGTHS_M))
        self._duration_s = 1.0
        self._unit_m = 0.0
        self._ground_normals: deque[Array] = deque(maxlen=_MAX_GROUND_LEGS)
        self._people_m = USUAL_PEOPLE_M

    def add(self, leg: Leg, duration_s: float, people: Sequence[Stance], up: Array) -> float:
        """Gives the leg's unit in metres, going by it and those before. Frames count from the leg's first."""
        self._people_m = min(
            (float(stance.chain_m[:, 2:].mean((0, 1)) @ leg.R_start_camera[0, :, 2]) for stance in people),
            default=self._people_m,
        )
        if leg.points is None:
            self._legs.append(self._people_m)
            return self._people_m
        feet = [stance.take(stance.has_feet) for stance in people if stance.has_feet.any()]
        if (normal := _ground_normal(leg.points, up)) is not None:
            self._ground_normals.append(normal)
        cost = _feet_cost(leg, feet) + _floor_cost(leg.points, feet, up if normal is None else normal)
        cost += (_LENGTHS_M * np.linalg.norm(leg.offsets[-1]) / max(duration_s, 0.03) / MAX_SPEED_M_S) ** 2 / 2
        if len(leg.points):
            cost += 0.05 * np.log(_LENGTHS_M * np.median(np.linalg.norm(leg.points, axis=1)) / USUAL_SCENE_M) ** 2
        likelihood = np.exp(cost.min() - cost) + 1e-12
        link = np.log(leg.unit_ratio), UNIT_RATIO_SD
        if not np.isfinite(leg.unit_ratio):
            link = np.log(max(duration_s, 0.03) / self._duration_s), SPEED_CHANGE_SD
        self._duration_s = max(duration_s, 0.03)
        self._belief = likelihood * (_transition(*link) @ self._belief)
        self._belief /= self._belief.sum()
        self._legs.append((likelihood, self._belief, *link))
        self._unit_m = _peak_m(self._belief)
        return self._unit_m

    def ground_information(self) -> Array:
        """What the ground's corners say of up, in the form that `gravity.py` describes."""
        if len(self._ground_normals) < MIN_GROUND_LEGS:
            return np.zeros((3, 3))
        normal = unit(np.median(self._ground_normals, 0))
        scatter_rad = np.median(np.linalg.norm(np.array(self._ground_normals) - normal, axis=1))
        return np.asarray((np.eye(3) - np.outer(normal, normal)) / (GROUND_SD_RAD**2 + scatter_rad**2))

    def last_unit_m(self, newest: Leg) -> float:
        """The unit of what `Odometry.newest` gave."""
        return self._people_m if newest.points is None else self._unit_m

    def forget(self) -> None:
        """Online, the legs so far are not needed again."""
        self._legs.clear()

    def units_m(self) -> list[float]:
        """The unit of each leg, going by all of them."""
        later = np.ones(len(_LENGTHS_M))
        units_m = []
        for leg in reversed(self._legs):
            if isinstance(leg, tuple):
                likelihood, belief, mean, sd = leg
                units_m.append(_peak_m(belief * later))
                later = (likelihood * later) @ _transition(mean, sd)
                later /= later.sum()
            else:
                units_m.append(leg)
        return units_m[::-1]


def _transition(mean: float, sd: float) -> Array:
    """(later, earlier). Student's t, since a link may be wrong."""
    return np.asarray((1 + ((_LOG_LENGTHS[:, None] - _LOG_LENGTHS - mean) / sd) ** 2 / 3) ** -2)


def _peak_m(belief: Array) -> float:
    near = abs(_LOG_LENGTHS - _LOG_LENGTHS[belief.argmax()]) < _PEAK
    return float(np.exp(np.average(_LOG_LENGTHS[near], weights=belief[near])))


def _feet_cost(leg: Leg, feet: Sequence[Stance]) -> Array:
    cost = np.zeros(len(_LENGTHS_M))
    worth = 0.0
    for stance in feet:
        frames = stance.frame
        time_s = stance.time_s
        soles_m = stance.soles_m
        first = np.unique(np.floor(time_s / (STRIDE_S / 3)), return_index=True)[1]
        last = np.searchsorted(time_s, time_s[first] + 0.7 * STRIDE_S)
        first, last = first[last < len(time_s)], last[last < len(time_s)]
        if not len(first):
            continue
        spans_s = (time_s[last] - time_s[first])[:, None, None]
        camera_moves = (leg.offsets[frames[last]] - leg.offsets[frames[first]])[:, None]
        velocities = (soles_m[last] - soles_m[first] + _LENGTHS_M[:, None, None, None] * camera_moves) / spans_s
        depthwise = (velocities * unit(soles_m[first])).sum(-1) ** 2
        depth_sd_m_s = FOOT_SD_M_S + DEPTH_SD_PER_S * np.linalg.norm(soles_m[first], axis=-1)
        surprise = ((velocities**2).sum(-1) - depthwise) / FOOT_SD_M_S**2 + depthwise / depth_sd_m_s**2
        own_worth = np.ptp(time_s) / STRIDE_S
        cost += 2 * np.log1p(surprise.min(-1) / 4).mean(-1) * own_worth
        worth += own_worth
    return cost / max(worth / _MAX_FOOT_WORTH, 1)


def _ground_normal(points: Array, up: Array) -> Array | None:
    """The normal of a roughly level plane on which most of the corners below the horizon lie, if there is one."""
    ranges = np.linalg.norm(points, axis=1)
    below = -points @ up > _MIN_DIP * ranges
    if below.sum() < MIN_GROUND_CORNERS:
        return None
    points = points[below]
    plane = -up / np.quantile(-points @ up, 0.7)  # Its product with each point on it is 1.
    for tolerance in np.geomspace(5 * FLOOR_SD, FLOOR_SD / 2, 6):
        weighted = points.T / (1 + ((points @ plane - 1) / tolerance) ** 2) ** 2
        plane = np.linalg.solve(weighted @ points + 1e-9 * np.eye(3), weighted.sum(1))
    on_plane = abs(points @ plane - 1) < FLOOR_SD
    is_ground = on_plane.sum() >= max(MIN_GROUND_CORNERS, len(points) / 2)
    return -unit(plane) if is_ground and np.linalg.norm(unit(plane) + up) < MAX_GROUND_TILT else None


def _floor_cost(points: Array, feet: Sequence[Stance], up: Array) -> Array:
    """Corners may lie on the floor or above it. Reflections seem to lie below, but those are few."""
    drops = -points @ up
    drops = drops[drops > _MIN_DIP * np.linalg.norm(points, axis=1)]
    floor_m = np.median(np.concatenate([-each.lowest_m(up) @ up for each in feet])) if feet else 0
    if floor_m <= 0 or not len(drops):
        return np.zeros(len(_LENGTHS_M))
    below = np.log(_LENGTHS_M[:, None] * drops / floor_m) / FLOOR_SD
    chances = 4 * np.exp(-(below**2) / 2) + np.where(below < 0, 1, 0.3)
    return np.asarray(-np.log(chances).sum(1) * _FLOOR_WORTH / max(len(drops), 5 * _FLOOR_WORTH))
