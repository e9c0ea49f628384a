"""Our own HumanFoV: the field of view from one whole picture."""

import math

import cv2
import numpy as np

from ...scene.arrays import Image
from .. import catalog
from ..backends.interface import Backend, Graph
from ..store import ModelStore

SIZE_PX = 256

_USUAL_LOG_FOCAL = 0.46
_SHRINKAGE = 0.71
"""Like any regressor the network pulls its answers towards the usual one: on unseen panoramas, to this logarithm of
the focal length over the short side, by this factor. That is undone here, because the estimate has its own prior."""

_MIN_VFOV_RAD = 0.05
_MAX_VFOV_RAD = 2.8


def letterbox(image: Image) -> Image:
    """HumanFoV's input: the picture with its long side at 256 pixels, in the middle of a white square."""
    aspect = image.shape[1] / image.shape[0]
    width, height = (SIZE_PX, int(SIZE_PX / aspect)) if aspect > 1 else (int(SIZE_PX * aspect), SIZE_PX)
    width = max(width, 1)
    height = max(height, 1)
    square = np.full((SIZE_PX, SIZE_PX, 3), 255, np.uint8)
    left = (SIZE_PX - width) // 2
    top = (SIZE_PX - height) // 2
    square[top : top + height, left : left + width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return square


class HumanFov:
    def __init__(self, backend: Backend, store: ModelStore) -> None:
        self._network = backend.load(Graph(store.weights(catalog.HUMANFOV), ("output",), (0, 1), is_seldom_run=True))

    def __call__(self, image: Image) -> float:
        """The vertical field of view in degrees, from the picture and its mirror image; NaN if it is out of range."""
        square = letterbox(image)
        vfov_rad = float(self._network(np.stack([square, square[:, ::-1]]))[0][:, 0].mean())
        if not _MIN_VFOV_RAD < vfov_rad < _MAX_VFOV_RAD:
            return math.nan
        half_height = image.shape[0] / min(image.shape[:2]) / 2
        log_focal = math.log(half_height / math.tan(vfov_rad / 2))
        unshrunk = _USUAL_LOG_FOCAL + (log_focal - _USUAL_LOG_FOCAL) / _SHRINKAGE
        return math.degrees(2 * math.atan(half_height / math.exp(unshrunk)))
