"""Solving a whole file at once: lens, bodies, sizes, floor."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from ...engines.models import Models
from ...scene.arrays import Array
from ...scene.results import Shot, row_type
from ...scene.rows import by_track, refresh
from ..ledger import Log, new_records
from ..settings import Settings
from ..threads import Stopwatch
from .bodies import Filling, TrackSolver
from .cameras import Shots
from .grounding import ground, heights_by_id, set_heights

MIN_TRACK_S = 0.25
"""A track that lasts less than this, in a shot that lasts longer, was a false alarm."""
MIN_CONFIDENCE = 0.6
"""So was one that is never clear."""
CHUNK_ROWS = 256


def solve_clip(
    observed: Log, seen: Shots, settings: Settings, models: Models, stopwatch: Stopwatch, scratch: Path | None = None
) -> tuple[Array, list[Shot]]:
    """Result rows, by frame and id, and the final shots. Many rows are kept in a nameless file in `scratch`."""
    (log, times_s, frame_shot) = observed
    body = models.engine.body
    stopwatch.call("lens", seen.settle_lenses, log)
    shots = seen.all[: frame_shot[-1] + 1]
    in_order = (track[np.argsort(log["frame"][track])] for track in by_track(np.array(log["track_id"])))
    tracks = [track for track in in_order if _is_real(track, observed)]
    slots = _slots([Filling.of(log["frame"][track], times_s) for track in tracks], settings.max_people)
    rows = new_records(sum(int((each >= 0).sum()) for each in slots), row_type(body), scratch)

    def solve(track: Array, places: Array) -> None:
        solver = TrackSolver(int(log["track_id"][track[0]]), models, seen, settings, stopwatch)
        for part in solver.offline(log, track, times_s):
            here = places[: len(part)]
            places = places[len(part) :]
            rows[here[here >= 0]] = part[here >= 0]

    def finish(start: int) -> None:
        part = rows[start : start + CHUNK_ROWS]
        stopwatch.call("mesh", refresh, part, body, [shots[n].camera for n in frame_shot[part["frame"]]])

    with ThreadPoolExecutor(models.parallel_calls, "livemesh-solve") as pool:
        list(pool.map(solve, tracks, slots))
        heights = heights_by_id(rows, settings.height_m)
        set_heights(rows, body, heights)

        row_shots = frame_shot[rows["frame"]]
        for _, group in groupby(range(len(shots)), lambda n: id(seen.takes[n])):
            members = list(group)
            take = seen.takes[members[0]]
            world = None
            first, stop = np.searchsorted(row_shots, (members[0], members[-1] + 1))
            if stop > first and not take.stillness.moved:
                with stopwatch.timing("floor"):
                    lines = take.up_information(shots[members[0]].camera)
                    world = ground(rows[first:stop], body, lines, frozenset(heights), plant=settings.smoothing > 0)
            for n in members:
                shots[n] = replace(shots[n], T_world_camera=world, camera_moves=take.stillness.moved)
        rows = settings.wanted(rows)
        list(pool.map(finish, range(0, len(rows), CHUNK_ROWS)))
    return rows, shots


def _is_real(track: Array, observed: Log) -> bool:
    log = observed.records
    first, stop = np.searchsorted(observed.frame_shot, log["shot"][track[0]] + np.arange(2))
    lasts = np.ptp(log["time_s"][track]) >= min(MIN_TRACK_S, np.ptp(observed.frame_time_s[first:stop]) / 2)
    return bool(lasts and not log["poster"][track[-1]] and log["confidence"][track].mean() >= MIN_CONFIDENCE)


def _slots(tracks: list[Filling], max_people: int) -> list[Array]:
    """Where each track's rows go. Where filling gaps puts too many people in a frame, filled rows get -1."""
    if not tracks:
        return []
    frames = np.concatenate([track.frames for track in tracks])
    gaps_s = np.concatenate([t.gap_s for t in tracks])
    order = np.lexsort((gaps_s, frames))
    kept = np.sort(order[np.arange(len(order)) - np.searchsorted(frames[order], frames[order]) < max_people])
    slots = np.full(len(frames), -1)
    slots[kept[np.argsort(frames[kept], kind="stable")]] = np.arange(len(kept))
    return np.split(slots, np.cumsum([len(track.frames) for track in tracks])[:-1])
