"""Observations: all that passes from observing to solving. They hold no pixels, and can be saved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..engines.vision.landmarker import COLUMNS, PIXEL
from ..scene.arrays import Array
from ..scene.skeleton import LANDMARKS, KeypointLayout
from ..trackers.camera.shots import CameraEvidence


class Column(NamedTuple):
    """Something that a part observes of each person in each frame. It is zero where it was not measured."""

    name: str
    kind: DTypeLike
    shape: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Sightings:
    """People as the image networks saw them, with a row for each person in each frame."""

    records: Array
    layout: KeypointLayout

    @classmethod
    def none(cls, layout: KeypointLayout, engine_outputs: np.dtype[Any], columns: Sequence[Column]) -> "Sightings":
        """The empty table of a run's kind. The columns of `keypoints` are those of the landmark network."""
        record = [
            Column("frame", "i4"),
            Column("time_s", "f8"),
            Column("track_id", "i4"),
            Column("is_poster", "?"),
            Column("confidence", "f4"),
            Column("region", "f4", (4,)),
            Column("keypoints", "f4", (len(layout.points), COLUMNS)),
            Column("engine_outputs", engine_outputs),
            *columns,
        ]
        return cls(np.empty(0, [tuple(column) for column in record]), layout)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: slice | Array) -> "Sightings":
        return Sightings(self.records[rows], self.layout)

    def has(self, column: Column) -> bool:
        return column.name in (self.records.dtype.names or ())

    def column(self, column: Column) -> Array:
        return self.records[column.name]

    @property
    def frame(self) -> Array:
        return self.records["frame"]

    @property
    def time_s(self) -> Array:
        return self.records["time_s"]

    @property
    def track_id(self) -> Array:
        return self.records["track_id"]

    @property
    def is_poster(self) -> Array:
        """Whether this has so far been a picture of a person, which never moves."""
        return self.records["is_poster"]

    @property
    def confidence(self) -> Array:
        return self.records["confidence"]

    @property
    def region(self) -> Array:
        """(n, 4) the values of the `Region` that fits the person."""
        return self.records["region"]

    @property
    def engine_outputs(self) -> Array:
        """What `Engine.see` gave."""
        return self.records["engine_outputs"]

    @property
    def landmarks(self) -> Array:
        """(n, 33, 10) the keypoints in the order that the solver takes. Those that the layout lacks lie nowhere."""
        landmarks = np.zeros((len(self), len(LANDMARKS), COLUMNS), np.float32)
        landmarks[..., PIXEL] = np.nan
        landmarks[:, self.layout.landmarks] = self.records["keypoints"]
        return landmarks


@dataclass(frozen=True, eq=False)
class Observation:
    """One frame's evidence."""

    frame: int
    time_s: float
    camera: CameraEvidence
    people: Sightings

    def __post_init__(self) -> None:
        self.people.records.flags.writeable = False
