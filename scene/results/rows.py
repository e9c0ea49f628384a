"""Result rows (`frames.row_type`): building them from body tracks, and reading them back."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from ..arrays import Array
from ..body import BodyModel
from ..body_track import WINDOW_ROWS, Bodies, BodyTrack
from ..camera import Camera
from ..raster import bounding_box
from ..rotations import matrix_to_rotvec, rotvec_to_matrix
from ..skeleton import KEYPOINT_HIPS, KEYPOINT_LANDMARKS, LANDMARKS
from ..storage import Scratch, unload_pages, windows
from .frames import PART_COLUMNS, row_type

_CHUNK_ROWS = 256
_END_M = 0.03


def posed(rows: Array) -> Bodies:
    return Bodies(rotvec_to_matrix(rows["pose"]), rows["betas"], rows["transl"])


def by_track(track_ids: Array) -> list[Array]:
    """The indices of each track's rows, in their order."""
    order = np.argsort(track_ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(track_ids[order])) + 1) if len(order) else []


def height_m(body: BodyModel, betas: Array) -> float:
    ends_m = _ends_m(body)
    return float(np.ptp(ends_m[0] + betas @ ends_m[1:]))


@cache
def _ends_m(body: BodyModel) -> Array:
    """(1 + betas, n) the heights of the vertices about the soles and the crown, and their change with each beta."""
    y = body.template[:, 1]
    ends = (y < y.min() + _END_M) | (y > y.max() - _END_M)
    return np.vstack([y[ends], body.shape_dirs[:, ends, 1]])


def rows_of(
    tracks: Sequence[BodyTrack],
    body: BodyModel,
    cameras_at: Callable[[Array], Sequence[Camera]],
    max_people: float = np.inf,
    scratch: Scratch | None = None,
    each: Callable[..., Iterable[object]] = map,
) -> Array:
    """The rows of all the tracks, by frame and then in the tracks' order. `each` may be a thread pool's `map`."""
    slots = _slots(tracks, max_people)
    rows = (scratch or Scratch()).zeros(sum(int((own >= 0).sum()) for own in slots), row_type(body))

    def fill(job: tuple[BodyTrack, Array]) -> None:
        track, places = job
        rows[places[places >= 0]] = rows_in(track, body, cameras_at(track.frame))[places >= 0]
        unload_pages()

    pairs = zip(tracks, slots, strict=True)
    list(each(fill, [(track[at], own[at]) for track, own in pairs for at, _ in windows(len(own), _CHUNK_ROWS)]))
    return rows


def tracks_of(rows: Array, scratch: Scratch | None = None) -> list[BodyTrack]:
    """The inverse of `rows_of`."""
    return [
        BodyTrack.joined((_track(rows[own[at]]) for at, _ in windows(len(own), WINDOW_ROWS)), len(own), scratch)
        for own in by_track(rows["track_id"])
    ]


def rows_in(track: BodyTrack, body: BodyModel, cameras: Sequence[Camera]) -> Array:
    """One track's rows, each with its camera."""
    rows = np.zeros(len(track), row_type(body))
    rows["frame"] = track.frame
    rows["time_s"] = track.time_s
    rows["track_id"] = track.track_id
    rows["confidence"] = track.confidence
    rows["visibility"] = track.visibility[:, KEYPOINT_LANDMARKS]
    rows["pose"][:, : track.rotations.shape[1]] = matrix_to_rotvec(track.rotations)
    rows["betas"] = track.betas
    rows["transl"] = track.transl
    rows["lifted3d"] = track.lifted3d
    for name, values in track.parts.items():
        rows[name] = values
    derive_columns(rows, body, cameras)
    return rows


def derive_columns(rows: Array, body: BodyModel, cameras: Sequence[Camera]) -> None:
    """Fill in all that follows from `pose`, `betas` and `transl`. Each row has its camera."""
    rotations, betas, transl = posed(rows)
    rows["keypoints3d"] = keypoints = body.points(body.keypoints, rotations, betas, transl)
    rows["lifted3d"] += (keypoints - rows["lifted3d"])[:, KEYPOINT_HIPS].mean(1, keepdims=True)
    rest: dict[bytes, Array] = {}
    for n, camera in enumerate(cameras):
        if (shape := betas[n].tobytes()) not in rest:
            rest[shape] = body.rest_vertices(betas[n])
        rows["keypoints2d"][n] = camera.project(keypoints[n])
        rows["box"][n] = bounding_box(camera.project(body.skin(rest[shape], rotations[n], betas[n], transl[n])))


def _track(rows: Array) -> BodyTrack:
    visibility = np.zeros((len(rows), len(LANDMARKS)))
    visibility[:, KEYPOINT_LANDMARKS] = rows["visibility"]
    return BodyTrack(
        track_id=int(rows["track_id"][0]),
        frame=rows["frame"],
        time_s=rows["time_s"],
        **posed(rows)._asdict(),
        lifted3d=rows["lifted3d"],
        visibility=visibility,
        confidence=rows["confidence"],
        trust=rows["confidence"] ** 2,
        refined=np.zeros(rows["pose"].shape[:2]),
        parts={name: rows[name] for name in PART_COLUMNS},
    )


def _slots(tracks: Sequence[BodyTrack], max_people: float) -> list[Array]:
    """Where each track's rows go. If filling gaps has put too many people in a frame, the least sure get -1."""
    if not tracks:
        return []
    frames = np.concatenate([track.frame for track in tracks])
    order = np.lexsort((-np.concatenate([track.confidence for track in tracks]), frames))
    rank = np.arange(len(order)) - np.searchsorted(frames[order], frames[order])
    kept = np.sort(order[rank < max_people])
    slots = np.full(len(frames), -1)
    slots[kept[np.argsort(frames[kept], kind="stable")]] = np.arange(len(kept))
    return np.split(slots, np.cumsum([len(track) for track in tracks])[:-1])
