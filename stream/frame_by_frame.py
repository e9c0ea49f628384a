"""The Python API for a program with a loop of its own."""

from functools import partial
from typing import Any, Self

from ..engines.models import Models
from ..scene.arrays import Array, Image
from ..scene.errors import LivemeshError
from ..scene.results.frames import FrameResult
from .observe.mediapipe import MediaPipeObserver, read_landmarks
from .observe.tracking import TrackingObserver
from .session import MakeObserver, Session
from .settings import Settings
from .sources.arrays import Pushed


class _FrameByFrame:
    """Close it, or use it in a `with`, to free its threads."""

    def __init__(self, settings: Settings | None, models: Models | None, observer: MakeObserver) -> None:
        self._source = Pushed()
        self._models = models or Models()
        self._results = Session(self._source, settings or Settings(), self._models, observer).frames()

    def close(self) -> None:
        self._results.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next_result(self) -> FrameResult:
        self._models.check_process()
        if (result := next(self._results, None)) is None:
            raise LivemeshError("this tracker is closed")
        return result


class Tracker(_FrameByFrame):
    """Finds and follows the people in pictures that are given one at a time."""

    def __init__(self, settings: Settings | None = None, models: Models | None = None) -> None:
        super().__init__(settings, models, TrackingObserver)

    def update(self, image: Image, time_s: float) -> FrameResult:
        """The people in this picture, going by it and those before."""
        self._source.push(image, time_s)
        return self._next_result()


class MediaPipeMeshes(_FrameByFrame):
    """The lens, lifter, fitter, smoother and floor of a live source, fed with MediaPipe's own landmarks."""

    def __init__(self, settings: Settings | None = None, models: Models | None = None) -> None:
        if settings and settings.hands:
            raise LivemeshError("MediaPipe's pose results have no fingers, so hands cannot be tracked from them")
        if settings and settings.rotate:
            raise LivemeshError("turn the pictures before MediaPipe sees them; its landmarks cannot be turned here")
        self._landmarks: list[Array] = []
        super().__init__(settings, models, partial(MediaPipeObserver, lambda: self._landmarks))

    def update(self, pose_result: Any, image: Image, time_s: float) -> FrameResult:
        """`pose_result` is what `solutions.pose.Pose` or the Tasks API's `PoseLandmarker` gave for this RGB picture."""
        self._landmarks = read_landmarks(pose_result, self._source.push(image, time_s).size_px)
        return self._next_result()
