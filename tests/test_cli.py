import json
import shutil
import subprocess
import sys

import av
import numpy as np
import PIL.Image
import pytest

from livemesh.stream import Motion

from .conftest import ROOT
from .media import read_frames, write_sound, write_video


def files_in(folder):
    """All that is in a result's folder, but for the hidden one that holds its list and its cache."""
    return sorted(path.name for path in folder.iterdir() if path.name != ".livemesh")


def assert_refused(result, cause):
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr


def test_process_writes_its_three_files_and_overwrites_only_when_told(livemesh, base, tmp_path):
    assert livemesh("process", base, "--out", tmp_path, "--fov", 40).returncode == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    (shot,) = summary["shots"]
    assert (shot["image_size"], shot["vfov_deg"], shot["lens_source"]) == ([400, 400], 40, "fov")
    assert [person["frames"] for person in summary["people"]] == [30]
    assert len(read_frames(tmp_path / "overlay.mp4")) == len(Motion.load(tmp_path / "motion.npz")) == 30

    assert_refused(livemesh("process", base, "--out", tmp_path), "--overwrite")
    assert_refused(livemesh("process", tmp_path / "overlay.mp4", "--out", tmp_path, "--overwrite"), "replace the input")
    assert livemesh("process", base, "--out", tmp_path, "--overwrite", "--no-overlay", "--causal").returncode == 0
    assert files_in(tmp_path) == ["motion.npz", "summary.json"]
    assert json.loads((tmp_path / "summary.json").read_text())["shots"][0]["lens_source"] == "estimate"


def test_a_picture_gets_a_picture(livemesh, base_frames, tmp_path):
    PIL.Image.fromarray(base_frames[0]).save(tmp_path / "a.png")
    assert "1 person in 1 frame" in livemesh("process", tmp_path / "a.png", "--out", tmp_path).stdout
    assert abs(np.asarray(PIL.Image.open(tmp_path / "overlay.jpg"), int) - base_frames[0]).max() > 80


def test_nobody_gives_valid_empty_results(livemesh, base_frames, tmp_path):
    video = write_video(tmp_path / "sky.mp4", [frame[:60] for frame in base_frames])
    assert livemesh("process", video, "--out", tmp_path).returncode == 0
    motion = Motion.load(tmp_path / "motion.npz")
    assert (len(motion), motion.rows["pose"].shape) == (30, (0, 52, 3))
    assert json.loads((tmp_path / "summary.json").read_text())["people"] == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", None, "does not exist"),
        ("a.mp4", b"", "is empty"),
        ("a.mp4", b"<html>Please log in</html>", "not a video"),
        ("a.txt", b"Some notes.\n" * 500, "not a video"),
        ("a.jpg", b"Some notes.\n" * 500, "no frame"),
        ("a.m4a", "sound", "only sound"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_input_gets_one_line(livemesh, tmp_path, name, content, cause):
    if content == "sound":
        with av.open(tmp_path / name, "w") as container:
            write_sound(container, 1, 0)
    elif content is not None:
        (tmp_path / name).write_bytes(content)
    assert_refused(livemesh("process", tmp_path / name, "--out", tmp_path / "out"), cause)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--fov", "nan"], "field of view"), (["--fov", "wide"], "--fov"), (["--intrinsics", "none.json"], "none.json")],
)
def test_bad_flags_get_one_line(livemesh, base, tmp_path, flags, cause):
    assert_refused(livemesh("process", base, "--out", tmp_path, *flags), cause)


def test_models_lists_licences_and_a_copied_store_works_offline(livemesh, models, base, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    listing = livemesh("models", "--models", tmp_path / "store").stdout
    assert all(words in listing for words in ("pose_detection.tflite", "not fetched", "Apache-2.0, Google"))
    process = "process", base, "--out", tmp_path / "out", "--models", tmp_path / "store", "--no-overlay"
    assert_refused(livemesh(*process), "could not be fetched")
    for path in models.store.folder.glob("*.tflite"):
        shutil.copy(path, tmp_path / "store")
    assert livemesh(*process).returncode == 0


def test_bench_times_every_stage(livemesh, base):
    output = livemesh("bench", base).stdout
    assert all(f"\n{stage} " in output for stage in ("decode", "search", "landmarks", "lift and fit", "draw", "encode"))


def test_run_py_is_the_same_program_or_says_how_to_install():
    def run(*flags):
        return subprocess.run([sys.executable, *flags, ROOT / "run.py", "--help"], capture_output=True, text=True)

    assert "process" in run().stdout
    assert_refused(run("-S"), "-m pip install")
