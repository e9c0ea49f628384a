"""The fit over a whole take, on made-up motion whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

from livemesh.engines.fitting.banded import solve_banded
from livemesh.engines.fitting.fitter import FIRST_TURN, differentiate
from livemesh.engines.fitting.sequence import Quadratic
from livemesh.engines.open.engine import fit_points, targets
from livemesh.engines.open.lifter import Lifted
from livemesh.engines.open.view import Rays
from livemesh.scene.body_track import Bodies, BodyTrack, FitEvidence
from livemesh.scene.rotations import rotvec_to_matrix
from livemesh.scene.skeleton import BODY_JOINTS, CONTACTS, KEYPOINTS, indices
from livemesh.trackers.body.smoothing import Smoother
from livemesh.trackers.body.supports import POINTS, SOLES, body_points
from livemesh.trackers.body.take.crowding import Trunk, distances_apart_m
from livemesh.trackers.body.take.motion_fit import Ground, fit_motion
from livemesh.trackers.body.take.motion_terms import add_holding, tied_points
from livemesh.trackers.body.take.stature import scale_by_jumps
from livemesh.trackers.body.trailing_fit import UNCORRECTED, held
from livemesh.trackers.body.unseen import without_imagined_legs

from .staged import T_WORLD_CAMERA, to_world
from .test_geometry import rngs


@given(rngs)
@settings(max_examples=5)
def test_the_banded_solution_is_the_dense_one_however_long_the_take(rng):
    count, size = 100, 6
    rows = np.zeros((count - 2, size, count, size))
    for t in range(count - 2):
        rows[t, :, t : t + 3] = 300 * (np.eye(size) + rng.normal(0, 0.01, (size, size)))[:, None] * [[1], [-2], [1]]
    dense = rows.reshape(-1, count * size).T @ rows.reshape(-1, count * size) + np.eye(count * size)
    right, blocks = rng.normal(size=(count, size)), dense.reshape(count, size, count, size)
    blocks = np.pad(blocks, ((0, 0), (0, 0), (0, 2), (0, 0)))
    band = np.array([blocks[t, :, t : t + 3].reshape(size, -1) for t in range(count)])
    solution = right.copy()
    solve_banded(band, solution)
    assert solution.ravel() == approx(np.linalg.solve(dense, right.ravel()), abs=1e-6)


@given(rngs)
@settings(max_examples=5)
def test_points_move_as_their_jacobians_say(body, rng):
    bodies = Bodies(rotvec_to_matrix(rng.normal(0, 0.5, (1, 22, 3))), rng.normal(size=(1, 11)), rng.normal(size=(1, 3)))
    change = rng.normal(0, 1e-6, 84)
    turns = rotvec_to_matrix(change[FIRST_TURN:72].reshape(22, 3))
    moved = Bodies(bodies.rotations @ turns, bodies.betas + change[72:83], bodies.transl + change[:3])
    points = tied_points(body)
    at = np.empty((points.point[-1] + 1, 3))
    jacobians = np.empty((*at.shape, 84))
    differentiate(0, bodies, points, body.rest_joints.astype(float), body.parents, at, jacobians)
    assert at + jacobians @ change == approx(body.points(points, *moved)[0], abs=1e-9)


def standing(body, times_s, shifts_m):
    """The true bodies, in the camera's frame, of someone 4 m away whose feet are on the floor but for `shifts_m`."""
    rotations = np.tile(np.eye(3), (len(times_s), len(BODY_JOINTS), 1, 1))
    rotations[:, 0] = T_WORLD_CAMERA[:3, :3].T
    pelvis_m = body.rest_joints[0, 0]
    places_m = shifts_m + pelvis_m + np.array([0, -body.template[:, 1].min(), -4])
    transl = (places_m - T_WORLD_CAMERA[:3, 3]) @ T_WORLD_CAMERA[:3, :3] - pelvis_m
    return Bodies(rotations, np.zeros((len(times_s), body.beta_count)), transl)


def as_seen(body, true, times_s, offline=True):
    """A first estimate, from evidence that is noisy and whose depth wanders by 1.5 %."""
    rng, count = np.random.default_rng(0), len(times_s)
    wrong = true._replace(transl=true.transl * (1 + 0.015 * np.sin(5 * times_s))[:, None])
    points = body.points(fit_points(body), *wrong) + rng.normal(0, 0.005, (count, 50, 3))
    seen = np.ones((count, 33))
    rays = Rays.unhinted(points[:, :33, :2] / points[:, :33, 2:], seen)
    lifted = Lifted(points[:, 33:], true.rotations, np.full((count, 17), 0.05), 0.025 * seen, np.empty(0))
    return BodyTrack(
        track_id=0,
        frame=np.arange(count),
        time_s=times_s,
        **Smoother(body, offline)(wrong, times_s, seen[:, 0], seen)._asdict(),
        lifted3d=points[:, 33:],
        visibility=seen,
        confidence=seen[:, 0],
        trust=seen[:, 0],
        refined=np.zeros((count, 22)),
        evidence=FitEvidence(*targets(rays, lifted), true.rotations),
    )


def fitted(body, track, smoothing=1, distances_m=None):
    return fit_motion(track, body, Ground(np.tile(T_WORLD_CAMERA, (len(track), 1, 1)), True), smoothing, distances_m)


def soles_m(body, track):
    return to_world(body.points(body_points(body), *track.bodies)[:, SOLES])


def speeds_m_s(points_m, times_s):
    return np.linalg.norm(np.gradient(points_m, times_s, axis=0), axis=-1)


@pytest.mark.parametrize("rate_hz", [24, 60])
def test_wobbling_feet_are_planted_and_a_jump_keeps_its_height_and_its_time(body, rate_hz):
    times_s = np.arange(3 * rate_hz) / rate_hz
    jump_m = (0.3 - 4.905 * (times_s - 1.5) ** 2).clip(0)
    track = fitted(body, as_seen(body, standing(body, times_s, np.outer(jump_m, (0, 1, 0))), times_s))
    feet_m, down = soles_m(body, track), abs(times_s - 1.5) > 0.4
    assert np.median(speeds_m_s(feet_m, times_s)[down]) < 0.01
    assert abs(feet_m[down, :, 1]).max() < 0.01
    assert feet_m[..., 1].min() > -0.015
    assert feet_m[..., 1].min(1).max() == approx(0.3, abs=0.03)
    contact = track.parts["contact"]
    assert (contact[down][:, indices(CONTACTS, "heel", "toe")] > 0.5).all()
    assert contact[:, 4:].max() < 0.5
    assert (contact.max(1) < 0.5).sum() / rate_hz == approx((jump_m > 0).sum() / rate_hz, abs=0.09)


@pytest.mark.parametrize(("size", "slowed", "scale"), [(1.0, 1, 1.0), (1.12, 1, 1.08), (0.9, 1, 0.93), (1.1, 2, 1.0)])
def test_a_clear_jump_shows_the_person_s_size_unless_it_is_in_slow_motion(body, size, slowed, scale):
    times_s = np.arange(90) / 30
    jump_m = (0.4 - 4.905 * ((times_s - 1.5) / slowed) ** 2).clip(0) / size
    track = as_seen(body, standing(body, times_s, np.outer(jump_m, (0, 1, 0))), times_s)
    points_m = to_world(body.points(body_points(body), *track.bodies))
    assert scale_by_jumps(track, points_m, np.tile(T_WORLD_CAMERA, (90, 1, 1))) == approx(scale, abs=0.02)


@pytest.mark.parametrize("speed_m_s", [0.55, 1.2])
def test_a_slide_touches_the_floor_but_is_not_planted(body, speed_m_s):
    times_s = np.arange(60) / 30
    track = fitted(body, as_seen(body, standing(body, times_s, np.outer(times_s - 1, (speed_m_s, 0, 0))), times_s))
    assert np.median(speeds_m_s(soles_m(body, track), times_s)) == approx(speed_m_s, rel=0.05)
    assert np.median(track.parts["contact"][:, :4]) > 0.5


def test_someone_on_a_step_is_held_still_but_not_dragged_to_the_floor(body):
    times_s = np.arange(60) / 30
    feet_m = soles_m(body, fitted(body, as_seen(body, standing(body, times_s, np.array([[0, 0.2, 0]] * 60)), times_s)))
    assert feet_m[..., 1] == approx(0.2, abs=0.03)
    assert np.median(speeds_m_s(feet_m, times_s)) < 0.01


def test_where_one_foot_takes_over_from_the_other_one_of_them_is_held():
    times_s = np.arange(4) / 10
    gliding_m = np.zeros((4, len(CONTACTS), 3)) + times_s[:, None, None] * (1, 0, 0)
    resting = np.zeros((4, len(CONTACTS)))
    resting[:2, CONTACTS.index("left_toe")] = resting[2:, CONTACTS.index("right_heel")] = 1
    cost = Quadratic(*resting.shape)
    add_holding(cost, gliding_m, times_s, np.ones((4, 3)), resting, resting < 0)
    is_tied_to_the_next = cost.bands[:-1, 1].any((2, 3))
    assert is_tied_to_the_next.sum(1).tolist() == [1, 1, 1]


def test_without_smoothing_nobody_is_moved(body):
    times_s = np.arange(20) / 30
    track = as_seen(body, standing(body, times_s, np.zeros((20, 3))), times_s)
    assert (fitted(body, track, smoothing=0).transl == track.transl).all()


def held_frame_by_frame(body, track):
    track = replace(track, evidence=None, parts={"contact": np.tile(np.arange(len(CONTACTS)) < 4, (len(track), 1))})
    corrections, rows = [UNCORRECTED], []
    for n in range(len(track)):
        bodies, corrections = held(body, track[n : n + 1], corrections, np.eye(4))
        rows.append(track[n : n + 1].with_bodies(bodies))
    return BodyTrack.joined(rows, len(rows))


def test_frame_by_frame_feet_hold_still_too(body):
    times_s = np.arange(120) / 30
    track = as_seen(body, standing(body, times_s, np.zeros((120, 3))), times_s, False)
    before, after = (
        np.median(speeds_m_s(soles_m(body, each), times_s)) for each in (track, held_frame_by_frame(body, track))
    )
    assert after < before / 3


@pytest.mark.parametrize("speed_m_s", [0.5, 2])
def test_frame_by_frame_someone_who_glides_is_not_left_behind(body, speed_m_s):
    times_s = np.arange(45) / 30
    track = as_seen(body, standing(body, times_s, np.outer(times_s - 0.7, (speed_m_s, 0, 0))), times_s, False)
    assert abs(soles_m(body, held_frame_by_frame(body, track)) - soles_m(body, track))[..., 0].max() < 0.08


def clasping(body, times_s, forward_rad, lowered_rad=1.85):
    """Someone who swings both arms as one, from hanging to `forward_rad`, with their hands together."""
    true = standing(body, times_s, np.zeros((len(times_s), 3)))
    for side, sign in (("left", -1), ("right", 1)):
        lowered = rotvec_to_matrix(np.array([0, 0, sign * lowered_rad]))
        true.rotations[:, BODY_JOINTS.index(f"{side}_shoulder")] = (
            rotvec_to_matrix(np.outer(-forward_rad, (1, 0, 0))) @ lowered
        )
    return true


def test_hands_that_move_together_stay_together_when_one_is_misjudged_in_depth(body):
    times_s = np.arange(90) / 30
    track = as_seen(body, clasping(body, times_s, 0.6 + 0.6 * times_s), times_s)
    arm = 33 + indices(KEYPOINTS, "left_elbow", "left_wrist")
    track.evidence.positions[35:55, arm, 2] += (0.1, 0.25)
    hands_m = body.points(body_points(body), *fitted(body, track).bodies)[:, indices(POINTS, "hand")]
    assert np.ptp(hands_m[:, 0, 2] - hands_m[:, 1, 2]) < 0.04


def test_hands_that_are_together_from_the_front_are_together_in_depth_however_misjudged(body):
    times_s = np.arange(90) / 30
    track = as_seen(body, clasping(body, times_s, 0.6 + 0.6 * times_s), times_s)
    track.evidence.positions[:, 33 + indices(KEYPOINTS, "left_elbow", "left_wrist"), 2] += (0.15, 0.35)
    hands_m = body.points(body_points(body), *fitted(body, track).bodies)[:, indices(POINTS, "hand")]
    assert abs(hands_m[:, 0, 2] - hands_m[:, 1, 2]).max() < 0.12


def test_hands_that_only_cover_each_other_from_the_side_stay_apart(body):
    times_s = np.arange(90) / 30
    true = clasping(body, times_s, 0.6 + 0.6 * times_s, lowered_rad=1.5)
    true.rotations[:, 0] @= rotvec_to_matrix(np.array([0, np.pi / 2, 0]))
    true_m, hands_m = (
        body.points(body_points(body), *each)[:, indices(POINTS, "hand")]
        for each in (true, fitted(body, as_seen(body, true, times_s)).bodies)
    )
    assert np.linalg.norm(np.diff(true_m, axis=1), axis=2).min() > 0.35
    assert np.diff(hands_m, axis=1) == approx(np.diff(true_m, axis=1), abs=0.04)


def test_two_people_in_one_place_are_parted_in_depth_and_keep_their_feet_and_their_pictures(body):
    times_s = np.arange(45) / 30
    places_m = (0, 0, 0), (0.05, 0, 0.06), (1, 0, 0)
    tracks = [as_seen(body, standing(body, times_s, np.tile(place_m, (45, 1))), times_s) for place_m in places_m]
    alone = [fitted(body, track) for track in tracks]
    distances_m = distances_apart_m({n: Trunk.of(track, body) for n, track in enumerate(alone)})
    assert distances_m.keys() == {0, 1}
    parted = [fitted(body, tracks[n], distances_m=distances_m[n]) for n in (0, 1)]
    behind_m, in_front_m = (Trunk.of(track, body).balls_m[:, 0] for track in parted)
    assert (behind_m - in_front_m)[:, 2].min() > 0.16
    for before, after in zip(alone, parted, strict=False):
        before_m, after_m = (body.points(body.keypoints, *each.bodies) for each in (before, after))
        assert 4 * abs(after_m / after_m[..., 2:] - before_m / before_m[..., 2:]).max() < 0.04
        assert np.median(speeds_m_s(soles_m(body, after), times_s)) < 0.01


def test_someone_who_is_doubtful_does_not_dart_away_but_may_run_steadily(body):
    times_s = np.arange(120) / 30

    def fastest_m_s(away_m, confidence):
        track = as_seen(body, standing(body, times_s, np.outer(away_m, (0, 0, -1))), times_s)
        track = replace(track, confidence=np.full(120, confidence))
        track = fit_motion(track, body, Ground(np.tile(T_WORLD_CAMERA, (120, 1, 1)), False), 1)
        return speeds_m_s(track.transl, times_s).max()

    darting_m = np.tanh(4 * times_s - 8) + 3
    assert fastest_m_s(darting_m, 0.5) < 0.7 * fastest_m_s(darting_m, 1)
    assert fastest_m_s(4 * times_s, 0.5) == approx(4, rel=0.1)


def test_a_foot_that_swings_low_past_the_other_has_no_contact(body):
    times_s = np.arange(60) / 30
    true = standing(body, times_s, np.zeros((60, 3)))
    true.rotations[:, BODY_JOINTS.index("left_hip")] = rotvec_to_matrix(np.outer(np.sin(6 * times_s), (0, 0, 0.2)))
    contact = fitted(body, as_seen(body, true, times_s)).parts["contact"][abs(np.sin(6 * times_s)) < 0.5]
    assert contact[:, indices(CONTACTS, "left_heel", "left_toe")].max() < 0.2
    assert contact[:, indices(CONTACTS, "right_heel", "right_toe")].min() > 0.8


def test_legs_that_are_imagined_in_a_close_up_are_out_of_the_picture(body):
    xy = np.tile(body.points(body.landmarks, *standing(body, np.zeros(1), np.zeros((1, 3))))[..., :2], (40, 1, 1))
    is_doubtful = np.arange(40) >= 30
    inside = (np.arange(33) < 23) | is_doubtful[:, None]
    rays = Rays(xy, inside, 1.0 * inside, np.zeros((40, 33, 4)))
    confidence = np.where(is_doubtful, 0.5, 1)
    assert (without_imagined_legs(rays, confidence).inside == (np.arange(33) < 23)).all()
    rays.xy[is_doubtful] *= 0.4  # They have stepped back.
    assert (without_imagined_legs(rays, confidence).inside == inside).all()


def test_hands_are_kept_out_of_the_trunk(body):
    times_s = np.arange(20) / 30
    true = standing(body, times_s, np.zeros((20, 3)))
    lowered, twisted, bent = rotvec_to_matrix(np.array([[0, 0, -1.4], [1.7, 0, 0], [0, -1.6, 0]]))
    true.rotations[:, indices(BODY_JOINTS, "left_shoulder", "left_elbow")] = lowered @ twisted, bent

    def from_spine_m(track):
        hand, seat, back = body.points(body_points(body), *track.bodies)[
            10, indices(POINTS, "left_hand", "seat", "back")
        ]
        return np.linalg.norm(np.cross(hand - seat, back - seat)) / np.linalg.norm(back - seat)

    track = as_seen(body, true, times_s)
    assert from_spine_m(track) < 0.095
    assert from_spine_m(fitted(body, track)) > 0.11


def test_someone_who_walks_down_a_slope_is_not_lifted_to_the_floor(body):
    times_s = np.arange(90) / 30
    shifts_m = np.outer(times_s, (0.6, -0.2, 0))
    assert soles_m(body, fitted(body, as_seen(body, standing(body, times_s, shifts_m), times_s)))[-10, :, 1] == approx(
        shifts_m[-10, 1], abs=0.05
    )


def test_with_the_hips_out_of_the_picture_they_hold_still(body):
    times_s = np.arange(90) / 30
    track = as_seen(body, standing(body, times_s, np.outer(np.sin(3 * times_s), (0.1, 0, 0))), times_s)
    track.visibility[:, 23:] = track.evidence.ray_weights[:, 23:] = track.evidence.position_weights[:, 33 + 13 :] = 0
    leaning = fit_motion(track, body, Ground(np.tile(T_WORLD_CAMERA, (90, 1, 1)), False), 1)
    travel_m = np.ptp(body.points(body.keypoints, *leaning.bodies)[..., 0], axis=0)
    assert travel_m[indices(KEYPOINTS, "hip")].max() < 0.05
    assert travel_m[0] > 0.15


def test_feet_that_creep_are_not_left_behind(body):
    times_s = np.arange(90) / 30
    true = standing(body, times_s, np.outer(times_s, (0.15, 0, 0)))
    true_m = to_world(body.points(body_points(body), *true)[:, SOLES])
    assert abs(soles_m(body, fitted(body, as_seen(body, true, times_s))) - true_m)[..., 0].max() < 0.05
