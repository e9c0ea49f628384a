"""Getting one known person's landmarks in a frame: by optical flow where that is safe, and else from the network.

The limits are in rough metres on the person. They were chosen on rendered clips.
"""

import math
from collections.abc import Iterator, Sequence
from threading import Semaphore
from typing import NamedTuple

import numpy as np

from ...engines.vision.bystanders import Figure
from ...engines.vision.landmarker import PIXEL, VISIBILITY, Landmarker, Sighting
from ...scene.arrays import Array
from ...scene.region import REGION_M, Region
from ..frame import Frame
from .appearance import Appearance
from .association import MIN_SCORE
from .flow import JOINTS, LEADERS, Anchor, moved
from .pace import Pace
from .track import needs_second_pass

CARRY_S = 0.5
CARRY_M = 0.08
"""Landmarks are carried forward until the shares used of this time, and of this move of one joint against the rest,
add up to 1."""
HURRY_S = 0.075
"""Live, when a frame's runs of the network are spent, landmarks are carried for this long however they move."""
KEPT_SHARE = 0.6
KEPT_MOVE_M = 0.12
KEPT_GAP_M = 0.06
"""See `_steadied`. The share fades as a joint's move, and the gap between flow and the network, pass these."""
AGREE_M = 0.05
"""With hindsight, flow from the two ends of a gap must bring each joint this close together."""
SPAN_M = 0.25
"""Where a joint moves farther against the rest within a gap, its depth may change too much to be blended."""
BRIEF_S = 0.07
"""Otherwise a gap this short needs no sighting: even a limb that brakes at 8 g stays within `AGREE_M` of a line."""
BEND_M = 0.01
"""How far a joint may stray from a straight path between two sightings, before one is put between them."""
SURPRISE_M = 0.08
"""Where a joint is farther than this from where it was predicted in a gap, the gap's halves are looked into as well.
Otherwise they follow the parabola through the three sightings."""
SHARP_PX = 300
"""The network is less precise on a person whose region is smaller, so the limits grow."""
CLOSE_UP = 2.0
"""They shrink for one whose region is larger than this many pictures, since small moves then show."""
UNCROWDED = 2
"""They grow with the root of the number of people as large, beyond this many."""
AS_LARGE = 0.7
"""Of one person's size over another's."""

_MIN_JOINTS = 3
_MAX_STRAY_M = 0.4
"""A sighting in a gap whose joints are mostly farther than this from their predictions is of someone else."""


class Passed(NamedTuple):
    """A frame in which the person was not sighted."""

    frame: Frame
    others: Sequence[Appearance]


class _End(NamedTuple):
    """One end of a gap: a sighting, and the nearest one by the network, which may be the same."""

    sighting: Sighting
    time_s: float
    anchor: Anchor


class Follower:
    """It holds no state, so any thread may call it."""

    def __init__(self, landmarker: Landmarker, pace: Pace) -> None:
        self._landmarker = landmarker
        self._pace = pace

    def follow(
        self, frame: Frame, expected: Appearance | None, region: Region, figures: Sequence[Figure],
        runs: Semaphore | None = None,
    ) -> Appearance:  # fmt: skip
        """The person who is `expected`, unless they are lost, and who should be in `region`.

        `runs` counts the runs of the network that a live frame has left.
        """
        if not self._pace.slack:
            return Appearance.of(self._landmarker(frame.pixels, region, figures), frame.pixels)
        if expected and expected.anchor:
            slack = self._slack(frame, expected.side_px, figures)
            carried, is_trusted = _carried(expected.anchor, frame, expected.sighting, slack)
            if not is_trusted and runs and not runs.acquire(blocking=False):
                is_trusted = abs(frame.time_s - expected.anchor.time_s) < HURRY_S
            if carried and is_trusted:
                return Appearance.dressed(carried, frame.size_px, expected.colours, expected.anchor)
        sighting = self._landmarker(frame.pixels, region, figures)
        if expected and sighting.score >= MIN_SCORE and needs_second_pass(region, sighting.region):
            sighting = self._landmarker(frame.pixels, sighting.region, figures)
        if sighting.score < MIN_SCORE:
            return Appearance.of(sighting, frame.pixels)
        if expected and expected.anchor:
            sighting = _steadied(sighting, expected.anchor, frame)
        return Appearance.of(sighting, frame.pixels, Anchor(sighting, frame))

    def between(self, first: Appearance, last: Appearance, frames: Sequence[Passed]) -> Iterator[tuple[int, Sighting]]:
        """Sightings, by index, where a straight path would not do. `frames` begin and end with the two given."""
        ends = []
        for person, (frame, _) in ((first, frames[0]), (last, frames[-1])):
            ends.append(_End(person.sighting, frame.time_s, person.anchor or Anchor(person.sighting, frame)))
        slack = self._slack(frames[0].frame, first.side_px, [person.figure for person in (first, *frames[0].others)])
        return self._bisected(frames, range(1, len(frames) - 1), ends[0], ends[1], 0.0, slack)

    def _bisected(
        self, frames: Sequence[Passed], gap: range, first: _End, last: _End, curvature: Array | float, slack: float
    ) -> Iterator[tuple[int, Sighting]]:
        """`curvature` is that of each landmark's path, as far as a longer gap has shown it."""
        if not gap:
            return
        index = gap[len(gap) // 2]
        frame, others = frames[index]
        time_s = frame.time_s
        predicted = _on_parabola(first, last, curvature, time_s)
        anchor = min(first, last, key=lambda end: abs(end.time_s - time_s)).anchor
        sighting = _met(first, last, predicted, frame, slack)
        is_brief = abs(last.time_s - first.time_s) < BRIEF_S * math.sqrt(slack)
        if sighting is None and is_brief and _span_m(first, last) < SPAN_M * slack:
            return
        is_wanted = sighting is None or abs(last.time_s - first.time_s) > self._pace.round_s
        if sighting is None:
            figures = [Figure(predicted.landmarks[:, PIXEL], predicted.region.side_px, wanted=True)]
            sighting = self._landmarker(frame.pixels, predicted.region, figures + [other.figure for other in others])
            if sighting.score < MIN_SCORE or np.median(_distances_m(sighting, predicted)) > _MAX_STRAY_M:
                return
            anchor = Anchor(sighting, frame)
        shown = first.anchor.shown & last.anchor.shown
        straight = _on_parabola(first, last, 0.0, time_s)
        bends = _distances_m(sighting, straight)[shown].max(initial=0) / (BEND_M * slack)
        if is_wanted or bends > 1:
            yield index, sighting
        middle = _End(sighting, time_s, anchor)
        curvature = (sighting.landmarks - straight.landmarks) / ((time_s - first.time_s) * (last.time_s - time_s) or 1)
        curvature[:, VISIBILITY] = 0
        is_surprise = _distances_m(sighting, predicted)[shown].max(initial=0) > SURPRISE_M * slack
        for half, start, end in (range(gap.start, index), first, middle), (range(index + 1, gap.stop), middle, last):
            if is_surprise:
                yield from self._bisected(frames, half, start, end, curvature, slack)
            elif bends > 4:  # A parabola strays a quarter as far from each half of its chord.
                yield from ((n, _on_parabola(start, end, curvature, frames[n].frame.time_s)) for n in half)

    def _slack(self, frame: Frame, side_px: float, figures: Sequence[Figure]) -> float:
        crowd = sum(figure.side_px > AS_LARGE * side_px for figure in figures)
        by_size = max(SHARP_PX / side_px, min(CLOSE_UP * max(frame.size_px) / side_px, 1))
        return self._pace.slack * by_size * math.sqrt(max(crowd / UNCROWDED, 1))


def _carried(anchor: Anchor, frame: Frame, expected: Sighting, slack: float) -> tuple[Sighting | None, bool]:
    """The anchor's sighting as flow moves it, unless the person is no longer there; and whether it can be trusted."""
    aged = abs(frame.time_s - anchor.time_s) / (CARRY_S * math.sqrt(slack))
    if aged >= 1 or anchor.shown.sum() < _MIN_JOINTS:
        return None, False
    moves_px, matches = anchor.flow(frame, _joints_px(expected) - _joints_px(anchor.sighting))
    if 2 * matches[anchor.shown].sum() < anchor.shown.sum():
        return None, False
    common_px = _middle(moves_px[anchor.shown])
    moves_px[~anchor.shown] = common_px
    move_m = _lengths(moves_px - common_px).max() * REGION_M / anchor.sighting.region.side_px
    return moved(anchor.sighting, moves_px), bool(matches[anchor.shown].all() and aged + move_m / (CARRY_M * slack) < 1)


def _steadied(sighting: Sighting, last: Anchor, frame: Frame) -> Sighting:
    """The network's answer changes by some centimetres with every crop, and flow is surer of a small move. So a joint
    that has hardly moved keeps a share of the last answer, as flow brings it here."""
    moves_px, matches = last.flow(frame, _joints_px(sighting) - _joints_px(last.sighting))
    carried = moved(last.sighting, moves_px)
    moves_m = _lengths(moves_px - _middle(moves_px)) * REGION_M / sighting.region.side_px
    doubts = (moves_m / KEPT_MOVE_M) ** 2 + (_distances_m(carried, sighting) / KEPT_GAP_M) ** 2
    shares = (KEPT_SHARE * (matches & last.shown) * np.exp(-doubts)).astype(np.float32)[LEADERS, None]
    return sighting._replace(landmarks=sighting.landmarks + shares * (carried.landmarks - sighting.landmarks))


def _met(first: _End, last: _End, predicted: Sighting, frame: Frame, slack: float) -> Sighting | None:
    """Where flow from both ends of a gap brings the joints, if they agree."""
    shown = first.anchor.shown & last.anchor.shown
    px_per_m = slack * predicted.region.side_px / REGION_M
    if _span_m(first, last) > SPAN_M * slack:
        return None
    strays_px = []
    matches = []
    for anchor in first.anchor, last.anchor:
        expected_px = _joints_px(predicted) - _joints_px(anchor.sighting)
        flow = anchor.flow(frame, expected_px)
        strays_px.append(flow.moves_px - expected_px)
        matches.append(flow.matches)
    agrees = _lengths(strays_px[0] - strays_px[1]) < AGREE_M * px_per_m
    if not (agrees & (matches[0] | matches[1]))[shown].all():
        return None
    share = _share(first, last, frame.time_s)
    moves_px = strays_px[0] * (1 - share) + strays_px[1] * share
    moves_px[~shown] = _middle(moves_px[shown])
    return moved(predicted, moves_px)


def _span_m(first: _End, last: _End) -> float:
    """How far a joint moves against the rest, at most, from one end of a gap to the other."""
    shown = first.anchor.shown & last.anchor.shown
    if shown.sum() < _MIN_JOINTS:
        return math.inf
    spans_px = (_joints_px(last.sighting) - _joints_px(first.sighting))[shown]
    return float(_lengths(spans_px - _middle(spans_px)).max()) * REGION_M / first.sighting.region.side_px


def _on_parabola(first: _End, last: _End, curvature: Array | float, time_s: float) -> Sighting:
    share = _share(first, last, time_s)
    start = first.sighting
    end = last.sighting
    bend = curvature * (time_s - first.time_s) * (last.time_s - time_s)
    change = np.subtract(end.region, start.region)
    change[3] = math.remainder(change[3], math.tau)
    return Sighting(
        (start.landmarks + (end.landmarks - start.landmarks) * share + bend).astype(np.float32),
        min(start.score, end.score),
        Region(*(start.region + change * share).tolist()),
        start.heat_peak + (end.heat_peak - start.heat_peak) * share,
    )


def _share(first: _End, last: _End, time_s: float) -> float:
    return (time_s - first.time_s) / (last.time_s - first.time_s or math.inf)


def _distances_m(one: Sighting, other: Sighting) -> Array:
    return _lengths(_joints_px(one) - _joints_px(other)) * REGION_M / other.region.side_px


def _joints_px(sighting: Sighting) -> Array:
    return np.asarray(sighting.landmarks[JOINTS, PIXEL])


def _lengths(vectors: Array) -> Array:
    return np.asarray(np.hypot(vectors[:, 0], vectors[:, 1]))


def _middle(vectors: Array) -> Array:
    """The median, near enough, at a tenth of numpy's cost."""
    return np.asarray(np.sort(vectors, 0)[len(vectors) // 2])
