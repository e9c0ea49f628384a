"""Endless training examples, from a finite number of rendered people.

Each rendered person gives one real set of the landmark network's mistakes. An example moves that person a little,
changes their shape, and makes the same mistakes about the new pose. Some examples are shown as COCO's keypoints alone,
and most of those are of people who were only posed, not rendered.
"""

from typing import NamedTuple

import numpy as np

from ...engines.open import context
from ...engines.open.view import Rays, View, in_picture
from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.rotations import rotvec_to_matrix
from ...scene.skeleton import BODY_JOINTS, CONTACTS, LANDMARKS, indices, mirror_order
from ...trackers.body.flips import SWAPS, relabelled
from .detections import detected
from .mocap import Z, mirrored, turn
from .neighbours import glitches, seen_around
from .render import Moving, Seen

_HIPS = indices(LANDMARKS, "hip")
_TRUNK_AND_LIMBS = np.arange(len(LANDMARKS)) >= LANDMARKS.index("left_shoulder")
_NUDGE_RAD = np.full((len(BODY_JOINTS), 3), 0.04)
_NUDGE_RAD[indices(BODY_JOINTS, "shoulder", "wrist", "head", "ankle")] = 0.1
_NUDGE_RAD[indices(BODY_JOINTS, "elbow")] = 0, 0.05, 0  # Hinges stay hinges.
_NUDGE_RAD[indices(BODY_JOINTS, "knee")] = 0.04, 0, 0

_FLIP_PENALTY = 1.3
_ORBIT_SD_RAD = 0.06
_HEADING_SD_RAD = 0.12
_SHAPE_CORRELATION = 0.7
_MIN_NOISE_DEPTH_M = 0.3
_MISTAKE_GAINS = 0.3, 1.1
_MAX_NOISE_M = 0.012
_FACE_NOISE_SHARE = 0.2
_LANDMARK_DROPOUT = 0.003
_VISIBILITY_SD = 0.1
_MAX_HINT_NOISE_M = 0.03
_HINT_TILT_SD_RAD = (0.12, 0.08, 0.02)
_DEPTH_HINT_GAINS = 0.6, 1.4
_WORLD_HINT_GAINS = 0.85, 1.15
_HINT_DROPOUT = 0.1
_MAX_UP_NOISE = 0.05
_UP_DROPOUT = 0.4
_SIDEWAYS_CHANCE = 0.05
"""Gains are ranges to draw from, and a dropout is the chance that an input is withheld. A video that is stored
on its side has an up vector that is wrong by right angles."""
_STAYS_MISSING_CHANCE = 0.5
_MIN_DEPTH_M = 0.1


class Examples(NamedTuple):
    """Training examples, one row each: the noisy landmarks, and the true body and camera behind them."""

    rays: Rays
    rotations: Array
    betas: Array
    transl: Array
    half_size: Array
    """(n, 2) the picture's corner, at depth 1."""
    up: Array
    """(n, 3) in the camera's frame; zero where it is not known."""
    travel_m: Array
    """See `scenes.travel_m`."""
    points: Array
    """(n, 33, 3) where the landmarks truly are."""
    contact: Array
    """See `contacts.contacts`."""

    @classmethod
    def of(cls, seen: Seen, body: BodyModel) -> "Examples":
        """The rendered people as the network saw them, but with its flips mended, as tracking would."""
        rays = seen.rays()
        points = body.points(body.landmarks, seen.rotations, seen.betas, seen.transl)
        true = _at_depth_1(points)
        options = (relabelled(rays, np.full(len(seen), labelling)) for labelling in range(len(SWAPS)))
        misses = np.array([(np.linalg.norm(option.xy - true, axis=2) * option.inside).sum(1) for option in options])
        misses[1:] *= _FLIP_PENALTY  # Only a clear flip shows as a jump.
        return cls._with(relabelled(rays, misses.argmin(0)), seen, points)

    @classmethod
    def faultless(cls, people: Moving, body: BodyModel) -> "Examples":
        """People who were not rendered, with their true rays and no hints."""
        points = body.points(body.landmarks, people.rotations, people.betas, people.transl)
        each = points.shape[:2]
        return cls._with(
            Rays(_at_depth_1(points), np.ones(each, bool), np.ones(each), np.zeros((*each, 4))), people, points
        )

    @classmethod
    def _with(cls, rays: Rays, people: Moving, points: Array) -> "Examples":
        half_size = people.size_px / 2 / people.focal_px[:, None]
        bodies = people.rotations, people.betas, people.transl
        return cls(rays, *bodies, half_size, people.up, people.travel_m, points, people.contact)

    def joined(self, other: "Examples") -> "Examples":
        rays = Rays(*map(np.concatenate, zip(self.rays, other.rays, strict=True)))
        return Examples(rays, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))

    def take(self, rows: Array) -> "Examples":
        return Examples(self.rays.take(rows), *(part[rows] for part in self[1:]))

    def mirrored(self) -> "Examples":
        twins = self.travel_m[:, :, mirror_order(context.NAMES)], self.points[:, mirror_order(LANDMARKS)]
        transl, up, travel_m, points = (part * (-1, 1, 1) for part in (self.transl, self.up, *twins))
        bodies = mirrored(self.rotations), self.betas, transl
        contact = self.contact[:, mirror_order(CONTACTS)]
        return Examples(self.rays.mirrored(), *bodies, self.half_size, up, travel_m, points, contact)

    def as_keypoints(self, rows: slice, rng: np.random.Generator) -> "Examples":
        """The examples, with those `rows` as another program's detector would give them."""
        rays = Rays(*(part.copy() for part in self.rays))
        for whole, part in zip(
            rays, detected(Rays(*(part[rows] for part in rays)), self.points[rows], rng), strict=True
        ):
            whole[rows] = part
        return self._replace(rays=rays)

    def varied(self, body: BodyModel, rng: np.random.Generator) -> "Examples":
        """The examples augmented: a nearby pose, shape and viewpoint, with the same mistakes and fresh noise."""
        n = len(self.betas)

        def each(low: float, high: float) -> Array:
            return rng.uniform(low, high, (n, 1, 1))

        rotations = self.rotations @ rotvec_to_matrix(rng.normal(size=(n, *_NUDGE_RAD.shape)) * _NUDGE_RAD)
        orbit = rotvec_to_matrix(
            rng.normal(0, _ORBIT_SD_RAD, (n, 3)) + self.up * rng.normal(0, _HEADING_SD_RAD, (n, 1))
        )
        rotations[:, 0] = orbit @ rotations[:, 0]
        betas = _SHAPE_CORRELATION * self.betas + np.sqrt(1 - _SHAPE_CORRELATION**2) * rng.normal(size=self.betas.shape)
        growth = body.bone_lengths_m(betas).sum(1) / body.bone_lengths_m(self.betas).sum(1)
        transl = self.transl * growth[:, None]
        points = body.points(body.landmarks, rotations, betas, transl)
        old = self.points
        new = points / growth[:, None, None]
        depth_m = old[..., 2:].clip(_MIN_NOISE_DEPTH_M)

        # The network does better on photographs than on our renderings, but is not biased in quite the same way.
        mistakes = (self.rays.xy - _at_depth_1(old)) * each(*_MISTAKE_GAINS)
        noise_m = (
            rng.normal(size=mistakes.shape)
            * each(0, _MAX_NOISE_M)
            * np.where(_TRUNK_AND_LIMBS, 1, _FACE_NOISE_SHARE)[:, None]
        )
        xy = _at_depth_1(new) + mistakes + noise_m / depth_m
        inside = in_picture(xy + self.half_size[:, None], 2 * self.half_size[:, None])
        inside &= rng.random(inside.shape) > _LANDMARK_DROPOUT
        visibility = (self.rays.visibility + rng.normal(0, _VISIBILITY_SD, inside.shape)).clip(0, 1) * inside

        moved_m = new - old
        moved_m -= moved_m[:, _HIPS].mean(1, keepdims=True)
        world_m = self.rays.hints[..., 1:] + moved_m + rng.normal(size=moved_m.shape) * each(0, _MAX_HINT_NOISE_M)
        tilted_m = world_m @ rotvec_to_matrix(rng.normal(size=(n, 3)) * _HINT_TILT_SD_RAD)
        distance_m = depth_m.mean(1, keepdims=True)
        depth = self.rays.hints[..., :1] + (tilted_m - self.rays.hints[..., 1:])[..., 2:] / distance_m
        hints = np.concatenate([depth * each(*_DEPTH_HINT_GAINS), tilted_m * each(*_WORLD_HINT_GAINS)], -1) * (
            each(0, 1) > _HINT_DROPOUT
        )
        up = (self.up[:, None] @ orbit.mT + rng.normal(size=(n, 1, 3)) * each(0, _MAX_UP_NOISE)) * (
            each(0, 1) > _UP_DROPOUT
        )
        up = up @ turn(Z, rng.integers(1, 4, n) * (rng.random(n) < _SIDEWAYS_CHANCE) * np.pi / 2)
        travel_m = (self.travel_m.reshape(n, -1, 3) @ orbit.mT * growth[:, None, None]).reshape(self.travel_m.shape)
        rays = Rays(xy, inside, visibility, hints)
        return Examples(rays, rotations, betas, transl, self.half_size, up[:, 0], travel_m, points, self.contact)

    def view(self, rng: np.random.Generator) -> View:
        """The networks' features, with the context that a file, a live source or a photograph would give."""
        points = self.points[:, context.POINTS]
        is_inside = self.rays.inside[:, context.POINTS]
        now = np.where(is_inside[..., None], self.rays.xy[:, context.POINTS], _at_depth_1(points))
        slips = glitches(points, rng)
        around = seen_around(points, now, self.travel_m, rng) + slips[:, 1:]
        corner = self.half_size[:, None, None]
        is_missed = ~is_inside[:, None] & (rng.random(around.shape[:3]) < _STAYS_MISSING_CHANCE)
        around[is_missed | ~in_picture(around + corner, 2 * corner)] = np.nan
        xy = self.rays.xy.copy()
        xy[:, context.POINTS] += slips[:, 0]
        return View.of(self.rays._replace(xy=xy), self.up, around)


def _at_depth_1(points: Array) -> Array:
    return np.asarray(points[..., :2] / points[..., 2:].clip(_MIN_DEPTH_M))
