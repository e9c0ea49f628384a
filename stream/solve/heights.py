"""Giving people their true heights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import BodyTrack
from ...scene.errors import LivemeshError
from ...scene.results.floor_guess import with_guessed_floors
from ...scene.results.motion import Motion
from ...scene.results.rows import height_m, rows_of, tracks_of
from ...trackers.body.take.stature import scale_by_jumps
from ...trackers.camera.floor import Floor, floor_under
from ...trackers.camera.stance import Stance
from ..settings import Heights, check_heights
from .world import stances_of


def heights_by_id(tracks: Sequence[BodyTrack], heights: Heights) -> Mapping[int, float]:
    """One height is that of the first of the tracks, and of whoever is first while they are away."""
    if heights is None or isinstance(heights, Mapping):
        return heights or {}
    chosen: list[BodyTrack] = []
    for track in tracks:
        if not any(np.isin(track.frame, other.frame).any() for other in chosen):
            chosen.append(track)
    return {track.track_id: heights for track in chosen}


def scale_of(track: BodyTrack, body: BodyModel, heights: Mapping[int, float]) -> float:
    """How much larger the person must be to have their height, if that is given."""
    return heights[track.track_id] / height_m(body, track.betas[-1]) if track.track_id in heights else 1.0


def sized(track: BodyTrack, body: BodyModel, heights: Mapping[int, float]) -> BodyTrack:
    return track.rescaled(body, scale_of(track, body, heights)) if track.track_id in heights else track


def jumper_of(
    tracks: Sequence[BodyTrack], stances: Mapping[int, Stance], floor: Floor, T_upright_camera: Array
) -> dict[int, float]:
    """The id and the scale of the most prominent person whose jumps show their size, if there is one."""
    for track in by_prominence([track for track in tracks if track.track_id in floor.footings]):
        stance = stances[track.track_id]
        scale, level_m = floor.footings[track.track_id]
        T_floor_camera = T_upright_camera[stance.frame]
        T_floor_camera[:, :3, 3] = (T_floor_camera[:, :3, 3] - (0, level_m, 0)) / scale
        points_m = stance.points_m @ floor.T_upright_start[:3, :3].T + T_floor_camera[:, None, :3, 3]
        if (by_jumps := scale_by_jumps(track, points_m, T_floor_camera)) != 1:
            return {track.track_id: by_jumps}
    return {}


def by_prominence(tracks: Sequence[BodyTrack]) -> list[BodyTrack]:
    """The most prominent person is the one who is nearest for longest."""
    return sorted(tracks, key=lambda track: -(1 / track.transl[:, 2]).sum())


def with_heights(motion: Motion, heights: Heights) -> Motion:
    """The same results with people's true heights, and the floor and the others' sizes to match."""
    check_heights(heights)
    body = motion.body
    tracks = tracks_of(motion.rows)
    if isinstance(heights, Mapping) and (unknown := heights.keys() - {track.track_id for track in tracks}):
        raise LivemeshError(f"there is no person {min(unknown)} in the results")
    by_id = heights_by_id(by_prominence(tracks), heights)
    sized_ids = motion.sized_ids.union(by_id)
    T = motion.cameras.T_upright_camera.copy()
    resized: list[BodyTrack] = []
    for _, frames in motion.cameras.takes():
        own = T[frames.start : frames.stop]
        people = by_prominence([track for track in tracks if int(track.frame[0]) in frames])
        if main := next((track for track in people if track.track_id in by_id), None):
            # The camera's path was measured by the people's size.
            own[:, :3, 3] *= scale_of(main, body, by_id)
            people = [sized(track, body, by_id) for track in people]
            stances = stances_of(people, body, own[:, :3, :3], frames.start)
            floor = floor_under(stances, own[:, :3, 3] - own[0, :3, 3], np.array([0, 1.0, 0]), sized_ids)
            if floor.footings and motion.cameras.has_floor[frames.start]:
                own[:, 1, 3] += floor.camera_height_m - own[0, 1, 3]
                people = [floor.sized(track, body) for track in people]
        resized += people
    rows = rows_of(sorted(resized, key=lambda track: track.track_id), body, motion.cameras.cameras)
    cameras = with_guessed_floors(motion.cameras.with_poses(T, motion.cameras.has_floor), rows)
    return replace(motion, rows=rows, cameras=cameras, sized_ids=sized_ids)
