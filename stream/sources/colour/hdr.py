"""High dynamic range video, as phones record it, brought to ordinary RGB by ITU-R BT.2100 and BT.2408."""

from functools import cache

import cv2
import numpy as np

from ....scene.arrays import Array

PQ, HLG = TRANSFERS = 16, 18
"""FFmpeg's numbers for the two."""

_BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
NARROWING = np.eye(3) + 0.75 * (_BT709_FROM_BT2020 - np.eye(3))
_WHITE_NITS = 203.0
_KNEE = 0.4
_SHOULDER = 0.16
"""Light above the knee, a share of reference white, is compressed by a logarithm that leaves 1000 nits below white."""
_GAMMA = 2.4


def to_standard_range(rgb: Array, transfer: int) -> Array:
    """The gamut is narrowed on the gamma-coded values, which is close enough for an overlay and takes one pass."""
    return np.asarray(cv2.transform(cv2.LUT(rgb, standard_levels(transfer)), NARROWING))


@cache
def standard_levels(transfer: int) -> Array:
    """What each of a channel's 256 levels becomes."""
    signal = np.arange(256) / 255
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 1e4 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1e3 * scene**1.2
    light = nits / _WHITE_NITS
    rolled = (light.clip(max=_KNEE) + _SHOULDER * np.log1p((light - _KNEE).clip(0) / _SHOULDER)).clip(max=1)
    return np.asarray(np.rint(255 * rolled ** (1 / _GAMMA)), np.uint8)
