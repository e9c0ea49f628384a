"""Measure --face: on rendered clips with known weights, on real faces against MediaPipe's `openness`, and its cost.

Usage: face.py SHARED [--sitters N]
Each rendered clip shows a head that sways and holds a new random expression every 0.4 s, with a neutral one between
some. The whole pipeline runs on it, from finding the person.
"""

import argparse
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from scipy.spatial.transform import Rotation

from livemesh.scene.body import open_body
from livemesh.scene.face.expressions import EXPRESSIONS, gaze, pair
from livemesh.scene.face.shapes import face_shapes
from livemesh.scene.region import Region
from livemesh.scene.results.rows import posed
from livemesh.scene.skeleton import BODY_JOINTS, to_global
from livemesh.stream import Models, Motion, Settings, capture
from livemesh.training.body.bake import adult_body
from livemesh.training.face.portraits import R_CAMERA_FACING, SIZE_PX, PortraitStudio, random_expression

FPS = 15
HOLD_FRAMES = 6
HOLDS = 12
SHAPES = {"blink": pair("eyeBlink"), "jaw": [EXPRESSIONS.index("jawOpen")], "smile": pair("mouthSmile")}


def rendered_clip(studio: PortraitStudio, seed: int, path: Path) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    sitter = studio.sitter(rng)
    truth = np.repeat([random_expression(rng) * bool(n % 3) for n in range(HOLDS)], HOLD_FRAMES, 0)
    sway = np.sin(np.arange(len(truth))[:, None] / FPS * (1.3, 1.7, 1.1) + rng.uniform(0, 6, 3)) * (0.15, 0.35, 0.1)
    turns = R_CAMERA_FACING @ Rotation.from_rotvec(sway).as_matrix()
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", FPS, width=SIZE_PX, height=SIZE_PX)
        for expression, turn in zip(truth, turns, strict=True):
            picture = studio.picture(sitter, expression, turn, np.random.default_rng(seed))
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        file.mux(stream.encode())
    return truth, turns


def by_frame(motion: Motion) -> np.ndarray:
    """The first person's expressions; zeros where there is nobody."""
    expression = np.zeros((len(motion), len(EXPRESSIONS)))
    expression[motion.rows["frame"][::-1]] = motion.rows["expression"][::-1]
    return expression


def on_rendered(models: Models, sitters: int) -> None:
    studio = PortraitStudio(adult_body(), face_shapes(open_body()))
    runs: dict[str, list] = {"offline": [], "causal": [], "causal, no --face": []}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(100, 100 + sitters):
            truth, turns = rendered_clip(studio, seed, path := Path(folder, f"{seed}.mp4"))
            for name, own in runs.items():
                motion = capture(path, Settings(face="no" not in name, causal="causal" in name, fov_deg=25), models)
                heads = to_global(posed(motion.rows).rotations)[:, BODY_JOINTS.index("head")]
                off_deg = np.degrees(Rotation.from_matrix(heads.mT @ turns[motion.rows["frame"]]).magnitude())
                own.append((truth, by_frame(motion), off_deg))
    for name, own in runs.items():
        truth, found, off_deg = map(np.concatenate, zip(*own, strict=True))
        errors = abs(found - truth)
        shapes = [
            f"{k} {errors[:, at].mean():.3f} ({errors[:, at][truth[:, at] > 0].mean():.3f})" for k, at in SHAPES.items()
        ]
        print(
            f"Rendered, {name}: found {len(off_deg) / len(truth):.0%}; mean error (while shown): {', '.join(shapes)};"
        )
        print(f"  gaze {abs(gaze(found) - gaze(truth)).mean():.3f}; head off by {off_deg.mean():.1f} degrees")


def on_real(models: Models, shared: Path) -> None:
    for clip in ("face_talk", "face_wink"):
        openness = np.load(shared / "wild" / clip / "reference.npz")["openness"]
        for choices in ({}, {"causal": True}, {"mirror": True}):
            motion = capture(shared / "wild" / clip / "video.mp4", Settings(face=True, **choices), models)
            found = by_frame(motion)
            opened = np.column_stack([-found[:, SHAPES["blink"]], found[:, SHAPES["jaw"]]])
            if "mirror" in choices:  # The mirror image winks with its other eye.
                opened = opened[:, [1, 0, 2]]
            known = np.isfinite(openness).all(1)
            left, right, jaw = (np.corrcoef(opened[known, n], openness[known, n])[0, 1] for n in range(3))
            wink = np.nanargmax(abs(openness[:, 0] - openness[:, 1]))
            print(
                f"{clip} {choices}: face in {(motion.rows['face_confidence'] > 0).sum()} of {len(motion)} frames; "
                f"r left {left:.2f}, right {right:.2f}, jaw {jaw:.2f}; at frame {wink} openness is "
                f"{openness[wink, :2].round(2)} and blink {-opened[wink, :2].round(2)}"
            )


def cost(models: Models, shared: Path) -> None:
    with av.open(shared / "wild/face_talk/video.mp4") as file:
        image = next(file.decode(video=0)).to_ndarray(format="rgb24")
    network = models.face_landmarker
    face = network(image, Region(270, 480, 500))
    start_s = time.process_time()
    for _ in range(200):
        face = network(image, face.region)
        models.expression(face.points_px, np.array([network.eye(image, face, side) for side in (0, 1)]))
    print(f"Observing a face (score {face.score:.2f}): {5 * (time.process_time() - start_s):.1f} ms of processor time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--sitters", type=int, default=6)
    options = parser.parse_args()
    loaded = Models()
    cost(loaded, options.shared)
    on_rendered(loaded, options.sitters)
    on_real(loaded, options.shared)
