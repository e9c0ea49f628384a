"""The motion capture, completed: its arms can straighten, and clips of the missing postures are drawn at random."""

from collections.abc import Callable

import numpy as np

from ....scene.arrays import Array
from ....scene.body import BodyModel
from ....scene.rotations import matrix_to_rotvec, rotvec_to_matrix
from ....scene.skeleton import LANDMARKS, indices
from ..mocap import CAPTURED, FRAME_STEP, RATE_HZ, ROTVEC_MIRROR, Mocap, X, Y, Z, retargeted, turn
from .postures import ANY_ARM, ANY_LEG, ARMS, LEGS, POSTURES, Angles, Posture

DRAWN_SHARE = 0.33
"""How many of the poses to train on are drawn ones."""

_KEYS = 6
_MOVE_S = 0.3, 2.0
_HOLD_SHARE = 0.3
"""A clip moves between `_KEYS` key poses, and holds each for up to this share of the time that a move takes."""
_ALIKE_CHANCE = 0.6
_STYLE_SD_DEG = 7
_SIDE_SD_DEG = 4
"""How far a person's key poses are from the table's, and their left from their right."""
_STRAIGHT_SD_DEG = 5
_MAX_FLEXION_DEG = 155
_TURN_SDS_DEG = 0, 0, 15, 80
"""How far a person turns about the vertical from one key pose to the next."""
_SPINE_SD_DEG = 11
_SPINE_LEAN_SHARES = 0.3, 1.1
_HEAD_SD_DEG = 14, 15, 5
_FLESH_M = {"ankle": 0.1, "toe": 0.02, "knee": 0.06, "hip": 0.12, "wrist": 0.05}
"""How far above what it rests on a landmark is."""
_TUMBLING_SD_M_S = 1.2

_STRAIGHTEST_PERCENTILE = 5
_MAX_EXCESS_RAD = 0.45
_STRAIGHTENING_REACH_RAD = 1.6
_STRAIGHTENING = -0.3, 1.1


def completed(mocap: Mocap, body: BodyModel, clips: int, rng: np.random.Generator) -> Mocap:
    """`mocap` with straighter arms, and then that many drawn clips."""
    shares = np.array([posture.share for posture in POSTURES.values()])
    names = rng.choice(list(POSTURES), clips, p=shares / shares.sum())
    rotvecs, places_m = zip(*(drawn_clip(POSTURES[name], body, rng) for name in names), strict=True)
    numbers = mocap.clip[-1] + 1 + np.repeat(np.arange(clips), [len(clip) for clip in rotvecs])
    clip = np.concatenate([mocap.clip, numbers])
    added = len(clip[::FRAME_STEP]) - len(mocap.chance)
    return Mocap(
        np.concatenate([_with_straighter_elbows(mocap, rng), *rotvecs], dtype=np.float32),
        np.concatenate([mocap.pelvis_m, *places_m]),
        clip,
        np.concatenate([(1 - DRAWN_SHARE) * mocap.chance, np.full(added, DRAWN_SHARE / added)]),
    )


def drawn_clip(posture: Posture, body: BodyModel, rng: np.random.Generator) -> tuple[Array, Array]:
    """(frames, 17, 3) rotation vectors and (frames, 3) places of the pelvis, as the capture has them."""
    weights = _key_weights(rng)
    n = len(weights)

    def between(keys_deg: Array) -> Array:
        return np.asarray(np.radians(np.tensordot(weights, keys_deg, 1)))

    legs = between(_limb_keys(LEGS, ANY_LEG, posture.legs, posture.free_leg, _ALIKE_CHANCE, rng))
    arms = between(_limb_keys(ARMS, ANY_ARM, posture.arms, "", 1 if posture.on_hands else _ALIKE_CHANCE, rng))
    flexion, abduction, outward_turn, knee, pointing = np.moveaxis(legs, -1, 0)
    forward, outward, inward, elbow = np.moveaxis(arms, -1, 0)
    limbs = {
        "hip": turn(X, -flexion) @ turn(Z, abduction) @ turn(Y, outward_turn),
        "knee": turn(X, knee),
        "ankle": turn(X, pointing),
        "shoulder": turn(X, -forward) @ turn(Z, outward - np.pi / 2) @ turn(X, inward),
        "elbow": turn(Y, -elbow),
    }
    rotvecs = np.zeros((n, len(CAPTURED), 3))
    for joint, rotations in limbs.items():
        rotvecs[:, indices(CAPTURED, joint)] = matrix_to_rotvec(rotations) * [np.ones(3), ROTVEC_MIRROR]
    spine_deg = rng.normal(size=(_KEYS, 3)) * rng.exponential(_SPINE_SD_DEG)
    spine_deg[:, 0] = rng.uniform(*posture.bend_deg, _KEYS)
    lean_deg = rng.normal(0, posture.lean_sd_deg, _KEYS)
    spine_deg[:, 2] += rng.uniform(*_SPINE_LEAN_SHARES) * lean_deg
    rotvecs[:, indices(CAPTURED, "spine1", "spine3")] = between(spine_deg)[:, None] / 2
    rotvecs[:, indices(CAPTURED, "neck", "head")] = between(rng.normal(0, _HEAD_SD_DEG, (_KEYS, 3)))[:, None] / 2

    def landmarks() -> Array:
        rotations = rotvec_to_matrix(retargeted(rotvecs))
        return body.points(body.landmarks, rotations, np.zeros((n, body.beta_count)), np.zeros((n, 3)))

    anchor, other = indices(LANDMARKS, *(f"left_{name}" for name in posture.line))
    upright = landmarks()
    _, rise, run = (upright[:, other] - upright[:, anchor]).T
    pitch = np.arctan2(rise, run) - between(rng.uniform(*posture.slope_deg, _KEYS))
    roll = between(rng.normal(0, posture.roll_sd_deg) + rng.normal(0, posture.roll_sd_deg / 2, _KEYS))
    heading = between(rng.normal(0, rng.choice(_TURN_SDS_DEG), _KEYS).cumsum())
    rotvecs[:, 0] = matrix_to_rotvec(turn(Y, heading) @ turn(Z, roll) @ turn(X, pitch))
    if posture.lean_sd_deg:
        _lean(rotvecs, between(lean_deg), heading, landmarks, on_both_legs=not posture.free_leg)
    places_m = Y * (posture.height_m + _FLESH_M[posture.line[0]]) - landmarks()[:, anchor]
    if posture is POSTURES["tumbling"]:
        places_m += np.outer(np.arange(n) / RATE_HZ, rng.normal(0, _TUMBLING_SD_M_S, 3) * (1, 0, 1))
    return rotvecs, places_m


def _lean(
    rotvecs: Array, lean_rad: Array, heading_rad: Array, landmarks: Callable[[], Array], on_both_legs: bool
) -> None:
    """Tilt the pelvis over the left leg or both, in place. Two feet stay level, which takes some of the tilt back."""
    hips = indices(CAPTURED, "hip")[: 1 + on_both_legs]
    R_world_ahead = turn(Y, heading_rad)
    R_ahead_pelvis = R_world_ahead.mT @ rotvec_to_matrix(rotvecs[:, 0])
    R_ahead_leaning = turn(Z, lean_rad) @ R_ahead_pelvis
    rotvecs[:, hips] = matrix_to_rotvec(
        (R_ahead_leaning.mT @ R_ahead_pelvis)[:, None] @ rotvec_to_matrix(rotvecs[:, hips])
    )
    rotvecs[:, 0] = matrix_to_rotvec(R_world_ahead @ R_ahead_leaning)
    if on_both_legs:
        left, right = (landmarks()[:, indices(LANDMARKS, "ankle")] @ R_world_ahead).swapaxes(0, 1)
        across_m, rise_m, _ = (left - right).T
        rotvecs[:, 0] = matrix_to_rotvec(R_world_ahead @ turn(Z, -np.arctan2(rise_m, across_m)) @ R_ahead_leaning)


def _key_weights(rng: np.random.Generator) -> Array:
    """(frames, keys) each key pose's share of each frame. Moves ease in and out."""
    shortest, longest = np.log(_MOVE_S)
    key_times_s = np.r_[0, np.cumsum(np.exp(rng.uniform(shortest, longest, _KEYS - 1)))]
    progress = np.interp(np.arange(0, key_times_s[-1], 1 / RATE_HZ), key_times_s, np.arange(_KEYS))
    moved = ((progress % 1 - 0.5) / (1 - rng.uniform(0, _HOLD_SHARE)) + 0.5).clip(0, 1)
    eased = np.floor(progress) + moved**2 * (3 - 2 * moved)
    return np.asarray((1 - abs(eased[:, None] - np.arange(_KEYS))).clip(0))


def _limb_keys(
    table: dict[str, Angles], limits: tuple[Angles, Angles], names: str, more_for_right: str, alike_chance: float,
    rng: np.random.Generator,
) -> Array:  # fmt: skip
    """(keys, sides, angles) in degrees. The fourth angle is the knee's or elbow's."""

    def pick(choices: str) -> Array:
        name = rng.choice(choices.split())
        return rng.uniform(*limits) if name == "any" else np.array(table[name], float)

    left = np.array([pick(names) for _ in range(_KEYS)])
    right = left if rng.random() < alike_chance else [pick(f"{names} {more_for_right}") for _ in range(_KEYS)]
    keys = np.stack([left, right], 1)
    is_straight = keys[..., 3] <= 0
    keys += rng.normal(0, _STYLE_SD_DEG, (_KEYS, 1, keys.shape[2])) + rng.normal(0, _SIDE_SD_DEG, keys.shape)
    flexion_deg = np.where(is_straight, rng.normal(0, _STRAIGHT_SD_DEG, is_straight.shape), keys[..., 3])
    keys[..., 3] = flexion_deg.clip(0, _MAX_FLEXION_DEG)
    return keys


def _with_straighter_elbows(mocap: Mocap, rng: np.random.Generator) -> Array:
    """The capture's rotation vectors, with some of the bend taken out that a clip's elbows never lose."""
    rotvecs = mocap.captured.astype(np.float32)
    elbows = indices(CAPTURED, "elbow")
    signs = np.array([-1, 1])
    for clip in np.split(rotvecs, np.flatnonzero(np.diff(mocap.clip)) + 1):
        flexion_rad = signs * clip[:, elbows, 1]
        least_rad = np.percentile(flexion_rad, _STRAIGHTEST_PERCENTILE, axis=0).clip(0, _MAX_EXCESS_RAD)
        fading = ((_STRAIGHTENING_REACH_RAD - flexion_rad) / (_STRAIGHTENING_REACH_RAD - least_rad)).clip(0, 1)
        share = max(rng.uniform(*_STRAIGHTENING), 0)
        clip[:, elbows, 1] -= signs * np.minimum(share * least_rad * fading, flexion_rad.clip(0))
    return rotvecs
