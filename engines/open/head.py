"""The head: from landmarks and CameraHMR's box token to body shape, and to all that the lifter needs of a sighting."""

import math
from typing import NamedTuple

from ...scene.arrays import Array
from .. import catalog
from ..backends.interface import Backend
from ..store import ModelStore
from . import memory
from .trained import load_trained
from .view import FEATURE_COUNT, View

BETAS = slice(10)
NOTES = slice(BETAS.stop, BETAS.stop + math.prod(memory.NOTES))
FEATURES = slice(NOTES.stop, NOTES.stop + 320)
OUTPUTS = FEATURES.stop
"""The network's columns."""


class Glance(NamedTuple):
    """What the head makes of some sightings, a row each."""

    betas: Array
    """(n, 10), without the last one, size."""
    notes: Array
    """For `memory`, along the view's axes."""
    features: Array
    """For the lifter."""
    R_camera_view: Array


class Head:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        self._network = load_trained(backend, store, catalog.HEAD, FEATURE_COUNT, OUTPUTS)

    def __call__(self, view: View) -> Glance:
        (output,) = self._network(view.features)
        notes = output[:, NOTES].reshape(-1, *memory.NOTES)
        return Glance(output[:, BETAS], notes, output[:, FEATURES], view.R_camera_view)
