"""A camera with one of OpenCV's distortions. Axes: x right, y down, z forward. Pixels are of the upright picture."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from .arrays import Array, doubles, kernel

NEAR_M = 0.05
"""Nearer points are projected as if they lay at this depth."""
MAX_FISHEYE_RAD = 1.5
"""A ray is a point at depth 1, so it cannot be as far as a right angle off the axis."""

DistortionModel = Literal["opencv", "fisheye"]

_CURVE_STEPS = 1000
_MIN_SLOPE = 0.2
_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Camera:
    K: Array
    """(3, 3) intrinsics."""
    size_px: tuple[int, int]
    """Width, height."""
    distortion: Array = field(default_factory=lambda: np.zeros(5))
    """k1, k2, p1, p2, k3; for a fisheye, k1, k2, k3, k4 and 0."""
    distortion_model: DistortionModel = "opencv"
    """`opencv` is Brown and Conrady's, on a pinhole; `fisheye` is Kannala and Brandt's, which `cv2.fisheye` has."""

    @classmethod
    def from_focal(cls, focal_px: float, size_px: tuple[int, int]) -> "Camera":
        return cls(np.array([[focal_px, 0, size_px[0] / 2], [0, focal_px, size_px[1] / 2], [0, 0, 1]]), size_px)

    @classmethod
    def from_vfov(cls, vfov_deg: float, size_px: tuple[int, int]) -> "Camera":
        return cls.from_focal(focal_length_px(vfov_deg, size_px[1]), size_px)

    @property
    def vfov_deg(self) -> float:
        half = self.size_px[1] / 2 / self.K[1, 1]
        if self.distortion_model == "fisheye":
            return math.degrees(2 * np.interp(half, *self._fisheye_curve))
        return math.degrees(2 * math.atan(half))

    def resized(self, size_px: tuple[int, int]) -> "Camera":
        """The same lens, for the picture scaled to another size."""
        scale = np.array([size_px[0] / self.size_px[0], size_px[1] / self.size_px[1], 1])
        return replace(self, K=self.K * scale[:, None], size_px=size_px)

    def cropped(self, corner_px: tuple[int, int], size_px: tuple[int, int]) -> "Camera":
        """The same lens, for the part of the picture from a corner on. The part may reach outside the picture."""
        K = self.K.copy()
        K[:2, 2] -= corner_px
        return replace(self, K=K, size_px=size_px)

    def turned(self, clockwise_deg: int) -> "Camera":
        """The same lens, for the picture turned by a multiple of 90 degrees."""
        if not clockwise_deg:
            return self
        (fx, _, cx), (_, fy, cy), _ = self.K
        width, height = self.size_px
        k1, k2, p1, p2, k3 = distortion = self.distortion
        if self.distortion_model == "opencv":
            distortion = np.array([k1, k2, p2, -p1, k3])
        K = np.array([[fy, 0, height - cy], [0, fx, cx], [0, 0, 1]])
        return Camera(K, (height, width), distortion, self.distortion_model).turned(clockwise_deg - 90)

    def project(self, points_camera: Array) -> Array:
        """(..., 3) to (..., 2) pixels."""
        if self.distortion_model == "fisheye":
            off_axis = np.linalg.norm(points_camera[..., :2], axis=-1, keepdims=True).clip(_TINY)
            radii, angles_rad = self._fisheye_curve
            radius = np.interp(np.arctan2(off_axis, points_camera[..., 2:].clip(NEAR_M)), angles_rad, radii)
            return np.asarray(points_camera[..., :2] * (radius / off_axis) * self.K.diagonal()[:2] + self.K[:2, 2])
        pixels = np.empty((*points_camera.shape[:-1], 2))
        K = doubles(self.K)
        distortion = doubles(self.distortion)
        _project(doubles(points_camera).reshape(-1, 3), K, distortion, pixels.reshape(-1, 2))
        return pixels

    def rays(self, pixels: Array) -> Array:
        """(..., 2) pixels to the (..., 3) points at depth 1 that they show."""
        rays = np.ones((*pixels.shape[:-1], 3))
        rays[..., :2] = (pixels - self.K[:2, 2]) / self.K.diagonal()[:2]
        if self.distortion_model == "fisheye":
            radius = np.linalg.norm(rays[..., :2], axis=-1, keepdims=True).clip(_TINY)
            rays[..., :2] *= np.tan(np.interp(radius, *self._fisheye_curve)) / radius
        elif self.distortion.any() and pixels.size:
            # A calibration says nothing beyond the picture, so the correction at its edge holds from there on.
            inside = doubles(pixels).clip(0, self.size_px).reshape(-1, 2)
            undistorted = cv2.undistortPoints(inside[:, None], self.K, self.distortion)[:, 0]
            correction = undistorted - (inside - self.K[:2, 2]) / self.K.diagonal()[:2]
            rays[..., :2] += correction.reshape(pixels.shape)
        return rays

    @cached_property
    def _fisheye_curve(self) -> tuple[Array, Array]:
        """Distances from the principal point in focal lengths, and the angles off the axis that they show."""
        angles_rad = np.linspace(0, MAX_FISHEYE_RAD, _CURVE_STEPS)
        radii = angles_rad * np.polyval([*self.distortion[3::-1], 1], angles_rad**2)
        # The polynomial may fold back beyond the angles that were calibrated, so its slope is held up there.
        steps = np.diff(radii).clip(_MIN_SLOPE * angles_rad[1])
        return np.concatenate([[0], steps.cumsum()]), angles_rad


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
