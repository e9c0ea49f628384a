"""The fitter over a sequence of bodies: each one's own terms, and terms that tie each to its neighbours in the world.

The tying terms are on points and on joints' rotations, and reach at most two moments apart, so a step of Gauss-Newton
is a banded system.
"""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel, PointSet
from ...scene.body_track import Bodies
from ...scene.rotations import rotvec_to_matrix
from .banded import solve_banded
from .fitter import FIRST_TURN, MAX_STEP_RAD, Priors, Targets, normal_equations, point_jacobians

BAND = 3
DAMPING_RAD = 0.2
"""Levenberg's damping: a joint that little else holds turns by about this much in one step."""


class Quadratic:
    """A cost on the changes to some 3D quantities, one of each at each moment, built up from residuals."""

    def __init__(self, moments: int, count: int) -> None:
        self.bands = np.zeros((BAND, moments, count))
        """`bands[d, t]` ties moment t to moment t + d, alike along every axis."""
        self.vertical = np.zeros((moments, count))
        """More of `bands[0]`, for the Y axis alone."""
        self.gradient = np.zeros((moments, count, 3))

    def add(self, stencil: Array, residuals: Array, weights: Array) -> None:
        """Residuals (n, count, 3) that are sums over consecutive moments, with (taps, n) coefficients `stencil`.

        `weights` is (n, count): one over their variance.
        """
        count = len(residuals)
        for tap, coefficients in enumerate(stencil):
            weighted = coefficients[:, None] * weights
            self.gradient[tap : tap + count] += weighted[..., None] * residuals
            for distance, others in enumerate(stencil[tap:]):
                self.bands[distance, tap : tap + count] += weighted * others[:, None]

    def add_offsets(self, which: slice, residuals: Array, weights: Array) -> None:
        """Residuals of some of the quantities, each in one moment."""
        self.bands[0, :, which] += weights
        self.gradient[:, which] += weights[..., None] * residuals

    def add_heights(self, residuals: Array, weights: Array) -> None:
        """Residuals along Y, for the first few quantities."""
        self.vertical[:, : weights.shape[1]] += weights
        self.gradient[:, : weights.shape[1], 1] += weights * residuals


class Sequence(NamedTuple):
    """What stays the same from step to step. Each array has a row for each moment."""

    body: BodyModel
    fit_points: PointSet
    targets: Targets
    priors: Priors
    prior_rotations: Array
    tied_points: PointSet
    mixtures: Array
    """(mixtures, tied points) further tied quantities, as weighted sums of the points."""
    T_world_camera: Array
    depth_mixtures: Array | None = None
    """More of those, of which only the part along the camera's axis counts."""

    def in_world(self, bodies: Bodies) -> Array:
        """(n, points + mixtures, 3)"""
        T = self.T_world_camera
        points = self.body.points(self.tied_points, *bodies) @ T[:, :3, :3].mT + T[:, None, :3, 3]
        return self._with_mixtures(points[..., None])[..., 0]

    def _with_mixtures(self, values: Array) -> Array:
        """`values` is (n, points, 3, columns)."""
        flat = values.reshape(*values.shape[:2], -1)
        parts = [values, (self.mixtures @ flat).reshape(len(flat), len(self.mixtures), *values.shape[2:])]
        if self.depth_mixtures is not None:
            axis = self.T_world_camera[:, None, :3, 2:3]
            parts.append(axis * (axis.mT @ (self.depth_mixtures @ flat).reshape(len(flat), -1, *values.shape[2:])))
        return np.concatenate(parts, 1)

    def stepped(self, bodies: Bodies, on_points: Quadratic, on_turns: Quadratic, held: int = 0) -> Bodies:
        """The bodies after one step. `on_points` is in the world, and `on_turns` about each joint's own axes.

        The first `held` bodies stay as they are.
        """
        diagonal, right = normal_equations(
            self.body, self.fit_points, bodies, self.prior_rotations, self.targets, self.priors
        )
        count, size = right.shape
        jacobians = point_jacobians(self.body, self.tied_points, bodies, self.T_world_camera[:, :3, :3])
        jacobians = self._with_mixtures(jacobians).reshape(count, -1, size)

        right -= (on_points.gradient.reshape(count, 1, -1) @ jacobians)[:, 0]
        right[:, FIRST_TURN:] -= on_turns.gradient.reshape(count, -1)
        weights = on_points.bands.repeat(3, 2)
        weights[0, :, 1::3] += on_points.vertical
        turns = np.arange(FIRST_TURN, size)
        blocks = []
        for distance in range(BAND):
            rows = slice(max(count - distance, 0))
            blocks.append((jacobians[rows] * weights[distance, rows, :, None]).mT @ jacobians[distance:])
            blocks[-1][:, turns, turns] += on_turns.bands[distance, rows].repeat(3, 1)
        blocks[0] += diagonal
        blocks[0][:, turns, turns] += DAMPING_RAD**-2

        change = np.zeros((count, size))
        change[held:] = solve_banded(blocks[0][held:], blocks[1][held:], blocks[2][held:], right[held:])
        turns_rad = change[:, FIRST_TURN:].clip(-MAX_STEP_RAD, MAX_STEP_RAD)
        rotations = bodies.rotations @ rotvec_to_matrix(turns_rad.reshape(count, -1, 3))
        return Bodies(rotations, bodies.betas, bodies.transl + change[:, :3])


def velocity_stencil(times_s: Array) -> Array:
    """(2, n - 1)"""
    rates = 1 / np.diff(times_s)
    return np.array([-rates, rates])


def acceleration_stencil(times_s: Array) -> Array:
    """(3, n - 2)"""
    rates = 1 / np.diff(times_s)
    return np.array([rates[:-1], -rates[:-1] - rates[1:], rates[1:]] / ((times_s[2:] - times_s[:-2]) / 2))


def applied(stencil: Array, values: Array) -> Array:
    """(n, count, 3) values to their velocities or accelerations."""
    return np.asarray(sum(each[:, None, None] * values[tap:][: len(each)] for tap, each in enumerate(stencil)))
