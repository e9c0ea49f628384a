"""Repetitions of whatever repeats. There is no list of exercises.

Each swing of an angle, out and back, is an excursion if the whole posture comes back with it. Excursions that change
the posture alike make a set. Where sets overlap, the one that moves the joints most is kept.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, unit
from ...scene.skeleton import SIDES, mirror_order
from ..anatomy import ANGLES
from ..validity import MIN_VALIDITY
from .event import Event
from .movement import Movement
from .signals import turning_points

SMOOTHING_S = 0.05
MIN_RANGE_DEG = 35
EDGE_SHARE = 0.1
"""An excursion starts, and ends, when its angle is this share of its range from where it rests."""
PEAK_DEG = 5
"""The peak's time is the middle of those within this of it. In a pause, noise would decide which is furthest."""
DURATION_S = 0.35, 20.0
MAX_RETURN_SHARE = 0.45
"""The posture at the end is at most this far from that at the start, as a share of how far it went."""
MAX_TRAVEL_M = 0.5
MIN_LIKENESS = 0.85
MAX_SIZE_RATIO = 1.7
MAX_REST_S = 10.0
"""Excursions are of one set if the cosine between their changes of posture, their sizes and the rest allow it."""
LIFT_M = 0.12
"""An excursion that raises or lowers the centre of mass this far is an exercise even when it is done only twice."""
LONE_LIFT_M = 0.2
LONE_RANGE_DEG = 60
LONE_DURATION_S = 1.0
"""One is enough if it is this large and this deliberate, and is not of one side alone."""
LIMB_COUNT = 3
LIMB_RANGE_DEG = 50
LIMB_LIKENESS = 0.93
LIMB_TEMPO_RATIO = 1.3
"""Limbs alone must move this often, this far, this alike and this steadily, or they are gestures."""
LIMB_BUSY_SHARE = 0.3
"""And they must be moving for this share of the time from one to the next."""
WEIGHTS = {"knee": 2.0, "hip": 1.4, "trunk": 1.4, "elbow": 1.3, "shoulder": 1.0}
"""How much a degree at each joint counts in a posture. Legs carry the body, and hinges are measured best."""
OWN_LEAD_GAIN = 1.2
"""Several angles find the same set. That of the leading angle has the truest times, and so is favoured."""
JUMP_MARGIN_S = 0.2
HOP_M = 0.12
"""A crouch or a swing of the arms this close to a jump belongs to it. But arms may repeat over hops lower than this."""

_LIMB_ANGLES = "knee_flexion", "elbow_flexion", "hip_flexion", "hip_abduction", "shoulder_elevation"
_NAMES = (
    *(f"{side}_{angle}" for angle in _LIMB_ANGLES for side in SIDES),
    *("trunk_flexion", "trunk_side_bend", "trunk_rotation", "trunk_lean"),
)
_COLUMNS = [ANGLES.index(name) for name in _NAMES]
_TWINS = mirror_order(_NAMES).tolist()
"""The same angle on the other side. The trunk's are their own."""
_JOINTS = np.array([next(joint for joint in WEIGHTS if joint in name) for name in _NAMES])
_WEIGHTS = np.array([WEIGHTS[joint] for joint in _JOINTS])


class _Excursion(NamedTuple):
    start: int
    peak: int
    end: int
    column: int
    """The angle in which it was found."""
    change_deg: Array
    """Of each of `_NAMES`, from rest to the peak; zero for those that are not seen."""
    is_seen: Array

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.change_deg * _WEIGHTS))

    @property
    def direction(self) -> Array:
        return unit(self.change_deg * _WEIGHTS)


def find_repetitions(movement: Movement, jumps: Sequence[Event], steps: Sequence[Event]) -> list[Event]:
    posture_deg = movement.smoothed(movement.angles_deg[:, _COLUMNS], SMOOTHING_S)
    is_stepping = _during(movement, [(step.peak_s - step.step_s, step.peak_s) for step in steps if step.step_s])
    sets = []
    for column in range(len(_NAMES)):
        rising, falling = _excursions(movement, posture_deg, column)
        ways = [_sets(movement, [one for one in way if not is_stepping[one.peak]]) for way in (rising, falling)]
        sets += _from_the_starting_posture(*ways)
    is_taken = np.zeros(len(posture_deg), bool)
    repetitions: list[Event] = []
    for one_set in sorted(sets, key=_merit, reverse=True):
        free = [one for one in one_set if is_taken[one.start : one.end + 1].mean() < 0.25]
        if free and _is_exercise(movement, free):
            for one in free:
                is_taken[one.start : one.end + 1] = True
            repetitions += _repetitions(movement, posture_deg, free)
    return [one for one in repetitions if not any(_belongs_to(one, jump) for jump in jumps)]


def _merit(one_set: Sequence[_Excursion]) -> float:
    return sum(one.size * (OWN_LEAD_GAIN if one.column in _leading(one.change_deg) else 1) for one in one_set)


def _during(movement: Movement, spans_s: Sequence[tuple[float, float]]) -> Array:
    is_during = np.zeros(len(movement.times_s), bool)
    for span_s in spans_s:
        is_during[slice(*np.searchsorted(movement.times_s, span_s))] = True
    return is_during


def _excursions(movement: Movement, posture_deg: Array, column: int) -> tuple[list[_Excursion], list[_Excursion]]:
    """Those in which one angle rises and comes back, and those in which it falls and comes back."""
    angle_deg = posture_deg[:, column]
    turns = turning_points(angle_deg, MIN_RANGE_DEG)
    ways: tuple[list[_Excursion], list[_Excursion]] = [], []
    for before, peak, after in zip(turns, turns[1:], turns[2:], strict=False):
        start = peak - _until_rest(angle_deg[before : peak + 1][::-1])
        end = peak + _until_rest(angle_deg[peak : after + 1])
        is_seen = movement.validity[start : end + 1, _COLUMNS].mean(0) >= MIN_VALIDITY
        first, furthest, last = posture_deg[[start, peak, end]] * is_seen
        one = _Excursion(start, peak, end, column, furthest - (first + last) / 2, is_seen)
        if (
            is_seen[column]
            and DURATION_S[0] < (end - start) / movement.rate_hz < DURATION_S[1]
            and np.linalg.norm((last - first) * _WEIGHTS) < MAX_RETURN_SHARE * one.size
            and np.linalg.norm(movement.centre_m[end] - movement.centre_m[start]) < MAX_TRAVEL_M
        ):
            ways[int(angle_deg[peak] < angle_deg[before])].append(one)
    return ways


def _until_rest(from_peak_deg: Array) -> int:
    left_deg = abs(from_peak_deg - from_peak_deg[-1])
    return int(np.argmax(left_deg <= EDGE_SHARE * left_deg[0]))


def _sets(movement: Movement, excursions: Sequence[_Excursion]) -> list[list[_Excursion]]:
    sets: list[list[_Excursion]] = []
    recent: list[list[_Excursion]] = []
    for one in excursions:
        recent = [one_set for one_set in recent if one.start - one_set[-1].end < movement.samples(MAX_REST_S)]
        if not (alike := [one_set for one_set in recent if _are_alike(one_set[-1], one)]):
            alike = [[]]
            sets += alike
            recent += alike
        max(alike, key=len).append(one)
    return sets


def _are_alike(one: _Excursion, other: _Excursion) -> bool:
    smaller, larger = sorted([one.size, other.size])
    return bool(one.direction @ other.direction > MIN_LIKENESS and larger < MAX_SIZE_RATIO * smaller)


def _from_the_starting_posture(
    rising: list[list[_Excursion]], falling: list[list[_Excursion]]
) -> list[list[_Excursion]]:
    """Between five squats lie four stands. Of two such sets the longer is kept, or else the earlier."""

    def gives_way(one_set: list[_Excursion], other: list[_Excursion]) -> bool:
        overlaps = one_set[0].start < other[-1].end and other[0].start < one_set[-1].end
        is_opposite = overlaps and one_set[0].direction @ other[0].direction < -MIN_LIKENESS
        return bool(is_opposite) and (len(other), -other[0].start) > (len(one_set), -one_set[0].start)

    pairs = (rising, falling), (falling, rising)
    return [one for own, others in pairs for one in own if not any(gives_way(one, other) for other in others)]


def _is_exercise(movement: Movement, one_set: Sequence[_Excursion]) -> bool:
    changes_deg = np.array([one.change_deg for one in one_set])
    range_deg = abs(changes_deg.mean(0)).max()
    heights_m = movement.centre_m[[one[:3] for one in one_set], 1]
    lift_m = abs(np.median(heights_m @ (-0.5, 1, -0.5)))
    durations_s = np.array([one.end - one.start for one in one_set]) / movement.rate_hz
    if len(one_set) == 1:
        is_large = lift_m > LONE_LIFT_M and range_deg > LONE_RANGE_DEG and durations_s[0] > LONE_DURATION_S
        leading = _leading(changes_deg[0])
        twin = _TWINS[leading[0]]
        return bool(is_large and (twin in leading or not one_set[0].is_seen[twin]))
    if lift_m > LIFT_M:
        return True
    if len(one_set) < LIMB_COUNT or range_deg < LIMB_RANGE_DEG:
        return False
    is_alike = np.median([one.direction @ other.direction for one, other in pairwise(one_set)]) > LIMB_LIKENESS
    periods_s = np.diff([one.peak for one in one_set]) / movement.rate_hz
    is_steady = all(np.divide(*np.percentile(spans, (75, 25))) < LIMB_TEMPO_RATIO for spans in (periods_s, durations_s))
    return bool(is_alike and is_steady and np.median(durations_s) > LIMB_BUSY_SHARE * np.median(periods_s))


def _leading(change_deg: Array) -> list[int]:
    """The column of the angle that leads; and its twin on the other side, if that goes with it."""
    column = int(np.argmax(abs(change_deg) * _WEIGHTS))
    twin = _TWINS[column]
    return [column, twin] if change_deg[twin] / change_deg[column] > 0.5 else [column]


def _repetitions(movement: Movement, posture_deg: Array, one_set: Sequence[_Excursion]) -> Iterator[Event]:
    change_deg = np.median([one.change_deg for one in one_set], 0)
    leading = _leading(change_deg)
    name = _unsided(leading[0])
    at_other_joints = _JOINTS[leading[0]] != _JOINTS
    second = int(np.argmax(abs(change_deg) * _WEIGHTS * at_other_joints))
    has_second = at_other_joints[second] and abs(change_deg[second]) > MIN_RANGE_DEG / 2
    for one in one_set:
        during = slice(one.start, one.end + 1)
        angle_deg = posture_deg[during][:, leading].mean(1)
        peak = int(np.argmax(angle_deg * np.sign(change_deg[leading[0]])))
        # An excursion's edges lie a little inside its true range.
        margin = round((one.end - one.start) / 4)
        ranges_deg = posture_deg[max(one.start - margin, 0) : one.end + margin + 1]
        yield Event(
            movement.person,
            "rep",
            "both" if len(leading) == len(SIDES) else _NAMES[leading[0]].partition("_")[0],
            float(movement.times_s[one.start]),
            float(np.average(movement.times_s[during], weights=(PEAK_DEG - abs(angle_deg - angle_deg[peak])).clip(0))),
            float(movement.times_s[one.end]),
            angle=name,
            peak_deg=float(angle_deg[peak]),
            range_deg=float(abs(ranges_deg[:, leading].mean(1) - angle_deg[peak]).max()),
            second_angle=_unsided(second) if has_second else None,
            second_range_deg=float(np.ptp(ranges_deg[:, second])) if has_second else None,
        )


def _unsided(column: int) -> str:
    return _NAMES[column].removeprefix("left_").removeprefix("right_")


def _belongs_to(repetition: Event, jump: Event) -> bool:
    is_near = repetition.start_s < jump.end_s + JUMP_MARGIN_S and jump.start_s - JUMP_MARGIN_S < repetition.end_s
    is_of_arms = (repetition.angle or "").startswith(("shoulder", "elbow"))
    return is_near and not (is_of_arms and (jump.height_m or 0) < HOP_M)
