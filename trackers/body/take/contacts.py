"""Which parts of a body rest on something, and when it is in the air, from an estimate of its motion.

Positions are those of `supports.POINTS`, in a frame with Y up and the person's own floor at 0.
"""

import math
from typing import NamedTuple

import numpy as np

from ....scene.arrays import Array, sigmoid, unit
from ....scene.skeleton import CONTACTS, indices
from ..series import median_nearby, runs
from ..supports import MASS_SHARES, POINTS, RADII_M, SUPPORTS

GRAVITY_M_S2 = 9.81
SPEED_SPAN_S = 0.05
"""A point's speed is measured from this long before to this long after."""
STILL_M_S = 0.35, 0.1
LOW_M = 0.055, 0.012
"""Where the chances of being still, and as low as the body's lowest part, are a half; and how sharply they fall."""
LIMB_DEPTH_SD_M = 0.15
"""Seen from above, a limb that is this wrong in depth is also wrong in height."""
LIFTER_WORTH = 1.0
MAX_LIFTER_ODDS = 20.0
"""The lifter's odds of contact multiply those of being still, to this power and within this factor."""
SUPPORT_ODDS = 150.0
"""Something must hold up a body that is not in the air, so the likeliest part's odds are this much higher."""
SLIDE_M_S = 0.3, 0.04
SLIDE_SHARE = 0.25
SLIDE_DEPTH_SHARE = 0.5
SLIDE_SPAN_S = 0.8
"""Someone slides, as on a treadmill or on ice, if their likeliest support usually goes that fast, plus that share of
their own speed, within this span either way."""
SLIDING_ODDS = 1e-4
TOUCH_ODDS = 7.0
"""That a sliding part which is at the floor's height touches it, before the lifter has its say."""
DEPTH_SPEED_SHARE = 0.25
"""Depth is noisy, so speed along the line of sight counts for this much."""
HEIGHT_SD_M = 0.03
DEPTH_SD = 0.035
"""How wrong a point's position may be: across the line of sight, and as a share of its distance."""
FLIGHT_S = 0.15, 1.5
FLIGHT_GRAVITY = 0.55, 1.6
"""A flight lasts this long, and its fall is this share of gravity's. Any other is slow motion, or no flight."""
MIN_HELD = 0.4
MAX_CREEP_M = 0.07
SHUFFLE_S = 0.3
"""A part that has crept this far has really moved, and is given at most this long to do so."""
LEVEL_SPAN_S = 0.5
OTHER_LEVEL_SIGMAS = 1.5, 3.0
SEATED_SPAN_S = 2.0
MAX_LEAN_M = 0.25
LEAN_DEPTH_SHARE = 0.4
MIN_CLEARANCE_M = 0.03
BLUR_S = 0.022
"""At the instant of leaving the floor, smoothed feet are already as high as they would get in this long."""

_HANDS = indices(CONTACTS, "hand")
_FEET = indices(CONTACTS, "heel", "toe")
_IS_FOOT = np.isin(np.arange(len(CONTACTS)), _FEET)
_KNEES = indices(CONTACTS, "knee")
_SEAT = CONTACTS.index("seat")
_SHOULDERS = indices(POINTS, "shoulder")
_IS_BELOW_WAIST = np.isin(np.arange(len(CONTACTS)), [*_FEET, *_KNEES, _SEAT])
_SITTING_M = 0.22
"""A seat is less than this above the knees, and the centre of mass at least as far from the feet."""
_SITTING_M_S = 1.0


class Contacts(NamedTuple):
    """Each is a chance, with a row for each moment."""

    held: Array
    """(n, contacts) that the part rests on something that keeps it still."""
    on_floor: Array
    """(n, contacts) that it touches the floor, whether or not it slides."""
    in_flight: Array
    """(n,)"""

    @property
    def chances(self) -> Array:
        return np.maximum(self.held, self.on_floor)


def find_contacts(
    points_m: Array, cameras_m: Array, seen: Array, lifted: Array, times_s: Array, has_floor: bool
) -> Contacts:
    """`cameras_m` is (n, 3), where the camera is. `seen` and the lifter's own chances, `lifted`, are (n, contacts)."""
    count = len(CONTACTS)
    sight_m = points_m[:, :count] - cameras_m[:, None]
    velocities = _velocities(points_m[:, :count], times_s)
    heights_m = points_m[:, : len(SUPPORTS), 1] - RADII_M
    lowest_m = heights_m.min(1, keepdims=True)
    slack = 1 + LIMB_DEPTH_SD_M * abs(unit(sight_m)[..., 1]) / LOW_M[0]
    low = sigmoid((LOW_M[0] - (heights_m[:, :count] - lowest_m.clip(0)) / slack) / LOW_M[1]) * seen * has_floor
    sd_m = np.hypot(HEIGHT_SD_M, DEPTH_SD * sight_m[..., 1])
    near = np.exp(-((heights_m[:, :count].clip(0) / (2 * sd_m)) ** 4))
    lifted_logits = LIFTER_WORTH * np.log((lifted + 1 / MAX_LIFTER_ODDS) / (1 - lifted + 1 / MAX_LIFTER_ODDS))

    # The lifter knows feet well. Of other parts it has seen too little for its "no" to count.
    still_logits = _still_logits(velocities, sight_m, DEPTH_SPEED_SHARE)
    logits = still_logits + np.where(_IS_FOOT, lifted_logits, lifted_logits.clip(0))
    support = np.arange(len(times_s)), (sigmoid(logits) * low).argmax(1)
    # The support's speed in depth is the whole body's error, and no evidence against it.
    logits[support] += (near * (math.log(SUPPORT_ODDS) + _still_logits(velocities, sight_m, 0) - still_logits))[support]
    slides = _slides(velocities[support], velocities[:, _SEAT], sight_m[:, _SEAT], times_s)[:, None]
    rests = sigmoid(logits + slides * math.log(SLIDING_ODDS)) * low
    hangs = (1 - (rests * near).max(1)) * has_floor
    rests = np.maximum(rests, sigmoid(still_logits) * seen * _above_the_floor(points_m, hangs, times_s))

    touches = low * near * sigmoid((STILL_M_S[0] - abs(velocities[..., 1])) / STILL_M_S[1])
    on_floor = np.maximum(rests * low * near, slides * touches * sigmoid(lifted_logits + math.log(TOUCH_ODDS)))
    is_unsupported = (np.maximum(rests * near, touches).max(1) < 0.5) & has_floor
    in_flight, at_edge = _flights(is_unsupported, points_m[..., 1] @ MASS_SHARES, lowest_m[:, 0], times_s)
    on_floor = np.maximum(on_floor, low * at_edge[:, None])
    return Contacts(rests * ~in_flight[:, None], on_floor * ~in_flight[:, None], in_flight)


def _still_logits(velocities: Array, sight_m: Array, depth_share: float) -> Array:
    speeds_m_s = np.linalg.norm(_depth_discounted(velocities, sight_m, depth_share), axis=-1)
    return np.asarray((STILL_M_S[0] - speeds_m_s) / STILL_M_S[1])


def _slides(support_m_s: Array, seat_m_s: Array, sight_m: Array, times_s: Array) -> Array:
    usual_m_s = _depth_discounted(median_nearby(support_m_s, times_s, SLIDE_SPAN_S), sight_m, SLIDE_DEPTH_SHARE)
    own_m_s = median_nearby(np.linalg.norm(seat_m_s, axis=1), times_s, SLIDE_SPAN_S)
    return sigmoid((np.linalg.norm(usual_m_s, axis=1) - SLIDE_SHARE * own_m_s - SLIDE_M_S[0]) / SLIDE_M_S[1])


def _above_the_floor(points_m: Array, hangs: Array, times_s: Array) -> Array:
    """(n, contacts) the chance that a still part rests on something raised: hands on a bar, or the seat on a chair.

    `hangs` is the chance that nothing is on the floor.
    """
    chances = np.zeros((len(times_s), len(CONTACTS)))
    chances[:, _HANDS] = (hangs * _lasting(hangs > 0.9, times_s))[:, None]
    off_feet_m = np.linalg.norm((MASS_SHARES @ points_m - points_m[:, _FEET].mean(1))[:, ::2], axis=1)
    sits = (points_m[:, _SEAT, 1] - points_m[:, _KNEES, 1].mean(1) < _SITTING_M) & (off_feet_m > _SITTING_M)
    shoulders_m_s = np.linalg.norm(_velocities(points_m[:, _SHOULDERS], times_s), axis=-1).min(1)
    chances[:, _SEAT] = sits & (shoulders_m_s < _SITTING_M_S)
    return chances


def shuffles(held: Array, points_m: Array, cameras_m: Array, times_s: Array) -> Array:
    """(n, contacts) the moments at which a held part must be let go, because it has crept across the picture."""
    lets_go = np.zeros(held.shape, bool)
    for part in np.flatnonzero(held.max(0) > MIN_HELD):
        for run in runs(held[:, part] > MIN_HELD):
            sight = unit((points_m[run, part] - cameras_m[run]).mean(0))
            across_m = np.cross(points_m[run, part], sight)
            start = 0
            while (crept := np.linalg.norm(across_m[start:] - across_m[start], axis=1) > MAX_CREEP_M).any():
                halfway = np.linalg.norm(across_m[start:] - across_m[start], axis=1) > MAX_CREEP_M / 2
                stop = start + int(crept.argmax())
                from_s = max(times_s[run][start + halfway.argmax()] - SPEED_SPAN_S, times_s[run][stop] - SHUFFLE_S)
                lets_go[:, part] |= (times_s >= from_s) & (times_s <= times_s[run][stop] + SPEED_SPAN_S)
                start = stop
    return lets_go


def floor_levels_m(points_m: Array, cameras_m: Array, trust: Array, times_s: Array) -> Array:
    """(n,) 0, but where the body is for a while lower than a wrong depth explains: down a slope, or some steps.

    The depth of someone who is half hidden, and so has little `trust`, explains a great deal.
    """
    lowest_m = (points_m[:, : len(SUPPORTS), 1] - RADII_M).min(1)
    usual_m = median_nearby(lowest_m, times_s, LEVEL_SPAN_S)
    sd_m = np.hypot(HEIGHT_SD_M, DEPTH_SD * cameras_m[:, 1] / median_nearby(trust, times_s, LEVEL_SPAN_S))
    return np.asarray(np.minimum(usual_m, lowest_m) * np.interp(-usual_m / sd_m, OTHER_LEVEL_SIGMAS, (0, 1)))


def seated_parts(points_m: Array, cameras_m: Array, in_picture: Array, times_s: Array) -> Array:
    """(n, contacts) those that are held though they are not seen.

    With the hips out of the picture, someone whose chest stays within a lean of where it usually is, is taken to sit,
    and to lean from the spine.
    """
    chest_m = points_m[:, _SHOULDERS].mean(1)
    away_m = _depth_discounted(
        chest_m - median_nearby(chest_m, times_s, SEATED_SPAN_S), chest_m - cameras_m, LEAN_DEPTH_SHARE
    )
    is_out = median_nearby(~in_picture, times_s, SEATED_SPAN_S)  # Hips at the picture's edge come and go.
    sits = is_out[:, _SEAT] & (np.linalg.norm(away_m, axis=1) < MAX_LEAN_M)
    return np.asarray(sits[:, None] & _IS_BELOW_WAIST & is_out)


def _depth_discounted(vectors: Array, sight: Array, share: float) -> Array:
    depthwise = (vectors * unit(sight)).sum(-1, keepdims=True) * unit(sight)
    return np.asarray(vectors - (1 - share) * depthwise)


def _velocities(points_m: Array, times_s: Array) -> Array:
    moments = np.arange(len(times_s))
    before = np.minimum(np.searchsorted(times_s, times_s - SPEED_SPAN_S), moments - 1).clip(0)
    after = np.maximum(np.searchsorted(times_s, times_s + SPEED_SPAN_S) - 1, moments + 1).clip(max=moments[-1])
    return np.asarray(
        (points_m[after] - points_m[before]) / (times_s[after] - times_s[before]).clip(1e-3)[:, None, None]
    )


def _lasting(is_so: Array, times_s: Array) -> Array:
    """The same, less the runs that are short enough to be a jump."""
    lasting = is_so.copy()
    for run in runs(is_so):
        lasting[run] = np.ptp(times_s[run]) > FLIGHT_S[1] / 2
    return lasting


def _flights(is_unsupported: Array, centres_m: Array, lowest_m: Array, times_s: Array) -> tuple[Array, Array]:
    """The moments of flight, in which the centre of mass follows a parabola under about the true gravity; and those
    at either edge, in which the feet are still down though smoothing has lifted them."""
    in_flight = np.zeros(len(times_s), bool)
    at_edge = in_flight.copy()
    for run in runs(is_unsupported):
        leaving_m_s = math.sqrt(2 * GRAVITY_M_S2 * max(lowest_m[run].max(), 0))
        is_clear = lowest_m[run] > max(MIN_CLEARANCE_M, BLUR_S * leaving_m_s)
        clear_s = times_s[run][is_clear]
        if len(clear_s) > 3 and FLIGHT_S[0] < np.ptp(clear_s) < FLIGHT_S[1]:
            fall = -2 * np.polyfit(clear_s - clear_s.mean(), centres_m[run][is_clear], 2)[0] / GRAVITY_M_S2
            if FLIGHT_GRAVITY[0] < fall < FLIGHT_GRAVITY[1]:
                in_flight[run] = (times_s[run] >= clear_s[0]) & (times_s[run] <= clear_s[-1])
                at_edge[run] = ~in_flight[run]
    return in_flight, at_edge
