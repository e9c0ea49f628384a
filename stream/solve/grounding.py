"""Giving people their size, and standing them on the floor."""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import BodyTrack
from ...scene.results.rows import height_m
from ...trackers.body.contacts import plant_feet
from ...trackers.camera.floor import find_floor
from ..settings import Heights


def heights_by_id(by_prominence: Sequence[BodyTrack], heights: Heights) -> Mapping[int, float]:
    """One height is that of the first person, and of whoever is first while they are away."""
    if heights is None or isinstance(heights, Mapping):
        return heights or {}
    chosen: list[BodyTrack] = []
    for track in by_prominence:
        if not any(np.isin(track.frame, other.frame).any() for other in chosen):
            chosen.append(track)
    return {track.track_id: heights for track in chosen}


def sized(track: BodyTrack, body: BodyModel, heights: Mapping[int, float]) -> BodyTrack:
    if (wanted_m := heights.get(track.track_id)) is None:
        return track
    return track.rescaled(body, wanted_m / height_m(body, track.betas[-1]))


def ground(
    tracks: Sequence[BodyTrack],
    body: BodyModel,
    up_information: Array,
    sized_ids: Container[int],
    plants_feet: bool,
    scratch: Path | None = None,
) -> tuple[list[BodyTrack], Array | None]:
    """One take's people, sized by its floor and stood on it, and `T_world_camera`."""
    floor = find_floor(tracks, body, up_information, sized_ids)
    if floor is None:
        return list(tracks), None
    grounded = []
    for track in tracks:
        if footing := floor.footings.get(track.track_id):
            track = track.rescaled(body, footing.scale)
            if plants_feet:
                plant = partial(plant_feet, body=body, up=floor.up_camera, camera_height_m=footing.drop_m)
                track = track.in_windows(plant, scratch)
        grounded.append(track)
    return grounded, floor.T_world_camera
