"""One person's bodies over time: what each step of solving takes and returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .body import BodyModel
from .storage import new_records, windows

WINDOW_ROWS = 1500
MARGIN_ROWS = 250
"""A long track is changed a window at a time, with a margin on each side that is then thrown away."""


class Bodies(NamedTuple):
    """Some bodies' parameters, in the order that `BodyModel.points` takes them."""

    rotations: Array
    """(n, joints, 3, 3); any further joints of the body stay at rest."""
    betas: Array
    """(n, betas)"""
    transl: Array
    """(n, 3)"""


@dataclass(frozen=True, eq=False, kw_only=True)
class BodyTrack:
    """Each array has a row for each frame that the person is in. Positions are in that frame's camera."""

    track_id: int
    frame: Array
    time_s: Array
    rotations: Array
    betas: Array
    transl: Array
    lifted3d: Array
    """(n, 17, 3) the lifter's skeleton, from any origin."""
    visibility: Array
    """(n, 33) of the landmarks."""
    confidence: Array
    trust: Array
    """(n,) the inverse of each row's variance, from 0 to 1."""
    refined: Array
    """(n, joints) above 0 for each joint that a part has measured more precisely than the body's networks do."""
    parts: Mapping[str, Array] = field(default_factory=dict)
    """The result columns that parts have filled, by name."""

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: slice | Array) -> "BodyTrack":
        return self.mapped(lambda values: values[rows])

    @property
    def bodies(self) -> Bodies:
        return Bodies(self.rotations, self.betas, self.transl)

    def with_bodies(self, bodies: Bodies) -> "BodyTrack":
        return replace(self, rotations=bodies.rotations, betas=bodies.betas, transl=bodies.transl)

    def mapped(self, change: Callable[[Array], Array]) -> "BodyTrack":
        """The track with the same change made to each of its arrays."""
        return self._with_arrays({name: change(values) for name, values in self._arrays().items()})

    def rescaled(self, body: BodyModel, scale: float) -> "BodyTrack":
        """The person larger and as much farther away, which leaves their picture as it was."""
        pelvis = body.rest_joints[:, 0]
        pelvis_before = self.transl + pelvis[0] + self.betas @ pelvis[1:]
        betas = scale * self.betas + (scale - 1) * _growth(body)
        transl = scale * pelvis_before - pelvis[0] - betas @ pelvis[1:]
        return replace(self, betas=betas, transl=transl, lifted3d=scale * self.lifted3d)

    def in_windows(self, step: Callable[["BodyTrack"], "BodyTrack"], scratch: Path | None = None) -> "BodyTrack":
        """The track after `step`, in bounded memory."""
        pieces = (step(self[read])[keep] for read, keep in windows(len(self), WINDOW_ROWS, MARGIN_ROWS))
        return BodyTrack.joined(pieces, len(self), scratch)

    @staticmethod
    def joined(pieces: Iterable["BodyTrack"], count: int, scratch: Path | None = None) -> "BodyTrack":
        """One track from pieces that have `count` rows in all. It is in single precision, and on disk if it is long."""
        start = 0
        for piece in pieces:
            arrays = piece._arrays()
            if not start:
                kinds = {"frame": "i4", "time_s": "f8"}
                record = np.dtype([(name, kinds.get(name, "f4"), values.shape[1:]) for name, values in arrays.items()])
                records = new_records(count, record, scratch)
            for name, values in arrays.items():
                records[name][start : start + len(piece)] = values
            start += len(piece)
        return piece._with_arrays({name: records[name] for name in arrays})

    def _arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in _ARRAYS} | dict(self.parts)

    def _with_arrays(self, arrays: Mapping[str, Array]) -> "BodyTrack":
        parts = {name: arrays[name] for name in self.parts}
        return BodyTrack(track_id=self.track_id, parts=parts, **{name: arrays[name] for name in _ARRAYS})


_ARRAYS = [each.name for each in fields(BodyTrack) if each.name not in ("track_id", "parts")]


@cache
def _growth(body: BodyModel) -> Array:
    """The betas that come nearest to doubling the template about its pelvis. For the open body they do so exactly."""
    directions = (body.shape_dirs - body.rest_joints[1:, :1])[:, ::10].reshape(body.beta_count, -1)
    doubling = (body.template - body.rest_joints[0, 0])[::10].ravel()
    return np.asarray(np.linalg.lstsq(directions.T.astype(float), doubling)[0])
