"""What the lifter recalls of a person's other sightings. This is what makes the two networks a sequence model.

The head leaves notes at each sighting. For each of several spans of time, the lifter is given the mean of the notes
before a sighting and of those after it, weighted by nearness in time and by the weight that the head gave each. So
sightings may come at any rate, and a live run differs only in having nothing after.

These functions take numpy's arrays, or torch's with `xp=torch`.
"""

from typing import Any

import numpy as np

SPANS_S = 0.06, 0.15, 0.15, 0.4, 0.8, 2.0
"""The time over which the weight of each of a sighting's notes falls by e."""
REACH_S = 3.0
"""Nothing is recalled from longer ago, which is about the length of the clips in training."""
NOTES = len(SPANS_S), 16, 3
"""The shape of one sighting's notes. A note's first number is the logit of its weight."""
_SCALAR_ROWS = 4
"""The other rows of a note are vectors, which have to be turned from one view into another."""
RECALLED = 2 * len(SPANS_S) * (3 * NOTES[1] + 1)
_FORGOTTEN = 0.05
"""The weight of a blank note that is a part of every mean."""


def turned(notes: Any, R_new_old: Any, xp: Any = np) -> Any:
    """(..., n, spans, 16, 3) notes along other axes, given (..., n, 3, 3) rotations."""
    vectors = notes[..., _SCALAR_ROWS:, :]
    flat = vectors.reshape(*R_new_old.shape[:-2], -1, 3) @ R_new_old.mT
    return xp.concatenate([notes[..., :_SCALAR_ROWS, :], flat.reshape(vectors.shape)], -2)


def recalled(lags_s: Any, notes_start: Any, R_start_view: Any, xp: Any = np) -> Any:
    """(..., n, `RECALLED`) for n sightings, from the (..., m, spans, 16, 3) notes of m along fixed axes.

    `lags_s` is (..., n, m): how long after each of the n each of the m was. One of 0 or beyond reach is left out.
    """
    *each, n, m = lags_s.shape
    notes = notes_start.reshape(*each, m, len(SPANS_S), -1).swapaxes(-2, -3)
    ages = xp.stack([abs(lags_s) / span_s for span_s in SPANS_S], -3)
    weights = xp.exp(-ages) * (0.5 + 0.5 * xp.tanh(notes[..., None, :, 0]))
    sides = []
    for is_on_side in (lags_s < 0) & (lags_s > -REACH_S), (lags_s > 0) & (lags_s < REACH_S):
        own = weights * is_on_side[..., None, :, :]
        total = own.sum(-1)[..., None]
        means = xp.concatenate([total, own @ notes[..., 1:], (own * ages).sum(-1)[..., None]], -1)
        sides.append((means / (total + _FORGOTTEN)).swapaxes(-2, -3))
    both = xp.concatenate(sides, -2)
    in_view = turned(both[..., :-1].reshape(*each, n, -1, *NOTES[1:]), R_start_view.mT, xp)
    return xp.concatenate([in_view.reshape(*each, n, -1), both[..., -1]], -1)
