"""The motion fit frame by frame: each new body is tied to the last one, so that what rests stays where it is."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from ...engines.fitting.fitter import Targets
from ...engines.fitting.sequence import Quadratic, Sequence, applied, velocity_stencil
from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import Bodies, BodyTrack
from ...scene.camera import NEAR_M
from ...scene.results.floor_guess import RISE_S, SINK_S
from ...scene.skeleton import BODY_JOINTS, CONTACTS
from .contacts import SPEED_SPAN_S, Contacts, find_contacts
from .motion_terms import add_holding, motion_priors, parts_in_picture
from .supports import POINTS, RADII_M, SUPPORTS, body_points

ACROSS_M = 0.04
POSTURE_M = 0.008
"""How far a point may well be from the smoothed estimate: in the picture, and about the rest of the body. So it is
mostly the whole body's depth that gives way, which is also what the estimate knows least."""
HELD_M_S = 0.05
CREEP_S = 1.0
"""Someone who was put down in the wrong place creeps to the right one, with this time constant."""
CORRECTION_M_S = 1.0
"""How fast that may change, so that a foot that is let go does not spring away."""
SETTLING_S = 1.0
"""A person's first estimates are too rough to be held to."""
SETTLED_M = 0.002
"""With no contact, a correction that has become this small is dropped."""

_JOINTS = len(BODY_JOINTS)


class TrailingFit:
    """One person's. They have a floor of their own, under their lowest part, since their size is not yet known."""

    def __init__(self, body: BodyModel) -> None:
        self._body = body
        self._recent: deque[tuple[float, Array]] = deque()
        """The times and points of the last smoothed estimates, in the take's first camera's frame."""
        self._last: tuple[Bodies, Bodies, Array] | None = None
        """The last smoothed estimate, what was made of it, and the camera's pose then."""
        self._floor_m = math.nan
        self._first_s = math.inf

    def step(self, track: BodyTrack, T_world_start: Array, T_start_camera: Array, holds: bool) -> BodyTrack:
        """The smoothed estimate of one row, with its `contact`; and if it `holds`, corrected by that."""
        bodies = track.bodies._replace(rotations=track.rotations[:, :_JOINTS])
        points_camera = self._body.points(body_points(self._body), *bodies)
        time_s = float(track.time_s[0])
        self._recent.append((time_s, _moved(T_start_camera, points_camera[0])))
        while len(self._recent) > 2 and time_s - self._recent[1][0] >= 2 * SPEED_SPAN_S:
            self._recent.popleft()
        times_s = np.array([then_s for then_s, _ in self._recent])
        smoothed_m = _moved(T_world_start, np.array([points_m for _, points_m in self._recent]))
        T_world_camera = T_world_start @ T_start_camera
        contacts = self._contacts(track, smoothed_m[[0, -1]], times_s[[0, -1]], T_world_camera[:3, 3])
        last = self._last
        smoothed = bodies
        self._first_s = min(self._first_s, time_s)
        if holds and last and time_s > max(times_s[-2], self._first_s + SETTLING_S):
            poses = np.array([T_world_start @ last[2], T_world_camera])
            bodies = self._corrected(*last[:2], bodies, points_camera, poses, smoothed_m[-2:], times_s[-2:], contacts)
            track = track.with_bodies(
                bodies._replace(rotations=np.hstack([bodies.rotations, track.rotations[:, _JOINTS:]]))
            )
        self._last = smoothed, bodies, T_start_camera
        return replace(track, parts={**track.parts, "contact": contacts.chances[-1:]})

    def _contacts(self, track: BodyTrack, points_m: Array, times_s: Array, camera_m: Array) -> Contacts:
        lowest_m = (points_m[-1, : len(SUPPORTS), 1] - RADII_M).min()
        if math.isnan(self._floor_m):
            self._floor_m = lowest_m
        step_s = np.ptp(times_s) / max(len(self._recent) - 1, 1)
        self._floor_m += (lowest_m - self._floor_m) * (
            1 - math.exp(-step_s / (SINK_S if lowest_m < self._floor_m else RISE_S))
        )
        floor_m = np.array([0, self._floor_m, 0])
        return find_contacts(points_m - floor_m, (camera_m - floor_m)[None], parts_in_picture(track), times_s, True)

    def _corrected(
        self, last_smoothed: Bodies, last: Bodies, bodies: Bodies, points_camera: Array, poses: Array,
        smoothed_m: Array, times_s: Array, contacts: Contacts,
    ) -> Bodies:  # fmt: skip
        """One step, from the smoothed body with the last correction carried on."""
        kept = math.exp((times_s[0] - times_s[1]) / CREEP_S)
        last = last._replace(transl=last_smoothed.transl + kept * (last.transl - last_smoothed.transl))
        rotations = bodies.rotations @ last_smoothed.rotations.mT @ last.rotations
        start = Bodies(rotations, bodies.betas, bodies.transl + last.transl - last_smoothed.transl)
        pair = Bodies(*map(np.concatenate, zip(last, start, strict=True)))
        wanted = points_camera.repeat(2, 0)
        weights = np.ones(wanted.shape)
        targets = Targets(
            wanted[..., :2] / wanted[..., 2:].clip(NEAR_M), weights[..., 0] / ACROSS_M, wanted, weights / POSTURE_M
        )
        points = body_points(self._body)
        sequence = Sequence(self._body, points, targets, motion_priors(), bodies.rotations.repeat(2, 0), points, poses)
        points_m = sequence.in_world(pair)
        corrections_m = points_m - smoothed_m
        if contacts.held.max() < 0.5 and abs(corrections_m).max() < SETTLED_M:
            return bodies
        cost = Quadratic(2, len(POINTS))
        stencil = velocity_stencil(times_s)
        cost.add(stencil, applied(stencil, corrections_m), np.full((1, len(POINTS)), CORRECTION_M_S**-2))
        add_holding(cost, points_m, times_s, contacts.held[-1:, : len(CONTACTS)].repeat(2, 0), HELD_M_S)
        return Bodies(*(values[1:] for values in sequence.stepped(pair, cost, Quadratic(2, _JOINTS), held=1)))


def _moved(T: Array, points_m: Array) -> Array:
    return np.asarray(points_m @ T[:3, :3].T + T[:3, 3])
