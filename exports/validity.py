"""How far a person's results can be trusted, and when."""

import numpy as np

from ..scene.arrays import Array

MIN_VALIDITY = 0.5
"""A confidence or a validity under this is doubtful."""
NOTICEABLE_S = 0.2
"""Doubt that is briefer than this goes unmarked, and so does a briefer return of trust."""


def doubtful_spans_s(times_s: Array, validity: Array) -> list[tuple[float, float]]:
    """The first and last time of each noticeable stretch in which `validity`, or a confidence, is low."""
    doubtful_s = times_s[validity < MIN_VALIDITY]
    usual_step_s = np.median(np.diff(times_s)) if len(times_s) > 1 else 0.0
    stretches = np.split(doubtful_s, np.flatnonzero(np.diff(doubtful_s) > usual_step_s + NOTICEABLE_S) + 1)
    return [(float(one[0]), float(one[-1])) for one in stretches if len(one) * usual_step_s > NOTICEABLE_S - 1e-6]
