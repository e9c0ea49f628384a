"""From one person's sightings to their body track. The same steps serve offline and online."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...engines.engine import Evidence
from ...engines.models import Models
from ...engines.open.view import Rays, View
from ...scene import body_track
from ...scene.arrays import Array
from ...scene.body_track import BodyTrack
from ...scene.camera_track import CameraTrack
from ...scene.skeleton import BODY_JOINTS, LANDMARKS, indices
from ...scene.storage import windows
from ...trackers.body.flips import SWAPS, FlipMender, relabelled
from ...trackers.body.gaps import UNSEEN_TRUST, Gaps
from ...trackers.body.history import History
from ...trackers.body.shape import Shape
from ...trackers.body.smoothing import Smoother
from ...trackers.camera.shots import ShotTracker
from ..observation import Sightings
from ..parts import parts_for
from ..settings import Settings
from ..threads import Stopwatch

SHAPE_ROWS = 200
"""Offline, shape is guessed from about this many sightings."""
COAST_S = 0.25
"""Online, an unseen person is carried on for this long."""
MUDDLED_TRUST = 0.01

_LEG_LANDMARKS = indices(LANDMARKS, "knee", "ankle", "toe").reshape(-1, 2)
_LEG_JOINTS = indices(BODY_JOINTS, "hip", "knee", "ankle", "foot").reshape(-1, 2)


class Solving:
    """What the steps of one run's solver share."""

    def __init__(
        self, settings: Settings, models: Models, shots: ShotTracker, nobody: Sightings, stopwatch: Stopwatch
    ) -> None:
        """`nobody` is an empty table of the observer's kind. Parts that it does not observe are not solved."""
        self.settings = settings
        self.models = models
        self.engine = models.engine
        self.body = models.engine.body
        self.shots: ShotTracker = shots
        self.stopwatch = stopwatch
        self.parts = [part for part in parts_for(settings, models) if all(map(nobody.has, part.columns))]


class Seen(NamedTuple):
    """Some of one person's sightings, and the shot that each is in."""

    sightings: Sightings
    shots: Array


class BodySolver:
    """One person's solver. Use `offline` once, or `step` and `coast` frame by frame."""

    def __init__(self, track_id: int, solving: Solving) -> None:
        self.seen_s = -np.inf
        self.is_poster = False
        self._track_id = track_id
        self._solving = solving
        self._shape = Shape(solving.body)
        self._begin(offline=False)

    def step(self, sighting: Sightings, shot: int) -> BodyTrack:
        """The row for the person's next sighting, going by those before."""
        self.seen_s = sighting.time_s[-1]
        self.is_poster = sighting.is_poster[-1]
        self._last = self._fitted(Seen(sighting, np.array([shot])), offline=False)
        return self._smoothed(self._last)

    def coast(self, frame: int, time_s: float) -> BodyTrack | None:
        """A row for a frame in which the person was not seen, unless that has gone on too long."""
        if not 0 < time_s - self.seen_s <= COAST_S:
            return None
        was_skipped = np.array([time_s - self.seen_s < self._solving.models.min_step_s])
        first = np.zeros(1, int)
        stale = Gaps(np.array([frame]), np.array([time_s]), first, first, first, was_skipped).filled(self._last)
        return self._smoothed(replace(stale, trust=np.array([UNSEEN_TRUST])))

    def offline(self, log: Sightings, rows: Array, cameras: CameraTrack, scratch: Path | None) -> BodyTrack:
        """The whole track, whose sightings are those `rows` of the `log`. Short gaps are filled."""

        def seen(at: slice) -> Seen:
            return Seen(log[rows[at]], cameras.frame_shot[log.frame[rows[at]]])

        # In a gap this short nobody was missed: the frames were not looked at.
        gaps_in = partial(Gaps.of, frame_time_s=cameras.frame_time_s, skipped_s=2 * self._solving.models.min_step_s)

        def pieces() -> Iterator[BodyTrack]:
            for read, keep in windows(len(rows), body_track.WINDOW_ROWS, body_track.MARGIN_ROWS):
                self._begin(offline=True)
                fitted = self._fitted(seen(read), offline=True)
                gaps = gaps_in(fitted.frame)
                yield self._smoothed(gaps.filled(fitted))[(gaps.before >= keep.start) & (gaps.before < keep.stop)]

        with self._solving.stopwatch.timing("head"):
            evidence = self._evidence(seen(slice(None, None, 1 + len(rows) // SHAPE_ROWS)))
            self._shape.add(self._solving.engine.guess(evidence)[1], evidence.rays.visibility)
            for read, _ in windows(len(rows), body_track.WINDOW_ROWS):
                self._add_shapes_from_parts(seen(read))
        return BodyTrack.joined(pieces(), len(gaps_in(log.frame[rows]).frame), scratch)

    def _begin(self, offline: bool) -> None:
        self._flips = FlipMender()
        self._history = History()
        self._smoother = Smoother(self._solving.body, offline, self._solving.settings.smoothing)

    def _fitted(self, seen: Seen, offline: bool) -> BodyTrack:
        """A body for each sighting, not yet smoothed."""
        sightings = seen.sightings
        engine = self._solving.engine
        timing = self._solving.stopwatch.timing
        with timing("flips"):
            rays = self._rays(seen)
            labellings, muddled = (self._flips.offline if offline else self._flips.update)(rays, sightings.time_s)
            rays = relabelled(rays, labellings)
        with timing("head"):
            evidence = self._evidence(seen, rays, self._history.add(rays, sightings.time_s, seen.shots, ~muddled))
            rotations, betas = engine.guess(evidence)
            if not offline:
                self._shape.add(betas, rays.visibility)
                self._add_shapes_from_parts(seen)
        with timing("lift and fit"):
            bodies, lifted = engine.fit(evidence, rotations, np.tile(self._shape.betas, (len(betas), 1)))
        _rest_unseen_legs(bodies.rotations, rays)
        track = BodyTrack(
            track_id=self._track_id,
            frame=sightings.frame,
            time_s=sightings.time_s,
            **bodies._asdict(),
            lifted3d=lifted,
            visibility=rays.visibility,
            confidence=sightings.confidence,
            trust=np.where(muddled, MUDDLED_TRUST, sightings.confidence**2),
            refined=np.zeros(bodies.rotations.shape[:2]),
        )
        for part in self._solving.parts:
            with timing(f"fit {part.name}"):
                track = part.refine(track, sightings, evidence.cameras, SWAPS[labellings])
        return track

    def _rays(self, seen: Seen) -> Rays:
        starts = np.flatnonzero(np.diff(seen.shots)) + 1
        runs = zip(seen.shots[np.r_[0, starts]], np.split(seen.sightings.landmarks, starts), strict=True)
        pieces = [Rays.through(self._solving.shots.shots[shot].camera, landmarks) for shot, landmarks in runs]
        rays = Rays(*map(np.concatenate, zip(*pieces, strict=True)))
        return rays._replace(xy=np.nan_to_num(rays.xy))

    def _evidence(self, seen: Seen, rays: Rays | None = None, context_xy: Array | None = None) -> Evidence:
        tracker = self._solving.shots
        shots = seen.shots.tolist()
        cameras = [tracker.shots[shot].camera for shot in shots]
        ups = np.array([tracker.takes[shot].up_camera(camera) for shot, camera in zip(shots, cameras, strict=True)])
        rays = rays or self._rays(seen)
        return Evidence(rays, View.of(rays, ups, context_xy), seen.sightings.engine_outputs, cameras)

    def _add_shapes_from_parts(self, seen: Seen) -> None:
        def evidence_of(some: Sightings) -> Evidence:
            return self._evidence(Seen(some, seen.shots[np.searchsorted(seen.sightings.frame, some.frame)]))

        for part in self._solving.parts:
            if guesses := part.guess_shapes(seen.sightings, evidence_of):
                self._shape.add(*guesses, from_silhouette=True)

    def _smoothed(self, track: BodyTrack) -> BodyTrack:
        with self._solving.stopwatch.timing("smooth"):
            bodies = self._smoother(track.bodies, track.time_s, track.trust, track.visibility, track.refined)
        self._solving.engine.keep_limits(bodies.rotations)
        return track.with_bodies(bodies)


def _rest_unseen_legs(rotations: Array, rays: Rays) -> None:
    """A leg with nothing of it in the picture stands straight, rather than following the networks' fancies."""
    unseen = ~np.asarray(rays.inside[:, _LEG_LANDMARKS].any(1))
    rotations[:, _LEG_JOINTS] = np.where(unseen[:, None, :, None, None], np.eye(3), rotations[:, _LEG_JOINTS])
