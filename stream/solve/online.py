"""Solving frame by frame, as live sources need.

A frame's people go through each step together, as the rows of one `BodyTrack`, since a step costs little more for
four people than for one.
"""

import os
import threading
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import BodyTrack
from ...scene.camera import Camera
from ...scene.results.floor_guess import RunningGuess
from ...scene.results.frames import FrameResult, row_type
from ...scene.results.rows import rows_in
from ...trackers.body.gaps import UNSEEN_TRUST, Gaps
from ...trackers.body.shape import Shape
from ...trackers.body.smoothing import Memory, SteadiedCamera
from ...trackers.body.take.motion_terms import parts_in_picture
from ...trackers.body.trailing_fit import UNCORRECTED, held
from ...trackers.camera.stance import Stance
from ...trackers.people.association import MAX_GAP_S
from ...trackers.people.pace import PACES
from ..observation import Observation
from .bodies import BodySolver, Person, Seen, Solving
from .heights import sized
from .running_world import RunningWorld

COAST_S = 0.25
"""An unseen person is carried on for this long."""

_TURNS = threading.Semaphore(max((os.cpu_count() or 1) // 2, 1))
"""Solving is mostly Python, so sessions that solve at once spend their time handing the interpreter to and fro."""


class _Followed(Person):
    last: BodyTrack
    """The body that was fitted to their last sighting."""
    is_poster: bool

    def __init__(self, body: BodyModel) -> None:
        super().__init__(Shape(body))
        self.memory = Memory()
        self.correction = UNCORRECTED
        self.skipped = 0
        """The frames that were not looked at since their last sighting."""

    def unseen_s(self, time_s: float) -> float:
        return float(time_s - self.last.time_s[0])


class OnlineSolver:
    def __init__(self, solving: Solving) -> None:
        self.sized_ids: set[int] = set()
        """Everyone who has been given a height."""
        self._solving = solving
        self._bodies = BodySolver(solving, offline=False)

    def step(self, observation: Observation) -> FrameResult:
        with _TURNS:
            return self._result(observation)

    def _result(self, observation: Observation) -> FrameResult:
        solving = self._solving
        timing = solving.stopwatch.timing
        time_s = observation.time_s
        shot_number = solving.shots.update(observation.camera)
        shot = solving.shots.shots[shot_number]
        if observation.camera.after_cut:
            self._world = RunningWorld(solving.shots.takes[shot_number])
            self._guess = RunningGuess()
            self._steadied = SteadiedCamera()
            self._people: dict[int, _Followed] = {}
        world = self._world
        with timing("camera path"):
            R_start_camera = world.turn(observation.camera, shot.camera, time_s)
        self._sight(observation, shot_number, R_start_camera)
        if unsmoothed := self._in_view(observation):
            ids = list(unsmoothed)
            memories = [self._people[i].memory for i in ids]
            turns = _for_each(R_start_camera, len(ids))
            together = self._bodies.smoothed(_together(list(unsmoothed.values())), turns, self._steadied, memories)
            rows = self._placed(self._sized(together, ids), ids, shot.camera, time_s)
        else:
            world.place({}, shot.camera, time_s, self.sized_ids)
            rows = np.zeros(0, row_type(solving.body))
        T_upright_camera = world.floor.T_upright_start @ world.T_start_camera
        if not (has_floor := bool(world.floor.footings)):
            T_upright_camera = self._guess.lowered(T_upright_camera, rows, time_s)
        shot = replace(shot, camera_moves=R_start_camera is not None).posed(T_upright_camera, has_floor)
        return FrameResult(observation.frame, time_s, shot, rows, solving.body, T_start_camera=world.T_start_camera)

    def _sight(self, observation: Observation, shot: int, R_start_camera: Array | None) -> None:
        """Fit a body to each of the frame's sightings."""
        sightings = observation.people
        self._people = {i: one for i, one in self._people.items() if abs(one.unseen_s(observation.time_s)) <= MAX_GAP_S}
        if not (ids := sightings.track_id.tolist()):
            return
        self._people |= {i: _Followed(self._solving.body) for i in ids if i not in self._people}
        people = [self._people[i] for i in ids]
        fitted = self._bodies.fitted(
            Seen(sightings, np.full(len(ids), shot), _for_each(R_start_camera, len(ids))), people
        )
        for n, person in enumerate(people):
            person.last = fitted[n : n + 1]
            person.is_poster = sightings.is_poster[n]

    def _in_view(self, observation: Observation) -> dict[int, BodyTrack]:
        """A row for each person who is seen or has only just been, by id. A poster has none."""
        room = self._solving.settings.max_people - len(observation.people)
        rows = {}
        for track_id, person in sorted(self._people.items()):
            if person.is_poster:
                continue
            if person.last.frame[0] == observation.frame:
                rows[track_id] = replace(person.last, trust=person.last.trust * (1 + person.skipped))
                person.skipped = 0
            elif room > 0 and 0 < (unseen_s := person.unseen_s(observation.time_s)) <= COAST_S:
                was_skipped = unseen_s < PACES[self._solving.models.quality].moment_s
                rows[track_id] = _carried_on(person.last, observation, was_skipped)
                person.skipped += was_skipped
                room -= 1
        return rows

    def _sized(self, together: BodyTrack, ids: list[int]) -> BodyTrack:
        if not (heights := self._solving.settings.height_m):
            return together
        by_id = heights if isinstance(heights, Mapping) else {ids[0]: heights}  # The lowest id has been there longest.
        self.sized_ids.update(by_id)
        people = [replace(together[n : n + 1], track_id=i) for n, i in enumerate(ids)]
        return _together([sized(person, self._solving.body, by_id) for person in people])

    def _placed(self, together: BodyTrack, ids: list[int], camera: Camera, time_s: float) -> Array:
        """Learn the world from the people, and give the result rows of those who are wanted."""
        solving = self._solving
        timing = solving.stopwatch.timing
        world = self._world
        with timing("floor"):
            stances = {}
            if world.wants_stances(time_s):
                stance = Stance.of(together, solving.body, world.T_start_camera[:3, :3])
                stances = {i: stance.take(slice(n, n + 1)) for n, i in enumerate(ids)}
            world.place(stances, camera, time_s, self.sized_ids)
        with timing("motion"):
            together = self._held(together, [self._people[i] for i in ids])
        with timing("mesh"):
            rows = rows_in(together, solving.body, [camera] * len(ids))
            rows["track_id"] = ids
        return np.asarray(rows[[solving.settings.wants(i) for i in ids]])

    def _held(self, together: BodyTrack, people: list[_Followed]) -> BodyTrack:
        contact = together.parts["contact"] * parts_in_picture(together)
        together = replace(together, parts={**together.parts, "contact": contact})
        if not self._solving.settings.smoothing:
            return together
        before = [person.correction for person in people]
        bodies, corrections = held(self._solving.body, together, before, self._world.T_start_camera)
        for person, correction in zip(people, corrections, strict=True):
            person.correction = correction
        self._solving.engine.keep_limits(bodies.rotations)
        return together.with_bodies(bodies)


def _together(people: list[BodyTrack]) -> BodyTrack:
    return people[0] if len(people) == 1 else BodyTrack.joined(people, len(people))


def _for_each(R_start_camera: Array | None, count: int) -> Array | None:
    return None if R_start_camera is None else R_start_camera[None].repeat(count, 0)


def _carried_on(last: BodyTrack, observation: Observation, was_skipped: bool) -> BodyTrack:
    """A row for a frame in which the person was not seen, or which was not looked at."""
    first = np.zeros(1, int)
    gap = Gaps(
        np.array([observation.frame]), np.array([observation.time_s]), first, first, first, np.array([was_skipped])
    )
    return replace(gap.filled(last), trust=np.array([0 if was_skipped else UNSEEN_TRUST]))
