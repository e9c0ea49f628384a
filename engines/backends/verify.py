"""The check that a fast form of a network must pass before it is used."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...scene.arrays import Array
from .interface import BackendError, Graph

TOLERANCE = 0.02
"""The greatest `error` allowed. Half precision stays well under it; an overflow or a wrong layer goes far past it."""
TFLITE_TOLERANCE = 0.15
"""MediaPipe's networks are in half precision throughout. That moves their mask by 0.05, and the rest by 0.005."""


def tolerance(graph: Graph) -> float:
    return TFLITE_TOLERANCE if graph.path.suffix == ".tflite" else TOLERANCE


def probe(graph: Graph, shapes: Iterable[Sequence[int]], count: int = 2) -> list[Array]:
    """Fixed inputs of the given shapes: waves of colour for pictures, small numbers for rows."""
    rng = np.random.default_rng(0)
    inputs = [rng.normal(0, 0.3, (count, *shape)).astype(np.float32) for shape in shapes]
    if graph.pixel_range:
        y, x = np.indices(inputs[0].shape[1:3])[:, None, ..., None]
        across, down = rng.normal(0, 0.05, (2, count, 1, 1, 3))
        inputs[0] = (128 + 100 * np.sin(across * x + down * y) + 20 * inputs[0]).clip(0, 255).astype(np.uint8)
    return inputs


def error(output: Array, expected: Array) -> float:
    """The root mean square difference, as a share of the expected values where those are larger than 1."""
    if output.shape != expected.shape:
        return float("inf")
    return float(np.sqrt(np.mean(np.square(output - expected)) / max(np.mean(np.square(expected)), 1)))


def verify(graph: Graph, backend: str, outputs: Sequence[Array], expected: Sequence[Array]) -> None:
    """Raise an error that names the first output that is too far from its full-precision reference."""
    for name, output, reference in zip(graph.outputs, outputs, expected, strict=True):
        if not (off := error(output, reference)) <= tolerance(graph):
            raise BackendError(
                f"{graph.path.name} gives a wrong {name} on {backend} (off by {off:.2g}, where {tolerance(graph)} is "
                "allowed)"
            )
