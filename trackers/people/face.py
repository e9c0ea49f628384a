"""Following one person's face. The body says about where it is; the last frame says exactly."""

import math

import numpy as np

from ...engines.vision.face_landmarker import MIN_SCORE, FaceLandmarker, FaceMesh
from ...engines.vision.landmarker import PIXEL, Sighting
from ...scene.arrays import Array, Image
from ...scene.region import Region
from ...scene.skeleton import LANDMARKS, indices

MIN_SIDE_PX = 64
"""The least side of a face's region, which is about a head and a half. A smaller face is not looked at."""
MAX_STRAY = 0.3
"""How far a face may be from the body's nose, as a share of its region."""
RETRY_S = 0.09
"""How long to wait before looking again for a face that was not found."""

_NOSE = LANDMARKS.index("nose")
_FEATURES = indices(LANDMARKS, "eye", "mouth", "ear").reshape(3, 2)
_SIDE_OVER_EYES_TO_MOUTH = 3.9
_SIDE_OVER_EARS = 1.8


class FaceTrack:
    def __init__(self) -> None:
        self._tried_s = -math.inf
        self._last: tuple[Region, Array] | None = None

    def is_due(self, body: Sighting, time_s: float) -> bool:
        """Whether it is worth running the networks on this frame. If not, the face is unseen."""
        if self._last is not None:
            return True
        return abs(time_s - self._tried_s) >= RETRY_S and _rough_region(body).side_px >= MIN_SIDE_PX

    def look(self, network: FaceLandmarker, image: Image, body: Sighting, time_s: float) -> FaceMesh | None:
        """The face in this frame, sought where it last was and then where the body has it; None if not found."""
        nose = body.landmarks[_NOSE, PIXEL]
        last = self._last
        self._last = None
        self._tried_s = time_s
        face = None
        if last:
            region, last_nose = last
            x, y = region[:2] + (nose - last_nose)
            face = _if_own(network(image, region._replace(x_px=x, y_px=y)), nose)
        if face is None and (first := _if_own(network(image, _rough_region(body)), nose)):
            face = _if_own(network(image, first.region), nose)
        if face is not None:
            self._last = face.region, nose
        return face


def _rough_region(body: Sighting) -> Region:
    eyes, mouth, ears = body.landmarks[_FEATURES, PIXEL]
    upright = Region.around_body(mouth.mean(0), eyes.mean(0))
    x, y = np.mean([eyes, mouth], (0, 1))
    side_px = max(_SIDE_OVER_EYES_TO_MOUTH * math.dist(eyes.mean(0), mouth.mean(0)), _SIDE_OVER_EARS * math.dist(*ears))
    return Region(x, y, side_px, upright.turn_rad)


def _if_own(face: FaceMesh, nose_px: Array) -> FaceMesh | None:
    """`face`, unless it is weak, too small, or far enough from the body's nose to be someone else's."""
    region = face.region
    is_near = math.dist(region[:2], nose_px) < MAX_STRAY * region.side_px
    return face if face.score >= MIN_SCORE and region.side_px >= MIN_SIDE_PX and is_near else None
