"""Frames in, pictures out; and results back in the pixels of the frames."""

import json
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...scene.arrays import Array, Image
from ...scene.camera import Camera
from ...scene.files import atomic_path
from ...scene.results.frames import FrameResult, Shot
from ...scene.results.motion import Motion
from ..settings import Settings
from ..sources.files import File, Frame, Source
from .bars import Window, has_black_edge, next_window

FADE_IN_S = 2.0
"""In a file that starts dark, the bars are looked for this far ahead, so that its first shot is not split."""

_KEPT = "windows.json"


class Framer:
    """It gives frames their true times, turns and flips them, and cuts off black bars, so that no later stage need."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self.cuts_bars = True
        self.capture_fps: float | None = settings.capture_fps or getattr(source, "capture_fps", None)
        self._source = source
        self._settings = settings
        self._windows: dict[tuple[int, int], Window] = {}
        self._uncut: dict[int, Image] = {}
        self._last_shots: tuple[Shot, Shot] | None = None

    def frames(self, keeps_uncut: bool = False) -> Generator[Frame]:
        """With `keeps_uncut`, each frame's result must be passed to `whole_result`."""
        window = None
        with closing(self._oriented()) as frames:
            for frame in frames:
                if self.capture_fps:
                    frame = frame.at(frame.number / self.capture_fps)
                if self.cuts_bars:
                    window = next_window(frame, window or self._first_window(frame))
                    self._windows[window.size_px] = window
                if window and window.has_bars:
                    if keeps_uncut:
                        self._uncut[frame.number] = frame.image
                    frame = frame.showing(np.ascontiguousarray(window.of(frame.image)))
                yield frame

    def window(self, size_px: tuple[int, int]) -> Window:
        """Where the pictures of this size came from."""
        return self._windows.get(size_px) or Window.whole(size_px)

    def whole_result(self, result: FrameResult) -> FrameResult:
        if (image := self._uncut.pop(result.index, None)) is None:
            return result
        shot, whole = self._last_shots or (None, None)
        if shot is None or whole is None or shot.camera is not result.camera:
            whole = replace(result.shot, camera=self._whole_camera(result.camera))
        elif shot is not result.shot:  # Recordings and viewers know a lens by its object.
            whole = replace(result.shot, camera=whole.camera)
        self._last_shots = result.shot, whole
        rows = result.rows.copy()
        self._shift(rows, result.camera)
        return replace(result, shot=whole, rows=rows, image=image)

    def whole_motion(self, motion: Motion) -> Motion:
        """Its rows are moved in place."""
        if not any(window.has_bars for window in self._windows.values()):
            return motion
        starts = np.searchsorted(motion.rows["frame"], np.searchsorted(motion.frame_shot, range(len(motion.shots) + 1)))
        for n, shot in enumerate(motion.shots):
            self._shift(motion.rows[starts[n] : starts[n + 1]], shot.camera)
        shots = [replace(shot, camera=self._whole_camera(shot.camera)) for shot in motion.shots]
        return replace(motion, cameras=replace(motion.cameras, shots=shots))

    def keep(self, folder: Path) -> None:
        """Save the windows beside a whole source's observations, which are in their pixels."""
        with atomic_path(folder / _KEPT) as partial:
            partial.write_text(json.dumps(list(self._windows.values())))

    def recall(self, folder: Path) -> None:
        """Get the windows of all frames: those that were kept, or else by decoding."""
        try:
            kept = [Window(*map(tuple, values)) for values in json.loads((folder / _KEPT).read_bytes())]
            self._windows = {window.size_px: window for window in kept}
        except (OSError, ValueError, TypeError):
            for _ in self.frames():
                pass

    def _oriented(self) -> Generator[Frame]:
        with closing(self._source.frames()) as frames:
            for frame in frames:
                yield frame.oriented(self._settings.rotate or 0, self._settings.mirror)

    def _first_window(self, first: Frame) -> Window:
        window = next_window(first, None)
        if window.has_bars or self._settings.causal or not isinstance(self._source, File):
            return window
        if has_black_edge(first.grey):
            with closing(self._oriented()) as frames:
                for frame in frames:
                    window = next_window(frame, None)
                    if window.has_bars or not has_black_edge(frame.grey) or frame.time_s > first.time_s + FADE_IN_S:
                        break
        return window

    def _whole_camera(self, camera: Camera) -> Camera:
        (left, top), _, frame_size_px = self.window(camera.size_px)
        return camera.cropped((-left, -top), frame_size_px)

    def _shift(self, rows: Array, camera: Camera) -> None:
        corner_px = self.window(camera.size_px).corner_px
        rows["keypoints2d"] += corner_px
        rows["box"] += corner_px * 2
