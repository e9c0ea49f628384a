"""The open engine: the lifter guesses a skeleton and its rotations, and the fitter reconciles them with the picture."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...scene.arrays import Array, Image
from ...scene.body import BodyModel, PointSet, open_body
from ...scene.body_track import Bodies
from ...scene.camera import Camera
from ...scene.rotations import matrix_to_rotvec, rotvec_to_matrix, shortest_turn
from ...scene.skeleton import BODY_JOINTS, KEYPOINTS, LANDMARKS, indices
from ..backends.interface import Backend
from ..engine import Evidence
from ..fitting.fitter import Priors, Targets, fit, placed
from ..store import ModelStore
from ..vision.humanfov import HumanFov
from ..vision.landmarker import Sighting
from .head import Head
from .lifter import USUAL_ERROR_M, Lifted, Lifter
from .shape import ShapeRegressor
from .view import Rays

STEPS = 3
"""Gauss-Newton steps of each fit."""

# Standard deviations, chosen on rendered people whom the networks were not trained on.
_RAY_SD_GAINS = np.ones(len(LANDMARKS))
_RAY_SD_GAINS[: LANDMARKS.index("left_shoulder")] = 2.5
_RAY_SD_GAINS[indices(LANDMARKS, "pinky", "index", "thumb", "heel", "toe")] = 1.4
"""On what the lifter expects, since the many points of a face, a hand or a foot err together."""
_MIN_RAY_SD_M = 0.005
_SEEN_SIZE = 0.985
"""The landmark network draws people this much of their true size, by the median over rendered people, because it pulls
doubtful points inwards. That would put them too far away."""
_LIFTED_M = np.array([0.02, 0.02, 0.014])
"""Of a lifted keypoint of the usual error. Half of it grows with that."""
_TURN_RAD = np.full((len(BODY_JOINTS), 3), 0.15)
_TURN_RAD[indices(BODY_JOINTS, "spine1", "spine2", "spine3", "collar")] = 0.06
_TURN_RAD[indices(BODY_JOINTS, "foot")] = 0.01
_TURN_RAD[indices(BODY_JOINTS, "knee")] = 0.1, 0.02, 0.02
_TURN_RAD[indices(BODY_JOINTS, "elbow")] = 0.15, 0.1, 0.1

_X, _Y, _Z = np.eye(3)
_LIMITS = [
    *((joint, -_Y, -_Z) for joint in ("left_knee", "right_knee")),  # Shins swing backwards,
    *((joint, bone, _Z) for joint, bone in (("left_elbow", _X), ("right_elbow", -_X))),  # forearms forwards,
    *((joint, _X, side) for joint in ("left_elbow", "right_elbow") for side in (_Y, -_Y)),  # and not sideways.
]
PRIORS = Priors(
    1 / _TURN_RAD,
    np.empty(0),
    indices(BODY_JOINTS, *(joint for joint, _, _ in _LIMITS)),
    np.array([axes for _, *axes in _LIMITS]),
)


_HINGES = indices(BODY_JOINTS, "knee", "elbow")
_BONES, _AXES, _FLEXION = np.array([[-_Y, _X, -_Z], [-_Y, _X, -_Z], [_X, _Y, _Z], [-_X, _Y, _Z]]).swapaxes(0, 1)
_STIFF = indices(BODY_JOINTS, "spine1", "spine2", "spine3", "neck", "head", "collar", "wrist", "ankle", "foot")
_SLACK = 0.08
"""How far a knee or an elbow may bend sideways, as a sine; backwards it may bend half as far."""
_MAX_STIFF_RAD = 1.55


def fit_points(body: BodyModel) -> PointSet:
    """The points that `targets` are for: the landmarks, then the keypoints."""
    return body.point_set(np.concatenate([body.landmark_regressor, body.keypoint_regressor]))


def targets(rays: Rays, lifted: Lifted) -> Targets:
    """What the fitter aims at: the landmarks' rays, and the lifter's keypoints."""
    n = len(rays.xy)
    seen = slice(len(LANDMARKS))
    count = len(LANDMARKS) + len(KEYPOINTS)
    wanted = Targets(np.zeros((n, count, 2)), np.zeros((n, count)), np.zeros((n, count, 3)), np.zeros((n, count, 3)))
    wanted.rays[:, seen] = _at_true_size(rays)
    wanted.ray_weights[:, seen] = rays.inside / (_RAY_SD_GAINS * (lifted.ray_sd_m + _MIN_RAY_SD_M))
    wanted.positions[:, seen.stop :] = lifted.keypoints
    wanted.position_weights[:, seen.stop :] = 2 / (_LIFTED_M * (1 + lifted.keypoint_sd_m[..., None] / USUAL_ERROR_M))
    return wanted


def _at_true_size(rays: Rays) -> Array:
    """The rays, spread about their centre by what the landmark network takes off."""
    inside = rays.inside[..., None]
    centre = (inside * rays.xy).sum(1, keepdims=True) / inside.sum(1, keepdims=True).clip(1)
    sizes = np.where(rays.is_hinted, _SEEN_SIZE, 1)
    return np.asarray(centre + (rays.xy - centre) / sizes)


def _keep_limits(rotations: Array) -> None:
    """Clamp (n, joints, 3, 3) rotations in place: stiff joints to their range, and knees and elbows to hinges."""
    rotvecs = matrix_to_rotvec(rotations[:, _STIFF])
    if (angles_rad := np.linalg.norm(rotvecs, axis=-1, keepdims=True)).max() > _MAX_STIFF_RAD:
        rotations[:, _STIFF] = rotvec_to_matrix(rotvecs * _MAX_STIFF_RAD / angles_rad.clip(_MAX_STIFF_RAD))
    bones = (rotations[:, _HINGES] @ _BONES[..., None])[..., 0]
    sideways = (bones * _AXES).sum(-1, keepdims=True)
    flexion = (bones * _FLEXION).sum(-1, keepdims=True)
    excess = (sideways - sideways.clip(-_SLACK, _SLACK)) * _AXES + (flexion + _SLACK / 2).clip(max=0) * _FLEXION
    if excess.any():  # What is taken from the wrong directions goes along the bone.
        along = np.sign((bones * _BONES).sum(-1, keepdims=True)) * np.linalg.norm(excess, axis=-1, keepdims=True)
        rotations[:, _HINGES] = shortest_turn(bones, bones - excess + along * _BONES) @ rotations[:, _HINGES]


def _of_usual_size(betas: Array) -> Array:
    """The betas with the last one, size, added as 0: no picture shows it."""
    return np.column_stack([betas, np.zeros(len(betas))])


class OpenEngine:
    name = "open"
    lens_sd = 0.4
    seen_type: np.dtype[Any] = np.dtype([])
    sees_pictures = False

    def __init__(self, backend: Backend, store: ModelStore) -> None:
        self.body = open_body()
        self._backend = backend
        self._store = store
        self.head = Head(backend, store)
        self.lifter = Lifter(backend, store)
        self._points = fit_points(self.body)

    @cached_property
    def _humanfov(self) -> HumanFov:
        return HumanFov(self._backend, self._store)

    @cached_property
    def _shape_regressor(self) -> ShapeRegressor:
        return ShapeRegressor(self._backend, self._store)

    def see(self, image: Image, camera: Camera, people: Sequence[Sighting]) -> Array:
        return np.zeros(len(people), self.seen_type)

    def vfov_deg(self, image: Image) -> float:
        return self._humanfov(image)

    def guess_betas(self, evidence: Evidence) -> Array:
        return _of_usual_size(evidence.glance.betas)

    def guess_shape(self, evidence: Evidence, silhouette_widths: Array) -> Array:
        return _of_usual_size(self._shape_regressor(evidence.view, silhouette_widths))

    def keep_limits(self, rotations: Array) -> None:
        _keep_limits(rotations)

    def fit(self, evidence: Evidence, lifted: Lifted, betas: Array) -> Bodies:
        wanted = targets(evidence.rays, lifted)
        start = placed(self.body, self._points, lifted.rotations, betas, wanted)
        return fit(self.body, self._points, start, wanted, PRIORS, STEPS)
