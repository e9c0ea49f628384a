"""Noticing a video that is stored sideways or upside down, with no tag to say so.

Someone who lies down or does a handstand looks much the same, and a room's lines alone fit any quarter turn. So all of
these must hold: people are nearly always straight along one turned axis with a hand below the head; they move
about on their legs; and the scene has upright edges along that axis, which end at a floor under their feet.
"""

import math
from collections.abc import Callable

import numpy as np

from ...engines.vision.landmarker import PIXEL, VISIBILITY
from ...engines.vision.lines import align, find_segments
from ...scene.arrays import Array, Image, unit
from ...scene.region import REGION_M
from ...scene.skeleton import LANDMARKS, indices
from ...trackers.camera.lens import prior_camera
from ...trackers.frame import turned
from ..observation import Sightings

MAX_SIGHTINGS = 2000
MIN_SIGHTINGS = 10
MIN_CONFIDENCE = 0.75
"""Less clear sightings may be clutter, at any angle."""
MAX_LEAN_RAD = math.radians(30)
MIN_STANDING = 0.6
"""The share of all sightings that must stand along the turned axis."""
MAX_UPRIGHT = 0.1
"""The share that may be upright as the video is stored; the landmark network errs that way."""
MIN_SHIFT_M = 0.25
"""How far someone's trunk must move in the picture, and their hands, which stay put if they are a prop."""
MIN_LEG_MOTION_M = 0.2
"""How far an ankle must move about their hips."""
MIN_UPRIGHT_EDGES = 1.0
"""The scene's upright edges above the feet, end to end, in units of the picture's short side."""
MAX_FLOOR_EDGES = 0.4
"""Their density below the feet, as a share of that above. Behind someone who lies, the foot of a wall runs on."""
MIN_FLOOR = 0.04
"""The share of the picture's height that must be below the feet."""

_SHOULDERS, _HIPS, _ANKLES, _WRISTS = indices(LANDMARKS, "shoulder", "hip", "ankle", "wrist").reshape(4, 2)
_SPREAD_QUANTILES = 0.05, 0.95
_EDGE_TOLERANCE_RAD = 0.04
_MAX_ROLL = 0.25
"""The sine of the angle by which the scene's upright may lean."""


def stored_turn_deg(sightings: Sightings, picture_of: Callable[[int], Image]) -> int:
    """How far clockwise the video needs turning; 0 if in any doubt. A frame's picture is asked for only at the last."""
    people = sightings[:: 1 + len(sightings) // MAX_SIGHTINGS]
    people = people[~people.is_poster & (people.confidence > MIN_CONFIDENCE)]
    if len(people) < MIN_SIGHTINGS:
        return 0
    pixels = people.landmarks[..., PIXEL]
    trunk = unit(pixels[:, _SHOULDERS].mean(1) - pixels[:, _HIPS].mean(1))
    if (-trunk[:, 1] > math.cos(MAX_LEAN_RAD)).mean() > MAX_UPRIGHT:
        return 0
    for turn_deg in (90, 180, 270):
        standing = people[_is_standing(people, turn_deg)]
        if len(standing) < MIN_STANDING * len(people):
            continue
        tracks = sorted((standing[standing.track_id == i] for i in np.unique(standing.track_id)), key=len, reverse=True)
        if not (main := next(filter(_moves_on_legs, tracks), None)):
            continue
        middle = standing[standing.frame == main.frame[len(main) // 2]]
        image = picture_of(int(middle.frame[0]))
        corners_px = _turned(np.array([(0, 0), image.shape[1::-1]]), turn_deg)
        if _shows_floor(turned(image, turn_deg), _turned(middle.landmarks[..., PIXEL], turn_deg) - corners_px.min(0)):
            return turn_deg
    return 0


def _turned(pixels: Array, clockwise_deg: int) -> Array:
    """About the origin."""
    for _ in range(clockwise_deg // 90):
        pixels = pixels[..., ::-1] * (-1, 1)
    return pixels


def _is_standing(people: Sightings, turn_deg: int) -> Array:
    """After the turn: the shoulders are over feet that are in view, and the hands are not held overhead."""
    landmarks = people.landmarks
    pixels = _turned(landmarks[..., PIXEL], turn_deg)
    shoulders, hips, ankles = (pixels[:, pair].mean(1) for pair in (_SHOULDERS, _HIPS, _ANKLES))
    is_straight = -unit(shoulders - ankles)[:, 1] > math.cos(MAX_LEAN_RAD)
    is_in_order = (shoulders[:, 1] < hips[:, 1]) & (hips[:, 1] < ankles[:, 1])
    has_hand_down = pixels[:, _WRISTS, 1].max(1) > pixels[:, 0, 1]
    return np.asarray(is_straight & is_in_order & has_hand_down & (landmarks[:, _ANKLES, VISIBILITY].max(1) > 0.5))


def _moves_on_legs(person: Sightings) -> bool:
    def spread_m(points_px: Array) -> float:
        low, high = np.quantile(points_px, _SPREAD_QUANTILES, axis=0)
        return float(np.linalg.norm(high - low, axis=-1).max() * REGION_M / np.median(person.region[:, 2]))

    pixels = person.landmarks[..., PIXEL]
    hips = pixels[:, _HIPS].mean(1, keepdims=True)
    shift_m = min(map(spread_m, (hips, pixels[:, _SHOULDERS].mean(1), pixels[:, _WRISTS].mean(1))))
    return (
        len(person) >= MIN_SIGHTINGS
        and shift_m > MIN_SHIFT_M
        and spread_m(pixels[:, _ANKLES] - hips) > MIN_LEG_MOTION_M
    )


def _shows_floor(image: Image, people_px: Array) -> bool:
    """Whether the picture has upright edges, and hardly any below the nearest feet."""
    height, width = image.shape[:2]
    feet_px = people_px[:, _ANKLES, 1].max()
    segments = find_segments(image, [np.concatenate([each.min(0), each.max(0)]) for each in people_px])
    if not len(segments) or not 0 < feet_px < (1 - MIN_FLOOR) * height:
        return False
    camera = prior_camera((width, height))
    up = align(segments, camera, np.ones(1)).up_camera[0]
    ends_px = segments[:, :4].reshape(-1, 2, 2)
    towards_up = unit(up[:2] - camera.rays(ends_px.mean(1))[:, :2] * up[2])
    is_upright = abs((towards_up * unit(ends_px[:, 1] - ends_px[:, 0])).sum(1)) > math.cos(_EDGE_TOLERANCE_RAD)
    rows_px = ends_px[is_upright, :, 1]
    above_px = np.ptp(rows_px.clip(max=feet_px), axis=1).sum()
    below_px = np.ptp(rows_px.clip(min=feet_px), axis=1).sum()
    is_clear = below_px / (height - feet_px) < MAX_FLOOR_EDGES * above_px / feet_px
    return bool(abs(up[0]) < _MAX_ROLL and above_px > MIN_UPRIGHT_EDGES * min(width, height) and is_clear)
