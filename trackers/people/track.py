"""One person, followed from frame to frame. Time may run backwards."""

import math

import numpy as np

from ...engines.vision.bystanders import Figure
from ...scene.arrays import Array
from ...scene.region import REGION_M, Region
from .appearance import Appearance

MIN_HEAT_PEAK = 0.38
"""For a track's mean over about `HEAT_PEAK_S`, so that a blurred frame does not end it but a phantom does not last."""
HEAT_PEAK_S = 0.15
REGION_LAG_S = 0.04
"""The region follows its person with this time constant, which keeps its jitter out of the landmarks."""
COURSE_S = 0.8
"""A hidden person is taken to go on as they went, on average, over this long."""
CLOTHES_S = 2.0
MAX_COST = 9.0
"""Above this a sighting is someone else's. Costs are negative log likelihoods."""
MAX_APPROACH_M_S = 4.0
DISTANCE_SLACK = 1.0, 0.3
"""Whoever is found again has not come or gone faster than that, give or take these metres and this share of their
distance. Clothes and place alone could match a stranger who is far behind them."""
AIM = 0.045
"""How far a predicted region may miss its person, as a share of its side. Someone who is harder to predict is looked at
more often."""
FIRST_STEP_S = 0.07
"""The step from a first sighting, which shows no velocity."""

_SECOND_PASS_AIMS = 2.0
_TURN_LEVER = 0.25
_SIDE_LEVER = 0.4
"""How far turning a region by a radian, or growing it by its side, moves a limb in it, as shares of the side."""


def aim_miss(aimed: Region, found: Region) -> float:
    turn_rad = math.remainder(found.turn_rad - aimed.turn_rad, math.tau)
    shift = math.dist(aimed[:2], found[:2]) / aimed.side_px
    return math.hypot(shift, _TURN_LEVER * turn_rad, _SIDE_LEVER * math.log(found.side_px / aimed.side_px))


def needs_second_pass(aimed: Region, found: Region) -> bool:
    return aim_miss(aimed, found) > _SECOND_PASS_AIMS * AIM


class Track:
    def __init__(self, person: Appearance, time_s: float) -> None:
        self.appearance = person
        self.seen_s = time_s
        self.first_s = time_s
        self.lost = False
        self.tried_s = time_s
        self.step_s = FIRST_STEP_S
        """How long after a sighting the person's region can still be predicted."""
        self._region = person.sighting.region
        self._heat_peak = person.sighting.heat_peak
        self._colours = person.colours
        self._log_side = math.log(person.side_px)
        self._velocity_px_s = np.zeros(2)
        self._course_px_s = np.zeros(2)

    def region_at(self, time_s: float) -> Region:
        x, y = self._region[:2] + self.travel_px(time_s)
        if self.lost:  # The last sightings before a loss are the least reliable.
            return Region(x, y, math.exp(self._log_side), self._region.turn_rad * 0.5)
        return self._region._replace(x_px=x, y_px=y)

    def expected(self, time_s: float) -> Appearance | None:
        """The last sighting, moved to where the person should be, unless they are lost."""
        return None if self.lost else self.appearance.shifted(self.travel_px(time_s))

    def figure_at(self, time_s: float) -> Figure:
        return Figure(self.appearance.figure.pixels + self.travel_px(time_s), math.exp(self._log_side))

    def cost(self, person: Appearance, time_s: float) -> float:
        """Of this being the same person: by position across the picture and in depth, by pose and by clothes."""
        gap_s = abs(time_s - self.seen_s)
        sd_m = 0.08 + 0.45 * gap_s + min(0.8 * gap_s, 0.15)
        miss_m = (
            math.dist(self.appearance.place_px + self.travel_px(time_s), person.place_px)
            * REGION_M
            / self._region.side_px
        )
        heat_peak = (
            person.sighting.heat_peak if self.lost else self._mean_heat_peak(person, gap_s)
        )  # A return has to be clear.
        if miss_m > 12 * sd_m or heat_peak < MIN_HEAT_PEAK or (self.lost and self._is_out_of_reach(person, gap_s)):
            return math.inf
        depth = (math.log(person.side_px) - self._log_side) / (0.12 + 0.08 * gap_s)
        pose = float(abs(person.limbs - self.appearance.limbs).mean()) / (0.08 + gap_s)
        differences = abs(person.colours - self._colours).ravel()
        differences = differences[np.isfinite(differences)]
        clothes = differences.mean() / 14 if len(differences) else 1.0
        surprises = (
            2.5 * _student(miss_m / sd_m) + 2 * _student(depth) + _student(pose) + min(2.5 * _student(clothes), 5)
        )
        return surprises + 1.5 * math.log(sd_m / 0.1)

    def follow(self, person: Appearance, time_s: float, alone: bool = True) -> None:
        """Clothes are learnt only while nobody else is in the way."""
        step_s = time_s - self.seen_s or 1e-3
        gap_s = abs(step_s)
        age_s = abs(time_s - self.first_s)
        aimed = self.region_at(time_s)
        growth = min(AIM / (aim_miss(aimed, person.sighting.region) + 1e-6), 3)
        self.step_s = FIRST_STEP_S if self.lost else gap_s * growth
        expected = np.array(aimed)
        surprise = person.sighting.region - expected
        surprise[3] = math.remainder(surprise[3], math.tau)
        self._region = Region(*expected + surprise * _share(gap_s, REGION_LAG_S))
        moved_px_s = (person.place_px - self.appearance.place_px) / step_s
        self._velocity_px_s += (moved_px_s - self._velocity_px_s) * _share(gap_s, 0.15)
        self._course_px_s += (moved_px_s - self._course_px_s) * _share(gap_s, min(COURSE_S, age_s + 0.1))
        self._log_side += (math.log(person.side_px) - self._log_side) * _share(gap_s, 0.25)
        self._heat_peak = self._mean_heat_peak(person, gap_s)
        change = np.nan_to_num(person.colours - self._colours) * _share(min(gap_s, 0.2), min(CLOTHES_S, age_s + 0.1))
        self._colours = np.where(
            np.isnan(self._colours), person.colours, self._colours + change * (1 if alone else 0.2)
        )
        self.appearance = person
        self.seen_s = time_s
        self.lost = False

    def rescale(self, scale: float) -> None:
        """The picture has changed its size."""
        self._region = Region(*np.multiply(self._region, (scale, scale, scale, 1)))
        sighting = self.appearance.sighting._replace(region=self._region)
        spine_px = self.appearance.spine_px * scale
        self.appearance = self.appearance._replace(sighting=sighting, spine_px=spine_px, anchor=None)
        self._log_side += math.log(scale)
        self._velocity_px_s *= scale
        self._course_px_s *= scale

    def travel_px(self, time_s: float) -> Array:
        return (self._course_px_s if self.lost else self._velocity_px_s) * (time_s - self.seen_s)

    def _is_out_of_reach(self, person: Appearance, gap_s: float) -> bool:
        near_m, far_m = sorted([person.distance_m, person.distance_m * person.side_px / math.exp(self._log_side)])
        return far_m - near_m > MAX_APPROACH_M_S * gap_s + DISTANCE_SLACK[0] + DISTANCE_SLACK[1] * near_m

    def _mean_heat_peak(self, person: Appearance, gap_s: float) -> float:
        return self._heat_peak + (person.sighting.heat_peak - self._heat_peak) * _share(gap_s, HEAT_PEAK_S)


def _share(gap_s: float, time_constant_s: float) -> float:
    return 1 - math.exp(-gap_s / time_constant_s)


def _student(sigmas: float) -> float:
    return math.log1p(sigmas * sigmas / 3)
