import numpy as np
import pytest
from pytest import approx
from scipy.linalg import block_diag

from livemesh.engines.engine import Evidence
from livemesh.engines.open import context, memory
from livemesh.engines.open.view import HINTS, Rays, View
from livemesh.exports.characters.animations import animations
from livemesh.exports.gltf import Document
from livemesh.scene.arrays import unit
from livemesh.scene.rotations import rotvec_to_matrix
from livemesh.scene.skeleton import CONTACTS, KEYPOINT_LANDMARKS, KEYPOINTS, LANDMARKS, indices
from livemesh.trackers.body.history import History
from livemesh.trackers.body.supports import MASS_SHARES, SOLES, body_points
from livemesh.training.data.mocap import CAPTURED, RATE_HZ, Mocap, from_animation, retargeted
from livemesh.training.data.poses.contacts import contacts
from livemesh.training.data.poses.drawn import drawn_clip
from livemesh.training.data.poses.postures import POSTURES
from livemesh.training.data.poses.shins import with_true_shins

LIMBS = ("hip", "shoulder"), ("knee", "elbow"), ("ankle", "wrist")


def rays_of(points):
    return Rays.unhinted(points[..., :2] / points[..., 2:], np.ones(points.shape[:2]))


def test_a_pan_is_not_taken_for_motion():
    times_s = np.arange(70) / 25
    R_start_camera = rotvec_to_matrix(np.outer(times_s, (0.05, 0.2, 0.1)))
    rays = rays_of(np.random.default_rng(0).normal((0, 0, 4), 0.4, (33, 3)) @ R_start_camera)
    around = History().add(rays, times_s, np.zeros(70, int), times_s >= 0, R_start_camera)
    assert around[35] == approx(np.broadcast_to(rays.xy[35, context.POINTS], around[35].shape))


def noted(count):
    rng = np.random.default_rng(0)
    notes = rng.normal(size=(count, *memory.NOTES)).astype(np.float32)
    return notes, rng.uniform(0.02, 0.2, count).cumsum(), rotvec_to_matrix(rng.normal(size=(count, 3)))


def test_live_memory_is_that_of_a_file_which_ends_there():
    notes, times_s, R_start_view = noted(150)
    history = History()
    live = [history.recall(notes[[n]], times_s[[n]], R_start_view[[n]])[0] for n in range(150)]
    for n in (1, 20, 70, 150):
        assert live[n - 1] == approx(History().recall(notes[:n], times_s[:n], R_start_view[:n])[-1], abs=1e-4)


def test_memory_does_not_depend_on_the_start_and_does_on_what_comes_after():
    notes, times_s, R_start_view = noted(150)
    recalled = History().recall(notes, times_s, R_start_view)
    turned = rotvec_to_matrix(np.array([1.0, -2, 0.5])) @ R_start_view
    assert History().recall(notes, times_s + 1e4, turned) == approx(recalled, abs=1e-4)
    notes[64] += 1
    is_changed = (History().recall(notes, times_s, R_start_view) != recalled).any(1)
    assert list(is_changed) == [0 < abs(time_s - times_s[64]) < memory.REACH_S for time_s in times_s]


def test_a_characters_animations_become_poses_of_our_body(shared, body):
    path = shared / "characters/animations_floor_and_dance.glb"
    names = [animation["name"] for animation in Document.read(path).animations]
    clips = dict(zip(names, animations(path, CAPTURED, RATE_HZ), strict=True))

    def heights_m(name):
        rotvecs, pelvis_m = from_animation(*clips[name])
        betas = np.zeros((len(rotvecs), body.beta_count))
        return body.points(body.keypoints, rotvec_to_matrix(retargeted(rotvecs)), betas, pelvis_m)[..., 1]

    nose, wrist, ankle = indices(KEYPOINTS, "nose", "left_wrist", "left_ankle")
    assert abs(heights_m("Pushup")[:, wrist]).max() < 0.1 and np.ptp(heights_m("Pushup")[:, nose]) > 0.15
    assert (heights_m("Backflip")[:, nose] < heights_m("Backflip")[:, ankle]).any()
    assert heights_m("Jumping Jacks")[:, wrist].max() > 1.7


@pytest.mark.parametrize("roll_rad", [0.7, np.pi / 2, np.pi])
def test_the_features_are_the_same_however_the_camera_is_rolled(roll_rad):
    rng = np.random.default_rng(0)
    rays = rays_of(rng.normal((1, -0.5, 4), 0.4, (20, 33, 3)))
    rays = rays._replace(inside=rng.random((20, 33)) < 0.8, hints=rng.normal(0, 0.1, (20, 33, HINTS)))
    up, around = rng.normal(size=(20, 3)), rays.xy[:, None, context.POINTS] + rng.normal(0, 0.01, (20, 8, 13, 2))
    R = rotvec_to_matrix(np.array([0, 0, roll_rad]))
    hints = rays.hints @ block_diag(1, R.T, 1, R[:2, :2].T)
    rolled = View.of(rays._replace(xy=rays.xy @ R[:2, :2].T, hints=hints), up @ R.T, around @ R[:2, :2].T)
    view = View.of(rays, up, around)
    assert rolled.features == approx(view.features, abs=1e-4)
    assert rolled.R_camera_view == approx(R @ view.R_camera_view)


@pytest.mark.parametrize(
    ("name", "resting", "free"),
    [
        ("standing", "left_heel", "seat"),
        ("kneeling", "left_knee", "back"),
        ("on a chair", "seat", "left_knee"),
        ("plank", "left_hand", "seat"),
        ("leaning", "left_toe", "left_knee"),
        ("supine", "seat", "left_knee"),
        ("hanging", "left_hand", "left_heel"),
        ("upside down", "left_hand", "left_heel"),
    ],
)
def test_drawn_postures_rest_on_what_they_should(body, name, resting, free):
    clips = [drawn_clip(POSTURES[name], body, np.random.default_rng(seed)) for seed in range(10)]
    numbers = np.repeat(np.arange(10), [len(rotvecs) for rotvecs, _ in clips])
    mocap = Mocap(*map(np.concatenate, zip(*clips, strict=True)), numbers, np.empty(0))
    shares = dict(zip(CONTACTS, (contacts(body, mocap, np.arange(len(numbers))) > 0.5).mean(0), strict=True))
    assert shares[resting] > 0.5 and shares[free] < 0.25


def test_someone_who_is_drawn_leaning_has_both_feet_on_the_floor(body):
    clips = [drawn_clip(POSTURES["leaning"], body, np.random.default_rng(seed)) for seed in range(10)]
    rotvecs, places_m = map(np.concatenate, zip(*clips, strict=True))
    rotations = rotvec_to_matrix(retargeted(rotvecs))
    landmarks = body.points(body.landmarks, rotations, np.zeros((len(rotvecs), body.beta_count)), places_m)
    assert landmarks[:, indices(LANDMARKS, "ankle"), 1] == approx(0.1, abs=1e-3)
    assert np.degrees(np.arcsin(abs(rotations[:, 0, 1, 0]))).max() > 25


def test_straight_limbs_read_straight_from_any_side_and_any_way_up(body, models):
    n = 200
    rotations = np.tile(np.eye(3), (n, 22, 1, 1))
    rotations[:, 0] = rotvec_to_matrix(np.random.default_rng(0).normal(0, 2, (n, 3)))
    betas = np.zeros((n, body.beta_count))
    rays = rays_of(body.points(body.landmarks, rotations, betas, np.tile((0, 0, 4.0), (n, 1))))
    rays = rays._replace(inside=rays.inside & np.isin(range(33), KEYPOINT_LANDMARKS))
    engine = models.engine
    evidence = Evidence(rays, view := View.of(rays), engine.head(view), np.empty(0), [])
    bodies = engine.fit(evidence, engine.lifter(evidence.glance, body.bone_lengths_m(betas)), betas)
    found = body.points(body.keypoints, *bodies)
    top, middle, end = (found[:, indices(KEYPOINTS, *parts)] for parts in LIMBS)
    assert np.median(np.degrees(np.arccos((unit(middle - top) * unit(end - middle)).sum(-1))), 0).max() < 10


def test_captured_people_who_stand_are_over_their_feet_once_their_shins_are_mended(shared, body):
    def ahead_m(**mending):
        mocap = Mocap.load(shared / "mocap", "val", **mending)
        frames = np.arange(0, len(mocap.clip), 20)
        rotations = mocap.at(frames[(contacts(body, mocap, frames)[:, :4] > 0.5).all(1)])[0]
        count = len(rotations)
        points = body.points(body_points(body), rotations, np.zeros((count, body.beta_count)), np.zeros((count, 3)))
        forward = unit(np.cross(rotations[:, 0, :, 0], (0, 1, 0)))
        return np.median(((MASS_SHARES @ points - points[:, SOLES].mean(1)) * forward).sum(1))

    assert ahead_m() > 0.05
    assert ahead_m(mended=with_true_shins) == approx(0, abs=0.025)
