"""Clips of rendered people whose motion and shape are known, from the motion capture's held-out subjects."""

import csv
from pathlib import Path

import cv2
import numpy as np

from livemesh.scene.camera import Camera
from livemesh.scene.raster import Mesh, draw_meshes, vertex_normals
from livemesh.scene.rotations import columns_to_matrix, rotvec_to_matrix
from livemesh.stream.sources.files import Frame
from livemesh.training.body.bake import adult_body
from livemesh.training.data.mocap import X, Y, retargeted, turn
from livemesh.training.data.panoramas import Panoramas
from livemesh.training.data.poses.shins import with_true_shins
from livemesh.training.data.wardrobe import Wardrobe, lit


class RenderedClip:
    """A source, with the truth for each frame in `rotations`, `betas` and `transl`."""

    name, damage, live = "rendered", "", False

    def __init__(self, capture: Path, backgrounds: Panoramas, seconds: float, rate_hz: int, seed: int) -> None:
        self.body, rng = adult_body(), np.random.default_rng(seed)
        with np.load(capture) as clip:
            start = rng.integers(len(clip["rotvec"]) - int(30 * seconds))
            rotations = rotvec_to_matrix(retargeted(with_true_shins(clip["rotvec"])[start:][: int(30 * seconds)]))
            places = clip["root_pos"][start:][: len(rotations)]
        self.frame_count, self.rate_hz, self.seed = round(seconds * rate_hz), rate_hz, seed
        rotations, places = (self._resampled(values) for values in (rotations, places))
        self.rotations = columns_to_matrix(rotations[..., 0], rotations[..., 1])
        self.betas = np.tile(rng.normal(size=self.body.beta_count), (self.frame_count, 1))

        self.camera = Camera.from_vfov(rng.uniform(40, 55), (800, 600))
        above = rng.uniform(0, 0.25)
        R_camera_world = turn(X, np.array(np.pi + above)) @ turn(Y, np.array(rng.uniform(0, 7)))
        self.up_camera = R_camera_world[:, 1]
        self.rotations[:, 0] = R_camera_world @ self.rotations[:, 0]
        distance_m = rng.uniform(2.9, 4) + 0.7 * np.ptp(places, axis=0).max()
        self.transl = (places - places.mean(0)) @ R_camera_world.T + (0, 0, distance_m)
        self.background, self.outfit = (
            cv2.resize(backgrounds.view(400, rng).image, (800, 600)),
            Wardrobe(self.body).outfit(rng),
        )

    def _resampled(self, values: np.ndarray) -> np.ndarray:
        rows = values.reshape(len(values), -1)
        resized = cv2.resize(rows, (rows.shape[1], self.frame_count), interpolation=cv2.INTER_CUBIC)
        return resized.reshape(-1, *values.shape[1:]).astype(float)

    def frames(self):
        rest = self.body.rest_vertices(self.betas[0]) + self.outfit.padding_m
        noise = np.random.default_rng(self.seed).integers(0, 6, (608, 808, 3), np.uint8)
        for n, state in enumerate(zip(self.rotations, self.betas, self.transl, strict=True)):
            vertices, image = self.body.skin(rest, *state), self.background.copy()
            colours = lit(
                self.outfit.albedo, vertex_normals(vertices, self.body.faces), np.random.default_rng(self.seed)
            )
            draw_meshes(image, self.camera, [Mesh(vertices, self.body.faces, colours)])
            yield Frame(n, n / self.rate_hz, cv2.add(image, noise[n % 8 :, n % 7 :][:600, :800]))


def rendered_clips(shared: Path, count: int, seconds: float, first_seed: int = 0):
    """At 30 and 60 frames a second in turn."""
    with (shared / "mocap/index.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE))
    files = [row["file"] for row in rows if row["split"] == "val" and int(row["frames"]) > 30 * seconds + 1]
    backgrounds = Panoramas(shared / "fov", "val")
    for seed in range(first_seed, first_seed + count):
        capture = shared / "mocap" / np.random.default_rng(seed).choice(files)
        yield RenderedClip(capture, backgrounds, seconds, (30, 60)[seed % 2], seed)
