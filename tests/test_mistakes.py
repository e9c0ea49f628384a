"""What users get wrong is understood, or named; it is never passed over."""

import os
import shutil
from argparse import ArgumentTypeError
from contextlib import closing

import numpy as np
import PIL.Image
import pytest
from pytest import approx

from livemesh.cli.flags import parser
from livemesh.cli.flags.values import heights, number, rate, seconds
from livemesh.cli.main import main
from livemesh.engines.backends.openvino_backend import OpenVinoBackend
from livemesh.engines.vision.detector import Detector
from livemesh.exports.overlay.footage import Footage
from livemesh.exports.overlay.video import write_overlay
from livemesh.scene.region import Region
from livemesh.stream import LivemeshError, LivemeshWarning, Tracker, capture, load
from livemesh.stream.sources.files import open_source
from livemesh.stream.threads import Stopwatch

from .media import read_frames, write_video


@pytest.fixture
def process(models, monkeypatch, capsys, tmp_path):
    """Runs `livemesh process` here, and gives what it printed."""
    for module in ("process", "batch"):
        monkeypatch.setattr(f"livemesh.cli.commands.{module}.models_from", lambda _: models)

    def call(*arguments):
        assert main(["process", *map(str, arguments), "--out", str(tmp_path / "out")]) == 0
        return capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("read", "texts", "value"),
    [
        (heights, ["1.82", "1,82", "1.82m", "1,82 M", "182cm"], 1.82),
        (heights, ["5'11", "5' 11\"", "5ft11", "5\u201911\u201d"], 1.8034),
        (heights, ["0=1.82,1=1.64", "0=1,82,1=1,64", "0=182cm; 1=1.64,"], {0: 1.82, 1: 1.64}),
        (seconds, ["90.5", "90,5", "90.5s", "1:30.5", "0:01:30.5", "00:01:30,500"], 90.5),
        (seconds, ["75:00", "1:15:00"], 4500),
        (rate, ["29.97", "29,97", "30000/1001"], 29.97),
    ],
)
def test_values_are_read_as_people_type_them(read, texts, value):
    assert [read(text) for text in texts] == [approx(value, abs=1e-4)] * len(texts)


@pytest.mark.parametrize(
    ("read", "texts"),
    [
        (heights, ["tall", "5'13", "1.82,1.64", "0=1.8,0=1.7", "a=1.8", "1m82"]),
        (seconds, ["00:00:01:05", "00:00:01;05", "1:75", "1.5:30", "-1:30", "1,000", "nan"]),
        (number, ["1,000"]),
    ],
)
def test_values_that_could_be_misread_get_an_example(read, texts):
    for text in texts:
        with pytest.raises(ArgumentTypeError, match=r"such as|as 0=1\.82"):
            read(text)


def test_a_comma_after_the_formats_is_allowed():
    assert parser().parse_args(["export", "a", "--export", "glb,"]).export == ("glb",)


def test_ids_that_nobody_has_are_named(process, run, base_frames, tmp_path):
    video = write_video(tmp_path / "a.mp4", base_frames[:10])
    assert "no person 3, so the results are empty; the ids seen are 0" in process(video, "--person", 3).err
    with pytest.warns(LivemeshWarning, match="no person 3 to give a height to; the ids seen are 0"):
        run(video, height_m={0: 1.6, 3: 1.9})


def test_one_person_across_a_cut_is_not_called_two(process, base_frames, tmp_path):
    other = [np.concatenate([frame[:100] // 8, frame[100:]])[:, ::-1] for frame in base_frames[10:20]]
    video = write_video(tmp_path / "a.mp4", base_frames[:10] + other)
    assert "At most 1 person at once, under 2 ids, in 20 frames" in process(video, "--no-overlay").out


def test_numbered_pictures_are_one_take_with_fps_and_get_a_hint_without(process, base_frames, tmp_path):
    (tmp_path / "take").mkdir()
    for n in range(8, 12):
        PIL.Image.fromarray(base_frames[n]).save(tmp_path / f"take/{n}.jpg")
    assert "1 person in 4 frames" in process(tmp_path / "take", "--fps", 50).out
    assert load(tmp_path / "out").frame_time_s == approx(np.arange(4) / 50)
    assert len(read_frames(tmp_path / "out/overlay.mp4")) == 4
    shutil.rmtree(tmp_path / "out")
    assert "add --fps" in process(tmp_path / "take", "--no-overlay").err


def test_times_in_milliseconds_are_noticed(models, base_frames):
    with Tracker(None, models) as tracker, pytest.warns(LivemeshWarning, match="not milliseconds"):
        for n in range(2):
            tracker.update(base_frames[n], 33 * n)


def test_a_compiled_network_with_damaged_weights_is_made_again(models, base_frames, tmp_path):
    def faces_px():
        detector = Detector(OpenVinoBackend(tmp_path, 1), models.store)
        return [found.face_px.tolist() for found in detector(base_frames[0], Region(200, 200, 400))]

    expected = faces_px()
    (kept,) = tmp_path.iterdir()
    content = bytearray(kept.read_bytes())
    content[len(content) // 4 : len(content) // 4 + 65_536] = bytes(65_536)
    kept.write_bytes(content)
    assert faces_px() == expected != []
    assert kept.read_bytes() != content
    made_ns = kept.stat().st_mtime_ns
    assert (faces_px(), kept.stat().st_mtime_ns) == (expected, made_ns)


@pytest.mark.parametrize(
    ("keys", "edit", "cause"),
    [
        (["pose"], lambda pose: np.where(np.arange(30)[:, None, None] == 7, np.nan, pose), "`pose` .* entry 7"),
        (["pose"], lambda pose: pose[:1], "`pose` has 1 entries"),
        (["frame_time_s"], lambda times: times[:10], "`frame_time_s` has 10"),
        ("frame_", lambda values: values[:10], "within the 10 entries"),
        (["frame"], lambda frame: frame[::-1], "in order"),
    ],
)
def test_an_edited_result_is_refused_with_its_fault(base_motion, tmp_path, keys, edit, cause):
    base_motion.save(tmp_path / "motion.npz")
    stored = dict(np.load(tmp_path / "motion.npz"))
    keys = [key for key in stored if key.startswith(keys)] if isinstance(keys, str) else keys
    np.savez(tmp_path / "motion.npz", **stored | {key: edit(stored[key]) for key in keys})
    with pytest.raises(LivemeshError, match=cause):
        load(tmp_path)


def test_a_result_that_is_not_there_is_named():
    with pytest.raises(LivemeshError, match="nope: No such file"):
        load("nope")


@pytest.mark.parametrize("kept", [0.001, 0.8])
def test_a_truncated_overlay_gives_the_pictures_that_it_has(base, base_motion, tmp_path, kept):
    overlay = tmp_path / "overlay.mp4"
    write_overlay(open_source(base), base_motion, overlay, Stopwatch())
    os.truncate(overlay, int(overlay.stat().st_size * kept))
    with pytest.warns(LivemeshWarning, match="without it"), closing(Footage(base_motion, overlay)) as footage:
        shown = [footage.picture(n) is not None for n in (*range(30), 0)]
    assert (shown[0], shown[29], shown[30]) == (kept > 0.5, False, kept > 0.5)


def test_pillow_s_pictures_are_sources_and_other_things_are_refused(models, base_frames):
    picture = PIL.Image.fromarray(base_frames[0]).convert("RGBA")
    assert len(capture(picture, None, models).rows) == 1
    assert len(capture([picture] * 2, None, models, fps=30)) == 2
    with pytest.raises(LivemeshError, match="not int"):
        capture(0, None, models, fps=30)


def test_models_from_before_a_fork_are_refused(models, base_frames, monkeypatch):
    monkeypatch.setattr(os, "getpid", os.getppid)
    with pytest.raises(LivemeshError, match="fork"):
        capture(base_frames[0], None, models)
