"""Measure where on our body the landmark network puts its points. Its hips, say, are not the joint centres."""

from dataclasses import replace

import numpy as np

from ...scene.body import BodyModel, open_body
from ...scene.skeleton import LANDMARKS
from ..data.clips.examples import Examples
from .bake import adult_body, reach_m
from .regressors import fit_weights, surrounding_vertices

PEOPLE = 12000

_MIN_VISIBILITY = 0.5
_RIDGE_M = 0.01
_OUTLIER_M = 0.03


def calibrate_landmarks(examples: Examples) -> BodyModel:
    """The open body with its landmark regressor fitted to what the network said of rendered people."""
    body = adult_body()
    adults = np.flatnonzero(examples.is_seen & (examples.betas[:, -1] == 0))
    examples = examples.take(adults[:: 1 + len(adults) // PEOPLE])
    guesses = body.landmark_regressor @ body.template
    near = [surrounding_vertices(body.template, at, reach_m(name)) for name, at in zip(LANDMARKS, guesses, strict=True)]
    wanted = np.concatenate(near)
    people = zip(examples.rotations, examples.betas[:, :-1], examples.transl, strict=True)
    vertices = np.array([body.skin(body.rest_vertices(b), r, b, t)[wanted] for r, b, t in people], np.float32)
    regressor = np.zeros_like(body.landmark_regressor)
    for k, candidates in enumerate(np.split(vertices, np.cumsum([len(ids) for ids in near])[:-1], axis=1)):
        seen = examples.rays.visibility[:, k] > _MIN_VISIBILITY
        off_ray_m = candidates[seen, :, :2] - candidates[seen, :, 2:] * examples.rays.xy[seen, k, None]
        regressor[k, near[k]] = fit_weights(off_ray_m, ridge_m=_RIDGE_M, outlier_m=_OUTLIER_M)
    return replace(open_body(), landmark_regressor=regressor)
