"""How video codes colours: as Y, U and V, by one of a few matrices, and mostly within a limited range of levels."""

from functools import cache

import numpy as np

from ....scene.arrays import Array

BT709 = 1
BT601 = 6
BT2020 = 9
"""FFmpeg's numbers for the matrices."""
BLACK = np.array([16, 128, 128])
SPANS = np.array([219, 224, 224]) / 255
"""The limited range."""

_LUMA_SHARES = {BT709: (0.2126, 0.0722), BT601: (0.299, 0.114), BT2020: (0.2627, 0.0593)}
"""Of red and blue."""


@cache
def rgb_from_yuv(matrix: int, is_full_range: bool) -> Array:
    """(3, 4) for 8-bit levels. Any other matrix, or none, is taken for BT.601."""
    red, blue = _LUMA_SHARES.get(matrix, _LUMA_SHARES[BT601])
    luma = np.array([red, 1 - red - blue, blue])
    to_rgb = np.linalg.inv([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
    black, spans = (BLACK * (0, 1, 1), 1) if is_full_range else (BLACK, SPANS)
    return np.column_stack([to_rgb / spans, -(to_rgb / spans) @ black])


@cache
def yuv_from_rgb(matrix: int) -> Array:
    """(3, 3) to Y, U and V in the limited range, less `BLACK`."""
    return np.linalg.inv(rgb_from_yuv(matrix, False)[:, :3])
