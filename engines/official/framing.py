"""What the official networks are shown, and how their camera becomes a position. A box is its centre and side."""

import numpy as np

from ...scene.arrays import Array, Image
from ...scene.region import Crops, Region

CROP_PX = 256
SEEN_WIDTH_PX = 192
"""The backbone sees only the middle columns of the square crop."""
DENSE_POINTS = 138


def person_crops(image: Image, boxes_px: Array, width_px: int = SEEN_WIDTH_PX) -> Crops:
    affines = np.array([Region(*box).affine(CROP_PX) for box in boxes_px])
    affines[:, 0, 2] += affines[:, 0, 0] * (CROP_PX - width_px) / 2
    return Crops(image, affines, (width_px, CROP_PX), extend_edges=False)


def box_tokens(centre_rays: Array, sides_px: Array, focal_px: Array | float) -> Array:
    """(n, 3) CameraHMR's box token: each box's centre and side at depth 1."""
    return np.column_stack([centre_rays[:, :2], sides_px / focal_px]).astype(np.float32)


def translations(weak_cameras: Array, tokens: Array) -> Array:
    """(n, 3) translations in metres, from the weak-perspective scale, x and y that the network gives in each crop."""
    depth = 2 / (weak_cameras[:, :1] * tokens[:, 2:])
    return np.column_stack([weak_cameras[:, 1:] + tokens[:, :2] * depth, depth])


def letterbox(image: Image) -> Image:
    """The whole picture in the middle of a white square, for HumanFoV."""
    import cv2

    aspect = image.shape[1] / image.shape[0]
    width, height = (CROP_PX, max(int(CROP_PX / aspect), 1)) if aspect > 1 else (max(int(CROP_PX * aspect), 1), CROP_PX)
    left = (CROP_PX - width) // 2
    top = (CROP_PX - height) // 2
    square = np.full((CROP_PX, CROP_PX, 3), 255, np.uint8)
    square[top : top + height, left : left + width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return square
