import json

import numpy as np
import pytest
from pytest import approx

from livemesh.scene.results.frames import row_type
from livemesh.scene.results.rows import height_m, tracks_of
from livemesh.scene.rotations import matrix_to_rotvec, rotvec_to_matrix
from livemesh.stream import LivemeshError, load, with_heights
from livemesh.stream.solve.world import stances_of
from livemesh.trackers.camera.floor import find_floor

from .staged import staged

R_CAMERA_WORLD = rotvec_to_matrix(np.array([np.pi + 0.2, 0, 0]))
CAMERA_HEIGHT_M = 1.6
KNOWN_UP = 1e6 * (np.eye(3) - np.outer(R_CAMERA_WORLD[:, 1], R_CAMERA_WORLD[:, 1]))


def standing(body, track_id, x_m, z_m, heights_m=0.0, frames=120):
    """An average adult whose soles are `heights_m` above the floor, at 60 frames a second."""
    rows = np.zeros(frames, row_type(body))
    rows["frame"], rows["time_s"], rows["track_id"] = range(frames), np.arange(frames) / 60, track_id
    rows["visibility"], rows["pose"][:, 0] = 1, matrix_to_rotvec(R_CAMERA_WORLD)
    rows["transl"] = (x_m, -body.template[:, 1].min() - CAMERA_HEIGHT_M, z_m)
    rows["transl"][:, 1] += heights_m
    rows["transl"] = rows["transl"] @ R_CAMERA_WORLD.T
    return rows


def floor_of(rows, body, lines=KNOWN_UP, sized_ids=()):
    """For a fixed camera."""
    turns = np.tile(np.eye(3), (rows["frame"].max() + 1, 1, 1))
    stances = stances_of(tracks_of(rows), body, turns, 0)
    return find_floor(stances, turns, np.zeros((len(turns), 3)), lines, np.zeros((3, 3)), sized_ids)


def test_the_floor_is_under_the_feet_of_someone_who_jumps(body):
    jump_m = (0.3 - 4.9 * (np.arange(120) / 60 - 1) ** 2).clip(0)
    world = floor_of(standing(body, 0, 0.3, -4, jump_m), body).T_upright_start
    assert world[1] == approx([*R_CAMERA_WORLD[:, 1], CAMERA_HEIGHT_M], abs=0.02)
    assert np.linalg.det(world) == approx(1)


def test_lines_that_would_put_the_camera_under_the_floor_are_not_believed(body):
    wrong_up = rotvec_to_matrix(np.array([-0.25, 0, 0])) @ R_CAMERA_WORLD[:, 1]
    floor = floor_of(standing(body, 0, 0.3, -7), body, 3000 * (np.eye(3) - np.outer(wrong_up, wrong_up)))
    assert floor.camera_height_m == approx(CAMERA_HEIGHT_M, abs=0.1)


def test_the_floor_sizes_a_tall_adult_and_a_child_but_not_someone_on_a_box(body):
    people = [
        standing(body, 0, 0, -3),
        standing(body, 1, 1, -4),
        standing(body, 2, -1, -4),
        standing(body, 3, 2, -5, 0.6),
    ]
    for person, size in zip(people[1:3], (1.08, 0.7), strict=True):  # Each is first taken for an average adult.
        person["transl"] = (person["transl"] - R_CAMERA_WORLD[:, 1] * body.template[:, 1].min() * (size - 1)) / size
    rows = np.concatenate(people)
    floor = floor_of(rows, body, sized_ids=[0])
    tracks = [floor.sized(track, body) for track in tracks_of(rows)]
    assert floor.footings[3].level_m == approx(0.6, abs=0.03)
    sizes = [height_m(body, track.betas[0]) / height_m(body, np.zeros(11)) for track in tracks]
    assert sizes == approx([1, 1.08, 0.7, 1], abs=0.02)


def test_up_comes_from_bodies_alone_when_there_are_no_lines(body):
    rows = standing(body, 0, 0.3, -4)
    assert floor_of(rows, body, np.zeros((3, 3))).up @ R_CAMERA_WORLD[:, 1] > np.cos(np.radians(3))


@pytest.mark.parametrize("causal", [False, True])
def test_a_height_sets_size_and_distance_but_not_the_picture(run, base, causal):
    usual, child = run(base, causal=causal), run(base, causal=causal, height_m=1.2)
    scale = 1.2 / height_m(usual.body, usual.rows["betas"][-1])
    assert height_m(child.body, child.rows["betas"][-1]) == approx(1.2, abs=2e-3)
    assert child.rows["transl"].mean(0) == approx(scale * usual.rows["transl"].mean(0), abs=0.05)
    assert abs(child.rows["keypoints2d"] - usual.rows["keypoints2d"]).mean() < 1.5


def test_heights_can_be_given_afterwards(livemesh, base_motion, tmp_path):
    base_motion.save(tmp_path / "motion.npz")
    assert "--overwrite" in livemesh("scale", tmp_path, "--height", "0=1.9", "--out", tmp_path).stderr
    assert livemesh("scale", tmp_path, "--height", "0=1.9", "--out", tmp_path, "--overwrite").returncode == 0
    assert json.loads((tmp_path / "summary.json").read_text())["people"][0]["height_m"] == 1.9
    taller, scale = load(tmp_path), 1.9 / height_m(base_motion.body, base_motion.rows["betas"][0])
    assert taller.shots[0].T_world_camera[1, 3] == approx(scale * base_motion.shots[0].T_world_camera[1, 3], rel=0.02)
    with pytest.raises(LivemeshError, match="no person 7"):
        with_heights(base_motion, {7: 1.8})
    with pytest.raises(LivemeshError, match="in metres"):
        with_heights(base_motion, 180)


def test_heights_given_afterwards_keep_the_earlier_choices(body, tmp_path):
    times_s = np.arange(60) / 30
    pose = np.zeros((60, len(body.parents), 3))
    pose[:, 1, 0] = 0.02 * np.sin(9 * times_s)
    places = [np.tile((x_m, -body.template[:, 1].min(), -4), (60, 1)) for x_m in (-1, 1)]
    motion = staged(body, times_s, {n: (np.arange(60), pose, place) for n, place in enumerate(places)})
    motion.rows["visibility"] = 1
    with_heights(motion, {0: 1.6}).save(tmp_path / "motion.npz")
    rows = with_heights(load(tmp_path), {1: 1.75}).rows
    assert [height_m(body, betas) for betas in rows["betas"][:2]] == approx([1.6, 1.75], abs=1e-3)
    assert rows["pose"][:, 1:] == approx(motion.rows["pose"][:, 1:], abs=1e-5)


def test_someone_who_leans_sideways_does_not_roll_a_floor_that_lines_show(body):
    rows = standing(body, 0, 0.3, -4)
    rows["pose"][:, 0] = matrix_to_rotvec(rotvec_to_matrix(np.array([0, 0, 0.25])) @ R_CAMERA_WORLD)
    assert floor_of(rows, body, KNOWN_UP / 250).up[0] == approx(0, abs=0.04)
