"""Finding everyone, and telling them apart."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from pytest import approx

from livemesh.engines.vision.detector import Detector
from livemesh.engines.vision.landmarker import PEAK, PIXEL, Sighting
from livemesh.scene.region import Region
from livemesh.stream import load
from livemesh.trackers.frame import Frame
from livemesh.trackers.people.appearance import Appearance
from livemesh.trackers.people.association import Associator
from livemesh.trackers.people.consensus import consensus
from livemesh.trackers.people.search import Findings, Search

from .conftest import ROOT
from .media import pose_gap_m, write_video
from .test_inputs import hidden_for

RED, BLUE = (200, 30, 30), (30, 30, 200)


@pytest.fixture(scope="module")
def stage(body):
    """Paints flat people at (x, side, colour), and gives the picture and what the networks would see of them."""
    standing = (body.landmark_regressor @ body.template)[:, :2] * (0.25, -1) / 2.3

    def paint(*people):
        image, sightings = np.full((400, 1200, 3), 128, np.uint8), []
        for x_px, side_px, colour in people:
            landmarks = np.ones((33, 10), np.float32)
            landmarks[:, :2] = standing * side_px + (x_px, 200)
            cv2.rectangle(image, (int(x_px - side_px / 7), 50), (int(x_px + side_px / 7), 350), colour, -1)
            sightings.append(Sighting(landmarks, 1.0, Region(x_px, 200, side_px), 0.8))
        return image, [Appearance.of(sighting, image) for sighting in sightings]

    return paint


def follow(stage, identities, scene, seconds):
    """Each frame's x by id."""
    for time_s in np.arange(0, seconds, 1 / 30):
        image, looks = stage(*scene(time_s))
        yield {i: look.sighting.region.x_px for i, look in identities.update(Frame(0, time_s, image), looks).items()}


def test_people_who_cross_keep_their_ids(stage):
    def scene(time_s):
        near, far = (300 + 150 * time_s, 300, BLUE), (900 - 150 * time_s, 300, BLUE)
        return [near] if abs(near[0] - far[0]) < 80 else [near, far]

    *_, last = follow(stage, Associator(16), scene, 4)
    assert last.keys() == {0, 1}
    assert last[0] > 800 > 400 > last[1]


def test_clothes_tell_apart_two_who_changed_places_out_of_sight(stage):
    def scene(time_s):
        return (
            [(550, 300, RED), (650, 300, BLUE)]
            if time_s < 1
            else []
            if time_s < 3
            else [(650, 300, RED), (550, 300, BLUE)]
        )

    *_, last = follow(stage, Associator(16), scene, 3.2)
    assert last == {0: 650, 1: 550}


@pytest.mark.parametrize(("side_px", "track_id"), [(240, 0), (150, 1)])
def test_an_id_does_not_pass_to_a_double_who_is_far_behind(stage, side_px, track_id):
    def scene(time_s):
        return [(600, 300, RED)] if time_s < 1 else [] if time_s < 1.5 else [(600, side_px, RED)]

    *_, last = follow(stage, Associator(16), scene, 1.6)
    assert last.keys() == {track_id}


def test_two_sightings_of_one_body_make_one_track(stage):
    frames = list(follow(stage, Associator(16), lambda t: [(500 + 20 * t, 300, RED), (505 + 20 * t, 310, RED)], 1))
    assert all(frame.keys() == {0} for frame in frames)


def test_the_most_prominent_are_kept(stage):
    def scene(time_s):
        return (
            [(300 + 20 * time_s, 150, RED)]
            + [(700, 170, BLUE)] * int(time_s > 0.5)
            + [(1000, 300, BLUE)] * int(time_s > 1)
        )

    frames = list(follow(stage, Associator(1), scene, 1.5))
    assert (list(frames[25]), list(frames[-1].values())) == ([0], [1000])


@pytest.mark.parametrize("causal", [False, True])
def test_a_poster_makes_no_lasting_track(run, base_frames, tmp_path, causal):
    walking = (base_frames + base_frames[::-1]) * 2
    video = write_video(tmp_path / "a.mp4", [np.hstack([frame, base_frames[0][:, ::-1]]) for frame in walking[:90]])
    rows = run(video, causal=causal).rows
    on_the_wall = rows[rows["box"][:, 0] > 400]
    assert len(rows) - len(on_the_wall) == 90
    assert on_the_wall["time_s"].max(initial=0) < (2.4 if causal else 1e-9)


def test_a_small_latecomer_is_followed_back_to_when_they_came(run, demo_frames, base_frames, tmp_path):
    scene = np.repeat(demo_frames[0][None, :, :560], 40, 0)
    scene[:, :340] = scene[0, :340, :250].mean((0, 1))
    for n, frame in enumerate(base_frames):
        scene[10 + n, 400:560, 300:460] = cv2.resize(frame, (160, 160), interpolation=cv2.INTER_AREA)
    assert run(write_video(tmp_path / "a.mp4", scene)).rows["frame"].tolist() == list(range(10, 40))


def test_a_short_gap_is_bridged_or_coasted_and_marked_unseen(run, base_frames, tmp_path):
    video = write_video(tmp_path / "a.mp4", hidden_for(base_frames, 15))
    bridged, coasted = run(video).rows, run(video, causal=True).rows
    assert bridged["frame"].tolist() == list(range(45))
    assert not bridged["visibility"][16:29].any()
    assert np.linalg.norm(np.diff(bridged["transl"], axis=0), axis=1).max() < 0.15
    assert set(range(15, 21)) <= set(coasted["frame"]) and not set(range(25, 30)) & set(coasted["frame"])


def test_someone_who_fills_a_photograph_is_found_without_the_detector(run, base_frames, base_motion, monkeypatch):
    monkeypatch.setattr(Detector, "__call__", lambda *_: [])
    x0, y0, x1, y1 = base_motion.rows["box"][0].astype(int)
    x0, y0 = max(x0 - 40, 0), max(y0 - 25, 0)
    picture = base_frames[0][y0 : y1 + 25, x0 : x1 + 40]
    (found,) = run(picture[::-1, ::-1].copy()).rows["keypoints2d"]
    expected = picture.shape[1::-1] - (base_motion.rows["keypoints2d"][0] - (x0, y0))
    assert np.linalg.norm(found - expected, axis=1).mean() < 0.05 * (y1 - y0)
    assert not len(run(base_frames[0][:60].copy()).rows)


def test_looks_that_agree_are_averaged_and_a_stray_one_is_left_out():
    def look(x_px):
        landmarks = np.zeros((33, 10))
        landmarks[:, PIXEL], landmarks[:, PEAK] = x_px, 0.8
        return Sighting(landmarks, 1.0, Region(0, 0, 256), 0.8)

    others = map(look, (-1, 1, 0.5, -0.5))
    assert consensus(lambda *_, **__: next(others), None, look(60), []).landmarks[:, PIXEL] == approx(0, abs=0.1)


def test_one_person_can_be_picked(run, demo_frames, tmp_path):
    video = write_video(tmp_path / "two.mp4", demo_frames[:12])
    everyone, one = run(video).rows, run(video, person=1).rows
    assert len(one) == 12
    assert (one == everyone[everyone["track_id"] == 1]).all()


def test_smoothing_can_be_stronger_or_off(run, base):
    def shake_m(strength):
        return abs(np.diff(run(base, smoothing=strength).rows["keypoints3d"][:, :13], 2, axis=0)).mean()

    assert shake_m(0) / 3 > shake_m(1) > shake_m(3)


def test_slow_motion_gets_its_true_time(run, base_frames, base_motion, tmp_path):
    slow = run(write_video(tmp_path / "a.mp4", base_frames, np.arange(30) / 5), capture_fps=30)
    assert slow.frame_time_s == approx(base_motion.frame_time_s, abs=1e-3)
    assert pose_gap_m(slow.rows, base_motion.rows) < 0.01


def test_mirror_restores_left_and_right(run, base_frames, base_motion, tmp_path):
    video = write_video(tmp_path / "a.mp4", [frame[:, ::-1] for frame in base_frames])
    assert (
        pose_gap_m(run(video, mirror=True).rows, base_motion.rows)
        < 0.04
        < 0.1
        < pose_gap_m(run(video).rows, base_motion.rows)
    )


def test_a_close_up_has_steady_depth_and_legs_at_rest(run, shared):
    rows = run(shared / "clips/webcam_signing/video.mkv").rows
    chest_m = rows["keypoints3d"][:, 5:7, 2].mean(1)
    assert len(rows) == 109
    assert chest_m.std() < 0.05 * chest_m.mean()
    assert not rows["visibility"][:, 13:].any()
    assert abs(rows["pose"][:, [1, 2, 4, 5]]).max() < 0.1


def test_each_visit_gets_one_id_and_the_empty_room_none(run, shared):
    rows = run(shared / "clips/one_by_one/video.mp4").rows
    assert len(set(rows["track_id"])) == 6
    assert np.bincount(rows["frame"]).max() == 1
    assert (np.diff(rows["frame"]) > 10).sum() == 5


WITH_TIMM = """
import sys, torch
if torch.__version__.endswith("+cpu"):  # torchvision's operators do not load then, and its import needs two declared.
    for name in "nms", "qnms":
        torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
from livemesh.cli.main import main
from livemesh.engines.vision.detector import Detector
del Detector.__call__
print([main([*sys.argv[1:], name]) for name in ("./none", "facebook/detr-resnet-50")])
"""


def test_a_hub_detector_finds_the_people(demo_frames, tmp_path):
    """As a user types it: the hub's own files, whose backbone is timm's."""
    if not (packages := ROOT / ".venv/detector").exists():
        pytest.skip("needs timm and torchvision; run `make .venv/has-all`")
    video, out = write_video(tmp_path / "two.mp4", demo_frames[:5]), tmp_path / "out"
    command = [sys.executable, "-c", WITH_TIMM, "process", video, "--out", out, "--no-overlay", "--detector"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(packages)})
    assert result.stdout.endswith("[1, 0]\n"), result.stderr
    assert "cannot load the detector ./none" in result.stderr
    assert np.bincount(load(out).rows["track_id"]).tolist() == [5, 5]


def test_the_search_goes_on_at_once_however_much_the_first_frame_took():
    search = Search((640, 480), eagerness=1.0)
    search.report(Findings([], [], runs=30), 0.0)
    search.watch(Frame(0, 0.0, np.zeros((480, 640, 3), np.uint8)), [], None)
    assert search.probes(0.2, [], [], is_round=True)
