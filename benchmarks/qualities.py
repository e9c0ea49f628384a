"""What each quality costs and loses: runs of the image networks, the scorer's figures, and limbs' peak speeds.

Usage: qualities.py SHARED --out DIR [--qualities Q...] [--causal] [--only PREFIX...]
SHARED holds clips/, hard/ and their scorer, score.py. The first quality is the one that the others are held against.
Results that are already in DIR are used again.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from livemesh.engines.vision.detector import Detector
from livemesh.engines.vision.landmarker import Landmarker
from livemesh.scene.skeleton import KEYPOINTS, indices
from livemesh.stream import Models, Settings, capture

SETS = "clips", "hard"
LIMB_ENDS = indices(KEYPOINTS, "wrist", "ankle")
PEAK_PERCENTILE = 98
QUICK_M_S = 1.0
"""The peak speed of a limb that never reaches this is mostly noise."""


def process(clip: Path, truth: dict, models: Models, causal: bool, out: Path) -> None:
    runs = []

    def counted(network):
        call = network.__call__
        return patch.object(network, "__call__", lambda *values, **named: runs.append(1) or call(*values, **named))

    with counted(Landmarker), counted(Detector):
        motion = capture(clip / truth["media"], Settings(fov_deg=truth["vfov_deg"], causal=causal), models)
    out.mkdir(parents=True, exist_ok=True)
    (out / "runs.txt").write_text(str(len(runs)))
    motion.save(out / "motion.npz")


def peak_speeds_m_s(result: Path) -> np.ndarray:
    """Of the wrists and ankles of whoever is there longest."""
    with np.load(result / "motion.npz") as motion:
        own = motion["track_id"] == np.bincount(motion["track_id"]).argmax()
        steps_m = np.linalg.norm(np.diff(motion["keypoints3d"][own][:, LIMB_ENDS], axis=0), axis=2)
        return np.percentile(steps_m / np.diff(motion["time_s"][own])[:, None], PEAK_PERCENTILE, axis=0)


def main(options: argparse.Namespace) -> None:
    for quality in options.qualities:
        models = Models(quality=quality)
        for name in SETS:
            runs, ratios = 0, []
            for truth_path in sorted((options.shared / name).glob("*/truth.json")):
                clip, truth = truth_path.parent, json.loads(truth_path.read_text())
                if not (truth["fps"] and truth["arrays"] and clip.name.startswith(tuple(options.only))):
                    continue
                result, reference = (options.out / each / name / clip.name for each in (quality, options.qualities[0]))
                if not (result / "motion.npz").exists():
                    process(clip, truth, models, options.causal, result)
                runs += int((result / "runs.txt").read_text())
                if truth["people"] == 1:
                    peaks_m_s = peak_speeds_m_s(reference)
                    ratios.extend((peak_speeds_m_s(result) / peaks_m_s)[peaks_m_s > QUICK_M_S])
            if runs:
                peak = f"{np.mean(ratios):.3f}" if ratios else "-"
                print(f"\n{quality}, {name}/: {runs} network runs; peak speeds {peak} of the first's", flush=True)
                score = options.shared / "score.py", options.shared / name, options.out / quality / name
                subprocess.run([sys.executable, *score], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--qualities", nargs="+", default=["full", "balanced", "fast"])
    parser.add_argument("--causal", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""])
    main(parser.parse_args())
