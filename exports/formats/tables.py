"""CSV: joint positions and joint angles, a row for each person in each frame; and a row for each event."""

import csv
from collections.abc import Iterable
from dataclasses import astuple, fields
from pathlib import Path
from typing import TextIO

import numpy as np

from ...scene.arrays import Array
from ...scene.skeleton import KEYPOINTS
from ..anatomy import ANGLES, POINTS, angles_deg, points_m
from ..clip import Clip
from ..events import find_events
from ..events.event import Event
from ..validity import angle_validity, keypoint_validity

_ABOUT = ("source", "person", "frame", "time_s", "confidence")


def write_csv(clip: Clip, folder: Path) -> None:
    columns = [f"{point}_{axis}_m" for point in POINTS for axis in "xyz"] + [f"{name}_visibility" for name in KEYPOINTS]
    source = _as_text(clip.motion.source)
    with _new(folder / "joints.csv") as joints_file, _new(folder / "angles.csv") as angles_file:
        joints, angles = (csv.writer(file, quoting=csv.QUOTE_NONNUMERIC) for file in (joints_file, angles_file))
        joints.writerow([*_ABOUT, *columns])
        angles.writerow([*_ABOUT, *(f"{angle}_{measure}" for measure in ("deg", "validity") for angle in ANGLES)])
        for track in clip.tracks:
            rows = clip.person(track).rows
            points = points_m(clip.body, rows)
            visibility = rows["visibility"].astype(float).round(2)
            positions = np.hstack([points.reshape(len(points), -1).round(4), visibility])
            joints.writerows(_lines(source, rows, positions))
            validity = angle_validity(keypoint_validity(clip.motion.rows[track]))
            angles.writerows(_lines(source, rows, np.hstack([angles_deg(rows["pose"], points), validity]).round(2)))


def write_events(clip: Clip, folder: Path) -> None:
    source = _as_text(clip.motion.source)
    with _new(folder / "events.csv") as file:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(["source", *(field.name for field in fields(Event))])
        table.writerows([source, *astuple(event.rounded())] for event in find_events(clip.motion))


def _new(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="replace", newline="")


def _lines(source: str, rows: Array, values: Array) -> Iterable[list[object]]:
    about = rows["track_id"], rows["frame"], rows["time_s"].round(6), rows["confidence"].astype(float).round(3)
    for *start, line in zip(*(column.tolist() for column in about), values, strict=True):
        yield [source, *start, *line.tolist()]


def _as_text(cell: str) -> str:
    """Spreadsheets run a cell that starts like a formula, quoted or not, unless an apostrophe comes first."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
