"""Rendered heads with known expressions: eyes, brows, lashes and lips, enough for the face networks."""

from typing import NamedTuple

import cv2
import numpy as np
import scipy.sparse
from scipy.spatial import KDTree

from ...scene.arrays import Array, Image
from ...scene.body import BodyModel
from ...scene.camera import Camera
from ...scene.face.expressions import EXPRESSIONS, pair
from ...scene.face.shapes import EYE, LIPS, MOUTH, FaceShapes
from ...scene.raster import Mesh, draw_meshes, vertex_normals
from ...scene.skeleton import KEYPOINTS
from ..data.wardrobe import Wardrobe, lit

SIZE_PX = 320
R_CAMERA_FACING = np.diag([1.0, -1, -1])
"""An upright head that faces the camera."""

_BUST_M = 0.3
_EYE_SPLITS = 3
_IRIS_M = 0.006
_PUPIL_M = 0.0025
_LASH_M = 0.002
_IRISES = np.array([[50, 32, 22], [95, 62, 35], [80, 110, 135], [85, 105, 75]])


class Sitter(NamedTuple):
    rest: Array
    """(vertices, 3) the body with their build and features."""
    albedo: Array
    """RGB for the bust's vertices."""


class PortraitStudio:
    def __init__(self, body: BodyModel, shapes: FaceShapes, traits: Array | None = None) -> None:
        """`traits` are (traits, vertices, 3) ways in which faces differ, beyond the body's betas."""
        self._body = body
        self._shapes = shapes
        self._traits = np.zeros((1, *body.template.shape), np.float32) if traits is None else traits
        self._wardrobe = Wardrobe(body)
        self._eye_m = body.keypoint_regressor[KEYPOINTS.index("left_eye")] @ body.template
        surfaces = np.zeros(len(body.template), int)
        surfaces[shapes.vertices] = shapes.surfaces
        near = np.linalg.norm(body.template - self._eye_m * (0, 1, 0), axis=1) < _BUST_M
        self._blend, self._faces = _refined(body.faces[near[body.faces].all(1)], surfaces == EYE)
        self._points = self._blend @ body.template
        self._shares = {kind: self._blend @ (surfaces == kind).astype(float) for kind in (LIPS, MOUTH, EYE)}
        self._centre_m = self._eye_m * (0, 1, 1) - (0, 0.02, 0.05)

    def sitter(self, rng: np.random.Generator) -> Sitter:
        betas = rng.normal(0, 0.7, self._body.beta_count)
        traits = np.tensordot(rng.normal(0, 0.3, len(self._traits)).astype(np.float32), self._traits, 1)
        outfit = self._wardrobe.outfit(rng)
        rest = self._body.rest_vertices(betas) + traits + outfit.padding_m
        rest += self._eye_m - self._body.keypoint_regressor[KEYPOINTS.index("left_eye")] @ rest
        return Sitter(rest, self._painted(self._blend @ outfit.albedo, rng))

    def picture(self, sitter: Sitter, expression: Array, R_camera_head: Array, rng: np.random.Generator) -> Image:
        """The head in the middle, about half as high as the picture. `rng` sets the distance, light and blur."""
        distance_m = rng.uniform(0.5, 1.5)
        camera = Camera.from_vfov(np.degrees(2 * np.arctan(0.2 / distance_m)), (SIZE_PX, SIZE_PX))
        rest = self._blend @ self._shapes.applied(sitter.rest, expression)
        vertices = (rest - self._centre_m) @ R_camera_head.T + (0, 0, distance_m)
        image = np.asarray(cv2.resize(rng.integers(30, 230, (3, 3, 3), np.uint8), camera.size_px), np.uint8)
        colours = lit(sitter.albedo, vertex_normals(vertices, self._faces), rng)
        draw_meshes(image, camera, [Mesh(vertices, self._faces, colours)])
        return np.asarray(cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 1.0)))

    def _painted(self, albedo: Array, rng: np.random.Generator) -> Array:
        """The wardrobe's face is made for a distance, so it is painted again."""
        mirrored = np.column_stack([abs(self._points[:, 0]), self._points[:, 1:]])
        x, y, z = (mirrored - self._eye_m).T
        skin = albedo[self._points[:, 2].argmax()].copy()
        hair = rng.uniform(0.1, 0.45) * skin

        def paint(shares: Array, colour: Array) -> None:
            albedo[:] += np.clip(shares, 0, 1)[:, None] * (colour - albedo)

        paint((z > -0.075) & (y < 0.034) & (y > -0.11) & (x < 0.035), skin)
        arch_m = rng.uniform(0.016, 0.022) - 12 * (x - 0.005) ** 2
        brows = (1.5 - abs(y - arch_m) / rng.uniform(0.0025, 0.005)).clip(0, 1)
        paint(brows * (abs(x - 0.004) < 0.024) * (z > -0.03), hair)
        paint(self._shares[LIPS], skin * (1, *[rng.uniform(0.6, 0.85)] * 2) * rng.uniform(0.7, 0.95))
        paint(self._shares[MOUTH], rng.uniform(0.3, 1) * np.array([70, 25, 28]))
        is_eye = self._shares[EYE] > 0.5
        blinking = np.zeros(len(self._body.template))
        blinking[self._shapes.vertices] = np.linalg.norm(self._shapes.offsets_m[pair("eyeBlink")].sum(0), axis=1)
        from_eye_m = KDTree(self._points[is_eye]).query(self._points, distance_upper_bound=0.01)[0]
        paint((self._blend @ blinking / blinking.max()) ** 2 * (2.5 - from_eye_m / _LASH_M).clip(0, 1), 0.4 * hair)
        paint(is_eye, np.full(3, rng.uniform(150, 230)))
        middle_m = mirrored[is_eye].mean(0)
        off_axis_m = np.where(is_eye, np.linalg.norm((mirrored - middle_m)[:, :2], axis=1), 1)
        paint(off_axis_m < _IRIS_M, _IRISES[rng.integers(len(_IRISES))])
        paint(off_axis_m < _PUPIL_M, np.full(3, 10))
        return albedo


def _refined(faces: Array, is_eye: Array) -> tuple[scipy.sparse.csr_array, Array]:
    """A finer mesh, since colours are given at vertices: the blend of the body's vertices for each, and its faces."""
    blend = scipy.sparse.eye_array(len(is_eye), format="csr")
    for split in range(_EYE_SPLITS):
        chosen = np.flatnonzero((blend @ is_eye > 0)[faces].all(1) | (split == 0))
        edges = np.sort(np.stack([faces[chosen], np.roll(faces[chosen], -1, 1)], -1), -1)
        ends, middles = np.unique(edges.reshape(-1, 2), axis=0, return_inverse=True)
        a, b, c = faces[chosen].T
        ab, bc, ca = blend.shape[0] + middles.reshape(-1, 3).T
        quarters = np.hstack([[a, ab, ca], [ab, b, bc], [ca, bc, c], [ab, bc, ca]]).T
        faces = np.vstack([np.delete(faces, chosen, 0), quarters])
        blend = scipy.sparse.vstack([blend, (blend[ends[:, 0]] + blend[ends[:, 1]]) / 2], format="csr")
    used, faces = np.unique(faces, return_inverse=True)
    return blend[used], faces.reshape(-1, 3).astype(np.int32)


_CHANCES = {
    **{"jawOpen": 0.5, "mouthSmile": 0.35, "mouthFrown": 0.1, "mouthPucker": 0.15, "mouthFunnel": 0.1},
    **{"mouthStretch": 0.08, "mouthUpperUp": 0.1, "mouthLowerDown": 0.1, "mouthLeft": 0.06, "mouthRight": 0.06},
    **{"jawLeft": 0.04, "jawRight": 0.04, "mouthRollLower": 0.05, "mouthRollUpper": 0.05, "noseSneer": 0.06},
    **{"browInnerUp": 0.25, "browOuterUp": 0.25, "browDown": 0.2, "eyeBlink": 0.45},
}
"""How often each shape shows in a random expression. Landmarks say too little of the others, which stay at 0."""
_ONE_SIDED = 0.25


def random_expression(rng: np.random.Generator) -> Array:
    expression = np.zeros(len(EXPRESSIONS))
    for shape, chance in _CHANCES.items():
        own = [EXPRESSIONS.index(shape)] if shape in EXPRESSIONS else pair(shape)
        count = len(own) if rng.random() < _ONE_SIDED else 1
        expression[own] = rng.random(count) * (rng.random(count) < chance)
    left, down = rng.normal(0, (0.45, 0.3)).clip(-1, 1)
    expression[pair("eyeLookOut")] = left, -left
    expression[pair("eyeLookIn")] = -left, left
    expression[pair("eyeLookDown")] = down
    expression[pair("eyeLookUp")] = -down
    return expression.clip(0)
