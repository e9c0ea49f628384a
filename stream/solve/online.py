"""Solving frame by frame, as live sources need."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from ...scene.arrays import Array
from ...scene.body_track import BodyTrack
from ...scene.results.floor_guess import RunningGuess
from ...scene.results.frames import FrameResult
from ...scene.results.rows import rows_of
from ...trackers.body.trailing_fit import TrailingFit
from ...trackers.camera.stance import Stance
from ...trackers.people.association import MAX_GAP_S
from ..observation import Observation
from .bodies import BodySolver, Solving
from .heights import heights_by_id, sized
from .running_world import RunningWorld


class OnlineSolver:
    def __init__(self, solving: Solving) -> None:
        self.sized_ids: set[int] = set()
        """Everyone who has been given a height."""
        self._solving = solving
        self._people: dict[int, BodySolver] = {}
        self._fits: WeakKeyDictionary[BodySolver, TrailingFit] = WeakKeyDictionary()

    def step(self, observation: Observation) -> FrameResult:
        solving = self._solving
        timing = solving.stopwatch.timing
        time_s = observation.time_s
        shot_number = solving.shots.update(observation.camera)
        shot = solving.shots.shots[shot_number]
        if observation.camera.after_cut:
            self._world = RunningWorld(solving.shots.takes[shot_number])
            self._guess = RunningGuess()
            self._people = {}
        world = self._world
        with timing("camera path"):
            R_start_camera = world.turn(observation.camera, shot.camera, time_s)
        tracks = self._tracks(observation, shot_number, None if R_start_camera is None else R_start_camera[None])
        heights = heights_by_id(tracks, solving.settings.height_m)  # The lowest id has been there longest.
        self.sized_ids.update(heights)
        tracks = [sized(track, solving.body, heights) for track in tracks]
        with timing("floor"):
            standing = tracks if world.wants_stances(time_s) else []
            stances = {
                track.track_id: Stance.of(track, solving.body, world.T_start_camera[:3, :3]) for track in standing
            }
            world.place(stances, shot.camera, time_s, self.sized_ids)
        wanted = [track for track in tracks if solving.settings.wants(track.track_id)]
        with timing("motion"):
            wanted = [self._held(track) if world.floor.footings else track for track in wanted]
        with timing("mesh"):
            rows = rows_of(wanted, solving.body, lambda _: [shot.camera])
        T_upright_camera = world.floor.T_upright_start @ world.T_start_camera
        if not (has_floor := bool(world.floor.footings)):
            T_upright_camera = self._guess.lowered(T_upright_camera, rows, time_s)
        shot = replace(shot, camera_moves=R_start_camera is not None).posed(T_upright_camera, has_floor)
        return FrameResult(observation.frame, time_s, shot, rows, solving.body, T_start_camera=world.T_start_camera)

    def _held(self, track: BodyTrack) -> BodyTrack:
        world = self._world
        fit = self._fits.setdefault(self._people[track.track_id], TrailingFit(self._solving.body))
        return fit.step(track, world.floor.T_upright_start, world.T_start_camera, self._solving.settings.smoothing > 0)

    def _tracks(self, observation: Observation, shot: int, R_start_camera: Array | None) -> list[BodyTrack]:
        """A row for each person who is seen or has only just been, by id. A poster has none."""
        time_s = observation.time_s
        self._people = {i: person for i, person in self._people.items() if abs(time_s - person.seen_s) <= MAX_GAP_S}
        sightings = {i: observation.people[n : n + 1] for n, i in enumerate(observation.people.track_id.tolist())}
        for track_id in sightings.keys() - self._people.keys():
            self._people[track_id] = BodySolver(track_id, self._solving)
        room = self._solving.settings.max_people - len(sightings)
        tracks = []
        for track_id, person in sorted(self._people.items()):
            track = None
            if track_id in sightings:
                track = person.step(sightings[track_id], shot, R_start_camera)
            elif room > 0 and not person.is_poster:
                track = person.coast(observation.frame, time_s, R_start_camera)
                room -= track is not None
            if track and not person.is_poster:
                tracks.append(track)
        return tracks
