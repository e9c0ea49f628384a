"""A `Motion` as every format wants it: person by person, upright, on a clock that only goes forward."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ..scene.arrays import Array
from ..scene.body import BodyModel
from ..scene.results.motion import Motion
from ..scene.results.rows import by_track
from .registry import AS_FILMED, Rigging

MIN_STEP_S = 1e-5

_KEPT = ("frame", "time_s", "track_id", "confidence", "pose", "betas", "transl", "visibility", "expression")


class Sampled(NamedTuple):
    pose: Array
    pelvis_m: Array
    present: Array


class Clip:
    def __init__(self, motion: Motion, overlay: Path | None = None, rigging: Rigging = AS_FILMED) -> None:
        self.motion = motion
        self.body = motion.body
        self.overlay = overlay
        self.rigging = rigging
        steps_s = MIN_STEP_S * np.arange(len(motion))
        self.times_s: Array = np.maximum.accumulate(motion.frame_time_s - steps_s) + steps_s
        """The source's own, but for any that repeat or go back."""
        self.tracks = by_track(motion.rows["track_id"])

    @property
    def T_upright_camera(self) -> Array:
        """(frames, 4, 4)"""
        return self.motion.cameras.T_upright_camera

    @property
    def has_floor(self) -> bool:
        return bool(self.motion.cameras.has_floor.all())

    @cached_property
    def even_times_s(self) -> Array:
        """Evenly spaced at the source's usual rate, from its first frame to its last."""
        if len(steps_s := np.diff(self.times_s)) == 0:
            return self.times_s
        usual_s = steps_s[abs(steps_s / np.sort(steps_s)[len(steps_s) // 2] - 1) < 0.5].mean()
        count = min(round(steps_s.sum() / usual_s), 10 * len(steps_s))
        return np.linspace(self.times_s[0], self.times_s[-1], count + 1)

    @property
    def rate_hz(self) -> float:
        return float((len(self.even_times_s) - 1) / np.ptp(self.times_s)) if len(self.times_s) > 1 else 30.0

    def people(self) -> Iterator["Performer"]:
        return (self.person(track) for track in self.tracks)

    def person(self, track: Array) -> "Performer":
        rows = np.empty(len(track), [(name, self.motion.rows.dtype[name]) for name in _KEPT])
        for name in _KEPT:
            rows[name] = self.motion.rows[name][track]
        pelvis = self.body.rest_joints[:, 0]
        T = self.T_upright_camera[rows["frame"]]
        rows["time_s"] = self.times_s[rows["frame"]]
        rows["pose"][:, 0] = (Rotation.from_matrix(T[:, :3, :3]) * Rotation.from_rotvec(rows["pose"][:, 0])).as_rotvec()
        rest_pelvis_m = pelvis[0] + rows["betas"] @ pelvis[1:]
        pelvis_m = np.einsum("nij,nj->ni", T[:, :3, :3], rows["transl"] + rest_pelvis_m) + T[:, :3, 3]
        if self.rigging.in_place:
            pelvis_m *= (0, 1, 0)
        rows["transl"] = pelvis_m - rest_pelvis_m
        return Performer(int(rows["track_id"][0]), rows, pelvis_m, self.body)


@dataclass(frozen=True, eq=False)
class Performer:
    id: int
    rows: Array
    """The fields that the formats use, with `pose` and `transl` in the upright frame."""
    pelvis_m: Array
    body: BodyModel

    @property
    def name(self) -> str:
        return f"person_{self.id}"

    @property
    def has_face(self) -> bool:
        return bool(self.rows["expression"].any())

    @cached_property
    def betas(self) -> Array:
        """One shape, for formats that have only one. That of live results changes slowly."""
        return np.asarray(np.median(self.rows["betas"], 0))

    @property
    def runs(self) -> list[Array]:
        """The indices of each run of rows that has no gap."""
        return np.split(np.arange(len(self.rows)), np.flatnonzero(np.diff(self.rows["frame"]) > 1) + 1)

    def at(self, times_s: Array) -> Sampled:
        """Interpolated within each run. While absent, a person holds the nearest pose rather than glide."""
        own_s = self.rows["time_s"]
        last = len(self.rows) - 1
        before = (np.searchsorted(own_s, times_s, "right") - 1).clip(0)
        after = (before + 1).clip(max=last)
        share = ((times_s - own_s[before]) / (own_s[after] - own_s[before]).clip(MIN_STEP_S / 2)).clip(0, 1)
        joined = (self.rows["frame"][after] - self.rows["frame"][before] == 1) & (times_s >= own_s[0])
        share = np.where(joined, share, share.round())[:, None]
        nearest = np.where(share[:, 0] < 0.5, before, after)
        pose = self.rows["pose"][nearest]
        between = (share * (1 - share))[:, 0] > 1e-4
        for joint in np.flatnonzero(self.rows["pose"].any((0, 2))) if between.any() else ():
            start, end = (Rotation.from_rotvec(self.rows["pose"][side[between], joint]) for side in (before, after))
            turn = Rotation.from_rotvec(share[between] * (start.inv() * end).as_rotvec())
            pose[between, joint] = (start * turn).as_rotvec()
        pelvis_m = (1 - share) * self.pelvis_m[before] + share * self.pelvis_m[after]
        return Sampled(pose, pelvis_m, joined | (abs(own_s[nearest] - times_s) < 1e-3))
