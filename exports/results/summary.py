"""`summary.json`: what a run found and how, for people and for scripts."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...scene.arrays import Array
from ...scene.files import atomic_path
from ...scene.results.motion import Motion
from ...scene.results.rows import by_track, height_m
from ..events import events_of
from ..events.movement import movements_of
from ..events.totals import totals_of
from ..registry import SUMMARY
from ..validity import doubtful_spans_s

RUN_KEYS = "engine", "backend", "causal", "tracking_s"


def write_summary(motion: Motion, run: Mapping[str, object], path: Path) -> None:
    """`run` holds what the results themselves do not: the engine, the settings, the time taken."""
    summary = {
        "source": motion.source,
        "frames": len(motion),
        "stopped_early": motion.stopped_early or None,
        "body_model": motion.body.name,
        **run,
        "shots": [
            {
                "first_frame": int(np.searchsorted(motion.frame_shot, n)),
                "image_size": shot.camera.size_px,
                "vfov_deg": round(shot.camera.vfov_deg, 2),
                "vfov_sd_deg": round(shot.vfov_sd_deg, 2),
                "lens_source": shot.lens_source,
                "camera_moves": shot.camera_moves,
                "camera_height_m": _camera_height_m(motion, n),
            }
            for n, shot in enumerate(motion.shots)
        ],
        "people": [_person(motion, track) for track in by_track(motion.rows["track_id"])],
    }
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def read_summary(folder: Path) -> dict[str, Any]:
    """The summary of the result in a folder; empty if it is missing or damaged."""
    try:
        return dict(json.loads((folder / SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _camera_height_m(motion: Motion, shot: int) -> float | None:
    frames = (motion.frame_shot == shot) & motion.cameras.has_floor
    return round(float(np.median(motion.cameras.T_upright_camera[frames, 1, 3])), 3) if frames.any() else None


def _person(motion: Motion, track: Array) -> dict[str, object]:
    totals = totals_of(events_of(movements_of(motion, track)))
    rows = {name: motion.rows[name][track] for name in ("track_id", "time_s", "betas", "transl", "confidence")}
    return {
        "track_id": int(rows["track_id"][0]),
        "frames": len(track),
        "first_s": round(float(rows["time_s"][0]), 3),
        "last_s": round(float(rows["time_s"][-1]), 3),
        "height_m": round(height_m(motion.body, rows["betas"][-1]), 2),
        "median_distance_m": round(float(np.median(np.linalg.norm(rows["transl"], axis=1))), 2),
        "doubtful_s": np.round(doubtful_spans_s(rows["time_s"], rows["confidence"]), 3).tolist(),
        "events": totals,
    }
