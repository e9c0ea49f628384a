"""Wrists and fingers, from MediaPipe's hand network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ...engines.fitting.hands import Hands, hand_fitter
from ...engines.models import Models
from ...engines.vision import hand_landmarker
from ...scene.arrays import Array
from ...scene.body_track import BodyTrack
from ...scene.camera import Camera
from ...scene.skeleton import BODY_JOINTS, JOINTS, LANDMARKS, indices
from ...trackers.people.hands import HandTrack
from ...trackers.people.track import Track
from ..observation import Column, Sightings
from .part import InView, Job, Part

HAND_LANDMARKS = Column("hand_landmarks", "f4", (2, hand_landmarker.POINTS, hand_landmarker.COLUMNS))
HAND_SCORES = Column("hand_scores", "f4", (2,))

_WRISTS = indices(LANDMARKS, "wrist")
_ARMS = indices(JOINTS, "shoulder", "elbow", "wrist").reshape(3, 2).T
_FINGERS = np.arange(len(BODY_JOINTS), len(JOINTS)).reshape(2, -1)
_JOINTS_BY_SIDE = np.array([np.isin(np.arange(len(JOINTS)), own) for own in np.hstack([_ARMS, _FINGERS])])


class HandsPart(Part):
    name = "hands"
    columns = HAND_LANDMARKS, HAND_SCORES

    def __init__(self, models: Models) -> None:
        self._models = models
        self._fitter = hand_fitter(models.engine.body)  # Refuses a body without fingers before any work is done.
        self._followed: WeakKeyDictionary[Track, tuple[HandTrack, HandTrack]] = WeakKeyDictionary()

    def jobs(self, in_view: InView, sightings: Sightings) -> Iterator[Job]:
        frame = in_view.frame
        network = self._models.hand_landmarker

        def look(hand: HandTrack, n: int, side: int) -> None:
            if found := hand.look(network, frame.image, in_view.people[n].sighting, frame.time_s):
                sightings.column(HAND_LANDMARKS)[n, side] = found.landmarks
                sightings.column(HAND_SCORES)[n, side] = found.score

        for n, (person, track) in enumerate(zip(in_view.people, in_view.tracks, strict=True)):
            for side, hand in enumerate(self._followed.setdefault(track, (HandTrack(0), HandTrack(1)))):
                if hand.is_due(person.sighting, frame.size_px, frame.time_s):
                    yield partial(look, hand, n, side)

    def refine(self, track: BodyTrack, sightings: Sightings, cameras: Sequence[Camera], swapped: Array) -> BodyTrack:
        true_sides = np.arange(len(sightings))[:, None], swapped[:, _WRISTS] ^ np.arange(2)
        landmarks = sightings.column(HAND_LANDMARKS)[true_sides]
        scores = sightings.column(HAND_SCORES)[true_sides]
        rays = np.array([camera.rays(hands[..., :2]) for camera, hands in zip(cameras, landmarks, strict=True)])
        bodies = self._fitter(track.bodies, Hands(rays[..., :2], landmarks[..., 2:], scores > 0))
        parts = {**track.parts, "hand_confidence": scores}
        return replace(track.with_bodies(bodies), refined=scores @ _JOINTS_BY_SIDE, parts=parts)
