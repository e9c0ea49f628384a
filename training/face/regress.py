"""Fit the expression regressor to what the face networks say of rendered faces."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from tqdm import trange

from ...engines.vision.expression import RIGID, ExpressionRegressor, Measures, group_of, measured, to_readings
from ...engines.vision.face_landmarker import EYE_CORNERS, IRIS, MIN_SCORE, FaceLandmarker
from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.face.expressions import EXPRESSIONS, pair
from ...scene.face.shapes import EYE, LIPS, SKIN, FaceShapes
from ...scene.region import Region
from .portraits import R_CAMERA_FACING, SIZE_PX, PortraitStudio, random_expression

TURN_SD_RAD = 0.18, 0.3, 0.12
"""Of a head's pitch, yaw and roll."""

_FACES_PER_SITTER = 6
_FIRST_REGION = Region(SIZE_PX / 2, SIZE_PX / 2, 0.7 * SIZE_PX)
_EYE_CORNERS_APART_M = 0.09
_NOISE_M = 0.0008
"""The fit is made as if each landmark were this far off, so that it cannot lean on what only rendered faces show."""
_IDENTITY_SHARE = 0.3
"""How much of the difference between sitters the fit sees. Most of it goes with each person's neutral face."""
_MIN_SLOPES = {"mouthSmile": 0.6, "eyeLook": 0.4, "": 0.25}
"""Least squares shrinks its answers towards the mean. That is undone by up to the inverse of these, by a name's start.
More adds more noise than it is worth, on rendered clips."""
_MIN_EXPLAINED = 0.2
"""A shape of whose variance less is explained stays at 0."""
_OPEN_EYES = 0.3
"""Gaze is fitted where neither eye's blink is above this."""
_FOLLOWED = ("eye", "jawOpen", "mouthSmile")
"""The shapes that the networks follow on rendered faces. They hardly notice the others there, for want of the creases
and shadows of real skin, so the landmarks are moved as the mesh moves."""
_LIP_MIDDLES = [13, 14]
_NEAREST_VERTICES = 3
_FRONT_M = 0.02


class SeenFaces(NamedTuple):
    sitter: Array
    expression: Array
    R_camera_head: Array
    points_px: Array
    eyes_px: Array


def observe_faces(studio: PortraitStudio, network: FaceLandmarker, count: int, seed: int = 0) -> SeenFaces:
    rng = np.random.default_rng(seed)
    seen = []
    for n in trange(count, unit="face", disable=None):
        if n % _FACES_PER_SITTER == 0:
            sitter = studio.sitter(rng)
        expression = random_expression(rng)
        R_camera_head = R_CAMERA_FACING @ Rotation.from_rotvec(rng.normal(0, TURN_SD_RAD)).as_matrix()
        image = studio.picture(sitter, expression, R_camera_head, rng)
        face = network(image, network(image, _FIRST_REGION).region)
        if face.score >= MIN_SCORE:
            eyes_px = [network.eye(image, face, side) for side in (0, 1)]
            seen.append((n // _FACES_PER_SITTER, expression, R_camera_head, face.points_px, eyes_px))
    return SeenFaces(*map(np.array, zip(*seen, strict=True)))


def fit_regressor(seen: SeenFaces, body: BodyModel, shapes: FaceShapes) -> ExpressionRegressor:
    frontal = (seen.points_px - seen.points_px[:, RIGID].mean(1, keepdims=True)) @ seen.R_camera_head
    mean_m = frontal.mean(0) * _EYE_CORNERS_APART_M / np.ptp(frontal.mean(0)[EYE_CORNERS[:, 0], 0])
    rigid_m = mean_m[RIGID]
    each = [measured(points, eyes, rigid_m)[1] for points, eyes in zip(seen.points_px, seen.eyes_px, strict=True)]
    fields = np.repeat(Measures._fields, [len(group) for group in each[0]])
    measures = np.array([np.concatenate(one) for one in each])
    readings = to_readings(seen.expression)
    effects = np.linalg.lstsq(_within(readings, seen.sitter), _within(measures, seen.sitter))[0]
    unnoticed = [not name.startswith(_FOLLOWED) for name in EXPRESSIONS]
    measures += readings[:, unnoticed] @ (_mesh_effects(mean_m, body, shapes) - effects)[unnoticed]

    weights = np.zeros((len(fields) + 1, len(EXPRESSIONS)))
    eyes_open = readings[:, pair("eyeBlink")].max(1) < _OPEN_EYES
    for n in np.flatnonzero(readings.any(0)):
        group = group_of(EXPRESSIONS[n])
        rows = eyes_open | (group != "irises")
        own = np.flatnonzero(fields == group)
        min_slope = next(slope for start, slope in _MIN_SLOPES.items() if EXPRESSIONS[n].startswith(start))
        weights[[*own, -1], n] = _fitted(measures[rows][:, own], readings[rows, n], seen.sitter[rows], min_slope)
    return ExpressionRegressor(rigid_m, weights)


def _fitted(measures: Array, truth: Array, sitters: Array, min_slope: float) -> Array:
    """Ridge regression's weights, and then the constant that makes a neutral face read 0 on average."""
    spread = _within(measures, sitters, _IDENTITY_SHARE)
    wanted = _within(truth, sitters, _IDENTITY_SHARE)
    ridge = len(truth) * _NOISE_M**2 * np.eye(measures.shape[1])
    direction = np.linalg.solve(spread.T @ spread + ridge, wanted @ spread)
    if np.corrcoef(spread @ direction, wanted)[0, 1] ** 2 < _MIN_EXPLAINED:
        return np.zeros(len(direction) + 1)
    slope, at_rest = np.polyfit(truth, measures @ direction, 1)
    return np.asarray(np.append(direction, -at_rest) / max(slope, min_slope))


def _within(values: Array, sitters: Array, kept: float = 0.0) -> Array:
    """The values about each sitter's mean, and `kept` of those means about the mean of all."""
    same = sitters[:, None] == np.unique(sitters)
    means = same @ ((same / same.sum(0)).T @ values)
    return np.asarray(values - means + kept * (means - values.mean(0)))


def _mesh_effects(landmarks_m: Array, body: BodyModel, shapes: FaceShapes) -> Array:
    """(52, measures) what each shape would do if the mean face's landmarks were stuck to the mesh."""
    rest_m = body.template[shapes.vertices]
    eyes_m, lips_m = (rest_m[shapes.surfaces == kind].mean(0) for kind in (EYE, LIPS))
    from_eyes_m = landmarks_m - landmarks_m[EYE_CORNERS].mean((0, 1))
    placed_m = eyes_m + from_eyes_m * (lips_m - eyes_m)[1] / from_eyes_m[_LIP_MIDDLES, 1].mean()
    front = np.flatnonzero(np.isin(shapes.surfaces, (SKIN, LIPS)) & (rest_m[:, 2] > eyes_m[2] - _FRONT_M))
    nearest = front[KDTree(rest_m[front, :2]).query(placed_m[:, :2], _NEAREST_VERTICES)[1]]

    def measures(points_m: Array) -> Array:
        return np.concatenate(measured(points_m, np.zeros((2, IRIS + 1, 2)), landmarks_m[RIGID])[1])

    moved = [measures(landmarks_m + offsets_m[nearest].mean(1)) for offsets_m in shapes.offsets_m]
    return np.asarray(moved - measures(landmarks_m))
