"""Vertex weights that reproduce a point which moves with the body."""

import numpy as np

from ...scene.arrays import Array

NEIGHBOURS = 48

_REWEIGHTINGS = 10


def surrounding_vertices(template: Array, point: Array, reach_m: float) -> Array:
    """Vertices within `reach_m` of the point, spread evenly by farthest-point sampling."""
    distance = np.linalg.norm(template - point, axis=1)
    near = np.flatnonzero(distance < reach_m)
    chosen = []
    gap = np.where(near == distance.argmin(), np.inf, 1e3)
    for _ in range(min(NEIGHBOURS, len(near))):
        chosen.append(near[gap.argmax()])
        gap = np.minimum(gap, np.linalg.norm(template[near] - template[chosen[-1]], axis=1))
    return np.array(chosen)


def fit_weights(offsets_m: Array, ridge_m: float, outlier_m: float = np.inf) -> Array:
    """Weights that sum to 1 and bring the weighted mean of the offsets nearest to zero.

    `offsets_m` is (examples, vertices, axes): each vertex less the wanted point. Examples that miss by much more than
    `outlier_m` count for little; `ridge_m` favours small, even weights.
    """
    trust = np.ones(len(offsets_m))
    for _ in range(1 if np.isinf(outlier_m) else _REWEIGHTINGS):
        rows = (offsets_m * np.sqrt(trust / trust.sum())[:, None, None]).swapaxes(1, 2).reshape(-1, offsets_m.shape[1])
        weights = np.linalg.solve(rows.T @ rows + ridge_m**2 * np.eye(rows.shape[1]), np.ones(rows.shape[1]))
        weights /= weights.sum()
        trust = 1 / (1 + ((weights @ offsets_m) ** 2).sum(1) / outlier_m**2)
    return weights
