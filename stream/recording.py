"""Results that come frame by frame, gathered in a ledger and then made into a `Motion`."""

import ast
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..scene.arrays import Array
from ..scene.body import BodyModel
from ..scene.camera_track import CameraTrack
from ..scene.results.floor_guess import with_guessed_floors
from ..scene.results.frames import FrameResult, Shot, row_type
from ..scene.results.motion import Motion, find_body, from_version_1, shot_from, shot_values
from ..scene.storage import Scratch
from .ledger import Ledger, Note, read_journal

_FRAME = np.dtype(
    [
        ("time_s", "f8"),
        ("shot", "i4"),
        ("T_start_camera", "f8", (4, 4)),
        ("T_upright_camera", "f8", (4, 4)),
        ("has_floor", "?"),
    ]
)


class Recording:
    """Its frames are numbered from 0, whatever their own indices. Make one with `begin`, and close it."""

    def __init__(self, folder: Path, body: BodyModel, about: dict[str, Any]) -> None:
        self.run: Mapping[str, object] = about["run"]
        self._folder = folder
        self._body = body
        self._ledger = Ledger(folder, {"frames": _FRAME, "records": row_type(body)}, about)
        self._shot: Shot | None = None
        self._shot_count = 0

    @classmethod
    def begin(
        cls, folder: Path, body: BodyModel, source: str, mirrored: bool, rotated_deg: int = 0, **run: object
    ) -> "Recording":
        """`folder` is emptied first. `run` is anything else to keep with the results."""
        shutil.rmtree(folder, ignore_errors=True)
        return cls(
            folder,
            body,
            {
                "body": [body.name, body.hash],
                "source": source,
                "mirrored": mirrored,
                "rotated_deg": rotated_deg,
                "run": run,
            },
        )

    def __len__(self) -> int:
        return self._ledger.count("frames")

    def add(self, result: FrameResult) -> None:
        rows = result.rows.copy()
        rows["frame"] = len(self)
        shot = result.shot
        is_new = self._shot is None or self._shot.camera is not shot.camera
        self._shot_count += is_new
        note = None
        if is_new or (self._shot and shot.camera_moves != self._shot.camera_moves):
            note = {str(self._shot_count - 1): shot_values(shot)}
        self._shot = shot
        pose = result.T_start_camera, shot.T_upright_camera, shot.T_world_camera is not None
        self._ledger.add(note, frames=np.array([(result.time_s, self._shot_count - 1, *pose)], _FRAME), records=rows)

    def motion(self, stopped_early: str = "") -> Motion:
        """The results so far. They outlast the folder."""
        self._ledger.commit()
        return LeftRecording(self._folder, [self._body]).motion(stopped_early)

    def close(self) -> None:
        self._ledger.close()


class LeftRecording:
    """What a recording has committed, whichever version of livemesh made it. Nothing in its folder is changed."""

    def __init__(self, folder: Path, bodies: Sequence[BodyModel]) -> None:
        header, commits = read_journal(folder)
        self._folder = folder
        self._about = header["run"]
        name, body_hash = self._about["body"]
        self._body = find_body(folder, name, body_hash, bodies)
        self.run: Mapping[str, object] = self._about["run"]
        self._is_version_1 = "tables" not in header
        kinds = {"records": header["record"]} if self._is_version_1 else header["tables"]
        self._tables = {name: _mapped(folder / f"{name}.bin", kind) for name, kind in kinds.items()}
        # A power cut may leave a commit without its records.
        commits = [each for each in commits if all(each[name] <= len(table) for name, table in self._tables.items())]
        self._tables = {name: table[: commits[-1][name] if commits else 0] for name, table in self._tables.items()}
        if self._is_version_1:
            self._shot_notes = self._read_version_1(commits)
        else:
            self._shot_notes = [note for commit in commits for note in commit["notes"]]

    def __len__(self) -> int:
        return len(self._tables["frames"])

    def motion(self, stopped_early: str = "") -> Motion:
        frames = self._tables["frames"]
        kept = self._tables["records"]
        rows = Scratch(self._folder.parent).zeros(len(kept), row_type(self._body))
        for name in kept.dtype.names or ():
            rows[name] = kept[name]
        latest = {n: values for note in self._shot_notes for n, values in note.items()}
        shots = [shot_from(values) for values in latest.values()]
        cameras = CameraTrack.fixed(shots, np.array(frames["shot"]), np.array(frames["time_s"]))
        if self._is_version_1:
            cameras = from_version_1(cameras, rows)
        else:
            cameras = with_guessed_floors(_in_last_world(cameras, frames), rows)
        about = self._about["source"], stopped_early, self._about["mirrored"]
        return Motion(rows, cameras, self._body, *about, rotated_deg=self._about.get("rotated_deg", 0))

    def close(self) -> None:
        self._tables = {name: np.empty(len(table), []) for name, table in self._tables.items()}

    def _read_version_1(self, commits: list[Note]) -> list[Note]:
        """It had its frames and shots in the commits themselves."""
        frames = [frame for commit in commits for frame in zip(commit["times_s"], commit["frame_shot"], strict=True)]
        self._tables["frames"] = np.array(frames, [("time_s", "f8"), ("shot", "i4")])
        return [commit["shots"] for commit in commits]


def _in_last_world(cameras: CameraTrack, frames: Array) -> CameraTrack:
    """Live, the floor is found late and then corrected. All of a shot takes the one that it ends with, or that its
    take does."""
    lasts = np.searchsorted(cameras.frame_shot, np.arange(len(cameras.shots)), "right") - 1
    for shots, _ in cameras.takes():
        lasts[shots] = np.where(frames["has_floor"][lasts[shots]], lasts[shots], lasts[shots[-1]])
    ends = frames[lasts]
    T_upright_start = ends["T_upright_camera"] @ np.linalg.inv(ends["T_start_camera"])
    poses = T_upright_start[cameras.frame_shot] @ frames["T_start_camera"]
    return cameras.with_poses(poses, ends["has_floor"][cameras.frame_shot])


def _mapped(path: Path, kind: str) -> Array:
    record = np.dtype(ast.literal_eval(kind))
    count = path.stat().st_size // record.itemsize
    return np.asarray(np.memmap(path, record, "r", shape=count)) if count else np.empty(0, record)
