"""The terms that tie a body's moments together in the world.

Each is a residual over its standard deviation, as if there were 30 moments a second. Their constants were chosen on
rendered clips. Positions are those of `tied_points`, with Y up and the floor at 0.
"""

from functools import cache

import numpy as np

from ....engines.fitting.fitter import Priors
from ....engines.fitting.sequence import Quadratic, acceleration_stencil, applied, velocity_stencil
from ....engines.open.engine import PRIORS
from ....scene.arrays import Array, unit
from ....scene.body import BodyModel, PointSet
from ....scene.body_track import Bodies, BodyTrack
from ....scene.rotations import matrix_to_rotvec
from ....scene.skeleton import BODY_JOINTS, CONTACTS, LANDMARKS, indices
from ..series import median_nearby, runs
from ..supports import MASS_SHARES, POINTS, RADII_M, SUPPORTS, points_regressor
from .contacts import DEPTH_SD, GRAVITY_M_S2, HEIGHT_SD_M, Contacts

RATE_HZ = 30
LONGEST_STEP_S = 0.2

LIMB_M_S2 = 5.0
TRUNK_M_S2 = 2.5
TURN_RAD_S2 = 35.0
"""How fast points and joints usually accelerate."""
OUTLIER_SIGMAS = 3.0
"""Greater accelerations cost less and less, so that peaks and landings stay sharp where the picture shows them."""
SURE_CHANCE = 0.35, 0.8
HELD_M_S = 0.007
SHUFFLING_M_S = 0.06
SHUFFLING_AWAY_M_S = 0.02
ON_FLOOR_M = 0.01
LOWEST_PART_M = 0.05
"""The body's lowest part is near the floor even when no contact is clear, which fixes a distant walker's depth."""
UNDER_FLOOR_M = 0.004
FLIGHT_M_S2 = 0.7
IMPACT_WEIGHT = 0.1
"""What is left of smoothness at a take-off or a landing."""
HANDS_APART_M = 0.2
HANDS_TRAVEL_M = 0.5
HANDS_M_S = 0.015
"""Hands that stay this close in the picture, while they go this far about the body, keep their distance in depth."""
HANDS_GLITCH_S = 0.3
SIDE_ON = 0.75
GRIP_M = 0.04, 0.007
"""Side on, hands that are apart cover each other. But if the cosine between the shoulders and the line of sight is
ever under the first, they really are together: within this depth of each other, with this deviation."""
GRIP_ACROSS_M = 0.12, 0.02
"""Likewise across the picture, where a hand that is hidden for a moment would stray."""
SPEED_LIMIT = 1.3, 0.7
USUAL_SPEED_SPAN_S = 2.0
OVER_LIMIT_M_S = 0.012
"""Someone who is doubtful does not come or go at more than that factor on their usual speed, plus that many m/s."""
APART_M = 0.003
TRUNK_RADIUS_M = 0.12
IN_TRUNK_M = 0.005
"""No hand or elbow is nearer than the first to the line from the seat to the back."""
TOE_BEND_RAD = 0.4

_SEAT, _BACK = indices(POINTS, "seat", "back")
_CENTRE_OF_MASS = len(POINTS)
_HAND_TO_HAND = _CENTRE_OF_MASS + 1
_FROM_TRUNK = _HAND_TO_HAND + 1
_UP = np.array([0.0, 1, 0])
_IS_TRUNK = np.isin(np.arange(len(POINTS)), indices(POINTS, "seat", "back", "head", "shoulder", "hip"))
_HANDS = indices(POINTS, "hand")
_SHOULDERS = indices(POINTS, "shoulder")
_CONTACT_LANDMARKS = indices(LANDMARKS, "ankle", "ankle", "knee", "wrist", "elbow", "left_hip", "left_shoulder")
_TOES = indices(BODY_JOINTS, "foot")


@cache
def tied_points(body: BodyModel) -> PointSet:
    """`POINTS`, the centre of mass, the right hand from the left, and the hands and elbows from the trunk's middle."""
    points = points_regressor(body)
    from_trunk = points[indices(POINTS, "hand", "elbow")] - (points[_SEAT] + points[_BACK]) / 2
    return body.point_set(np.vstack([points, MASS_SHARES @ points, np.diff(points[_HANDS], axis=0), from_trunk]))


@cache
def motion_priors() -> Priors:
    turn_weights = PRIORS.turn_weights.copy()
    turn_weights[_TOES, 0] = 1 / TOE_BEND_RAD
    return PRIORS._replace(turn_weights=turn_weights)


def parts_in_picture(track: BodyTrack) -> Array:
    """(n, contacts). A part that is hidden may still rest on something, but one out of the picture is only imagined."""
    return np.asarray((track.visibility[:, _CONTACT_LANDMARKS] > 0) | (track.confidence == 0)[:, None])


def _worth(times_s: Array, taps: int) -> Array:
    """(n, 1) the weight of a term that spans `taps` moments. It is 0 across a gap that was not filled."""
    steps_s = (times_s[taps - 1 :] - times_s[: len(times_s) - taps + 1]) / (taps - 1)
    return np.asarray(np.where(steps_s < 3 * LONGEST_STEP_S, steps_s.clip(max=1 / RATE_HZ) * RATE_HZ, 0)[:, None])


def _robust_weights(residuals: Array, sd: Array | float) -> Array:
    """One over the variance, under Cauchy's loss."""
    return np.asarray(1 / (sd**2 + (residuals**2).sum(-1) / OUTLIER_SIGMAS**2))


def add_smoothness(cost: Quadratic, points_m: Array, times_s: Array, in_flight: Array, smoothing: float) -> None:
    """In flight the whole body falls, and its centre of mass does so exactly."""
    stencil = acceleration_stencil(times_s)
    is_falling = in_flight[:-2] & in_flight[1:-1] & in_flight[2:]
    residuals = applied(stencil, points_m)
    residuals[is_falling, : _CENTRE_OF_MASS + 1, 1] += GRAVITY_M_S2
    weights = np.zeros(residuals.shape[:2])
    usual_m_s2 = np.where(_IS_TRUNK, TRUNK_M_S2, LIMB_M_S2)
    weights[:, : len(POINTS)] = smoothing**4 * _robust_weights(residuals[:, : len(POINTS)], usual_m_s2)
    weights[in_flight[:-2] != in_flight[2:]] *= IMPACT_WEIGHT
    weights[is_falling, _CENTRE_OF_MASS] = FLIGHT_M_S2**-2
    cost.add(stencil, residuals, weights * _worth(times_s, 3))


def joint_smoothness(bodies: Bodies, T_world_camera: Array, times_s: Array, smoothing: float) -> Quadratic:
    """Smoothness of the joints' rotations, which the points leave free about each limb's own axis."""
    rotations = bodies.rotations.copy()
    rotations[:, 0] = T_world_camera[:, :3, :3] @ rotations[:, 0]
    turned_rad = np.cumsum(matrix_to_rotvec(rotations[:-1].mT @ rotations[1:]), 0)
    stencil = acceleration_stencil(times_s)
    residuals = applied(stencil, np.concatenate([0 * turned_rad[:1], turned_rad]))
    cost = Quadratic(*rotations.shape[:2])
    cost.add(stencil, residuals, smoothing**4 * _robust_weights(residuals, TURN_RAD_S2) * _worth(times_s, 3))
    return cost


def add_hands(cost: Quadratic, points_m: Array, times_s: Array, cameras_m: Array) -> None:
    """Hands that move together, as on a club or a bar, stay together."""
    middle_m = points_m[:, _HANDS].mean(1)
    sight = unit(middle_m - cameras_m)
    gaps_m = points_m[:, _HAND_TO_HAND]
    is_near = np.linalg.norm(np.cross(gaps_m, sight), axis=1) < HANDS_APART_M
    for run in runs(~is_near):
        is_near[run] = np.ptp(times_s[run]) < HANDS_GLITCH_S and 0 < run.start < run.stop < len(times_s)
    about_body_m = np.cross(middle_m - points_m[:, _SEAT], sight)
    side_on = abs((unit(np.diff(points_m[:, _SHOULDERS], axis=1)[:, 0]) * sight).sum(1))
    go_together = np.zeros((len(points_m), 1), bool)
    grip = go_together.copy()
    for run in runs(is_near):
        go_together[run] = np.linalg.norm(np.ptp(about_body_m[run], axis=0)) > HANDS_TRAVEL_M
        grip[run] = go_together[run] & (np.quantile(side_on[run], 0.2) < SIDE_ON)
    stencil = velocity_stencil(times_s)
    weights = (go_together[1:] & go_together[:-1] & ~grip[1:]) * _worth(times_s, 2) / HANDS_M_S**2
    cost.add(stencil, applied(stencil, gaps_m[:, None]), weights, _HAND_TO_HAND, sight[1:, None])
    depths_m = (gaps_m * sight).sum(1, keepdims=True)
    cost.add_offsets(
        depths_m - depths_m.clip(-GRIP_M[0], GRIP_M[0]), sight[:, None], grip / GRIP_M[1] ** 2, _HAND_TO_HAND
    )
    across_m = (gaps_m - depths_m * sight)[:, None]
    excess_m = (np.linalg.norm(across_m, axis=-1) - GRIP_ACROSS_M[0]).clip(0)
    cost.add_offsets(excess_m, unit(across_m), grip * (excess_m > 0) / GRIP_ACROSS_M[1] ** 2, _HAND_TO_HAND)


def add_speed_limit(cost: Quadratic, points_m: Array, times_s: Array, cameras_m: Array, confidence: Array) -> None:
    """Depth comes from size, and someone who is half hidden or tiny seems to change theirs quickly."""
    centres_m = points_m[:, _CENTRE_OF_MASS, None]
    stencil = velocity_stencil(times_s)
    velocities = applied(stencil, centres_m)
    sight = unit(centres_m - cameras_m[:, None])[1:]
    usual_m_s = np.linalg.norm(median_nearby(velocities, times_s[1:], USUAL_SPEED_SPAN_S), axis=-1)
    limits_m_s = SPEED_LIMIT[0] * usual_m_s + SPEED_LIMIT[1]
    leaving_m_s = (velocities * sight).sum(-1)
    excess_m_s = leaving_m_s - leaving_m_s.clip(-limits_m_s, limits_m_s)
    doubt = 1 - median_nearby(confidence, times_s, LONGEST_STEP_S)[1:, None]
    weights = (excess_m_s != 0) * doubt**4 * _worth(times_s, 2) / OVER_LIMIT_M_S**2
    cost.add(stencil, excess_m_s[..., None] * sight, weights, _CENTRE_OF_MASS, sight)


def add_distance(cost: Quadratic, points_m: Array, cameras_m: Array, wanted_m: Array) -> None:
    """The back is this far from the camera, where that is not NaN. It keeps two people out of each other."""
    sight_m = points_m[:, _BACK, None] - cameras_m[:, None]
    misses_m = np.linalg.norm(sight_m, axis=-1) - wanted_m[:, None]
    cost.add_offsets(np.nan_to_num(misses_m), unit(sight_m), np.isfinite(misses_m) / APART_M**2, _BACK)


def add_trunk(cost: Quadratic, points_m: Array) -> None:
    """Hands and elbows stay out of the trunk."""
    half_m = (points_m[:, _BACK] - points_m[:, _SEAT])[:, None] / 2
    offsets_m = points_m[:, _FROM_TRUNK:]
    along = ((offsets_m * half_m).sum(-1, keepdims=True) / (half_m**2).sum(-1, keepdims=True)).clip(-1, 1)
    outward_m = offsets_m - along * half_m
    clearances_m = np.linalg.norm(outward_m, axis=-1) - TRUNK_RADIUS_M
    is_inside = clearances_m < IN_TRUNK_M  # Or the next step would let go.
    cost.add_offsets(clearances_m, unit(outward_m), is_inside / IN_TRUNK_M**2, _FROM_TRUNK)


def _sure(chances: Array) -> Array:
    """The weight of a term that should either hold firmly or not at all."""
    return np.asarray(np.interp(chances, SURE_CHANCE, (0, 1)) ** 4)


def _held_between(held: Array) -> Array:
    """From each moment to the next. Where one part hands the weight to another, the likelier is held throughout."""
    between = np.minimum(held[1:], held[:-1])
    likeliest = np.arange(len(between)), (held[1:] + held[:-1]).argmax(1)
    supported = held.max(1)
    between[likeliest] = np.minimum(supported[1:], supported[:-1])
    return np.asarray(between)


def add_holding(
    cost: Quadratic, points_m: Array, times_s: Array, cameras_m: Array, held: Array, shuffling: Array
) -> None:
    """What rests on something stays where it is. While it shuffles it moves no more than it must, and since that is
    seen only across the picture, hardly at all in depth."""
    stencil = velocity_stencil(times_s)
    parts_m = points_m[:, : len(CONTACTS)]
    velocities = applied(stencil, parts_m)
    sureness = _sure(_held_between(held)) * _worth(times_s, 2)
    lets_go = shuffling[1:] | shuffling[:-1]
    cost.add(stencil, velocities, sureness / np.where(lets_go, SHUFFLING_M_S, HELD_M_S) ** 2)
    away = unit((parts_m - cameras_m[:, None]) * (1 - _UP))[1:]
    cost.add(stencil, velocities, sureness * lets_go / SHUFFLING_AWAY_M_S**2, along=away)


def add_floor(cost: Quadratic, points_m: Array, contacts: Contacts, cameras_m: Array) -> None:
    """What touches the floor is at its height, and nothing is under it."""
    heights_m = points_m[:, : len(SUPPORTS), 1] - RADII_M
    lowest_m = heights_m.min(1, keepdims=True)
    sd_m = np.hypot(HEIGHT_SD_M, DEPTH_SD * cameras_m[:, 1:2])
    weights = (heights_m < UNDER_FLOOR_M / 2) / UNDER_FLOOR_M**2
    weights[:, : len(CONTACTS)] += _sure(contacts.on_floor) / ON_FLOOR_M**2
    is_lowest = (heights_m == lowest_m) & ~contacts.in_flight[:, None]
    weights += is_lowest * np.exp(-((lowest_m / (2 * sd_m)) ** 2)) / LOWEST_PART_M**2
    cost.add_offsets(heights_m, _UP, weights)
