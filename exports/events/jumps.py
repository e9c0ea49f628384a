"""Jumps: the legs push, both feet leave the ground, and the centre of mass falls as gravity has it."""

import math

import numpy as np
from numpy.polynomial import Polynomial

from ...scene.skeleton import SIDES
from ...trackers.body.take.contacts import GRAVITY_M_S2, MIN_CLEARANCE_M
from ..validity import MIN_VALIDITY
from .event import Event
from .movement import Movement
from .signals import turning_points

MIN_HEIGHT_M = 0.05
GROUND_WITHIN_S = 0.15
"""The ground is the lowest that the feet are within this long of the flight's start, or of its end."""
CLEAR_SHARE = 0.2
"""The feet are surely in the air when they are this far from the ground to their highest. Smoothing blurs the rest."""
MIN_FLIGHT_SAMPLES = 4
GRAVITY_SHARE = 0.7, 1.5
"""The fall is this share of gravity's. With any other, the flight's time says little of its height."""
TOES_BELOW_ANKLE = 0.22, 0.16
"""How far the toes point down at take-off and at landing, as a share of the leg's length. Blurred feet are estimated
too flat, so they are taken to point at least as far as they usually do in the jumps of the CMU motion capture."""
MIN_PUSH_M = 0.05
PUSH_WITHIN_S = 0.35
"""The body is this much shorter just before a jump and just after it. A jolt of the camera lifts it rigidly."""
LEVEL_M = 0.15
"""A jump that lands within this of the height that it left is taken to be on level ground."""
STRIDE_HEIGHT_M = 0.15
STRIDE_SPLIT_M = 0.35
"""A lower flight, with the feet this far apart and from one to the other, is a runner's stride."""


def find_jumps(movement: Movement) -> list[Event]:
    heights_m = movement.centre_m[:, 1]
    turns = turning_points(heights_m, MIN_HEIGHT_M)
    tops = [turn for turn in zip(turns, turns[1:], turns[2:], strict=False) if heights_m[turn[1]] > heights_m[turn[0]]]
    return [jump for top in tops if (jump := _jump(movement, *top))]


def _jump(movement: Movement, crouch: int, top: int, cushion: int) -> Event | None:
    """The jump whose centre of mass is highest at the sample `top`, and lowest at the other two, if it is one."""
    # No flight reaches farther from its top than a free fall to those lowest points would.
    first, last = (_within_a_fall(movement, top, bottom) for bottom in (crouch, cushion))
    around = slice(first, last + 1)
    top -= first
    times_s = movement.times_s[around] - movement.times_s[around][top]
    centre_m = movement.centre_m[around, 1]
    lowest_m = movement.soles_m[around].min(1)
    grounds_m = lowest_m[: top + 1].min(), lowest_m[top:].min()
    clear_m = [ground_m + max(MIN_CLEARANCE_M, CLEAR_SHARE * (lowest_m[top] - ground_m)) for ground_m in grounds_m]
    stands = movement.stands[around] > 0.5
    start = int(np.flatnonzero(((lowest_m <= clear_m[0]) | stands)[: top + 1])[-1]) + 1
    stop = top + int(np.flatnonzero(((lowest_m <= clear_m[1]) | stands)[top:])[0])
    if stop - start < MIN_FLIGHT_SAMPLES:
        return None
    flight = slice(first + start, first + stop)
    if movement.feet_validity[flight].mean() < MIN_VALIDITY or movement.holds[flight].mean() > 0.5:
        return None
    parabola = Polynomial.fit(times_s[start:stop], centre_m[start:stop], 2, domain=(-1, 1))
    fall_m_s2 = -2 * parabola.coef[2]
    if not GRAVITY_SHARE[0] < fall_m_s2 / GRAVITY_M_S2 < GRAVITY_SHARE[1] or not _is_pushed(movement, flight):
        return None

    # The body is stretched, and so nearly rigid, at each end of its flight. Its feet reach the ground when the
    # parabola has come down by the clearance that they have in the nearest sample; but they are never in the air
    # in a sample in which they are down.
    peak_s = parabola.coef[1] / fall_m_s2
    drops_m = [
        parabola(peak_s) - (centre_m[edge] - _toes_m(movement, first + edge, share) + ground_m)
        for edge, ground_m, share in zip((start, stop - 1), grounds_m, TOES_BELOW_ANKLE, strict=True)
    ]
    rise_s, fall_s = (math.sqrt(2 * max(drop_m, 0) / fall_m_s2) for drop_m in drops_m)
    is_down = stands | (lowest_m <= np.where(times_s < 0, *grounds_m))
    rise_s = min(rise_s, peak_s - times_s[is_down & (times_s < 0)].max())
    fall_s = min(fall_s, times_s[is_down & (times_s > 0)].min() - peak_s)
    is_level = abs(grounds_m[1] - grounds_m[0]) < LEVEL_M
    height_m = GRAVITY_M_S2 / 2 * max((rise_s + fall_s) / 2 if is_level else rise_s, 0) ** 2
    if height_m < MIN_HEIGHT_M or (height_m < STRIDE_HEIGHT_M and _is_stride(movement, flight)):
        return None
    peak_s += movement.times_s[first + top]
    times = float(peak_s - rise_s), float(peak_s), float(peak_s + fall_s)
    side = _pushing_side(movement, flight.start - 1)
    return Event(movement.person, "jump", side, *times, flight_s=float(rise_s + fall_s), height_m=float(height_m))


def _toes_m(movement: Movement, sample: int, below_ankle: float) -> float:
    """The height of the lowest toe."""
    legs_m = np.linalg.norm(movement.hips_m[sample] - movement.ankles_m[sample], axis=1)
    return float(min(*movement.soles_m[sample], *(movement.ankles_m[sample, :, 1] - below_ankle * legs_m)))


def _within_a_fall(movement: Movement, top: int, bottom: int) -> int:
    drop_m = movement.centre_m[top, 1] - movement.centre_m[bottom, 1]
    reach = movement.samples(math.sqrt(2 * drop_m / GRAVITY_M_S2) + GROUND_WITHIN_S)
    return min(max(bottom, top - reach), top + reach)


def _is_pushed(movement: Movement, flight: slice) -> bool:
    reach = movement.samples(PUSH_WITHIN_S)
    sides = slice(max(flight.start - reach, 0), flight.start + 1), slice(flight.stop - 1, flight.stop + reach)
    return all(np.ptp(movement.centre_m[side, 1] - movement.soles_m[side].min(1)) > MIN_PUSH_M for side in sides)


def _is_stride(movement: Movement, flight: slice) -> bool:
    leaving, landing = movement.soles_m[[flight.start - 1, flight.stop]].argmin(1)
    split_m = np.linalg.norm(np.diff(movement.ankles_m[flight], axis=1), axis=-1).mean()
    return bool(leaving != landing and split_m > STRIDE_SPLIT_M)


def _pushing_side(movement: Movement, sample: int) -> str:
    soles_m = movement.soles_m[sample]
    return SIDES[int(soles_m.argmin())] if np.ptp(soles_m) > LEVEL_M else "both"
