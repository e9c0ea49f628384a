"""One person's bodies over time: what each step of solving takes and returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .body import BodyModel
from .storage import Scratch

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


class FitEvidence(NamedTuple):
    """What each row was fitted to, in its own camera's frame: the fields of `fitter.Targets`, and its first guess."""

    rays: Array
    ray_weights: Array
    positions: Array
    position_weights: Array
    prior_rotations: Array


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
    evidence: FitEvidence | None = None
    """Kept until the motion has been fitted."""
    parts: Mapping[str, Array] = field(default_factory=dict)
    """The result columns that parts and later steps have filled, by name."""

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
        evidence = self.evidence and self.evidence._replace(positions=scale * self.evidence.positions)
        return replace(self, betas=betas, transl=transl, lifted3d=scale * self.lifted3d, evidence=evidence)

    def turned(self, body: BodyModel, R: Array) -> "BodyTrack":
        """The track along other axes, from the same camera. `R` is (n, 3, 3)."""
        rest_pelvis = body.rest_joints[0, 0] + self.betas @ body.rest_joints[1:, 0]
        rotations = self.rotations.astype(float)
        rotations[:, 0] = R @ rotations[:, 0]
        transl = (R @ (self.transl + rest_pelvis)[..., None])[..., 0] - rest_pelvis
        return replace(self, rotations=rotations, transl=transl, lifted3d=self.lifted3d @ R.mT)

    @staticmethod
    def joined(pieces: Iterable["BodyTrack"], count: int, scratch: Scratch | None = None) -> "BodyTrack":
        """One track from the next pieces, which have `count` rows. It is in single precision, and if long on disk."""
        scratch = scratch or Scratch()
        start = 0
        for piece in pieces:
            arrays = piece._arrays()
            if not start:  # An array each, so that reading one does not bring the others into memory.
                records = {name: np.dtype((_KINDS.get(name, "f4"), each.shape[1:])) for name, each in arrays.items()}
                columns = {name: scratch.zeros(count, record) for name, record in records.items()}
            for name, values in arrays.items():
                columns[name][start : start + len(piece)] = values
            if (start := start + len(piece)) == count:
                break
        return piece._with_arrays(columns)

    def _arrays(self) -> dict[str, Array]:
        return (
            {name: getattr(self, name) for name in _ARRAYS}
            | dict(self.parts)
            | (self.evidence._asdict() if self.evidence else {})
        )

    def _with_arrays(self, arrays: Mapping[str, Array]) -> "BodyTrack":
        parts = {name: arrays[name] for name in self.parts}
        evidence = self.evidence and FitEvidence(*(arrays[name] for name in FitEvidence._fields))
        return BodyTrack(
            track_id=self.track_id, parts=parts, evidence=evidence, **{name: arrays[name] for name in _ARRAYS}
        )


_KINDS = {"frame": "i4", "time_s": "f8"}
_ARRAYS = [each.name for each in fields(BodyTrack) if each.name not in ("track_id", "parts", "evidence")]


@cache
def _growth(body: BodyModel) -> Array:
    """The betas that come nearest to doubling the template about its pelvis. For the open body they do so exactly."""
    directions = (body.shape_dirs - body.rest_joints[1:, :1])[:, ::10].reshape(body.beta_count, -1)
    doubling = (body.template - body.rest_joints[0, 0])[::10].ravel()
    return np.asarray(np.linalg.lstsq(directions.T.astype(float), doubling)[0])
