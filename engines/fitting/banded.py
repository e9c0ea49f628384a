"""Normal equations in which each moment's unknowns meet only those of the next few moments.

A *band* is (moments, unknowns, reach x unknowns): `band[t, :, d * unknowns:]` begins with the block that ties moment t
to moment t + d. The matrix is symmetric, and only its upper triangle counts. A single body's is a band of one moment.
All of it is written out because numba's own linear algebra needs SciPy, which is slow to load. Unknowns come in threes,
and most blocks of three are zero in a Jacobian, since few joints move any one point.
"""

import numpy as np

from ...scene.arrays import Array, kernel

_LANES = 8
"""Inner loops start at a multiple of this, so that they are whole vectors."""


@kernel
def add_products(rows: Array, left: Array, right: Array, first_column: int) -> None:
    """Add `left.T @ right` to a moment's `rows` of a band, from `first_column` on. Both are (3, unknowns)."""
    size = len(rows)
    for i in range(0, size, 3):
        start = 0 if first_column else i - i % _LANES
        _add_block(rows, i, first_column + start, left, 0 * i, i, right, start, size - start, 1.0)


@kernel
def solve_banded(band: Array, right: Array) -> None:
    """Cholesky's method, in time and memory that grow as the number of moments. `right`, which is (moments, unknowns),
    becomes the solution, and the band becomes its factor."""
    count, size, width = band.shape
    values = right.reshape(-1)
    for t in range(count):
        rows = band[t]
        stop = min(width, (count - t) * size)
        for i in range(0, size, 3):
            start = i - i % _LANES
            for back in range(min(t + 1, width // size)):
                earlier = band[t - back]
                at = back * size
                for k in range(0, size if back else i, 3):
                    _add_block(
                        rows, i, start, earlier, k, at + i, earlier, at + start, min(stop, width - at) - start, -1.0
                    )
            for r in range(i, i + 3):
                row = rows[r, r:stop]
                for k in range(i, r):
                    _add_scaled(row, rows[k, r:stop], -rows[k, r])
                _add_scaled(row, row, 1 / np.sqrt(max(row[0], 1e-12)) - 1)
                rows[r, :r] = 0.0
                values[t * size + r] /= row[0]
                _add_scaled(values[t * size + r + 1 : t * size + stop], row[1:], -values[t * size + r])
    for n in range(count * size - 1, -1, -1):
        row = band[n // size, n % size, n % size :]
        later = values[n + 1 : n + len(row)]
        known = 0.0
        for j in range(len(later)):
            known += row[j + 1] * later[j]
        values[n] = (values[n] - known) / row[0]


@kernel
def _add_scaled(values: Array, others: Array, factor: float) -> None:
    for j in range(len(values)):
        values[j] += factor * others[j]


@kernel
def _add_block(
    into: Array, i: int, start: int, left: Array, k: int, column: int, right: Array, right_start: int, width: int,
    sign: float,
) -> None:  # fmt: skip
    """`into[i:i + 3, start:][:, :width] += sign * left[k:k + 3, column:column + 3].T @ right[k:k + 3, right_start:]`"""
    a0, a1, a2 = left[k, column], left[k + 1, column], left[k + 2, column]
    b0, b1, b2 = left[k, column + 1], left[k + 1, column + 1], left[k + 2, column + 1]
    c0, c1, c2 = left[k, column + 2], left[k + 1, column + 2], left[k + 2, column + 2]
    if abs(a0) + abs(a1) + abs(a2) + abs(b0) + abs(b1) + abs(b2) + abs(c0) + abs(c1) + abs(c2) == 0:
        return
    to = np.uint64(start)
    source = np.uint64(right_start)
    for j in range(np.uint64(width)):
        x = sign * right[k, source + j]
        y = sign * right[k + 1, source + j]
        z = sign * right[k + 2, source + j]
        into[i, to + j] += a0 * x + a1 * y + a2 * z
        into[i + 1, to + j] += b0 * x + b1 * y + b2 * z
        into[i + 2, to + j] += c0 * x + c1 * y + c2 * z
