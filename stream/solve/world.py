"""Offline: each take's world. The camera turns with the scene, travels as far as the people say, and has a floor."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import WINDOW_ROWS, BodyTrack
from ...scene.camera_track import CameraTrack
from ...scene.rotations import nearest_rotation
from ...scene.storage import windows
from ...trackers.camera.floor import Floor, HeightDrift, find_floor, rough_up
from ...trackers.camera.motion.odometry import Leg, Odometry
from ...trackers.camera.motion.travel import Travel
from ...trackers.camera.shots import Take
from ...trackers.camera.stance import Stance
from ..observation import Observation

MAX_SKIP_S = 0.06
"""A frame with no corners of its own was skipped if it comes this soon after one with some. Later, nothing moved."""


class Turning(NamedTuple):
    """What the scene alone shows of the camera's motion in one take."""

    R_start_camera: Array
    """(frames, 3, 3)"""
    legs: Sequence[Leg]
    """They hold every frame in turn, unless the camera is still."""
    known: Array
    """The frames whose pose was measured. The others were skipped, and lie between those."""


def turning_of(take: Take, observations: Iterable[Observation], frames: range, cameras: CameraTrack) -> Turning:
    """`observations` are those of the take, and are read only if the camera moves. The take's lines are given their
    directions."""
    times_s = cameras.frame_time_s[frames.start : frames.stop]
    turning = Turning(np.broadcast_to(np.eye(3), (len(frames), 3, 3)), [], np.arange(len(frames)))
    if take.has_moved:
        odometry = Odometry()
        ends = []
        is_measured = np.zeros(len(frames), bool)
        for n, (seen, lens) in enumerate(zip(observations, cameras.cameras(np.array(frames)), strict=True)):
            ends.append(odometry.update(seen.camera.corners, lens, seen.time_s))
            is_measured[n] = seen.camera.corners is not None
        legs = [leg for leg in (*ends, odometry.finish()) if leg and len(leg.offsets)]
        last_measured_s = np.maximum.accumulate(np.where(is_measured, times_s, -np.inf))
        known = np.flatnonzero(is_measured | (times_s - last_measured_s > MAX_SKIP_S))
        R_start_camera = np.concatenate([leg.R_start_camera for leg in legs])
        turning = Turning(nearest_rotation(_between(R_start_camera, known)), legs, known)
    for cues in take.cues:
        take.gravity.add(cues, turning.R_start_camera[abs(times_s - cues.time_s).argmin()])
    return turning


def stances_of(
    tracks: Sequence[BodyTrack], body: BodyModel, R_start_camera: Array, first_frame: int
) -> dict[int, Stance]:
    """By track id, with frames counted from the take's first."""
    stances = {}
    for track in tracks:
        pieces = (track[at] for at, _ in windows(len(track), WINDOW_ROWS))
        stance = Stance.joined([Stance.of(piece, body, R_start_camera[piece.frame - first_frame]) for piece in pieces])
        stances[track.track_id] = stance._replace(frame=stance.frame - first_frame)
    return stances


def world_of(
    turning: Turning, times_s: Array, stances: Mapping[int, Stance], lines: Array, sized_ids: Container[int]
) -> tuple[Array, Floor]:
    """One take's `T_upright_camera` for each frame, and its floor. `lines` is what those say of the up vector."""
    R_start_camera = turning.R_start_camera
    up = rough_up(stances.values(), R_start_camera, lines)
    travel = Travel()
    centres_m = np.zeros((len(times_s), 3))
    if turning.legs:
        centres_m = _between(_centres_m(travel, turning.legs, times_s, stances.values(), up), turning.known)
    floor = find_floor(stances, R_start_camera, centres_m, lines, travel.ground_information(), sized_ids)
    if floor.footings and centres_m.any():
        centres_m = HeightDrift.removed(centres_m, times_s, stances, floor)
    return floor.T_upright_start @ poses(R_start_camera, centres_m), floor


def _between(values: Array, known: Array) -> Array:
    """The values of the `known` rows, and straight lines between them in the others."""
    columns = values[known].reshape(len(known), -1).T
    return np.column_stack([np.interp(np.arange(len(values)), known, each) for each in columns]).reshape(values.shape)


def poses(rotations: Array, centres_m: Array) -> Array:
    """(..., 4, 4)"""
    T = np.zeros((*centres_m.shape[:-1], 4, 4))
    T[..., :3, :3] = rotations
    T[..., :3, 3] = centres_m
    T[..., 3, 3] = 1
    return T


def _centres_m(travel: Travel, legs: Sequence[Leg], times_s: Array, stances: Iterable[Stance], up: Array) -> Array:
    start = 0
    for leg in legs:
        stop = start + len(leg.offsets)
        during = (stance.take(slice(*np.searchsorted(stance.frame, (start, stop)))) for stance in stances)
        people = [stance._replace(frame=stance.frame - start) for stance in during if len(stance.frame)]
        travel.add(leg, times_s[stop - 1] - times_s[max(start - 1, 0)], people, up)
        start = stop
    steps_m = [
        np.diff(leg.offsets, axis=0, prepend=0) * unit_m for leg, unit_m in zip(legs, travel.units_m(), strict=True)
    ]
    return np.cumsum(np.concatenate(steps_m), 0)
