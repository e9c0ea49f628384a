"""Loading the head or the lifter, which may be the user's own."""

from contextlib import suppress

import numpy as np

from ...scene.errors import LivemeshError
from ..backends.interface import Backend, Graph, Network
from ..catalog import Shipped
from ..store import ModelStore


def load_trained(backend: Backend, store: ModelStore, shipped: Shipped, inputs: int, outputs: int) -> Network:
    """Own weights are refused unless they take and give those numbers of columns."""
    path = store.weights(shipped)
    network = backend.load(Graph(path, ("output",)))
    with suppress(RuntimeError):
        if path == shipped.path or network(np.zeros((1, inputs), np.float32))[0].shape == (1, outputs):
            return network
    raise LivemeshError(
        f"{path} was trained for an earlier version of livemesh; move it out of that folder, and "
        "train it again with `livemesh train render`, then `livemesh train lifter --people DIR`"
    )
