"""The build network: a body's shape, from landmarks and the silhouette's outline."""

import numpy as np

from ...scene.arrays import Array
from .. import catalog
from ..backends.interface import Backend, Graph
from ..store import ModelStore
from .view import View


def shape_input(view: View, outlines: Array) -> Array:
    """`outlines` are at depth 1."""
    reaches = outlines.reshape(len(outlines), -1) / view.spread[:, None]
    return np.column_stack([view.posture, np.where(reaches > 0, 2 * np.log(4 * reaches + 0.1), 0)]).astype(np.float32)


class ShapeRegressor:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        self._network = backend.load(Graph(store.weights(catalog.BUILD), ("output",)))

    def __call__(self, view: View, outlines: Array) -> Array:
        """(n, betas)"""
        return self._network(shape_input(view, outlines))[0]
