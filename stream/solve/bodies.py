"""The second pass: from one track's sightings to smooth bodies. The same steps serve files and live sources.

The rows that come out still need `scene.rows.refresh`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...engines.engine import Evidence
from ...engines.fitting.fitter import Bodies
from ...engines.fitting.hands import Hands, hand_fitter
from ...engines.models import Models
from ...engines.open.view import Rays, View
from ...scene.arrays import Array
from ...scene.results import row_type
from ...scene.rotations import matrix_to_rotvec
from ...scene.skeleton import BODY_JOINTS, KEYPOINT_LANDMARKS, LANDMARKS, indices
from ...trackers.body.flips import SWAPS, FlipMender, relabelled
from ...trackers.body.history import History
from ...trackers.body.shape import Shape
from ...trackers.body.smoothing import Smoother
from ..settings import Settings
from ..threads import Stopwatch
from .cameras import Shots

WINDOW_ROWS, MARGIN_ROWS = 1500, 250
"""A long track is solved a window at a time, with a margin each side that is then thrown away."""
SHAPE_ROWS = 200
BRIDGE_S, COAST_S = 1.6, 0.25
"""The longest gap that is filled with hindsight, and how long an unseen person is carried on without it."""
MUDDLED_TRUST = 0.01
UNSEEN_TRUST = 0.05

_LEG_LANDMARKS = indices(LANDMARKS, "knee", "ankle", "toe").reshape(-1, 2)
_WRISTS = indices(LANDMARKS, "wrist")
_LEG_JOINTS = indices(BODY_JOINTS, "hip", "knee", "ankle", "foot").reshape(-1, 2)


class Filling(NamedTuple):
    """The frames in which a track has a row: those in which it was seen, and the short gaps between."""

    frames: Array
    before: Array
    after: Array
    """The sightings on either side of each frame."""
    share: Array
    gap_s: Array
    """From the one to the other; zero where there is a sighting."""

    @classmethod
    def of(cls, seen_frames: Array, frame_time_s: Array) -> "Filling":
        frames = np.arange(seen_frames[0], seen_frames[-1] + 1)
        after = np.searchsorted(seen_frames, frames)
        before = after - (seen_frames[after] != frames)
        start_s = frame_time_s[seen_frames[before]]
        gaps_s = frame_time_s[seen_frames[after]] - start_s
        share = ((frame_time_s[frames] - start_s) / gaps_s.clip(1e-6)).clip(0, 1)
        return cls(*(part[gaps_s <= BRIDGE_S] for part in (frames, before, after, share, gaps_s)))


class _Unsmoothed(NamedTuple):
    rotations: Array
    betas: Array
    transl: Array
    lifted: Array
    visibility: Array
    hand_scores: Array
    confidence: Array
    trust: Array

    def blended(self, before: Array, after: Array, share: Array, seen: Array) -> "_Unsmoothed":
        """Rows that lie a `share` of the way between two of these. Those that were not `seen` are marked so."""
        mixed = _Unsmoothed(*((part[before].T * (1 - share) + part[after].T * share).T for part in self))
        mixed.visibility[~seen] = mixed.hand_scores[~seen] = mixed.confidence[~seen] = 0
        mixed.trust[~seen] = UNSEEN_TRUST
        return mixed


class TrackSolver:
    def __init__(self, track_id: int, models: Models, shots: Shots, settings: Settings, stopwatch: Stopwatch) -> None:
        self.seen_s = -np.inf
        self._id = track_id
        self._engine = models.engine
        self._shots = shots
        self._settings = settings
        self._stopwatch = stopwatch
        self._shape = Shape(models.engine.body)
        self._skipped_s = 2 * models.min_step_s  # In a shorter gap nobody was missed: the frames were not looked at.
        self._begin(hindsight=False)

    def step(self, sighting: Array) -> Array:
        """The row for the track's next sighting, going by those before. A poster has none."""
        self.seen_s = sighting["time_s"][-1]
        self._is_poster = sighting["poster"][-1]
        self._last = self._unsmoothed(sighting, hindsight=False)
        rows = self._rows(self._last, sighting["frame"], sighting["time_s"])
        return rows[:0] if self._is_poster else rows

    def coast(self, frame: int, time_s: float) -> Array:
        """A row for a frame in which the person was not seen, or none if that has gone on too long."""
        if not 0 < time_s - self.seen_s <= COAST_S or self._is_poster:
            return np.empty(0, row_type(self._engine.body))
        zero = np.zeros(1, int)
        seen = np.array([time_s - self.seen_s < self._skipped_s / 2])
        stale = self._last.blended(zero, zero, zero, seen)._replace(trust=np.array([UNSEEN_TRUST]))
        return self._rows(stale, np.array([frame]), np.array([time_s]))

    def offline(self, log: Array, track: Array, frame_time_s: Array) -> Iterator[Array]:
        """Result rows for a whole track, which is those rows of the `log` of sightings."""
        with self._stopwatch.timing("head"):
            sample = log[track[:: 1 + len(track) // SHAPE_ROWS]]
            evidence = self._evidence(sample, self._rays(sample))
            self._shape.add(self._engine.guess(evidence)[1], evidence.rays.visibility)
            for start in range(0, len(track), WINDOW_ROWS):
                self._add_outlines(log[track[start : start + WINDOW_ROWS]])
        for start in range(0, len(track), WINDOW_ROWS):
            self._begin(hindsight=True)
            window = log[track[max(0, start - MARGIN_ROWS) : start + WINDOW_ROWS + MARGIN_ROWS]]
            frames, before, after, share, gap_s = Filling.of(window["frame"], frame_time_s)
            seen = (before == after) | (gap_s < self._skipped_s)
            filled = self._unsmoothed(window, hindsight=True).blended(before, after, share, seen)
            own = before - min(start, MARGIN_ROWS)
            yield self._rows(filled, frames, frame_time_s[frames])[(own >= 0) & (own < WINDOW_ROWS)]

    def _begin(self, hindsight: bool) -> None:
        self._flips = FlipMender()
        self._history = History()
        self._smoother = Smoother(self._engine.body, hindsight, self._settings.smoothing)

    def _unsmoothed(self, sightings: Array, hindsight: bool) -> _Unsmoothed:
        timing = self._stopwatch.timing
        with timing("flips"):
            rays = self._rays(sightings)
            mend = self._flips.offline if hindsight else self._flips.update
            labellings, muddled = mend(rays, sightings["time_s"])
            rays = relabelled(rays, labellings)
        with timing("head"):
            context_xy = self._history.add(rays, sightings["time_s"], sightings["shot"], ~muddled)
            evidence = self._evidence(sightings, rays, context_xy)
            rotations, betas = self._engine.guess(evidence)
            if not hindsight:
                self._shape.add(betas, rays.visibility)
                self._add_outlines(sightings)
        with timing("lift and fit"):
            bodies, lifted = self._engine.fit(evidence, rotations, np.tile(self._shape.betas, (len(betas), 1)))
        _rest_unseen_legs(bodies.rotations, rays)
        trust = np.where(muddled, MUDDLED_TRUST, sightings["confidence"] ** 2)
        hand_scores = np.zeros((len(sightings), 2))
        if "hands" in (sightings.dtype.names or ()):
            with timing("fit hands"):
                sides = np.arange(len(sightings))[:, None], SWAPS[labellings][:, _WRISTS] ^ np.arange(2)
                landmarks = sightings["hands"][sides]
                hand_scores = sightings["hand_scores"][sides]
                hand_rays = np.array(
                    [c.rays(hands[..., :2]) for c, hands in zip(evidence.cameras, landmarks, strict=True)]
                )
                bodies = hand_fitter(self._engine.body)(
                    bodies, Hands(hand_rays[..., :2], landmarks[..., 2:], hand_scores > 0)
                )
        return _Unsmoothed(*bodies, lifted, rays.visibility, hand_scores, sightings["confidence"], trust)

    def _rays(self, sightings: Array) -> Rays:
        runs = np.split(sightings, np.flatnonzero(np.diff(sightings["shot"])) + 1)
        parts = [Rays.through(self._shots.all[run["shot"][0]].camera, run["landmarks"]) for run in runs]
        return Rays(*map(np.concatenate, zip(*parts, strict=True)))

    def _evidence(self, sightings: Array, rays: Rays, context_xy: Array | None = None) -> Evidence:
        shots = sightings["shot"].tolist()
        view = View.of(rays, np.array([self._shots.up_camera(shot) for shot in shots]), context_xy)
        return Evidence(rays, view, sightings["seen"], [self._shots.all[shot].camera for shot in shots])

    def _add_outlines(self, sightings: Array) -> None:
        if len(measured := sightings[sightings["outline"].any((1, 2))]):
            evidence = self._evidence(measured, self._rays(measured))
            outlines = measured["outline"] / np.array([camera.K[1, 1] for camera in evidence.cameras])[:, None, None]
            self._shape.add(self._engine.guess_shape(evidence, outlines), evidence.rays.visibility, from_outline=True)

    def _rows(self, found: _Unsmoothed, frames: Array, times_s: Array) -> Array:
        with self._stopwatch.timing("smooth"):
            bodies = self._smoother(Bodies(*found[:3]), times_s, found.trust, found.visibility, found.hand_scores > 0)
        self._engine.keep_limits(bodies.rotations)
        rows = np.zeros(len(frames), row_type(self._engine.body))
        rows["frame"] = frames
        rows["time_s"] = times_s
        rows["track_id"] = self._id
        rows["confidence"] = found.confidence
        rows["visibility"] = found.visibility[:, KEYPOINT_LANDMARKS]
        rows["pose"][:, : bodies.rotations.shape[1]] = matrix_to_rotvec(bodies.rotations)
        rows["betas"] = bodies.betas
        rows["transl"] = bodies.transl
        rows["lifted3d"] = found.lifted
        rows["hand_confidence"] = found.hand_scores
        return rows


def _rest_unseen_legs(rotations: Array, rays: Rays) -> None:
    """A leg with nothing of it in the picture stands straight, rather than following the networks' fancies."""
    unseen = ~np.asarray(rays.inside[:, _LEG_LANDMARKS].any(1))
    rotations[:, _LEG_JOINTS] = np.where(unseen[:, None, :, None, None], np.eye(3), rotations[:, _LEG_JOINTS])
