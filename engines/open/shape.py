"""The shape regressor: a body's betas, from landmarks and silhouette widths."""

import numpy as np

from ...scene.arrays import Array
from .. import catalog
from ..backends.interface import Backend, Graph
from ..store import ModelStore
from .view import View

_LOG_GAIN = 2
_WIDTH_GAIN = 4
_WIDTH_FLOOR = 0.1
"""Widths are scaled as the shipped weights were trained; a change needs new weights."""


def shape_input(view: View, widths: Array) -> Array:
    """The regressor's features. `widths` are silhouette widths at depth 1, and 0 where they were not measured."""
    relative = widths.reshape(len(widths), -1) / view.spread[:, None]
    features = np.where(relative > 0, _LOG_GAIN * np.log(_WIDTH_GAIN * relative + _WIDTH_FLOOR), 0)
    return np.column_stack([view.posture, features]).astype(np.float32)


class ShapeRegressor:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        self._network = backend.load(Graph(store.weights(catalog.BUILD), ("output",)))

    def __call__(self, view: View, widths: Array) -> Array:
        """(n, betas) one shape from each sighting, without the last beta, size."""
        return self._network(shape_input(view, widths))[0]
