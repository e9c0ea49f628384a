"""One picture of a source, in the forms that the trackers read."""

import copy
from typing import Self

import cv2
import numpy as np

from ..scene.arrays import Array, Image
from ..scene.region import Pixels

SAMPLES_PX = 96

_CLOCKWISE = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class Frame:
    """Tracking reads `pixels`, `grey` and `samples`, which a video gives for much less than the whole `image`. Any
    thread may ask for any of them."""

    def __init__(self, number: int, time_s: float, image: Image) -> None:
        self.number = number
        """In decoding order, from 0."""
        self.time_s = time_s
        self.size_px: tuple[int, int] = image.shape[1], image.shape[0]
        self._image = image
        self._grey: Array | None = None
        self._samples: Image | None = None

    @property
    def image(self) -> Image:
        return self._image

    @property
    def pixels(self) -> Pixels:
        return self.image

    @property
    def grey(self) -> Array:
        """(height, width) levels, in which black may be as high as 16 and white as low as 235."""
        if self._grey is None:
            self._grey = cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY)
        return self._grey

    @property
    def held_bytes(self) -> int:
        """The memory that it takes once it has been tracked."""
        return self._image.nbytes * 4 // 3

    def samples(self) -> Image:
        """The colours at a grid of `SAMPLES_PX` by as many points. It may be turned, but alike in all of a source."""
        if self._samples is None:
            self._samples = self._sampled()
        return self._samples

    def _sampled(self) -> Image:
        return np.asarray(cv2.resize(self.image, (SAMPLES_PX,) * 2, interpolation=cv2.INTER_NEAREST))

    def at(self, time_s: float) -> Self:
        frame = copy.copy(self)
        frame.time_s = time_s
        return frame

    def showing(self, image: Image) -> "Frame":
        return Frame(self.number, self.time_s, image)

    def oriented(self, rotate_deg: int, mirror: bool) -> "Frame":
        """Turned clockwise, and then flipped left to right."""
        if not (rotate_deg or mirror):
            return self
        image = turned(self.image, rotate_deg)
        return self.showing(np.asarray(cv2.flip(image, 1)) if mirror else image)


def turned(image: Array, clockwise_deg: int) -> Array:
    return np.asarray(cv2.rotate(image, _CLOCKWISE[clockwise_deg])) if clockwise_deg else image
