"""How far a fitted body is to be believed."""

import numpy as np

from ...engines.open.view import Rays
from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import Bodies
from ...scene.camera import NEAR_M

HALF_MISS = 0.25
"""A body whose landmarks miss those that were seen by this share of their spread is half believed."""


def agreement(body: BodyModel, bodies: Bodies, rays: Rays) -> Array:
    """(n,) from 0 to 1. No body fits landmarks that are of two people, or that the network has jumbled."""
    points = body.points(body.landmarks, *bodies)
    weights = rays.visibility + 1e-6
    misses = np.linalg.norm(points[..., :2] / points[..., 2:].clip(NEAR_M) - rays.xy, axis=-1)
    centres = np.average(rays.xy, 1, weights[..., None].repeat(2, 2))
    spreads = np.average(np.linalg.norm(rays.xy - centres[:, None], axis=-1), 1, weights) + 1e-6
    return np.asarray(1 / (1 + (np.average(misses, 1, weights) / spreads / HALF_MISS) ** 4))
