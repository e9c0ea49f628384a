"""From one person's sightings to their body track. The same steps serve offline and online."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...engines.engine import Evidence
from ...engines.models import Models
from ...engines.open.engine import targets
from ...engines.open.view import Rays, View
from ...scene import body_track
from ...scene.arrays import Array
from ...scene.body_track import BodyTrack, FitEvidence
from ...scene.camera import NEAR_M
from ...scene.camera_track import CameraTrack
from ...scene.skeleton import BODY_JOINTS, LANDMARKS, indices
from ...scene.storage import windows
from ...trackers.body.doubt import agreement
from ...trackers.body.flips import SWAPS, FlipMender, relabelled
from ...trackers.body.gaps import UNSEEN_TRUST, Gaps
from ...trackers.body.history import History
from ...trackers.body.shape import Shape
from ...trackers.body.smoothing import Smoother, SteadiedCamera
from ...trackers.body.unseen import are_keypoints_free, rest, unseen_limbs
from ...trackers.camera.shots import ShotTracker
from ...trackers.people.pace import PACES
from ..observation import Sightings
from ..parts import parts_for
from ..settings import Settings
from ..threads import Stopwatch

SHAPE_ROWS = 200
"""Offline, shape is guessed from about this many sightings."""
COAST_S = 0.25
"""Online, an unseen person is carried on for this long."""
MUDDLED_TRUST = 0.01
REFINED_M = 0.004
"""Of a landmark on a limb that a part has refined."""

_PART_LANDMARKS = indices(LANDMARKS, "wrist", "pinky", "index", "thumb", "nose", "ear")
_PART_JOINTS = indices(BODY_JOINTS, *["wrist"] * 4, *["head"] * 3)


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
    R_start_camera: Array | None
    """(n, 3, 3) how the camera is turned from the start of the take; None if it has not moved."""

    def take(self, rows: Array) -> "Seen":
        return Seen(
            self.sightings[rows], self.shots[rows], None if self.R_start_camera is None else self.R_start_camera[rows]
        )


class BodySolver:
    """One person's solver. Use `offline` once, or `step` and `coast` frame by frame."""

    def __init__(self, track_id: int, solving: Solving) -> None:
        self.seen_s = -np.inf
        self.is_poster = False
        self._track_id = track_id
        self._solving = solving
        self._shape = Shape(solving.body)
        self._begin(offline=False)

    def step(self, sighting: Sightings, shot: int, R_start_camera: Array | None) -> BodyTrack:
        """The row for the person's next sighting, going by those before."""
        self.seen_s = sighting.time_s[-1]
        self.is_poster = sighting.is_poster[-1]
        self._last = self._fitted(Seen(sighting, np.array([shot]), R_start_camera), offline=False)
        return self._smoothed(self._last, R_start_camera)

    def coast(self, frame: int, time_s: float, R_start_camera: Array | None) -> BodyTrack | None:
        """A row for a frame in which the person was not seen, unless that has gone on too long."""
        if not 0 < time_s - self.seen_s <= COAST_S:
            return None
        was_skipped = np.array([time_s - self.seen_s < PACES[self._solving.models.quality].moment_s])
        first = np.zeros(1, int)
        stale = Gaps(np.array([frame]), np.array([time_s]), first, first, first, was_skipped).filled(self._last)
        return self._smoothed(replace(stale, trust=np.array([UNSEEN_TRUST])), R_start_camera)

    def offline(
        self,
        log: Sightings,
        rows: Array,
        cameras: CameraTrack,
        turns_at: Callable[[Array], Array | None],
        scratch: Path | None,
    ) -> BodyTrack:
        """The whole track, whose sightings are those `rows` of the `log`. Short gaps are filled.

        `turns_at` gives some frames' `R_start_camera`.
        """

        def seen(at: slice | Array) -> Seen:
            sightings = log[rows[at]]
            return Seen(sightings, cameras.frame_shot[sightings.frame], turns_at(sightings.frame))

        # In a gap this short nobody was missed: the frames were not looked at.
        skipped_s = PACES[self._solving.models.quality].longest_gap_s
        gaps_in = partial(Gaps.of, frame_time_s=cameras.frame_time_s, skipped_s=skipped_s)

        def pieces() -> Iterator[BodyTrack]:
            for read, keep in windows(len(rows), body_track.WINDOW_ROWS, body_track.MARGIN_ROWS):
                self._begin(offline=True)
                fitted = self._fitted(seen(read), offline=True)
                gaps = gaps_in(fitted.frame)
                yield self._smoothed(gaps.filled(fitted), turns_at(gaps.frame))[
                    (gaps.before >= keep.start) & (gaps.before < keep.stop)
                ]

        with self._solving.stopwatch.timing("head"):
            times_s = log.time_s[rows]  # Sightings are closer together in quick moves, so these are even in time.
            even_s = np.linspace(times_s[0], times_s[-1], min(SHAPE_ROWS, 2 * len(rows)))
            evidence = self._evidence(seen(np.searchsorted(times_s, even_s).clip(max=len(rows) - 1)))
            self._shape.add(self._solving.engine.guess(evidence)[1], evidence.rays.visibility)
            for read, _ in windows(len(rows), body_track.WINDOW_ROWS):
                self._add_shapes_from_parts(seen(read))
        return BodyTrack.joined(pieces(), len(gaps_in(log.frame[rows]).frame), scratch)

    def _begin(self, offline: bool) -> None:
        self._flips = FlipMender()
        self._history = History()
        self._steadied = SteadiedCamera()
        self._smoother = Smoother(self._solving.body, offline, self._solving.settings.smoothing)

    def _fitted(self, seen: Seen, offline: bool) -> BodyTrack:
        """A body for each sighting, not yet smoothed, along the axes that the camera had at the start of the take."""
        sightings = seen.sightings
        engine = self._solving.engine
        timing = self._solving.stopwatch.timing
        with timing("flips"):
            rays = self._rays(seen)
            labellings, muddled = (self._flips.offline if offline else self._flips.update)(rays, sightings.time_s)
            rays = relabelled(rays, labellings)
        with timing("head"):
            evidence = self._evidence(
                seen, rays, self._history.add(rays, sightings.time_s, seen.shots, ~muddled, seen.R_start_camera)
            )
            rotations, betas = engine.guess(evidence)
            if not offline:
                self._shape.add(betas, rays.visibility)
                self._add_shapes_from_parts(seen)
        with timing("lift and fit"):
            bodies, lifted, sd_m, _ = engine.fit(evidence, rotations, np.tile(self._shape.betas, (len(betas), 1)))
        confidence = sightings.confidence * agreement(self._solving.body, bodies, rays)
        unseen = unseen_limbs(rays)
        rest(bodies.rotations, unseen)
        track = BodyTrack(
            track_id=self._track_id,
            frame=sightings.frame,
            time_s=sightings.time_s,
            **bodies._asdict(),
            lifted3d=lifted,
            visibility=rays.visibility,
            confidence=confidence,
            trust=np.where(muddled, MUDDLED_TRUST, confidence**2),
            refined=np.zeros(bodies.rotations.shape[:2]),
            parts={"keypoint_sd_m": sd_m},
        )
        for part in self._solving.parts:
            with timing(f"fit {part.name}"):
                track = part.refine(track, sightings, evidence.cameras, SWAPS[labellings])
        if offline:
            rest(rotations, unseen)
            track = replace(track, evidence=self._fit_evidence(track, rays, rotations, unseen))
        return track if seen.R_start_camera is None else track.turned(self._solving.body, seen.R_start_camera)

    def _fit_evidence(self, track: BodyTrack, rays: Rays, guessed_rotations: Array, unseen: Array) -> FitEvidence:
        """An engine with image networks of its own, and a part, know better than the landmarks: there the body that
        they gave is the target."""
        body = self._solving.body
        wanted = targets(rays, track.lifted3d)
        wanted.position_weights[:, len(LANDMARKS) :] *= are_keypoints_free(unseen)[..., None]
        prior_rotations = guessed_rotations[:, : len(BODY_JOINTS)]
        if self._solving.engine.sees_pictures or track.refined.any():
            points = body.points(body.landmarks, *track.bodies)
            own_rays = points[..., :2] / points[..., 2:].clip(NEAR_M)
            is_refined = track.refined[:, : len(BODY_JOINTS)] > 0
            is_exact = is_refined[:, _PART_JOINTS]
            wanted.rays[:, _PART_LANDMARKS] = np.where(
                is_exact[..., None], own_rays[:, _PART_LANDMARKS], wanted.rays[:, _PART_LANDMARKS]
            )
            wanted.ray_weights[:, _PART_LANDMARKS] += is_exact / REFINED_M
            if self._solving.engine.sees_pictures:
                is_refined[:] = True
                wanted.rays[:, : len(LANDMARKS)] = own_rays
                wanted.positions[:, len(LANDMARKS) :] = body.points(body.keypoints, *track.bodies)
            prior_rotations = np.where(
                is_refined[..., None, None], track.rotations[:, : len(BODY_JOINTS)], prior_rotations
            )
        return FitEvidence(*wanted, prior_rotations)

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
        ups = np.array([tracker.takes[shot].gravity.up(camera) for shot, camera in zip(shots, cameras, strict=True)])
        if seen.R_start_camera is not None:
            ups = (ups[:, None] @ seen.R_start_camera)[:, 0]
        rays = rays or self._rays(seen)
        return Evidence(rays, View.of(rays, ups, context_xy), seen.sightings.engine_outputs, cameras)

    def _add_shapes_from_parts(self, seen: Seen) -> None:
        def evidence_of(some: Sightings) -> Evidence:
            return self._evidence(seen.take(np.searchsorted(seen.sightings.frame, some.frame)))

        for part in self._solving.parts:
            if guesses := part.guess_shapes(seen.sightings, evidence_of):
                self._shape.add(*guesses, from_silhouette=True)

    def _smoothed(self, track: BodyTrack, R_start_camera: Array | None) -> BodyTrack:
        """From the start's axes back to each frame's camera. A shake of the camera is no motion of the body."""
        body = self._solving.body
        with self._solving.stopwatch.timing("smooth"):
            if R_start_camera is not None:
                R_start_steady = self._steadied(R_start_camera, track.time_s)
                track = track.turned(body, R_start_steady.mT)
            bodies = self._smoother(track.bodies, track.time_s, track.trust, track.visibility, track.refined)
        self._solving.engine.keep_limits(bodies.rotations)
        track = track.with_bodies(bodies)
        return track if R_start_camera is None else track.turned(body, R_start_camera.mT @ R_start_steady)
