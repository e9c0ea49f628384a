"""One person's expressions over time: relative to their own neutral face, and steady without blunting a blink."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ...engines.vision.expression import from_readings
from ...scene.arrays import Array
from ...scene.face.expressions import EXPRESSIONS, pair

SAMPLE_S = 0.1
SAMPLES = 600
"""Online, the neutral face is learnt from this many readings, that far apart."""
LEARNING_S = 0.4
"""The time constant with which what a face rests at comes to be believed. A photograph has no neutral face."""
REST_SHARE = 0.25
REST_SPREAD = 0.25
"""A shape rests at the median of its readings that are within this of the lowest such share of them."""
NOISE_SHARE = 0.1
NOISE = 0.04, 0.2
"""No shape goes below rest, so the lowest such share of its readings shows its noise, which is kept in this range.
Readings within their noise of rest are rest."""
FULL = 0.95
"""The reading at which a shape is fully shown."""
STEADY_S = 0.06
SUDDEN = 0.15
"""The time constant of the smoothing, which a change of about this size passes untouched."""
RELAX_S = 0.2
"""The time constant with which an unseen face goes back to neutral."""

_BLINKS = pair("eyeBlink")
_GAZE = [*pair("eyeLookOut"), *pair("eyeLookDown")]
_JAW = EXPRESSIONS.index("jawOpen")
_DIRECT = [*_BLINKS, *_GAZE, _JAW]
"""These are each read from one distance, and what they show below their usual reading is real."""
_MAX_REST = np.full(len(EXPRESSIONS), 0.45)
"""More than this is an expression, however long it is held."""
_MAX_REST[_BLINKS] = 0.6
_MAX_REST[_JAW] = 0.1
_MAX_REST[_GAZE] = 0.2


class Neutral(NamedTuple):
    """What a person's face reads at rest, and how far it strays from that."""

    rest: Array = np.zeros(len(EXPRESSIONS))
    noise: Array = np.full(len(EXPRESSIONS), NOISE[0])

    @classmethod
    def of(cls, readings: Array, seen_s: float) -> "Neutral":
        ordered = np.sort(readings, 0)
        counts = (ordered <= ordered[int(REST_SHARE * len(ordered))] + REST_SPREAD).sum(0)
        counts[_GAZE] = len(ordered)  # It goes both ways.
        rest, low = ordered[[counts // 2, (NOISE_SHARE * counts).astype(int)], np.arange(len(counts))]
        rest = rest.clip(-_MAX_REST.max(), _MAX_REST)
        noise = (rest - low).clip(*NOISE)
        noise[_DIRECT] = NOISE[0]
        return cls(rest * -math.expm1(-seen_s / LEARNING_S), noise)

    def relative(self, readings: Array) -> Array:
        """Closed eyes are closed on any face, so a blink is a share of the way there. They show no gaze."""
        relative = readings - self.rest
        relative[..., _BLINKS] /= 1 - self.rest[_BLINKS]
        relative = np.sign(relative) * (abs(relative) - self.noise).clip(0) / (FULL - self.noise)
        relative[..., _GAZE] *= 1 - relative[..., _BLINKS].mean(-1, keepdims=True).clip(0, 1) ** 2
        return np.asarray(relative.clip(-1, 1))


class Expressions:
    """Use `offline` once, or `step` frame by frame. Readings are the regressor's, and `seen` says which count."""

    def __init__(self, smoothing: float) -> None:
        self.last_s = -math.inf
        self._steady_s = max(STEADY_S * smoothing, 1e-6)
        self._samples: deque[Array] = deque(maxlen=SAMPLES)
        self._sampled_s = -math.inf
        self._neutral = Neutral()
        self._state = np.zeros(len(EXPRESSIONS))

    def step(self, readings: Array, seen: bool, time_s: float) -> Array:
        if seen and abs(time_s - self._sampled_s) >= SAMPLE_S:
            self._samples.append(readings)
            self._sampled_s = time_s
            self._neutral = Neutral.of(np.array(self._samples), SAMPLE_S * (len(self._samples) - 1))
        return from_readings(self._filtered(self._neutral.relative(readings), seen, time_s))

    def offline(self, readings: Array, seen: Array, times_s: Array) -> Array:
        """The mean of a pass forwards and one backwards, which has no lag."""
        neutral = Neutral.of(readings[seen], np.ptp(times_s[seen])) if seen.any() else Neutral()
        rows = list(zip(neutral.relative(readings), seen, times_s, strict=True))
        forwards = [self._filtered(*row) for row in rows]
        backwards = [self._filtered(*row) for row in rows[::-1]]
        return from_readings(np.mean([forwards, backwards[::-1]], 0))

    def _filtered(self, readings: Array, seen: bool, time_s: float) -> Array:
        step_s = abs(time_s - self.last_s)
        self.last_s = time_s
        if seen:
            change = readings - self._state
            self._state = readings - change * np.exp(-step_s / self._steady_s - (change / SUDDEN) ** 2)
        else:
            self._state = self._state * math.exp(-step_s / RELAX_S)
        return self._state
