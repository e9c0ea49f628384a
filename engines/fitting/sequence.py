"""The fitter over a sequence of bodies: each one's own terms, and terms that tie each to its neighbours in the world.

The tying terms are on points and on joints' rotations, and reach at most two moments apart, so a step of Gauss-Newton
is a banded system.
"""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, doubles, kernel
from ...scene.body import BodyModel, PointSet
from ...scene.body_track import Bodies
from ...scene.rotations import rotvec_to_matrix
from .banded import add_products, solve_banded
from .fitter import FIRST_TURN, MAX_STEP_RAD, Priors, Targets, add_own_terms, differentiate

BAND = 3
DAMPING_RAD = 0.2
"""Levenberg's damping: a joint that little else holds turns by about this much in one step."""


class Quadratic:
    """A cost on the changes to some 3D quantities, one of each at each moment, built up from residuals."""

    def __init__(self, moments: int, count: int) -> None:
        self.bands = np.zeros((moments, BAND, count, 3, 3))
        """`bands[t, d]` ties moment t to moment t + d."""
        self.gradient = np.zeros((moments, count, 3))

    def add(self, stencil: Array, residuals: Array, weights: Array, first: int = 0, along: Array | None = None) -> None:
        """Residuals (n, some, 3) that are sums over consecutive moments, with (taps, n) coefficients `stencil`.

        They are of the quantities from the `first` on. `weights` is (n, some): one over their variance. Given unit
        vectors `along`, only the parts along those count.
        """
        along = np.zeros(residuals.shape) + (0 if along is None else along)
        _add(self.bands, self.gradient, doubles(stencil), doubles(residuals), doubles(weights), first, along)

    def add_offsets(self, offsets: Array, along: Array, weights: Array, first: int = 0) -> None:
        """Residuals (n, some), each in one moment and along one direction."""
        self.add(np.ones((1, len(offsets))), offsets[..., None] * along, weights, first, along)


@kernel
def _add(
    bands: Array, gradient: Array, stencil: Array, residuals: Array, weights: Array, first: int, along: Array
) -> None:
    for n in range(len(weights)):
        for k in range(weights.shape[1]):
            if not weights[n, k]:
                continue
            is_whole = not (along[n, k, 0] or along[n, k, 1] or along[n, k, 2])
            for a in range(3):
                for b in range(3):
                    weight = weights[n, k] * (along[n, k, a] * along[n, k, b] + (is_whole and a == b))
                    for tap in range(len(stencil) if weight else 0):
                        gradient[n + tap, first + k, a] += weight * stencil[tap, n] * residuals[n, k, b]
                        for other in range(tap, len(stencil)):
                            bands[n + tap, other - tap, first + k, a, b] += weight * stencil[tap, n] * stencil[other, n]


class Sequence(NamedTuple):
    """What stays the same from step to step. Each array has a row for each moment."""

    body: BodyModel
    fit_points: PointSet
    targets: Targets
    priors: Priors
    prior_rotations: Array
    tied_points: PointSet
    """Those whose weights add up to 0 are the vectors between points."""
    T_world_camera: Array

    def in_world(self, bodies: Bodies) -> Array:
        """(n, tied points, 3)"""
        T = self.T_world_camera
        points = self.tied_points
        origins = np.bincount(points.point, points.weight)[:, None] * T[:, None, :3, 3]
        return np.asarray(self.body.points(points, *bodies) @ T[:, :3, :3].mT + origins)

    def stepped(self, bodies: Bodies, on_points: Quadratic, on_turns: Quadratic, held: int = 0) -> Bodies:
        """The bodies after one step. `on_points` is in the world, and `on_turns` about each joint's own axes.

        The first `held` bodies stay as they are.
        """
        count, joints = bodies.rotations.shape[:2]
        size = FIRST_TURN + 3 * joints
        band = np.zeros((count - held, size, min(BAND, count - held) * size))
        change = np.zeros((count, size))
        _solve_step(
            band,
            change[held:],
            Bodies(*(doubles(values[held:]) for values in bodies)),
            doubles(self.prior_rotations[held:]),
            Targets(*(doubles(values[held:]) for values in self.targets)),
            self.fit_points,
            self.priors,
            self.tied_points,
            doubles(self.T_world_camera[held:, :3, :3]),
            (on_points.bands[held:], on_points.gradient[held:], on_turns.bands[held:], on_turns.gradient[held:]),
            doubles(self.body.rest_joints),
            self.body.parents,
        )
        turns_rad = change[:, FIRST_TURN:].clip(-MAX_STEP_RAD, MAX_STEP_RAD)
        rotations = bodies.rotations @ rotvec_to_matrix(turns_rad.reshape(count, -1, 3))
        return Bodies(rotations, bodies.betas, bodies.transl + change[:, :3])


@kernel
def _solve_step(
    band: Array, right: Array, bodies: Bodies, prior_rotations: Array, targets: Targets, fit_points: PointSet,
    priors: Priors, tied_points: PointSet, R_world_camera: Array, costs: tuple[Array, Array, Array, Array],
    rest_joints: Array, parents: Array,
) -> None:  # fmt: skip
    """Build the normal equations in `band` and `right`, which are zero, and solve them there."""
    point_bands, point_gradient, turn_bands, turn_gradient = costs
    count, size = right.shape
    at = np.empty(point_gradient.shape[1:])
    jacobians = np.empty((BAND, len(at), 3, size))  # Of the last few moments, along the world's axes.
    weighted = np.empty((3, size))
    for t in range(count):
        add_own_terms(band[t], right[t], t, bodies, prior_rotations, targets, fit_points, priors, rest_joints, parents)
        now = jacobians[t % BAND]
        differentiate(t, bodies, tied_points, rest_joints, parents, at, now)
        for k in range(len(at)):
            _multiply_into(R_world_camera[t], now[k], now[k])
            for axis in range(3):
                for i in range(size):
                    right[t, i] -= point_gradient[t, k, axis] * now[k, axis, i]
        for back in range(min(t + 1, BAND)):
            then = t - back
            for k in range(len(at)):
                weights = point_bands[then, back, k]
                if weights[0, 0] or weights[1, 1] or weights[2, 2]:
                    _multiply_into(weights, jacobians[then % BAND, k], weighted)
                    add_products(band[then], weighted, now[k], back * size)
            for i in range(FIRST_TURN, size):
                j, axis = divmod(i - FIRST_TURN, 3)
                band[then, i, back * size + i] += turn_bands[then, back, j, axis, axis]
                if not back:
                    band[t, i, i] += DAMPING_RAD**-2
                    right[t, i] -= turn_gradient[t, j, axis]
    solve_banded(band, right)


@kernel
def _multiply_into(matrix: Array, rows: Array, product: Array) -> None:
    """(3, 3) @ (3, unknowns). The product may be the rows themselves."""
    for i in range(rows.shape[1]):
        x, y, z = rows[0, i], rows[1, i], rows[2, i]
        for axis in range(3):
            product[axis, i] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z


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
