"""Steps, from how far each ankle is ahead of the hips: furthest ahead at heel strike, furthest behind at toe-off.

Nothing in that depends on travel, so it holds on a treadmill and under any camera.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, unit
from ...scene.skeleton import SIDES
from ..validity import MIN_VALIDITY
from .event import Event
from .movement import Movement
from .signals import turning_points, turning_time_s

REACH_SMOOTHING_S = 0.01
"""A foot swings forwards faster than it goes back, so any smoothing makes heel strike late."""
HEADING_SMOOTHING_S = 0.3
"""This evens out the pelvis's turn with each step."""
MIN_SWING_M = 0.2
MIN_TURN_BACK_M = 0.06
"""A foot swings this far forwards, and has struck once it has gone this far back again."""
MIN_LENGTH_M = 0.15
STEP_S = 0.2, 1.3
MAX_STRIKE_HEIGHT_M = 0.25
"""A foot that is higher than this above the other at its furthest reach is kicking."""
MIN_UPRIGHT_M = 0.5
"""The hips are at least this share of a leg's length above the lower ankle."""
MIN_STEPS = 2
MIN_STEPS_IN_PLACE = 4
"""Steps come in a row, left and right in turn. It takes more of them to tell a treadmill from shuffling about."""
TRAVEL_SHARE = 0.5
"""Someone whose hips travel less than this share of their steps' length is on a treadmill."""
MIN_SPEED_M_S = 0.3


class _Strike(NamedTuple):
    time_s: float
    sample: int
    side: int
    lifted_s: float | None
    leaves_s: float | None
    """The toe-offs before it and after it, if they are in view."""


def find_steps(movement: Movement, jumps: Sequence[Event]) -> list[Event]:
    hips_m = movement.hips_m.mean(1)
    leftward = movement.smoothed(unit(movement.hips_m[:, 0] - movement.hips_m[:, 1]), HEADING_SMOOTHING_S)
    forward = unit(np.cross(leftward, (0, 1, 0)))
    reach_m = movement.smoothed(
        np.einsum("nsi,ni->ns", movement.ankles_m - hips_m[:, None], forward), REACH_SMOOTHING_S
    )
    strikes = sorted(strike for side in (0, 1) for strike in _strikes(movement, reach_m, side))
    strikes = [strike for strike in strikes if not any(jump.start_s < strike.time_s < jump.end_s for jump in jumps)]
    return [step for bout in _bouts(strikes) for step in _steps(movement, bout, reach_m, hips_m, forward)]


def _strikes(movement: Movement, reach_m: Array, side: int) -> Iterator[_Strike]:
    own_m = reach_m[:, side]
    turns = _swings(own_m)

    def time_s(n: int) -> float | None:
        is_in_view = 0 < turns[n] < len(own_m) - 1
        return turning_time_s(movement.times_s, own_m, turns[n]) if is_in_view else None

    for n in range(1, len(turns) - 1):
        sample = turns[n]
        heights_m = movement.ankles_m[sample, :, 1]
        leg_m = np.linalg.norm(movement.hips_m[sample, side] - movement.ankles_m[sample, side])
        if (
            own_m[sample] > max(own_m[turns[n - 1]], reach_m[sample, 1 - side] + MIN_LENGTH_M)
            and heights_m[side] - heights_m[1 - side] < MAX_STRIKE_HEIGHT_M
            and movement.hips_m[sample, side, 1] - heights_m.min() > MIN_UPRIGHT_M * leg_m
            and movement.feet_validity[sample] >= MIN_VALIDITY
        ):
            yield _Strike(turning_time_s(movement.times_s, own_m, sample), sample, side, time_s(n - 1), time_s(n + 1))


def _swings(reach_m: Array) -> list[int]:
    """The turning points of a foot's reach. A swing that the start or the end cuts short may be a small one."""
    turns = turning_points(reach_m, MIN_SWING_M)
    if turns and reach_m[turns[0]] - reach_m[0] > MIN_TURN_BACK_M:
        turns.insert(0, 0)
    if turns and reach_m[turns[-1]] - reach_m[-1] > MIN_TURN_BACK_M:
        turns.append(len(reach_m) - 1)
    return turns


def _bouts(strikes: Sequence[_Strike]) -> list[list[_Strike]]:
    bouts = [[strike] for strike in strikes[:1]]
    for before, strike in pairwise(strikes):
        if strike.side == before.side or not STEP_S[0] < strike.time_s - before.time_s < STEP_S[1]:
            bouts.append([])
        bouts[-1].append(strike)
    return [bout for bout in bouts if len(bout) >= MIN_STEPS]


def _steps(movement: Movement, bout: list[_Strike], reach_m: Array, hips_m: Array, forward: Array) -> Iterator[Event]:
    samples = [strike.sample for strike in bout]
    durations_s = np.diff([strike.time_s for strike in bout])
    apart_m = np.array(
        [reach_m[strike.sample, strike.side] - reach_m[strike.sample, 1 - strike.side] for strike in bout]
    )
    moves_m = np.diff(hips_m[samples], axis=0)
    travels = (moves_m * forward[samples[1:]]).sum() > TRAVEL_SHARE * apart_m[1:].sum()
    if travels:
        speeds = np.linalg.norm(moves_m[:, ::2], axis=1) / np.diff(movement.times_s[samples])
    else:
        speeds = np.array([_belt_speed(movement, reach_m, *pair) for pair in pairwise(bout)])
    if np.median(speeds) < MIN_SPEED_M_S or (not travels and len(bout) < MIN_STEPS_IN_PLACE):
        return
    # The feet are never a whole step apart: the rear one has begun to roll forwards, or in a run has left the ground.
    # So the bout's distance is shared out in proportion to how far apart they are.
    lengths_m = apart_m * (speeds @ durations_s) / apart_m[1:].sum()
    for n, strike in enumerate(bout):
        step_s = float(durations_s[n - 1]) if n else None
        yield Event(
            movement.person,
            "step",
            SIDES[strike.side],
            float(movement.times_s[0]) if strike.lifted_s is None else strike.lifted_s,
            strike.time_s,
            float(movement.times_s[-1]) if strike.leaves_s is None else strike.leaves_s,
            length_m=float(lengths_m[n]),
            step_s=step_s,
            cadence_per_min=60 / step_s if step_s else None,
            speed_m_per_s=float(speeds[n - 1]) if n else None,
            swing_s=None if strike.lifted_s is None else strike.time_s - strike.lifted_s,
            stance_s=None if strike.leaves_s is None else strike.leaves_s - strike.time_s,
        )


def _belt_speed(movement: Movement, reach_m: Array, strike: _Strike, following: _Strike) -> float:
    """How fast a standing foot goes back under the hips, in the middle half of the time until the other strikes."""
    margin = (following.sample - strike.sample) // 4
    first = strike.sample + margin
    last = max(following.sample - margin, first + 1)
    return float((reach_m[first, strike.side] - reach_m[last, strike.side]) * movement.rate_hz / (last - first))
