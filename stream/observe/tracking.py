"""Our own people observer: the image networks, and the tracking that aims them."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from threading import Semaphore
from typing import NamedTuple

import numpy as np

from ...engines.vision.detector import FindPeople
from ...engines.vision.hub_detector import hub_detector
from ...engines.vision.hub_pose import hub_pose_model, outvoted
from ...engines.vision.landmarker import Sighting
from ...scene.region import Region
from ...scene.skeleton import MEDIAPIPE_LAYOUT
from ...trackers.camera.cuts import MAX_GLITCH_FRAMES, CutFinder
from ...trackers.camera.shots import CameraEvidence
from ...trackers.people.appearance import Appearance
from ...trackers.people.association import Associator, distinct, is_another, is_person
from ...trackers.people.consensus import consensus
from ...trackers.people.follower import Follower
from ...trackers.people.pace import PACES
from ...trackers.people.search import Findings, Probe, Search, try_probe
from ...trackers.people.track import MAX_COST, Track
from ..observation import Observation, Sightings
from ..parts import parts_for
from ..parts.part import InView
from ..parts.silhouette import SilhouettePart
from ..sources.files import Frame
from ..sources.live import LiveSource
from ..threads import Backlog, peeking
from .hindsight import Hindsight, Moment
from .observer import Observed, PeopleObserver, Run

LOOKAHEAD_S = 0.055
LOOKAHEAD_FRAMES = 3
"""Offline and looking at every frame, one may be started while one this much earlier is still in the network. Its
regions are then predicted from further back, which gives a second core work when there is only one person."""
RESUME_S = 0.25
"""A resumed run follows on whoever was seen this soon before it: the last frame may not have been looked at."""
MAX_ASPECT_CHANGE = 0.02

_Look = Callable[[], Appearance]


class _Read(NamedTuple):
    """A frame, and its place in its shot."""

    frame: Frame
    after_cut: bool
    is_first: bool
    is_last: bool = False


class _Started(NamedTuple):
    """A frame that is in the networks."""

    read: _Read
    is_round: bool
    followed: dict[int, _Look]
    searches: list[Future[Findings]]
    skipped: list[Observed]
    """The frames just before it, which are not used."""


class TrackingObserver(PeopleObserver):
    """Everyone is sighted in a *round*. In a file those are some frames apart, and hindsight fills in between."""

    def __init__(self, run: Run) -> None:
        self._parts = parts_for(run.settings, run.models)
        super().__init__(run, MEDIAPIPE_LAYOUT, [column for part in self._parts for column in part.columns])
        self._stopwatch = run.stopwatch
        self._backlog = Backlog(self._pool.submit, run.models.parallel_calls - 1)
        self._associator = Associator(run.settings.max_people)
        self._cuts = CutFinder()
        self._size_px = (0, 0)
        self._detector: FindPeople = run.models.detector
        if run.settings.detector:
            self._detector = hub_detector(run.settings.detector)
        self._pace = PACES[run.models.quality]
        # Fingers, faces and an engine's own networks can change while the body's landmarks do not.
        sees_more = run.models.engine.sees_pictures or not all(isinstance(part, SilhouettePart) for part in self._parts)
        if run.online or sees_more:
            self._pace = self._pace._replace(round_s=0.0)
        self._hurries = isinstance(run.source, LiveSource) and bool(self._pace.slack)
        """Whether a frame gets one run of the network for each core, and does not wait for the search."""
        self._follower = Follower(run.models.landmarker, self._pace)
        self._hindsight = Hindsight(
            self._follower,
            self._pace,
            run.settings.max_people,
            lambda job: self._backlog.add(partial(self._stopwatch.call, "landmarks", job)),
            lambda frame, i, track: self._with_parts(frame, {i: track.appearance}, {i: track}, is_second_look=True),
        )
        self._pose_model = hub_pose_model(run.settings.pose_model) if run.settings.pose_model else None
        self._started: deque[_Started] = deque()
        self._part_jobs: deque[tuple[int, Callable[[], None]]] = deque()
        self._unwatched: deque[Callable[[], object]] = deque()

    def observe(self, frames: Generator[Frame]) -> Generator[Observed]:
        online = self._run.online
        skipped: list[Observed] = []
        used_s = round_s = -math.inf
        lookahead_s = 0.0 if self._pace.slack else LOOKAHEAD_S
        with closing(frames), self._pool:
            reads = self._read(frames)
            for read in reads if online else _with_ends(reads):
                frame = read.frame
                step_s = abs(frame.time_s - used_s)
                if read.is_first:
                    yield from self._end_shot()
                    read = read._replace(after_cut=self._begin_shot(frame.size_px, read.after_cut))
                elif step_s < self._pace.moment_s and not read.is_last:
                    skipped.append(self._observed(frame, self._scene.unwatched(frame), self.nobody))
                    if online:
                        yield skipped.pop()
                    continue
                while self._started and abs(frame.time_s - self._started[0].read.frame.time_s) >= lookahead_s:
                    yield from self._finish(self._started.popleft())
                is_round = read.is_first or read.is_last or abs(frame.time_s - round_s) + step_s >= self._pace.round_s
                self._started.append(self._start(read, is_round, skipped))
                used_s = frame.time_s
                round_s = used_s if is_round else round_s
                skipped = []
                while len(self._started) > (0 if online else LOOKAHEAD_FRAMES):
                    yield from self._finish(self._started.popleft())
            yield from self._end_shot()

    def resume(self, earlier: Iterable[Observation], sightings: Sightings, last: Frame) -> None:
        lately: dict[int, Sightings] = {}

        def recalled(observation: Observation) -> Observation:
            if observation.camera.after_cut or observation.camera.size_px != last.size_px:
                lately.clear()
            if abs(observation.time_s - last.time_s) <= RESUME_S:
                people = observation.people[~observation.people.is_poster]
                lately.update({track_id: people[n : n + 1] for n, track_id in enumerate(people.track_id.tolist())})
            return observation

        super().resume(map(recalled, earlier), sightings, last)
        self._begin_shot(last.size_px, after_cut=True)
        self._cuts.is_cut(last.samples())
        self._associator.next_id = int(sightings.track_id.max(initial=-1)) + 1
        for track_id, seen in lately.items():
            sighting = Sighting(seen.landmarks[0], 1.0, Region(*seen.region[0].tolist()), seen.confidence[0])
            self._associator.tracks[track_id] = Track(Appearance.of(sighting, last.image), last.time_s)

    def _read(self, frames: Iterator[Frame]) -> Iterator[_Read]:
        size_px = self._size_px
        for frame, following in peeking(frames, 0 if self._run.online else MAX_GLITCH_FRAMES):
            with self._stopwatch.timing("cuts"):
                after_cut = self._cuts.is_cut(frame.samples(), (later.samples() for later in following))
            yield _Read(frame, after_cut, is_first=after_cut or frame.size_px != size_px)
            size_px = frame.size_px

    def _begin_shot(self, size_px: tuple[int, int], after_cut: bool) -> bool:
        """Gives whether it begins a take too. People are followed through a change of resolution, but not of shape."""
        width, height = size_px
        old_width, old_height = self._size_px
        after_cut |= abs(width * old_height - height * old_width) >= MAX_ASPECT_CHANGE * width * old_height
        if after_cut:
            self._associator.tracks.clear()
        for track in self._associator.tracks.values():
            track.rescale(width / old_width)
        self._size_px = size_px
        eagerness = math.inf if self._run.source.frame_count == 1 else self._pace.search
        self._search = Search(size_px, self._detector.needs_tiles, eagerness)
        self._searching: Future[list[Findings]] | None = None
        return after_cut

    def _end_shot(self) -> Iterator[Observed]:
        while self._started:
            yield from self._finish(self._started.popleft())
        yield from self._release(all_of_them=True)

    def _start(self, read: _Read, is_round: bool, skipped: list[Observed]) -> _Started:
        time_s = read.frame.time_s
        followed = self._follow(read.frame, is_round, {})
        if followed or is_round:
            self._watch_all()
        known = list(self._expected(time_s).values())
        is_put_off = self._hurries and known
        searches = [] if is_put_off else self._try(self._probes(time_s, known, is_round), read.frame, known)
        if read.is_first:  # Whoever larger tiles have shown need not be made out again in the smaller ones.
            for stage in self._search.first_stages:
                known = distinct(known + [person for search in searches for person in search.result().people])
                searches += self._try(stage(known), read.frame, known)
        return _Started(read, is_round, followed, searches, skipped)

    def _expected(self, time_s: float) -> dict[int, Appearance]:
        return {i: person for i, track in self._associator.tracks.items() if (person := track.expected(time_s))}

    def _probes(self, time_s: float, known: list[Appearance], is_round: bool) -> list[Probe]:
        lost = [track.region_at(time_s) for track in self._associator.tracks.values() if track.lost]
        return self._stopwatch.call("search", self._search.probes, time_s, known, lost, is_round)

    def _attempts(self, probes: list[Probe], frame: Frame, known: list[Appearance]) -> list[Callable[[], Findings]]:
        rest = frame, self._detector, self._run.models.landmarker, known, self._search.rejected
        return [partial(self._stopwatch.call, "search", try_probe, probe, *rest) for probe in probes]

    def _try(self, probes: list[Probe], frame: Frame, known: list[Appearance]) -> list[Future[Findings]]:
        return [self._pool.submit(attempt) for attempt in self._attempts(probes, frame, known)]

    def _follow(self, frame: Frame, is_round: bool, already: dict[int, _Look]) -> dict[int, _Look]:
        due = self._associator.due(frame.time_s, is_round, self._pace.patience, besides=already)
        runs = Semaphore(self._run.models.parallel_calls) if self._hurries else None
        in_turn = sorted(due, key=lambda i: _run_s(due[i])) if runs else due
        looks = {track_id: self._look(frame, track_id, runs) for track_id in in_turn}
        # Unless frames overlap, this thread has only to wait, and another might be slow to wake for the first look.
        handed_on = list(looks)[bool(self._pace.slack) :]
        return already | looks | {track_id: self._pool.submit(looks[track_id]).result for track_id in handed_on}

    def _look(self, frame: Frame, track_id: int, runs: Semaphore | None = None) -> _Look:
        time_s = frame.time_s
        track = self._associator.tracks[track_id]
        aim = track.expected(time_s), track.region_at(time_s), self._associator.figures(time_s, track_id)
        return partial(self._stopwatch.call, "landmarks", self._follower.follow, frame, *aim, runs)

    def _caught_up(self, frame: Frame, track_id: int, person: Appearance) -> Appearance:
        """A look that misses its person may have been aimed from too far back. It is then made again."""
        track = self._associator.tracks.get(track_id)
        if track is None or track.lost or (is_another(person, ()) and track.cost(person, frame.time_s) < MAX_COST):
            return person
        has_caught_up = self._hindsight.catch_up(track_id, track) and not track.lost
        return self._look(frame, track_id)() if has_caught_up else person

    def _looked_at_again(self, frame: Frame, track_id: int, person: Appearance) -> Appearance:
        figures = self._associator.figures(frame.time_s, track_id)
        with self._stopwatch.timing("landmarks"):
            sighting = consensus(self._run.models.landmarker, frame.image, person.sighting, figures)
        again = Appearance.of(sighting, frame.image)
        return again if is_person(again) and again.is_same_body(person) else person

    def _finish(self, started: _Started) -> Iterator[Observed]:
        frame, after_cut, *_ = started.read
        time_s = frame.time_s
        # Someone may have been found since this frame was started.
        followed = self._follow(frame, started.is_round, started.followed)
        found = [self._caught_up(frame, track_id, look()) for track_id, look in followed.items()]
        searched = [future.result() for future in started.searches]
        if self._searching and self._searching.done():
            searched += self._searching.result()
            self._searching = None
        for findings in searched:
            self._search.report(findings, time_s)
            found += findings.people
        expected = self._expected(time_s)
        passed = {i: person for i, person in expected.items() if i not in followed}
        people = self._stopwatch.call("association", self._associator.update, frame, found, passed)
        if self._run.source.frame_count == 1:
            people = {i: self._looked_at_again(frame, i, person) for i, person in people.items()}
        in_view = people | passed
        camera = self._watch_later(frame, list(in_view.values()), after_cut)
        rows = [self._with_parts(frame, people, self._associator.tracks, is_second_look=False)] if people else []
        self._hindsight.hold(Moment(frame, camera, started.is_round, started.skipped, people, in_view, rows))
        for track_id in people:
            self._hindsight.join(track_id, was_in_view=track_id in expected)
        released = list(self._release(all_of_them=self._run.online))
        if self._hurries and expected and not self._searching:
            self._search_behind(frame, list(in_view.values()))
        yield from released

    def _search_behind(self, frame: Frame, known: list[Appearance]) -> None:
        """On one core, while this frame is solved and the next is awaited. A later frame takes up the findings."""
        if attempts := self._attempts(self._probes(frame.time_s, known, True), frame, known):
            self._searching = self._pool.submit(lambda: [attempt() for attempt in attempts])

    def _watch_later(self, frame: Frame, people: list[Appearance], after_cut: bool) -> Callable[[], CameraEvidence]:
        """Watching the scene is put off until this thread has a network to wait for, or the evidence is wanted."""
        watched: list[Callable[[], CameraEvidence]] = []

        def watch() -> None:
            watched.append(self._watch(frame, (person.sighting for person in people), after_cut))
            self._stopwatch.call("search", self._search.watch, frame, people, self._scene.corners)

        def evidence() -> CameraEvidence:
            while not watched:
                self._unwatched.popleft()()
            return watched[0]()

        self._unwatched.append(watch)
        if self._run.models.engine.sees_pictures:  # It needs the lens now.
            self._watch_all()
        return evidence

    def _watch_all(self) -> None:
        while self._unwatched:
            self._unwatched.popleft()()

    def _with_parts(
        self, frame: Frame, people: Mapping[int, Appearance], tracks: Mapping[int, Track], is_second_look: bool
    ) -> Sightings:
        by_id = {track_id: person.sighting for track_id, person in people.items()}
        if self._pose_model and by_id:
            keypoints = self._stopwatch.call("pose model", self._pose_model, frame.image, list(by_id.values()))
            by_id = dict(zip(by_id, map(outvoted, by_id.values(), keypoints), strict=True))
        sightings = self._sightings(frame, by_id, self._associator.posters)
        in_view = InView(frame, list(people.values()), [tracks[track_id] for track_id in people], is_second_look)
        if not self._pace.round_s:  # Hands and faces go on from the frame before. A silhouette can take its time.
            self._await_parts(math.inf)
        for part in self._parts:
            for job in part.jobs(in_view, sightings):
                timed = partial(self._stopwatch.call, part.name, job)
                wait = self._backlog.add(timed) if self._pace.round_s else self._pool.submit(timed).result
                self._part_jobs.append((frame.number, wait))
        return sightings

    def _await_parts(self, up_to_frame: float) -> None:
        while self._part_jobs and self._part_jobs[0][0] <= up_to_frame:
            self._part_jobs.popleft()[1]()

    def _release(self, all_of_them: bool) -> Iterator[Observed]:
        for moment in self._hindsight.released(all_of_them):
            yield from moment.skipped
            self._await_parts(moment.frame.number)
            revised = moment.revised()
            tables = [
                table[~np.isin(table.track_id, list(revised))] if revised else table for table in moment.sightings
            ]
            added = {track_id: sighting for track_id, sighting in revised.items() if sighting}
            tables.append(self._sightings(moment.frame, added) if added else self.nobody)
            people = replace(self.nobody, records=np.concatenate([table.records for table in tables]))
            yield self._observed(moment.frame, moment.camera(), people)


def _run_s(track: Track) -> float:
    """When the landmark network last saw the person."""
    return track.appearance.anchor.time_s if track.appearance.anchor else -math.inf


def _with_ends(reads: Iterator[_Read]) -> Iterator[_Read]:
    """The same frames, with each shot's last one marked. Everyone is sighted there, so that no gap is left open."""
    for read, following in peeking(reads, 1):
        yield read._replace(is_last=next(following, read._replace(is_first=True)).is_first)
