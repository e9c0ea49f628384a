"""CamSMPLify by Gauss-Newton: move a body until its points match what was seen, under full perspective.

The energy has four kinds of term: reprojection of points, distance from 3D points that are known up to a common
shift, distance from the starting rotations and shape, and the limits of hinges. Each is a residual over its standard
deviation; those of points pass through Cauchy's loss, so that a wrong one cannot drag the body far. Pose correctives
count in the residuals, but are held fixed within a step.
"""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, doubles, kernel
from ...scene.body import BodyModel, PointSet, pose_joints, pose_terms
from ...scene.body_track import Bodies
from ...scene.camera import NEAR_M
from ...scene.rotations import exp_into, log_into, multiply_into
from .banded import add_products, solve_banded

OUTLIER_SIGMAS = 3.0
"""The scale of Cauchy's loss, in standard deviations."""
MAX_STEP_RAD = 0.5
"""A step that would turn any joint farther is shortened: the linear model does not hold that far."""
_LIMIT_RAD = 0.01
"""The standard deviation of a joint limit, and the margin at which it starts to push back."""
_SHIFT = 3
FIRST_TURN = 6
"""Offsets into the unknowns: the translation, the 3D points' shift, three for each joint, then any free betas."""

_MIN_START_DEPTH_M = 0.25
"""No body starts with its centre nearer the camera."""
_DAMPING = 1e-3


class Targets(NamedTuple):
    """The 2D and 3D points to fit. A weight is 1 over a standard deviation in metres, or 0 for no target."""

    rays: Array
    """(n, points, 2) where each point was seen, at depth 1."""
    ray_weights: Array
    """(n, points)"""
    positions: Array
    """(n, points, 3) along the camera's axes, from any origin."""
    position_weights: Array
    """(n, points, 3)"""


class Priors(NamedTuple):
    """The terms that hold a fit near its start and within the joint limits."""

    turn_weights: Array
    """(joints, 3) 1 over the radians that each joint may well turn from its start, about its own axes."""
    beta_weights: Array
    """(betas,) likewise; empty to hold the shape."""
    limit_joints: Array
    """(limits,) the joint that each limit applies to."""
    limit_axes: Array
    """(limits, 2, 3) the first axis, turned by the joint, may not point against the second, fixed in its parent."""


def placed(body: BodyModel, points: PointSet, rotations: Array, betas: Array, targets: Targets) -> Bodies:
    """The bodies moved, by linear least squares, to where their points lie nearest the rays."""
    posed = body.points(points, rotations, betas, np.zeros((len(betas), 3)))
    weights = (targets.ray_weights**2 + 1e-6)[..., None]
    weights /= weights.sum(1, keepdims=True)
    misses = posed[..., :2] - targets.rays * posed[..., 2:]
    mean_ray = (weights * targets.rays).sum(1)
    mean_miss = (weights * misses).sum(1)
    spread = targets.rays - mean_ray[:, None]
    depth = (weights * spread * misses).sum((1, 2)) / ((weights * spread**2).sum((1, 2)) + 1e-12)
    depth = depth.clip(_MIN_START_DEPTH_M - (weights[..., 0] * posed[..., 2]).sum(1))
    return Bodies(rotations, betas, np.column_stack([mean_ray * depth[:, None] - mean_miss, depth]))


def fit(body: BodyModel, points: PointSet, start: Bodies, targets: Targets, priors: Priors, steps: int) -> Bodies:
    """The bodies after `steps` of Gauss-Newton from `start`, which is left as it is."""
    fitted = Bodies(*(np.array(part, np.float64, order="C") for part in start))
    model = doubles(body.rest_joints), body.parents
    _fit_each(fitted, Targets(*map(doubles, targets)), points, priors, *model, steps)
    return fitted


def point_jacobians(body: BodyModel, points: PointSet, bodies: Bodies, R_world_camera: Array) -> Array:
    """(n, points, 3, unknowns) how the points move, along the world's axes, with each unknown."""
    at = np.empty((points.point[-1] + 1, 3))
    jacobians = np.empty((len(bodies.betas), *at.shape, FIRST_TURN + 3 * bodies.rotations.shape[1]))
    bodies = Bodies(*map(doubles, bodies))
    for n, own in enumerate(jacobians):
        differentiate(n, bodies, points, doubles(body.rest_joints), body.parents, at, own)
    return np.asarray(R_world_camera[:, None] @ jacobians)


@kernel
def _fit_each(
    bodies: Bodies, targets: Targets, points: PointSet, priors: Priors, rest_joints: Array, parents: Array, steps: int
) -> None:
    joints = bodies.rotations.shape[1]
    first_beta = FIRST_TURN + 3 * joints
    size = first_beta + (len(priors.beta_weights) + 2) // 3 * 3
    start_rotations = bodies.rotations.copy()
    turn = np.empty((3, 3))
    for n in range(len(bodies.betas)):
        betas = bodies.betas[n]
        start_betas = betas.copy()
        for _ in range(steps):
            normal = np.zeros((1, size, size))
            right = np.zeros((1, size))
            change = right[0]
            add_own_terms(normal[0], change, n, bodies, start_rotations, targets, points, priors, rest_joints, parents)
            for b, weight in enumerate(priors.beta_weights):
                normal[0, first_beta + b, first_beta + b] += weight**2
                change[first_beta + b] -= weight**2 * (betas[b] - start_betas[b])
            solve_banded(normal, right)
            largest_rad = MAX_STEP_RAD
            for i in range(FIRST_TURN, first_beta):
                largest_rad = max(largest_rad, abs(change[i]))
            for i in range(size):
                change[i] *= MAX_STEP_RAD / largest_rad
            for axis in range(3):
                bodies.transl[n, axis] += change[axis]
            for j in range(joints):
                i = FIRST_TURN + 3 * j
                exp_into(change[i], change[i + 1], change[i + 2], turn)
                multiply_into(bodies.rotations[n, j], turn, bodies.rotations[n, j])
            for b in range(len(priors.beta_weights)):
                betas[b] += change[first_beta + b]


@kernel
def add_own_terms(
    normal: Array, right: Array, n: int, bodies: Bodies, prior_rotations: Array, targets: Targets, points: PointSet,
    priors: Priors, rest_joints: Array, parents: Array,
) -> None:  # fmt: skip
    """Add J'J of body `n`'s own terms to its rows of a band, and -J'r to `right`. Any last unknowns are betas."""
    size = len(right)
    at = np.empty((targets.rays.shape[1], 3))
    jacobians = np.empty((len(at), 3, size))
    differentiate(n, bodies, points, rest_joints, parents, at, jacobians)
    shift = _best_shift(at, targets.positions[n], targets.position_weights[n])
    rows = np.empty((3, size))
    residuals = np.empty(3)
    for k in range(len(at)):
        if targets.ray_weights[n, k]:
            # Misses are measured in metres at the point's own depth, which is held fixed within a step.
            depth = max(at[k, 2], NEAR_M)
            miss = at[k, 0] - depth * targets.rays[n, k, 0], at[k, 1] - depth * targets.rays[n, k, 1]
            weight = _robust(targets.ray_weights[n, k], np.hypot(miss[0], miss[1]))
            rows[2] = residuals[2] = 0.0
            for axis in range(2):
                residuals[axis] = weight * miss[axis]
                for i in range(size):
                    rows[axis, i] = weight * (jacobians[k, axis, i] - at[k, axis] / depth * jacobians[k, 2, i])
            _add_rows(normal, right, rows, residuals)
        if targets.position_weights[n, k, 0] + targets.position_weights[n, k, 1] + targets.position_weights[n, k, 2]:
            for axis in range(3):
                gap = at[k, axis] - shift[axis] - targets.positions[n, k, axis]
                weight = _robust(targets.position_weights[n, k, axis], gap)
                residuals[axis] = weight * gap
                for i in range(size):
                    rows[axis, i] = weight * jacobians[k, axis, i]
                rows[axis, _SHIFT + axis] = -weight
            _add_rows(normal, right, rows, residuals)
    _add_priors(normal, right, bodies.rotations[n], prior_rotations[n], priors)


@kernel
def _best_shift(at: Array, positions: Array, weights: Array) -> Array:
    """The weighted mean offset of the body's points from their 3D targets."""
    shift = np.zeros(3)
    for axis in range(3):
        total = 1e-12
        for k in range(len(at)):
            shift[axis] += weights[k, axis] ** 2 * (at[k, axis] - positions[k, axis])
            total += weights[k, axis] ** 2
        shift[axis] /= total
    return shift


@kernel
def differentiate(
    n: int, bodies: Bodies, points: PointSet, rest_joints: Array, parents: Array, at: Array, jacobians: Array
) -> None:
    """Put body `n`'s points in `at`, and in `jacobians`, (points, 3, unknowns), how they move with each unknown."""
    rotations = bodies.rotations[n]
    first_beta = FIRST_TURN + 3 * len(rotations)
    orientation, position, _ = pose_joints(rotations, bodies.betas[n], bodies.transl[n], rest_joints, parents)
    terms = pose_terms(rotations, bodies.betas[n], orientation, position, points.joint, points.weight, points.lever)
    at[:] = 0.0
    jacobians[:] = 0.0
    arms = np.zeros((len(at), len(parents), 3))
    for t in range(len(terms)):
        k = points.point[t]
        j = points.joint[t]
        weight = points.weight[t]
        if jacobians.shape[2] > first_beta:
            _add_shape_change(
                jacobians[k, :, first_beta:], orientation, j, weight, points.lever[t], rest_joints, parents
            )
        for axis in range(3):
            at[k, axis] += terms[t, axis]
            jacobians[k, axis, axis] += weight
        # Turning a joint swings the terms that hang below it about the joint's position.
        while j >= 0:
            for axis in range(3):
                arms[k, j, axis] += terms[t, axis] - weight * position[j, axis]
            j = parents[j]
    for k in range(len(at)):
        for j in range(len(rotations)):
            x, y, z = arms[k, j, 0], arms[k, j, 1], arms[k, j, 2]
            if x or y or z:
                for about in range(3):
                    i = FIRST_TURN + 3 * j + about
                    jacobians[k, 0, i] = orientation[j, 1, about] * z - orientation[j, 2, about] * y
                    jacobians[k, 1, i] = orientation[j, 2, about] * x - orientation[j, 0, about] * z
                    jacobians[k, 2, i] = orientation[j, 0, about] * y - orientation[j, 1, about] * x


@kernel
def _add_shape_change(
    jacobian: Array, orientation: Array, j: int, weight: float, lever: Array, rest_joints: Array, parents: Array
) -> None:
    """Add one term's derivatives by the betas, which change its lever and every bone up to the root."""
    for b in range(min(jacobian.shape[1], len(rest_joints) - 1)):
        for axis in range(3):
            jacobian[axis, b] += weight * rest_joints[b + 1, 0, axis]
            for i in range(3):
                jacobian[axis, b] += orientation[j, axis, i] * lever[b + 1, i]
                child = j
                while parents[child] >= 0:
                    bone = rest_joints[b + 1, child, i] - rest_joints[b + 1, parents[child], i]
                    child = parents[child]
                    jacobian[axis, b] += weight * orientation[child, axis, i] * bone


@kernel
def _add_priors(normal: Array, right: Array, rotations: Array, start_rotations: Array, priors: Priors) -> None:
    """Add the pose prior and the joint limits to the normal equations."""
    turned = np.empty((3, 3))
    rotvec = np.empty(3)
    slope = np.empty(3)
    for i in range(len(right)):
        normal[i, i] += _DAMPING  # Keeps the equations solvable when there are no targets of one kind.
    for j in range(len(rotations)):
        multiply_into(start_rotations[j].T, rotations[j], turned)
        log_into(turned, rotvec)
        for axis in range(3):
            i = FIRST_TURN + 3 * j + axis
            normal[i, i] += priors.turn_weights[j, axis] ** 2
            right[i] -= priors.turn_weights[j, axis] ** 2 * rotvec[axis]
    for limit, j in enumerate(priors.limit_joints):
        bone = priors.limit_axes[limit, 0]
        wall = priors.limit_axes[limit, 1]
        clearance = 0.0
        for i in range(3):
            rotvec[i] = wall[0] * rotations[j, 0, i] + wall[1] * rotations[j, 1, i] + wall[2] * rotations[j, 2, i]
            clearance += rotvec[i] * bone[i]
        if clearance < _LIMIT_RAD:
            for axis in range(3):
                a = (axis + 1) % 3
                b = (axis + 2) % 3
                slope[axis] = (bone[a] * rotvec[b] - bone[b] * rotvec[a]) / _LIMIT_RAD
            i = FIRST_TURN + 3 * j
            for a in range(3):
                right[i + a] -= slope[a] * (clearance / _LIMIT_RAD - 1)
                for b in range(3):
                    normal[i + a, i + b] += slope[a] * slope[b]


@kernel
def _robust(weight: float, residual: float) -> float:
    """The weight that Cauchy's loss leaves to a residual, for iteratively reweighted least squares."""
    return float(weight / np.sqrt(1 + (weight * residual / OUTLIER_SIGMAS) ** 2))


@kernel
def _add_rows(normal: Array, right: Array, rows: Array, residuals: Array) -> None:
    """Add three weighted residuals, and their rows of the Jacobian."""
    add_products(normal, rows, rows, 0)
    for i in range(len(right)):
        right[i] -= rows[0, i] * residuals[0] + rows[1, i] * residuals[1] + rows[2, i] * residuals[2]
