import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from livemesh.exports import export
from livemesh.exports.events import find_events
from livemesh.exports.events.totals import totals_of
from livemesh.exports.results.summary import write_summary

from .movers import bent, bumps, captured, grounded, jumper, squatter, walker
from .staged import refilmed


def clock(duration_s, rate_hz=30):
    return np.arange(round(duration_s * rate_hz)) / rate_hz


def of_kind(motion, kind):
    return [event for event in find_events(motion) if event.kind == kind]


def shaken(motion, seed=0):
    """With more jitter than the solver leaves: 1.5 degrees at each joint, and 5 mm."""
    random = np.random.default_rng(seed)
    rows = motion.rows.copy()
    rows["pose"][:, 1:22] += random.normal(0, np.radians(1.5), (len(rows), 21, 3))
    rows["transl"] += random.normal(0, 0.005, (len(rows), 3))
    return replace(motion, rows=rows)


@pytest.mark.parametrize("rate_hz", [10, 30])
def test_squats_are_counted_timed_and_measured_and_the_stands_between_them_are_not(body, rate_hz):
    peaks_s = [1.52, 3.7, 7.15, 9.3]
    events = find_events(shaken(squatter(body, clock(11, rate_hz), peaks_s)))
    assert [(one.kind, one.side, one.angle, one.second_angle) for one in events] == [
        ("rep", "both", "knee_flexion", "hip_flexion")
    ] * 4
    assert [one.peak_s for one in events] == pytest.approx(peaks_s, abs=0.08)
    assert [(one.peak_deg, one.range_deg) for one in events] == [pytest.approx((100, 100), abs=5)] * 4
    assert [one.end_s - one.start_s for one in events] == pytest.approx([1.6] * 4, abs=0.2)


def test_a_repetition_must_come_back_and_one_is_enough_if_it_lifts_the_body(body):
    assert len(find_events(squatter(body, clock(4), [2]))) == 1
    assert len(find_events(squatter(body, clock(6.2), [1.5, 3.8, 6.1]))) == 2
    assert find_events(squatter(body, clock(2.3), [2])) == []


def test_alternating_limbs_repeat_but_gestures_and_unseen_limbs_do_not(body):
    times_s = clock(13)
    elbows = {
        f"{side}_elbow": 120 * bumps(times_s, np.array([1, 5, 9]) + lag_s, 1.9)
        for side, lag_s in (("left", 0), ("right", 2))
    }
    curls = grounded(body, times_s, bent(body, len(times_s), **elbows))
    assert [(one.side, one.angle) for one in find_events(curls)] == [
        ("left", "elbow_flexion"),
        ("right", "elbow_flexion"),
    ] * 3
    curls.rows["visibility"][:, 9] = 0.1
    assert [one.side for one in find_events(curls)] == ["right"] * 3
    gestures_deg = 90 * bumps(times_s, np.array([1, 2.2, 8, 11.5]), 0.9)
    assert find_events(grounded(body, times_s, bent(body, len(times_s), elbow=gestures_deg))) == []


@pytest.mark.parametrize(("height_m", "rate_hz"), [(0.1, 30), (0.35, 24), (0.6, 60)])
def test_jumps_are_timed_to_a_part_of_a_frame_and_their_crouches_are_no_repetitions(body, height_m, rate_hz):
    take_offs_s = np.array([1.01, 3.02, 5.03])
    flight_s = np.sqrt(8 * height_m / 9.81)
    events = find_events(jumper(body, clock(7, rate_hz), take_offs_s, height_m))
    assert [one.kind for one in events] == ["jump"] * 3
    times_s = np.array([(one.start_s, one.peak_s, one.end_s) for one in events])
    assert times_s == pytest.approx(take_offs_s[:, None] + flight_s * np.array([0, 0.5, 1]), abs=0.003)
    assert [one.height_m for one in events] == pytest.approx([height_m] * 3, abs=0.005)


def test_jitter_a_moving_camera_and_lost_frames_hardly_change_a_jump(body):
    motion = jumper(body, clock(3), [1.01], 0.35)
    for changed in shaken(motion), refilmed(motion), replace(motion, rows=np.delete(motion.rows, [12, 13, 37])):
        assert [one.height_m for one in find_events(changed)] == pytest.approx([0.35], abs=0.025)


def test_feet_that_are_estimated_flat_in_the_air_do_not_lengthen_the_flight(body):
    motion = jumper(body, clock(3), [1.01], 0.35)
    is_in_the_air = (motion.frame_time_s > 1.01) & (motion.frame_time_s < 1.54)
    motion.rows["pose"][is_in_the_air, 7:9] = 0
    assert [one.height_m for one in find_events(motion)] == pytest.approx([0.35], abs=0.05)


def test_a_body_that_is_lifted_rigidly_or_slowly_or_by_its_hands_has_not_jumped(body):
    times_s = clock(3)
    jolt_m = (0.3 - 9.81 / 2 * (times_s - 1.5) ** 2).clip(0)
    assert find_events(grounded(body, times_s, bent(body, len(times_s)), jolt_m)) == []
    motion = jumper(body, times_s, [1], 0.35)
    slow = motion.rows.copy()
    slow["time_s"] *= 2
    assert of_kind(replace(motion, rows=slow), "jump") == []
    motion.rows["contact"][:, 6] = 1
    assert of_kind(motion, "jump") == []


@pytest.mark.parametrize("on_treadmill", [False, True])
def test_steps_have_their_times_length_cadence_and_speed_on_the_ground_and_on_a_belt(body, on_treadmill):
    events = find_events(walker(body, clock(5.2), 110, on_treadmill))
    assert [(one.kind, one.side) for one in events] == [("step", ("left", "right")[n % 2]) for n in range(1, 10)]
    assert [one.peak_s for one in events] == pytest.approx(np.arange(1, 10) * 60 / 110, abs=0.01)
    assert [one.swing_s for one in events[1:]] == pytest.approx([60 / 110] * 8, abs=0.01)
    leg_m = np.linalg.norm(np.subtract(*body.rest_joints[0, [1, 7]]))
    length_m = 2 * leg_m * np.sin(np.radians(22))
    totals = totals_of(events)
    assert totals["cadence_per_min"] == pytest.approx(110, abs=0.3)
    assert totals["step_length_m"] == pytest.approx(length_m, abs=0.03)
    assert totals["speed_m_per_s"] == pytest.approx(length_m * 110 / 60, rel=0.05)
    assert abs(totals["length_asymmetry_pct"]) < 1


def test_a_longer_left_step_shows_in_the_symmetry(body):
    assert totals_of(find_events(walker(body, clock(6), 100, limp=0.2)))["length_asymmetry_pct"] == pytest.approx(
        18, abs=2
    )


@pytest.mark.parametrize(
    ("name", "reps", "jumps", "steps"),
    [
        ("016_15", 0, 0, 6),
        ("009_03", 0, 0, 3),
        ("016_03", 0, 1, 0),
        ("013_11", 0, 1, 0),
        ("018_08", 0, 0, 0),
        ("023_14_2", 1, 0, 0),
    ],
    ids=["walk", "run", "high jump", "forward jump", "conversation", "squat"],
)
def test_captured_motion_has_the_events_of_its_title(body, shared, name, reps, jumps, steps):
    totals = totals_of(find_events(captured(body, shared / f"mocap/clips/{name}.npz")))
    assert (totals["reps"], totals["jumps"], totals["steps"]) == (reps, jumps, steps)


def test_a_real_person_walks_and_neither_jumps_nor_repeats(run, shared):
    events = find_events(run(shared / "wild/treadmill/video.mp4"))
    assert {one.kind for one in events} == {"step"}
    assert totals_of(events)["cadence_per_min"] == pytest.approx(111, rel=0.03)


def test_the_table_and_the_summary_have_the_events(body, tmp_path):
    motion = replace(jumper(body, clock(5), [1, 3], 0.3), source="=1+1.mp4")
    export(motion, tmp_path, "events")
    with (tmp_path / "events.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:7] == ["source", "person", "kind", "side", "start_s", "peak_s", "end_s"]
    assert [(row["source"], row["kind"], row["peak_deg"]) for row in rows] == [("'=1+1.mp4", "jump", "")] * 2
    assert [float(row["height_m"]) for row in rows] == pytest.approx([0.3, 0.3], abs=0.005)
    write_summary(motion, {}, tmp_path / "summary.json")
    (person,) = json.loads((tmp_path / "summary.json").read_text())["people"]
    expected = {"reps": 0, "jumps": 2, "steps": 0, "best_jump_m": 0.3, "mean_jump_m": 0.3}
    assert person["events"] == pytest.approx(expected, abs=0.005)


def test_the_summary_does_not_import_scipys_rotations_or_filters():
    code = "import sys, livemesh.exports.results.summary; print(*sys.modules)"
    assert not {"scipy.spatial", "scipy.signal"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
