"""Skin, hair, clothes and light for rendered people: enough for the landmark network to take them for real ones."""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, unit
from ...scene.body import BodyModel
from ...scene.raster import vertex_normals
from ...scene.skeleton import KEYPOINTS

_SKIN = np.array([[245, 210, 190], [225, 175, 145], [195, 145, 110], [140, 95, 70], [85, 58, 45]])
_HAIR = np.array([[20, 18, 18], [40, 28, 22], [85, 58, 38], [175, 140, 90], [160, 160, 160]])

_HAIR_CHANCE = 0.93
_SHIRT_CHANCE = 0.94
_SHOES_CHANCE = 0.85
_PATTERN_CHANCE = 0.3


class Outfit(NamedTuple):
    padding_m: Array
    """(vertices, 3) the thickness of clothes and hair, as offsets to the body at rest."""
    albedo: Array
    """(vertices, 3) RGB."""


class Wardrobe:
    def __init__(self, body: BodyModel) -> None:
        self._rest = body.template
        self._normals = vertex_normals(body.template.astype(float), body.faces)
        self._at = dict(zip(KEYPOINTS, body.keypoint_regressor @ body.template, strict=True))

    def outfit(self, rng: np.random.Generator) -> Outfit:
        x = abs(self._rest[:, 0])
        y = self._rest[:, 1]
        z = self._rest[:, 2]
        nose, eye, ear, shoulder, wrist, ankle = (
            self._at[name] for name in ("nose", "left_eye", "left_ear", "left_shoulder", "left_wrist", "left_ankle")
        )
        skin = _between(_SKIN, rng) * rng.normal(1, 0.03, 3)
        albedo = np.tile(skin, (len(x), 1))
        padding_m = np.zeros(len(x))

        def cover(part: Array, colours: Array, thickness_m: float = 0.0) -> None:
            albedo[part] = np.broadcast_to(colours, albedo.shape)[part]
            padding_m[part] = thickness_m * (1 + 0.4 * self._waves(25, rng)[part]) if thickness_m else 0

        def spot(centre: Array, *radii_m: float) -> Array:
            return np.asarray((((np.column_stack([x, y, z]) - centre) / radii_m) ** 2).sum(1) < 1)

        hair = _between(_HAIR, rng)
        cover(spot(eye, 0.012, 0.005, 0.015), np.full(3, 190))
        cover(spot(eye, 0.007, 0.007, 0.02), _HAIR[1])
        cover(spot(eye + np.array([0.003, 0.02, 0.005]), 0.024, 0.006, 0.03), 0.7 * hair + 0.2 * skin)
        cover(spot(nose * (0, 1, 1) - (0, 0.035, 0.015), 0.025, 0.009, 0.03), skin * (0.8, 0.58, 0.58))
        if rng.random() < _HAIR_CHANCE:
            behind = (z < ear[2] - 0.015) & (y > ear[1] - rng.uniform(0.04, 0.16)) & (x < 0.1)
            crown = y > eye[1] + rng.uniform(0.035, 0.065) - 0.5 * (eye[2] - z)
            cover(behind | (crown & (y > ear[1] + 0.02)), hair, rng.uniform(0.004, 0.022))

        hem_y = rng.choice([ankle[1] + 0.03, rng.uniform(-0.55, -0.15)], p=[0.6, 0.4])
        cover((y < 0.08) & (y > hem_y), self._cloth(rng), rng.uniform(0.002, 0.022))
        if rng.random() < _SHIRT_CHANCE:
            cuff_x = rng.choice([0.16, rng.uniform(0.26, 0.4), wrist[0] - 0.02], p=[0.15, 0.45, 0.4])
            neck = (y > shoulder[1] + 0.09 - 0.6 * z.clip(0)) & (x < 0.08)
            top = (y > rng.uniform(-0.1, 0.08)) & (y < shoulder[1] + 0.13) & (x < cuff_x) & ~neck
            cover(top, self._cloth(rng), rng.uniform(0.002, 0.02))
        if rng.random() < _SHOES_CHANCE:
            cover(y < ankle[1] + rng.uniform(-0.01, 0.06), self._cloth(rng), rng.uniform(0.006, 0.014))
        return Outfit((padding_m[:, None] * self._normals).astype(np.float32), albedo)

    def _cloth(self, rng: np.random.Generator) -> Array:
        first, second = rng.beta(0.8, 1.3, (2, 1)) * 235 + 10 + rng.normal(size=(2, 3)) * rng.uniform(0, 50)
        pattern = self._waves(rng.uniform(10, 70), rng) > (
            rng.uniform(0, 1) if rng.random() < _PATTERN_CHANCE else np.inf
        )
        folds = 1 + rng.uniform(0.02, 0.15) * self._waves(60, rng)
        return np.asarray(np.where(pattern[:, None], second, first).clip(5, 250) * folds[:, None])

    def _waves(self, rad_per_m: float, rng: np.random.Generator) -> Array:
        """Smooth noise over the body, of deviation about 0.7."""
        phases = self._rest @ rng.normal(0, rad_per_m, (3, 6)).astype(np.float32) + rng.uniform(0, 7, 6)
        return np.asarray(np.sin(phases.astype(np.float32)).sum(1) / np.sqrt(6))


def lit(albedo: Array, normals_camera: Array, rng: np.random.Generator) -> Array:
    """Vertex colours under two random lamps, mostly above and on the camera's side, and some ambient light."""
    lamps = unit(rng.normal((0, -0.7, -0.7), 0.7, (2, 3)))
    light = rng.uniform(0.25, 0.6) + (normals_camera @ lamps.T).clip(0) @ rng.uniform(0.15, 0.55, 2)
    return np.asarray(albedo * light[:, None] * rng.normal(1, 0.04, 3))


def _between(colours: Array, rng: np.random.Generator) -> Array:
    first = rng.integers(len(colours) - 1)
    share = rng.random()
    return np.asarray(colours[first] * (1 - share) + colours[first + 1] * share)
