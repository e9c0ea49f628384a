"""From sightings to bodies. The same steps serve offline and online.

Each step takes many rows at once: offline those of one person's track, and online those of one frame's people.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...engines.engine import Evidence
from ...engines.models import Models
from ...engines.open import context
from ...engines.open.engine import targets
from ...engines.open.head import Glance
from ...engines.open.lifter import Lifted
from ...engines.open.view import LEVEL_UP, Rays, View
from ...scene import body_track
from ...scene.arrays import Array
from ...scene.body_track import BodyTrack, FitEvidence
from ...scene.camera import NEAR_M
from ...scene.camera_track import CameraTrack
from ...scene.skeleton import BODY_JOINTS, LANDMARKS, MIRROR, indices, mirror_order
from ...scene.storage import Scratch, windows
from ...trackers.body.doubt import agreement
from ...trackers.body.flips import SWAPS, FlipMender, relabelled
from ...trackers.body.gaps import Gaps
from ...trackers.body.history import History
from ...trackers.body.shape import Shape
from ...trackers.body.smoothing import Memory, Smoother, SteadiedCamera
from ...trackers.body.unseen import are_keypoints_free, rest, unseen_limbs, without_imagined_legs
from ...trackers.camera.shots import ShotTracker
from ...trackers.people.pace import PACES
from ..observation import Sightings
from ..parts import parts_for
from ..settings import Settings
from ..threads import Stopwatch

SHAPE_ROWS = 200
"""Offline, shape is guessed from about this many sightings."""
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
    """Some sightings, and the shot that each is in."""

    sightings: Sightings
    shots: Array
    R_start_camera: Array | None
    """(n, 3, 3) how the camera is turned from the start of the take; None if it has not moved."""

    def take(self, rows: slice | Array) -> "Seen":
        return Seen(
            self.sightings[rows], self.shots[rows], None if self.R_start_camera is None else self.R_start_camera[rows]
        )


class Person:
    """What is remembered of someone from one sighting to the next."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.flips = FlipMender()
        self.history = History()


class BodySolver:
    """It keeps nothing between calls, so threads may share it."""

    def __init__(self, solving: Solving, offline: bool) -> None:
        self._solving = solving
        self._offline = offline
        self._smoother = Smoother(solving.body, offline, solving.settings.smoothing)

    def whole_track(
        self,
        log: Sightings,
        rows: Array,
        cameras: CameraTrack,
        turns_at: Callable[[Array], Array | None],
        scratch: Scratch,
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

        density = len(rows) / (1 + log.frame[rows[-1]] - log.frame[rows[0]])
        window_frames = body_track.WINDOW_ROWS, body_track.MARGIN_ROWS

        def pieces() -> Iterator[BodyTrack]:
            for read, keep in windows(len(rows), *(1 + int(density * frames) for frames in window_frames)):
                fitted = self.fitted(seen(read), [Person(shape)])
                gaps = gaps_in(fitted.frame)
                yield self.smoothed(gaps.filled(fitted), turns_at(gaps.frame), SteadiedCamera())[
                    (gaps.before >= keep.start) & (gaps.before < keep.stop)
                ]

        shape = Shape(self._solving.body)
        with self._solving.stopwatch.timing("head"):
            times_s = log.time_s[rows]  # Sightings are closer together in quick moves, so these are even in time.
            even_s = np.linspace(times_s[0], times_s[-1], min(SHAPE_ROWS, 2 * len(rows)))
            evidence = self._evidence(seen(np.searchsorted(times_s, even_s).clip(max=len(rows) - 1)))
            shape.add(self._solving.engine.guess_betas(evidence), evidence.rays.visibility)
            for read, _ in windows(len(rows), body_track.WINDOW_ROWS):
                self._add_shapes_from_parts(shape, seen(read))
        return BodyTrack.joined(pieces(), len(gaps_in(log.frame[rows]).frame), scratch)

    def fitted(self, seen: Seen, people: Sequence[Person]) -> BodyTrack:
        """A body for each sighting, not yet smoothed, along the axes that the camera had at the start of the take.

        The sightings are all of one of the `people`, or there is one of each.
        """
        sightings = seen.sightings
        engine = self._solving.engine
        timing = self._solving.stopwatch.timing
        each = len(sightings) // len(people)
        owners = [(person, slice(n * each, (n + 1) * each)) for n, person in enumerate(people)]
        with timing("flips"):
            rays = self._rays(seen)
            mend = FlipMender.offline if self._offline else FlipMender.update
            mended = [mend(person.flips, rays.take(own), sightings.time_s[own]) for person, own in owners]
            labellings, muddled = map(np.concatenate, zip(*mended, strict=True))
            rays = relabelled(rays, labellings)
            if self._offline:
                rays = without_imagined_legs(rays, sightings.confidence)
        with timing("head"):
            contexts = [
                person.history.add(rays.take(own), sightings.time_s[own], shots, ~muddled[own], turns)
                for person, own in owners
                for _, shots, turns in [seen.take(own)]
            ]
            evidence = self._evidence(seen, rays, np.concatenate(contexts))
            betas = engine.guess_betas(evidence)
            for person, own in owners:
                if not self._offline:
                    person.shape.add(betas[own], rays.visibility[own])
                    self._add_shapes_from_parts(person.shape, seen.take(own))
                betas[own] = person.shape.betas
        with timing("lift and fit"):
            bone_lengths_m = engine.body.bone_lengths_m(betas)
            histories = [(person.history, own) for person, own in owners]
            lifted = self._lifted(seen, evidence.glance, bone_lengths_m, histories)
            if self._offline:
                lifted = lifted.averaged(self._lifted_in_mirror(seen, rays, contexts[0], bone_lengths_m))
            bodies = engine.fit(evidence, lifted, betas)
        confidence = sightings.confidence * agreement(self._solving.body, bodies, rays)
        unseen = unseen_limbs(rays)
        rest(bodies.rotations, unseen)
        track = BodyTrack(
            track_id=int(sightings.track_id[0]),
            frame=sightings.frame,
            time_s=sightings.time_s,
            **bodies._asdict(),
            lifted3d=lifted.keypoints,
            visibility=rays.visibility,
            confidence=confidence,
            trust=np.where(muddled, MUDDLED_TRUST, confidence**2),
            refined=np.zeros(bodies.rotations.shape[:2]),
            parts={"keypoint_sd_m": lifted.keypoint_sd_m, "contact": lifted.contact},
        )
        for part in self._solving.parts:
            with timing(f"fit {part.name}"):
                track = part.refine(track, sightings, evidence.cameras, SWAPS[labellings])
        if self._offline:
            rest(lifted.rotations, unseen)
            track = replace(track, evidence=self._fit_evidence(track, rays, lifted, unseen))
        return track if seen.R_start_camera is None else track.turned(self._solving.body, seen.R_start_camera)

    def _lifted(
        self, seen: Seen, glance: Glance, bone_lengths_m: Array, histories: Sequence[tuple[History, slice]]
    ) -> Lifted:
        R_start_view = glance.R_camera_view
        if seen.R_start_camera is not None:
            R_start_view = seen.R_start_camera @ R_start_view
        times_s = seen.sightings.time_s
        recalled = [history.recall(glance.notes[own], times_s[own], R_start_view[own]) for history, own in histories]
        return self._solving.engine.lifter(glance, bone_lengths_m, np.concatenate(recalled))

    def _lifted_in_mirror(self, seen: Seen, rays: Rays, context_xy: Array, bone_lengths_m: Array) -> Lifted:
        """A second opinion, whose mistakes are partly others."""
        around = context_xy[:, :, mirror_order(context.NAMES)] * (-1, 1)
        glance = self._solving.engine.head(View.of(rays.mirrored(), self._ups(seen) @ MIRROR, around))
        if seen.R_start_camera is not None:
            seen = seen._replace(R_start_camera=MIRROR @ seen.R_start_camera @ MIRROR)
        return self._lifted(seen, glance, bone_lengths_m, [(History(), slice(None))])

    def _fit_evidence(self, track: BodyTrack, rays: Rays, lifted: Lifted, unseen: Array) -> FitEvidence:
        """An engine with image networks of its own, and a part, know better than the landmarks: there the body that
        they gave is the target."""
        body = self._solving.body
        wanted = targets(rays, lifted)
        wanted.position_weights[:, len(LANDMARKS) :] *= are_keypoints_free(unseen)[..., None]
        prior_rotations = lifted.rotations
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
        shots = self._solving.shots.shots
        landmarks = seen.sightings.landmarks
        pieces = [Rays.through(shots[n].camera, landmarks[seen.shots == n]) for n in dict.fromkeys(seen.shots.tolist())]
        rays = Rays(*map(np.concatenate, zip(*pieces, strict=True)))
        return rays._replace(xy=np.nan_to_num(rays.xy))

    def _evidence(self, seen: Seen, rays: Rays | None = None, context_xy: Array | None = None) -> Evidence:
        cameras = [self._solving.shots.shots[shot].camera for shot in seen.shots.tolist()]
        rays = rays or self._rays(seen)
        view = View.of(rays, self._ups(seen), context_xy)
        return Evidence(rays, view, self._solving.engine.head(view), seen.sightings.engine_outputs, cameras)

    def _ups(self, seen: Seen) -> Array:
        """(n, 3) in each sighting's camera."""
        tracker = self._solving.shots
        shots = seen.shots.tolist()
        up_of = {shot: tracker.takes[shot].gravity.up(tracker.shots[shot].camera) for shot in set(shots)}
        ups = np.array([up_of[shot] for shot in shots])
        if seen.R_start_camera is not None:
            ups = (ups[:, None] @ seen.R_start_camera)[:, 0]
        ups[~ups.any(1)] = LEVEL_UP
        return ups

    def _add_shapes_from_parts(self, shape: Shape, seen: Seen) -> None:
        def evidence_of(some: Sightings) -> Evidence:
            return self._evidence(seen.take(np.searchsorted(seen.sightings.frame, some.frame)))

        for part in self._solving.parts:
            if guesses := part.guess_shapes(seen.sightings, evidence_of):
                shape.add(*guesses, from_silhouette=True)

    def smoothed(
        self, track: BodyTrack, R_start_camera: Array | None, steadied: SteadiedCamera, memories: Sequence[Memory] = ()
    ) -> BodyTrack:
        """From the start's axes back to each frame's camera. A shake of the camera is no motion of the body.

        With `memories`, each row is the next of another person.
        """
        body = self._solving.body
        with self._solving.stopwatch.timing("smooth"):
            if R_start_camera is not None:
                R_start_steady = steadied(R_start_camera, track.time_s)
                track = track.turned(body, R_start_steady.mT)
            bodies = self._smoother(track.bodies, track.time_s, track.trust, track.visibility, track.refined, memories)
        self._solving.engine.keep_limits(bodies.rotations)
        track = track.with_bodies(bodies)
        return track if R_start_camera is None else track.turned(body, R_start_camera.mT @ R_start_steady)
