"""Scores in the world's frame: fixed clips and their handheld versions against truth, and footage as people film it.

Usage: footage.py SHARED --out DIR [--causal]    SHARED holds clips/, wild/ and their scorers, world.py and wild.py.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from livemesh.stream import Models, Settings, capture

WITH_TRUTH = "lab_squat", "lab_walk", "balance_cam1"


def main(options: argparse.Namespace) -> None:
    shared, handheld, models = options.shared, options.out / "handheld clips", Models()

    def script(name: str, *arguments: object) -> None:
        subprocess.run([sys.executable, "-B", shared / name, *arguments], check=True)

    def results(title: str, clips: list[Path]) -> Path:
        print(f"\n{title}", flush=True)
        for clip in clips:
            (folder := options.out / title / clip.name).mkdir(parents=True, exist_ok=True)
            capture(clip / "video.mp4", Settings(causal=options.causal), models).save(folder / "motion.npz")
        return options.out / title

    for name in WITH_TRUTH:
        if not (handheld / name / "truth.json").exists():
            script("world.py", "handheld", shared / "clips" / name, handheld / name)
    for title, folder in (("fixed", shared / "clips"), ("handheld", handheld)):
        script("world.py", "score", folder, results(title, [folder / name for name in WITH_TRUTH]))
    if not options.causal:
        wild = [clip for clip in sorted(shared.glob("wild/*/")) if not clip.name.startswith(("face", "desk"))]
        script("wild.py", shared / "wild", results("wild", wild))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--causal", action="store_true")
    main(parser.parse_args())
