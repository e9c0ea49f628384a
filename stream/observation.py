"""What the first pass hands to the second."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..engines.engine import Engine
from ..engines.vision import hand_landmarker, silhouette
from ..engines.vision.landmarker import COLUMNS, Sighting
from ..scene.arrays import Array
from ..scene.camera import Camera
from ..scene.skeleton import LANDMARKS
from .sources.files import Frame


class Observed(NamedTuple):
    frame: Frame
    shot: int
    camera_moves: bool
    sightings: Array
    """`sighting_type` records. With hindsight some may be of earlier frames."""


def sighting_type(engine: Engine, hands: bool = False) -> np.dtype[Any]:
    """One person in one frame, as the image networks saw them. The outline is zero where it was not measured."""
    where = ("frame", "i4"), ("time_s", "f8"), ("shot", "i4"), ("track_id", "i4"), ("poster", "?"), ("confidence", "f4")
    body = ("region", "f4", (4,)), ("landmarks", "f4", (len(LANDMARKS), COLUMNS)), ("outline", "f2", silhouette.SHAPE)
    fingers = ("hands", "f4", (2, hand_landmarker.POINTS, hand_landmarker.COLUMNS)), ("hand_scores", "f4", (2,))
    return np.dtype([*where, *body, ("seen", engine.seen_type), *(fingers if hands else ())])


def recorded(
    record_type: np.dtype[Any], engine: Engine, frame: Frame, shot: int, camera: Camera, people: Mapping[int, Sighting]
) -> Array:
    """A record for each of a frame's people, with what the engine's own networks make of them."""
    records = np.zeros(len(people), record_type)
    records["frame"] = frame.number
    records["time_s"] = frame.time_s
    records["shot"] = shot
    records["seen"] = engine.see(frame.image, camera, list(people.values()))
    for record, (track_id, sighting) in zip(records, people.items(), strict=True):
        record["track_id"] = track_id
        record["confidence"] = sighting.confidence
        record["landmarks"] = sighting.landmarks
        record["region"] = sighting.region
    return records
