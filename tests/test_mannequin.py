import colorsys

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from livemesh.exports.overlay.draw import draw_people
from livemesh.exports.overlay.paint import COLOURS
from livemesh.scene.mannequin import mannequin_of
from livemesh.scene.skeleton import BODY_JOINTS

from .staged import staged
from .test_exports import like_smpl

BUILDS = [np.zeros(11), *(3 * np.eye(11)), *(-3 * np.eye(11)), np.r_[0, 1, [0] * 8, -5]]


def trunk_shells(model):
    """The vertices of each separate piece that spans the middle of the body below the neck."""
    a, b, c = model.faces.T
    count = len(model.template)
    labels = connected_components(coo_array((np.ones(2 * len(a)), (np.r_[a, b], np.r_[b, c])), (count, count)))[1]
    x, y, _ = model.template.T
    pieces = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return [piece for piece in pieces if x[piece].min() < -0.1 and x[piece].max() > 0.1 and y[piece].mean() < 0.45]


def test_every_slice_of_the_trunk_is_convex_on_every_build(body):
    """Breasts, a navel and a cleft each make a hollow in some level slice."""
    model = mannequin_of(body).model
    shells = trunk_shells(model)
    assert len(shells) == 3
    for betas in BUILDS:
        vertices = model.rest_vertices(betas)
        for shell in shells:
            for level in np.unique(model.template[shell, 1])[1:-1]:
                ring = vertices[shell[model.template[shell, 1] == level]]
                edges = np.roll(ring, -1, 0) - ring
                assert len(ring) > 10
                assert (np.cross(edges, np.roll(edges, -1, 0))[:, 1] > 0).all()


@pytest.mark.parametrize("joints", [52, 24])
def test_it_has_the_bodys_height_reach_and_build(body, joints):
    body = body if joints == 52 else like_smpl(body, "smpl", joints)
    model = mannequin_of(body).model
    assert len(model.faces) < len(body.faces) / 2
    for betas in BUILDS:
        own, figure = body.rest_vertices(betas), model.rest_vertices(betas)
        assert figure[:, :2].min(0) == pytest.approx(own[:, :2].min(0), abs=0.01)
        assert figure[:, :2].max(0) == pytest.approx(own[:, :2].max(0), abs=0.01)
        assert KDTree(figure).query(own[body.even_vertices])[0].mean() < 0.02


def test_every_finger_joint_moves_some_of_it(body):
    model = mannequin_of(body).model
    assert set(model.skin_joints[:, 0]) >= set(range(len(BODY_JOINTS), len(body.parents)))


def test_it_is_drawn_in_two_tones_and_never_in_a_colour_of_skin(body):
    (result,) = staged(body, np.zeros(1), {0: ([0], np.zeros((1, 52, 3)), np.array([0, 0.9, -3]))})
    draw_people(image := np.zeros((360, 640, 3), np.uint8), result)
    blue = image[(image > 0).all(-1), 2]
    assert (blue > 150).mean() > 0.5
    assert ((blue > 50) & (blue < 110)).mean() > 0.05
    assert all(40 < 360 * colorsys.rgb_to_hsv(*colour)[0] < 320 for colour in COLOURS)
