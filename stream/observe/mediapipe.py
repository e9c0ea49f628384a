"""A people observer for a program that runs the `mediapipe` package itself. Nothing here imports it."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import numpy as np

from ...engines.vision.landmarker import COLUMNS, DEPTH, PIXEL, VISIBILITY, WORLD, Sighting
from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.region import Region
from ...scene.skeleton import LANDMARKS, MEDIAPIPE_LAYOUT, indices, mirror_order
from ...trackers.people.association import NearestIds
from ..sources.files import Frame
from .observer import Observed, PeopleObserver, Run

_HIPS = indices(LANDMARKS, "hip")


class MediaPipeObserver(PeopleObserver):
    def __init__(self, landmarks_of: Callable[[], list[Array]], run: Run) -> None:
        """`landmarks_of` gives what `read_landmarks` made of the newest frame's result."""
        super().__init__(run, MEDIAPIPE_LAYOUT)
        self._landmarks_of = landmarks_of

    def observe(self, frames: Generator[Frame]) -> Generator[Observed]:
        settings = self._run.settings
        ids = NearestIds()
        size_px = None
        with closing(frames), self._pool:
            for frame in frames:
                if after_cut := frame.size_px != size_px:
                    size_px = frame.size_px
                    ids.forget()
                found = self._landmarks_of()[: settings.max_people]
                people = [_sighting(_mirrored(each, frame.size_px[0]) if settings.mirror else each) for each in found]
                by_id = dict(zip(ids.update([person.region for person in people], frame.time_s), people, strict=True))
                camera = self._watch(frame, people, after_cut)
                yield self._observed(frame, camera(), self._sightings(frame, by_id))


def read_landmarks(result: Any, size_px: tuple[int, int]) -> list[Array]:
    """The landmarks of each person. The older API gives one list or None, and the Tasks API a list of lists."""
    try:
        pictured = result.pose_landmarks or []
        world = result.pose_world_landmarks or []
        if hasattr(pictured, "landmark"):
            pictured = [pictured.landmark]
            world = [result.pose_world_landmarks.landmark]
        people = [np.zeros((len(LANDMARKS), COLUMNS)) for _ in pictured]
        for landmarks, points, points_m in zip(people, pictured, world, strict=True):
            landmarks[:, PIXEL] = np.array([(point.x, point.y) for point in points]) * size_px
            landmarks[:, DEPTH] = [point.z * size_px[0] for point in points]
            landmarks[:, VISIBILITY] = [point.visibility for point in points]
            landmarks[:, WORLD] = [(point.x, point.y, point.z) for point in points_m]
    except (AttributeError, TypeError, ValueError) as error:
        raise LivemeshError("a MediaPipe result needs 33 pose_landmarks and pose_world_landmarks a person") from error
    return [landmarks for landmarks in people if np.isfinite(landmarks).all() and np.ptp(landmarks[:, PIXEL], 0).all()]


def _mirrored(landmarks: Array, width_px: int) -> Array:
    twins = landmarks[mirror_order(LANDMARKS)]
    twins[:, PIXEL.start], twins[:, WORLD.start] = width_px - twins[:, PIXEL.start], -twins[:, WORLD.start]
    return np.asarray(twins)


def _sighting(landmarks: Array) -> Sighting:
    hips_px = landmarks[_HIPS, PIXEL].mean(0)
    reach_px = np.linalg.norm(landmarks[:, PIXEL] - hips_px, axis=1).max()
    return Sighting(landmarks, 1.0, Region.around_body(hips_px, hips_px - (0, reach_px)), 1.0)
