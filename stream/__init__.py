"""The Python API: a video, a picture or arrays in, people out."""

import warnings
from collections.abc import Generator, Iterable
from functools import partial
from os import PathLike
from pathlib import Path

import PIL.Image
from numpy.typing import ArrayLike

from ..engines.models import Models
from ..engines.official.files import imported_bodies
from ..engines.store import ModelStore
from ..scene.arrays import Array, Image
from ..scene.camera import Camera
from ..scene.errors import LivemeshError, LivemeshWarning
from ..scene.results.frames import FrameResult, Person
from ..scene.results.motion import Motion
from .frame_by_frame import MediaPipeMeshes, Tracker
from .observe.keypoints import KeypointObserver
from .session import Session
from .settings import Settings
from .solve.heights import with_heights
from .sources.arrays import Arrays
from .sources.files import open_source
from .sources.keypoints import Keypoints, Unseen

__all__ = [
    "Camera",
    "FrameResult",
    "LivemeshError",
    "LivemeshWarning",
    "MediaPipeMeshes",
    "Models",
    "Motion",
    "Person",
    "Settings",
    "Tracker",
    "capture",
    "lift",
    "load",
    "track",
    "with_heights",
]

Input = str | PathLike[str] | Array | PIL.Image.Image | Iterable[Image]
"""A file; a picture, Pillow's or (height, width, 3) RGB of uint8; or, with `fps`, any number or a folder of them."""


def track(
    source: Input, settings: Settings | None = None, models: Models | None = None, *, fps: float | None = None
) -> Generator[FrameResult]:
    """A result for every frame. Unless `settings.causal` is set, the first comes when the whole source has been read.

    Pass the same `models` to several calls to load the networks once.
    """
    session = _session(source, settings, models, fps)

    def results() -> Generator[FrameResult]:
        yield from session.frames()
        _warn(session)

    return results()


def capture(
    source: Input, settings: Settings | None = None, models: Models | None = None, *, fps: float | None = None
) -> Motion:
    """The same results all together, to save or to use as arrays."""
    session = _session(source, settings, models, fps)
    motion = session.motion()
    _warn(session)
    return motion


def lift(
    keypoints: ArrayLike,
    size_px: tuple[int, int],
    fps: float,
    settings: Settings | None = None,
    models: Models | None = None,
) -> Motion:
    """Bodies from any detector's 2D keypoints, with no pictures.

    `keypoints` is (frames, people, 17, 3): x and y in pixels and a score, in COCO's order, with NaN or 0 for a missing
    one. People may come in any order. `size_px` is the pictures' width and height.
    """
    found = Keypoints.of(keypoints)
    source = Unseen(len(found.people), size_px, fps)
    observer = partial(KeypointObserver, found)
    return Session(source, settings or Settings(), models or Models(engine="open"), observer).motion()


def load(path: str | PathLike[str], models_folder: Path | None = None) -> Motion:
    """A saved result: its folder, or its `motion.npz`. One made with SMPL needs the store that SMPL was imported to."""
    path = Path(path)
    return Motion.load(path / "motion.npz" if path.is_dir() else path, imported_bodies(ModelStore.at(models_folder)))


def _warn(session: Session) -> None:
    for notice in session.notices:
        warnings.warn(notice, LivemeshWarning, 3)


def _session(source: Input, settings: Settings | None, models: Models | None, fps: float | None) -> Session:
    opened = open_source(Path(source), fps=fps) if isinstance(source, str | PathLike) else Arrays(source, fps)
    return Session(opened, settings or Settings(), models or Models())
