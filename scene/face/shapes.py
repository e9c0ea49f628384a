"""What each expression does to the open body's mesh. It is a file apart, so that the body keeps its hash."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..body import BodyModel, open_body
from ..files import atomic_path

OPEN_FACE_PATH = Path(__file__).parent.parent / "data" / "open_face.npz"

SKIN, LIPS, MOUTH, EYE = range(4)
"""The kinds of surface. `MOUTH` is its inside, with the tongue."""


class FaceShapes(NamedTuple):
    vertices: Array
    """(moving,) the indices of the mesh's vertices that any expression moves, ascending."""
    offsets_m: Array
    """(52, moving, 3) how far each of `EXPRESSIONS` moves them, at rest and at a weight of 1."""
    surfaces: Array
    """(moving,) the kind of each."""

    def save(self, path: Path) -> None:
        with atomic_path(path) as partial:
            np.savez_compressed(partial, **self._replace(offsets_m=self.offsets_m.astype(np.float16))._asdict())

    def applied(self, rest_vertices: Array, expression: Array) -> Array:
        """The mesh at rest, with an expression."""
        if not expression.any():
            return rest_vertices
        vertices = rest_vertices.copy()
        vertices[self.vertices] += np.tensordot(expression.astype(np.float32), self.offsets_m, 1)
        return vertices


@cache
def face_shapes(body: BodyModel) -> FaceShapes | None:
    """Only a body with the open one's mesh has any."""
    if not np.array_equal(body.faces, open_body().faces):
        return None
    with np.load(OPEN_FACE_PATH) as stored:
        return FaceShapes(stored["vertices"], stored["offsets_m"].astype(np.float32), stored["surfaces"])
