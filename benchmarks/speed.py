"""Whole-process time and memory of livemesh and of MediaPipe Pose, in turns, on the same videos.

Usage: speed.py --peer PYTHON VIDEO...    PYTHON is an interpreter that has mediapipe==0.10.21.
Times are medians, so with three repeats one that finds the caches cold does not count.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEER = Path(__file__).with_name("mediapipe_peer.py")
LIVEMESH = Path(sys.executable).with_name("livemesh")
CAPTURE = "import sys; from livemesh.stream import *; capture(sys.argv[1])"
EVERY_RESULT = "import sys; from livemesh.stream import *; sum(1 for _ in track(sys.argv[1], Settings(causal=True)))"
FIRST_RESULT = (
    "import sys; from livemesh.stream import *; next(r for r in track(sys.argv[1], Settings(causal=True)) if r.people)"
)


def measure(command: list[object]) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {process.args}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def compare(video: Path, peer: Path, repeats: int, every_job: bool, best: bool, out: Path) -> None:
    process = [LIVEMESH, "process", video, "--out", out, "--overwrite"]
    jobs = {
        "MediaPipe Pose": [peer, PEER, video, out / "peer.npz"],
        "process --no-overlay": [*process, "--no-overlay"],
        "process": process,
    }
    if every_job:
        jobs |= {
            "process --no-overlay --quality fast": [*process, "--no-overlay", "--quality", "fast"],
            "export": [LIVEMESH, "export", out, "--overwrite"],
            "scale": [LIVEMESH, "scale", out, "--height", 1.8, "--out", out / "scaled", "--overwrite"],
            "Python": [sys.executable, "-c", CAPTURE, video],
            "Python, causal": [sys.executable, "-c", EVERY_RESULT, video],
            "Python, causal, first person": [sys.executable, "-c", FIRST_RESULT, video],
        }
    if best:
        jobs["process --no-overlay --quality best"] = [*process, "--no-overlay", "--quality", "best"]
    rounds = [{name: measure(job) for name, job in jobs.items()} for _ in range(repeats)]
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in jobs}
    print(f"\n{video}\n{'':38}{'s':>7}{'speed':>8}{'MB':>7}")
    for name in jobs:
        megabytes = max(each[name][1] for each in rounds)
        print(f"{name:38}{seconds[name]:7.2f}{seconds['MediaPipe Pose'] / seconds[name]:7.2f}x{megabytes:7.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--every-job", action="store_true", help="other commands and the Python API too")
    parser.add_argument("--best", action="store_true", help="--quality best too")
    options = parser.parse_args()
    for video in options.videos:
        with tempfile.TemporaryDirectory() as scratch:
            compare(video, options.peer, options.repeats, options.every_job, options.best, Path(scratch))
