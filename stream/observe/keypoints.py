"""A people observer for 2D keypoints that another program found."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace

import numpy as np

from ...engines.vision.landmarker import COLUMNS, PIXEL, VISIBILITY, Sighting
from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.region import BODY_MARGIN, Region
from ...scene.skeleton import COCO_LAYOUT, KEYPOINT_LANDMARKS, KEYPOINTS, LANDMARKS, as_landmarks, mirror_order
from ...trackers.camera.cuts import MAX_GLITCH_FRAMES, CutFinder
from ...trackers.people.association import NearestIds
from ..observation import Observation, Sightings
from ..sources.files import Frame
from ..sources.keypoints import Keypoints, Unseen
from ..threads import peeking
from .observer import Observed, PeopleObserver, Run

MIN_SURE_POINTS = 4
SURE_SCORE = 0.25
MIN_REACH_PX = 2
"""Someone with fewer points of that score, or with all of them within that reach, is left out."""


class KeypointObserver(PeopleObserver):
    def __init__(self, keypoints: Keypoints, run: Run) -> None:
        super().__init__(run, COCO_LAYOUT)
        settings = run.settings
        needs_own_networks = settings.hands or settings.face or settings.detector or settings.pose_model
        if needs_own_networks or run.models.engine.sees_pictures:
            raise LivemeshError(
                "given keypoints need the open engine, and go without hands, face, a detector or a pose model"
            )
        self.identity = keypoints.identity
        self._keypoints = keypoints.from_zero(run.source.frame_count)
        self._ids = NearestIds()
        self._frame_count = 0
        self._size_px = (0, 0)

    def observe(self, frames: Generator[Frame]) -> Generator[Observed]:
        cuts = CutFinder()
        with closing(frames), self._pool:
            for frame, following in peeking(frames, 0 if self._run.online else MAX_GLITCH_FRAMES):
                people = self._people_in(frame)
                is_first = frame.size_px != self._size_px
                self._size_px = frame.size_px
                if isinstance(self._run.source, Unseen):
                    camera = replace(self._scene.unwatched(frame), after_cut=is_first)
                else:
                    after_cut = cuts.is_cut(frame.samples(), (later.samples() for later in following)) or is_first
                    camera = self._watch(frame, map(_found, people), after_cut)()
                ids = self._next_ids([person.region for person in people], frame.time_s, camera.after_cut)
                yield self._observed(frame, camera, self._sightings(frame, dict(zip(ids, people, strict=True))))
        if not self._run.source.damage:  # Only now is the length sure.
            self._keypoints.check_length(self._frame_count)

    def resume(self, earlier: Iterable[Observation], sightings: Sightings, last: Frame) -> None:
        def recalled(observation: Observation) -> Observation:
            regions = [Region(*values) for values in observation.people.region.tolist()]
            self._next_ids(regions, observation.time_s, observation.camera.after_cut)
            return observation

        self._size_px = last.size_px
        super().resume(map(recalled, earlier), sightings, last)

    def _next_ids(self, regions: list[Region], time_s: float, after_cut: bool) -> list[int]:
        self._frame_count += 1
        if after_cut:
            self._ids.forget()
        return self._ids.update(regions, time_s)

    def _people_in(self, frame: Frame) -> list[Sighting]:
        """The most prominent first."""
        settings = self._run.settings
        size_px = frame.size_px[::-1] if settings.rotate in (90, 270) else frame.size_px
        if frame.number == 0:
            self._keypoints.check_within(size_px)
        found = self._keypoints.people.get(frame.number, ())
        sure = (points for points in found if (points[:, 2] >= SURE_SCORE).sum() >= MIN_SURE_POINTS)
        people = [_sighting(_oriented(points, size_px, settings.rotate or 0, settings.mirror)) for points in sure]
        people = [person for person in people if person.region.side_px > 2 * BODY_MARGIN * MIN_REACH_PX]
        return sorted(people, key=lambda person: -_prominence(person))[: settings.max_people]


def _oriented(points: Array, size_px: tuple[int, int], rotate_deg: int, mirror: bool) -> Array:
    """(17, 3) keypoints, moved as `Frame.oriented` moves their picture of `size_px`."""
    x, y, scores = points.T
    width, height = size_px
    for _ in range(rotate_deg // 90):
        x, y = height - 1 - y, x
        width, height = height, width
    if mirror:
        return np.asarray(np.column_stack([width - 1 - x, y, scores])[mirror_order(KEYPOINTS)])
    return np.column_stack([x, y, scores])


def _prominence(person: Sighting) -> float:
    return person.region.side_px * float(person.landmarks[:, VISIBILITY].sum())


def _found(person: Sighting) -> Sighting:
    """The sighting without its missing points, which would spoil its box."""
    return person._replace(landmarks=person.landmarks[person.landmarks[:, VISIBILITY] > 0])


def _sighting(points: Array) -> Sighting:
    is_found = points[:, 2] > 0
    pixels = as_landmarks(points[:, :2].astype(float), is_found)[is_found]
    scores = points[is_found, 2]
    landmarks = np.zeros((len(LANDMARKS), COLUMNS))
    landmarks[:, PIXEL] = np.nan
    landmarks[KEYPOINT_LANDMARKS[is_found], PIXEL] = pixels
    landmarks[KEYPOINT_LANDMARKS[is_found], VISIBILITY] = scores
    centre_px = (pixels.min(0) + pixels.max(0)) / 2
    reach_px = np.linalg.norm(pixels - centre_px, axis=1).max()
    # Each detector scores on a scale of its own, so whether this is a person is left to it.
    return Sighting(landmarks, 1.0, Region.around_body(centre_px, centre_px - (0, reach_px)), 1.0)
