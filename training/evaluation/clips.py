"""Scoring results on clips: folders that hold a video, `truth.json` and perhaps `truth.npz`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.results.motion import Motion
from ...scene.skeleton import KEYPOINT_HIPS, KEYPOINTS
from .metrics import acceleration_error, aligned_distance, mean_distance, pck

MAX_MISS = 0.25
"""A result is of a labelled person if its keypoints miss theirs by less than this share of their size, on average."""
MIN_KEYPOINTS = 4
_BODY = slice(KEYPOINTS.index("left_shoulder"), None)

_MIN_ACCELERATION_RATE_HZ = 24


class Clip(NamedTuple):
    name: str
    media: Path
    take: str
    rate_hz: float | None
    vfov_deg: float | None
    joints_m: Array | None
    """(frames, people, 17, 3) the true 3D joints, NaN where unknown."""
    keypoints_px: Array | None
    """(frames, people, 17, 3) with a flag for those that are labelled."""

    @classmethod
    def read(cls, folder: Path) -> "Clip":
        try:
            facts = json.loads((folder / "truth.json").read_text(encoding="utf-8"))
            arrays = dict(np.load(folder / "truth.npz")) if (folder / "truth.npz").exists() else {}
            points = [arrays.get(name) for name in ("joints3d", "keypoints2d")]
            if len({part.shape for part in points if part is not None and part.shape[2:] == (17, 3)}) != any(
                part is not None for part in points
            ):
                raise ValueError("its keypoints are not (frames, people, 17, 3)")
            numbers = (float(facts[name]) if facts.get(name) else None for name in ("fps", "vfov_deg"))
            rate_hz, vfov_deg = numbers
            return cls(
                folder.name, folder / facts["media"], facts.get("group") or folder.name, rate_hz, vfov_deg, *points
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise LivemeshError(f"the truth in {folder} cannot be read ({error})") from error

    def scores(self, motion: Motion) -> dict[str, float]:
        """The scores that the clip's truth allows. 3D joints are the 12 from shoulders to ankles, about the hips."""
        scores = {"lens": abs(motion.shots[0].camera.vfov_deg - self.vfov_deg)} if self.vfov_deg else {}
        if self.keypoints_px is None:
            return scores
        labelled = (self.keypoints_px[..., 2] > 0).sum(2) >= MIN_KEYPOINTS
        rows = _pairs(self.keypoints_px, labelled, motion.rows)
        found = rows >= 0
        scores["found"] = 100 * found.sum() / max(labelled.sum(), 1)
        if not found.any():
            return scores
        true_px = self.keypoints_px[found]
        sizes_px = _sizes(true_px)[:, None, None]
        scores["pck@0.1"] = 100 * pck(
            motion.rows["keypoints2d"][rows[found]] / sizes_px, true_px / sizes_px, 0.1, labelled_only=True
        )
        if self.joints_m is None or not (whole := found & np.isfinite(self.joints_m[:, :, _BODY]).all((2, 3))).any():
            return scores
        joints_m = np.where(found[..., None, None], motion.rows["keypoints3d"][rows], np.nan)
        pair = [
            (each - each[:, KEYPOINT_HIPS].mean(1, keepdims=True))[:, _BODY]
            for each in (joints_m[whole], self.joints_m[whole])
        ]
        scores |= {"mpjpe": 1e3 * mean_distance(*pair).mean(), "pa-mpjpe": 1e3 * aligned_distance(*pair).mean()}
        if self.rate_hz and self.rate_hz >= _MIN_ACCELERATION_RATE_HZ:
            scores["accel"] = acceleration_error(joints_m[:, :, _BODY], self.joints_m[:, :, _BODY], self.rate_hz)
        return scores


def clips_in(folder: Path) -> list[Clip]:
    """The folder itself, or those in it, if they have truth that can be scored."""
    clips = [Clip.read(path.parent) for path in sorted([*folder.glob("truth.json"), *folder.glob("*/truth.json")])]
    if not (clips := [clip for clip in clips if clip.vfov_deg or clip.keypoints_px is not None]):
        raise LivemeshError(f"{folder} holds no clip with a truth.json, and keypoints or a field of view")
    return clips


def mean_scores(tables: Iterable[dict[str, float]]) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    for table in tables:
        for name, value in table.items():
            values.setdefault(name, []).append(value)
    return {name: float(np.mean(each)) for name, each in values.items()}


def _sizes(keypoints_px: Array) -> Array:
    known = np.where(keypoints_px[..., 2:] > 0, keypoints_px[..., :2], np.nan)
    return np.asarray((np.nanmax(known, 1) - np.nanmin(known, 1)).max(1))


def _pairs(keypoints_px: Array, labelled: Array, rows: Array) -> Array:
    """The row for each frame and person, or -1. The closest pairs are made first."""
    paired = np.full(labelled.shape, -1)
    for frame in np.flatnonzero(labelled.any(1)):
        people = np.flatnonzero(labelled[frame])
        offered = np.flatnonzero(rows["frame"] == frame)
        true = keypoints_px[frame, people]
        distances = np.linalg.norm(rows["keypoints2d"][offered, None] - true[..., :2], axis=3)
        misses = np.mean(distances, 2, where=true[..., 2] > 0) / _sizes(true)
        while (misses < MAX_MISS).any():
            row, person = np.unravel_index(np.nanargmin(misses), misses.shape)
            paired[frame, people[person]] = offered[row]
            misses[row] = misses[:, person] = np.inf
    return paired
