"""Meshes for a program that runs the `mediapipe` package itself. Nothing here imports it."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import cv2
import numpy as np

from ...engines.models import Models
from ...engines.vision.landmarker import COLUMNS, DEPTH, PIXEL, VISIBILITY, WORLD, Sighting
from ...scene.arrays import Array, Image
from ...scene.errors import LivemeshError
from ...scene.region import Region
from ...scene.results import FrameResult
from ...scene.skeleton import LANDMARKS, indices, mirror_order
from ...trackers.camera.cuts import thumbnail
from ...trackers.people.association import MAX_GAP_S
from ..observation import Observed, recorded, sighting_type
from ..settings import Settings
from ..solve.cameras import Shots
from ..solve.online import CausalSolver
from ..sources.arrays import Pushed
from ..threads import Stopwatch

_HIPS = indices(LANDMARKS, "hip")


class MediaPipeMeshes:
    """The lens, lifter, fitter, smoother and floor of a live source, fed with MediaPipe's own landmarks."""

    def __init__(self, settings: Settings | None = None, models: Models | None = None) -> None:
        self._settings = settings or Settings()
        models = models or Models()
        if self._settings.hands:
            raise LivemeshError("MediaPipe's pose results have no fingers, so hands cannot be tracked from them")
        self._source = Pushed()
        self._engine = models.engine
        self._shots = Shots(self._source, self._settings, models.engine)
        self._solver = CausalSolver(self._shots, self._settings, models, Stopwatch())
        self._pool = ThreadPoolExecutor(1, "livemesh-lens")
        self._last_seen: dict[int, tuple[Region, float]] = {}
        self._next_id = 0

    def update(self, pose_result: Any, image: Image, time_s: float) -> FrameResult:
        """`pose_result` is what `solutions.pose.Pose` or the Tasks API's `PoseLandmarker` gave for this RGB picture."""
        frame = self._source.push(image, time_s)
        size_px = frame.image.shape[1], frame.image.shape[0]
        found = _landmarks(pose_result, size_px)[: self._settings.max_people]
        if self._settings.mirror:
            frame = frame.mirrored()
            found = [_mirrored(landmarks, size_px[0]) for landmarks in found]
        if not self._shots.all or self._shots.all[-1].camera.size_px != size_px:
            self._shots.begin(size_px, cut=True)
            self._last_seen.clear()
        people = [_sighting(landmarks) for landmarks in found]
        grey = cv2.cvtColor(thumbnail(frame.image), cv2.COLOR_RGB2GRAY)
        shot = self._shots.watch(frame, grey, [person.box_px for person in people], self._pool)
        by_id = dict(zip(self._ids(people, time_s), people, strict=True))
        camera = self._shots.all[shot].camera
        records = recorded(sighting_type(self._engine), self._engine, frame, shot, camera, by_id)
        return self._solver.step(Observed(frame, shot, self._shots.takes[shot].stillness.moved, records))

    def close(self) -> None:
        self._pool.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ids(self, people: list[Sighting], time_s: float) -> list[int]:
        """MediaPipe gives none. Nearest pairs first, each takes the id last seen within about a body's length."""
        self._last_seen = {i: last for i, last in self._last_seen.items() if time_s - last[1] <= MAX_GAP_S}
        pairs = [
            (math.dist(person.region[:2], region[:2]) / region.side_px, n, track_id)
            for n, person in enumerate(people)
            for track_id, (region, _) in self._last_seen.items()
        ]
        ids: dict[int, int] = {}
        for distance, n, track_id in sorted(pairs):
            if distance < 0.5 and n not in ids and track_id not in ids.values():
                ids[n] = track_id
        for n, person in enumerate(people):
            if n not in ids:
                ids[n] = self._next_id
                self._next_id = self._next_id + 1
            self._last_seen[ids[n]] = person.region, time_s
        return [ids[n] for n in range(len(people))]


def _landmarks(result: Any, size_px: tuple[int, int]) -> list[Array]:
    """A (33, 7) array for each person. The older API gives one list or None, and the Tasks API a list of lists."""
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
