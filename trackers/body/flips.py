"""Mending the landmark network's left-right flips.

When it cannot see a face, the network may take front for back, or one leg for the other, for a few frames. Bodies do
not jump like that. So each sighting gets one of four labellings, or is skipped as an outlier, and Viterbi's algorithm
finds the sequence that moves most smoothly while overruling the network least.
"""

from typing import NamedTuple

import numpy as np

from ...engines.open.view import Rays
from ...scene.arrays import Array, doubles, kernel
from ...scene.skeleton import LANDMARKS, indices, mirror_order

_PAIRS = indices(LANDMARKS, "shoulder", "elbow", "wrist", "hip", "knee", "ankle").reshape(-1, 2)
_TRUNK = indices(LANDMARKS, "shoulder", "hip")
_FIRST_LEG = LANDMARKS.index("left_knee")
IS_LEG = np.arange(len(LANDMARKS)) >= _FIRST_LEG

SWAPS = np.array([IS_LEG & False, IS_LEG, ~IS_LEG, IS_LEG | True])
"""(4, 33) which landmarks each labelling exchanges with their twins: none, the legs, all but the legs, all."""
_SIGNS = np.ascontiguousarray(np.where(SWAPS[:, _PAIRS[:, 0]], -1.0, 1.0))
_ORDERS = np.where(SWAPS, mirror_order(LANDMARKS), np.arange(len(LANDMARKS)))

# Costs are negative log likelihoods, chosen on rendered clips.
_COST_PER_S = np.array([0, 8, 25, 10])
"""What each labelling costs a second. The network is usually right, so it wins a lasting disagreement."""
_SWITCH_COST = 1.0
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
_MIN_STEP_S = 1e-3
_MOTION_WEIGHT = 1.5
"""The weight of the heavy-tailed cost of an unexpected move."""


def relabelled(rays: Rays, labellings: Array) -> Rays:
    """The rays with left and right exchanged as `labellings` say. Taking front for back also mirrors depth."""
    rows = np.arange(len(labellings))[:, None]
    order = _ORDERS[labellings]
    swapped = Rays(*(part[rows, order] for part in rays))
    swapped.hints[SWAPS[labellings, 0]] *= (-1, 1, 1, -1, 1, 1, 1)
    return swapped


class _Trellis(NamedTuple):
    """The last few columns of the Viterbi trellis, the newest first."""

    time_s: Array
    spans_m: Array
    """(columns, pairs, 2) the vector from each right joint to its left twin, as the network labelled them."""
    rates_m_s: Array
    """(columns, labellings, pairs, 2) the velocity of the spans, on the best sequence that ends there."""
    cost: Array
    """(columns, labellings) the cost of the best sequence that ends there and skips all after."""
    recent_m_s: Array
    """(pairs,) how fast the spans have lately changed."""


class FlipMender:
    """Finds one track's labellings. Each comes with whether the sighting is an outlier, not to be trusted."""

    def __init__(self) -> None:
        columns = 1 + _MAX_OUTLIERS_IN_A_ROW
        spans_m = np.zeros((columns, *_PAIRS.shape))
        rates_m_s = np.zeros((columns, len(SWAPS), *_PAIRS.shape))
        cost = np.full((columns, len(SWAPS)), np.inf)
        self._trellis = _Trellis(np.zeros(columns), spans_m, rates_m_s, cost, _FIRST_SPEED_FACTOR * _SPEED_M_S)

    def update(self, rays: Rays, times_s: Array) -> tuple[Array, Array]:
        """The labelling of each sighting, going by those before it."""
        costs, _ = self._advanced(rays, times_s)
        return costs[:, 0].argmin(1), costs.min(2).argmin(1) > 0

    def offline(self, rays: Rays, times_s: Array) -> tuple[Array, Array]:
        """The labelling of each sighting of a whole track, going by all the others."""
        costs, came_from = self._advanced(rays, times_s)
        labellings = costs[:, 0].argmin(1)
        outliers = np.ones(len(times_s), bool)
        n = len(times_s)
        state = int(costs[-1].argmin())
        while (n := n - 1 - state // len(SWAPS)) >= 0:
            labellings[n] = state % len(SWAPS)
            outliers[n] = False
            state = came_from[n, labellings[n]]
        return labellings, outliers

    def _advanced(self, rays: Rays, times_s: Array) -> tuple[Array, Array]:
        """The trellis's costs after each sighting, and its (n, labellings) back pointers.

        A pointer is 4 x the number of sightings skipped, plus the labelling before them.
        """
        costs = np.empty((len(times_s), *self._trellis.cost.shape))
        came_from = np.zeros((len(times_s), len(SWAPS)), int)
        spans_m, trust = map(doubles, _spans(rays))
        _advance(doubles(times_s), spans_m, trust, *self._trellis, costs, came_from)
        return costs, came_from


@kernel
def _advance(
    new_s: Array, new_m: Array, trust: Array,
    time_s: Array, spans_m: Array, rates_m_s: Array, cost: Array, recent_m_s: Array, costs: Array, came_from: Array,
) -> None:  # fmt: skip
    """Add sightings to a `_Trellis`, in place."""
    columns, labellings, pairs, _ = rates_m_s.shape
    for n in range(len(new_s)):
        is_first = cost[0, 0] == np.inf
        new_cost = np.empty(labellings)
        new_rates_m_s = np.zeros((labellings, pairs, 2))
        step_s = _FIRST_STEP_S if is_first else max(abs(new_s[n] - time_s[0]), _MIN_STEP_S)
        for now in range(labellings):
            least = 0.0 if is_first else np.inf
            for state in range(columns * labellings):
                column, then = divmod(state, labellings)
                gap_s = max(abs(new_s[n] - time_s[column]), _MIN_STEP_S)
                total = cost[column, then] + _SWITCH_COST * (now != then)
                for pair in range(pairs if total < least else 0):
                    x = _SIGNS[now, pair] * new_m[n, pair, 0] - _SIGNS[then, pair] * spans_m[column, pair, 0]
                    y = _SIGNS[now, pair] * new_m[n, pair, 1] - _SIGNS[then, pair] * spans_m[column, pair, 1]
                    # Limbs that pass each other, or a trunk that turns, go on as they went; a flip would rebound.
                    rate = rates_m_s[column, then, pair]
                    miss_m2 = min(x * x + y * y, (x - rate[0] * gap_s) ** 2 + (y - rate[1] * gap_s) ** 2)
                    reach_m = _NOISE_M + gap_s * max(_SPEED_M_S[pair], _OVER_RECENT_SPEED * recent_m_s[pair])
                    total += _MOTION_WEIGHT * trust[n, pair] * np.log1p(miss_m2 / reach_m**2)
                if total < least:
                    least = total
                    came_from[n, now] = state
            new_cost[now] = least + _COST_PER_S[now] * step_s
            column, then = divmod(came_from[n, now], labellings)
            for pair in range(0 if is_first else pairs):
                for axis in range(2):
                    last_m = _SIGNS[then, pair] * spans_m[column, pair, axis]
                    change_m = _SIGNS[now, pair] * new_m[n, pair, axis] - last_m
                    new_rates_m_s[now, pair, axis] = change_m / max(abs(new_s[n] - time_s[column]), _MIN_STEP_S)
        for pair in range(0 if is_first else pairs):
            x, y = new_m[n, pair, 0], new_m[n, pair, 1]
            last_x, last_y = spans_m[0, pair, 0], spans_m[0, pair, 1]
            change_m = np.sqrt(min((x - last_x) ** 2 + (y - last_y) ** 2, (x + last_x) ** 2 + (y + last_y) ** 2))
            speed_m_s = min(change_m / step_s, max(_SPEED_M_S[pair], _OVER_RECENT_SPEED * recent_m_s[pair]))
            recent_m_s[pair] += (speed_m_s - recent_m_s[pair]) * min(step_s / _RECENT_S, 1)
        for column in range(columns - 1, -1, -1):
            time_s[column] = time_s[column - 1] if column else new_s[n]
            for now in range(labellings):
                cost[column, now] = cost[column - 1, now] + _OUTLIER_COST if column else new_cost[now]
                costs[n, column, now] = cost[column, now]
                for pair in range(pairs):
                    for axis in range(2):
                        spans_m[column, pair, axis] = (
                            spans_m[column - 1, pair, axis] if column else new_m[n, pair, axis]
                        )
                        rate_m_s = rates_m_s[column - 1, now, pair, axis] if column else new_rates_m_s[now, pair, axis]
                        rates_m_s[column, now, pair, axis] = rate_m_s


def _spans(rays: Rays) -> tuple[Array, Array]:
    """The vector from right to left for each pair, in rough metres, and how far to trust each pair."""
    trunk = rays.xy[:, _TRUNK]
    is_given = trunk.any(2, keepdims=True)  # Another detector's missing points lie at 0.
    shares = is_given / is_given.sum(1, keepdims=True).clip(1)
    spread = np.sqrt((shares * (trunk - (shares * trunk).sum(1, keepdims=True)) ** 2).sum((1, 2))) + 1e-6
    spans_m = (rays.xy[:, _PAIRS[:, 0]] - rays.xy[:, _PAIRS[:, 1]]) * (_TRUNK_SPREAD_M / spread)[:, None, None]
    return spans_m, np.sqrt(rays.visibility[:, _PAIRS].mean(2)) * rays.inside[:, _PAIRS].all(2)
