"""Behaviour on footage with truth, by its own scorer."""

import json
import runpy
import subprocess

import numpy as np
import pytest

from livemesh.scene.region import Region
from livemesh.scene.rotations import rotvec_to_matrix
from livemesh.scene.skeleton import JOINTS, indices
from livemesh.stream import Tracker

from .conftest import ROOT
from .media import read_frames, write_video

MEDIAPIPE_MM = {"lab_squat": (89.4, 60.7), "lab_walk": (104.3, 76.2), "lab_walk_rotated": (105.6, 76.8)}
"""`mpjpe` and `pa`, from `make accuracy`."""


@pytest.fixture(scope="module")
def scored(shared, run, tmp_path_factory):
    score_clip, results = runpy.run_path(shared / "score.py")["score_clip"], {}

    def result(name):
        if name not in results:
            clip, path = shared / "clips" / name, tmp_path_factory.mktemp(name) / "motion.npz"
            truth = json.loads((clip / "truth.json").read_text())
            motion = run(clip / truth["media"], fov_deg=truth["vfov_deg"])
            motion.save(path)
            results[name] = motion, score_clip(clip, path)
        return results[name]

    return result


@pytest.mark.parametrize("name", MEDIAPIPE_MM)
def test_the_error_is_well_under_mediapipe_s(scored, name):
    _, scores = scored(name)
    assert scores["found"] >= 95
    assert scores["dupes"] <= 1
    assert scores["swaps"] == 0
    assert scores["mpjpe"] <= 0.7 * MEDIAPIPE_MM[name][0]
    assert scores["pa"] <= 0.7 * MEDIAPIPE_MM[name][1]
    assert scores["root_pct"] < 10


@pytest.mark.parametrize("name", ["lab_squat", "balance_cam2", "webcam_signing", "park_acrobatics"])
def test_joints_bend_as_joints_do(scored, name):
    pose = scored(name)[0].rows["pose"]
    shins = rotvec_to_matrix(pose[:, indices(JOINTS, "knee")]) @ (0, -1, 0)
    forearms = rotvec_to_matrix(pose[:, indices(JOINTS, "elbow")])[..., 0] * [[1], [-1]]
    assert shins[..., 2].max() < 0.1
    assert forearms[..., 2].min() > -0.1
    assert max(abs(shins[..., 0]).max(), abs(forearms[..., 1]).max()) < 0.2
    assert np.linalg.norm(pose[:, indices(JOINTS, "spine1", "neck", "wrist", "ankle")], axis=2).max() < 1.6


def test_the_network_s_flips_do_not_turn_the_person_round(scored):
    motion, scores = scored("balance_cam2")
    rows = motion.rows
    assert scores["found"] == 100
    left, right = rows["keypoints2d"][rows["track_id"] == 0][:, 5:7, 0].T
    assert (left > right).all()


@pytest.mark.parametrize("name", ["no_people_iphone", "exif_canyon_jpeg", "exif_kitchen_heic"])
def test_scenes_without_people_have_no_phantoms(scored, name):
    assert len(scored(name)[0].rows) == 0


def test_the_networks_agree_with_the_mediapipe_package(models, peer_python, base_frames, tmp_path):
    video = write_video(tmp_path / "a.mp4", base_frames[::5])
    peer = [peer_python, ROOT / "benchmarks/mediapipe_peer.py", video, tmp_path / "peer.npz", "--each-frame-alone"]
    subprocess.run(peer, check=True, capture_output=True)
    expected = np.load(tmp_path / "peer.npz")
    assert len(expected["frame"]) >= 4
    images = read_frames(video)
    ours = [
        models.landmarker(images[n], models.detector(images[n], Region(200, 200, 400))[0].region)
        for n in expected["frame"]
    ]
    landmarks = np.array([sighting.landmarks for sighting in ours])
    assert np.median(abs(landmarks[..., :2] - expected["pixels"])) < 0.005 * ours[0].region.side_px
    assert np.median(abs(landmarks[..., 2] - expected["visibility"])) < 0.01
    assert np.median(abs(landmarks[..., 4:7] - expected["world_m"])) < 0.01


def test_most_of_a_crowd_is_found_and_kept(scored):
    _, scores = scored("street_stadtmitte")
    assert scores["recall"] > 60
    assert scores["precision"] > 90
    assert scores["idf1"] > 60


def test_live_error_is_well_under_mediapipe_s(shared, models, tmp_path):
    """Frames are handed over one at a time, and the lens is estimated as they come."""
    clip = shared / "clips/lab_walk"
    rate_hz = json.loads((clip / "truth.json").read_text())["fps"]
    with Tracker(None, models) as tracker:
        results = [tracker.update(image, n / rate_hz) for n, image in enumerate(read_frames(clip / "video.mp4"))]
    rows = np.concatenate([result.rows for result in results])
    np.savez(
        tmp_path / "a.npz", vfov_deg=results[-1].camera.vfov_deg, **{name: rows[name] for name in rows.dtype.names}
    )
    scores = runpy.run_path(shared / "score.py")["score_clip"](clip, tmp_path / "a.npz")
    assert scores["found"] >= 95
    assert scores["mpjpe"] <= 0.7 * MEDIAPIPE_MM["lab_walk"][0]
    assert scores["pa"] <= 0.7 * MEDIAPIPE_MM["lab_walk"][1]


def test_a_somersault_turns_over(shared, run):
    motion = run(shared / "clips/park_acrobatics/video.mp4")
    rows = motion.rows[motion.rows["track_id"] == 0]
    rows = rows[(rows["frame"] >= 150) & (rows["frame"] < 190)]
    x, y = (rows["keypoints2d"][:, 5:7] - rows["keypoints2d"][:, 11:13]).sum(1).T
    turned_deg = np.degrees(np.unwrap(np.arctan2(x, -y)))
    assert len(rows) == 40
    assert 300 < turned_deg[-1] - turned_deg[0] < 400
    assert np.median(rows["confidence"]) > 0.4
