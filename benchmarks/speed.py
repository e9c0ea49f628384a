"""Whole-process time and memory of livemesh and of MediaPipe Pose, in turns, on the same videos.

Usage: speed.py --peer PYTHON --suite SHARED [--avx2]    The standard clips, with geometric means; about 4 minutes.
       speed.py --peer PYTHON VIDEO...
PYTHON is an interpreter that has mediapipe==0.10.21. Times are medians over the repeats, with warm caches.
"""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

PEER = Path(__file__).with_name("mediapipe_peer.py")
LIVEMESH = Path(sys.executable).with_name("livemesh")
CAPTURE = "import sys; from livemesh.stream import *; capture(sys.argv[1])"
EVERY_RESULT = "import sys; from livemesh.stream import *; sum(1 for _ in track(sys.argv[1], Settings(causal=True)))"
FIRST_RESULT = (
    "import sys; from livemesh.stream import *; next(r for r in track(sys.argv[1], Settings(causal=True)) if r.people)"
)
FLAGS = {
    "No overlay": ["--no-overlay"],
    "Default": [],
    "Causal": ["--no-overlay", "--causal"],
    "Fast": ["--no-overlay", "--quality", "fast"],
}

LONG = [
    *("lab_squat", "park_acrobatics", "desk_turn", "face_talk", "face_wink"),
    *("jump", "overhead_hlg", "sit_outdoors", "tennis"),
]
"""The clips of one main person that last 7 s or more, at 24 frames a second or more."""
SHORT = ["lab_walk", "balance_cam1", "webcam_signing", "golf", "parkour", "pushup", "treadmill", "yoga"]
CROWD = "street_stadtmitte"
PHOTOGRAPH = "still_skier"
UHD_PX = 2160, 3840
UHD_FRAMES = 150


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    processor_s: float


def measure(command: list[object]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {process.args}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(time.perf_counter() - start, megabytes, usage.ru_utime + usage.ru_stime)


def process_afresh(video: Path, flags: list[str], out: Path) -> Cost:
    shutil.rmtree(out, ignore_errors=True)  # It may hold observations that would be used again.
    return measure([LIVEMESH, "process", video, "--out", out, *flags])


def compare(name: str, video: Path, jobs: list[str], options: argparse.Namespace, scratch: Path) -> dict[str, float]:
    """Print a row, and give each job's speed against the peer's."""
    rounds = []
    for _ in range(options.repeats):
        peer = measure([options.peer, PEER, video, scratch / "peer.npz"])
        rounds.append([peer, *(process_afresh(video, FLAGS[job], scratch / "out") for job in jobs)])
    peer, *ours = (Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True))
    speeds = {job: peer.seconds / cost.seconds for job, cost in zip(jobs, ours, strict=True)}
    cells = [f"{cost.seconds:.2f} s, {speeds[job]:.1f}x" for job, cost in zip(jobs, ours, strict=True)]
    cells += [""] * (len(FLAGS) - len(jobs))
    default = ours[jobs.index("Default")]
    costs = (
        f"{peer.processor_s:.1f} / {ours[0].processor_s:.1f} / {default.processor_s:.1f}",
        f"{default.megabytes:.0f}",
    )
    print_row(name, f"{peer.seconds:.2f} s", *cells, *costs)
    return speeds


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_means(name: str, speeds: list[dict[str, float]]) -> None:
    columns = [[each[job] for each in speeds] for job in speeds[0]]
    print_row(name, "", *(f"**{statistics.geometric_mean(each):.2f}x**, least {min(each):.2f}x" for each in columns))


def enlarged(video: Path, path: Path) -> Path:
    from livemesh.exports.overlay.video import VideoWriter, new_mp4
    from livemesh.stream.sources.files import open_source

    source = open_source(video)
    with new_mp4(path) as output:
        writer = VideoWriter(output, UHD_PX, source.rate_hz, 0.0)
        for frame in itertools.islice(source.frames(), UHD_FRAMES):
            writer.write(frame.image, frame.time_s)
        writer.finish()
    return path


def suite(options: argparse.Namespace, scratch: Path) -> None:
    def clip(name: str) -> Path:
        return next(options.suite.glob(f"*/{name}/video.*"))

    jobs = list(FLAGS)
    print_means("7 s or more", [compare(f"`{name}`", clip(name), jobs, options, scratch) for name in LONG])
    print_means("Shorter", [compare(f"`{name}`", clip(name), jobs[:2], options, scratch) for name in SHORT])
    compare("Five people", clip(CROWD), jobs, options, scratch)
    compare("A photograph", next(options.suite.glob(f"clips/{PHOTOGRAPH}/*/*")), jobs[:2], options, scratch)
    compare("4K", scratch / "4k.mp4", jobs[:2], options, scratch)


def other_jobs(video: Path, scratch: Path) -> None:
    out = scratch / "out"
    jobs = {
        "`export`": [LIVEMESH, "export", out, "--overwrite"],
        "`scale`": [LIVEMESH, "scale", out, "--height", 1.8, "--out", scratch / "scaled", "--overwrite"],
        "Python's `capture`": [sys.executable, "-c", CAPTURE, video],
        "Python's causal `track`": [sys.executable, "-c", EVERY_RESULT, video],
        "Its first person": [sys.executable, "-c", FIRST_RESULT, video],
    }
    for name, command in jobs.items():
        print_row(name, "", f"{measure(command).seconds:.2f} s")


def main(options: argparse.Namespace, scratch: Path) -> None:
    if options.avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    warming = options.videos[:1] or list(options.suite.glob("wild/parkour/video.*"))
    if options.suite:  # In a process of its own, since a child's peak memory is never less than its parent's.
        warming += options.suite.glob("wild/pushup/video.*")
        source = options.suite / "clips/lab_squat/video.mp4"
        with ProcessPoolExecutor(1) as pool:
            pool.submit(enlarged, source, scratch / "4k.mp4").result()
    measure([options.peer, PEER, warming[0], scratch / "peer.npz"])
    for video, flags in itertools.product(warming, ([], ["--causal"])):
        process_afresh(video, flags, scratch / "out")
    print_row("", "MediaPipe", *FLAGS, "Processor s: MediaPipe / no overlay / default", "Peak MB")
    print_row(*["---"] * (len(FLAGS) + 4))
    for video in options.videos:
        compare(f"`{video}`", video, list(FLAGS), options, scratch)
        if options.every_job:
            other_jobs(video, scratch)
    if options.suite:
        suite(options, scratch)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path, nargs="*")
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--suite", type=Path, metavar="SHARED", help="the evaluation data")
    parser.add_argument("--avx2", action="store_true", help="hold livemesh's networks to AVX2 and full precision")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--every-job", action="store_true", help="other commands and the Python API too")
    options = parser.parse_args()
    if not (options.videos or options.suite):
        parser.error("give videos, or --suite")
    with tempfile.TemporaryDirectory() as scratch:
        main(options, Path(scratch))
