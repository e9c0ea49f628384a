"""Solving frame by frame, as live sources need."""

from collections.abc import Mapping

import numpy as np

from ...engines.models import Models
from ...scene.results import FrameResult, row_type
from ...scene.rows import refresh
from ...trackers.people.association import MAX_GAP_S
from ..observation import Observed
from ..settings import Settings
from ..threads import Stopwatch
from .bodies import TrackSolver
from .cameras import Shots
from .grounding import RunningFloor, set_heights


class CausalSolver:
    def __init__(self, shots: Shots, settings: Settings, models: Models, stopwatch: Stopwatch) -> None:
        self._shots = shots
        self._settings = settings
        self._models = models
        self._stopwatch = stopwatch
        self._tracks: dict[int, TrackSolver] = {}
        self._floor: RunningFloor | None = None
        self._no_rows = np.empty(0, row_type(models.engine.body))

    def step(self, observed: Observed) -> FrameResult:
        frame = observed.frame
        body = self._models.engine.body
        parts = [self._no_rows]
        shot = self._shots.all[observed.shot]
        take = self._shots.takes[observed.shot]
        if self._floor is None or self._floor.take is not take:
            self._floor = RunningFloor(take, body)
            self._tracks = {}
        self._tracks = {i: track for i, track in self._tracks.items() if abs(frame.time_s - track.seen_s) <= MAX_GAP_S}
        sightings = {i: observed.sightings[n : n + 1] for n, i in enumerate(observed.sightings["track_id"].tolist())}
        for track_id in sightings.keys() - self._tracks.keys():
            self._tracks[track_id] = TrackSolver(track_id, self._models, self._shots, self._settings, self._stopwatch)
        room = self._settings.max_people - len(sightings)
        for track_id, track in sorted(self._tracks.items()):
            if track_id in sightings:
                parts.append(track.step(sightings[track_id]))
            elif room > 0:
                parts.append(track.coast(frame.number, frame.time_s))
                room -= len(parts[-1])
        rows = np.concatenate(parts)
        if (heights := self._settings.height_m) is not None and len(rows):
            # One height is that of whoever has been there longest.
            set_heights(rows, body, heights if isinstance(heights, Mapping) else {min(self._tracks): heights})
        self._stopwatch.call("mesh", refresh, rows, body, [shot.camera] * len(rows))
        shot = self._stopwatch.call("floor", self._floor.placed, shot, rows, frame.time_s, observed.camera_moves)
        return FrameResult(frame.number, frame.time_s, shot, self._settings.wanted(rows), body, frame.image)
