import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from livemesh.exports import export
from livemesh.exports.anatomy import ANGLES, angles_deg, points_m
from livemesh.exports.results.summary import write_summary
from livemesh.exports.validity import keypoint_validity
from livemesh.scene.skeleton import BODY_JOINTS, KEYPOINTS

from .movers import bent, grounded
from .staged import dancers


def test_the_summary_marks_doubt_that_lasts_and_not_a_flicker(body, tmp_path):
    motion = dancers(body, np.arange(100) / 25)
    frames = motion.rows["frame"]
    doubtful = np.isin(frames, np.r_[10:12, 40:50, 52:61, 80:90]) & (motion.rows["track_id"] == 0)
    motion.rows["confidence"][doubtful] = 0.3
    write_summary(motion, {}, tmp_path / "summary.json")
    people = json.loads((tmp_path / "summary.json").read_text())["people"]
    assert [person["doubtful_s"] for person in people] == [[[1.6, 2.4], [3.2, 3.56]], []]


def test_an_angle_is_as_valid_as_the_least_valid_keypoint_that_it_rests_on(body, tmp_path):
    motion = grounded(body, np.arange(3) / 30, bent(body, 3))
    motion.rows["visibility"][1, KEYPOINTS.index("left_wrist")] = 0.2
    motion.rows["confidence"][2] = 0.4
    export(motion, tmp_path, "csv")
    table = np.genfromtxt(tmp_path / "angles.csv", delimiter=",", names=True)
    lowered = [{angle: row[f"{angle}_validity"] for angle in ANGLES if row[f"{angle}_validity"] < 1} for row in table]
    assert lowered == [{}, {"left_shoulder_rotation": 0.2, "left_elbow_flexion": 0.2}, dict.fromkeys(ANGLES, 0.4)]


def test_a_large_expected_error_makes_a_visible_keypoint_doubtful():
    rows = np.ones(1, [("confidence", "f4"), ("visibility", "f4", 17), ("keypoint_sd_m", "f4", 17)])
    rows["keypoint_sd_m"][0, :4] = 0, 0.05, 0.15, 0.3
    assert keypoint_validity(rows)[0, :4] == pytest.approx([1, 0.99, 0.5, 0.06], abs=0.01)


@pytest.mark.parametrize("plane_deg", [0, 45, 90])
def test_shoulder_elevation_is_the_same_whichever_way_the_arm_is_raised(body, plane_deg):
    raised_deg = np.array([0, 90, 170])
    pose = bent(body, 3)
    turns = Rotation.from_euler("zy", [(angle - 90, -plane_deg) for angle in raised_deg], degrees=True)
    pose[:, BODY_JOINTS.index("left_shoulder")] = turns.as_rotvec()
    rows = grounded(body, np.arange(3) / 30, pose).rows
    found_deg = angles_deg(rows["pose"], points_m(body, rows))[:, ANGLES.index("left_shoulder_elevation")]
    assert found_deg == pytest.approx(raised_deg, abs=3)
