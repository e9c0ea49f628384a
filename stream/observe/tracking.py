"""The first pass: the image networks, run on every frame, and the tracking that aims them."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from ...engines.fitting.hands import hand_fitter
from ...engines.models import Models
from ...engines.vision.bystanders import Figure
from ...engines.vision.detector import FindPeople
from ...engines.vision.hub_detector import hub_detector
from ...engines.vision.landmarker import Sighting
from ...engines.vision.silhouette import is_measurable, measure_silhouette
from ...scene.arrays import Array, Image
from ...scene.region import Region
from ...trackers.body.shape import OUTLINE_AGES_S
from ...trackers.camera.cuts import CutFinder, thumbnail
from ...trackers.people.appearance import Appearance
from ...trackers.people.association import Associator, is_another
from ...trackers.people.search import Findings, Search, try_probe
from ...trackers.people.track import MAX_COST, Track
from ..observation import Observed, recorded, sighting_type
from ..settings import Settings
from ..solve.cameras import Shots
from ..sources.files import Frame
from ..threads import Stopwatch

LOOKAHEAD_S = 0.055
"""A file's frame may be started while one this much earlier is still in the network. Its regions are then predicted
from further back, which gives a second core work when there is only one person."""
LOOKBACK_S, LOOKBACK_BYTES = 3.0, 160_000_000
"""In a file, someone who has just been found is followed back through as many frames as this allows."""
LOOKBACK_GAP_S = 0.3
RESUME_S = 0.15
"""A resumed run follows on whoever was seen this soon before it: the last frame may not have been looked at."""


class _Started(NamedTuple):
    frame: Frame
    grey: Array
    followed: dict[int, Future[Appearance]]
    searches: list[Future[Findings]]
    skipped: list[Frame]
    """Those just before it that are not looked at."""


class _Finished(NamedTuple):
    frame: Frame
    shot: int
    people: dict[int, Appearance]


class Observer:
    def __init__(self, models: Models, shots: Shots, settings: Settings, hindsight: bool, stopwatch: Stopwatch) -> None:
        self._models = models
        self._shots = shots
        self._settings = settings
        self._stopwatch = stopwatch
        self._hindsight = hindsight
        self._sighting_type = sighting_type(models.engine, settings.hands)
        self._associator = Associator(settings.max_people)
        self._cuts = CutFinder()
        self._size_px = (0, 0)
        self._detector: FindPeople = hub_detector(settings.detector) if settings.detector else models.detector
        if settings.hands:
            hand_fitter(models.engine.body)  # Refuses a body without fingers before any work is done.
        self._recent: deque[_Finished] = deque()
        self._pool = ThreadPoolExecutor(models.parallel_calls + 2, "livemesh-networks")

    def observe(self, frames: Generator[Frame]) -> Generator[Observed]:
        started: deque[_Started] = deque()
        skipped: list[Frame] = []
        looked_s = -math.inf
        with closing(frames), self._pool:
            for frame in frames:
                with self._stopwatch.timing("cuts"):
                    small = thumbnail(frame.image)
                    cut = self._cuts.is_cut(small)
                size_px = frame.image.shape[1], frame.image.shape[0]
                if cut or size_px != self._size_px:
                    yield from self._end_shot(started, skipped)
                    self._begin_shot(size_px, cut)
                elif abs(frame.time_s - looked_s) < self._models.min_step_s:
                    skipped.append(frame)
                    if not self._hindsight:
                        yield self._nobody(skipped.pop())
                    continue
                while started and abs(frame.time_s - started[0].frame.time_s) > LOOKAHEAD_S:
                    yield from self._finish(started.popleft())
                started.append(self._start(frame, small, skipped))
                looked_s = frame.time_s
                skipped = []
                while len(started) > (3 if self._hindsight else 0):
                    yield from self._finish(started.popleft())
            yield from self._end_shot(started, skipped)

    def resume(self, earlier: Array, last: Frame) -> None:
        """Carry on after the frame `last` of an interrupted run, whose sightings were `earlier`."""
        self._size_px = last.image.shape[1], last.image.shape[0]
        self._search = Search(self._size_px, self._detector.needs_tiles)
        self._associator.next_id = int(earlier["track_id"].max(initial=-1)) + 1
        lately = earlier[(abs(earlier["time_s"] - last.time_s) <= RESUME_S) & ~earlier["poster"]]
        lately = lately[lately["shot"] == len(self._shots.all) - 1]
        for record in lately[np.argsort(lately["frame"])]:
            sighting = Sighting(
                record["landmarks"].copy(), 1.0, Region(*record["region"].tolist()), record["confidence"]
            )
            track = self._associator.tracks[int(record["track_id"])] = Track(
                Appearance.of(sighting, last.image), last.time_s
            )
            track.outlines = len(OUTLINE_AGES_S)

    def _begin_shot(self, size_px: tuple[int, int], cut: bool) -> None:
        """People are followed through a change of resolution, but not through a cut or a change of shape."""
        (width, height) = size_px
        (old_width, old_height) = self._size_px
        if cut := cut or abs(width * old_height - height * old_width) >= 0.02 * width * old_height:
            self._associator.tracks.clear()
        for track in self._associator.tracks.values():
            track.rescale(width / old_width)
        self._size_px = size_px
        self._search = Search(size_px, self._detector.needs_tiles)
        self._recent.clear()
        self._shots.begin(size_px, cut)

    def _end_shot(self, started: deque[_Started], skipped: list[Frame]) -> Iterator[Observed]:
        """A shot's last frame is always looked at, so that those before it can be filled in."""
        while started:
            yield from self._finish(started.popleft())
        if skipped:
            last = skipped.pop()
            yield from self._finish(self._start(last, thumbnail(last.image), skipped))
            skipped.clear()

    def _nobody(self, frame: Frame) -> Observed:
        shot = len(self._shots.all) - 1
        no_records = np.empty(0, self._sighting_type)
        return Observed(frame, shot, self._shots.takes[shot].stillness.moved, no_records)

    def _start(self, frame: Frame, small: Image, skipped: list[Frame]) -> _Started:
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        followed = self._follow(frame, {})
        tracks = self._associator.tracks.values()
        known = [track.look for track in tracks if not track.lost]
        lost = [track.region_at(frame.time_s) for track in tracks if track.lost]
        probes = self._stopwatch.call("search", self._search.probes, grey, frame.time_s, known, lost)
        rejected = self._search.rejected
        networks = (self._detector, self._models.landmarker)
        tries = (partial(try_probe, probe, frame.image, *networks, known, rejected) for probe in probes)
        searches = [self._pool.submit(self._stopwatch.call, "search", attempt) for attempt in tries]
        return _Started(frame, grey, followed, searches, skipped)

    def _follow(self, frame: Frame, already: dict[int, Future[Appearance]]) -> dict[int, Future[Appearance]]:
        regions = self._associator.regions(frame.time_s, besides=already)
        figures = partial(self._associator.figures, frame.time_s)
        return already | {i: self._pool.submit(self._look, frame.image, at, figures(i)) for i, at in regions.items()}

    def _look(self, image: Image, region: Region, figures: Sequence[Figure]) -> Appearance:
        with self._stopwatch.timing("landmarks"):
            return Appearance.of(self._models.landmarker(image, region, figures), image)

    def _finish(self, started: _Started) -> Iterator[Observed]:
        yield from map(self._nobody, started.skipped)
        frame = started.frame
        # Someone may have been found since this frame was started.
        looks = [future.result() for future in self._follow(frame, started.followed).values()]
        for findings in (future.result() for future in started.searches):
            self._search.report(findings, frame.time_s)
            looks += findings.people
        people = self._stopwatch.call("identity", self._associator.update, frame.image, frame.time_s, looks)
        with self._stopwatch.timing("lens"):
            shot = self._shots.watch(
                frame, started.grey, [look.sighting.box_px for look in people.values()], self._pool
            )
        finished = _Finished(frame, shot, people)
        parts = [self._records(finished, self._associator.tracks)]
        if not self._models.engine.sees_pictures:
            self._add_outline(parts[0], finished)
        if self._hindsight:
            parts += [records for i, look in people.items() for records in self._earlier(i, look, frame)]
            self._recent.appendleft(finished)
            while self._recent and (
                len(self._recent) * frame.image.nbytes > LOOKBACK_BYTES
                or frame.time_s - self._recent[-1].frame.time_s > LOOKBACK_S
            ):
                self._recent.pop()
        yield self._nobody(frame)._replace(sightings=np.concatenate(parts))

    def _add_outline(self, records: Array, finished: _Finished) -> None:
        """Of the first person who is due."""
        frame, _, people = finished
        for record, (track_id, look) in zip(records, people.items(), strict=True):
            track = self._associator.tracks[track_id]
            due = any(frame.time_s - track.first_s >= age_s for age_s in OUTLINE_AGES_S[track.outlines :])
            alone = (not look.overlaps(other) for other in people.values() if other is not look)
            if due and is_measurable(look.sighting) and all(alone):
                track.outlines += 1
                with self._stopwatch.timing("outlines"):
                    record["outline"] = measure_silhouette(self._models.landmarker, frame.image, look.sighting)
                return

    def _earlier(self, track_id: int, look: Appearance, frame: Frame) -> Iterator[Array]:
        """Follow a person back through the recent frames that lack them."""
        backwards = Track(look, frame.time_s)
        for past in self._recent:
            time_s = past.frame.time_s
            if track_id in past.people or len(past.people) >= self._settings.max_people:
                return
            own = [] if backwards.lost else [backwards.figure_at(time_s)._replace(wanted=True)]
            others = [other.figure for other in past.people.values()]
            found = self._look(past.frame.image, backwards.region_at(time_s), own + others)
            backwards.lost = not is_another(found, past.people.values()) or backwards.cost(found, time_s) >= MAX_COST
            if not backwards.lost:
                backwards.follow(found, time_s)
                past.people[track_id] = found
                yield self._records(past._replace(people={track_id: found}), {track_id: backwards})
            elif backwards.seen_s - time_s > LOOKBACK_GAP_S:
                return

    def _records(self, finished: _Finished, tracks: Mapping[int, Track]) -> Array:
        frame, shot, people = finished
        sightings = {i: look.sighting for i, look in people.items()}
        camera = self._shots.all[shot].camera
        with self._stopwatch.timing("engine's networks"):
            records = recorded(self._sighting_type, self._models.engine, frame, shot, camera, sightings)
        records["poster"] = [track_id in self._associator.posters for track_id in people]
        if self._settings.hands:
            self._stopwatch.call("hands", self._add_hands, records, frame, list(sightings.values()), tracks)
        return records

    def _add_hands(
        self, records: Array, frame: Frame, sightings: Sequence[Sighting], tracks: Mapping[int, Track]
    ) -> None:
        network = self._models.hand_landmarker
        looking = {}
        for n, sighting in enumerate(sightings):
            for side, hand in enumerate(tracks[records["track_id"][n]].hands):
                if hand.is_due(sighting, self._size_px, frame.time_s):
                    looking[n, side] = self._pool.submit(hand.look, network, frame.image, sighting, frame.time_s)
        for place, future in looking.items():
            if found := future.result():
                records["hands"][place] = found.landmarks
                records["hand_scores"][place] = found.score
