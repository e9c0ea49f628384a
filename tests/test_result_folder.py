"""A result on disk: whose files are whose, and what a kill, a stop or a second run can do to it."""

import itertools
import json
import os
import shutil
import threading
from dataclasses import replace

import PIL.Image
import pytest

from livemesh.cli.main import main
from livemesh.exports import export
from livemesh.exports.registry import Export
from livemesh.exports.results.folder import ResultFolder, overlay_in
from livemesh.exports.results.job import JobOptions, run_job
from livemesh.exports.results.publish import publish
from livemesh.stream import LivemeshError, Settings, load

from .media import write_video
from .staged import dancers
from .test_cli import files_in
from .test_exports import TIMES_S, table

RESULT = ["motion.npz", "summary.json"]


@pytest.fixture(scope="module")
def motion(body):
    return dancers(body, TIMES_S)


@pytest.fixture(scope="module")
def clip(base_frames, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", base_frames[:12])


@pytest.fixture
def job(clip, models):
    def run(out, path=clip, stop_in="", **options):
        """`stop_in` is the stage in which it is told to stop, at its second step."""
        stop = threading.Event()

        def watch(progress):
            if progress.stage == stop_in and progress.done == 2:
                stop.set()

        return run_job(path, out, JobOptions(**{"overlay": False} | options), lambda: models, watch, stop)

    return run


@pytest.fixture
def command(models, monkeypatch, capsys):
    """Runs a command in this process, and gives its status and all that it printed."""
    monkeypatch.setattr("livemesh.cli.options.ModelChoice.load", lambda _: models)
    return lambda *arguments: (main(list(map(str, arguments))), "".join(capsys.readouterr()))


def contents(folder):
    paths = (path for path in folder.glob("[!.]*/**/*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in (*paths, *folder.glob("[!.]*.*"))}


def published(path, motion, formats=""):
    with ResultFolder(path) as folder:
        publish(folder, motion, {}, exports=[Export(format) for format in formats.split()])
    return path


def as_version_1(folder):
    shutil.rmtree(folder / ".livemesh")
    return folder


def test_overwrite_deletes_only_its_own_files(job, tmp_path):
    mine = {"person_1.bvh": b"mine", "angles.csv": b"mine", "overlay.mp4": b"mine"}
    for name, content in mine.items():
        (tmp_path / name).write_bytes(content)
    job(tmp_path, formats=("bvh", "trc"))
    (tmp_path / "person_0.mot").write_bytes(b"edited")
    job(tmp_path, earlier="overwrite")
    assert files_in(tmp_path) == sorted([*RESULT, *mine, "person_0.mot"])
    assert mine.items() <= contents(tmp_path).items()
    assert overlay_in(tmp_path) is None


@pytest.mark.parametrize(("name", "format"), [("angles.csv", "csv"), ("person_0.bvh", "bvh")])
def test_another_file_in_the_way_is_named_and_nothing_changes(job, motion, tmp_path, name, format):
    published(tmp_path, motion)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(LivemeshError, match=f"{name} is in the way"):
        job(tmp_path, formats=(format,), earlier="overwrite")
    with pytest.raises(LivemeshError, match=f"{name} is in the way"):
        export(motion, tmp_path, ["trc", format], overwrite=True)
    assert contents(tmp_path) == before


def test_a_second_export_replaces_the_first_when_told(motion, tmp_path):
    export(motion, tmp_path, "csv,trc")
    alone = replace(motion, rows=motion.rows[motion.rows["track_id"] == 3])
    with pytest.raises(LivemeshError, match="--overwrite"):
        export(alone, tmp_path, "csv,trc")
    export(alone, tmp_path, "csv,trc", overwrite=True)
    assert files_in(tmp_path) == ["angles.csv", "joints.csv", "person_3.mot", "person_3.trc"]
    assert {line["person"] for line in table(tmp_path / "joints.csv")} == {"3"}


def test_a_list_cannot_name_files_outside_the_folder(motion, tmp_path):
    out = published(tmp_path / "out", motion)
    shutil.copy(out / "summary.json", tmp_path)
    listing = json.loads((out / ".livemesh/files.json").read_text())
    listing["files"]["../summary.json"] = listing["files"]["summary.json"]
    (out / ".livemesh/files.json").write_text(json.dumps(listing))
    published(out, motion)
    assert (tmp_path / "summary.json").exists()


def test_in_a_version_1_folder_only_what_is_written_again_goes(job, motion, tmp_path):
    before = contents(as_version_1(published(tmp_path, motion, "bvh csv")))
    export(motion, tmp_path, "trc")  # Which gives the folder a list.
    (tmp_path / ".partial-k3_x9q0a").mkdir()
    with pytest.raises(LivemeshError, match="--overwrite"):
        job(tmp_path)
    job(tmp_path, formats=("bvh",), earlier="overwrite")
    after = contents(tmp_path)
    assert files_in(tmp_path) == sorted(before)
    assert {name for name in before if after[name] != before[name]} == {*RESULT, "person_0.bvh"}


@pytest.mark.parametrize("stage", ["Tracking", "Drawing", "Exporting ply"])
def test_a_stopped_overwrite_keeps_the_earlier_result_and_resumes(job, motion, tmp_path, stage):
    before = contents(published(tmp_path, motion, "trc"))
    options = {"overlay": True, "formats": ("ply",)}
    assert job(tmp_path, stop_in=stage, earlier="overwrite", **options).state == "stopped"
    assert contents(tmp_path) == before
    assert job(tmp_path, earlier="resume", **options).state == "done"
    assert files_in(tmp_path) == ["motion.npz", "overlay.mp4", "ply", "summary.json"]
    assert len(load(tmp_path)) == 12


def test_with_no_earlier_result_a_stop_saves_the_frames_so_far(job, base, tmp_path):
    assert job(tmp_path, stop_in="Tracking").state == "stopped"
    assert 0 < len(load(tmp_path)) < 12
    with pytest.raises(LivemeshError, match="another input"):
        job(tmp_path, base, earlier="resume")
    job(tmp_path, earlier="resume", settings=Settings(smoothing=2))
    assert (len(load(tmp_path)), files_in(tmp_path)) == (12, RESULT)


def test_a_kill_at_any_step_leaves_one_result_and_the_next_run_mends_it(motion, tmp_path, monkeypatch):
    """What a kill would leave is copied aside before each call that changes a folder."""
    two_frames = replace(motion, rows=motion.rows[motion.rows["frame"] // 2 == 15])
    out = published(tmp_path / "out", two_frames, "csv trc")
    (out / "person_1.bvh").write_text("mine")
    old, numbers, busy = contents(out), itertools.count(), threading.Lock()

    def copying_first(change):
        def call(*arguments, **options):
            if busy.acquire(blocking=False):
                shutil.copytree(out, tmp_path / f"killed_{next(numbers)}")
                busy.release()
            return change(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "rmdir", "mkdir"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        published(out, replace(two_frames, source="new.mp4"), "csv ply")
    new, mended = contents(out), []
    for killed in tmp_path.glob("killed_*"):
        left = contents(killed)
        assert {"motion.npz", "person_1.bvh"} <= left.keys()
        assert left.items() <= old.items() or left.items() <= new.items()
        ResultFolder(killed).close()
        mended.append([old, new].index(contents(killed)))
        assert files_in(published(killed, motion)) == ["motion.npz", "person_1.bvh", "summary.json"]
        assert not (killed / ".livemesh/stage").exists()
    assert min(mended.count(0), mended.count(1)) > 5


@pytest.mark.parametrize("earlier", ["resume", "overwrite"])
def test_a_kill_while_meshes_are_exported_stops_no_later_run(job, clip, models, tmp_path, earlier):
    def copy_as_killed(progress):
        if progress[:2] == ("Exporting obj", 1):
            shutil.copytree(tmp_path / "out", tmp_path / "killed")

    options = {"formats": ("obj",), "end_s": 0.1}
    run_job(clip, tmp_path / "out", JobOptions(overlay=False, **options), lambda: models, copy_as_killed)
    assert job(tmp_path / "killed", earlier=earlier, **options).state == "done"
    assert contents(tmp_path / "killed").keys() == contents(tmp_path / "out").keys()
    assert files_in(tmp_path / "killed") == ["motion.npz", "obj", "summary.json"]


def test_a_second_run_into_one_folder_is_refused(command, clip, motion, tmp_path):
    with ResultFolder(published(tmp_path, motion)):
        for arguments in (
            ["process", clip, "--out", tmp_path],
            ["live", clip, "--view", "none", "--record", tmp_path],
            ["scale", tmp_path, "--height", 1.7, "--out", tmp_path],
            ["export", tmp_path],
        ):
            assert command(*arguments, "--overwrite") == (1, f"livemesh: another run is still writing in {tmp_path}\n")


def test_a_folder_run_adds_new_exports_and_tells_files_of_one_name_apart(command, base_frames, tmp_path):
    (tmp_path / "in").mkdir()
    PIL.Image.fromarray(base_frames[0]).save(tmp_path / "in/a.bmp")
    process = "process", tmp_path / "in", "--out", tmp_path, "--no-overlay"
    assert command(*process)[0] == 0
    assert "exported csv" in command(*process, "--export", "csv")[1]
    assert files_in(tmp_path / "a") == ["angles.csv", "joints.csv", *RESULT]
    assert "1 skipped" in command(*process, "--export", "csv")[1]

    before = contents(tmp_path / "a")
    PIL.Image.fromarray(base_frames[9]).save(tmp_path / "in/a.bmp")
    status, printed = command(*process)
    assert (status, "a different file" in printed, contents(tmp_path / "a")) == (1, True, before)
    assert command(*process, "--overwrite")[0] == 0
    as_version_1(tmp_path / "a")
    assert "1 skipped" in command(*process)[1]


def test_scale_exports_the_same_people_again_and_keeps_the_overlay(command, job, motion, tmp_path):
    out = published(tmp_path / "two", motion)
    export(motion, out, "csv,trc", person=3)
    before = contents(out)
    angles = table(out / "angles.csv")
    assert command("scale", out, "--height", "3=1.3", "--out", out, "--overwrite")[0] == 0
    assert contents(out).keys() == before.keys()
    assert {name for name, _ in contents(out).items() & before.items()} <= {"angles.csv", "person_3.mot"}
    for line, earlier in zip(table(out / "angles.csv"), angles, strict=True):
        for name in (name for name in line if line[name] != earlier[name]):  # Only a last digit's rounding.
            assert "elevation" in name
            assert float(line[name]) == pytest.approx(float(earlier[name]), abs=0.011)
    assert {line["person"] for line in table(out / "joints.csv")} == {"3"}

    job(out := tmp_path / "drawn", overlay=True)
    assert command("scale", out, "--height", 1.3, "--out", out, "--overwrite")[0] == 0
    assert overlay_in(out) == out / "overlay.mp4"


def test_overwriting_with_other_solver_settings_skips_the_image_networks(job, models, tmp_path, monkeypatch):
    chosen = Settings(height_m=1.4, smoothing=0, fov_deg=50)
    job(tmp_path / "fresh", settings=chosen)
    job(tmp_path / "again")
    monkeypatch.setattr(models, "landmarker", None)
    monkeypatch.setattr(models, "detector", None)
    job(tmp_path / "again", settings=chosen, earlier="overwrite")
    fresh, again = (load(tmp_path / name).rows["keypoints3d"] for name in ("fresh", "again"))
    assert abs(again - fresh).max() < 0.001


@pytest.mark.parametrize("damage", ["emptied", "halved", "scrambled", "another input"])
def test_a_cache_that_cannot_be_used_is_discarded(job, base, tmp_path, damage):
    job(tmp_path / "fresh")
    job(tmp_path / "again", **{"path": base, "start_s": 0.8} if damage == "another input" else {})
    for path in filter(lambda path: path.is_file(), (tmp_path / "again/.livemesh/observations").rglob("*")):
        whole = path.read_bytes()
        half = whole[: len(whole) // 2]
        path.write_bytes({"emptied": b"", "halved": half, "scrambled": half + b"\xff\n" * len(half)}.get(damage, whole))
    job(tmp_path / "again", earlier="overwrite")
    fresh, again = (load(tmp_path / name).rows["keypoints3d"] for name in ("fresh", "again"))
    assert abs(again - fresh).max() < 0.001
