"""Mending the landmark network's left-right flips.

When it cannot see a face, the network may take front for back, or one leg for the other, for a few frames. Bodies do
not jump like that. So each sighting gets one of four labellings, or is skipped as an outlier, and Viterbi's algorithm
finds the sequence that moves most smoothly while overruling the network least.
"""

from typing import NamedTuple

import numpy as np

from ...engines.open.view import Rays
from ...scene.arrays import Array
from ...scene.skeleton import LANDMARKS, indices, mirror_order

_PAIRS = indices(LANDMARKS, "shoulder", "elbow", "wrist", "hip", "knee", "ankle").reshape(-1, 2)
_TRUNK = indices(LANDMARKS, "shoulder", "hip")
_FIRST_LEG = LANDMARKS.index("left_knee")
_IS_LEG = np.arange(len(LANDMARKS)) >= _FIRST_LEG

SWAPS = np.array([_IS_LEG & False, _IS_LEG, ~_IS_LEG, _IS_LEG | True])
"""(4, 33) which landmarks each labelling exchanges with their twins: none, the legs, all but the legs, all."""
_SIGNS = np.where(SWAPS[:, _PAIRS[:, 0]], -1, 1)[..., None]
_ORDERS = np.where(SWAPS, mirror_order(LANDMARKS), np.arange(len(LANDMARKS)))

# Costs are negative log likelihoods, chosen on rendered clips.
_COST_PER_S = np.array([0, 8, 25, 10])
"""What each labelling costs a second. The network is usually right, so it wins a lasting disagreement."""
_SWITCH_COST = 1.0 * (1 - np.eye(len(SWAPS)))[:, None]
_OUTLIER_COST = 5.0
_MAX_OUTLIERS_IN_A_ROW = 6
_NOISE_M = 0.045
_SPEED_M_S = np.array([1.4, 2.8, 4.2, 1.35, 2.7, 4.5])
"""How fast the vector from right to left can well change, for each pair."""
_OVER_RECENT_SPEED = 2.0
"""A sprinter's may change faster: this many times their recent mean, in which flips and jumps count little."""
_RECENT_S = 0.4
_TRUNK_SPREAD_M = 0.28
"""The RMS distance of an adult's shoulders and hips from their centre, which gives rough metres."""

_FIRST_SPEED_FACTOR = 1.5
"""A new track is taken to have been moving at this many times `_SPEED_M_S`."""
_FIRST_STEP_S = 0.2
"""A track's first labelling costs as much as if it had lasted this long."""
_MOTION_WEIGHT = 1.5
"""The weight of the heavy-tailed cost of an unexpected move."""


def relabelled(rays: Rays, labellings: Array) -> Rays:
    """The rays with left and right exchanged as `labellings` say. Taking front for back also mirrors depth."""
    rows = np.arange(len(labellings))[:, None]
    order = _ORDERS[labellings]
    swapped = Rays(*(part[rows, order] for part in rays))
    swapped.hints[SWAPS[labellings, 0]] *= (-1, 1, 1, -1)
    return swapped


class _Step(NamedTuple):
    """One column of the Viterbi trellis."""

    time_s: float
    spans_m: Array
    """(labellings, pairs, 2) the vector from each right joint to its left twin."""
    rates_m_s: Array
    """(labellings, pairs, 2) the velocity of the spans, on the best sequence that ends here."""
    cost: Array
    """(labellings,) the cost of the best sequence that ends here."""
    came_from: Array
    """(labellings,) back pointers: 4 x the number of sightings skipped, plus the labelling before them."""


class FlipMender:
    """Finds one track's labellings. Each comes with whether the sighting is an outlier, not to be trusted."""

    def __init__(self) -> None:
        self._recent: list[_Step] = []  # Newest first.
        self._recent_m_s = _FIRST_SPEED_FACTOR * _SPEED_M_S  # Until it is known.

    def update(self, rays: Rays, times_s: Array) -> tuple[Array, Array]:
        """The labelling of each sighting, going by those before it."""
        labellings = np.zeros(len(times_s), int)
        outliers = np.zeros(len(times_s), bool)
        for n, sighting in enumerate(zip(times_s, *_spans(rays), strict=True)):
            labellings[n] = self._advance(*sighting).cost.argmin()
            outliers[n] = self._costs().argmin() >= len(SWAPS)
        return labellings, outliers

    def offline(self, rays: Rays, times_s: Array) -> tuple[Array, Array]:
        """The labelling of each sighting of a whole track, going by all the others."""
        steps = [self._advance(*sighting)[-2:] for sighting in zip(times_s, *_spans(rays), strict=True)]
        labellings = np.array([cost.argmin() for cost, _ in steps])
        outliers = np.ones(len(steps), bool)
        n = len(steps)
        state = int(self._costs().argmin())
        while (n := n - 1 - state // len(SWAPS)) >= 0:
            labellings[n] = state % len(SWAPS)
            outliers[n] = False
            state = steps[n][1][labellings[n]]
        return labellings, outliers

    def _costs(self) -> Array:
        """(recent, labellings) the cost of each sequence that skips all after one of the recent sightings."""
        return np.array([step.cost + _OUTLIER_COST * skipped for skipped, step in enumerate(self._recent)])

    def _advance(self, time_s: float, spans_m: Array, trust: Array) -> _Step:
        if self._recent:
            step = self._after_recent(time_s, spans_m, trust)
        else:
            step = _Step(time_s, spans_m, 0 * spans_m, _COST_PER_S * _FIRST_STEP_S, np.zeros(len(SWAPS), int))
        self._recent = [step, *self._recent[:_MAX_OUTLIERS_IN_A_ROW]]
        return step

    def _after_recent(self, time_s: float, spans_m: Array, trust: Array) -> _Step:
        last_s, last_m, rates_m_s = map(np.array, zip(*(step[:3] for step in self._recent), strict=True))
        gaps_s = abs(time_s - last_s).clip(1e-3)[:, None, None]
        change_m = spans_m[:, None, None] - last_m
        gap_s = gaps_s.flat[0]
        # Limbs that pass each other, or a trunk that turns, go on as they went; a flip would make them rebound.
        if_still_m2, if_going_m2 = ((miss**2).sum(-1) for miss in (change_m, change_m - rates_m_s * gaps_s[..., None]))
        speeds_m_s = np.maximum(_SPEED_M_S, _OVER_RECENT_SPEED * self._recent_m_s)
        surprise = np.minimum(if_still_m2, if_going_m2) / (_NOISE_M + gaps_s * speeds_m_s) ** 2
        costs = (self._costs() + _SWITCH_COST + _MOTION_WEIGHT * np.log1p(surprise) @ trust).reshape(len(SWAPS), -1)
        now_m_s = np.minimum(np.sqrt(if_still_m2[:, 0, 0].min(0)) / gap_s, speeds_m_s)
        self._recent_m_s += (now_m_s - self._recent_m_s) * min(gap_s / _RECENT_S, 1)
        skipped, before = np.divmod(came_from := costs.argmin(1), len(SWAPS))
        rates_m_s = change_m[np.arange(len(SWAPS)), skipped, before] / gaps_s[skipped]
        return _Step(time_s, spans_m, rates_m_s, costs.min(1) + _COST_PER_S * gap_s, came_from)


def _spans(rays: Rays) -> tuple[Array, Array]:
    """The vector from right to left for each labelling and pair, in rough metres, and how far to trust each pair."""
    spread = np.sqrt(rays.xy[:, _TRUNK].var(1).sum(1)) + 1e-6
    spans_m = (rays.xy[:, _PAIRS[:, 0]] - rays.xy[:, _PAIRS[:, 1]]) * (_TRUNK_SPREAD_M / spread)[:, None, None]
    return spans_m[:, None] * _SIGNS, np.sqrt(rays.visibility[:, _PAIRS].mean(2)) * rays.inside[:, _PAIRS].all(2)
