"""Pictures that a program already holds: all at once, or one at a time."""

import math
import warnings
from collections.abc import Generator, Iterable

import numpy as np
import PIL.Image

from ...scene.arrays import Array, Image
from ...scene.errors import LivemeshError, LivemeshWarning
from ...trackers.people.association import MAX_GAP_S
from .files import Frame
from .pictures import picture_rgb


class Arrays:
    """A source of one picture, or of any number at a constant rate."""

    name = "arrays"
    damage = ""
    live = False

    def __init__(self, images: Array | PIL.Image.Image | Iterable[Image], fps: float | None) -> None:
        if isinstance(images, PIL.Image.Image):
            images = picture_rgb(images)
        if not isinstance(images, Iterable) or isinstance(images, bytes | bytearray):
            raise LivemeshError(f"a source must be a path, a picture or frames, not {type(images).__name__}")
        is_picture = isinstance(images, np.ndarray) and images.ndim < 4
        if not is_picture and (fps is None or not 0 < fps < math.inf):
            raise LivemeshError("frames need their rate: give fps, above 0")
        self._images = [np.asarray(images)] if is_picture else images
        self._fps = fps or 1.0
        self.frame_count: int | None = 1 if is_picture else None

    def frames(self) -> Generator[Frame]:
        number = -1
        for number, image in enumerate(self._images):
            yield Frame(number, number / self._fps, own_image(image))
        if number < 0:
            raise LivemeshError("there are no frames")


class Pushed:
    """A live source that has a frame only when it has just been given one."""

    name = "arrays"
    damage = ""
    live = True

    def __init__(self) -> None:
        self.frame_count: int | None = None
        self._frame: Frame | None = None

    def push(self, image: Image, time_s: float) -> Frame:
        if not (self._frame.time_s if self._frame else -math.inf) < time_s < math.inf:
            raise LivemeshError(f"each frame's time must be later than the last, and {time_s} is not")
        if self._frame and self._frame.number == 0 and (step := time_s - self._frame.time_s) > MAX_GAP_S:
            advice = "too far to follow anyone; `time_s` is in seconds, not milliseconds"
            warnings.warn(f"the first frames are {step:g} seconds apart, {advice}", LivemeshWarning, 3)
        self._frame = Frame(self._frame.number + 1 if self._frame else 0, float(time_s), own_image(image))
        return self._frame

    def frames(self) -> Generator[Frame]:
        while self._frame:
            yield self._frame


def own_image(image: Image | PIL.Image.Image) -> Image:
    """A copy, since frames are held for a while and the caller may fill theirs again."""
    image = picture_rgb(image) if isinstance(image, PIL.Image.Image) else np.array(image, order="C")
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise LivemeshError(f"a picture must be (height, width, 3) RGB of uint8, not {image.shape} of {image.dtype}")
    return image
