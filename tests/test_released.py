"""What released versions stored still opens whole, and the programs in their docs still run."""

import json
import shutil
from contextlib import closing

import numpy as np
import pytest

from livemesh.cli.main import main
from livemesh.exports.results.folder import overlay_in
from livemesh.stream import load
from livemesh.viewers.replay import Replay

from .media import read_frames
from .test_cli import files_in
from .test_exports import table

RESULTS = ["hands", "two_shots"]
VERTEX_STEP = 500

DOCUMENTED_PROGRAMS = """
from livemesh.stream import track

for frame in track("dance.mp4"):
    for person in frame.people:
        print(frame.time_s, person.track_id, person.transl, person.vertices().shape)

from livemesh.stream import Settings, track

for result in track("dance.mp4", Settings(fov_deg=60)):
    for person in result.people:
        print(result.time_s, person.track_id, person.vertices().shape)

from livemesh.stream import load

for frame in load("dance"):
    for person in frame.people:
        vertices, faces = person.vertices(), frame.body.faces

from livemesh.engines.official.files import imported_bodies
from livemesh.engines.store import ModelStore
from livemesh.stream import Motion

motion = Motion.load("out/clip/motion.npz", imported_bodies(ModelStore.at()))
"""
"""Version 1's README, python.md, outputs.md and official-models.md, word for word."""


@pytest.fixture
def released(shared, tmp_path):
    """A copy that can be written in, even if the original cannot."""
    copy = shutil.copytree(shared / "released/v1", tmp_path / "v1", copy_function=shutil.copyfile)
    for folder in (copy, *filter(lambda path: path.is_dir(), copy.rglob("*"))):
        folder.chmod(0o755)
    return copy


def command(*arguments):
    assert main(list(map(str, arguments))) == 0


def vertices(results):
    return np.array([person.vertices()[::VERTEX_STEP] for result in results for person in result.people])


def test_every_sample_is_tested(shared):
    samples = {f"{path.parent.name}/{path.name}" for path in shared.glob("released/*/*") if path.is_dir()}
    assert samples == {f"v1/{name}" for name in (*RESULTS, "killed_recording")}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_loads_with_its_values_and_meshes(released, name):
    motion = load(released / name)
    assert abs(vertices(motion) - np.load(released / f"{name}_vertices.npy")).max() < 1e-4
    motion.save(released / "again.npz")
    with np.load(released / name / "motion.npz") as stored, np.load(released / "again.npz") as again:
        for key in set(stored) - {"format_version"}:
            np.testing.assert_array_equal(again[key], stored[key], key)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_replays_every_frame(released, name):
    replay = Replay(motion := load(released / name), overlay_in(released / name))
    with closing(replay.results()) as results:
        shown = [replay.show(frame) or next(results) for frame in range(len(motion))]
    assert abs(vertices(shown) - np.load(released / f"{name}_vertices.npy")).max() < 1e-4


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_exports_and_scales_in_place(released, name):
    folder = released / name
    before = load(folder)
    person = before.rows["track_id"][0]
    command("export", folder, "--export", "glb,bvh,smpl,csv,trc")
    command("export", folder, "--export", "report", "--person", person, "--out", released / "report")
    assert {"motion.glb", f"person_{person}.bvh", f"person_{person}.trc"} < set(files := files_in(folder))
    assert files_in(released / "report") == ["report.html"]
    assert len(table(folder / "joints.csv")) == len(before.rows)

    command("scale", folder, "--height", f"{person}=1.5", "--out", folder, "--overwrite")
    after, summary = load(folder), json.loads((folder / "summary.json").read_text())
    assert (files_in(folder), len(after), summary["engine"]) == (files, len(before), "open")
    assert (after.rows[["frame", "track_id"]] == before.rows[["frame", "track_id"]]).all()
    assert [one["height_m"] for one in summary["people"] if one["track_id"] == person] == [1.5]


def test_a_killed_recording_is_recovered(released):
    command("recover", folder := released / "killed_recording")
    motion = load(folder)
    assert (len(motion), files_in(folder)) == (111, ["motion.npz", "overlay.mp4", "summary.json"])
    assert len(read_frames(folder / "overlay.mp4")) > len(motion) / 2
    seen = [result for result in motion if len(result.rows)]
    assert len(seen) > len(motion) / 2
    for result in seen:
        assert result.camera.project(result.rows["keypoints3d"]) == pytest.approx(result.rows["keypoints2d"], abs=0.1)
    pixels = seen[-1].camera.project(seen[-1].people[0].vertices())
    assert np.r_[pixels.min(0), pixels.max(0)] == pytest.approx(seen[-1].people[0].box, abs=5)


def test_the_programs_in_the_docs_run(released, base, monkeypatch, capsys):
    monkeypatch.chdir(released)
    shutil.copy(base, "dance.mp4")
    for name in ("dance", "out/clip"):
        shutil.copytree("hands", name)
    exec(DOCUMENTED_PROGRAMS, names := {})
    assert capsys.readouterr().out.count("(13718, 3)") == 2 * 30
    assert (names["vertices"].shape, len(names["motion"])) == ((13718, 3), 45)
