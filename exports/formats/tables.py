"""CSV: joint positions and joint angles, a row for each person in each frame."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...scene.arrays import Array
from ...scene.skeleton import KEYPOINTS
from ..anatomy import ANGLES, POINTS, angles_deg, points_m
from ..clip import Clip

_ABOUT = ("source", "person", "frame", "time_s", "confidence")


def write_csv(clip: Clip, folder: Path) -> None:
    columns = [f"{point}_{axis}_m" for point in POINTS for axis in "xyz"] + [f"{name}_visibility" for name in KEYPOINTS]
    source = _as_text(clip.motion.source)
    with (
        (folder / "joints.csv").open("w", encoding="utf-8", errors="replace", newline="") as joints_file,
        (folder / "angles.csv").open("w", encoding="utf-8", errors="replace", newline="") as angles_file,
    ):
        joints, angles = (csv.writer(file, quoting=csv.QUOTE_NONNUMERIC) for file in (joints_file, angles_file))
        joints.writerow([*_ABOUT, *columns])
        angles.writerow([*_ABOUT, *(f"{angle}_deg" for angle in ANGLES)])
        for person in clip.people():
            points = points_m(person)
            visibility = person.rows["visibility"].astype(float).round(2)
            positions = np.hstack([points.reshape(len(points), -1).round(4), visibility])
            joints.writerows(_lines(source, person.rows, positions))
            angles.writerows(_lines(source, person.rows, angles_deg(person, points).round(2)))


def _lines(source: str, rows: Array, values: Array) -> Iterable[list[object]]:
    about = rows["track_id"], rows["frame"], rows["time_s"].round(6), rows["confidence"].astype(float).round(3)
    for *start, line in zip(*(column.tolist() for column in about), values, strict=True):
        yield [source, *start, *line.tolist()]


def _as_text(cell: str) -> str:
    """Spreadsheets run a cell that starts like a formula, quoted or not, unless an apostrophe comes first."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
