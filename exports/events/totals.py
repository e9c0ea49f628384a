"""A person's events in a few figures, for the summary and the report."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...scene.skeleton import SIDES
from .event import Event, rounded

MIN_STEPS_A_SIDE = 3
"""Symmetry needs this many."""

Totals = dict[str, float]


def totals_of(events: Sequence[Event]) -> Totals:
    """The count of each kind, and the figures of those kinds that there are."""
    reps, jumps, steps = ([event for event in events if event.kind == kind] for kind in ("rep", "jump", "step"))
    step_s = _mean(step.step_s for step in steps)
    timed = [step for step in steps if step.step_s]
    figures = {
        "rep_s": _mean(rep.end_s - rep.start_s for rep in reps),
        "best_jump_m": max((jump.height_m or 0 for jump in jumps), default=None),
        "mean_jump_m": _mean(jump.height_m for jump in jumps),
        "cadence_per_min": step_s and 60 / step_s,
        "step_length_m": _mean(step.length_m for step in steps),
        "speed_m_per_s": step_s
        and (_mean((step.speed_m_per_s or 0) * (step.step_s or 0) for step in timed) or 0) / step_s,
        "length_asymmetry_pct": _asymmetry_pct(steps, "length_m"),
        "time_asymmetry_pct": _asymmetry_pct(timed, "step_s"),
    }
    counts = {"reps": len(reps), "jumps": len(jumps), "steps": len(steps)}
    return {**counts, **{name: rounded(name, value) for name, value in figures.items() if value is not None}}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _asymmetry_pct(steps: Sequence[Event], measure: str) -> float | None:
    """The left steps' mean less the right ones', as a share of the mean of the two."""
    sides = [[getattr(step, measure) for step in steps if step.side == side] for side in SIDES]
    if min(map(len, sides)) < MIN_STEPS_A_SIDE:
        return None
    left, right = map(np.mean, sides)
    return float(200 * (left - right) / (left + right))
