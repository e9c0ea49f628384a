"""What tells one person from another: where they are, how they stand and what they wear."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ...engines.open.view import in_picture
from ...engines.vision.bystanders import Figure
from ...engines.vision.landmarker import PIXEL, Sighting
from ...scene.arrays import Array
from ...scene.region import REGION_M, Pixels, Region
from ...scene.skeleton import LANDMARKS, indices
from ..frame import Frame
from .flow import Anchor

SAME_TRUNK_M = 0.14
SAME_JOINT_M = 0.08
SAME_JOINTS = 5
"""Two sightings are one body if their trunks are within `SAME_TRUNK_M`, or this many joints within `SAME_JOINT_M`."""

_PAIRS = indices(LANDMARKS, "shoulder", "elbow", "wrist", "hip", "knee", "ankle").reshape(-1, 2)
_SPINE = indices(LANDMARKS, "ear", "shoulder", "hip").reshape(3, 2)
_LIMBS = indices(LANDMARKS, "elbow", "wrist", "knee", "ankle")
_SAMPLES = 12

_MIN_LANDMARKS_IN_VIEW = 5
_OTHER_TRUNK_M = 1
"""Trunks that are this far apart are two people, whatever their joints do."""
_CHANGED_LEVELS = 10
_CHANGED_SHARE = 0.015
"""A portrait has changed when this share of its pixels has moved by more than `_CHANGED_LEVELS`."""
_MID_GREY = 128
_DARK_LEVELS = 10
"""This is added to a patch's mean before dividing by it, so that noise in the dark is not amplified."""


def _swatches() -> Array:
    """(parts x samples, 33) weights of landmarks that give points on the chest, the belly, the thighs and the shins."""
    weights = np.zeros((4, _SAMPLES, len(LANDMARKS)))
    parts = (
        ("shoulder", "hip", 0.1, 0.4),
        ("shoulder", "hip", 0.5, 0.8),
        ("hip", "knee", 0.2, 0.8),
        ("knee", "ankle", 0.1, 0.7),
    )
    for part, (top, bottom, first, last) in enumerate(parts):
        for n, down in enumerate(np.linspace(first, last, _SAMPLES)):
            right = (0.2, 0.5, 0.8)[n % 3] if top == "shoulder" else n % 2
            weights[part, n, indices(LANDMARKS, top, bottom)] = np.outer((1 - down, down), (1 - right, right)).ravel()
    return weights.reshape(-1, len(LANDMARKS))


_SWATCHES = _swatches()


class Appearance(NamedTuple):
    """The cues by which a sighting is associated with a track: position, pose and the colours of clothes."""

    sighting: Sighting
    spine_px: Array
    """(3, 2) the middles of the ears, the shoulders and the hips."""
    limbs: Array
    """(8, 2) the elbows, wrists, knees and ankles, from the middle of the shoulders, in rough metres."""
    colours: Array
    """(4, 3) the median RGB of the chest, belly, thighs and shins; NaN where they are out of the picture."""
    in_view: bool
    """Whether enough of the landmarks are in the picture."""
    distance_m: float
    """From the camera, for an adult seen through an ordinary lens."""
    anchor: Anchor | None = None
    """What optical flow can follow this person from: the network's latest sighting of them."""

    @classmethod
    def of(cls, sighting: Sighting, image: Pixels, anchor: Anchor | None = None) -> "Appearance":
        pixels = sighting.landmarks[:, PIXEL]
        size_px = np.array(image.shape[1::-1])
        points = _SWATCHES @ pixels
        x, y = points.clip(0, size_px - 1).astype(int).T
        colours = np.sort(image[y, x].reshape(-1, _SAMPLES, 3), 1)[:, _SAMPLES // 2].astype(float)
        colours[~in_picture(points, size_px).reshape(-1, _SAMPLES).all(1)] = np.nan
        return cls.dressed(sighting, image.shape[1::-1], colours, anchor)

    @classmethod
    def dressed(
        cls, sighting: Sighting, size_px: tuple[int, ...], colours: Array, anchor: Anchor | None
    ) -> "Appearance":
        """For someone whose `colours` are known already."""
        pixels = sighting.landmarks[:, PIXEL]
        spine_px = pixels[_SPINE].sum(1) / 2
        limbs = (pixels[_LIMBS] - spine_px[1]) * REGION_M / sighting.region.side_px
        in_view = bool(in_picture(pixels, np.array(size_px)).sum() >= _MIN_LANDMARKS_IN_VIEW)
        distance_m = max(size_px) * REGION_M / sighting.region.side_px
        return cls(sighting, spine_px, limbs, colours, in_view, distance_m, anchor)

    def shifted(self, shift_px: Array) -> "Appearance":
        landmarks = self.sighting.landmarks.copy()
        landmarks[:, PIXEL] += shift_px
        x_px, y_px, side_px, turn_rad = self.sighting.region
        region = Region(x_px + shift_px[0], y_px + shift_px[1], side_px, turn_rad)
        sighting = self.sighting._replace(landmarks=landmarks, region=region)
        return self._replace(sighting=sighting, spine_px=self.spine_px + shift_px)

    @property
    def side_px(self) -> float:
        return self.sighting.region.side_px

    @property
    def place_px(self) -> Array:
        """The middle of the trunk."""
        return np.asarray((self.spine_px[1] + self.spine_px[2]) / 2)

    @property
    def figure(self) -> Figure:
        return Figure(self.sighting.landmarks[:, PIXEL], self.side_px)

    def is_same_body(self, other: "Appearance") -> bool:
        """Whether the trunks coincide, or many joints do, as when two sightings share one pair of legs."""
        m_per_px = 2 * REGION_M / (self.side_px + other.side_px)
        apart_px = list(map(math.dist, self.spine_px.tolist(), other.spine_px.tolist()))
        is_close_up = math.isnan(self.colours[0, 0] + other.colours[0, 0])  # A trunk out of the picture is a guess.
        trunk_m = min(sorted(apart_px)[1], apart_px[0] if is_close_up else math.inf) * m_per_px
        if not SAME_TRUNK_M <= trunk_m < _OTHER_TRUNK_M:
            return trunk_m < SAME_TRUNK_M
        mine, theirs = (person.sighting.landmarks[_PAIRS, PIXEL] for person in (self, other))
        gaps_px = np.linalg.norm(mine - np.stack([theirs, theirs[:, ::-1]]), axis=-1)
        return bool((gaps_px * m_per_px < SAME_JOINT_M).sum((1, 2)).max() >= SAME_JOINTS)

    def overlaps(self, other: "Appearance") -> bool:
        mine = self.sighting.box_px
        theirs = other.sighting.box_px
        return bool((np.maximum(mine[:2], theirs[:2]) < np.minimum(mine[2:], theirs[2:])).all())


class Portrait:
    """A track's first picture, to tell a person from a poster: a living body never keeps every pixel."""

    SIZE_PX = 48

    def __init__(self, appearance: Appearance, frame: Frame) -> None:
        self._box = appearance.sighting.box_px.clip(0, frame.size_px * 2).astype(int)
        self._size_px = frame.size_px
        self._first = self._patch(frame.grey)

    def has_changed(self, frame: Frame) -> bool:
        return frame.size_px != self._size_px or bool(
            (abs(self._patch(frame.grey) - self._first) > _CHANGED_LEVELS).mean() > _CHANGED_SHARE
        )

    def _patch(self, grey: Array) -> Array:
        x0, y0, x1, y1 = self._box
        part = grey[y0:y1, x0:x1] if x1 > x0 and y1 > y0 else grey[:1, :1]
        patch = cv2.resize(part, (self.SIZE_PX,) * 2, interpolation=cv2.INTER_AREA).astype(float)
        return np.asarray(patch * _MID_GREY / (patch.mean() + _DARK_LEVELS))  # Free of the exposure.
