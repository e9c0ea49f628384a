"""CamSMPLify on the shared fitter: CameraHMR's body, moved onto DenseKP's points, the joints and the lifter's skeleton.

The weights are the authors'. Theirs multiply squares, of pixels in a 768-pixel crop or of metres; the fitter's
multiply metres, so they are converted here.
"""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import Bodies
from ...scene.camera import NEAR_M
from ...scene.rotations import matrix_to_rotvec
from ...scene.skeleton import KEYPOINT_HIPS, KEYPOINT_LANDMARKS, KEYPOINTS, LANDMARKS, indices
from ..fitting.fitter import Priors, Targets, fit
from ..open.view import Rays

CROP_PX = 768
OUTLIER_PX = 100
JOINT_WEIGHT = 0.005
DENSE_WEIGHT = 0.0005
POSE_WEIGHT = 10.0
VERTEX_WEIGHT = 1.0
SHAPE_WEIGHT = 10.0
MIN_VISIBILITY = 0.7
LIFTED_M = 0.08
"""The lifter's standard deviation: its error on real footage and the gap between its joints and SMPL's, generously."""
STEPS = 3
SMPL_VERTICES = 6890
_HELD = 1e4
"""A prior weight so great that the joint does not move."""

_JOINT_LANDMARKS = np.append(KEYPOINT_LANDMARKS, indices(LANDMARKS, "heel", "toe"))
_JOINTS = slice(len(_JOINT_LANDMARKS))
_KEYPOINTS = slice(len(KEYPOINTS))
_DENSE = slice(len(_JOINT_LANDMARKS), None)

_ROOT_WEIGHT = 0.1
"""The prior on the whole body's orientation, which is all but free."""


class Observations(NamedTuple):
    """The 2D evidence for each fit: the landmarks, DenseKP's surface points and the size of the box."""

    rays: Rays
    dense_rays: Array
    """(n, 138, 2) DenseKP's points at depth 1."""
    box_sides: Array
    """(n,) the side of each box at depth 1."""


def robust_sum(misses: Array, weights: Array | float = 1.0) -> Array:
    """Geman and McClure's loss, summed over (n, points, 2) misses that are measured in sides of the box."""
    squares = np.square(CROP_PX * misses)
    return np.asarray((weights * (OUTLIER_PX**2 * squares / (OUTLIER_PX**2 + squares)).sum(2)).sum(1))


def energy_terms(
    joint_misses: Array, joint_weights: Array, dense_misses: Array, turns_rad: Array, moves_m: Array, betas_off: Array
) -> Array:
    """(n, 5): the authors' terms for joints, dense points, pose, vertices and shape."""
    priors = zip((POSE_WEIGHT, VERTEX_WEIGHT, SHAPE_WEIGHT), (turns_rad, moves_m, betas_off), strict=True)
    seen = JOINT_WEIGHT * robust_sum(joint_misses, joint_weights), DENSE_WEIGHT * robust_sum(dense_misses)
    return np.column_stack([*seen, *(weight * np.square(off).reshape(len(off), -1).sum(1) for weight, off in priors)])


class CamSmplify:
    def __init__(self, body: BodyModel, dense_vertices: Array, steps: int = STEPS) -> None:
        self._body = body
        self._steps = steps
        dense = dense_vertices[:, None] == np.arange(len(body.template))
        self._points = body.point_set(np.concatenate([body.landmark_regressor[_JOINT_LANDMARKS], dense]))
        # The dense points are spread over the whole mesh, so they stand for it in the prior.
        self._vertices_each = SMPL_VERTICES / len(dense_vertices)

    def shaped(self, start: Bodies, seen: Observations) -> Bodies:
        """The first two stages: position, overall turn and shape."""
        beta_weights = np.full(self._body.beta_count, np.sqrt(SHAPE_WEIGHT))
        return self._fitted(start, seen, self._targets(start, seen), _priors(start, _HELD, beta_weights))

    def posed(self, start: Bodies, seen: Observations, lifted: Array | None = None) -> tuple[Bodies, Array]:
        """The last stage, with the shape held: every joint, near the mesh that it starts from. Also the energies."""
        start = self._fitted(start, seen, self._targets(start, seen), _priors(start, _HELD, np.empty(0)))
        targets = self._targets(start, seen)
        anchors = self._body.points(self._points, *start)
        targets.positions[:, _DENSE] = anchors[:, _DENSE]
        targets.position_weights[:, _DENSE] = np.sqrt(VERTEX_WEIGHT * self._vertices_each)
        if lifted is not None:
            targets.positions[:, _KEYPOINTS] = lifted + (anchors[:, _KEYPOINTS] - lifted).mean(1, keepdims=True)
            targets.position_weights[:, _KEYPOINTS] = seen.rays.visibility[:, KEYPOINT_LANDMARKS, None] / LIFTED_M
        fitted = self._fitted(start, seen, targets, _priors(start, np.sqrt(POSE_WEIGHT), np.empty(0)))
        return fitted, self._energy(fitted, start, seen, targets)

    def _targets(self, start: Bodies, seen: Observations) -> Targets:
        rays = np.concatenate([seen.rays.xy[:, _JOINT_LANDMARKS], seen.dense_rays], 1)
        weights = np.full(rays.shape[:2], np.sqrt(DENSE_WEIGHT))
        weights[:, _JOINTS] = np.sqrt(JOINT_WEIGHT) * trusted_joints(seen.rays)
        px_per_m = CROP_PX / (seen.box_sides * start.transl[:, 2].clip(NEAR_M))
        return Targets(rays, weights * px_per_m[:, None], *np.zeros((2, *weights.shape, 3)))

    def _fitted(self, start: Bodies, seen: Observations, targets: Targets, priors: Priors) -> Bodies:
        """A fit is kept only where it lowers the energy."""
        fitted = fit(self._body, self._points, start, targets, priors, self._steps)
        worse = ~(self._energy(fitted, start, seen, targets) <= self._energy(start, start, seen, targets))
        for part, before in zip(fitted, start, strict=True):
            part[worse] = before[worse]
        return fitted

    def _energy(self, bodies: Bodies, start: Bodies, seen: Observations, targets: Targets) -> Array:
        points = self._body.points(self._points, *bodies)
        misses = (points[..., :2] / points[..., 2:].clip(NEAR_M) - targets.rays) / seen.box_sides[:, None, None]
        turns_rad = matrix_to_rotvec(start.rotations[:, 1:].mT @ bodies.rotations[:, 1:])
        squares = np.square(targets.position_weights)
        gaps_m = points - targets.positions
        gaps_m -= (squares * gaps_m).sum(1, keepdims=True) / (squares.sum(1, keepdims=True) + 1e-12)
        moves_m = targets.position_weights * gaps_m / np.sqrt(VERTEX_WEIGHT)
        seen_terms = misses[:, _JOINTS], trusted_joints(seen.rays), misses[:, _DENSE]
        return np.asarray(energy_terms(*seen_terms, turns_rad, moves_m, bodies.betas - start.betas).sum(1))


def trusted_joints(rays: Rays) -> Array:
    """Which joints are visible enough to fit to. Hips never are: detectors put them elsewhere than SMPL has them."""
    trusted = rays.visibility[:, _JOINT_LANDMARKS] > MIN_VISIBILITY
    trusted[:, KEYPOINT_HIPS] = False
    return np.asarray(trusted)


def _priors(start: Bodies, turn_weight: float, beta_weights: Array) -> Priors:
    turn_weights = np.full((start.rotations.shape[1], 3), turn_weight)
    turn_weights[0] = _ROOT_WEIGHT
    return Priors(turn_weights, beta_weights, np.empty(0, int), np.empty((0, 2, 3)))
