"""The lens that the user or the file has stated, if either has."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..scene.camera import Camera
from ..scene.errors import LivemeshError
from ..scene.results.frames import Shot
from ..trackers.camera.lens import calibrated, vfov_sd_deg
from ..trackers.camera.shots import KnownLens
from .framing.bars import Window
from .settings import Settings
from .sources.files import Source


def known_lens(source: Source, settings: Settings, window_of: Callable[[tuple[int, int]], Window]) -> KnownLens:
    """A calibration file is read now, so that a bad one is refused before any work is done."""
    calibration = None
    if settings.intrinsics is not None:
        from .sources.calibration import read_calibration

        calibration = read_calibration(Path(settings.intrinsics), Path(source.name).stem)

    def shot(size_px: tuple[int, int]) -> Shot | None:
        window = window_of(size_px)
        if settings.fov_deg is not None:
            camera = Camera.from_vfov(settings.fov_deg, window.frame_size_px)
            return Shot(camera.cropped(window.corner_px, size_px), "fov")
        if calibration is not None:
            return Shot(_fitted(calibration, window, settings.rotate or 0), "intrinsics")
        if stated := getattr(source, "stated_lens", None):
            camera = Camera.from_focal(stated.focal_per_long_side * max(size_px), size_px)
            return Shot(camera, "metadata", vfov_sd_deg(camera, stated.sd))
        return None

    return shot


def _fitted(calibration: Camera, window: Window, rotate_deg: int) -> Camera:
    """A calibration is of the frames as they are stored if it fits them, and else of them turned or without bars."""

    def of_size(size_px: tuple[int, int], turn_deg: int) -> Camera:
        camera = calibrated(calibration, size_px[::-1] if turn_deg % 180 else size_px)
        return replace(camera, distortion_model=calibration.distortion_model).turned(turn_deg)

    for turn_deg in (rotate_deg, 0):
        with suppress(LivemeshError):
            return of_size(window.frame_size_px, turn_deg).cropped(window.corner_px, window.size_px)
    with suppress(LivemeshError):
        return of_size(window.size_px, rotate_deg)
    return of_size(window.size_px, 0)
