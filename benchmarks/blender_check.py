"""Import a result's GLB and BVH into Blender, and compare their joints with ours.

Usage: blender_check.py RESULT --out DIR [--blender PROGRAM]
It fails if a joint is off by more than 2 mm or the length is wrong.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from livemesh.exports import export
from livemesh.exports.clip import Clip
from livemesh.exports.humanoid import mixamo_names
from livemesh.scene.body import pose_joints
from livemesh.scene.results.rows import posed
from livemesh.stream import Motion, load

MAX_ERROR_MM = 2.0


def joints_z_up(motion: Motion, clip: Clip, row: np.ndarray) -> np.ndarray:
    state = (part[0].astype(float) for part in posed(row))
    joints = pose_joints(*state, motion.body.rest_joints.astype(float), motion.body.parents)[1]
    T = clip.T_upright_camera[row["frame"][0]]
    return (joints @ T[:3, :3].T + T[:3, 3])[:, [0, 2, 1]] * (1, -1, 1)


def run_blender(program: str, job: dict) -> None:
    (path := Path(job["folder"], "job.json")).write_text(json.dumps(job))
    script = Path(__file__).with_name("blender_import.py")
    command = [program, "--background", "--factory-startup", "--python-exit-code", "1", "--python", script, "--", path]
    if (run := subprocess.run(command, capture_output=True, text=True)).returncode:
        sys.exit(run.stdout + run.stderr)


def main(options: argparse.Namespace) -> bool:
    motion, out = load(options.result), options.out.resolve()
    clip = Clip(motion)
    export(motion, out, "glb,bvh", overwrite=True)
    frames = np.unique(np.linspace(0, len(motion) - 1, 40).astype(int))
    job = {
        "task": "check",
        "folder": str(out),
        "fps": clip.rate_hz,
        "times_s": (clip.times_s[frames] - clip.times_s[0]).tolist(),
        "bones": mixamo_names(motion.body),
    }
    run_blender(options.blender, job)

    is_right, duration_s = True, np.ptp(clip.times_s)
    for kind, found in json.loads((out / "blender.json").read_text()).items():
        errors_mm, wrongly_shown = [], 0
        for name, positions in found["joints"].items():
            for frame, joints in zip(frames, np.array(positions), strict=True):
                row = motion.rows[(motion.rows["frame"] == frame) & (motion.rows["track_id"] == int(name[7:]))]
                if len(row):
                    errors_mm.append(1000 * np.linalg.norm(joints - joints_z_up(motion, clip, row), axis=1).max())
                elif kind == "glb":
                    wrongly_shown += np.ptp(joints) > 1e-3
        print(
            f"{kind}: joints within {max(errors_mm):.3f} mm; lasts {found['duration_s']:.3f} of {duration_s:.3f} s; "
            f"{len(found['joints'])} of {len(clip.tracks)} people; shown {wrongly_shown} times while absent"
        )
        is_right &= max(errors_mm) <= MAX_ERROR_MM and abs(found["duration_s"] - duration_s) < 0.5 / clip.rate_hz
        is_right &= len(found["joints"]) == len(clip.tracks) and not wrongly_shown
    return is_right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--blender", default="blender")
    sys.exit(not main(parser.parse_args()))
