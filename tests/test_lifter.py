import numpy as np
from pytest import approx

from livemesh.engines.open import context
from livemesh.engines.open.view import Rays
from livemesh.scene.rotations import rotvec_to_matrix
from livemesh.trackers.body.history import History


def rays_of(points):
    each = points.shape[:2]
    return Rays(points[..., :2] / points[..., 2:], np.ones(each, bool), np.ones(each), np.zeros((*each, 4)))


def test_a_pan_is_not_taken_for_motion():
    times_s = np.arange(70) / 25
    R_start_camera = rotvec_to_matrix(np.outer(times_s, (0.05, 0.2, 0.1)))
    rays = rays_of(np.random.default_rng(0).normal((0, 0, 4), 0.4, (33, 3)) @ R_start_camera)
    around = History().add(rays, times_s, np.zeros(70, int), times_s >= 0, R_start_camera)
    assert around[35] == approx(np.broadcast_to(rays.xy[35, context.POINTS], around[35].shape))
