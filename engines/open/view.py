"""Landmarks as the lifter and the head take them: free of the lens, and seen by a camera that is turned to face them.

Turning the camera makes a person at the edge of a wide picture look as they would in its middle, so the networks
learn each pose once. What that removes (where the person is, and how large) comes back as CameraHMR's box token.
That camera also rolls until the person stands upright, so the features are the same whichever way up the picture is.
"""

import math
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, doubles, kernel
from ...scene.camera import Camera
from ...scene.rotations import rotvec_to_matrix, shortest_turn
from ...scene.skeleton import LANDMARKS, indices, mirror_order
from ..vision.landmarker import COLUMNS, DEPTH, PIXEL, UNREFINED, VISIBILITY
from . import context

EDGE_MARGIN = 0.02
"""Landmarks farther outside the picture than this share of it are guesses, and are not used."""

LEVEL_UP = np.array([0, -0.5, 0])
"""The up vector of a camera that is only taken to be level. Its length tells the networks that this is a guess."""

HINTS = COLUMNS - DEPTH
HINTED_DEPTH = slice(0, 1)
HINTED_WORLD = slice(1, 4)
HINTED_PEAK = slice(4, 5)
HINTED_HEAT = slice(4, 7)
HINTED_UNREFINED = slice(5, 7)
"""The columns of `Rays.hints`."""

_IS_IN_PIXELS = np.isin(np.arange(DEPTH, COLUMNS), np.r_[DEPTH, UNREFINED])
_TRUNK = indices(LANDMARKS, "shoulder", "hip")
_ORIGINS = indices(
    LANDMARKS,
    *("left_shoulder", *["nose"] * 10, "hip", "shoulder", "elbow", "wrist", "wrist", "wrist"),
    *("right_hip", "left_hip", "hip", "knee", "ankle", "ankle"),
)
"""Each landmark is also given relative to this one, so that small parts such as face and hands are not lost."""
_UPRIGHT_POINTS = indices(LANDMARKS, "nose", "eye", "ear", "shoulder", "hip", "knee", "ankle")
_UPRIGHT_HEIGHTS_M = np.repeat([0.65, 0.47, -0.04, -0.42, -0.8], [5, 2, 2, 2, 2])
_UPRIGHT_WEIGHTS = np.repeat([0.3, 1, 1, 0.3, 0.15], [5, 2, 2, 2, 2])
"""Upright is the way in which these points' heights, when standing, rise in the picture. The trunk outweighs the legs,
so that a body that is folded in two still has such a way."""
_MOVE_GAINS = 2 / np.sqrt(abs(context.OFFSETS_S))

_DIRECTION_SOFTENING = 0.1
"""Offsets shorter than about this many spreads shrink towards 0, because their direction is noise."""
_DEPTH_GAIN = 0.3
_WORLD_GAIN = 2
_CENTRE_GAIN = 3
_SPREAD_GAIN = 10
_UP_GAIN = 3
_PEAK_GAIN = 2
_UNREFINED_GAIN = 10
"""The gains bring each feature to about unit size. The shipped weights were trained with them."""
_SURE_SCORE = 0.5
"""Each detector scores on a scale of its own, so all of another's scores above this count as sure."""
_MAX_FEATURE = 8
_MIN_TURNED_DEPTH = 0.1

_MOTION = len(context.OFFSETS_S), len(context.POINTS) + 2, 2
FEATURE_COUNT = 13 * len(LANDMARKS) + 7 + math.prod(_MOTION)
"""The columns of `View.features`."""


class Rays(NamedTuple):
    """Landmarks with the lens taken out; one row a sighting."""

    xy: Array
    """(n, 33, 2) normalised image coordinates: where each landmark's ray is at depth 1."""
    inside: Array
    """(n, 33) whether the landmark is in the picture."""
    visibility: Array
    """(n, 33) the chance that the landmark is not occluded; 0 outside the picture."""
    hints: Array
    """(n, 33, 7) the landmark network's other columns, with what was in pixels at depth 1."""

    @classmethod
    def unhinted(cls, xy: Array, visibility: Array) -> "Rays":
        """Landmarks of no visibility count as outside the picture."""
        return cls(xy, visibility > 0, visibility, np.zeros((*visibility.shape, HINTS)))

    @classmethod
    def through(cls, camera: Camera, landmarks: Array) -> "Rays":
        """The rays of (n, 33, 10) landmarks that `camera` saw."""
        return cls.of(camera.rays(landmarks[..., PIXEL])[..., :2], landmarks, camera.K[1, 1], np.array(camera.size_px))

    @classmethod
    def of(cls, xy: Array, landmarks: Array, focal_px: Array, size_px: Array) -> "Rays":
        """The rays of landmarks whose normalised coordinates, `xy`, are already known."""
        hints = landmarks[..., DEPTH:] / np.where(_IS_IN_PIXELS, focal_px, 1)
        inside = in_picture(landmarks[..., PIXEL], size_px)
        visible = inside & (landmarks[..., VISIBILITY] > 0.5)
        is_head_alone = visible[..., :1] & ~visible[..., _TRUNK].any(-1, keepdims=True)
        inside = np.where(is_head_alone, visible, inside)  # The network invents hands beside such a head.
        return cls(xy, inside, landmarks[..., VISIBILITY] * inside, hints)

    @property
    def is_hinted(self) -> Array:
        """(n, 1, 1) whether each sighting is the landmark network's, and not another detector's."""
        return np.asarray(self.hints.any((1, 2), keepdims=True))

    def take(self, rows: slice | Array) -> "Rays":
        return Rays(*(part[rows] for part in self))

    def mirrored(self) -> "Rays":
        xy, inside, visibility, hints = (part[:, mirror_order(LANDMARKS)] for part in self)
        return Rays(xy * (-1, 1), inside, visibility, hints * (1, -1, 1, 1, 1, -1, 1))


def in_picture(pixels: Array, size_px: Array) -> Array:
    """Whether each of (..., 2) points is in the picture, give or take `EDGE_MARGIN`."""
    return np.asarray((abs(pixels / size_px - 0.5) < 0.5 + EDGE_MARGIN).all(-1))


class View(NamedTuple):
    """The regressors' features, in the frame of a virtual camera that faces the person; one row a sighting."""

    R_camera_view: Array
    """(n, 3, 3) from the virtual camera's frame to the real one's."""
    spread: Array
    """(n,) the landmarks' RMS distance from their centre at depth 1: the unit of length in the features."""
    posture: Array
    """(n, features) describing the sighting itself."""
    heat: Array
    """(n, features) describing the heat maps behind it."""
    motion: Array
    """(n, features) describing how the joints move before and after it."""

    @classmethod
    def of(cls, rays: Rays, up_camera: Array | None = None, context_xy: Array | None = None) -> "View":
        """`up_camera` is (n, 3), and zero where it is not known. It tells a leaning body from a tilted camera.

        `context_xy` is what `context.context_at` gives.
        """
        inside = rays.inside[..., None]
        n = len(rays.xy)
        share = (inside + 1e-6) / (inside + 1e-6).sum(1, keepdims=True)
        centre = (share * rays.xy).sum(1)
        R_camera_facing = shortest_turn(np.array([0.0, 0, 1]), np.column_stack([centre, np.ones(n)]))
        R_facing_view = _upright_roll(_turned(rays.xy[:, _UPRIGHT_POINTS], R_camera_facing), share[:, _UPRIGHT_POINTS])
        R_camera_view = R_camera_facing @ R_facing_view
        centre = (centre[:, None] @ R_facing_view[:, :2, :2])[:, 0]
        points = np.concatenate([_turned(rays.xy, R_camera_view), rays.hints[..., HINTED_DEPTH]], -1)
        now = np.where(inside, points[..., :2], np.nan)[:, context.POINTS]
        points -= (share * points).sum(1, keepdims=True)
        spread = np.sqrt((share * points[..., :2] ** 2).sum((1, 2))) + 1e-6
        points /= spread[:, None, None]
        local = (points - points[:, _ORIGINS])[..., :2] * inside[:, _ORIGINS]
        direction = local / (_DIRECTION_SOFTENING + np.sqrt((local**2).sum(-1, keepdims=True)))
        each = [
            points * (1, 1, _DEPTH_GAIN),
            direction,
            _WORLD_GAIN * rays.hints[..., HINTED_WORLD] @ R_facing_view,
            np.where(
                rays.is_hinted, rays.visibility[..., None], (rays.visibility[..., None] / _SURE_SCORE).clip(max=1)
            ),
            inside,
        ]
        each_flat = (np.concatenate(each, -1) * inside).reshape(n, -1)
        up_view = np.zeros((n, 3)) if up_camera is None else (up_camera[:, None] @ R_camera_view)[:, 0]
        posture = np.column_stack(
            [each_flat, _CENTRE_GAIN * centre, _SPREAD_GAIN * spread, np.log(_SPREAD_GAIN * spread), _UP_GAIN * up_view]
        )
        unrefined = rays.hints[..., HINTED_UNREFINED] @ (R_facing_view[:, :2, :2] / spread[:, None, None])
        heat = np.concatenate([_PEAK_GAIN * rays.hints[..., HINTED_PEAK], _UNREFINED_GAIN * unrefined], -1) * inside

        motion = np.zeros((n, *_MOTION), np.float32)
        if context_xy is not None:
            then = _turned(context_xy.reshape(n, -1, 2), R_camera_view).reshape(context_xy.shape)
            _describe_moves(doubles(now), doubles(then), np.outer(1 / spread, _MOVE_GAINS), motion)
        return cls(
            R_camera_view,
            spread,
            posture.clip(-_MAX_FEATURE, _MAX_FEATURE).astype(np.float32),
            heat.reshape(n, -1).clip(-_MAX_FEATURE, _MAX_FEATURE).astype(np.float32),
            motion.reshape(n, -1).clip(-_MAX_FEATURE, _MAX_FEATURE),
        )

    @classmethod
    def of_nobody(cls, n: int) -> "View":
        """Features of the right shape, to try a network with."""
        return cls.of(Rays.unhinted(np.zeros((n, len(LANDMARKS), 2)), np.zeros((n, len(LANDMARKS)))))

    @property
    def features(self) -> Array:
        return np.concatenate([self.posture, self.heat, self.motion], 1)


def _upright_roll(xy: Array, shares: Array) -> Array:
    """(n, 3, 3) the roll about the line of sight of a camera to which the `_UPRIGHT_POINTS` stand upright."""
    weights = shares[..., 0] * _UPRIGHT_WEIGHTS
    mean_height_m = weights @ _UPRIGHT_HEIGHTS_M / weights.sum(1)
    x, y = np.einsum("nk,nka->an", weights * (_UPRIGHT_HEIGHTS_M - mean_height_m[:, None]), xy)
    return rotvec_to_matrix(np.arctan2(x, -y)[:, None] * (0, 0, 1))


def _turned(xy: Array, R_camera_view: Array) -> Array:
    """(n, points, 2) normalised image coordinates as the virtual camera sees them."""
    turned = np.empty(xy.shape)
    _turn_rays(doubles(xy), doubles(R_camera_view), turned)
    return turned


@kernel
def _turn_rays(xy: Array, R_camera_view: Array, turned: Array) -> None:
    for n in range(len(xy)):
        R = R_camera_view[n]
        for k in range(xy.shape[1]):
            x = xy[n, k, 0]
            y = xy[n, k, 1]
            depth = max(x * R[0, 2] + y * R[1, 2] + R[2, 2], _MIN_TURNED_DEPTH)
            for axis in range(2):
                turned[n, k, axis] = (x * R[0, axis] + y * R[1, axis] + R[2, axis]) / depth


@kernel
def _describe_moves(now: Array, then: Array, gains: Array, motion: Array) -> None:
    """For each offset: each point's move less the mean move, then that mean, then whether and how many are known."""
    count = now.shape[1]
    for n in range(len(now)):
        for offset in range(then.shape[1]):
            row = motion[n, offset]
            known = 0
            mean_x = 0.0
            mean_y = 0.0
            for k in range(count):
                x = then[n, offset, k, 0] - now[n, k, 0]
                y = then[n, offset, k, 1] - now[n, k, 1]
                if not np.isnan(x):
                    known = known + 1
                    mean_x = mean_x + x
                    mean_y = mean_y + y
            gain = gains[n, offset]
            mean_x = mean_x / max(known, 1)
            mean_y = mean_y / max(known, 1)
            for k in range(count):
                x = then[n, offset, k, 0] - now[n, k, 0]
                y = then[n, offset, k, 1] - now[n, k, 1]
                if not np.isnan(x):
                    row[k, 0] = gain * (x - mean_x)
                    row[k, 1] = gain * (y - mean_y)
            row[count, 0] = gain * mean_x
            row[count, 1] = gain * mean_y
            row[count + 1, 0] = min(known, 1)
            row[count + 1, 1] = known / count
