"""Repetitions, jumps and steps against markers, counts made from the pictures, and motion capture.

python -m benchmarks.events ../shared RESULTS

Each clip is tracked once, with the default settings, and kept in RESULTS.
"""

import argparse
import csv
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from livemesh.exports.anatomy import bend_rad
from livemesh.exports.events import Event, events_of, find_events
from livemesh.exports.events.movement import Movement, movements_of
from livemesh.exports.events.signals import turning_points, turning_time_s
from livemesh.exports.events.totals import totals_of
from livemesh.scene.arrays import Array, unit
from livemesh.scene.body import open_body
from livemesh.scene.skeleton import KEYPOINTS, SIDES, indices
from livemesh.stream import Models, Motion, capture
from tests.movers import captured

COUNTED = (
    *("clips/lab_squat", "clips/lab_walk", "wild/jump", "wild/treadmill", "wild/pushup"),
    *("hard/pull_up_lt02", "hard/pull_up_lt03", "hard/pull_up_lt04"),
    *("clips/balance_cam1", "clips/webcam_signing", "wild/face_talk", "wild/desk_turn"),
    *("clips/street_stadtmitte", "wild/street", "clips/mall_moving", "clips/campus_overhead"),
)
TITLES = {
    "walks": "^(slow |normal )?walk$",
    "runs": "^(run|run/jog|jog)$",
    "jumps": "^(forward jump|high jump|jump)$",
    "talk": "conversation|quarrel|wait",
}
FLAT_AFTER_S = 0.25
"""This long after heel strike, a walker's foot stands on its footprint."""

models = cache(Models)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("results", type=Path)
    options = parser.parse_args()
    for name in COUNTED:
        clip = options.shared / name
        motion = _tracked(clip, options.results / clip.name / "motion.npz")
        events = find_events(motion)
        print(clip.name, totals_of(events), flush=True)
        if check := {"lab_squat": _squats, "lab_walk": _walk, "jump": _jumps}.get(clip.name):
            check(clip, motion.frame_time_s, events)
    _mocap(options.shared / "mocap")


def _tracked(clip: Path, kept: Path) -> Motion:
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        capture(next(clip.glob("video.*")), models=models()).save(kept)
    return Motion.load(kept)


def _truth(clip: Path, *joints: str) -> list[Array]:
    """Frames at either end that have no truth get the nearest."""
    with np.load(clip / "truth.npz") as truth:
        joints_m = truth["joints3d"][:, 0, indices(KEYPOINTS, *joints)]
    known = np.flatnonzero(np.isfinite(joints_m).all((1, 2)))
    return np.split(joints_m[np.arange(len(joints_m)).clip(known[0], known[-1])], len(joints), 1)


def _squats(clip: Path, times_s: Array, events: list[Event]) -> None:
    knee_deg = np.degrees(bend_rad(*_truth(clip, "hip", "knee", "ankle"))).mean(1)
    for rep, peak in zip(events, turning_points(knee_deg, 40)[1::2], strict=False):
        print(f"  peak {rep.peak_s - times_s[peak]:+.3f} s, {(rep.peak_deg or 0) - knee_deg[peak]:+.1f} degrees")


def _walk(clip: Path, times_s: Array, events: list[Event]) -> None:
    hips_m, ankles_m = _truth(clip, "hip", "ankle")
    hips_m = hips_m.mean(1)
    forward = unit(hips_m[-1] - hips_m[0])
    ahead_m = ankles_m @ forward
    reach_m = ahead_m - (hips_m @ forward)[:, None]
    for step in events:
        side = SIDES.index(step.side)
        frame = int(np.argmax(np.where(abs(times_s - step.peak_s) < 0.3, reach_m[:, side], -np.inf)))
        late_ms = 1000 * (step.peak_s - turning_time_s(times_s, reach_m[:, side], frame))
        prints_m = [
            np.interp(times_s[frame] + way * FLAT_AFTER_S, times_s, ahead_m[:, foot])
            for way, foot in ((1, side), (-1, 1 - side))
        ]
        print(
            f"  heel strike {late_ms:+.0f} ms; length {step.length_m:.3f} m; true footprints "
            f"{prints_m[0] - prints_m[1]:.3f} m apart, and ankles {np.ptp(ahead_m[frame]):.3f} m at the strike"
        )


def _jumps(clip: Path, times_s: Array, events: list[Event]) -> None:
    for jump in (event for event in events if event.kind == "jump"):
        take_off, landing = np.interp([jump.start_s, jump.end_s], times_s, np.arange(len(times_s)))
        print(f"  frames {take_off:.1f} to {landing:.1f}: {jump.height_m:.3f} m")


def _mocap(folder: Path) -> None:
    with (folder / "index.tsv").open(encoding="utf-8-sig", newline="") as index:
        rows = list(csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE))
    rows = [row for row in rows if row["key_fps"] == "24" and row["floor"] == "captured"]
    for group, title in TITLES.items():
        counts: Counter[str] = Counter()
        errors_m: dict[str, list[float]] = {"on the ground": [], "with the travel taken out": []}
        for row in (row for row in rows if re.search(title, row["description"].lower())):
            motion = captured(open_body(), folder / row["file"])
            (movement,) = movements_of(motion, np.arange(len(motion)))
            events = events_of([movement])
            counts.update(["clips", *{f"with a {event.kind}" for event in events}])
            counts["with several jumps"] += sum(event.kind == "jump" for event in events) > 1
            if group == "walks":
                for errors, found in zip(errors_m.values(), (events, events_of([_on_a_belt(movement)])), strict=True):
                    errors += _length_errors_m(movement, found)
        print(f"Captured {group}: {dict(counts)}")
        for where, errors in errors_m.items():
            if errors:
                print(f"  {len(errors)} steps {where}: {100 * np.mean(errors):+.1f} cm, SD {100 * np.std(errors):.1f}")


def _on_a_belt(movement: Movement) -> Movement:
    travel_m = movement.hips_m.mean(1, keepdims=True) * (1, 0, 1)
    return replace(movement, hips_m=movement.hips_m - travel_m, ankles_m=movement.ankles_m - travel_m)


def _length_errors_m(movement: Movement, events: list[Event]) -> list[float]:
    """Against the distance between footprints, along the stride."""
    steps = [event for event in events if event.kind == "step" and event.peak_s + FLAT_AFTER_S < movement.times_s[-1]]
    prints_m = [
        movement.ankles_m[np.searchsorted(movement.times_s, step.peak_s + FLAT_AFTER_S), SIDES.index(step.side), ::2]
        for step in steps
    ]
    return [
        (step.length_m or 0) - (prints_m[n] - prints_m[n - 1]) @ unit(prints_m[n + 1] - prints_m[n - 1])
        for n, (step, following) in enumerate(pairwise(steps))
        if n and step.step_s and following.step_s
    ]


if __name__ == "__main__":
    main()
