"""Expressions, gaze and a finer turn of the head, from MediaPipe's face and iris networks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ...engines.models import Models
from ...scene.arrays import Array
from ...scene.body_track import BodyTrack
from ...scene.camera import Camera
from ...scene.face.expressions import EXPRESSIONS
from ...scene.rotations import matrix_to_rotvec, rotvec_to_matrix, shortest_turn
from ...scene.skeleton import BODY_JOINTS, to_global
from ...trackers.body.expressions import Expressions
from ...trackers.people.association import MAX_GAP_S
from ...trackers.people.face import FaceTrack
from ...trackers.people.track import Track
from ..observation import Column, Sightings
from .part import InView, Job, Part

FACE_READINGS = Column("face_readings", "f2", (len(EXPRESSIONS),))
FACE_TURN = Column("face_R_view_head", "f4", (3, 3))
FACE_CENTRE = Column("face_centre_px", "f4", (2,))
FACE_SCORE = Column("face_score", "f4")

FRONTAL_COSINES = 0.35, 0.65
"""Of the angle between a face's front and the line of sight: at the first it is not believed, at the second fully."""
NECK_SHARE = 0.3
"""How much of a correction to the head's turn is made in the neck."""

_NECK = BODY_JOINTS.index("neck")
_HEAD = BODY_JOINTS.index("head")


class FacePart(Part):
    name = "face"
    columns = FACE_READINGS, FACE_TURN, FACE_CENTRE, FACE_SCORE

    def __init__(self, models: Models, smoothing: float) -> None:
        self._models = models
        self._smoothing = smoothing
        self._followed: WeakKeyDictionary[Track, FaceTrack] = WeakKeyDictionary()
        self._expressions: dict[int, Expressions] = {}

    def jobs(self, in_view: InView, sightings: Sightings) -> Iterator[Job]:
        frame = in_view.frame
        network = self._models.face_landmarker

        def look(followed: FaceTrack, n: int) -> None:
            if face := followed.look(network, frame.image, in_view.people[n].sighting, frame.time_s):
                eyes_px = np.array([network.eye(frame.image, face, side) for side in (0, 1)])
                R_view_head, readings = self._models.expression(face.points_px, eyes_px)
                sightings.column(FACE_READINGS)[n] = readings
                sightings.column(FACE_TURN)[n] = R_view_head
                sightings.column(FACE_CENTRE)[n] = face.region[:2]
                sightings.column(FACE_SCORE)[n] = face.score * np.interp(-R_view_head[2, 2], FRONTAL_COSINES, (0, 1))

        for n, (person, track) in enumerate(zip(in_view.people, in_view.tracks, strict=True)):
            followed = self._followed.setdefault(track, FaceTrack())
            if followed.is_due(person.sighting, frame.time_s):
                yield partial(look, followed, n)

    def refine(self, track: BodyTrack, sightings: Sightings, cameras: Sequence[Camera], swapped: Array) -> BodyTrack:
        scores = sightings.column(FACE_SCORE)
        refined = track.refined.copy()
        refined[:, _HEAD] = scores
        parts = {**track.parts, "expression": self._expression(sightings), "face_confidence": scores}
        return replace(track, rotations=_with_head(track.rotations, sightings, cameras), refined=refined, parts=parts)

    def _expression(self, sightings: Sightings) -> Array:
        """Offline a person's rows come all together, and online one at a time."""
        readings = sightings.column(FACE_READINGS).astype(float)
        seen = sightings.column(FACE_SCORE) > 0.5
        ids = sightings.track_id.tolist()
        if len(set(ids)) < len(ids):
            return Expressions(self._smoothing).offline(readings, seen, sightings.time_s)
        time_s = float(sightings.time_s[0])
        recent = {i: one for i, one in self._expressions.items() if abs(time_s - one.last_s) <= MAX_GAP_S}
        people = {i: recent.get(i) or Expressions(self._smoothing) for i in ids}
        expression = np.array([own.step(readings[n], seen[n], time_s) for n, own in enumerate(people.values())])
        self._expressions = recent | people
        return expression


def _with_head(rotations: Array, sightings: Sightings, cameras: Sequence[Camera]) -> Array:
    """The rotations with the head turned as the face is, as far as the face is believed."""
    scores = sightings.column(FACE_SCORE)
    rays = np.array([camera.rays(px) for camera, px in zip(cameras, sightings.column(FACE_CENTRE), strict=True)])
    R_camera_head = shortest_turn(np.array([0.0, 0, 1]), rays) @ sightings.column(FACE_TURN)
    R_camera_neck = to_global(rotations[:, : _NECK + 1])[:, _NECK]
    correction = scores[:, None] * matrix_to_rotvec(R_camera_neck.mT @ R_camera_head @ rotations[:, _HEAD].mT)
    rotations = rotations.copy()
    rotations[:, _NECK] = rotations[:, _NECK] @ rotvec_to_matrix(NECK_SHARE * correction)
    rotations[:, _HEAD] = rotvec_to_matrix((1 - NECK_SHARE) * correction) @ rotations[:, _HEAD]
    return rotations
