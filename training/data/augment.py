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


def varied_box(box_px: Array, joints_px: Array, rng: np.random.Generator) -> Array:
    """A little larger or smaller, and now and then around a part of the body."""
    part = joints_px[_PARTS[rng.integers(len(_PARTS))]]
    if rng.random() < 0.1 and len(part := part[part[:, 2] > 0, :2]) >= 4:
        low = part.min(0)
        high = part.max(0)
        box_px = np.append((low + high) / 2, max(1.2 * (high - low).max(), 0.25 * box_px[2]))
    return np.asarray(box_px * (1, 1, 1 + 0.1 * np.clip(rng.normal(), -1, 1)))


def varied_crop(crop: Array, rng: np.random.Generator) -> Array:
    """A gain for each channel, and sometimes a change of tone or a degradation."""
    match rng.integers(10):
        case 0:
            crop = cv2.GaussianBlur(crop, (7, 7), rng.uniform(0.5, 2))
        case 1:
            jpeg = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 80))])[1]
            crop = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        case 2:
            share = rng.uniform(0.3, 0.7)
            crop = cv2.resize(cv2.resize(crop, None, fx=share, fy=share), crop.shape[1::-1])
    gamma = np.exp(rng.normal(0, 0.3)) if rng.random() < 0.3 else 1
    levels = (np.arange(256)[:, None] / 255) ** gamma * rng.uniform(0.8, 1.2, 3)
    return cv2.LUT(crop, np.rint(255 * levels.clip(0, 1)).astype(np.uint8)[None])
