"""Our own people observer: the image networks, and the tracking that aims them."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from ...engines.vision.bystanders import Figure
from ...engines.vision.detector import FindPeople
from ...engines.vision.hub_detector import hub_detector
from ...engines.vision.landmarker import Sighting
from ...scene.arrays import Array, Image
from ...scene.region import Region
from ...scene.skeleton import MEDIAPIPE_LAYOUT
from ...trackers.camera.cuts import MAX_GLITCH_FRAMES, CutFinder, thumbnail
from ...trackers.camera.shots import CameraEvidence
from ...trackers.people.appearance import Appearance
from ...trackers.people.association import Associator, is_another, is_person
from ...trackers.people.search import Findings, Search, try_probe
from ...trackers.people.track import MAX_COST, Track
from ..observation import Observation, Sightings
from ..parts import parts_for
from ..parts.part import InView
from ..sources.files import Frame
from ..threads import peeking
from .observer import Observed, PeopleObserver, Run

LOOKAHEAD_S = 0.055
LOOKAHEAD_FRAMES = 3
"""Offline, a frame may be started while one this much earlier is still in the network. Its regions are then predicted
from further back, which gives a second core work when there is only one person."""
LOOKBACK_S = 3.0
LOOKBACK_BYTES = 160_000_000
"""Offline, frames are held back this long, so that someone who is found late can be followed back through them."""
LOOKBACK_GAP_S = 0.3
RESUME_S = 0.15
"""A resumed run follows on whoever was seen this soon before it: the last frame may not have been looked at."""
MAX_ASPECT_CHANGE = 0.02


class _Started(NamedTuple):
    """A frame that is in the networks."""

    frame: Frame
    grey: Array
    after_cut: bool
    followed: dict[int, Future[Appearance]]
    searches: list[Future[Findings]]
    skipped: list[Frame]
    """The frames just before it, which are not looked at."""


class _Held(NamedTuple):
    """A frame that has been looked at, and to which a second look may still add people."""

    frame: Frame
    camera: Callable[[], CameraEvidence]
    people: dict[int, Appearance]
    sightings: list[Sightings]
    skipped: list[Observed]


class TrackingObserver(PeopleObserver):
    def __init__(self, run: Run) -> None:
        self._parts = parts_for(run.settings, run.models)
        super().__init__(run, MEDIAPIPE_LAYOUT, [column for part in self._parts for column in part.columns])
        self._stopwatch = run.stopwatch
        self._associator = Associator(run.settings.max_people)
        self._cuts = CutFinder()
        self._size_px = (0, 0)
        self._detector: FindPeople = run.models.detector
        if run.settings.detector:
            self._detector = hub_detector(run.settings.detector)
        self._started: deque[_Started] = deque()
        self._held: deque[_Held] = deque()  # Newest first.

    def observe(self, frames: Generator[Frame]) -> Generator[Observed]:
        skipped: list[Frame] = []
        looked_s = -math.inf
        with closing(frames), self._pool:
            for frame, following in peeking(frames, 0 if self._run.online else MAX_GLITCH_FRAMES):
                with self._stopwatch.timing("cuts"):
                    small = thumbnail(frame.image)
                    after_cut = self._cuts.is_cut(small, (thumbnail(later.image) for later in following))
                if after_cut or frame.size_px != self._size_px:
                    yield from self._end_shot(skipped)
                    after_cut = self._begin_shot(frame.size_px, after_cut)
                    skipped = []
                elif abs(frame.time_s - looked_s) < self._run.models.min_step_s:
                    if self._run.online:
                        yield self._unseen(frame)
                    else:
                        skipped.append(frame)
                    continue
                while self._started and abs(frame.time_s - self._started[0].frame.time_s) > LOOKAHEAD_S:
                    yield from self._finish(self._started.popleft())
                self._started.append(self._start(frame, small, after_cut, skipped))
                looked_s = frame.time_s
                skipped = []
                while len(self._started) > (0 if self._run.online else LOOKAHEAD_FRAMES):
                    yield from self._finish(self._started.popleft())
            yield from self._end_shot(skipped)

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
        self._cuts.is_cut(thumbnail(last.image))
        self._associator.next_id = int(sightings.track_id.max(initial=-1)) + 1
        for track_id, seen in lately.items():
            sighting = Sighting(seen.landmarks[0], 1.0, Region(*seen.region[0].tolist()), seen.confidence[0])
            self._associator.tracks[track_id] = Track(Appearance.of(sighting, last.image), last.time_s)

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
        self._search = Search(size_px, self._detector.needs_tiles)
        return after_cut

    def _end_shot(self, skipped: list[Frame]) -> Iterator[Observed]:
        """A shot's last frame is always looked at, so that those before it can be filled in."""
        while self._started:
            yield from self._finish(self._started.popleft())
        if skipped:
            yield from self._finish(self._start(skipped[-1], thumbnail(skipped[-1].image), False, skipped[:-1]))
        while self._held:
            yield from self._release(self._held.pop())

    def _start(self, frame: Frame, small: Image, after_cut: bool, skipped: list[Frame]) -> _Started:
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        followed = self._follow(frame, {})
        tracks = self._associator.tracks.values()
        known = [track.appearance for track in tracks if not track.lost]
        lost = [track.region_at(frame.time_s) for track in tracks if track.lost]
        probes = self._stopwatch.call("search", self._search.probes, grey, frame.time_s, known, lost)
        networks = self._detector, self._run.models.landmarker
        attempts = (partial(try_probe, probe, frame.image, *networks, known, self._search.rejected) for probe in probes)
        searches = [self._pool.submit(self._stopwatch.call, "search", attempt) for attempt in attempts]
        return _Started(frame, grey, after_cut, followed, searches, skipped)

    def _follow(self, frame: Frame, already: dict[int, Future[Appearance]]) -> dict[int, Future[Appearance]]:
        regions = self._associator.regions(frame.time_s, besides=already)
        figures = partial(self._associator.figures, frame.time_s)
        return already | {i: self._pool.submit(self._look, frame.image, at, figures(i)) for i, at in regions.items()}

    def _look(self, image: Image, region: Region, figures: Sequence[Figure]) -> Appearance:
        with self._stopwatch.timing("landmarks"):
            return Appearance.of(self._run.models.landmarker(image, region, figures), image)

    def _steadied(self, frame: Frame, track_id: int, person: Appearance) -> Appearance:
        """The network's guess at a point that it cannot make out, such as a foot in grass, changes with every crop. In
        a video the neighbouring frames average that away; a still picture has only its mirror image for it."""
        figures = self._associator.figures(frame.time_s, track_id)
        with self._stopwatch.timing("landmarks"):
            sighting = self._run.models.landmarker(frame.image, person.sighting.region, figures, both_ways=True)
        again = Appearance.of(sighting, frame.image)
        return again if is_person(again) and again.is_same_body(person) else person

    def _finish(self, started: _Started) -> Iterator[Observed]:
        frame = started.frame
        skipped = [self._unseen(each) for each in started.skipped]
        # Someone may have been found since this frame was started.
        found = [future.result() for future in self._follow(frame, started.followed).values()]
        for findings in (future.result() for future in started.searches):
            self._search.report(findings, frame.time_s)
            found += findings.people
        people = self._stopwatch.call("association", self._associator.update, frame.image, frame.time_s, found)
        if self._run.source.frame_count == 1:
            people = {i: self._steadied(frame, i, person) for i, person in people.items()}
        camera = self._watch(frame, started.grey, (person.sighting for person in people.values()), started.after_cut)
        sightings = self._with_parts(frame, people, self._associator.tracks, is_second_look=False)
        for track_id, person in people.items():
            self._follow_back(track_id, person, frame.time_s)
        self._held.appendleft(_Held(frame, camera, people, [sightings], skipped))
        while self._held and (
            self._run.online
            or len(self._held) * frame.image.nbytes > LOOKBACK_BYTES
            or frame.time_s - self._held[-1].frame.time_s > LOOKBACK_S
        ):
            yield from self._release(self._held.pop())

    def _follow_back(self, track_id: int, person: Appearance, seen_s: float) -> None:
        """Follow a person back through the held frames that lack them."""
        backwards = Track(person, seen_s)
        for past in self._held:
            time_s = past.frame.time_s
            if track_id in past.people or len(past.people) >= self._run.settings.max_people:
                return
            own = [] if backwards.lost else [backwards.figure_at(time_s)._replace(wanted=True)]
            others = [other.figure for other in past.people.values()]
            found = self._look(past.frame.image, backwards.region_at(time_s), own + others)
            backwards.lost = not is_another(found, past.people.values()) or backwards.cost(found, time_s) >= MAX_COST
            if not backwards.lost:
                backwards.follow(found, time_s)
                past.people[track_id] = found
                past.sightings.append(self._with_parts(past.frame, {track_id: found}, {track_id: backwards}, True))
            elif backwards.seen_s - time_s > LOOKBACK_GAP_S:
                return

    def _with_parts(
        self, frame: Frame, people: Mapping[int, Appearance], tracks: Mapping[int, Track], is_second_look: bool
    ) -> Sightings:
        by_id = {track_id: person.sighting for track_id, person in people.items()}
        sightings = self._sightings(frame, by_id, self._associator.posters)
        in_view = InView(frame, list(people.values()), [tracks[track_id] for track_id in people], is_second_look)
        for part in self._parts:
            self._stopwatch.call(part.name, part.observe, in_view, sightings, self._pool)
        return sightings

    def _release(self, held: _Held) -> Iterator[Observed]:
        yield from held.skipped
        people = replace(self.nobody, records=np.concatenate([each.records for each in held.sightings]))
        yield self._observed(held.frame, held.camera(), people)

    def _unseen(self, frame: Frame) -> Observed:
        return self._observed(frame, self._scene.unwatched(frame), self.nobody)
