"""Body shape on rendered people; gravity, feet, scale and smoothing on the clips with truth.

Usage: build_and_motion.py SHARED    SHARED holds clips/, score.py, mocap/ and fov/.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from rendered import rendered_clips

from livemesh.scene.results.rows import posed
from livemesh.stream import Models, Motion, Settings, capture
from livemesh.stream.parts import silhouette
from livemesh.stream.session import Session
from livemesh.trackers.body.supports import body_points

MARKER_HEIGHTS_M = {"lab_squat": 1.70, "lab_walk": 1.62}
PLANTED_M_S = 0.15
"""A foot counts as planted while its true ankle is slower than this."""


def rest_error_mm(body, betas, true_betas) -> float:
    """Between meshes at rest, after the best shift and scale, since no picture shows size."""
    ours, true = body.rest_vertices(betas), body.rest_vertices(np.append(true_betas, 0))
    ours, true = ours - ours.mean(0), true - true.mean(0)
    ours, true = ours[body.even_vertices], true[body.even_vertices]
    return 1e3 * np.linalg.norm(ours * (ours * true).sum() / (ours**2).sum() - true, axis=1).mean()


def shape(shared: Path, models: Models) -> None:
    errors = []
    for clip in rendered_clips(shared, 24, 2.2):
        settings, pair = Settings(fov_deg=clip.camera.vfov_deg, max_people=1), []
        for ages_s in ((), silhouette.AGES_S):
            with patch.object(silhouette, "AGES_S", ages_s):
                rows = Session(clip, settings, models).motion().rows
            pair += [rest_error_mm(models.engine.body, betas, clip.betas[0]) for betas in rows["betas"][-1:]]
        errors += [pair] if pair else []
    joints_mm, silhouettes_mm = np.mean(errors, 0)
    print(f"{len(errors)} people at rest: {joints_mm:.1f} mm off from joints, {silhouettes_mm:.1f} with silhouettes")


class Clip:
    def __init__(self, shared: Path, name: str, models: Models) -> None:
        self.folder, self.models = shared / "clips" / name, models
        self.meta, self.truth = (
            json.loads((self.folder / "truth.json").read_text()),
            dict(np.load(self.folder / "truth.npz")),
        )
        self.scorer = runpy.run_path(shared / "score.py")

    def run(self, **choices) -> tuple[Motion, dict[str, float]]:
        motion = capture(self.folder / self.meta["media"], Settings(**choices), self.models)
        with tempfile.TemporaryDirectory() as scratch:
            motion.save(Path(scratch, "motion.npz"))
            return motion, self.scorer["score_clip"](self.folder, Path(scratch, "motion.npz"))

    def up_error_deg(self, motion: Motion) -> float:
        true_up = np.array(self.meta["R"])[:, 1 if self.folder.name in MARKER_HEIGHTS_M else 2]
        return np.degrees(np.arccos(abs(true_up @ motion.shots[0].T_world_camera[1, :3])))

    def speeds(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.gradient(points, axis=0), axis=-1) * self.meta["fps"]


def marker(clip: Clip) -> None:
    true, (motion, scores) = clip.truth["joints3d"][:, 0], clip.run()
    world, rows = motion.shots[0].T_world_camera, motion.rows
    feet = (
        motion.body.points(body_points(motion.body), *posed(rows))[:, [0, 2, 1, 3]] @ world[:3, :3].T + world[:3, 3]
    ).reshape(-1, 2, 2, 3)
    planted, lower = clip.speeds(true[:, 15:]) < PLANTED_M_S, feet[..., 1].argmin(2)[..., None]
    speed, height = (np.take_along_axis(a, lower, 2)[..., 0][planted] for a in (clip.speeds(feet), abs(feet[..., 1])))
    peak = clip.speeds(rows["keypoints3d"][:, 15:]).max() / np.nanmax(clip.speeds(true[:, 15:]))
    _, sized = clip.run(fov_deg=clip.meta["vfov_deg"], height_m=MARKER_HEIGHTS_M[clip.folder.name])
    print(f"\n{clip.folder.name}: up {clip.up_error_deg(motion):.1f} deg; peak ankle speed {peak:.2f} of the truth's")
    print(f"  planted: median {100 * np.median(speed):.1f} cm/s, at most {100 * height.max():.1f} cm off the floor")
    print(f"  root_pct {scores['root_pct']:.1f}; with the true lens and height {sized['root_pct']:.1f}")

    (raw, raw_scores), (causal, causal_scores) = clip.run(smoothing=0), clip.run(causal=True)
    _, causal_raw_scores = clip.run(causal=True, smoothing=0)
    for title, each in (
        ("file", scores),
        ("unsmoothed", raw_scores),
        ("causal", causal_scores),
        ("causal, unsmoothed", causal_raw_scores),
    ):
        print(f"  {title}: accel {each['accel']:.1f}, mpjpe {each['mpjpe']:.1f}")
    # The delay that best explains how the causal keypoints differ from the unsmoothed ones, in the picture.
    velocity = np.gradient(rows["keypoints2d"], axis=0) * clip.meta["fps"]
    behind = raw.rows["keypoints2d"] - causal.rows["keypoints2d"]
    print(f"  causal lag {1e3 * (behind * velocity).sum() / (velocity**2).sum():.0f} ms")


def main(shared: Path) -> None:
    models = Models()
    for name in MARKER_HEIGHTS_M:
        marker(Clip(shared, name, models))
    for name in ("balance_cam1", "balance_cam2", "balance_cam3", "balance_cam4", "campus_overhead"):
        clip = Clip(shared, name, models)
        print(f"{name}: up {clip.up_error_deg(clip.run()[0]):.1f} deg")
    shape(shared, models)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
