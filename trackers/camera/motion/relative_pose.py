"""How the camera has moved between two frames, from the rays of the corners that they share.

A pose (R, t) takes a point X of the earlier camera's frame to R X + t in the later one's. Rays are (n, 3), at depth 1.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ....scene.arrays import Array, unit
from ....scene.rotations import rotvec_to_matrix

MIN_PARALLAX_CORNERS = 16
MIN_INLIER_SHARE = 0.45
MIN_GAIN = 0.15
"""Travel is believed when it explains this share of the corners more than a turn does."""
MODEL_ERROR = 0.02
"""As a share of a corner's flow: what a wrong lens and a rolling shutter leave unexplained in a pure turn."""
MIN_PARALLAX_SIGMAS = 3.0

_TURN_AND_ZOOM = [0, 1, 2, 5]
_STEPS = 3
_REFINING_STEPS = 6


class Pose(NamedTuple):
    R: Array
    t: Array

    @classmethod
    def identity(cls) -> "Pose":
        return cls(np.eye(3), np.zeros(3))

    @property
    def centre(self) -> Array:
        """Where the later camera is, in the earlier one's frame."""
        return np.asarray(-self.t @ self.R)


def resected(
    before: Array, after: Array, inverse_depths: Array | None, start: Pose, noise: float
) -> tuple[Pose, Array]:
    """The pose that best explains the rays, and each ray's miss. Gauss-Newton under Cauchy's loss, from `start`.

    Without depths the camera may only turn and zoom. A zoom comes out as a step towards a scene at depth 1.
    """
    free = _TURN_AND_ZOOM if inverse_depths is None else slice(None)
    nearness = np.ones(len(before)) if inverse_depths is None else inverse_depths
    R, t = start
    for _ in range(_STEPS):
        turned = before @ R.T
        if inverse_depths is None:
            turned /= turned[:, 2:].clip(0.1)
        points = turned + nearness[:, None] * t
        depths = points[:, 2].clip(0.1)
        x, y = points[:, :2].T / depths
        misses = after[:, :2].T - (x, y)
        squares = (misses**2).sum(0)
        step = nearness / depths
        rows = np.array(
            [[-x * y, 1 + x * x, -y, step, 0 * x, -x * step], [-1 - y * y, x * y, x, 0 * x, step, -y * step]]
        )
        rows = rows[:, free]
        weighted = rows / (1 + squares / max(noise**2, np.sort(squares)[len(squares) // 3]))
        change = np.zeros(6)
        normal = (weighted @ rows.mT).sum(0)
        change[free] = np.linalg.solve(normal + 1e-6 * np.eye(len(normal)), (weighted @ misses[..., None]).sum(0))[:, 0]
        turn = rotvec_to_matrix(change[:3])
        R = turn @ R
        t = (t if inverse_depths is None else turn @ t) + change[3:]
    return Pose(R, t), np.sqrt(squares)


def with_parallax(
    before: Array, after: Array, turn_misses: Array, guess: Pose, noise: float
) -> tuple[Pose, Array] | None:
    """If the camera has plainly travelled: its pose, with a step of length 1, and the corners' inverse depths.

    `turn_misses` are those of the best pure turn. The depth of a corner that does not fit is NaN.
    """
    by_turn = turn_misses < 2 * noise + MODEL_ERROR * np.linalg.norm(after - before, axis=1)
    if len(before) < MIN_PARALLAX_CORNERS or by_turn.mean() > 1 - MIN_GAIN:
        return None
    starts = [guess._replace(t=unit(guess.t))] if guess.t.any() else []
    one, other = (np.ascontiguousarray(rays[:, :2]) for rays in (before, after))
    essential = cv2.findEssentialMat(one, other, np.eye(3), cv2.USAC_DEFAULT, 0.99, 2 * noise, 200)[0]
    if essential is not None and essential.shape == (3, 3):
        R, t = cv2.recoverPose(essential, one, other, np.eye(3), distanceThresh=1e3)[1:3]
        starts.append(Pose(R, t.ravel()))
    fits = [_triangulated(before, after, _refined(before, after, start, noise), noise) for start in starts]
    if not fits:
        return None
    # A flat scene fits two poses, so the one that carries on from the last is preferred.
    counts = [np.isfinite(depths).sum() * (1 + 0.05 * pose.t @ unit(guess.t)) for pose, depths in fits]
    pose, inverse_depths = fits[int(np.argmax(counts))]
    fitting = np.isfinite(inverse_depths)
    return (pose, inverse_depths) if fitting.mean() >= max(MIN_INLIER_SHARE, by_turn.mean() + MIN_GAIN) else None


def _refined(before: Array, after: Array, pose: Pose, noise: float) -> Pose:
    """Gauss-Newton on Sampson's distance, under Cauchy's loss."""
    R, t = pose
    for _ in range(_REFINING_STEPS):
        turned = before @ R.T
        lines = np.cross(t, turned)
        planes = np.cross(after, t)
        sizes = np.sqrt((lines[:, :2] ** 2).sum(1) + ((planes @ R)[:, :2] ** 2).sum(1)) + 1e-9
        misses = (after * lines).sum(1) / sizes
        across = np.linalg.svd(t[None])[2][1:]

        def size_change(line_change: Array, sizes: Array = sizes, lines: Array = lines) -> Array:
            return np.asarray(2 * (lines[:, :2] * line_change[:, :2]).sum(1) / sizes)

        shifts = [np.cross(axis, turned) for axis in across]
        by_step = [(after * shift).sum(1) - misses * size_change(shift) for shift in shifts]
        rows = np.column_stack([np.cross(turned, planes), *by_step]) / sizes[:, None]
        weighted = rows.T / (1 + misses**2 / max(noise**2, np.median(misses**2)))
        change = -np.linalg.solve(weighted @ rows + 1e-9 * np.eye(5), weighted @ misses)
        R = rotvec_to_matrix(change[:3]) @ R
        t = unit(t + change[3:] @ across)
    return Pose(R, t)


def _triangulated(before: Array, after: Array, pose: Pose, noise: float) -> tuple[Pose, Array]:
    """The pose, facing the way that puts most corners in front, and their inverse depths in the earlier frame."""
    turned = before @ pose.R.T
    parallax = after[:, :2] * turned[:, 2:] - turned[:, :2]
    along = pose.t[:2] - after[:, :2] * pose.t[2]
    inverse_depths = (parallax * along).sum(1) / ((along**2).sum(1) + 1e-9)
    is_near = np.linalg.norm(parallax, axis=1) > 2 * noise  # A distant corner is as much behind as in front.
    sign = 1 if np.sign(inverse_depths[is_near]).sum() >= 0 else -1
    inverse_depths = (sign * inverse_depths).clip(0)
    misses = np.linalg.norm(parallax - sign * inverse_depths[:, None] * along, axis=1)
    return pose._replace(t=sign * pose.t), np.where(misses < 2 * noise, inverse_depths, np.nan)
