"""Offline: the motion of a take's people in its world. Each is fitted a window at a time, which bounds the memory and
shares the work between cores. Those who then prove to be inside each other are fitted again."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from ...scene.arrays import Array
from ...scene.body_track import BodyTrack
from ...scene.rotations import nearest_rotation
from ...scene.storage import Scratch, Window, windows
from ...trackers.body.take.crowding import Trunk, distances_apart_m
from ...trackers.body.take.motion_fit import Ground, fit_motion
from ...trackers.body.take.motion_terms import RATE_HZ
from ...trackers.camera.floor import Floor
from ..threads import in_order
from .bodies import Solving

WINDOW_S = 8.0
MARGIN_S = 0.8


@dataclass(frozen=True)
class TakeFit:
    solving: Solving
    T_upright_camera: Array
    floor: Floor
    scales: Mapping[int, float]
    """By track id, how much larger each person is than in their first estimate."""
    pool: Executor
    scratch: Scratch

    def of(self, estimates: Sequence[BodyTrack]) -> list[BodyTrack]:
        """The fitted tracks, from first estimates of them."""
        tracks = self._fitted(estimates, {}, {})
        if len(tracks) > 1 and self.solving.settings.smoothing:
            distances_m = distances_apart_m({i: Trunk.of(track, self.solving.body) for i, track in tracks.items()})
            tracks |= self._fitted([each for each in estimates if each.track_id in distances_m], distances_m, tracks)
        return list(tracks.values())

    def _fitted(
        self, estimates: Sequence[BodyTrack], distances_m: Mapping[int, Array], earlier: Mapping[int, BodyTrack]
    ) -> dict[int, BodyTrack]:
        def piece(estimate: BodyTrack, window: Window) -> tuple[BodyTrack, slice]:
            own_m = distances_m[estimate.track_id][window.read] if distances_m else None
            if own_m is not None and np.isnan(own_m).all():
                return earlier[estimate.track_id][window.read], window.keep
            return self._fitted_window(estimate[window.read], own_m), window.keep

        jobs = ((each, window) for each in estimates for window in _windows(each))
        pieces = in_order(self.pool, piece, jobs, ahead=2 * self.solving.models.parallel_calls)
        return {each.track_id: BodyTrack.joined(_faded(pieces), len(each), self.scratch) for each in estimates}

    def _fitted_window(self, estimate: BodyTrack, distances_m: Array | None) -> BodyTrack:
        solving = self.solving
        T_floor_camera = self.T_upright_camera[estimate.frame]
        if footing := self.floor.footings.get(estimate.track_id):
            T_floor_camera[:, 1, 3] -= footing.level_m
        ground = Ground(T_floor_camera, bool(footing))
        with solving.stopwatch.timing("motion"):
            sized = estimate.rescaled(solving.body, self.scales[estimate.track_id])
            track = fit_motion(sized, solving.body, ground, solving.settings.smoothing, distances_m)
            solving.engine.keep_limits(track.rotations)
        return track


def _windows(track: BodyTrack) -> Iterable[Window]:
    rate_hz = max(1 / max(np.median(np.diff(track.time_s, prepend=0)), 1e-3), RATE_HZ)
    count = math.ceil(len(track) / rate_hz / WINDOW_S)
    return windows(len(track), math.ceil(len(track) / count), math.ceil(MARGIN_S * rate_hz))


def _faded(pieces: Iterator[tuple[BodyTrack, slice]]) -> Iterator[BodyTrack]:
    """What is kept of each of a track's windows. Two windows may plant one foot in different places, so each fades in
    from the margin of the last."""
    margin = None
    for piece, keep in pieces:
        kept = piece[keep]
        if margin and (count := min(len(margin), len(kept))):
            share = np.sin(np.linspace(0, np.pi / 2, count + 2)[1:-1]) ** 2
            rotations = kept.rotations.astype(float)
            transl = kept.transl.astype(float)
            for values, last in (rotations, margin.rotations), (transl, margin.transl):
                values[:count] = (values[:count].T * share + last[:count].T * (1 - share)).T
            rotations[:count] = nearest_rotation(rotations[:count])
            kept = replace(kept, rotations=rotations, transl=transl)
        margin = piece[keep.stop :]
        yield kept
