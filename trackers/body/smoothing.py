"""Smoothing a track's motion, on its true timestamps.

Every channel goes through two constant-velocity Kalman filters in turn. Each predicts, so steady motion has little lag,
and the second takes out the jitter that the first lets through. With hindsight each is also run back again (Rauch,
Tung and Striebel). Joints are smoothed as the matrices of their orientations in the camera's frame: those have no
seams to jump across, and their depth row, which is the noisiest, can be smoothed more than the rest.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, doubles, kernel
from ...scene.body import BodyModel
from ...scene.body_track import Bodies
from ...scene.camera import NEAR_M
from ...scene.rotations import nearest_rotation
from ...scene.skeleton import BODY_JOINTS, JOINTS, KEYPOINTS, LANDMARKS, indices, to_global, to_local


class _Pass(NamedTuple):
    """One of the two filters."""

    bandwidth: float
    tolerance: float
    """Factors on the cut-off frequencies, and on the misses that loosen it."""
    rate_gain: float = 1.0
    """The share of Kalman's gain that the rate gets."""
    rate_lasts_s: float = np.inf
    """Of a joint's turning."""


class _Tuning(NamedTuple):
    trunk_hz: float
    limb_hz: float
    sideways_hz: float
    depth_hz: float
    depth_row: float
    """A factor on the cut-off frequency of a joint's depth row."""
    miss_m: float
    first_rate_variance: float
    """A person may well be moving when first seen."""
    passes: tuple[_Pass, _Pass]


# Chosen on rendered clips. Limbs swing back and forth, so without hindsight a filter that trusts its rate overshoots.
_OFFLINE = _Tuning(2.0, 3.4, 3.0, 0.8, 0.7, 0.02, 5e4, (_Pass(1, 1), _Pass(1.4, 1)))
_ONLINE = _Tuning(2.7, 2.85, 2.7, 0.43, 0.58, 0.011, 650, (_Pass(1, 1.1, 1.55, 0.6), _Pass(12, 0.2, 0.4, 0.7)))
HIDDEN_NOISE = 16.0
REFINED_NOISE = 0.1
FINGER_NOISE = 6.0
"""Variances, against that of a limb in view. A part's network is far more precise than the body's."""
MISS_RAD = 0.05
MISS_S = 0.08
"""A filter that misses by more than this, or the chest by `miss_m`, on average over this long, loosens."""
MAX_LOOSENING = 200.0

_SHOULDERS = indices(KEYPOINTS, "shoulder")
_TRUNK = indices(BODY_JOINTS, "pelvis", "spine1", "spine2", "spine3", "neck", "head", "collar")
_LIMBS = indices(BODY_JOINTS, "hip", "knee", "ankle", "foot", "shoulder", "elbow", "wrist")
_LIMB_ENDS = indices(LANDMARKS, "knee", "ankle", "toe", "toe", "elbow", "wrist", "index")
_LONGEST_STEP_S = 0.2
MIN_TRUST = 0.01


class SteadiedCamera:
    """A camera that follows the real one's turns slowly. Depth keeps its meaning for it, and it does not shake."""

    LAG_S = 0.7

    def __init__(self) -> None:
        self._last: tuple[Array, float] | None = None

    def __call__(self, R_start_camera: Array, times_s: Array) -> Array:
        mean, last_s = self._last or (R_start_camera[0], times_s[0])
        means = np.empty_like(R_start_camera)
        for n, share in enumerate(1 - np.exp(-abs(np.diff(times_s, prepend=last_s)) / self.LAG_S)):
            means[n] = mean = mean + share * (R_start_camera[n] - mean)
        self._last = mean, times_s[-1]
        return nearest_rotation(means)


class Memory:
    """The filters' state for one person, after their last row."""

    def __init__(self) -> None:
        self.time_s = -np.inf
        self.states: list[Array] = []


class Smoother:
    def __init__(self, body: BodyModel, offline: bool, strength: float = 1.0) -> None:
        """`strength` divides the cut-off frequencies; 0 turns smoothing off."""
        self._body = body
        self._offline = offline
        self._strength = strength
        self._tuning = _OFFLINE if offline else _ONLINE

    def __call__(
        self, bodies: Bodies, times_s: Array, trust: Array, visibility: Array, refined: Array | None = None,
        memories: Sequence[Memory] = (),
    ) -> Bodies:  # fmt: skip
        """Smooth a whole track, or with `memories` the next row of each of those people.

        Each row has a `trust` from 0 to 1, and its landmarks' visibility.
        """
        (n, joints) = bodies.rotations.shape[:2]
        if not self._strength:
            return bodies._replace(rotations=nearest_rotation(bodies.rotations))
        # The chest is what is placed: unlike the pelvis it is nearly always in the picture.
        chest = self._chest(bodies)
        depth = chest[:, 2:].clip(NEAR_M)
        orientations = to_global(bodies.rotations, self._body.parents).reshape(n, -1)
        values = np.concatenate([orientations, chest[:, :2] / depth, np.log(depth)], 1)

        joint_noise = np.ones((n, joints + 1))  # The last is the chest's.
        joint_noise[:, _LIMBS] = HIDDEN_NOISE ** (1 - visibility[:, _LIMB_ENDS])
        joint_noise[:, len(BODY_JOINTS) : joints] = FINGER_NOISE if joints == len(JOINTS) else 1
        if refined is not None:
            joint_noise[:, :joints][refined > 0] = REFINED_NOISE
        noise = (joint_noise / trust.clip(MIN_TRUST)[:, None]).repeat(9, 1)[:, : values.shape[1]]
        owners = [(slice(row, row + 1), memory) for row, memory in enumerate(memories)] or [(slice(n), Memory())]
        for own, memory in owners:
            values[own] = self._filtered(values[own], noise[own], times_s[own], memory)

        rotations = to_local(nearest_rotation(values[:, :-3].reshape(n, joints, 3, 3)), self._body.parents)
        unplaced = Bodies(rotations, bodies.betas, np.zeros((n, 3)))
        depth = np.exp(values[:, -1:])
        return unplaced._replace(transl=np.concatenate([depth * values[:, -3:-1], depth], 1) - self._chest(unplaced))

    def _filtered(self, values: Array, noise: Array, times_s: Array, memory: Memory) -> Array:
        """One person's (n, channels) values."""
        tuning = self._tuning
        starts = memory.states or [_unknown(values[0], tuning.first_rate_variance)] * len(tuning.passes)
        last_s = memory.time_s if memory.states else times_s[0] - _LONGEST_STEP_S
        steps_s = np.maximum(times_s - np.concatenate([[last_s], times_s[:-1]]), 1e-4)
        per_step = 1 / np.minimum(steps_s, _LONGEST_STEP_S)[:, None]
        depth_m = np.exp(values[:, -1]).sum() / len(values)
        memory.time_s = times_s[-1]
        memory.states = []
        for each, start in zip(tuning.passes, starts, strict=True):
            channels = _channels(tuning, each, values.shape[1] // 9, self._strength).copy()
            channels[1, -3:-1] /= depth_m
            states = _filter(doubles(values), noise * per_step, steps_s, channels, start)
            memory.states.append(states[-1].copy())
            if self._offline:
                _run_back(states, steps_s)
            values = states[..., 0]
            noise = np.ones(noise.shape)
        return values

    def _chest(self, bodies: Bodies) -> Array:
        return np.asarray(self._body.points(self._body.keypoints, *bodies)[:, _SHOULDERS].mean(1))


@cache
def _channels(tuning: _Tuning, each: _Pass, joints: int, strength: float) -> Array:
    """What `_filter` takes, for someone at a depth of one metre."""
    joint_hz = np.full(joints, tuning.limb_hz)
    joint_hz[_TRUNK] = tuning.trunk_hz
    hertz = np.append(
        np.outer(joint_hz, [1] * 6 + [tuning.depth_row] * 3), [tuning.sideways_hz] * 2 + [tuning.depth_hz]
    )
    process_noise = (2 * np.pi * hertz * each.bandwidth / strength) ** 4
    tolerance = np.append(np.tile([MISS_RAD] * 6 + [3 * MISS_RAD] * 3, joints), [tuning.miss_m] * 2 + [np.inf])
    drag = (np.arange(len(hertz)) < 9 * joints) / each.rate_lasts_s
    rate_gain = np.full(len(hertz), each.rate_gain)
    rate_gain[-1] = 1  # Depth is filtered so hard that it would trail behind a walker.
    return np.array([process_noise, tolerance * each.tolerance * strength, drag, rate_gain])


def _unknown(values: Array, rate_variance: float) -> Array:
    """A state has, by channel: value, rate, their covariance's three entries, the recent miss, the process noise."""
    state = np.zeros((len(values), 7))
    state[:, 0] = values
    state[:, 2] = 1e7
    state[:, 4] = rate_variance
    return state


@kernel
def _predict(state: Array, dt: float, process_noise: float) -> tuple[float, float, float, float, float]:
    x = state[0]
    v = state[1]
    xx = state[2]
    xv = state[3]
    vv = state[4]
    q = process_noise * dt
    return x + v * dt, v, xx + 2 * xv * dt + (vv + q / 3) * dt * dt, xv + (vv + q / 2) * dt, vv + q


@kernel
def _filter(values: Array, noise: Array, steps_s: Array, channels: Array, start: Array) -> Array:
    """`channels` has four rows: the process noise, the tolerance, how fast the rate dies away, and the rate's gain."""
    states = np.empty((values.shape[0], values.shape[1], 7))
    process_noise = channels[0]
    tolerance = channels[1]
    drag = channels[2]
    rate_gain = channels[3]
    for n in range(values.shape[0]):
        dt = steps_s[n]
        for c in range(values.shape[1]):
            before = states[n - 1, c] if n else start[c]
            state = states[n, c]
            # Misses that keep to one side are not noise but a sudden move, so the filter loosens.
            x, v, xx, xv, vv = _predict(before, dt, process_noise[c])
            miss = values[n, c] - x
            steady_miss = miss * np.sqrt(noise[n, c] / (xx + noise[n, c]))  # Alike at any frame rate.
            state[5] = before[5] + (steady_miss - before[5]) / (1 + MISS_S * noise[n, c])
            state[6] = process_noise[c] * min(1 + (state[5] / tolerance[c]) ** 4, MAX_LOOSENING)
            x, v, xx, xv, vv = _predict(before, dt, state[6])
            gain_x = xx / (xx + noise[n, c])
            gain_v = xv / (xx + noise[n, c])
            state[0] = x + gain_x * miss
            state[1] = (v + rate_gain[c] * gain_v * miss) * np.exp(-drag[c] * dt)
            state[2] = xx - gain_x * xx
            state[3] = xv - gain_x * xv
            state[4] = vv - gain_v * xv
    return states


@kernel
def _run_back(states: Array, steps_s: Array) -> None:
    for n in range(len(states) - 2, -1, -1):
        dt = steps_s[n + 1]
        for c in range(states.shape[1]):
            x, v, xx, xv, vv = _predict(states[n, c], dt, states[n + 1, c, 6])
            miss_x = states[n + 1, c, 0] - x
            miss_v = states[n + 1, c, 1] - v
            determinant = xx * vv - xv * xv
            pull_x = (vv * miss_x - xv * miss_v) / determinant
            pull_v = (xx * miss_v - xv * miss_x) / determinant + dt * pull_x
            states[n, c, 0] += states[n, c, 2] * pull_x + states[n, c, 3] * pull_v
            states[n, c, 1] += states[n, c, 3] * pull_x + states[n, c, 4] * pull_v
