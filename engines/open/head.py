"""The head: a first guess at joint rotations and body shape, from landmarks and CameraHMR's box token."""

from ...scene.arrays import Array
from ...scene.rotations import columns_to_matrix
from ...scene.skeleton import BODY_JOINTS, to_local
from .. import catalog
from ..backends.interface import Backend, Graph
from ..store import ModelStore
from .view import View

POSE_VALUES = 6 * len(BODY_JOINTS)
"""The network gives two columns of each joint's orientation in the view's frame, then the betas."""


class Head:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        self._network = backend.load(Graph(store.weights(catalog.HEAD), ("output",)))

    def __call__(self, view: View) -> tuple[Array, Array]:
        """(n, 22, 3, 3) rotations, the first in the camera's frame, and (n, betas)."""
        (output,) = self._network(view.features)
        columns = output[:, :POSE_VALUES].reshape(len(output), -1, 2, 3).astype(float)
        orientations = view.R_camera_view[:, None] @ columns_to_matrix(columns[:, :, 0], columns[:, :, 1])
        return to_local(orientations), output[:, POSE_VALUES:]
