"""All the results for one source, and their file, `motion.npz`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from .arrays import Array
from .body import BodyModel, open_body
from .camera import Camera
from .errors import LivemeshError
from .files import atomic_path
from .results import FrameResult, Shot, row_type

FORMAT_VERSION = 1

_NO_WORLD = np.full((4, 4), np.nan)
_SHOT_KEYS = "K", "image_size", "distortion", "lens_source", "vfov_sd_deg", "T_world_camera", "camera_moves"


@dataclass(frozen=True, eq=False)
class Motion:
    """Iterating gives a `FrameResult` for every frame, empty ones too."""

    rows: Array
    """`results.row_type` records, by frame and then by id."""
    frame_time_s: Array
    frame_shot: Array
    shots: Sequence[Shot]
    body: BodyModel
    source: str
    stopped_early: str = ""
    """Why the results end before the source does, if they do."""
    mirrored: bool = False
    """Whether the source was flipped left to right first."""

    def __len__(self) -> int:
        return len(self.frame_time_s)

    def __iter__(self) -> Iterator[FrameResult]:
        starts = np.searchsorted(self.rows["frame"], np.arange(len(self) + 1))
        for index, (time_s, shot) in enumerate(zip(self.frame_time_s, self.frame_shot, strict=True)):
            rows = self.rows[starts[index] : starts[index + 1]]
            yield FrameResult(index, float(time_s), self.shots[shot], rows, self.body)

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
                **{f"shot_{key}": [shot[key] for shot in shots] for key in _SHOT_KEYS},
                K=camera.K,
                vfov_deg=camera.vfov_deg,
                joint_names=self.body.joint_names,
                parents=self.body.parents,
                body_model=self.body.name,
                body_hash=self.body.hash,
                source=self.source,
                stopped_early=self.stopped_early,
                mirrored=self.mirrored,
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
                rows = np.empty(len(stored["frame"]), row_type(body))
                for name in rows.dtype.names or ():
                    rows[name] = stored[name]
                by_shot = zip(*(stored[f"shot_{key}"] for key in _SHOT_KEYS), strict=True)
                shots = [shot_from(dict(zip(_SHOT_KEYS, values, strict=True))) for values in by_shot]
                frames = stored["frame_time_s"], stored["frame_shot"]
                return cls(
                    rows,
                    *frames,
                    shots,
                    body,
                    *(stored[name].item() for name in ("source", "stopped_early", "mirrored")),
                )
        except (KeyError, ValueError, TypeError, EOFError, BadZipFile) as error:
            raise LivemeshError(f"{path} is not a motion.npz that livemesh wrote") from error


def find_body(result: object, name: str, body_hash: str, bodies: Sequence[BodyModel]) -> BodyModel:
    """The one that `result` was made with: the open body, or one of `bodies`."""
    for body in (open_body(), *bodies):
        if body.hash == body_hash:
            return body
    raise LivemeshError(f"{result} needs the body model {name}, which is not here")


def shot_values(shot: Shot) -> dict[str, Any]:
    """As they are stored."""
    camera = shot.camera
    world = _NO_WORLD if shot.T_world_camera is None else shot.T_world_camera
    values = camera.K, camera.size_px, camera.distortion, shot.lens_source, shot.vfov_sd_deg, world, shot.camera_moves
    return dict(zip(_SHOT_KEYS, values, strict=True))


def shot_from(values: Mapping[str, Any]) -> Shot:
    K, size, distortion, source, sd, T, moves = (np.asarray(values[key]) for key in _SHOT_KEYS)
    camera = Camera(K, tuple(size.tolist()), distortion)
    return Shot(camera, source.item(), sd.item(), None if np.isnan(T).any() else T, moves.item())
