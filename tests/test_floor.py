import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from livemesh.scene.results.frames import row_type
from livemesh.scene.results.motion import Choices
from livemesh.scene.results.rows import height_m, tracks_of
from livemesh.scene.rotations import matrix_to_rotvec, rotvec_to_matrix
from livemesh.stream import LivemeshError, load, with_heights
from livemesh.stream.solve.grounding import ground
from livemesh.trackers.camera.floor import soles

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


def soles_in_world(track, body, T_world_camera):
    return body.points(soles(body), *track.bodies) @ T_world_camera[:3, :3].T + T_world_camera[:3, 3]


def test_wobbling_feet_are_planted_and_a_jump_stays_a_jump(body):
    times_s = np.arange(120) / 60
    jump_m = (0.3 - 4.9 * (times_s - 1) ** 2).clip(0)
    rows = standing(body, 0, 0.3, -4, jump_m)
    rows["transl"] *= 1 + 0.01 * np.sin(6 * times_s)[:, None]
    rows["pose"][:, 1, 0] = 0.015 * np.sin(9 * times_s)
    (track,), world = ground(tracks_of(rows), body, KNOWN_UP, (), plants_feet=True)
    feet, down = soles_in_world(track, body, world), abs(times_s - 1) > 0.35
    assert world[1] == approx([*R_CAMERA_WORLD[:, 1], CAMERA_HEIGHT_M], abs=0.02)
    assert np.linalg.det(world) == approx(1)
    assert np.median(np.linalg.norm(np.gradient(feet, axis=0)[down], axis=2)) * 60 < 0.01
    assert abs(feet[down, :, 1]).max() < 0.01
    assert feet[..., 1].min(1).max() == approx(0.3, abs=0.03)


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
    tracks, _ = ground(tracks_of(rows), body, KNOWN_UP, [0], plants_feet=True)
    sizes = [height_m(body, track.betas[0]) / height_m(body, np.zeros(11)) for track in tracks]
    assert sizes == approx([1, 1.08, 0.7, 1], abs=0.02)


def test_up_comes_from_bodies_alone_when_there_are_no_lines(body):
    rows = standing(body, 0, 0.3, -4)
    _, world = ground(tracks_of(rows), body, np.zeros((3, 3)), (), plants_feet=False)
    assert world[1, :3] @ R_CAMERA_WORLD[:, 1] > np.cos(np.radians(3))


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
    with_heights(replace(motion, choices=Choices(plants_feet=False)), {0: 1.6}).save(tmp_path / "motion.npz")
    rows = with_heights(load(tmp_path), {1: 1.75}).rows
    assert [height_m(body, betas) for betas in rows["betas"][:2]] == approx([1.6, 1.75], abs=1e-3)
    assert rows["pose"][:, 1:] == approx(motion.rows["pose"][:, 1:], abs=1e-5)
