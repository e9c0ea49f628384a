"""Keeping contacts: while the person's foot or hand rests on something, the character's does too.

With other proportions, copied rotations make feet slide and sink. So each limb's end is given a path that moves just as
the person's does while it rests, and eases back in between. Damped least squares then reaches the paths with the least
turning, so that the limbs go on pointing as the person's do.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_banded

from ...scene.arrays import Array
from ...scene.rotations import rotvec_to_matrix
from ...scene.skeleton import BODY_JOINTS, SIDES, indices

STILL_M_S = 0.1
"""A point that is slower than this is at rest."""
FOOT_REACH_M = 0.05
HAND_REACH_M = 0.12
"""A sole or a wrist that is about this near to the floor is on it."""
HOLD_S = 10.0
EASE_S = 0.2
"""The time constants with which a path returns to the copied rotations: while its end rests, and while it moves."""

_FLOOR_WEIGHT = 1e4
_STEPS = 6
_DAMPING_M = 0.002
_SHIFT_M = 0.1
_ENDS = indices(BODY_JOINTS, "ankle", "wrist")
_ANKLES = _ENDS[:2]


class _Freedom(NamedTuple):
    """Joints that may turn as one, and about how far."""

    joints: tuple[str, ...]
    sd_rad: float
    hinge: int | None = None
    """The one axis of the first joint that they turn about, if there is only one."""


_FREEDOMS = (
    _Freedom(("pelvis",), 0.15),
    _Freedom(("spine1", "spine2", "spine3", "left_collar", "right_collar"), 0.08),
    *(_Freedom((f"{side}_hip", f"{side}_knee"), 0.04) for side in SIDES),
    *(_Freedom((f"{side}_knee",), 0.04, hinge=0) for side in SIDES),
    *(_Freedom((f"{side}_shoulder", f"{side}_elbow"), 0.08) for side in SIDES),
    *(_Freedom((f"{side}_elbow",), 0.08, hinge=1) for side in SIDES),
)


class Figure(NamedTuple):
    """A skeleton in motion. At rest it stands as our bodies do, and no joint is turned."""

    parents: Array
    offsets: Array
    """(joints, 3) or (n, joints, 3) from each joint's parent, at rest."""
    soles: Array
    """(sides, points, 3) from each ankle, at rest."""
    turns: Array
    """(n, joints, 3, 3) in the world."""
    pelvis: Array
    """(n, 3)"""

    def places(self) -> Array:
        """(n, joints, 3)"""
        places = np.empty(self.turns.shape[:-1])
        places[:, 0] = self.pelvis
        for joint, parent in enumerate(self.parents[1:], 1):
            places[:, joint] = places[:, parent] + np.matvec(self.turns[:, parent], self.offsets[..., joint, :])
        return places

    def touching(self) -> Array:
        """(n, 4, points, 3) the points of each foot and hand that may rest on something. A hand's are its wrist."""
        points = np.repeat(self.places()[:, _ENDS, None], self.soles.shape[1], 2)
        points[:, :2] += self.soles @ self.turns[:, _ANKLES].mT
        return points


def keep_contacts(copied: Figure, ours: Figure, scale: float, rows: Array) -> Figure:
    """`copied` has the rotations of `ours`, and `scale` times its travel. `rows` give their frames and times."""
    steps_s = np.where(np.diff(rows["frame"]) == 1, np.diff(rows["time_s"]).clip(1e-3), np.inf)
    points_m = ours.touching()
    speeds_m_s = np.linalg.norm(np.diff(points_m, axis=0), axis=-1) / steps_s[:, None, None]
    resting = 1 / (1 + (speeds_m_s / STILL_M_S) ** 6)
    heights_m = points_m[..., 1].min(-1)
    grounded = np.exp(-((heights_m.clip(0) / np.repeat([FOOT_REACH_M, HAND_REACH_M], 2)) ** 4))
    resting[:, 2:] *= grounded[1:, 2:, None]  # A foot may rest on a step, but a still hand is mostly in the air.

    points = copied.touching()
    drifts = np.diff(points - scale * points_m, axis=0)
    sunk = scale * heights_m - points[..., 1].min(-1)
    ends = copied.places()[:, _ENDS]
    weights = np.ones(heights_m.shape)
    for end in range(len(_ENDS)):
        holds = resting[:, end] * (HOLD_S / steps_s[:, None]) ** 2
        stiffness = holds.sum(1) + (EASE_S / steps_s) ** 2
        pulls = -(holds[..., None] * drifts[:, end]).sum(1)
        floor = _FLOOR_WEIGHT * grounded[:, end]
        ends[:, end, ::2] += _path(stiffness, pulls[:, ::2], np.ones(len(floor)), np.zeros((len(floor), 2)))
        ends[:, end, 1] += _path(stiffness, pulls[:, 1], 1 + floor, floor * sunk[:, end])
    weights[:, 2:] = grounded[:, 2:]
    return _reaching(copied, ends, weights, scale)


def _path(stiffness: Array, pulls: Array, weights: Array, draws: Array) -> Array:
    """The least-squares path whose steps are near `pulls / stiffness`, and whose values are near `draws / weights`."""
    before = np.r_[0, stiffness]
    after = np.r_[stiffness, 0]
    forces = draws.copy()
    forces[1:] += pulls
    forces[:-1] -= pulls
    return np.asarray(solve_banded((1, 1), np.array([-before, weights + before + after, -after]), forces))


def _reaching(figure: Figure, ends: Array, weights: Array, scale: float) -> Figure:
    """The figure with its ankles and wrists at (n, 4, 3) `ends`, as far as their (n, 4) `weights` ask."""
    figure = figure._replace(turns=figure.turns.copy(), pelvis=figure.pelvis.copy())
    count = len(ends)
    row_weights = np.repeat(weights, 3, 1)
    for _ in range(_STEPS):
        places = figure.places()
        axes = [_axes(figure, freedom) for freedom in _FREEDOMS]
        columns = [np.broadcast_to(_SHIFT_M * scale * np.eye(3)[:, None], (count, 3, len(_ENDS), 3))]
        for freedom, own in zip(_FREEDOMS, axes, strict=True):
            columns.append(np.cross(own[:, :, None], _levers(figure, places, freedom)[:, None]))
        jacobian = np.concatenate(columns, 1).reshape(count, -1, 3 * len(_ENDS)).mT * row_weights[..., None]
        misses = (ends - places[:, _ENDS]).reshape(count, -1) * row_weights
        normal = jacobian @ jacobian.mT + (_DAMPING_M * scale) ** 2 * np.eye(jacobian.shape[1])
        step = (jacobian.mT @ np.linalg.solve(normal, misses[..., None]))[..., 0]
        shift, *amounts = np.split(step, np.cumsum([each.shape[1] for each in columns])[:-1], 1)
        figure.pelvis[:] += _SHIFT_M * scale * shift
        for freedom, own, amount in reversed(list(zip(_FREEDOMS, axes, amounts, strict=True))):
            joints = indices(BODY_JOINTS, *freedom.joints)
            figure.turns[:, joints] = rotvec_to_matrix(np.vecmat(amount, own))[:, None] @ figure.turns[:, joints]
    return figure


def _axes(figure: Figure, freedom: _Freedom) -> Array:
    """(n, 1 or 3, 3) the axes that it turns about, each as long as its usual turn."""
    axes = figure.turns[:, BODY_JOINTS.index(freedom.joints[0])].mT
    return np.asarray(freedom.sd_rad * (axes if freedom.hinge is None else axes[:, [freedom.hinge]]))


def _levers(figure: Figure, places: Array, freedom: _Freedom) -> Array:
    """(n, 4, 3) the sum of the bones that it turns on the way to each end."""
    levers = np.zeros((len(places), len(_ENDS), 3))
    for n, joint in enumerate(_ENDS):
        while (parent := figure.parents[joint]) >= 0:
            if BODY_JOINTS[parent] in freedom.joints:
                levers[:, n] += places[:, joint] - places[:, parent]
            joint = parent
    return levers
