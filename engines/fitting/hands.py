"""Giving a fitted body its hands: wrists and fingers from the hand network's landmarks, by the one fitter."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, unit
from ...scene.body import BodyModel, PointSet
from ...scene.body_track import Bodies
from ...scene.errors import LivemeshError
from ...scene.rotations import nearest_rotation, rotvec_to_matrix, shortest_turn
from ...scene.skeleton import BODY_JOINTS, JOINTS, KEYPOINTS, SIDES, indices, to_global
from ..open.engine import PRIORS as BODY_PRIORS
from ..vision.hand_landmarker import MIDDLE_KNUCKLE, POINTS
from .fitter import Priors, Targets, fit

STEPS = 5
LANDMARK_M = 0.004
"""The standard deviation of a hand landmark."""
MAX_FLEXION_RAD = (1.6, 1.9, 1.4)
MAX_EXTENSION_RAD = (0.6, 0.05, 0.15)
"""How far each of a finger's three joints may bend from straight, towards the palm and away."""
MAX_TWIST_RAD = 2.0

_DIGITS = ("thumb", "index", "middle", "ring", "pinky")
_FINGERS = np.array([[[JOINTS.index(f"{side}_{digit}{n}") for n in (1, 2, 3)] for digit in _DIGITS] for side in SIDES])
_WRISTS = indices(JOINTS, "wrist")
_ELBOWS = indices(JOINTS, "elbow")
_PALM = [0, 5, 9, 13, 17]
_HELD_M = np.full(len(KEYPOINTS), 0.004)
"""How far each body keypoint may move while the hands are fitted, as a standard deviation."""
_HELD_M[indices(KEYPOINTS, "elbow")] = 0.02
_HELD_M[indices(KEYPOINTS, "wrist")] = 0.06

_MIN_DEPTH_M = 0.05
_WRAPPED_BEND_RAD = -1
"""A finger that seems bent farther back than this is taken to be fully curled."""
_TIP_VERTICES = 6
_TIP_SHARE = 0.85
"""A fingertip's landmark lies this share of the way from the last joint to its farthest vertices."""
_FROZEN_SD_RAD = 1e-3
_COLLAR_SD_RAD = 0.03
_ARM_SD_RAD = 0.15
_WRIST_SD_RAD = 0.08
_KNUCKLE_SD_RAD = (0.03, 0.12, 0.2)
_PHALANX_SD_RAD = (0.02, 0.02, 0.25)
_THUMB_SD_RAD = 0.2
"""The pose prior: how far each joint may well turn from its first guess. Triples are twist, spread and curl."""


class Hands(NamedTuple):
    """The hand network's landmarks for some bodies: in each row the left hand, then the right."""

    rays: Array
    """(n, 2, 21, 2) at depth 1."""
    world_m: Array
    """(n, 2, 21, 3) the network's own 3D."""
    seen: Array
    """(n, 2) whether the hand was found."""


class HandFitter:
    def __init__(self, body: BodyModel) -> None:
        if len(body.parents) != len(JOINTS):
            raise LivemeshError(f"the {body.name} body has no fingers; use --hands with the open or SMPL-X engine")
        self._body = body
        self.points = _with_hand_points(body)
        at_rest = np.zeros((1, 0, 3, 3)), np.zeros((1, body.beta_count)), np.zeros((1, 3))
        self._rest = body.points(self.points, *at_rest)[0, len(KEYPOINTS) :].reshape(2, POINTS, 3)
        self._bones = unit(np.diff(self._rest[:, 1:].reshape(2, 5, 4, 3), axis=2))
        # Fingers curl towards the palm, which faces down; the thumb curls across it.
        self._hinges = unit(np.cross(self._bones[:, :, 0], (0, -1, 0)))
        self._hinges[:, 0] = unit(np.cross(self._bones[:, 0, 1], self._rest[:, 17] - self._rest[:, 2]))
        roots = unit(self._rest[:, 1::4] - self._rest[:, :1])
        previous = np.concatenate([roots[:, :, None], self._bones[:, :, :2]], 2)
        self._rest_rad = _angle(previous, self._bones, self._hinges[:, :, None])
        self._priors = self._make_priors()

    def __call__(self, bodies: Bodies, hands: Hands) -> Bodies:
        """The same bodies with all 52 rotations. Hands that were not seen keep the rotations that they came with."""
        rotations = np.tile(np.eye(3), (len(hands.seen), len(JOINTS), 1, 1))
        rotations[:, : bodies.rotations.shape[1]] = bodies.rotations
        result = Bodies(rotations, bodies.betas, bodies.transl.copy())
        rows = np.flatnonzero(hands.seen.any(1))
        if not len(rows):
            return result
        start = Bodies(*(part[rows] for part in result))
        hands = Hands(*(part[rows] for part in hands))
        points = self._body.points(self.points, *start)
        for side in range(2):
            seen = hands.seen[:, side]
            start.rotations[seen] = self._first_guess(
                start.rotations[seen], side, hands.rays[seen, side], hands.world_m[seen, side]
            )

        held = np.zeros(points.shape[:2])
        held[:, : len(KEYPOINTS)] = 1 / _HELD_M
        rays = points[..., :2] / points[..., 2:].clip(_MIN_DEPTH_M)
        ray_weights = held.copy()
        rays[:, len(KEYPOINTS) :] = np.nan_to_num(hands.rays).reshape(len(rows), -1, 2)
        ray_weights[:, len(KEYPOINTS) :] = hands.seen.repeat(POINTS, 1) / LANDMARK_M
        targets = Targets(rays, ray_weights, points, held[..., None].repeat(3, 2))
        fitted = fit(self._body, self.points, start, targets, self._priors, STEPS)
        result.rotations[rows] = fitted.rotations
        result.transl[rows] = fitted.transl
        return result

    def _first_guess(self, rotations: Array, side: int, rays: Array, world_m: Array) -> Array:
        """The palm's orientation and the fingers' angles, read off the network's own 3D."""
        sight = np.column_stack([rays[:, MIDDLE_KNUCKLE], np.ones(len(rays))])
        world_m = world_m @ shortest_turn(np.array([0.0, 0, 1]), sight).mT
        palm = world_m[:, _PALM]
        rest_palm = self._rest[side, _PALM]
        orientation = nearest_rotation((palm - palm.mean(1, keepdims=True)).mT @ (rest_palm - rest_palm.mean(0)))

        # The forearm takes half of the twist, since one joint alone would wring the skin.
        elbow = _ELBOWS[side]
        wrist = _WRISTS[side]
        along = np.array([1.0, 0, 0])
        hinge = shortest_turn(along, rotations[:, elbow, :, 0])
        hand = (to_global(rotations[:, : len(BODY_JOINTS)])[:, self._body.parents[elbow]] @ hinge).mT @ orientation
        swing = shortest_turn(along, hand[..., 0])
        twist = swing.mT @ hand
        half = rotvec_to_matrix(
            np.outer(np.arctan2(twist[:, 2, 1], twist[:, 1, 1]).clip(-MAX_TWIST_RAD, MAX_TWIST_RAD) / 2, along)
        )
        rotations[:, elbow] = hinge @ half
        rotations[:, wrist] = half.mT @ hand

        bones = unit(np.diff((world_m @ orientation)[:, 1:].reshape(-1, 5, 4, 3), axis=2))
        first = shortest_turn(self._bones[side, :, 0], bones[:, :, 0])
        rotations[:, _FINGERS[side, :, 0]] = first
        hinges = self._hinges[side, :, None]
        bends = _angle(bones[:, :, :2], bones[:, :, 1:], (first @ self._hinges[side, :, :, None]).mT)
        bends = np.where(bends < _WRAPPED_BEND_RAD, MAX_FLEXION_RAD[1:], bends).clip(
            -np.array(MAX_EXTENSION_RAD[1:]), MAX_FLEXION_RAD[1:]
        )
        rotations[:, _FINGERS[side, :, 1:]] = rotvec_to_matrix(
            (bends - self._rest_rad[side, :, 1:])[..., None] * hinges
        )
        return rotations

    def _make_priors(self) -> Priors:
        turn_rad = np.full((len(JOINTS), 3), _FROZEN_SD_RAD)
        turn_rad[indices(JOINTS, "collar")] = _COLLAR_SD_RAD
        turn_rad[indices(JOINTS, "shoulder", "elbow")] = _ARM_SD_RAD
        turn_rad[_WRISTS] = _WRIST_SD_RAD
        turn_rad[_FINGERS[:, 1:, 0]] = _KNUCKLE_SD_RAD
        turn_rad[_FINGERS[:, 1:, 1:]] = _PHALANX_SD_RAD
        turn_rad[_FINGERS[:, 0]] = _THUMB_SD_RAD
        # A bone may not pass the plane that it lies in when its joint is bent as far as it goes.
        joints = []
        axes = []
        for limits_rad, inward in ((-np.array(MAX_EXTENSION_RAD), 1), (np.array(MAX_FLEXION_RAD), -1)):
            hinges = self._hinges[:, 1:, None]
            bones = self._bones[:, 1:]
            turns = rotvec_to_matrix((limits_rad - self._rest_rad[:, 1:])[..., None] * hinges)
            walls = inward * np.cross(hinges, (turns @ bones[..., None])[..., 0])
            joints.append(_FINGERS[:, 1:].ravel())
            axes.append(np.stack([bones, walls], -2).reshape(-1, 2, 3))
        limits = np.concatenate([BODY_PRIORS.limit_joints, *joints]), np.concatenate([BODY_PRIORS.limit_axes, *axes])
        return Priors(1 / turn_rad, np.empty(0), *limits)


def _angle(start: Array, end: Array, about: Array) -> Array:
    """The signed angle from `start` to `end` about the axis `about`, in radians."""
    return np.asarray(np.arctan2((np.cross(start, end) * about).sum(-1), (start * end).sum(-1)))


def _with_hand_points(body: BodyModel) -> PointSet:
    """The keypoints, then each hand's 21: joints, and fingertips a little short of the skin."""
    keypoints = body.keypoints
    joints = np.column_stack([_WRISTS, _FINGERS[..., [0, 1, 2, 2]].reshape(2, -1)]).ravel()
    levers = np.zeros((len(joints), *keypoints.lever.shape[1:]))
    for tip in np.flatnonzero(joints[1:] == joints[:-1]) + 1:
        joint = body.rest_joints[:, joints[tip]]
        own = np.flatnonzero(body.skin_joints[:, 0] == joints[tip])
        end = own[
            np.argsort((body.template[own] - joint[0]) @ (body.rest_joints[0, joints[tip] - 1] - joint[0]))[
                :_TIP_VERTICES
            ]
        ]
        basis = np.concatenate([body.template[None, end], body.shape_dirs[:, end]]).mean(1)
        levers[tip, : len(basis)] = _TIP_SHARE * (basis - joint)
    added = len(KEYPOINTS) + np.arange(len(joints)), joints, np.ones(len(joints)), levers
    return PointSet(*(np.concatenate(pair) for pair in zip(keypoints, added, strict=True)))


@cache
def hand_fitter(body: BodyModel) -> HandFitter:
    return HandFitter(body)
