"""Following one hand of one person. The body says which hand it is and about where; the last frame says exactly."""

import math

import numpy as np

from ...engines.open.view import in_picture
from ...engines.vision.hand_landmarker import WRIST, Hand, HandLandmarker
from ...engines.vision.landmarker import PIXEL, VISIBILITY, Sighting
from ...scene.arrays import Array, Image
from ...scene.region import Region
from ...scene.skeleton import LANDMARKS, indices

MIN_SCORE = 0.6
MIN_SIDE_PX = 56
"""The least side of a hand's region. A smaller hand is not looked at."""
MIN_VISIBILITY = 0.3
HAND_SHARE = 0.13
"""A hand's region, as a share of the body's."""
MAX_STRAY = 0.45
"""How far a hand's wrist may be from the body's, as a share of the hand's region."""
RETRY_S = 0.09
"""How long to wait before looking again for a hand that was not found."""

_ARMS = indices(LANDMARKS, "wrist", "index", "pinky").reshape(3, 2).T

_SIDE_OVER_PALM = 4.5
"""A first region's side, over the distance from the wrist to the knuckles."""
_SECOND_PASS_SCORE = 0.2
"""A first, rough region must score this for the network to be run again on a better one."""


class HandTrack:
    def __init__(self, side: int) -> None:
        """`side` is 0 for the left hand and 1 for the right."""
        self._side = side
        self._tried_s = -math.inf
        self._last: tuple[Region, Array] | None = None

    def is_due(self, body: Sighting, size_px: tuple[int, int], time_s: float) -> bool:
        """Whether it is worth running the network on this frame. If not, the hand is unseen."""
        points = body.landmarks[_ARMS[self._side]]
        visible = points[:, VISIBILITY].max() > MIN_VISIBILITY and in_picture(points[:, PIXEL], np.array(size_px)).any()
        if not visible or HAND_SHARE * body.region.side_px < MIN_SIDE_PX:
            self._last = None
            return False
        return self._last is not None or abs(time_s - self._tried_s) >= RETRY_S

    def look(self, network: HandLandmarker, image: Image, body: Sighting, time_s: float) -> Hand | None:
        """The hand in this frame, sought where it last was and then where the body points; None if not found."""
        wrist, index, pinky = body.landmarks[_ARMS[self._side], PIXEL]
        last = self._last
        self._last = None
        self._tried_s = time_s
        hand = None
        if last:
            region, last_wrist = last
            x, y = region[:2] + (wrist - last_wrist)  # It moves as the body's wrist has.
            hand = self._mine(network(image, region._replace(x_px=x, y_px=y)), body)
        if hand is None:
            knuckles = (2 * index + pinky) / 3
            side_px = max(_SIDE_OVER_PALM * math.dist(wrist, knuckles), HAND_SHARE * body.region.side_px)
            rough = Region(knuckles[0], knuckles[1], side_px, Region.around_body(wrist, knuckles).turn_rad)
            if (first := network(image, rough)).score > _SECOND_PASS_SCORE:
                hand = self._mine(network(image, first.region), body)
        if hand is not None:
            self._last = hand.region, wrist
        return hand

    def _mine(self, hand: Hand, body: Sighting) -> Hand | None:
        """`hand`, unless it is weak, far from its wrist or the other hand. Where hands cross, handedness decides."""
        strays = [math.dist(hand.landmarks[WRIST, :2], wrist) for wrist in body.landmarks[_ARMS[:, 0], PIXEL]]
        reach_px = MAX_STRAY * max(hand.region.side_px, HAND_SHARE * body.region.side_px)
        other_side = abs(hand.leftness - (1 - self._side)) > 0.5
        if (
            hand.score < MIN_SCORE
            or strays[self._side] > reach_px
            or (other_side and strays[1 - self._side] < reach_px)
        ):
            return None
        return hand
