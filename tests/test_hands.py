import copy

import numpy as np
import pytest
from hypothesis import given, settings

from livemesh.engines.fitting.hands import Hands, hand_fitter
from livemesh.engines.vision.hand_landmarker import Hand
from livemesh.engines.vision.landmarker import Sighting
from livemesh.scene.body_track import Bodies
from livemesh.scene.region import Region
from livemesh.scene.rotations import matrix_to_rotvec, rotvec_to_matrix, shortest_turn
from livemesh.scene.skeleton import JOINTS, indices
from livemesh.stream import Settings, capture
from livemesh.trackers.people.hands import HandTrack

from .media import read_frames, write_video
from .test_geometry import rngs

FINGERS = [n for n, name in enumerate(JOINTS) if name[-1].isdigit() and "spine" not in name and "thumb" not in name]
CURL = np.array([-1 if "left" in JOINTS[n] else 1 for n in FINGERS])


def gesturing(curls_rad, twist_rad):
    pose = np.zeros((1, 52, 3))
    pose[0, 0, 0], pose[0, indices(JOINTS, "shoulder"), 2], pose[0, indices(JOINTS, "elbow"), 1] = (
        np.pi,
        (-1.2, 1.2),
        (-2, 2),
    )
    plain = Bodies(rotvec_to_matrix(pose[:, :22]), np.zeros((1, 11)), np.array([[0, 0.3, 1.2]]))
    pose[0, FINGERS, 2], pose[0, indices(JOINTS, "wrist"), 0] = CURL * curls_rad, twist_rad
    return plain, plain._replace(rotations=rotvec_to_matrix(pose))


def seen_as(points, seen=(True, True)):
    hands = points[:, 17:].reshape(1, 2, 21, 3)
    world_m = (hands - hands[:, :, 9:10]) @ shortest_turn(np.array([0.0, 0, 1]), hands[:, :, 9])
    return Hands(hands[..., :2] / hands[..., 2:], world_m, np.array([seen]))


@given(rngs)
@settings(max_examples=15)
def test_fingers_and_twist_are_recovered_and_the_forearm_shares_it(body, rng):
    fitter, twist_rad = hand_fitter(body), rng.uniform(-1.4, 1.4)
    plain, true = gesturing(rng.uniform(0, 1, len(FINGERS)), twist_rad)
    points = body.points(fitter.points, *true)
    fitted = fitter(plain, seen_as(points))
    assert abs(body.points(fitter.points, *fitted) - points)[:, 17:].max() < 0.012
    assert abs(matrix_to_rotvec(fitted.rotations)[0, indices(JOINTS, "wrist"), 0] - twist_rad / 2).max() < 0.1


def test_fingers_do_not_bend_backwards_and_an_unseen_hand_rests(body):
    fitter = hand_fitter(body)
    plain, broken = gesturing(np.tile([0, -0.9, -0.9], 8), 0)
    pose = matrix_to_rotvec(fitter(plain, seen_as(body.points(fitter.points, *broken), (True, False))).rotations)[0]
    assert (pose[FINGERS, 2] * CURL).reshape(-1, 3)[:, 1:].min() > -0.45  # At rest they are bent by up to 0.35.
    assert abs(pose[37:]).max() < 1e-3


@pytest.mark.parametrize(
    ("other_wrist_x", "leftness", "accepted"), [(110, 0.9, True), (110, 0.1, False), (400, 0.1, True)]
)
def test_when_hands_cross_each_keeps_its_side(other_wrist_x, leftness, accepted):
    landmarks = np.full((33, 10), 100.0)
    landmarks[16, 0] = other_wrist_x
    points = np.column_stack([np.full(21, 100.0), 100 - 3.0 * np.arange(21), np.zeros((21, 3))])
    body = Sighting(landmarks, 1, Region(0, 0, 1000), 1)
    assert (HandTrack(0).look(lambda *_: Hand(points, 1, leftness), None, body, 0) is not None) == accepted


def test_small_hands_cost_nothing_and_are_marked_unseen(models, base):
    watched = copy.copy(models)
    watched.hand_landmarker = lambda *_: pytest.fail("the hand network ran")
    rows = capture(base, Settings(hands=True), watched).rows
    assert len(rows) == 30
    assert not rows["hand_confidence"].any()
    assert abs(rows["pose"][:, 22:]).max() < 0.15


def test_real_fingers_move_alike_in_a_clip_and_in_its_mirror_image(run, shared, tmp_path):
    """The network is not symmetric, so its jitter differs between the two; true motion does not."""
    video = shared / "clips/webcam_desk_cam1/video.mp4"
    offline = run(video, hands=True)
    mirrored = write_video(tmp_path / "a.mp4", [frame[:, ::-1] for frame in read_frames(video)], offline.frame_time_s)
    curls_rad = []
    for rows in offline.rows, run(mirrored, hands=True, causal=True).rows:
        assert (rows["hand_confidence"] > 0).mean() > 0.8
        assert np.linalg.norm(rows["pose"][:, 22:], axis=2).max() < 2.2
        curls_rad.append((rows["pose"][:, FINGERS, 2] * CURL).reshape(len(offline), 2, -1).mean(2))
    for hand, mirror_image in zip(curls_rad[0].T, curls_rad[1].T[::-1], strict=True):
        assert hand.std() > 0.2
        assert np.corrcoef(hand, mirror_image)[0, 1] > 0.9
