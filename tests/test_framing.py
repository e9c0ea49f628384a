"""Black bars, and pictures that are stored on their side."""

import av
import numpy as np
import pytest
from pytest import approx

from livemesh.exports.overlay.video import write_overlay
from livemesh.stream import LivemeshWarning, Settings, load, track
from livemesh.stream.framing.bars import Window, next_window
from livemesh.stream.session import Session
from livemesh.stream.sources.files import open_source
from livemesh.stream.threads import Stopwatch
from livemesh.trackers.frame import Frame

from .media import pose_gap_m, read_frames, write_video


def window_of(image, last):
    return next_window(Frame(0, 0.0, image), last)


def barred(frames, left=0, top=0):
    return [np.pad(frame, ((top, top), (left, left), (0, 0))) for frame in frames]


@pytest.mark.parametrize(("left", "top"), [(156, 0), (0, 80)])
def test_bars_change_nothing_but_where_the_pixels_are(models, base_frames, base_motion, tmp_path, left, top):
    video = write_video(tmp_path / "a.mp4", barred(base_frames, left, top))
    motion, again = (Session(open_source(video), Settings(), models).motion(folder=tmp_path / "kept") for _ in range(2))
    (shot,), (plain,) = motion.shots, base_motion.shots
    assert shot.camera.size_px == (400 + 2 * left, 400 + 2 * top)
    assert shot.camera.K[:2, 2] == approx((200 + left, 200 + top))
    assert shot.camera.K[0, 0] == approx(plain.camera.K[0, 0], rel=0.05)
    assert abs(motion.rows["keypoints2d"] - (left, top) - base_motion.rows["keypoints2d"]).mean() < 2
    assert abs(motion.rows["box"] - (left, top) * 2 - base_motion.rows["box"]).mean() < 3
    assert shot.camera.project(motion.rows["keypoints3d"]) == approx(motion.rows["keypoints2d"], abs=0.01)
    assert again.rows["box"] == approx(motion.rows["box"], abs=0.01)


def test_bars_hide_no_cut_and_a_dark_start_adds_none(run, base_frames, tmp_path):
    other = [np.concatenate([frame[:100] // 8, frame[100:]])[:, ::-1] for frame in base_frames[15:]]
    motion = run(write_video(tmp_path / "a.mp4", barred([base_frames[0] * 0] * 2 + base_frames[:15] + other, 400)))
    assert motion.frame_shot.tolist() == [0] * 17 + [1] * 15
    assert motion.rows["track_id"].tolist() == [0] * 15 + [1] * 15


def test_frame_by_frame_results_are_of_the_whole_frame(models, base_frames, base_motion):
    frames = barred(base_frames[:4], top=60)
    for result, frame in zip(track(frames, Settings(causal=True, fov_deg=50), models, fps=30), frames, strict=True):
        assert (result.image == frame).all()
        assert (result.camera.size_px, result.camera.vfov_deg) == ((400, 520), approx(50))
        assert abs(result.rows["keypoints2d"] - (0, 60) - base_motion.rows["keypoints2d"][result.index]).mean() < 5


def test_bars_outlast_subtitles_and_flashes_but_not_a_wider_picture(base_frames):
    (frame,) = barred(base_frames[:1], top=60)
    subtitled = frame.copy()
    subtitled[480:500, 60:340] = 255
    window = Window((0, 60), (400, 400), (400, 520))
    assert window_of(frame, None) == window_of(subtitled, None) == window
    assert window_of(subtitled, window) == window_of(frame * 0 + 255, window) == window
    assert not window_of(np.pad(base_frames[0], ((60, 60), (0, 0), (0, 0)), "reflect"), window).has_bars


def test_a_dark_scene_is_not_taken_for_bars(base_frames):
    spotlight = np.exp(-(((np.arange(400) - 200) / 80) ** 2))[:, None]
    assert not window_of((base_frames[0] * spotlight).astype(np.uint8), None).has_bars


@pytest.mark.parametrize("turn_deg", [90, 180, 270])
def test_rotate_turns_the_results_and_the_overlay(run, base_frames, base_motion, tmp_path, turn_deg):
    video = write_video(tmp_path / "a.mp4", [np.rot90(frame[:, :380], turn_deg // 90) for frame in base_frames[:8]])
    run(video, rotate=turn_deg).save(tmp_path / "motion.npz")
    motion = load(tmp_path)
    assert abs(motion.rows["keypoints2d"] - base_motion.rows["keypoints2d"][:8]).mean() < 3
    write_overlay(open_source(video), motion, tmp_path / "overlay.mp4", Stopwatch())
    assert abs(read_frames(tmp_path / "overlay.mp4")[0][:60].astype(int) - base_frames[0][:60, :380]).mean() < 8


@pytest.mark.parametrize(("turn_deg", "mirror"), [(90, False), (180, False), (270, True)])
def test_a_walker_shows_which_way_is_up(run, shared, tmp_path, turn_deg, mirror):
    frames = read_frames(shared / "clips/lab_walk/video.mp4", size=(360, 640))[::3]
    times_s = np.arange(len(frames)) / 20
    upright = run(write_video(tmp_path / "upright.mp4", frames, times_s), mirror=mirror)
    video = write_video(tmp_path / "a.mp4", [np.rot90(frame, turn_deg // 90) for frame in frames], times_s)
    with pytest.warns(LivemeshWarning, match=f"--rotate {turn_deg}"):
        motion = run(video, mirror=mirror)
    assert (upright.rotated_deg, motion.rotated_deg) == (0, turn_deg)
    assert pose_gap_m(motion.rows, upright.rows) < 0.04
    if mirror:
        assert run(video, rotate=0).shots[0].camera.size_px == (640, 360)


@pytest.mark.parametrize(("clip", "quarters"), [("pushup", 0), ("overhead_hlg", 1), ("overhead_hlg", 2)])
def test_someone_who_lies_down_turns_nothing(run, shared, tmp_path, clip, quarters):
    with av.open(shared / "wild" / clip / "video.mp4") as container:
        size = [side // 4 * 2 for side in (container.streams.video[0].width, container.streams.video[0].height)]
    frames = read_frames(shared / "wild" / clip / "video.mp4", 0, 100, size)[::4]
    motion = run(write_video(tmp_path / "a.mp4", [np.rot90(frame, quarters) for frame in frames], np.arange(25) / 7.5))
    assert len(motion.rows) > 15
    assert motion.rotated_deg == 0
