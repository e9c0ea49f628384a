"""All the results for one source, and their file, `motion.npz`."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ..arrays import Array
from ..body import BodyModel, open_body
from ..camera import Camera
from ..camera_track import CameraTrack
from ..errors import LivemeshError, describe
from ..face.expressions import EXPRESSIONS
from ..files import atomic_path
from ..skeleton import CONTACTS
from .floor_guess import with_guessed_floors
from .frames import PART_COLUMNS, FrameResult, Shot, row_type

FORMAT_VERSION = 2

_NO_WORLD = np.full((4, 4), np.nan)
_SHOT_KEYS = (
    "K",
    "image_size",
    "distortion",
    "distortion_model",
    "lens_source",
    "vfov_sd_deg",
    "T_world_camera",
    "camera_moves",
    "after_cut",
)


@dataclass(frozen=True, eq=False)
class Motion:
    """Iterating gives a `FrameResult` for every frame, empty ones too."""

    rows: Array
    """`frames.row_type` records, by frame and then by id."""
    cameras: CameraTrack
    body: BodyModel
    source: str
    stopped_early: str = ""
    """Why the results end before the source does, if they do."""
    mirrored: bool = False
    """Whether the source was flipped left to right first."""
    sized_ids: frozenset[int] = frozenset()
    """The people whose height was given, and who keep it when others are given theirs."""
    rotated_deg: int = 0
    """How far the source was turned clockwise, before it was flipped."""

    @property
    def shots(self) -> Sequence[Shot]:
        return self.cameras.shots

    @property
    def frame_time_s(self) -> Array:
        return self.cameras.frame_time_s

    @property
    def frame_shot(self) -> Array:
        return self.cameras.frame_shot

    @property
    def frame_T_world_camera(self) -> Array:
        """(frames, 4, 4) to a frame with Y up and the floor at 0; NaN where no floor was found."""
        return self.cameras.T_world_camera

    def __len__(self) -> int:
        return len(self.frame_time_s)

    def __iter__(self) -> Iterator[FrameResult]:
        starts = np.searchsorted(self.rows["frame"], np.arange(len(self) + 1))
        for index, time_s in enumerate(self.frame_time_s):
            rows = self.rows[starts[index] : starts[index + 1]]
            yield FrameResult(index, float(time_s), self.cameras.shot_at(index), rows, self.body)

    def save(self, path: str | PathLike[str]) -> None:
        shots = [shot_values(shot) for shot in self.shots]
        camera = self.shots[0].camera
        with atomic_path(Path(path)) as partial, partial.open("wb") as file:
            np.savez(
                file,
                allow_pickle=False,
                **{name: self.rows[name] for name in self.rows.dtype.names or ()},
                frame_time_s=self.frame_time_s,
                frame_shot=self.frame_shot,
                frame_T_world_camera=self.frame_T_world_camera,
                frame_T_upright_camera=self.cameras.T_upright_camera,
                **{f"shot_{key}": [shot[key] for shot in shots] for key in _SHOT_KEYS},
                K=camera.K,
                vfov_deg=camera.vfov_deg,
                expression_names=EXPRESSIONS,
                joint_names=self.body.joint_names,
                parents=self.body.parents,
                body_model=self.body.name,
                body_hash=self.body.hash,
                source=self.source,
                stopped_early=self.stopped_early,
                mirrored=self.mirrored,
                rotated_deg=self.rotated_deg,
                sized_ids=np.array(sorted(self.sized_ids), np.int32),
                contact_names=CONTACTS,
                format_version=FORMAT_VERSION,
            )

    @classmethod
    def load(cls, path: str | PathLike[str], bodies: Sequence[BodyModel] = ()) -> "Motion":
        """`bodies` are those, besides the open one, that the file may have been made with."""
        try:
            with np.load(path) as stored:
                if stored["format_version"] > FORMAT_VERSION:
                    raise LivemeshError(f"{path} was written by a later version of livemesh; upgrade to read it")
                body = find_body(path, stored["body_model"], stored["body_hash"], bodies)
                if fault := _fault(stored):
                    raise LivemeshError(f"{path} has been edited, and cannot be used: {fault}")
                return _read(stored, body)
        except OSError as error:
            raise LivemeshError(describe(error)) from error
        except (LookupError, ValueError, TypeError, EOFError, BadZipFile, zlib.error) as error:
            raise LivemeshError(f"{path} is not a motion.npz that livemesh wrote") from error


def find_body(result: object, name: str, body_hash: str, bodies: Sequence[BodyModel]) -> BodyModel:
    """The one that `result` was made with: the open body, or one of `bodies`."""
    for body in (open_body(), *bodies):
        if body.hash == body_hash:
            return body
    raise LivemeshError(f"{result} needs the body model {name}, which is not here")


def _fault(stored: Mapping[str, Array]) -> str:
    """What is wrong with a file's arrays, if anything is."""
    groups = {
        "frame": ["time_s", "track_id", "pose", "betas", "transl", "keypoints3d", "keypoints2d", "box", "confidence"],
        "frame_time_s": [key for key in stored if key.startswith("frame_")],
        "shot_K": [key for key in stored if key.startswith("shot_")],
    }
    for first, keys in groups.items():
        for key in keys:
            if len(stored[key]) != len(stored[first]):
                return f"`{key}` has {len(stored[key])} entries, but `{first}` has {len(stored[first])}"
    for key in (*groups["frame"], "frame_time_s", "shot_K"):
        if not (finite := np.isfinite(stored[key])).all():
            return f"`{key}` has a value that is not a number, in entry {np.argwhere(~finite)[0, 0]}"
    if not len(stored["frame_time_s"]):
        return "it has no frames"
    for key, target in (("frame", "frame_time_s"), ("frame_shot", "shot_K")):
        if (np.diff(stored[key], prepend=0, append=len(stored[target]) - 1) < 0).any():
            return f"`{key}` must be in order, and count from 0 within the {len(stored[target])} entries of `{target}`"
    return ""


def _read(stored: Mapping[str, Array], body: BodyModel) -> Motion:
    rows = np.zeros(len(stored["frame"]), row_type(body))
    for name in rows.dtype.names or ():
        if name in stored or name not in PART_COLUMNS:
            rows[name] = stored[name]
    by_shot = {key: stored[f"shot_{key}"] for key in _SHOT_KEYS if f"shot_{key}" in stored}
    shots = [shot_from(dict(zip(by_shot, values, strict=True))) for values in zip(*by_shot.values(), strict=True)]
    sized_ids = frozenset(map(int, stored.get("sized_ids", ())))
    about = stored["source"].item(), stored["stopped_early"].item(), stored["mirrored"].item(), sized_ids
    cameras = CameraTrack.fixed(shots, stored["frame_shot"], stored["frame_time_s"])
    if stored["format_version"] == 1:
        return Motion(rows, from_version_1(cameras, rows), body, *about)
    has_floor = np.isfinite(stored["frame_T_world_camera"][:, 0, 0])
    cameras = cameras.with_poses(stored["frame_T_upright_camera"], has_floor)
    return Motion(rows, cameras, body, *about, int(stored.get("rotated_deg", 0)))


def from_version_1(cameras: CameraTrack, rows: Array) -> CameraTrack:
    """Format version 1 had no guessed floors, and did not say which shots follow a cut. But no id crosses one."""
    row_shots = cameras.frame_shot[rows["frame"]]
    ids = [set(rows["track_id"][row_shots == n].tolist()) for n in range(len(cameras.shots))]
    shots = [replace(shot, after_cut=not n or ids[n].isdisjoint(ids[n - 1])) for n, shot in enumerate(cameras.shots)]
    return with_guessed_floors(replace(cameras, shots=shots), rows)


def shot_values(shot: Shot) -> dict[str, Any]:
    """A shot as it is stored."""
    return {
        "K": shot.camera.K,
        "image_size": shot.camera.size_px,
        "distortion": shot.camera.distortion,
        "distortion_model": shot.camera.distortion_model,
        "lens_source": shot.lens_source,
        "vfov_sd_deg": shot.vfov_sd_deg,
        "T_world_camera": _NO_WORLD if shot.T_world_camera is None else shot.T_world_camera,
        "camera_moves": shot.camera_moves,
        "after_cut": shot.after_cut,
    }


def shot_from(values: Mapping[str, Any]) -> Shot:
    """The inverse of `shot_values`."""
    width, height = map(int, values["image_size"])
    T_world_camera = np.asarray(values["T_world_camera"])
    distortion_model = np.asarray(values.get("distortion_model", "opencv")).item()
    return Shot(
        Camera(np.asarray(values["K"]), (width, height), np.asarray(values["distortion"]), distortion_model),
        np.asarray(values["lens_source"]).item(),
        float(values["vfov_sd_deg"]),
        None if np.isnan(T_world_camera).any() else T_world_camera,
        bool(values["camera_moves"]),
        bool(values.get("after_cut", True)),
    )
