"""World-frame error on rendered clips in which a handheld camera follows, circles or backs away from a walker.

Usage: travelling.py SHARED --out DIR [--causal] [--seeds N]    SHARED holds mocap/, fov/ and world.py.
The clips and what the networks saw in them are kept in DIR. The lens is estimated, and the walker's height is given.
"""

import argparse
import csv
import runpy
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from livemesh.scene.camera import Camera
from livemesh.scene.raster import Mesh, draw_meshes, vertex_normals
from livemesh.scene.results.rows import height_m
from livemesh.scene.rotations import nearest_rotation, rotvec_to_matrix
from livemesh.stream import Models, Settings
from livemesh.stream.session import Session
from livemesh.stream.sources.files import Frame
from livemesh.trackers.body.supports import SOLES, body_points
from livemesh.training.body.bake import adult_body
from livemesh.training.data.mocap import retargeted
from livemesh.training.data.wardrobe import Wardrobe, lit

FRAMES = 330
RATE_HZ = 30
SIZE_PX = 960, 540
TEXELS_PER_M = 64
GROUND_M = 22
"""The ground is textured this far from the camera. Beyond is a panorama."""
MOVES = {"follows": (150, 0), "circles": (60, 200), "backs away": (0, 0)}
"""The camera's first bearing from the walker's heading, and its change over the clip, in degrees."""


def listed(table: Path) -> list[dict[str, str]]:
    with table.open() as rows:
        return [row for row in csv.DictReader(rows, delimiter="\t", quoting=csv.QUOTE_NONE) if row["split"] == "val"]


class Walk:
    """A source, with the truth in `keypoints_world` and `T_world_camera`."""

    name, damage, live, frame_count = "walk", "", False, FRAMES

    def __init__(self, shared: Path, move: str, seed: int) -> None:
        self.identity = move, seed
        self.body = adult_body()
        self.rng = rng = np.random.default_rng([seed, len(move)])
        self.betas = rng.normal(size=self.body.beta_count)
        self.height_m = height_m(self.body, self.betas)
        self.camera = Camera.from_vfov(rng.uniform(38, 50), SIZE_PX)
        walks = [row for row in listed(shared / "mocap/index.tsv") if row["description"] == "walk"]
        self._walk(shared / "mocap" / rng.choice([row["file"] for row in walks if int(row["frames"]) > 100]))
        self._film(*np.radians(MOVES[move]))
        skies = [row["file"] for row in listed(shared / "fov/labels.tsv") if row["kind"] == "panorama"]
        self.sky = shared / "fov" / rng.choice(skies)

    def _walk(self, capture: Path) -> None:
        """One captured stride, over and over, along a gentle curve. The lower foot stays where it is."""
        with np.load(capture) as clip:
            poses = rotvec_to_matrix(retargeted(clip["rotvec"].astype(float)))[20:]
            east, _, north = clip["root_pos"][-1] - clip["root_pos"][0]
        period = 28 + np.argmin([((poses[n] - poses[0]) ** 2).sum() for n in range(28, 50)])
        stride = nearest_rotation(
            poses[:period] + np.multiply.outer(np.arange(period) / period, poses[0] - poses[period])
        )
        self.rotations = stride[np.arange(FRAMES) % period]
        self.headings = np.linspace(0, self.rng.uniform(-0.6, 0.6), FRAMES)
        turns = rotvec_to_matrix(np.outer(self.headings - np.arctan2(east, north), (0, 1, 0)))
        self.rotations[:, 0] = turns @ self.rotations[:, 0]
        betas = np.tile(self.betas, (FRAMES, 1))
        feet = self.body.points(body_points(self.body), self.rotations, betas, np.zeros((FRAMES, 3)))[:, SOLES]
        steps = -np.diff(feet, axis=0)
        ahead = np.column_stack([np.sin(self.headings), 0 * self.headings, np.cos(self.headings)])[1:, None]
        standing = ((steps * ahead).sum(2) - 0.3 * feet[1:, :, 1]).argmax(1)
        self.transl = np.cumsum(np.vstack([np.zeros(3), steps[np.arange(FRAMES - 1), standing]]), 0)
        self.transl[:, 1] = -feet[..., 1].min(1)
        self.transl = gaussian_filter1d(self.transl, 0.8, axis=0, mode="nearest")
        self.keypoints_world = self.body.points(self.body.keypoints, self.rotations, betas, self.transl)

    def _film(self, bearing_rad: float, sweep_rad: float) -> None:
        def wobble(period_s: float, sd: float) -> np.ndarray:
            noise = gaussian_filter1d(self.rng.normal(size=(FRAMES, 3)), period_s * RATE_HZ / 6, axis=0, mode="wrap")
            return sd * (noise - noise.mean(0)) / noise.std(0)

        aim = gaussian_filter1d(self.transl, 8, axis=0, mode="nearest")
        bearings = self.headings + bearing_rad + np.linspace(0, sweep_rad, FRAMES)
        around = np.column_stack([np.sin(bearings), 0 * bearings, np.cos(bearings)])
        centres = aim + self.rng.uniform(3.6, 4.6) * around + (0, 0.55, 0) + wobble(4, 0.08) + wobble(0.6, 0.012)
        forward = (aim - centres) / np.linalg.norm(aim - centres, axis=1, keepdims=True)
        right = np.cross(forward, (0, 1, 0)) / np.hypot(forward[:, :1], forward[:, 2:])
        shake = Rotation.from_rotvec(wobble(3, 0.02) + wobble(0.4, 0.004)).as_matrix()
        self.T_world_camera = np.tile(np.eye(4), (FRAMES, 1, 1))
        self.T_world_camera[:, :3, :3] = np.stack([right, np.cross(forward, right), forward], 2) @ shake
        self.T_world_camera[:, :3, 3] = centres

    def frames(self):
        rng = np.random.default_rng(self.identity[1])
        sky = cv2.imread(str(self.sky), cv2.IMREAD_COLOR_RGB)
        grains = (
            cv2.resize(rng.normal(size=(n, n)), (2048, 2048), interpolation=cv2.INTER_CUBIC) for n in (24, 96, 320)
        )
        ground = (rng.uniform(90, 140, 3) + 13 * sum(grains)[..., None]).clip(0, 255).astype(np.uint8)
        outfit = Wardrobe(self.body).outfit(rng)
        rest = self.body.rest_vertices(self.betas) + outfit.padding_m
        rays = self.camera.rays(np.dstack(np.meshgrid(*(np.arange(side) + 0.5 for side in SIZE_PX)))).astype(np.float32)
        noise = rng.integers(0, 5, (SIZE_PX[1] + 8, SIZE_PX[0] + 8, 3), np.uint8)
        for n, T in enumerate(self.T_world_camera):
            x, y, z = cv2.split(cv2.transform(rays, T[:3, :3]))
            level, bearing = cv2.cartToPolar(x, z)
            sky_xy = bearing / (2 * np.pi) * sky.shape[1], (0.5 - np.arctan2(y, level) / np.pi) * sky.shape[0]
            image = cv2.remap(sky, *sky_xy, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
            reach = np.float32(T[1, 3]) / np.maximum(-y, 1e-3)
            texels = [(reach * along + np.float32(at)) * TEXELS_PER_M for along, at in ((x, T[0, 3]), (z, T[2, 3]))]
            cover = (4 - 4 * reach * level / GROUND_M).clip(0, 1)
            image = cv2.blendLinear(
                cv2.remap(ground, *texels, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT), image, cover, 1 - cover
            )
            vertices = (self.body.skin(rest, self.rotations[n], self.betas, self.transl[n]) - T[:3, 3]) @ T[:3, :3]
            colours = lit(outfit.albedo, vertex_normals(vertices, self.body.faces), np.random.default_rng(0))
            draw_meshes(image, self.camera, [Mesh(vertices, self.body.faces, colours)])
            yield Frame(n, n / RATE_HZ, cv2.add(image, noise[n % 8 :, n % 7 :][: SIZE_PX[1], : SIZE_PX[0]]))


def scores(walk: Walk, motion, aligned_error) -> dict[str, float]:
    """`world` is WA-MPJPE over 100 frames at a time. `end` is how far the path's end is from the truth, as a share of
    its length, once the first frame's camera is lined up with the true one; nothing is scaled."""
    rows = motion.rows[motion.rows["track_id"] == np.bincount(motion.rows["track_id"]).argmax()]
    T = motion.frame_T_world_camera[rows["frame"]]
    true_T = walk.T_world_camera[rows["frame"]]
    ours = (rows["keypoints3d"] @ T[:, :3, :3].mT + T[:, None, :3, 3])[:, 5:]
    true = walk.keypoints_world[rows["frame"], 5:]
    pieces = np.array_split(np.arange(len(rows)), round(len(rows) / 100))
    path, true_path = (points[:, 6:8].mean(1) for points in (ours, true))
    walked = true_T[0, :3, :3] @ T[0, :3, :3].T @ (path[-1] - path[0])
    length_m = np.linalg.norm(np.diff(true_path[::15], axis=0), axis=1).sum()
    return {
        "world, mm": 1e3 * np.mean([aligned_error(ours[p].reshape(-1, 3), true[p].reshape(-1, 3)) for p in pieces]),
        "end, %": 100 * np.linalg.norm(walked - true_path[-1] + true_path[0]) / length_m,
        "up, deg": np.degrees(np.arccos((T[:, 1, :3] * true_T[:, 1, :3]).sum(1).clip(max=1))).mean(),
        "height, cm": 100 * abs(path - true_path)[:, 1].mean(),
        "fov, deg": motion.shots[-1].camera.vfov_deg - walk.camera.vfov_deg,
        "found, %": 100 * len(rows) / FRAMES,
    }


def main(options: argparse.Namespace) -> None:
    sys.path.append(str(options.shared))
    aligned_error = runpy.run_path(options.shared / "world.py")["aligned_error"]
    models = Models()
    table = {}
    for move in MOVES:
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            walk = Walk(options.shared, move, seed)
            fov_deg = walk.camera.vfov_deg if options.true_lens else None
            settings = Settings(height_m=walk.height_m, fov_deg=fov_deg, causal=options.causal, max_people=1)
            session, kept = Session(walk, settings, models), options.out / f"{move} {seed} {options.causal}"
            if not session.can_continue(kept):
                shutil.rmtree(kept, ignore_errors=True)
            motion = session.motion(folder=kept)
            table[f"{move} {seed}"] = scores(walk, motion, aligned_error)
    table["mean"] = {name: np.mean([abs(row[name]) for row in table.values()]) for name in table[f"{move} {seed}"]}
    print(f"{'':14}" + "".join(f"{name:>12}" for name in table["mean"]))
    for title, row in table.items():
        print(f"{title:14}" + "".join(f"{value:12.1f}" for value in row.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--causal", action="store_true")
    parser.add_argument("--true-lens", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=100, help="constants were chosen on seeds under 100")
    main(parser.parse_args())
