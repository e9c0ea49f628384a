"""The lens that the user or the file has stated, if either has."""

from pathlib import Path

from ..scene.camera import Camera
from ..scene.results.frames import Shot
from ..trackers.camera.lens import calibrated, vfov_sd_deg
from ..trackers.camera.shots import KnownLens
from .settings import Settings
from .sources.files import Source


def known_lens(source: Source, settings: Settings) -> KnownLens:
    """A calibration file is read now, so that a bad one is refused before any work is done."""
    calibration = None
    if settings.intrinsics is not None:
        from .sources.calibration import read_calibration

        calibration = read_calibration(Path(settings.intrinsics), Path(source.name).stem)

    def shot(size_px: tuple[int, int]) -> Shot | None:
        if settings.fov_deg is not None:
            return Shot(Camera.from_vfov(settings.fov_deg, size_px), "fov")
        if calibration is not None:
            return Shot(calibrated(calibration, size_px), "intrinsics")
        if stated := getattr(source, "stated_lens", None):
            camera = Camera.from_focal(stated.focal_per_long_side * max(size_px), size_px)
            return Shot(camera, "metadata", vfov_sd_deg(camera, stated.sd))
        return None

    return shot
