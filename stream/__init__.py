"""The Python API: a video, a picture or arrays in, people out."""

from collections.abc import Generator, Iterable
from os import PathLike
from pathlib import Path

from ..engines.models import Models
from ..engines.official.files import imported_bodies
from ..engines.store import ModelStore
from ..scene.arrays import Array, Image
from ..scene.camera import Camera
from ..scene.errors import LivemeshError
from ..scene.results.frames import FrameResult, Person
from ..scene.results.motion import Motion
from .frame_by_frame import MediaPipeMeshes, Tracker
from .session import Session
from .settings import Settings
from .solve.offline import with_heights
from .sources.arrays import Arrays
from .sources.files import open_source

__all__ = [
    "Camera",
    "FrameResult",
    "LivemeshError",
    "MediaPipeMeshes",
    "Models",
    "Motion",
    "Person",
    "Settings",
    "Tracker",
    "capture",
    "load",
    "track",
    "with_heights",
]

Input = str | PathLike[str] | Array | Iterable[Image]
"""A file; one (height, width, 3) RGB picture of uint8; or any number of those, which need `fps`."""


def track(
    source: Input, settings: Settings | None = None, models: Models | None = None, *, fps: float | None = None
) -> Generator[FrameResult]:
    """A result for every frame. Unless `settings.causal` is set, the first comes when the whole source has been read.

    Pass the same `models` to several calls to load the networks once.
    """
    return _session(source, settings, models, fps).frames()


def capture(
    source: Input, settings: Settings | None = None, models: Models | None = None, *, fps: float | None = None
) -> Motion:
    """The same results all together, to save or to use as arrays."""
    return _session(source, settings, models, fps).motion()


def load(path: str | PathLike[str], models_folder: Path | None = None) -> Motion:
    """A saved result: its folder, or its `motion.npz`. One made with SMPL needs the store that SMPL was imported to."""
    path = Path(path)
    return Motion.load(path / "motion.npz" if path.is_dir() else path, imported_bodies(ModelStore.at(models_folder)))


def _session(source: Input, settings: Settings | None, models: Models | None, fps: float | None) -> Session:
    opened = open_source(Path(source)) if isinstance(source, str | PathLike) else Arrays(source, fps)
    return Session(opened, settings or Settings(), models or Models())
