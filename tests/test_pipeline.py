import copy
import threading

import cv2
import numpy as np
import pytest
from pytest import approx

from livemesh.exports.overlay.draw import draw_people
from livemesh.scene import body_track, storage
from livemesh.stream import LivemeshError, Models, Motion, Settings, capture, track

from .media import pose_gap_m, write_video


def test_one_person_is_followed_through_every_frame(base_motion):
    assert base_motion.rows["frame"].tolist() == list(range(30))
    assert set(base_motion.rows["track_id"]) == {0}
    assert np.ptp(base_motion.rows["betas"], axis=0).max() == 0


def test_two_people_get_two_ids(run, demo_frames, tmp_path):
    video = write_video(tmp_path / "two.mp4", demo_frames)
    assert np.bincount(run(video).rows["track_id"])[:2].tolist() == [30, 30]
    assert np.bincount(run(video, max_people=1).rows["frame"]).max() == 1


@pytest.mark.parametrize("causal", [False, True])
def test_the_stored_parameters_rebuild_the_mesh_and_its_keypoints(run, base, tmp_path, causal):
    (tmp_path / "lens.json").write_text('{"fx": 500, "fy": 510, "cx": 190, "cy": 205, "k1": -0.1}')
    run(base, causal=causal, intrinsics=tmp_path / "lens.json").save(tmp_path / "motion.npz")
    motion = Motion.load(tmp_path / "motion.npz")
    for frame in motion:
        (person,), lens = frame.people, (frame.camera.K, frame.camera.distortion)
        pixels = cv2.projectPoints(person.vertices(), np.zeros(3), np.zeros(3), *lens)[0][:, 0]
        assert motion.body.keypoint_regressor @ person.vertices() == approx(person.keypoints3d, abs=1e-4)
        assert cv2.projectPoints(person.keypoints3d, np.zeros(3), np.zeros(3), *lens)[0][:, 0] == approx(
            person.keypoints2d, abs=0.01
        )
        assert [*pixels.min(0), *pixels.max(0)] == approx(person.box, abs=0.1)
        assert np.linalg.norm(person.lifted3d - person.keypoints3d, axis=1).mean() < 0.1


def test_the_file_has_the_documented_keys_and_no_pickles(base_motion, tmp_path):
    base_motion.save(tmp_path / "motion.npz")
    shapes = {key: value.shape for key, value in np.load(tmp_path / "motion.npz", allow_pickle=False).items()}
    assert shapes == {
        **dict.fromkeys(["frame", "time_s", "track_id", "confidence", "frame_time_s", "frame_shot"], (30,)),
        **{"box": (30, 4), "pose": (30, 52, 3), "betas": (30, 11), "transl": (30, 3), "visibility": (30, 17)},
        **{"keypoints3d": (30, 17, 3), "keypoints2d": (30, 17, 2), "lifted3d": (30, 17, 3)},
        **{"shot_K": (1, 3, 3), "shot_distortion": (1, 5), "shot_image_size": (1, 2), "shot_lens_source": (1,)},
        **{
            "shot_T_world_camera": (1, 4, 4),
            "shot_vfov_sd_deg": (1,),
            "shot_camera_moves": (1,),
            "shot_after_cut": (1,),
            "sized_ids": (0,),
            "frame_T_world_camera": (30, 4, 4),
            "frame_T_upright_camera": (30, 4, 4),
            "keypoint_sd_m": (30, 17),
            "contact": (30, 12),
            "contact_names": (12,),
            "mirrored": (),
            "rotated_deg": (),
            "shot_distortion_model": (1,),
            "hand_confidence": (30, 2),
            "expression": (30, 52),
            "face_confidence": (30,),
            "expression_names": (52,),
            "K": (3, 3),
            "joint_names": (52,),
            "parents": (52,),
        },
        **dict.fromkeys(["vfov_deg", "body_model", "body_hash", "source", "stopped_early", "format_version"], ()),
    }


def test_a_file_that_is_not_a_result_is_named(base):
    with pytest.raises(LivemeshError, match="is not a motion"):
        Motion.load(base)


def test_causal_results_do_not_depend_on_later_frames(run, base_frames, base, tmp_path):
    start = run(write_video(tmp_path / "start.mp4", base_frames[:15]), causal=True).rows
    whole = run(base, causal=True).rows
    assert start["keypoints3d"] == approx(whole["keypoints3d"][:15], abs=1e-4)


def test_a_long_run_keeps_its_rows_on_disk_and_gives_the_same(run, base, base_motion, monkeypatch):
    monkeypatch.setattr(storage, "BYTES_IN_MEMORY", 10)
    assert (run(base).rows == base_motion.rows).all()


def test_runs_repeat_exactly(run, base, base_motion):
    assert (run(base).rows == base_motion.rows).all()


def test_windows_of_a_long_track_join_without_a_seam(run, base_frames, tmp_path, monkeypatch):
    video = write_video(tmp_path / "a.mp4", (base_frames + base_frames[::-1]) * 4)
    whole = run(video).rows
    monkeypatch.setattr(body_track, "WINDOW_ROWS", 25)
    monkeypatch.setattr(body_track, "MARGIN_ROWS", 120)  # Like the real one, it covers the 4 s that the lifter sees.
    assert run(video).rows["keypoints3d"] == approx(whole["keypoints3d"], abs=1e-3)


@pytest.mark.parametrize("causal", [False, True])
def test_the_fast_quality_fills_in_the_frames_that_it_skips(run, base, causal):
    fast, usual = capture(base, Settings(causal=causal), Models(quality="fast")).rows, run(base, causal=causal).rows
    assert fast["frame"].tolist() == list(range(30))
    assert fast["confidence"].min() > 0.5
    assert 0 < pose_gap_m(fast, usual) < 0.05


def test_the_best_quality_agrees_with_the_usual(base, base_motion):
    best = capture(base, None, Models(quality="best")).rows
    assert best["frame"].tolist() == list(range(30))
    assert 0 < pose_gap_m(best, base_motion.rows) < 0.06


def test_a_narrower_lens_puts_the_person_farther(run, base):
    near, far = (run(base, fov_deg=fov).rows["transl"][:, 2].mean() for fov in (60, 30))
    assert far / near == approx(np.tan(np.radians(30)) / np.tan(np.radians(15)), rel=0.1)


def test_the_overlay_covers_the_person_and_nothing_far_from_them(base_motion, base_frames):
    frame, image = list(base_motion)[10], base_frames[10].copy()
    draw_people(image, frame)
    changed = (image != base_frames[10]).any(2)
    (person,), (rows, columns) = frame.people, np.nonzero(changed)
    assert all(changed[y, x] for x, y in person.keypoints2d[5:].astype(int))
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == approx(person.box, abs=3)


def test_leaving_the_iterator_early_ends_its_threads(base, models):
    before = threading.active_count()
    results = track(base, Settings(causal=True), models)
    assert next(results).image.shape == (400, 400, 3)
    results.close()
    assert threading.active_count() == before


def with_network_fault(models, call_number, fault):
    faulty, calls = copy.copy(models), iter(range(10**6))
    faulty.landmarker = copy.copy(models.landmarker)

    def network(batch):
        outputs = models.landmarker._network(batch)
        return fault(outputs) if next(calls) == call_number else outputs

    faulty.landmarker._network = network
    return faulty


@pytest.mark.parametrize("causal", [False, True])
def test_a_network_s_error_reaches_the_caller(base, models, causal):
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        capture(base, Settings(causal=causal), with_network_fault(models, 12, lambda _: 1 / 0))
    assert threading.active_count() == before


def test_a_nan_from_the_network_is_dropped_and_the_track_recovers(base, base_motion, models):
    rows = capture(base, None, with_network_fault(models, 12, lambda outputs: [o * np.nan for o in outputs])).rows
    assert set(rows["track_id"]) == {0}
    assert len(rows) >= 28
    assert pose_gap_m(rows, base_motion.rows[rows["frame"]]) < 0.03
