"""Solving a whole file at once. For each take: the lens, the camera's turning, a first estimate of each body, the
camera's travel and the floor, and then each body's motion in that world. The rows are built at the end."""

from array import array
from collections.abc import Container, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...scene.arrays import Array
from ...scene.body_track import BodyTrack
from ...scene.camera_track import CameraTrack
from ...scene.results.floor_guess import with_guessed_floors
from ...scene.results.motion import Motion
from ...scene.results.rows import by_track, rows_of
from ...scene.storage import Scratch
from ...trackers.camera.floor import Floor
from ..observation import Observation, Sightings
from ..observation_log import ObservationLog
from .bodies import BodySolver, Solving
from .heights import by_prominence, heights_by_id, jumper_of, scale_of
from .take_fit import TakeFit
from .world import stances_of, turning_of, world_of

MIN_TRACK_S = 0.25
"""A track that lasts less than this, in a shot that lasts longer, was a false alarm."""
MIN_CONFIDENCE = 0.6
"""So was one that is never clear."""
MAX_LENS_SIGHTINGS = 5000


def solve_offline(solving: Solving, observations: Iterable[Observation], kept: ObservationLog, folder: Path) -> Motion:
    """`kept` has all the `observations` once those are over. What would fill the memory goes in `folder`."""
    scratch = Scratch(folder)
    settings = solving.settings
    cameras = _lenses(solving, observations, kept)
    with ThreadPoolExecutor(solving.models.parallel_calls, "livemesh-solve") as pool:
        solver = _TakeSolver(solving, kept, cameras, pool, scratch)
        tracks = [track for shots, frames in cameras.takes() for track in solver.solve(shots, frames)]
        with solving.stopwatch.timing("mesh"):
            rows = rows_of(tracks, solving.body, cameras.cameras, settings.max_people, scratch, pool.map)
    cameras = with_guessed_floors(cameras.with_poses(solver.T_upright_camera, solver.has_floor), rows)
    return Motion(rows, cameras, solving.body, "", sized_ids=frozenset(solver.sized_ids))


def _lenses(solving: Solving, observations: Iterable[Observation], kept: ObservationLog) -> CameraTrack:
    """The shots and their final lenses, with no poses yet."""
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

    with solving.stopwatch.timing("lens"):
        solving.shots.settle(people_in)
    pairs = zip(solving.shots.shots, solving.shots.takes, strict=True)
    shots = [replace(shot, camera_moves=take.has_moved) for shot, take in pairs]
    return CameraTrack.fixed(shots, frame_shot, np.array(times_s))


class _TakeSolver:
    """Solves takes one after another, and gathers the camera's poses."""

    def __init__(
        self, solving: Solving, kept: ObservationLog, cameras: CameraTrack, pool: Executor, scratch: Scratch
    ) -> None:
        self.T_upright_camera = np.empty((len(cameras), 4, 4))
        self.has_floor = np.zeros(len(cameras), bool)
        self.sized_ids: set[int] = set()
        self._solving = solving
        self._kept = kept
        self._cameras = cameras
        self._pool = pool
        self._scratch = scratch
        self._log = kept.sightings()
        self._sighting_rows = [rows for rows in by_track(self._log.track_id) if _is_real(self._log, rows, cameras)]

    def solve(self, shots: range, frames: range) -> list[BodyTrack]:
        """The take's people, of those who are wanted."""
        solving = self._solving
        log = self._log
        take = solving.shots.takes[shots[0]]
        own = slice(frames.start, frames.stop)
        with solving.stopwatch.timing("camera path"):
            turning = turning_of(take, self._kept.of_frames(frames), frames, self._cameras)

        def turns_at(some_frames: Array) -> Array | None:
            return turning.R_start_camera[some_frames - frames.start] if turning.legs else None

        def first_estimate(rows: Array) -> BodyTrack:
            return BodySolver(solving, offline=True).whole_track(log, rows, self._cameras, turns_at, self._scratch)

        tracks = list(
            self._pool.map(first_estimate, (r for r in self._sighting_rows if int(log.frame[r[0]]) in frames))
        )
        heights = heights_by_id(by_prominence(tracks), solving.settings.height_m)
        self.sized_ids.update(heights)
        scales = {track.track_id: scale_of(track, solving.body, heights) for track in tracks}
        with solving.stopwatch.timing("floor"):
            stances = stances_of(tracks, solving.body, turning.R_start_camera, frames.start)
            lines = take.gravity.information(self._cameras.shots[shots[-1]].camera)

            def world(sized_ids: Container[int]) -> tuple[Array, Floor]:
                sized = {track_id: stance.scaled(scales[track_id]) for track_id, stance in stances.items()}
                return world_of(turning, self._cameras.frame_time_s[own], sized, lines, sized_ids)

            T_upright_camera, floor = world(heights)
            if not heights and (jumper := jumper_of(tracks, stances, floor, T_upright_camera)):
                scales |= jumper
                T_upright_camera, floor = world(jumper)
            self.T_upright_camera[own] = T_upright_camera
            self.has_floor[own] = bool(floor.footings)
        for track_id, footing in floor.footings.items():
            scales[track_id] *= footing.scale
        wanted = [track for track in tracks if solving.settings.wants(track.track_id)]
        return TakeFit(solving, self.T_upright_camera, floor, scales, self._pool, self._scratch).of(wanted)


def _is_real(log: Sightings, rows: Array, cameras: CameraTrack) -> bool:
    first, stop = np.searchsorted(cameras.frame_shot, cameras.frame_shot[log.frame[rows[0]]] + np.arange(2))
    lasts = np.ptp(log.time_s[rows]) >= min(MIN_TRACK_S, np.ptp(cameras.frame_time_s[first:stop]) / 2)
    return bool(lasts and not log.is_poster[rows[-1]] and log.confidence[rows].mean() >= MIN_CONFIDENCE)
