"""Solving normal equations in which each moment's unknowns meet only those of the two moments on either side."""

import numpy as np

from ...scene.arrays import Array


def solve_banded(diagonal: Array, first: Array, second: Array, right: Array) -> Array:
    """Block elimination, in time and memory that grow as the number of moments. The arguments are overwritten.

    The matrix is symmetric and positive definite. `diagonal[t]`, `first[t]` and `second[t]` are its blocks in row t and
    columns t, t + 1 and t + 2. `right` and the solution are (moments, unknowns).
    """
    count, size = right.shape
    gains = np.zeros((count, size, 2 * size + 1))
    for t, gain in enumerate(gains):
        gain[:, -1] = right[t]
        if t + 1 < count:
            gain[:, :size] = first[t]
        if t + 2 < count:
            gain[:, size:-1] = second[t]
        # Rounding makes the block a little unsymmetric, and that would grow from each moment to the next.
        gain[:] = np.linalg.inv((diagonal[t] + diagonal[t].T) / 2) @ gain
        if t + 1 < count:
            passed_on = first[t].T @ gain
            diagonal[t + 1] -= passed_on[:, :size]
            right[t + 1] -= passed_on[:, -1]
        if t + 2 < count:
            first[t + 1] -= passed_on[:, size:-1]
            passed_on = second[t].T @ gain[:, size:]
            diagonal[t + 2] -= passed_on[:, :-1]
            right[t + 2] -= passed_on[:, -1]
    solution = np.zeros((count + 2, size))
    for t in reversed(range(count)):
        solution[t] = gains[t, :, -1] - gains[t, :, :-1] @ solution[t + 1 : t + 3].ravel()
    return solution[:count]
