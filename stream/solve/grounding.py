"""Giving people their size, and standing them on the floor."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.errors import LivemeshError
from ...scene.motion import Motion
from ...scene.results import Shot
from ...scene.rows import by_track, height_m, refresh, rescale
from ...trackers.body.contacts import plant_feet
from ...trackers.camera.floor import feet_seen, find_floor
from ..settings import Heights, check_heights
from .cameras import Take

WINDOW_ROWS = 3000
MARGIN_ROWS = 500
FLOOR_SAMPLE_S = 0.2
FLOOR_UPDATES = (3, 6, 12, 25, 50, 100)
"""Frame by frame, the floor is estimated when there are this many samples of feet, and is then fixed."""


def heights_by_id(rows: Array, heights: Heights) -> Mapping[int, float]:
    """One height is that of the most prominent person, and of whoever is most prominent while they are away."""
    if isinstance(heights, Mapping):
        return heights
    chosen: dict[int, Array] = {}
    for track in sorted(by_track(rows["track_id"]), key=lambda track: -(1 / rows["transl"][track, 2]).sum()):
        if heights is not None and not any(np.isin(rows["frame"][track], frames).any() for frames in chosen.values()):
            chosen[int(rows["track_id"][track[0]])] = rows["frame"][track]
    return dict.fromkeys(chosen, heights or 0.0)


def set_heights(rows: Array, body: BodyModel, heights: Mapping[int, float]) -> None:
    for track in by_track(rows["track_id"]):
        if wanted_m := heights.get(rows["track_id"][track[0]]):
            _in_windows(
                rows, track, partial(rescale, body=body, scale=wanted_m / height_m(body, rows["betas"][track[-1]]))
            )


def ground(rows: Array, body: BodyModel, up_information: Array, fixed_ids: frozenset[int], plant: bool) -> Array | None:
    """Find one take's floor, size and stand its people on it, and return `T_world_camera`. `refresh` must follow."""
    floor = find_floor(rows, body, up_information, fixed_ids)
    if floor is None:
        return None
    for track in by_track(rows["track_id"]):
        if footing := floor.footings.get(rows["track_id"][track[0]]):
            _in_windows(rows, track, partial(rescale, body=body, scale=footing.scale))
            if plant:
                _in_windows(
                    rows, track, partial(plant_feet, body=body, up=floor.up_camera, camera_height_m=footing.drop_m)
                )
    return floor.T_world_camera


def _in_windows(rows: Array, track: Array, change: Callable[[Array], None]) -> None:
    """Change a track's rows in place, in bounded memory. Each window sees a margin of its neighbours as they were."""
    earlier = rows[:0]
    for start in range(0, len(track), WINDOW_ROWS):
        own = track[start : start + WINDOW_ROWS]
        part = np.concatenate([earlier, rows[track[start : start + WINDOW_ROWS + MARGIN_ROWS]]])
        lead = len(earlier)
        earlier = rows[own[-MARGIN_ROWS:]]
        change(part)
        rows[own] = part[lead : lead + len(own)]


def with_heights(motion: Motion, heights: Heights) -> Motion:
    """The same results with people's true heights, and the floor and the others' sizes to match."""
    check_heights(heights)
    rows = motion.rows.copy()
    shots = list(motion.shots)
    by_id = heights_by_id(motion.rows, heights)
    if unknown := by_id.keys() - set(rows["track_id"].tolist()):
        raise LivemeshError(f"there is no person {min(unknown)} in the results")
    set_heights(rows, motion.body, by_id)
    row_shots = motion.frame_shot[rows["frame"]]
    worlds = {shot.T_world_camera.tobytes(): shot.T_world_camera for shot in shots if shot.T_world_camera is not None}
    for world in worlds.values():
        members = [n for n, shot in enumerate(motion.shots) if np.array_equal(shot.T_upright_camera, world)]
        part = rows[inside := np.isin(row_shots, members)]
        level = np.eye(3) - np.outer(world[1, :3], world[1, :3])
        T_world_camera = ground(part, motion.body, 1e9 * level, frozenset(by_id), plant=True)
        rows[inside] = part
        for n in members:
            shots[n] = replace(shots[n], T_world_camera=T_world_camera)
    refresh(rows, motion.body, [shots[n].camera for n in row_shots])
    return replace(motion, rows=rows, shots=shots)


class RunningFloor:
    """One take's floor, frame by frame. It shows where the floor is, but does not move anyone."""

    def __init__(self, take: Take, body: BodyModel) -> None:
        self.take = take
        self._body = body
        self._samples: list[Array] = []
        self._sampled_s = -np.inf
        self._shot: Shot | None = None
        self._placed: Shot | None = None

    def placed(self, shot: Shot, rows: Array, time_s: float, camera_moves: bool) -> Shot:
        """The shot, with the floor if it is known by now."""
        if self._placed is None or shot is not self._shot:
            self._shot = shot
            self._placed = shot
            self._samples = []
        if camera_moves:
            if not self._placed.camera_moves:
                self._placed = replace(shot, camera_moves=True)
        elif len(self._samples) < FLOOR_UPDATES[-1] and abs(time_s - self._sampled_s) >= FLOOR_SAMPLE_S:
            self._sample(shot, rows, time_s)
        return self._placed

    def _sample(self, shot: Shot, rows: Array, time_s: float) -> None:
        if feet_seen(rows).any():
            self._samples.append(rows)
            self._sampled_s = time_s
            if len(self._samples) in FLOOR_UPDATES:
                floor = find_floor(
                    np.concatenate(self._samples), self._body, self.take.up_information(shot.camera), frozenset()
                )
                self._placed = replace(shot, T_world_camera=floor.T_world_camera if floor else None)
