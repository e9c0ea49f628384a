"""CameraHMR's augmentation. It has no flips, turns or shifts."""

import cv2
import numpy as np

from ...scene.arrays import Array
from ..body.rig import OPENPOSE

_PARTS = [
    [number for number, name in enumerate(OPENPOSE) if name.rpartition("_")[2] in part]
    for part in (
        ("nose", "eye", "ear", "neck", "shoulder", "elbow"),
        ("nose", "eye", "ear", "neck", "shoulder", "elbow", "wrist", "hip"),
        ("nose", "eye", "ear", "neck", "shoulder", "elbow", "wrist", "hip", "knee"),
        ("hip", "knee", "ankle", "toe", "heel"),
    )
]

_PART_CHANCE = 0.1
_MIN_PART_JOINTS = 4
_PART_MARGIN = 1.2
_MIN_PART_SHARE = 0.25
_SCALE_JITTER = 0.1
_LOG_GAMMA_SD = 0.3
_GAMMA_CHANCE = 0.3
_BLUR_SIGMAS_PX = 0.5, 2
_JPEG_QUALITIES = 20, 80
_DOWNSCALES = 0.3, 0.7
_CHANNEL_GAINS = 0.8, 1.2


def varied_box(box_px: Array, joints_px: Array, rng: np.random.Generator) -> Array:
    """The box a little larger or smaller, and now and then cropped to a part of the body."""
    part = joints_px[_PARTS[rng.integers(len(_PARTS))]]
    if rng.random() < _PART_CHANCE and len(part := part[part[:, 2] > 0, :2]) >= _MIN_PART_JOINTS:
        low = part.min(0)
        high = part.max(0)
        box_px = np.append((low + high) / 2, max(_PART_MARGIN * (high - low).max(), _MIN_PART_SHARE * box_px[2]))
    return np.asarray(box_px * (1, 1, 1 + _SCALE_JITTER * np.clip(rng.normal(), -1, 1)))


def varied_crop(crop: Array, rng: np.random.Generator) -> Array:
    """The crop with a random gain for each channel, and sometimes another gamma, blur, JPEG or downscaling."""
    match rng.integers(10):
        case 0:
            crop = cv2.GaussianBlur(crop, (7, 7), rng.uniform(*_BLUR_SIGMAS_PX))
        case 1:
            jpeg = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*_JPEG_QUALITIES))])[1]
            crop = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        case 2:
            share = rng.uniform(*_DOWNSCALES)
            crop = cv2.resize(cv2.resize(crop, None, fx=share, fy=share), crop.shape[1::-1])
    gamma = np.exp(rng.normal(0, _LOG_GAMMA_SD)) if rng.random() < _GAMMA_CHANCE else 1
    levels = (np.arange(256)[:, None] / 255) ** gamma * rng.uniform(*_CHANNEL_GAINS, 3)
    return cv2.LUT(crop, np.rint(255 * levels.clip(0, 1)).astype(np.uint8)[None])
