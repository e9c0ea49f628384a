"""The knee angle that `--export csv` gives on the marker clips, and each format's time and memory for a long result.

Usage: exports.py SHARED [--fps FPS]
The long result is ten minutes of two people, the first clip's repeated. Each format is timed as a whole command.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from livemesh.exports import export
from livemesh.exports.anatomy import bend_rad
from livemesh.exports.registry import USUAL
from livemesh.scene.camera_track import CameraTrack
from livemesh.scene.skeleton import KEYPOINTS, SIDES, indices
from livemesh.stream import Models, Motion, Settings, capture

MARKER_CLIPS = ("lab_squat", "lab_walk")
LONG_S = 600
_PEAK_KB = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); print(resource.getrusage(-1)[2])"
)
"""Run as a small parent, since a child's peak memory starts from that of the process that made it."""


def knee_errors_deg(clip: Path, motion: Motion, folder: Path) -> np.ndarray:
    export(motion, folder, "csv", person=int(np.bincount(motion.rows["track_id"]).argmax()))
    table = np.genfromtxt(folder / "angles.csv", delimiter=",", names=True)
    truth = np.load(clip / "truth.npz")["joints3d"][table["frame"].astype(int), 0]
    true_deg = np.degrees(bend_rad(*(truth[:, indices(KEYPOINTS, joint)] for joint in ("hip", "knee", "ankle"))))
    return np.column_stack([table[f"{side}_knee_flexion_deg"] for side in SIDES]) - true_deg


def lengthened(motion: Motion, fps: float) -> Motion:
    frames = np.arange(round(LONG_S * fps))
    rows = np.resize(motion.rows, len(frames)).repeat(2)
    rows["frame"], rows["time_s"] = frames.repeat(2), frames.repeat(2) / fps
    rows["track_id"] = np.tile([0, 1], len(frames))
    rows["transl"][1::2, 0] += 1
    return replace(
        motion, rows=rows, cameras=CameraTrack.fixed(motion.shots[:1], np.zeros(len(frames), np.int32), frames / fps)
    )


def main(options: argparse.Namespace, folder: Path) -> None:
    models, motions = Models(), []
    for clip in (options.shared / "clips" / name for name in MARKER_CLIPS):
        truth = json.loads((clip / "truth.json").read_text())
        motions.append(capture(clip / truth["media"], Settings(fov_deg=truth["vfov_deg"]), models))
        errors = knee_errors_deg(clip, motions[-1], folder / clip.name)
        print(f"{clip.name}: knee angle {np.nanmean(errors**2) ** 0.5:.1f} degrees RMS, bias {np.nanmean(errors):+.1f}")
    lengthened(motions[0], options.fps).save(folder / "motion.npz")
    for name in USUAL:
        command = [
            Path(sys.executable).with_name("livemesh"),
            "export",
            folder,
            "--export",
            name,
            "--out",
            folder / name,
        ]
        start_s = time.perf_counter()
        peak_kb = int(subprocess.check_output([sys.executable, "-c", _PEAK_KB, *command]).split()[-1])
        seconds, size = time.perf_counter() - start_s, sum(path.stat().st_size for path in (folder / name).iterdir())
        print(
            f"{name:8}{seconds:5.1f} s{peak_kb * 1024 / 1e6:6.0f} MB of memory{size / 1e6:7.1f} MB of files", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--fps", type=float, default=30)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
