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


def normal_equations(
    body: BodyModel, points: PointSet, bodies: Bodies, prior_rotations: Array, targets: Targets, priors: Priors
) -> tuple[Array, Array]:
    """J'J and -J'r of each body's own terms, with its shape held."""
    size = FIRST_TURN + 3 * bodies.rotations.shape[1]
    normals = np.zeros((len(bodies.betas), size + 1, size))
    state = Bodies(*map(doubles, bodies)), doubles(prior_rotations), Targets(*map(doubles, targets))
    _linearise_each(*state, points, priors, doubles(body.rest_joints), body.parents, normals)
    return normals[:, :size], normals[:, size]


def point_jacobians(body: BodyModel, points: PointSet, bodies: Bodies, R_world_camera: Array) -> Array:
    """(n, points, 3, unknowns) how the points move, along the world's axes, with each unknown."""
    jacobians = np.zeros((len(bodies.betas), points.point[-1] + 1, 3, FIRST_TURN + 3 * bodies.rotations.shape[1]))
    model = doubles(body.rest_joints), body.parents
    _differentiate_each(Bodies(*map(doubles, bodies)), doubles(R_world_camera), points, *model, jacobians)
    return jacobians


@kernel
def _linearise_each(
    bodies: Bodies, prior_rotations: Array, targets: Targets, points: PointSet, priors: Priors,
    rest_joints: Array, parents: Array, normals: Array,
) -> None:  # fmt: skip
    shift = np.zeros(3)
    for n in range(len(normals)):
        normal = normals[n]
        rotations = bodies.rotations[n]
        orientation, position, _ = pose_joints(rotations, bodies.betas[n], bodies.transl[n], rest_joints, parents)
        terms = pose_terms(rotations, bodies.betas[n], orientation, position, points.joint, points.weight, points.lever)
        _best_shift(terms, points.point, targets.positions[n], targets.position_weights[n], shift)
        _add_points(
            normal, len(rotations), orientation, position, terms, shift, points, targets, n, rest_joints, parents
        )
        _add_priors(normal, rotations, prior_rotations[n], priors)
        for i in range(normal.shape[1]):
            for j in range(i):
                normal[j, i] = normal[i, j]


@kernel
def _differentiate_each(
    bodies: Bodies, turns: Array, points: PointSet, rest_joints: Array, parents: Array, jacobians: Array
) -> None:
    jacobian = np.empty((3, jacobians.shape[3]))
    at = np.empty(3)
    arms = np.empty((len(parents), 3))
    for n in range(len(jacobians)):
        rotations = bodies.rotations[n]
        orientation, position, _ = pose_joints(rotations, bodies.betas[n], bodies.transl[n], rest_joints, parents)
        terms = pose_terms(rotations, bodies.betas[n], orientation, position, points.joint, points.weight, points.lever)
        t = len(terms[:0])  # A literal 0 would have `_locate` compiled twice.
        for k in range(jacobians.shape[1]):
            t = _locate(
                k, t, len(rotations), orientation, position, terms, points, rest_joints, parents, arms, at, jacobian
            )
            for row in range(3):
                for column in range(3):
                    for i in range(jacobians.shape[3]):
                        jacobians[n, k, row, i] += turns[n, row, column] * jacobian[column, i]


@kernel
def _fit_each(
    bodies: Bodies, targets: Targets, points: PointSet, priors: Priors, rest_joints: Array, parents: Array, steps: int
) -> None:
    joints = bodies.rotations.shape[1]
    first_beta = FIRST_TURN + 3 * joints
    size = first_beta + len(priors.beta_weights)
    turn = np.empty((3, 3))
    shift = np.zeros(3)
    for n in range(len(bodies.betas)):
        rotations = bodies.rotations[n]
        betas = bodies.betas[n]
        transl = bodies.transl[n]
        start_rotations = rotations.copy()
        start_betas = betas.copy()
        for step in range(steps):
            # The normal equations: the lower triangle of J'J, with -J'r as a last row.
            normal = np.zeros((size + 1, size))
            orientation, position, _ = pose_joints(rotations, betas, transl, rest_joints, parents)
            terms = pose_terms(rotations, betas, orientation, position, points.joint, points.weight, points.lever)
            if step == 0:
                _best_shift(terms, points.point, targets.positions[n], targets.position_weights[n], shift)
            _add_points(normal, joints, orientation, position, terms, shift, points, targets, n, rest_joints, parents)
            _add_priors(normal, rotations, start_rotations, priors)
            for b, weight in enumerate(priors.beta_weights):
                normal[first_beta + b, first_beta + b] += weight**2
                normal[size, first_beta + b] -= weight**2 * (betas[b] - start_betas[b])
            change = _solve(normal)
            largest_rad = MAX_STEP_RAD
            for i in range(FIRST_TURN, first_beta):
                largest_rad = max(largest_rad, abs(change[i]))
            for i in range(size):
                change[i] *= MAX_STEP_RAD / largest_rad
            for axis in range(3):
                transl[axis] += change[axis]
                shift[axis] += change[_SHIFT + axis]
            for j in range(joints):
                exp_into(
                    change[FIRST_TURN + 3 * j], change[FIRST_TURN + 3 * j + 1], change[FIRST_TURN + 3 * j + 2], turn
                )
                multiply_into(rotations[j], turn, rotations[j])
            for b in range(size - first_beta):
                betas[b] += change[first_beta + b]


@kernel
def _best_shift(terms: Array, point: Array, positions: Array, weights: Array, shift: Array) -> None:
    """Set `shift` to the weighted mean offset of the body's points from their 3D targets."""
    for axis in range(3):
        gap = 0.0
        total = 1e-12
        for t in range(len(terms)):
            gap += weights[point[t], axis] ** 2 * terms[t, axis]
        for k in range(len(positions)):
            gap -= weights[k, axis] ** 2 * positions[k, axis]
            total += weights[k, axis] ** 2
        shift[axis] = gap / total


@kernel
def _add_points(
    normal: Array, joints: int, orientation: Array, position: Array, terms: Array, shift: Array,
    points: PointSet, targets: Targets, n: int, rest_joints: Array, parents: Array,
) -> None:  # fmt: skip
    """Add body `n`'s reprojection and 3D residuals to the normal equations."""
    size = normal.shape[1]
    jacobian = np.empty((3, size))
    row = np.empty(size)
    at = np.empty(3)
    arms = np.empty((len(parents), 3))
    t = len(terms[:0])  # A literal 0 would have `_locate` compiled twice.
    for k in range(targets.rays.shape[1]):
        t = _locate(k, t, joints, orientation, position, terms, points, rest_joints, parents, arms, at, jacobian)

        # Misses are measured in metres at the point's own depth, which is held fixed within a step.
        depth = max(at[2], NEAR_M)
        miss = at[0] - depth * targets.rays[n, k, 0], at[1] - depth * targets.rays[n, k, 1]
        weight = _robust(targets.ray_weights[n, k], np.hypot(miss[0], miss[1]))
        for axis in range(2):
            for i in range(size):
                row[i] = jacobian[axis, i] - at[axis] / depth * jacobian[2, i]
            _add_row(normal, row, miss[axis], weight)
        for axis in range(3):
            jacobian[axis, _SHIFT + axis] = -1.0
            gap = at[axis] - shift[axis] - targets.positions[n, k, axis]
            _add_row(normal, jacobian[axis], gap, _robust(targets.position_weights[n, k, axis], gap))


@kernel
def _locate(
    k: int, t: int, joints: int, orientation: Array, position: Array, terms: Array, points: PointSet,
    rest_joints: Array, parents: Array, arms: Array, at: Array, jacobian: Array,
) -> int:  # fmt: skip
    """Put point `k`, whose terms start at `t`, in `at`, and its `jacobian` there. Gives the next point's first term."""
    size = jacobian.shape[1]
    first_beta = FIRST_TURN + 3 * joints
    # Turning a joint swings the terms that hang below it about the joint's position.
    jacobian[:] = 0.0
    arms[:] = 0.0
    at[:] = 0.0
    while t < len(terms) and points.point[t] == k:
        j = points.joint[t]
        weight = points.weight[t]
        if size > first_beta:
            _add_shape_change(jacobian[:, first_beta:], orientation, j, weight, points.lever[t], rest_joints, parents)
        for axis in range(3):
            at[axis] += terms[t, axis]
        while j >= 0:
            for axis in range(3):
                arms[j, axis] += terms[t, axis] - weight * position[j, axis]
            j = parents[j]
        t += 1
    for axis in range(3):
        a = (axis + 1) % 3
        b = (axis + 2) % 3
        jacobian[axis, axis] = 1.0
        for j in range(joints):
            for about in range(3):
                swing = orientation[j, a, about] * arms[j, b] - orientation[j, b, about] * arms[j, a]
                jacobian[axis, FIRST_TURN + 3 * j + about] = swing
    return t


@kernel
def _add_shape_change(
    jacobian: Array, orientation: Array, j: int, weight: float, lever: Array, rest_joints: Array, parents: Array
) -> None:
    """Add one term's derivatives by the betas, which change its lever and every bone up to the root."""
    for b in range(jacobian.shape[1]):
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
def _add_priors(normal: Array, rotations: Array, start_rotations: Array, priors: Priors) -> None:
    """Add the pose prior and the joint limits to the normal equations."""
    size = normal.shape[1]
    turned = np.empty((3, 3))
    rotvec = np.empty(3)
    row = np.empty(size)
    for i in range(FIRST_TURN):
        normal[i, i] += _DAMPING  # Keeps the equations solvable when there are no targets of one kind.
    for j in range(len(rotations)):
        multiply_into(start_rotations[j].T, rotations[j], turned)
        log_into(turned, rotvec)
        for axis in range(3):
            i = FIRST_TURN + 3 * j + axis
            normal[i, i] += priors.turn_weights[j, axis] ** 2
            normal[size, i] -= priors.turn_weights[j, axis] ** 2 * rotvec[axis]
    for limit, j in enumerate(priors.limit_joints):
        bone = priors.limit_axes[limit, 0]
        wall = priors.limit_axes[limit, 1]
        clearance = 0.0
        for i in range(3):
            rotvec[i] = wall[0] * rotations[j, 0, i] + wall[1] * rotations[j, 1, i] + wall[2] * rotations[j, 2, i]
            clearance += rotvec[i] * bone[i]
        if clearance < _LIMIT_RAD:
            row[:] = 0.0
            for axis in range(3):
                a = (axis + 1) % 3
                b = (axis + 2) % 3
                row[FIRST_TURN + 3 * j + axis] = bone[a] * rotvec[b] - bone[b] * rotvec[a]
            _add_row(normal, row, clearance - _LIMIT_RAD, 1 / _LIMIT_RAD)


@kernel
def _robust(weight: float, residual: float) -> float:
    """The weight that Cauchy's loss leaves to a residual, for iteratively reweighted least squares."""
    return float(weight / np.sqrt(1 + (weight * residual / OUTLIER_SIGMAS) ** 2))


@kernel
def _add_row(normal: Array, row: Array, residual: float, weight: float) -> None:
    if weight == 0:
        return
    for i in range(len(row)):
        if row[i] != 0:
            scaled = weight * weight * row[i]
            normal[len(row), i] -= scaled * residual
            for j in range(i + 1):
                normal[i, j] += scaled * row[j]


@kernel
def _solve(normal: Array) -> Array:
    """Cholesky's method, in place. It is written out because numba's own needs SciPy, which is slow to load."""
    size = normal.shape[1]
    for j in range(size):
        for i in range(j, size + 1):
            rest = normal[i, j]
            for k in range(j):
                rest -= normal[i, k] * normal[j, k]
            normal[i, j] = np.sqrt(max(rest, 1e-12)) if i == j else rest / normal[j, j]
    change: Array = normal[size]
    for i in range(size - 1, -1, -1):
        change[i] /= normal[i, i]
        for k in range(i):
            change[k] -= normal[i, k] * change[i]
    return change
