"""Rotations as 3 x 3 matrices that act on column vectors, and as rotation vectors (axis times angle in radians)."""

import numpy as np

from .arrays import Array, doubles, kernel, unit

_POLAR_STEPS = 10
_MIN_DETERMINANT = 0.01
_SETTLED = 1e-14
"""The square of a step after which the next would be lost in rounding."""


@kernel
def exp_into(x: float, y: float, z: float, matrix: Array) -> None:
    """Write the rotation vector (x, y, z) into `matrix`, by Rodrigues' formula."""
    angle = max(np.sqrt(x * x + y * y + z * z), 1e-12)
    s = np.sin(angle) / angle
    c = 2 * (np.sin(angle / 2) / angle) ** 2
    matrix[0, 0] = 1 - c * (y * y + z * z)
    matrix[0, 1] = c * x * y - s * z
    matrix[0, 2] = c * x * z + s * y
    matrix[1, 0] = c * x * y + s * z
    matrix[1, 1] = 1 - c * (x * x + z * z)
    matrix[1, 2] = c * y * z - s * x
    matrix[2, 0] = c * x * z - s * y
    matrix[2, 1] = c * y * z + s * x
    matrix[2, 2] = 1 - c * (x * x + y * y)


@kernel
def log_into(m: Array, rotvec: Array) -> None:
    """Write `m`'s rotation vector, at most pi long, by way of the best-conditioned multiple of its quaternion."""
    trace = m[0, 0] + m[1, 1] + m[2, 2]
    i = 0 if m[0, 0] >= max(m[1, 1], m[2, 2]) else (1 if m[1, 1] >= m[2, 2] else 2)
    j = (i + 1) % 3
    k = (i + 2) % 3
    rotvec[i] = w = m[k, j] - m[j, k]
    if trace > m[i, i]:
        w = 1 + trace
        rotvec[j] = m[i, k] - m[k, i]
        rotvec[k] = m[j, i] - m[i, j]
    else:
        rotvec[i] = 1 - trace + 2 * m[i, i]
        rotvec[j] = m[j, i] + m[i, j]
        rotvec[k] = m[k, i] + m[i, k]
    length = max(np.sqrt(rotvec[0] ** 2 + rotvec[1] ** 2 + rotvec[2] ** 2), 1e-12)
    scale = 2 * np.arctan2(length, abs(w)) / length
    for axis in range(3):
        rotvec[axis] *= scale if w >= 0 else -scale


@kernel
def multiply_into(a: Array, b: Array, product: Array) -> None:
    """`a @ b`; `product` may be `a` itself."""
    for row in range(3):
        x = a[row, 0]
        y = a[row, 1]
        z = a[row, 2]
        for column in range(3):
            product[row, column] = x * b[0, column] + y * b[1, column] + z * b[2, column]


@kernel
def _exp_each(rotvecs: Array, matrices: Array) -> None:
    for n in range(len(rotvecs)):
        exp_into(rotvecs[n, 0], rotvecs[n, 1], rotvecs[n, 2], matrices[n])


@kernel
def _log_each(matrices: Array, rotvecs: Array) -> None:
    for n in range(len(matrices)):
        log_into(matrices[n], rotvecs[n])


def rotvec_to_matrix(rotvecs: Array) -> Array:
    """(..., 3) to (..., 3, 3)."""
    matrices = np.empty((*rotvecs.shape, 3))
    _exp_each(doubles(rotvecs).reshape(-1, 3), matrices.reshape(-1, 3, 3))
    return matrices


def matrix_to_rotvec(matrices: Array) -> Array:
    """(..., 3, 3) to (..., 3)."""
    rotvecs = np.empty(matrices.shape[:-1])
    _log_each(doubles(matrices).reshape(-1, 3, 3), rotvecs.reshape(-1, 3))
    return rotvecs


def columns_to_matrix(first: Array, second: Array) -> Array:
    """The rotation whose first column lies along `first`, and whose second is as near `second` as it can be."""
    x = unit(first)
    y = unit(second - (second * x).sum(-1, keepdims=True) * x)
    z = x[..., [1, 2, 0]] * y[..., [2, 0, 1]] - x[..., [2, 0, 1]] * y[..., [1, 2, 0]]
    return np.stack([x, y, z], -1)


def nearest_rotation(matrices: Array) -> Array:
    """The projection of (..., 3, 3) matrices onto SO(3): the orthogonal Procrustes solution."""
    rotations = np.array(matrices, np.float64, order="C")
    if (hard := _polish_each(rotations.reshape(-1, 3, 3)).reshape(matrices.shape[:-2])).any():
        left, _, right = np.linalg.svd(matrices[hard])
        left[..., 2] *= np.linalg.det(left @ right)[..., None]
        rotations[hard] = left @ right
    return rotations


@kernel
def _polish_each(matrices: Array) -> Array:
    """Newton's iteration for the polar factor, in place. Gives which are too far from a rotation for it."""
    hard = np.ones(len(matrices), np.bool_)
    cofactors = np.empty((3, 3))
    for n in range(len(matrices)):
        m = matrices[n]
        for _ in range(_POLAR_STEPS):
            for i in range(3):
                for j in range(3):
                    cofactors[i, j] = m[i - 2, j - 2] * m[i - 1, j - 1] - m[i - 2, j - 1] * m[i - 1, j - 2]
            determinant = m[0, 0] * cofactors[0, 0] + m[0, 1] * cofactors[0, 1] + m[0, 2] * cofactors[0, 2]
            if not determinant > _MIN_DETERMINANT:
                break
            change = 0.0
            for i in range(3):
                for j in range(3):
                    step = (cofactors[i, j] / determinant - m[i, j]) / 2
                    m[i, j] += step
                    change += step * step
            if change < _SETTLED:
                hard[n] = False
                break
    return hard


def shortest_turn(start: Array, end: Array) -> Array:
    """The smallest rotation that takes the direction `start` to the direction `end`."""
    axis = np.cross(start, end)
    angle = np.arctan2(np.linalg.norm(axis, axis=-1), (start * end).sum(-1))
    return rotvec_to_matrix(unit(axis) * angle[..., None])
