"""Solving a whole file at once: the lens, then bodies, sizes and the floor, and at the end the rows."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import BodyTrack
from ...scene.camera_track import CameraTrack
from ...scene.errors import LivemeshError
from ...scene.results.floor_guess import with_guessed_floors
from ...scene.results.frames import Shot
from ...scene.results.motion import Choices, Motion
from ...scene.results.rows import by_track, rows_of, tracks_of
from ...trackers.camera.shots import Take
from ..observation import Observation, Sightings
from ..observation_log import ObservationLog
from ..settings import Heights, check_heights
from .bodies import BodySolver, Solving
from .grounding import ground, heights_by_id, sized

MIN_TRACK_S = 0.25
"""A track that lasts less than this, in a shot that lasts longer, was a false alarm."""
MIN_CONFIDENCE = 0.6
"""So was one that is never clear."""
MAX_LENS_SIGHTINGS = 5000
KNOWN_UP = 1e9
"""The information of an up vector that is not to change."""


def solve_offline(
    solving: Solving, observations: Iterable[Observation], kept: ObservationLog, scratch: Path | None
) -> Motion:
    """`kept` has all the `observations` once those are over. Long tracks go in `scratch`."""
    settings = solving.settings
    timing = solving.stopwatch.timing
    times_s = array("d")
    shot_numbers = array("i")
    for observation in observations:
        times_s.append(observation.time_s)
        shot_numbers.append(solving.shots.update(observation.camera))
    log = kept.sightings()
    frame_shot = np.array(shot_numbers, np.int32)

    def people_in(shot: int) -> tuple[Array, Array]:
        start, stop = np.searchsorted(log.frame, np.searchsorted(frame_shot, (shot, shot + 1)))
        sample = log[start : stop : 1 + (stop - start) // MAX_LENS_SIGHTINGS]
        return sample.landmarks, sample.track_id

    with timing("lens"):
        solving.shots.settle(people_in)
    takes: list[Take] = solving.shots.takes
    shots: list[Shot] = [
        replace(shot, camera_moves=take.has_moved) for shot, take in zip(solving.shots.shots, takes, strict=True)
    ]
    cameras = CameraTrack.fixed(shots, frame_shot, np.array(times_s))

    def solve(rows: Array) -> BodyTrack:
        return BodySolver(int(log.track_id[rows[0]]), solving).offline(log, rows, cameras, scratch)

    def up_information(shot: int) -> Array | None:
        return None if takes[shot].has_moved else np.asarray(takes[shot].up_information(shots[shot].camera))

    with ThreadPoolExecutor(solving.models.parallel_calls, "livemesh-solve") as pool:
        tracks = list(pool.map(solve, (rows for rows in by_track(log.track_id) if _is_real(log, rows, cameras))))
        with timing("floor"):
            tracks, choices = _sized(
                tracks, solving.body, settings.height_m, Choices(plants_feet=settings.smoothing > 0)
            )
            tracks, cameras = _grounded(tracks, cameras, solving.body, up_information, choices, scratch)
        with timing("mesh"):
            wanted = [track for track in tracks if settings.wants(track.track_id)]
            rows = rows_of(wanted, solving.body, cameras.cameras, settings.max_people, scratch, pool.map)
    return Motion(rows, with_guessed_floors(cameras, rows), solving.body, "", choices=choices)


def with_heights(motion: Motion, heights: Heights) -> Motion:
    """The same results with people's true heights, and the floor and the others' sizes to match."""
    check_heights(heights)
    tracks, choices = _sized(tracks_of(motion.rows), motion.body, heights, motion.choices)
    if unknown := choices.sized_ids - motion.choices.sized_ids - {track.track_id for track in tracks}:
        raise LivemeshError(f"there is no person {min(unknown)} in the results")

    def up_information(shot: int) -> Array | None:
        if (T_world_camera := motion.shots[shot].T_world_camera) is None:
            return None
        return KNOWN_UP * (np.eye(3) - np.outer(T_world_camera[1, :3], T_world_camera[1, :3]))

    tracks, cameras = _grounded(tracks, motion.cameras, motion.body, up_information, choices, None)
    rows = rows_of(tracks, motion.body, cameras.cameras)
    return replace(motion, rows=rows, cameras=with_guessed_floors(cameras, rows), choices=choices)


def _is_real(log: Sightings, rows: Array, cameras: CameraTrack) -> bool:
    first, stop = np.searchsorted(cameras.frame_shot, cameras.frame_shot[log.frame[rows[0]]] + np.arange(2))
    lasts = np.ptp(log.time_s[rows]) >= min(MIN_TRACK_S, np.ptp(cameras.frame_time_s[first:stop]) / 2)
    return bool(lasts and not log.is_poster[rows[-1]] and log.confidence[rows].mean() >= MIN_CONFIDENCE)


def _sized(
    tracks: Sequence[BodyTrack], body: BodyModel, heights: Heights, earlier: Choices
) -> tuple[list[BodyTrack], Choices]:
    """The most prominent person is the one who is nearest for longest."""
    by_id = heights_by_id(sorted(tracks, key=lambda track: -(1 / track.transl[:, 2]).sum()), heights)
    return [sized(track, body, by_id) for track in tracks], earlier._replace(sized_ids=earlier.sized_ids.union(by_id))


def _grounded(
    tracks: Sequence[BodyTrack],
    cameras: CameraTrack,
    body: BodyModel,
    up_information: Callable[[int], Array | None],
    choices: Choices,
    scratch: Path | None,
) -> tuple[list[BodyTrack], CameraTrack]:
    """Find each take's floor. `up_information` is given its last shot, and gives None if it is to have no floor."""
    shots = list(cameras.shots)
    grounded: list[BodyTrack] = []
    for members, frames in cameras.takes():
        present = [track for track in tracks if int(track.frame[0]) in frames]
        if present and (information := up_information(members[-1])) is not None:
            present, world = ground(present, body, information, choices.sized_ids, choices.plants_feet, scratch)
            for n in members:
                shots[n] = replace(shots[n], T_world_camera=world)
        grounded += present
    return grounded, CameraTrack.fixed(shots, cameras.frame_shot, cameras.frame_time_s)
