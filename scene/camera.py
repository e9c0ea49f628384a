"""A pinhole camera with OpenCV's distortion. Axes: x right, y down, z forward. Pixels are of the upright picture."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from .arrays import Array, doubles, kernel

NEAR_M = 0.05
"""Nearer points are projected as if they lay at this depth."""


@dataclass(frozen=True, eq=False)
class Camera:
    K: Array
    """(3, 3) intrinsics."""
    size_px: tuple[int, int]
    """Width, height."""
    distortion: Array = field(default_factory=lambda: np.zeros(5))
    """k1, k2, p1, p2, k3."""

    @classmethod
    def from_focal(cls, focal_px: float, size_px: tuple[int, int]) -> "Camera":
        return cls(np.array([[focal_px, 0, size_px[0] / 2], [0, focal_px, size_px[1] / 2], [0, 0, 1]]), size_px)

    @classmethod
    def from_vfov(cls, vfov_deg: float, size_px: tuple[int, int]) -> "Camera":
        return cls.from_focal(focal_length_px(vfov_deg, size_px[1]), size_px)

    @property
    def vfov_deg(self) -> float:
        return math.degrees(2 * math.atan(self.size_px[1] / 2 / self.K[1, 1]))

    def resized(self, size_px: tuple[int, int]) -> "Camera":
        """The same lens, for the picture scaled to another size."""
        scale = np.array([size_px[0] / self.size_px[0], size_px[1] / self.size_px[1], 1])
        return Camera(self.K * scale[:, None], size_px, self.distortion)

    def project(self, points_camera: Array) -> Array:
        """(..., 3) to (..., 2) pixels."""
        pixels = np.empty((*points_camera.shape[:-1], 2))
        K = doubles(self.K)
        distortion = doubles(self.distortion)
        _project(doubles(points_camera).reshape(-1, 3), K, distortion, pixels.reshape(-1, 2))
        return pixels

    def rays(self, pixels: Array) -> Array:
        """(..., 2) pixels to the (..., 3) points at depth 1 that they show."""
        rays = np.ones((*pixels.shape[:-1], 3))
        rays[..., :2] = (pixels - self.K[:2, 2]) / self.K.diagonal()[:2]
        if self.distortion.any() and pixels.size:
            # A calibration says nothing beyond the picture, so the correction at its edge holds from there on.
            inside = doubles(pixels).clip(0, self.size_px).reshape(-1, 2)
            undistorted = cv2.undistortPoints(inside[:, None], self.K, self.distortion)[:, 0]
            correction = undistorted - (inside - self.K[:2, 2]) / self.K.diagonal()[:2]
            rays[..., :2] += correction.reshape(pixels.shape)
        return rays


def focal_length_px(fov_deg: float, side_px: float) -> float:
    return side_px / 2 / math.tan(math.radians(fov_deg) / 2)


@kernel
def _project(points: Array, K: Array, distortion: Array, pixels: Array) -> None:
    k1 = distortion[0]
    k2 = distortion[1]
    p1 = distortion[2]
    p2 = distortion[3]
    k3 = distortion[4]
    # The polynomial folds back on itself some way outside the picture, so it is held constant past the corners.
    max_r2 = 1.5 * ((K[0, 2] / K[0, 0]) ** 2 + (K[1, 2] / K[1, 1]) ** 2)
    for n in range(len(points)):
        depth = max(points[n, 2], NEAR_M)
        x = points[n, 0] / depth
        y = points[n, 1] / depth
        r2 = min(x * x + y * y, max_r2)
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        pixels[n, 0] = K[0, 0] * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)) + K[0, 2]
        pixels[n, 1] = K[1, 1] * (y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)) + K[1, 2]
