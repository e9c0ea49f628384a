"""A second look, with hindsight, where someone was lost or doubtful because they turned over.

The landmark network finds only a body that is within about 30 degrees of upright in its region. So the stretch between
two clear sightings is walked again from both ends at once. Each step is aimed along the way to the other end, and tries
several turns of the region. The end that is surer goes on first, until the two meet.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...engines.vision.landmarker import Sighting
from ...scene.region import REGION_M, Region
from .appearance import Appearance
from .association import is_another
from .follower import Follower, Passed

# Chosen on rendered clips.
CLEAR_PEAK = 0.52
DOUBTFUL_PEAK = 0.45
"""Heat peaks. A stretch runs between two clear sightings, and is looked into if it is doubtful anywhere."""
STRETCH_S = 0.25, 1.6
MIN_LEAN_RAD = 0.35
"""Someone who was upright all along was hidden, and did not turn over."""
STEP_S = 0.06
MAX_MISSES = 3
SURE_PEAK = 0.55
MIN_PEAK = 0.42
"""Other turns are tried until a look is as sure as the first. A step with none as sure as the second is a miss."""
OTHER_TURNS_RAD = 0.0, 0.55, -0.55, 1.1, -1.1
"""From the predicted turn, in the way of the spin. The last two are tried only after a miss."""
SPIN_S = 0.12
"""The time constant with which the spin follows the sightings."""
FALL_REGIONS_S2 = 0.6 * 9.81 / REGION_M
"""The way to the other end is bowed upwards, between that of a flight and that of a roll."""
MAX_STRAY = 0.25
MAX_STRAY_RAD = 0.9
"""How far a sighting may lie from where it was looked for: in sides of the region, and in its turn."""


@dataclass
class _Front:
    """One end of the walk."""

    way: int
    """1 for forwards in time, -1 for backwards."""
    sighting: Sighting
    seen_s: float
    index: int
    """Of the last frame that was tried."""
    spin_rad_s: float = 0.0
    misses: int = 0

    def aim(self, time_s: float, other: "_Front") -> Region:
        here, there = np.array(self.sighting.region), np.array(other.sighting.region)
        step_s = time_s - self.seen_s
        x_px, y_px, side_px, _ = here + (there - here) * step_s / (other.seen_s - self.seen_s)
        rise_px = FALL_REGIONS_S2 * side_px * step_s * (other.seen_s - time_s) / 2
        return Region(x_px, y_px - rise_px, side_px, here[3] + self.spin_rad_s * step_s)

    def follow(self, sighting: Sighting, time_s: float) -> None:
        step_s = time_s - self.seen_s
        spin_rad_s = math.remainder(sighting.region.turn_rad - self.sighting.region.turn_rad, math.tau) / step_s
        self.spin_rad_s += (spin_rad_s - self.spin_rad_s) * (1 - math.exp(-abs(step_s) / SPIN_S))
        self.sighting = sighting
        self.seen_s = time_s
        self.misses = 0


def is_clear(person: Appearance | None) -> bool:
    return person is not None and person.sighting.heat_peak >= CLEAR_PEAK


def _leans(seen: Sequence[Appearance | None]) -> bool:
    return any(math.cos(person.sighting.region.turn_rad) < math.cos(MIN_LEAN_RAD) for person in seen if person)


def may_have_turned_over(seen: Sequence[Appearance | None], times_s: Sequence[float]) -> bool:
    """`seen` has what was sighted in each frame of a stretch, from one clear sighting to the next."""
    sighted = [(person.sighting, time_s) for person, time_s in zip(seen, times_s, strict=True) if person]
    was_lost = max(np.diff([time_s for _, time_s in sighted])) > STRETCH_S[0]
    return (
        STRETCH_S[0] < times_s[-1] - times_s[0] < STRETCH_S[1]
        and (was_lost or min(sighting.heat_peak for sighting, _ in sighted) < DOUBTFUL_PEAK)
        and _leans(seen)
    )


def looked_again(
    follower: Follower, frames: Sequence[Passed], seen: Sequence[Appearance | None]
) -> dict[int, Sighting | None]:
    """By frame number in such a stretch: each better sighting, and None where an earlier one was wrong."""
    assert seen[0] and seen[-1]
    times_s = [each.frame.time_s for each in frames]
    stride = max(round(STEP_S * len(frames) / (times_s[-1] - times_s[0])), 1)
    fronts = _Front(1, seen[0].sighting, times_s[0], 0), _Front(-1, seen[-1].sighting, times_s[-1], len(frames) - 1)
    revised: dict[int, Sighting | None] = {}
    while fronts[1].index - fronts[0].index > stride:
        front, other = sorted(fronts, key=lambda each: (each.misses, -each.sighting.heat_peak))
        if front.misses == MAX_MISSES:
            break
        front.index = n = front.index + front.way * stride
        found = _best_look(follower, frames[n], front.aim(times_s[n], other), front)
        if found is None:
            front.misses += 1
            continue
        # Earlier sightings up to here stay only if they agree, and in this frame only if they are surer.
        agreeing = [each.sighting if each and _lies_on(each.sighting, found.region) else None for each in seen]
        start_s, stop_s = sorted((front.seen_s, times_s[n]))
        for (frame, _), earlier in zip(frames, agreeing, strict=True):
            if start_s < frame.time_s < stop_s and earlier is None:
                revised[frame.number] = None
        if (earlier := agreeing[n]) is None or earlier.heat_peak < found.heat_peak:
            revised[frames[n].frame.number] = found
        front.follow(found, times_s[n])
    return revised


def _best_look(follower: Follower, passed: Passed, aim: Region, front: _Front) -> Sighting | None:
    frame, others = passed
    best = None
    for other_rad in OTHER_TURNS_RAD if front.misses else OTHER_TURNS_RAD[:3]:
        region = aim._replace(turn_rad=aim.turn_rad + math.copysign(1, front.spin_rad_s * front.way) * other_rad)
        person = follower.follow(frame, None, region, [other.figure for other in others])
        found = person.sighting
        if (
            found.heat_peak > (best.heat_peak if best else MIN_PEAK)
            and _lies_on(found, region)
            and is_another(person, others)
        ):
            best = found
            if best.heat_peak > SURE_PEAK:
                break
    return best


def _lies_on(sighting: Sighting, region: Region) -> bool:
    turn_rad = math.remainder(sighting.region.turn_rad - region.turn_rad, math.tau)
    return math.dist(sighting.region[:2], region[:2]) < MAX_STRAY * region.side_px and abs(turn_rad) < MAX_STRAY_RAD
