"""Pictures of known lens and tilt, cut from level panoramas, with rendered people standing in some."""

import csv
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ...scene.arrays import Array, Image
from ...scene.camera import Camera, focal_length_px
from ...scene.errors import LivemeshError
from ...scene.raster import Mesh, draw_meshes, vertex_normals
from ..body.bake import adult_body
from .draws import Draws
from .mocap import Mocap, X, Y, Z, turn
from .wardrobe import Wardrobe, lit

_ASPECTS = (16 / 9, 16 / 9, 4 / 3, 4 / 3, 3 / 2, 1, 3 / 4, 9 / 16)

_POSES = 2000
_GESTURE_CHANCE = 0.2
_OUTFITS = 100
_USUAL_FOV_DEG = 43
"""The field of view across the short side, about which lenses are drawn."""
_PEOPLE_CHANCE = 0.4


class PanoramaView(NamedTuple):
    image: Image
    camera: Camera
    up_camera: Array


class Panoramas:
    def __init__(self, folder: Path, split: str, mocap: Mocap | None = None) -> None:
        """`folder` has a labels.tsv with `file`, `kind` and `split`. Without `mocap` there are no people."""
        if not (folder / "labels.tsv").is_file():
            raise LivemeshError(f"{folder} has no labels.tsv, so it is not a folder of panoramas")
        with (folder / "labels.tsv").open(encoding="utf-8-sig", newline="") as labels:
            rows = list(csv.DictReader(labels, delimiter="\t", quoting=csv.QUOTE_NONE))
        paths = [folder / row["file"] for row in rows if row["kind"] == "panorama" and row["split"] == split]
        self._pictures: list[Array] = [np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) for path in paths]
        self._people = None
        if mocap:
            rng = np.random.default_rng(0)
            wardrobe = Wardrobe(adult_body())
            stills = Draws(np.zeros((_POSES, 1)), rng)
            poses = mocap.dressed(mocap.draw(_POSES, rng)[:, None], np.full(_POSES, _GESTURE_CHANCE), stills)
            self._people = poses, [wardrobe.outfit(rng) for _ in range(_OUTFITS)]

    def view(self, long_side_px: int, rng: np.random.Generator) -> PanoramaView:
        """A perspective picture from a random panorama, with a random lens and tilt."""
        aspect = rng.choice(_ASPECTS)
        width, height = (np.array([aspect, 1]) * long_side_px / max(aspect, 1)).astype(int)
        focal_px = focal_length_px(_USUAL_FOV_DEG, min(width, height)) * np.exp(
            np.clip(rng.normal(0.05, 0.4), -0.65, 1.1)
        )
        camera = Camera.from_focal(focal_px, (width, height))
        pitch, roll = rng.normal((0.06, 0), (rng.choice([0.08, 0.25]), rng.choice([0.015, 0.06])))
        R_camera_level = turn(Z, np.array(roll)) @ turn(X, np.array(pitch))
        picture = self._pictures[rng.integers(len(self._pictures))]

        # Sampled twice as finely, then averaged, against aliasing.
        u, v = (
            ((np.arange(2 * n, dtype=np.float32) + 0.5 - int(n)) / np.float32(2 * focal_px)) for n in (width, height)
        )
        x, y, z = (a * u + (b * v + c)[:, None] for a, b, c in R_camera_level.T.astype(np.float32))
        columns = (np.arctan2(x, z) * rng.choice([-0.5, 0.5]).item() / np.pi + rng.random()) * picture.shape[1]
        rows = (np.arctan2(y, np.sqrt(x * x + z * z)) / np.pi + 0.5) * picture.shape[0] - 0.5
        sampled = cv2.remap(picture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        image: Array = cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA)
        if self._people and rng.random() < _PEOPLE_CHANCE:
            draw_meshes(
                image, camera, [self._person(camera, R_camera_level, rng) for _ in range(rng.choice([1, 1, 2]))]
            )
        return PanoramaView(image, camera, R_camera_level @ -Y)

    def _person(self, camera: Camera, R_camera_level: Array, rng: np.random.Generator) -> Mesh:
        assert self._people
        body = adult_body()
        poses, outfits = self._people
        rotations = poses[rng.integers(len(poses))].copy()
        outfit = outfits[rng.integers(len(outfits))]
        rotations[0] = turn(X, np.array(np.pi)) @ turn(Y, np.array(rng.uniform(0, 7))) @ rotations[0]
        betas = rng.normal(size=body.beta_count)
        vertices = body.skin(body.rest_vertices(betas) + outfit.padding_m, rotations, betas, np.zeros(3))
        depth_m = camera.K[1, 1] / camera.size_px[1] * np.exp(rng.uniform(0, 2.2))
        aside_m = rng.uniform(-0.4, 0.4) * depth_m * camera.size_px[0] / camera.K[0, 0]
        vertices = (
            vertices + np.array([aside_m, rng.uniform(1.1, 1.7) - vertices[:, 1].max(), depth_m])
        ) @ R_camera_level.T
        return Mesh(vertices, body.faces, lit(outfit.albedo, vertex_normals(vertices, body.faces), rng))
