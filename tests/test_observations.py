"""Observations: keeping them, carrying on from them, and solving them again."""

import copy
import time
from dataclasses import replace
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from pytest import approx

from livemesh.scene.results.rows import height_m
from livemesh.scene.skeleton import COCO_LAYOUT
from livemesh.stream import Models, Settings, Tracker, capture, ledger
from livemesh.stream.observation import Sightings
from livemesh.stream.observe.scene import SceneObserver
from livemesh.stream.session import Session
from livemesh.stream.solve.online import OnlineSolver
from livemesh.stream.sources.files import open_source
from livemesh.trackers.people.association import Associator

from .media import pose_gap_m, write_video


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("quality", ["balanced", "fast"])
def test_a_resumed_run_matches_an_unbroken_one_even_after_half_a_line(base, tmp_path, monkeypatch, causal, quality):
    monkeypatch.setattr(ledger, "COMMIT_S", 0)
    models, count = Models(quality=quality), iter(range(99))
    unbroken, first, second = (Session(open_source(base), Settings(causal=causal), models) for _ in range(3))
    assert len(first.motion(lambda: next(count) == 19 and first.stop(), tmp_path)) == 20
    lines = tmp_path / "journal.jsonl"
    lines.write_bytes(lines.read_bytes()[:-20])
    whole = unbroken.motion()
    with patch.object(SceneObserver, "watch", autospec=True, side_effect=SceneObserver.watch) as watch:
        resumed = second.motion(folder=tmp_path)
    assert watch.call_args_list[0].args[1].number in (19, 20)
    assert (resumed.rows["frame"].tolist(), set(resumed.rows["track_id"])) == (list(range(30)), {0})
    assert pose_gap_m(resumed.rows, whole.rows) < 0.015
    assert resumed.shots[-1].camera.vfov_deg == approx(whole.shots[-1].camera.vfov_deg, abs=2)


def test_a_run_that_is_resumed_just_after_a_cut_keeps_no_id_from_before_it(base_frames, models, tmp_path):
    after_cut = [np.full_like(base_frames[0], 255) - base_frames[0][::-1]] * 4
    video = write_video(tmp_path / "cut.mp4", [*base_frames[:15], *after_cut, *base_frames[15:]])
    first, count = Session(open_source(video), Settings(), models), iter(range(99))
    stopped = first.motion(lambda: next(count) == 15 and first.stop(), tmp_path / "journal")
    assert stopped.frame_shot[-2:].tolist() == [0, 1]
    halting = patch.object(Associator, "update", autospec=True, side_effect=InterruptedError)
    with halting as update, pytest.raises(InterruptedError):
        Session(open_source(video), Settings(), models).motion(folder=tmp_path / "journal")
    assert 0 not in update.call_args.args[0].tracks


def test_a_resumed_run_sees_a_cut_at_its_first_new_frame(base_frames, models, tmp_path):
    video = write_video(tmp_path / "cut.mp4", [*base_frames[:15], *(255 - frame[::-1] for frame in base_frames[:3])])
    first, count = Session(open_source(video), Settings(), models), iter(range(99))
    assert len(first.motion(lambda: next(count) == 14 and first.stop(), tmp_path / "kept")) == 15
    resumed = Session(open_source(video), Settings(), models).motion(folder=tmp_path / "kept")
    assert resumed.frame_shot.tolist() == [0] * 15 + [1] * 3


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("first", "then"), [({}, {"fov_deg": 30, "height_m": 1.5, "smoothing": 2}), ({"fov_deg": 30}, {})]
)
def test_kept_observations_are_solved_again_without_the_image_networks(
    base, run, models, tmp_path, causal, first, then
):
    Session(open_source(base), Settings(causal=causal, **first), models).motion(folder=tmp_path)
    blind = copy.copy(models)
    blind.landmarker = blind.detector = None
    again = Session(open_source(base), Settings(causal=causal, **then), blind)
    assert again.can_continue(tmp_path)
    assert (again.motion(folder=tmp_path).rows == run(base, causal=causal, **then).rows).all()


def test_observations_of_other_footage_or_other_parts_are_not_used(base, base_frames, models, tmp_path):
    video = write_video(tmp_path / "a.mp4", base_frames[:2])
    Session(open_source(video), Settings(), models).motion(folder=tmp_path / "kept")
    assert not Session(open_source(video), Settings(hands=True), models).can_continue(tmp_path / "kept")
    assert not Session(open_source(video), Settings(), models).can_continue(tmp_path / "nothing")
    write_video(video, base_frames[2:4])
    assert not Session(open_source(video), Settings(), models).can_continue(tmp_path / "kept")


def test_causal_results_near_a_camera_move_do_not_depend_on_timing(demo_frames, models, tmp_path):
    pan = [frame[262:, 650 - 4 * max(n - 8, 0) :][:, :400] for n, frame in enumerate(demo_frames)]
    video, step = write_video(tmp_path / "a.mp4", pan), OnlineSolver.step
    prompt = capture(video, Settings(causal=True), models)
    with patch.object(OnlineSolver, "step", lambda *arguments: time.sleep(0.03) or step(*arguments)):
        late = capture(video, Settings(causal=True), models)
    assert prompt.shots[-1].camera_moves
    assert (late.rows == prompt.rows).all()


def test_keypoints_of_another_layout_take_their_places_and_the_rest_lie_nowhere():
    nobody = Sightings.none(COCO_LAYOUT, np.dtype([]), [])
    records = np.zeros(1, nobody.records.dtype)
    records["keypoints"][0, :, 0] = np.arange(17)
    x_px = replace(nobody, records=records).landmarks[0, :, 0]
    assert x_px[[0, 2, 11, 28]].tolist() == [0, 1, 5, 16]
    assert np.isnan(x_px).sum() == 16


def test_live_a_change_of_resolution_keeps_the_floor(base_frames, models):
    with Tracker(Settings(fov_deg=40), models) as tracker:
        before = [tracker.update(frame, n / 30) for n, frame in enumerate(base_frames[:20])][-1]
        after = tracker.update(cv2.resize(base_frames[20], (300, 300)), 20 / 30)
    assert after.camera.size_px == (300, 300)
    assert after.shot.T_world_camera == approx(before.shot.T_world_camera)


def test_live_a_height_goes_to_the_person_and_not_to_a_poster(base_frames, models):
    poster, alive = base_frames[0], [*base_frames, *base_frames[::-1]][::2]
    with Tracker(Settings(fov_deg=40, height_m=1.3), models) as tracker:
        for n, frame in enumerate([np.zeros_like(poster), *alive]):
            result = tracker.update(np.pad(np.hstack([poster, frame]), ((200, 0), (0, 0), (0, 0)), "edge"), n / 10)
    (person,) = result.people
    assert person.track_id > 0
    assert height_m(result.body, person.betas) == approx(1.3, abs=0.01)
