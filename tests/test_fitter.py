import numpy as np
from hypothesis import given

from livemesh.engines.fitting.fitter import Priors, Targets, fit, placed
from livemesh.engines.open.engine import PRIORS
from livemesh.scene.body_track import Bodies
from livemesh.scene.rotations import rotvec_to_matrix
from livemesh.scene.skeleton import BODY_JOINTS

from .test_geometry import rngs

LOOSE = Priors(np.full((22, 3), 0.3), np.empty(0), np.empty(0, int), np.empty((0, 2, 3)))


def scene(body, rng):
    pose = rng.normal(0, 0.3, (1, 22, 3))
    pose[0, 0] = rng.normal(size=3)
    return Bodies(rotvec_to_matrix(pose), rng.normal(size=(1, 11)), rng.uniform((-1, -1, 2), (1, 1, 6), (1, 3)))


def exact_targets(points):
    weights = np.full(points.shape, 100.0)
    return Targets(points[..., :2] / points[..., 2:], weights[..., 0].copy(), points + 5, weights)


def nudged(bodies, rng):
    return Bodies(
        bodies.rotations @ rotvec_to_matrix(rng.normal(0, 0.03, (1, 22, 3))), bodies.betas, bodies.transl + 0.02
    )


@given(rngs)
def test_a_known_pose_is_placed_exactly(body, rng):
    true = scene(body, rng)
    targets = exact_targets(body.points(body.landmarks, *true))
    assert abs(placed(body, body.landmarks, true.rotations, true.betas, targets).transl - true.transl).max() < 1e-4


@given(rngs)
def test_a_few_steps_reach_exact_targets(body, rng):
    """Only a right Jacobian converges this fast."""
    true = scene(body, rng)
    points = body.points(body.landmarks, *true)
    fitted = fit(body, body.landmarks, nudged(true, rng), exact_targets(points), LOOSE, steps=5)
    assert abs(body.points(body.landmarks, *fitted) - points).max() < 1e-3


@given(rngs)
def test_shape_is_recovered_from_surface_points(body, rng):
    surface = body.point_set(one_hot(body, 60))
    true = scene(body, rng)
    start = nudged(true, rng)._replace(betas=np.zeros((1, 11)))
    priors = LOOSE._replace(beta_weights=np.full(11, 0.01))
    fitted = fit(body, surface, start, exact_targets(body.points(surface, *true)), priors, steps=6)
    assert abs(fitted.betas - true.betas).max() < 0.02


def one_hot(body, step):
    vertices = np.arange(len(body.template))
    return (vertices[::step, None] == vertices).astype(np.float32)


@given(rngs)
def test_one_wild_target_does_not_drag_the_body(body, rng):
    true = scene(body, rng)
    points = body.points(body.landmarks, *true)
    targets = exact_targets(points)
    targets.rays[0, 15] += 0.3
    fitted = fit(body, body.landmarks, true, targets, LOOSE, steps=5)
    assert abs(body.points(body.landmarks, *fitted) - points).max() < 0.01


def test_knees_and_elbows_do_not_follow_targets_backwards(body):
    knee, elbow = BODY_JOINTS.index("left_knee"), BODY_JOINTS.index("left_elbow")
    pose = np.zeros((1, 22, 3))
    straight = Bodies(rotvec_to_matrix(pose), np.zeros((1, 11)), np.array([[0, 0, 3.0]]))
    pose[0, knee, 0], pose[0, elbow, 1] = -0.4, 0.4
    targets = exact_targets(body.points(body.landmarks, rotvec_to_matrix(pose), *straight[1:]))
    gentle = targets._replace(ray_weights=targets.ray_weights / 3, position_weights=targets.position_weights / 3)
    rotations = fit(body, body.landmarks, straight, gentle, PRIORS, steps=4).rotations[0]
    assert (rotations[knee] @ (0, -1, 0))[2] < 0.03
    assert (rotations[elbow] @ (1, 0, 0))[2] > -0.03
