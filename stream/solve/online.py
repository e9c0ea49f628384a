"""Solving frame by frame, as live sources need."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ...scene.body import BodyModel
from ...scene.body_track import BodyTrack
from ...scene.results.floor_guess import RunningGuess
from ...scene.results.frames import T_LEVEL_CAMERA, FrameResult, Shot
from ...scene.results.rows import rows_of
from ...trackers.camera.floor import feet_seen, find_floor
from ...trackers.camera.shots import Take
from ...trackers.people.association import MAX_GAP_S
from ..observation import Observation
from .bodies import BodySolver, Solving
from .grounding import heights_by_id, sized

FLOOR_SAMPLE_S = 0.2
FLOOR_UPDATES = (3, 6, 12, 25, 50, 100)
"""The floor is estimated when there are this many samples of feet, and is then fixed."""


class OnlineSolver:
    def __init__(self, solving: Solving) -> None:
        self.sized_ids: set[int] = set()
        """Everyone who has been given a height."""
        self._solving = solving
        self._people: dict[int, BodySolver] = {}

    def step(self, observation: Observation) -> FrameResult:
        solving = self._solving
        shot_number = solving.shots.update(observation.camera)
        shot = solving.shots.shots[shot_number]
        if observation.camera.after_cut:
            self._floor = RunningFloor(solving.shots.takes[shot_number], solving.body)
            self._guess = RunningGuess()
            self._people = {}
        tracks = self._tracks(observation, shot_number)
        heights = heights_by_id(tracks, solving.settings.height_m)  # The lowest id has been there longest.
        self.sized_ids.update(heights)
        tracks = [sized(track, solving.body, heights) for track in tracks]
        with solving.stopwatch.timing("floor"):
            shot = self._floor.placed(shot, tracks, observation.time_s)
        with solving.stopwatch.timing("mesh"):
            wanted = [track for track in tracks if solving.settings.wants(track.track_id)]
            rows = rows_of(wanted, solving.body, lambda _: [shot.camera])
        if shot.T_world_camera is None:
            shot = shot.posed(self._guess.lowered(T_LEVEL_CAMERA, rows, observation.time_s), has_floor=False)
        return FrameResult(observation.frame, observation.time_s, shot, rows, solving.body)

    def _tracks(self, observation: Observation, shot: int) -> list[BodyTrack]:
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
                track = person.step(sightings[track_id], shot)
            elif room > 0 and not person.is_poster:
                track = person.coast(observation.frame, time_s)
                room -= track is not None
            if track and not person.is_poster:
                tracks.append(track)
        return tracks


class RunningFloor:
    """One take's floor, frame by frame. It shows where the floor is, but does not move anyone."""

    def __init__(self, take: Take, body: BodyModel) -> None:
        self._take = take
        self._body = body
        self._samples: dict[int, list[BodyTrack]] = defaultdict(list)
        self._sample_count = 0
        self._sampled_s = -math.inf
        self._placed: Shot | None = None

    def placed(self, shot: Shot, tracks: Sequence[BodyTrack], time_s: float) -> Shot:
        """The shot, with the floor if it is known by now."""
        if self._placed is None or not math.isclose(shot.camera.vfov_deg, self._placed.camera.vfov_deg):
            self._placed = shot  # Through another lens, the feet so far would have been elsewhere.
            self._samples.clear()
            self._sample_count = 0
        elif shot.camera is not self._placed.camera:
            self._placed = replace(shot, T_world_camera=self._placed.T_world_camera)
        if self._take.has_moved:
            if not self._placed.camera_moves:
                self._placed = replace(shot, camera_moves=True)
        elif self._sample_count < FLOOR_UPDATES[-1] and abs(time_s - self._sampled_s) >= FLOOR_SAMPLE_S:
            self._sample(shot, tracks, time_s)
        return self._placed

    def _sample(self, shot: Shot, tracks: Sequence[BodyTrack], time_s: float) -> None:
        if not any(feet_seen(track).any() for track in tracks):
            return
        for track in tracks:
            self._samples[track.track_id].append(track)
        self._sample_count += 1
        self._sampled_s = time_s
        if self._sample_count in FLOOR_UPDATES:
            sampled = [BodyTrack.joined(own, len(own)) for own in self._samples.values()]
            floor = find_floor(sampled, self._body, self._take.up_information(shot.camera), ())
            self._placed = replace(shot, T_world_camera=floor.T_world_camera if floor else None)
