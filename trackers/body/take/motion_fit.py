"""One optimisation over time for a person: CamSMPLify, over a whole take.

Each moment keeps the fitter's own terms, so that nothing pulls the mesh off the person. Those of
`motion_terms.py` tie the moments together in the world.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ....engines.fitting.fitter import Targets
from ....engines.fitting.sequence import Quadratic, Sequence
from ....engines.open.engine import fit_points
from ....scene.arrays import Array
from ....scene.body import BodyModel
from ....scene.body_track import Bodies, BodyTrack
from ....scene.rotations import columns_to_matrix
from ....scene.skeleton import BODY_JOINTS
from ..supports import POINTS
from .contacts import Contacts, find_contacts, floor_levels_m, seated_parts, shuffles
from .motion_terms import (
    add_distance,
    add_floor,
    add_hands,
    add_holding,
    add_smoothness,
    add_speed_limit,
    add_trunk,
    joint_smoothness,
    motion_priors,
    parts_in_picture,
    tied_points,
)

STEPS = 2, 5
SETTLED_RAD = 0.35
"""The fewest and the most steps. Between those it goes on while a step turns any joint by more than this."""
PICTURE_GAIN = 3.0
"""The other terms take out much of the landmarks' noise, so those count for more than in a single frame."""
CLOSE_UP_M = 1.35
MAX_CLOSE_UP_GAIN = 4.0
"""Nearer than the first, landmarks are found to within as many pixels, and so to within fewer millimetres."""
MIN_STEP_S = 0.028
"""Faster footage is solved at moments at least this far apart, and the frames between are interpolated."""
_JOINTS = len(BODY_JOINTS)


class Ground(NamedTuple):
    """Where the camera is at each of a track's rows."""

    T_floor_camera: Array
    """(n, 4, 4) to a frame with Y up and this person's floor at 0."""
    has_floor: bool


def fit_motion(
    track: BodyTrack, body: BodyModel, ground: Ground, smoothing: float, distances_m: Array | None = None
) -> BodyTrack:
    """The track, from a first estimate of it, with its `contact`. `smoothing` divides the frequencies that pass.

    `distances_m` is what `crowding.distances_apart_m` asks of each row.
    """
    rows = _moments(track)
    moments = track[rows]
    sequence = _sequence(moments, body, ground.T_floor_camera[rows])
    bodies = Bodies(
        moments.rotations[:, :_JOINTS].astype(float), moments.betas.astype(float), moments.transl.astype(float)
    )
    times_s = np.maximum.accumulate(moments.time_s - 1e-3 * np.arange(len(rows))) + 1e-3 * np.arange(len(rows))
    points_m = sequence.in_world(bodies)
    cameras_m = sequence.T_world_camera[:, :3, 3]
    floors_m = np.outer(floor_levels_m(points_m, cameras_m, moments.trust, times_s), (0, 1, 0))
    in_picture = parts_in_picture(moments)
    lifted = np.where(moments.confidence[:, None] > 0, moments.parts.get("contact", 0.5), 0.5)
    seated = seated_parts(points_m, cameras_m, in_picture, times_s)

    def contacts_of(points_m: Array) -> Contacts:
        above_floor_m = points_m[:, : len(POINTS)] - floors_m[:, None]
        return find_contacts(above_floor_m, cameras_m - floors_m, in_picture, lifted, times_s, ground.has_floor)

    contacts = contacts_of(points_m)
    if smoothing and len(rows) > 2:
        shuffling = shuffles(contacts.held, points_m, cameras_m, times_s) & ~seated
        for step in range(STEPS[1]):
            if step:
                points_m = sequence.in_world(bodies)
                contacts = contacts_of(points_m)
            on_points = Quadratic(*points_m.shape[:2])
            add_smoothness(on_points, points_m, times_s, contacts.in_flight, smoothing)
            add_hands(on_points, points_m, times_s, cameras_m)
            add_trunk(on_points, points_m)
            add_speed_limit(on_points, points_m, times_s, cameras_m, moments.confidence)
            if distances_m is not None:
                add_distance(on_points, points_m, cameras_m, distances_m[rows])
            add_holding(on_points, points_m, times_s, cameras_m, np.maximum(contacts.held, seated), shuffling)
            if ground.has_floor:
                add_floor(on_points, points_m - floors_m[:, None], contacts, cameras_m - floors_m)
            on_turns = joint_smoothness(bodies, sequence.T_world_camera, times_s, smoothing)
            before, bodies = bodies, sequence.stepped(bodies, on_points, on_turns)
            if step + 1 >= STEPS[0] and abs(bodies.rotations - before.rotations).max() < SETTLED_RAD:
                break
        track = _between_moments(track, rows, bodies, body, ground.T_floor_camera)
    contact = np.column_stack([np.interp(np.arange(len(track)), rows, chance) for chance in contacts.chances.T])
    return replace(track, parts={**track.parts, "contact": contact}, evidence=None)


def _moments(track: BodyTrack) -> Array:
    """The rows that are solved: those with a sighting, or in which the person was hidden, and the two ends."""
    assert track.evidence
    was_skipped = ~track.evidence.ray_weights.any(1) & (track.confidence > 0)
    rows = [0]
    times_s = track.time_s.tolist()
    for row in np.flatnonzero(~was_skipped).tolist():
        if min(times_s[row] - times_s[rows[-1]], 2 * (times_s[-1] - times_s[row])) >= MIN_STEP_S:
            rows.append(row)
    return np.unique([*rows, len(track) - 1])


def _sequence(moments: BodyTrack, body: BodyModel, T_floor_camera: Array) -> Sequence:
    assert moments.evidence
    rays, ray_weights, positions, position_weights, prior_rotations = moments.evidence
    worth = np.sqrt(moments.trust)[:, None]
    gain = PICTURE_GAIN * (CLOSE_UP_M / moments.transl[:, 2:].clip(CLOSE_UP_M / MAX_CLOSE_UP_GAIN)).clip(1)
    targets = Targets(rays, gain * worth * ray_weights, positions, worth[..., None] * position_weights)
    priors = columns_to_matrix(prior_rotations[..., 0], prior_rotations[..., 1])  # In a gap they are blends.
    return Sequence(body, _fit_points(body), targets, motion_priors(), priors, tied_points(body), T_floor_camera)


_fit_points = cache(fit_points)


def _between_moments(
    track: BodyTrack, rows: Array, bodies: Bodies, body: BodyModel, T_world_camera: Array
) -> BodyTrack:
    """The track with these bodies at these rows, and with cubic curves through them, in the world, at the others."""
    rotations = track.rotations.astype(float)
    if len(rows) == len(track):
        rotations[:, :_JOINTS] = bodies.rotations
        return track.with_bodies(Bodies(rotations, track.betas, bodies.transl))
    R = T_world_camera[:, :3, :3]
    rest_pelvis = body.rest_joints[0, 0] + track.betas @ body.rest_joints[1:, 0]
    pelvis_m = (R[rows] @ (bodies.transl + rest_pelvis[rows])[..., None])[..., 0] + T_world_camera[rows, :3, 3]
    turns = np.concatenate([R[rows, None] @ bodies.rotations[:, :1], bodies.rotations[:, 1:]], 1)
    curves = _cubic(np.column_stack([pelvis_m, turns[..., :2].reshape(len(rows), -1)]), rows, len(track))
    columns = curves[:, 3:].reshape(len(track), _JOINTS, 3, 2)
    rotations[:, :_JOINTS] = columns_to_matrix(columns[..., 0], columns[..., 1])
    rotations[:, 0] = R.mT @ rotations[:, 0]
    transl = ((curves[:, :3] - T_world_camera[:, :3, 3])[:, None] @ R)[:, 0] - rest_pelvis
    return track.with_bodies(Bodies(rotations, track.betas, transl))


def _cubic(values: Array, rows: Array, count: int) -> Array:
    """Hermite's curve through (len(rows), channels) values, at every row."""
    slopes = np.gradient(values, rows, axis=0)
    after = np.searchsorted(rows, np.arange(count)).clip(1)
    span = (rows[after] - rows[after - 1])[:, None]
    share = (np.arange(count) - rows[after - 1])[:, None] / span
    ease = share**2 * (3 - 2 * share)
    bend = span * share * (1 - share) * ((1 - share) * slopes[after - 1] - share * slopes[after])
    return np.asarray(values[after - 1] * (1 - ease) + values[after] * ease + bend)
