"""What every people observer does, wherever its keypoints come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...engines.models import Models
from ...engines.vision.landmarker import Sighting
from ...scene.arrays import Array
from ...scene.skeleton import KeypointLayout
from ...trackers.camera.shots import CameraEvidence, KnownLens, ShotTracker
from ..observation import Column, Observation, Sightings
from ..settings import Settings
from ..sources.files import Frame, Source
from ..threads import Stopwatch
from .scene import SceneObserver

SPARE_THREADS = 2
"""Beside one for each network call that may run at once; these cut crops and find lines meanwhile."""

HEAD_REACH = 0.09
"""From the nose to beyond the hair, as a share of the region's side: about 20 cm."""


class Run(NamedTuple):
    """What an observer is made from."""

    source: Source
    settings: Settings
    models: Models
    known_lens: KnownLens
    stopwatch: Stopwatch

    @property
    def online(self) -> bool:
        """Whether each frame's observation must be final before the next frame is read."""
        return self.settings.causal or self.source.live


class Observed(NamedTuple):
    observation: Observation
    frame: Frame | None
    """Online, for whoever shows the results."""


class PeopleObserver(ABC):
    """Turns frames into observations, once. A subclass finds the people and gives them ids."""

    def __init__(self, run: Run, layout: KeypointLayout, columns: Sequence[Column] = ()) -> None:
        engine = run.models.engine
        self.nobody = Sightings.none(layout, engine.seen_type, columns)
        self._run = run
        self._pool = ThreadPoolExecutor(run.models.parallel_calls + SPARE_THREADS, "livemesh-networks")
        # Cues are kept even for a lens that is known, so that the run can be solved again without it.
        is_stated = run.settings.fov_deg is not None or run.settings.intrinsics is not None
        asks_engine = not (is_stated and (engine.sees_pictures or run.source.live))
        self._scene = SceneObserver(engine if asks_engine else None, self._pool, run.online, run.source.live)
        # An engine's own image networks need a lens at once, so the observer keeps an estimate of its own for them.
        self._lens = ShotTracker(run.known_lens, run.source.frame_count == 1, run.online)

    @abstractmethod
    def observe(self, frames: Generator[Frame]) -> Generator[Observed]:
        """An observation for every frame, in order. It closes `frames` and the pool."""

    def resume(self, earlier: Iterable[Observation], sightings: Sightings, last: Frame) -> None:
        """Carry on after the frame `last` of an interrupted run, which saw `earlier` and in them `sightings`."""

        def recalled(observation: Observation) -> CameraEvidence:
            if self._run.models.engine.sees_pictures:
                self._lens.update(observation.camera)
            return observation.camera

        self._scene.resume(map(recalled, earlier), last)

    def _watch(self, frame: Frame, people: Iterable[Sighting], after_cut: bool) -> Callable[[], CameraEvidence]:
        with self._run.stopwatch.timing("camera"):
            evidence = self._scene.watch(frame, [_box_with_hair(person) for person in people], after_cut)
            if self._run.models.engine.sees_pictures:
                self._lens.update(evidence())
        return evidence

    def _sightings(self, frame: Frame, people: Mapping[int, Sighting], posters: Container[int] = ()) -> Sightings:
        """A row for each of a frame's people, with what the engine's own networks make of them."""
        engine = self._run.models.engine
        records = np.zeros(len(people), self.nobody.records.dtype)
        records["frame"] = frame.number
        records["time_s"] = frame.time_s
        for record, (track_id, sighting) in zip(records, people.items(), strict=True):
            record["track_id"] = track_id
            record["is_poster"] = track_id in posters
            record["confidence"] = sighting.confidence
            record["keypoints"] = sighting.landmarks[self.nobody.layout.landmarks]
            record["region"] = sighting.region
        if engine.sees_pictures:
            with self._run.stopwatch.timing("engine's networks"):
                records["engine_outputs"] = engine.see(frame.image, self._lens.shots[-1].camera, list(people.values()))
        return replace(self.nobody, records=records)

    def _observed(self, frame: Frame, camera: CameraEvidence, people: Sightings) -> Observed:
        observation = Observation(frame.number, frame.time_s, camera, people)
        return Observed(observation, frame if self._run.online else None)


def _box_with_hair(person: Sighting) -> Array:
    """No landmark is above the eyes, and in a close-up the hair would pass for the scene."""
    nose_px = person.landmarks[0, :2]
    reach_px = HEAD_REACH * person.region.side_px
    box_px = person.box_px
    return np.concatenate([np.minimum(box_px[:2], nose_px - reach_px), np.maximum(box_px[2:], nose_px + reach_px)])
