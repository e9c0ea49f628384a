"""The camera's pose in every frame: corners, turning, travel, and the world that results."""

import cv2
import numpy as np
import pytest
from pytest import approx

from livemesh.scene.camera import Camera
from livemesh.scene.rotations import matrix_to_rotvec, rotvec_to_matrix
from livemesh.stream import Settings, Tracker, capture, load
from livemesh.trackers.body.supports import POINTS, SOLES
from livemesh.trackers.camera.lens import LensEvidence
from livemesh.trackers.camera.motion.corners import CORNER, CornerTracker, matched
from livemesh.trackers.camera.motion.odometry import Odometry
from livemesh.trackers.camera.motion.stillness import Stillness
from livemesh.trackers.camera.motion.travel import Travel
from livemesh.trackers.camera.panning import Panning
from livemesh.trackers.camera.stance import Stance
from livemesh.trackers.frame import Frame

CAMERA = Camera.from_vfov(45, (960, 540))
UP = np.array([0, -1.0, 0])
TIMES_S = np.arange(90) / 30


def texture(contrast, rng):
    return cv2.GaussianBlur(rng.normal(128, contrast, (180, 420, 3)), (0, 0), 2).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("pan_px", "walk_px"), [(0, 6), (1, 0), (4, 0), (2, 6)])
def test_the_camera_moves_when_the_scene_does_whatever_a_patterned_person_does(pan_px, walk_px):
    rng, tracker, stillness = np.random.default_rng(0), CornerTracker(), Stillness()
    wall, shirt = texture(100, rng), texture(500, rng)
    for n in range(20):
        picture, left = wall[:, n * pan_px :][:, :320].copy(), 20 + n * walk_px
        picture[:, left : left + 170] = shirt[:, :170]
        if (corners := tracker.update(Frame(n, n / 10, picture), [np.array([left, 0, left + 170, 180])])) is not None:
            stillness.update(corners)
    assert stillness.has_moved == (pan_px > 0)


def test_corners_are_followed_past_a_flash_and_cost_no_flow_while_they_stay():
    wall, tracker = texture(200, np.random.default_rng(0)), CornerTracker()
    pictures = [wall[:, :320], wall[:, :320], np.full_like(wall[:, :320], 255), wall[:, 3:323]]
    first, same, flash, moved = (
        tracker.update(Frame(n, n / 30, picture.copy()), []) for n, picture in enumerate(pictures)
    )
    then, now = matched(first, moved)
    assert same is flash is None
    assert len(now) > 80
    assert 320 * np.median(moved["xy"][now] - first["xy"][then], 0) == approx([-3, 0], abs=0.05)


def filmed(rng, turns, centres_m, zooms=None):
    """Each frame's corners, of a floor 1.5 m down and of things beyond it, a tenth of which move by themselves."""
    points = rng.uniform((-14, 1.5, 2), (14, 1.5, 18), (500, 3))
    points[::3] = rng.uniform((-30, -8, 20), (30, 1, 40), (167, 3))
    drift = rng.normal(0, 0.02, points.shape) * (rng.random((len(points), 1)) < 0.1)
    for n, (R, centre_m) in enumerate(zip(turns, centres_m, strict=True)):
        points_camera = (points + n * drift - centre_m) @ R / (1, 1, 1 if zooms is None else zooms[n])
        pixels = CAMERA.project(points_camera) + rng.normal(0, 0.3, (len(points), 2))
        seen = np.flatnonzero((points_camera[:, 2] > 1) & ((pixels > 0) & (pixels < CAMERA.size_px)).all(1))
        yield np.array(list(zip(seen, pixels[seen] / 960, strict=True)), CORNER)


def path_of(corners, feet_m=None):
    """The turns and centres that are found. `feet_m` is where someone's feet are, from each frame's camera."""
    odometry, travel, start = Odometry(), Travel(), 0
    legs = [
        leg for each, time_s in zip(corners, TIMES_S, strict=True) if (leg := odometry.update(each, CAMERA, time_s))
    ]
    legs = [leg for leg in (*legs, odometry.finish()) if len(leg.offsets)]
    for leg in legs:
        own, start = slice(start, start + len(leg.offsets)), start + len(leg.offsets)
        people = []
        if feet_m is not None:
            points_m = np.tile(feet_m[own, None] + UP, (1, len(POINTS), 1))
            points_m[:, SOLES] -= UP
            count = len(points_m)
            people = [Stance(np.arange(count), TIMES_S[own], points_m, points_m[:, :4], np.ones(count, bool))]
        travel.add(leg, len(leg.offsets) / 30, people, UP)
    steps_m = [np.diff(leg.offsets, axis=0, prepend=0) * m for leg, m in zip(legs, travel.units_m(), strict=True)]
    return np.concatenate([leg.R_start_camera for leg in legs]), np.cumsum(np.concatenate(steps_m), 0)


def waving(rng, size_rad):
    return rotvec_to_matrix(size_rad * np.sin(np.outer(TIMES_S, rng.uniform(1, 3, 3))) * (0.4, 1, 0.3))


def angles_deg(one, other):
    return np.degrees(np.linalg.norm(matrix_to_rotvec(one.mT @ other), axis=1))


@pytest.mark.parametrize("seed", range(6))
def test_a_camera_that_only_turns_goes_nowhere_and_tells_its_lens(seed):
    rng = np.random.default_rng(seed)
    turns = waving(rng, 0.25)
    corners = list(filmed(rng, turns, np.zeros((90, 3))))
    found_turns, centres_m = path_of(corners)
    assert angles_deg(found_turns, turns).max() < 0.15
    assert not centres_m.any()
    panning, lens = Panning(), LensEvidence(False)
    for each in corners:
        panning.update(each, CAMERA.size_px)
    lens.add_panning(panning, CAMERA.size_px)
    assert lens.shot(CAMERA.size_px).camera.vfov_deg == approx(45, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_corners_that_slip_a_little_are_not_taken_for_travel(seed):
    rng = np.random.default_rng(seed)
    corners = list(filmed(rng, waving(rng, 0.02), np.zeros((90, 3))))
    for each, time_s in zip(corners, TIMES_S, strict=True):
        each["xy"][each["id"] % 3 == 0, 0] += 0.003 * np.sin(1.5 * time_s)
    assert not path_of(corners)[1].any()


@pytest.mark.parametrize("seed", range(6))
def test_a_camera_s_travel_is_measured_by_someone_who_stands(seed):
    rng = np.random.default_rng(seed)
    heading = rng.uniform(0, 2 * np.pi)
    turns, centres_m = waving(rng, 0.05), np.outer(TIMES_S, (0.9 * np.sin(heading), 0, 0.9 * np.cos(heading)))
    found_turns, found_m = path_of(filmed(rng, turns, centres_m), np.array([0, 1.5, 6]) - centres_m)
    assert angles_deg(found_turns, turns).max() < 0.5
    assert np.linalg.norm(found_m - centres_m, axis=1).max() < 0.05 * 0.9 * 3


def test_a_zoom_is_not_taken_for_the_person_walking():
    zooms = np.exp(0.15 * TIMES_S)
    feet_m = np.array([0, 1.5, 6]) / np.column_stack([np.ones((90, 2)), zooms])
    corners = filmed(np.random.default_rng(0), np.tile(np.eye(3), (90, 1, 1)), np.zeros((90, 3)), zooms)
    assert np.ptp(feet_m + path_of(corners, feet_m)[1], axis=0).max() < 0.15 * np.ptp(feet_m[:, 2])


def test_a_blank_wall_is_a_still_camera():
    turns, centres_m = path_of([np.empty(0, CORNER)] * 90)
    assert (turns == np.eye(3)).all()
    assert not centres_m.any()


LENS = Camera.from_vfov(30, (400, 400))


def turned(frames, turns):
    return [
        cv2.warpPerspective(frame, LENS.K @ R.T @ np.linalg.inv(LENS.K), (400, 400), borderMode=cv2.BORDER_REFLECT)
        for frame, R in zip(frames, turns, strict=True)
    ]


def hips_world(motion):
    T = motion.frame_T_world_camera
    return (T[:, :3, :3] @ motion.rows["keypoints3d"][:, 11:13].mean(1)[..., None])[..., 0] + T[:, :3, 3]


@pytest.mark.parametrize("causal", [False, True])
def test_a_panning_camera_gives_the_world_that_a_fixed_one_does(base_frames, models, tmp_path, causal):
    turns = rotvec_to_matrix(np.outer(np.arange(30) / 30, (0.02, 0.06, 0.04)))
    choices = Settings(fov_deg=30, causal=causal)
    fixed, panned = (capture(frames, choices, models, fps=30) for frames in (base_frames, turned(base_frames, turns)))
    panned.save(tmp_path / "motion.npz")
    T = load(tmp_path).frame_T_world_camera
    assert (fixed.frame_T_world_camera == fixed.shots[0].T_world_camera).all()
    assert (panned.shots[0].camera_moves, panned.shots[0].T_world_camera) == (True, None)
    assert angles_deg(T[0, :3, :3].T @ T[:, :3, :3], turns).mean() < (0.6 if causal else 0.3)
    assert not np.ptp(T[:, :3, 3], axis=0).any()
    assert [frame.shot.T_upright_camera for frame in panned] == approx(T)
    gaps_m = hips_world(panned) - hips_world(fixed)
    assert np.ptp(gaps_m[:, 0]) < 0.1
    assert abs(gaps_m[:, 1]).mean() < 0.05


def test_live_a_bump_keeps_the_floor(base_frames, models):
    turns = rotvec_to_matrix(np.outer(np.arange(30) >= 12, (0.03, 0, 0.02)))
    with Tracker(Settings(fov_deg=30), models) as tracker:
        results = [tracker.update(frame, n / 10) for n, frame in enumerate(turned(base_frames, turns))]
    assert all(result.T_world_camera is not None for result in results[3:])
    assert angles_deg(results[-1].T_start_camera[None, :3, :3], turns[-1:]) < 0.2


def test_frames_that_are_skipped_turn_with_the_others(base_frames, models):
    turns = rotvec_to_matrix(np.outer(np.arange(30), (0, 0.003, 0)))
    T = capture(turned(base_frames, turns), Settings(fov_deg=30), models, fps=90).frame_T_world_camera
    assert angles_deg(T[1:, :3, :3], T[:-1, :3, :3]) == approx(np.degrees(0.003), rel=0.4)
