"""What a scene's straight lines say about the lens and about which way is up.

Rooms and streets are full of lines along three directions at right angles, and their vanishing points are at right
angles only under the true focal length. So each focal length is scored by its best-fitting Manhattan frame.
Positions here are from the principal point, in units of the picture's short side.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...scene.arrays import Array, Image, doubles, kernel, unit
from ...scene.camera import Camera
from ...scene.rotations import exp_into, multiply_into

LONG_SIDE_PX = 960
MIN_LENGTH_PX = 14
MAX_SEGMENTS = 400
ANGLE_SD_RAD = 0.006
"""How far from true a line of a building is."""
END_SD_PX = 0.45
"""How well a segment's ends are found."""
ALIGNED_SHARE = 0.15
"""The share of all segments that is expected along each of the three directions."""
TEMPERING = 0.22
"""Segments are far from independent: a picture's evidence counts this much. Set on views of panoramas."""
TRUSTED_SCORES = 20, 55
"""Foliage and rocks score up to the first by chance; from the second a scene counts in full."""
UP_SD_RAD = 0.015
PITCH_SD = 0.4
ROLL_SD = 0.15
"""The prior on the camera's pitch and roll: standard deviations of their sines."""
_STARTS = 3
"""How many vertical vanishing points the search starts from, besides that of a level camera."""
_USUAL_UP = np.array([0, -np.cos(0.25), -np.sin(0.25)])
"""The usual up vector in the camera's frame: cameras look down on people more often than up at them."""

_BORDER_SHARE = 0.02
"""Segments that run this near an edge, as a share of the short side, are dropped."""
_MIN_STEEPNESS = 0.8
"""The least y of a segment's unit direction, for it to vote on the vertical."""
_HYPOTHESES = 300
"""Pairs of steep segments whose intersections are tried as the vertical vanishing point."""
_MIN_VERTICAL_Y = 0.55
_MAX_VERTICAL_X = 0.5
"""Bounds on the unit vector of a plausible vertical."""
_MIN_STARTS_APART_RAD = 0.07
_HEADINGS = 45
"""Steps of the coarse search through a quarter turn about the vertical."""
_COARSE_STRIDE = 3
"""It is made at one focal length in this many; the others start from their neighbours."""
_COARSE_SEGMENTS = 150
_COARSE_WIDENING = 2.0
"""The coarse search uses only the longest segments, with their deviations multiplied by this."""
_WIDENINGS = (3.0, 2.0, 1.5, 1.0, 1.0, 1.0)
"""The same factor for each Gauss-Newton step: graduated non-convexity."""
_FACTORS = 64
"""This many segments' likelihoods can be multiplied without overflow."""
_DAMPING = 100.0
_STUDENT_PEAK = 0.3676
"""The density at 0 of Student's t with three degrees of freedom."""


class Alignment(NamedTuple):
    """The Manhattan frames that fit the segments best, with one row for each focal length."""

    log_likelihood: Array
    up_camera: Array
    information: Array
    """(n, 3, 3) the inverse covariance of a small turn of the three directions, about the camera's axes."""

    def up_information(self, row: int) -> Array:
        """The inverse covariance of the up vector, across itself."""
        across = np.cross(np.eye(3), self.up_camera[row])
        if not self.information[row].any():
            return np.zeros((3, 3))
        covariance = across @ (np.linalg.inv(self.information[row]) + UP_SD_RAD**2 * np.eye(3)) @ across.T
        return np.linalg.pinv(covariance, 1e-8)


def find_segments(image: Image, avoid_px: Sequence[Array] = ()) -> Array:
    """(n, 5) the longest straight edges outside the boxes: both ends in pixels, and the deviation of the angle."""
    scale = min(1.0, LONG_SIDE_PX / max(image.shape))
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD).detect(grey)[0]
    ends = np.reshape([] if found is None else found, (-1, 2, 2)) + 0.5
    lengths_px = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    outer = (ends < _BORDER_SHARE * min(size)) | (ends > np.subtract(size, _BORDER_SHARE * min(size)))
    framing = (outer[:, 0] & outer[:, 1]).any(1)  # Black borders are no part of the scene.
    keep = (lengths_px > MIN_LENGTH_PX) & ~framing
    middles = ends.mean(1) / scale
    for box in avoid_px:
        keep &= ~((middles > box[:2]) & (middles < box[2:])).all(1)
    segments = np.column_stack([ends.reshape(-1, 4) / scale, np.hypot(ANGLE_SD_RAD, END_SD_PX / lengths_px.clip(1))])
    return np.asarray(segments[keep][np.argsort(-lengths_px[keep])[:MAX_SEGMENTS]])


def align(segments: Array, camera: Camera, focal_scales: Array) -> Alignment:
    """Fit the three directions under `camera` with its focal length multiplied by each of the ascending scales."""
    ends = camera.rays(segments[:, :4].reshape(-1, 2, 2))
    lines = np.column_stack([ends.mean(1)[:, :2], unit(ends[:, 1, :2] - ends[:, 0, :2]), segments[:, 4]])
    n = len(focal_scales)
    scores = np.full(n, -np.inf)
    axes = np.zeros((n, 3, 3))
    information = np.zeros((n, 3, 3))
    _search(doubles(lines), doubles(_vertical_guesses(ends, lines)), doubles(focal_scales), scores, axes, information)
    # Seen from above, floorboards look as steep as walls do, so any of the three may be the vertical.
    nearness = _USUAL_UP @ axes
    rows = np.arange(n)
    nearest = abs(nearness).argmax(1)
    up = axes[rows, :, nearest] * np.sign(nearness[rows, nearest, None])
    trust = np.interp(scores.max(), TRUSTED_SCORES, (0, TEMPERING))
    return Alignment(trust * scores, up, trust * axes @ information @ axes.mT)


def _vertical_guesses(ends: Array, lines: Array) -> Array:
    """Where steep lines meet most often: a few vanishing points, well apart, and that of a level camera."""
    steep = np.flatnonzero(abs(lines[:, 3]) > _MIN_STEEPNESS)
    guesses = [np.array([0.0, 1, 0])]
    if len(steep) >= 2:
        normals = np.cross(ends[steep, 0], ends[steep, 1])
        # Squaring draws the long segments, which come first, more often.
        first, second = (len(steep) * np.random.default_rng(0).random((2, _HYPOTHESES)) ** 2).astype(int)
        points = unit(np.cross(normals[first], normals[second]))
        points = points[(abs(points[:, 1]) > _MIN_VERTICAL_Y) & (abs(points[:, 0]) < _MAX_VERTICAL_X)]
        points *= np.sign(points[:, 1:2])
        towards = unit(points[:, None, :2] - lines[steep, :2] * points[:, None, 2:])
        angles = (towards[..., 0] * lines[steep, 3] - towards[..., 1] * lines[steep, 2]) / lines[steep, 4]
        support = (1 / (1 + angles**2 / 3) ** 2 / np.sqrt(lines[steep, 4])).sum(1)
        while len(points) and len(guesses) <= _STARTS:
            guesses.append(points[support.argmax()])
            apart = points @ guesses[-1] < np.cos(_MIN_STARTS_APART_RAD)
            points = points[apart]
            support = support[apart]
    return np.array(guesses)


@kernel
def _search(lines: Array, verticals: Array, scales: Array, scores: Array, best: Array, information: Array) -> None:
    axes = np.empty((3, 3))
    trial = np.empty((3, 3))
    turn = np.empty((3, 3))
    normal = np.empty((3, 4))
    for n in range(0, len(scales), _COARSE_STRIDE):
        for vertical in verticals:
            # The columns of `axes` are the three directions; the second is the vertical. Try every heading.
            x = vertical[0]
            y = vertical[1]
            z = vertical[2] * scales[n]
            angle = np.arctan2(np.hypot(x, z), y) / (np.hypot(x, z) + 1e-12)
            exp_into(angle * z, 0.0, -angle * x, trial)
            exp_into(0.0, np.pi / 2 / _HEADINGS, 0.0, turn)
            top = -np.inf
            for _ in range(_HEADINGS):
                multiply_into(trial, turn, trial)
                score = _score(lines[:_COARSE_SEGMENTS], trial, scales[n], _COARSE_WIDENING, normal, False)
                if score > top:
                    top = score
                    exp_into(0.0, 0.0, 0.0, axes)
                    multiply_into(axes, trial, axes)
            _refine(lines, axes, scales, n, scores, best, information)
    # A good fit at one focal length is a good start at the next.
    for step in range(1, 2 * len(scales) - 1):
        n = step if step < len(scales) else 2 * len(scales) - 2 - step
        exp_into(0.0, 0.0, 0.0, axes)
        multiply_into(axes, best[n - 1 if step < len(scales) else n + 1], axes)
        _refine(lines, axes, scales, n, scores, best, information)


@kernel
def _refine(lines: Array, axes: Array, scales: Array, n: int, scores: Array, best: Array, information: Array) -> None:
    """Reweighted Gauss-Newton from `axes`; the result is kept as row `n` if it is the best so far."""
    normal = np.empty((3, 4))
    turn = np.empty((3, 3))
    for widening in _WIDENINGS:
        _score(lines, axes, scales[n], widening, normal, True)
        for i in range(3):
            for j in range(3):
                if j != i:
                    factor = normal[j, i] / normal[i, i]
                    for k in range(4):
                        normal[j, k] -= factor * normal[i, k]
        exp_into(normal[0, 3] / normal[0, 0], normal[1, 3] / normal[1, 1], normal[2, 3] / normal[2, 2], turn)
        multiply_into(axes, turn, axes)
    score = _score(lines, axes, scales[n], 1.0, normal, True)
    score -= ((axes[2, 1] / PITCH_SD) ** 2 + (axes[0, 1] / ROLL_SD) ** 2) / 2 / TEMPERING
    if score > scores[n]:
        scores[n] = score
        for i in range(3):
            for j in range(3):
                best[n, i, j] = axes[i, j]
                information[n, i, j] = normal[i, j]


@kernel
def _score(lines: Array, axes: Array, scale: float, widening: float, normal: Array, derive: bool) -> float:
    """The log likelihood, and if asked the normal equations for a turn about the three directions themselves."""
    total = 0.0
    product = 1.0  # A logarithm for each segment would take most of the time.
    row = np.zeros(3)
    for i in range(3):
        for j in range(4):
            normal[i, j] = _DAMPING * (i == j)
    for s in range(len(lines)):
        x = lines[s, 0] / scale
        y = lines[s, 1] / scale
        dx = lines[s, 2]
        dy = lines[s, 3]
        sd = lines[s, 4] * widening
        angle = 1.0
        reach = 1.0
        k = 0
        for axis in range(3):
            tx = axes[0, axis] - x * axes[2, axis]
            ty = axes[1, axis] - y * axes[2, axis]
            length = np.sqrt(tx * tx + ty * ty) + 1e-9
            if abs(tx * dy - ty * dx) < abs(angle) * length:
                angle = (tx * dy - ty * dx) / length
                reach = length
                k = axis
        spread = 1 + (angle / sd) ** 2 / 3  # Student's t with three degrees of freedom.
        aligned = ALIGNED_SHARE * np.pi * _STUDENT_PEAK / sd / spread**2
        product *= 1 - 3 * ALIGNED_SHARE + aligned
        if s % _FACTORS == 0:
            total += np.log(product)
            product = 1.0
        if derive:
            for offset, sign in ((1, -1.0), (2, 1.0)):
                other = (k + 3 - offset) % 3
                change = (axes[0, other] - x * axes[2, other]) * dy - (axes[1, other] - y * axes[2, other]) * dx
                row[(k + offset) % 3] = sign * change / reach
            row[k] = 0.0
            weight = aligned / (1 - 3 * ALIGNED_SHARE + aligned) * 4 / 3 / spread / sd**2
            for i in range(3):
                normal[i, 3] -= weight * row[i] * angle
                for j in range(3):
                    normal[i, j] += weight * row[i] * row[j]
    return total + float(np.log(product))
