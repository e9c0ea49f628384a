"""Endless training examples, from a finite number of rendered clips.

Each rendered clip gives one real run of the landmark network's mistakes. An example moves that person a little, changes
their shape, and makes the same mistakes about the new poses. Some examples are shown as COCO's keypoints alone, and
most of those are of clips that were only posed, not rendered.
"""

from typing import NamedTuple

import numpy as np

from ....engines.open import context
from ....engines.open.view import (
    HINTED_DEPTH,
    HINTED_HEAT,
    HINTED_PEAK,
    HINTED_UNREFINED,
    HINTED_WORLD,
    LEVEL_UP,
    Rays,
    View,
    in_picture,
)
from ....scene.arrays import Array
from ....scene.rotations import rotvec_to_matrix
from ....scene.skeleton import BODY_JOINTS, CONTACTS, LANDMARKS, indices, mirror_order, mirrored
from ....trackers.body.flips import relabelled
from ..draws import Draws
from ..mocap import Z, turn
from ..poses.proportions import body_of_any_age, reproportioned
from .detections import detected
from .render import CLIP_ROWS, Moving, Seen

_HIPS = indices(LANDMARKS, "hip")
_NOISE_GAINS = np.where(np.arange(len(LANDMARKS)) < LANDMARKS.index("left_shoulder"), 0.2, 1)[:, None]
_NUDGE_RAD = np.full((len(BODY_JOINTS), 3), 0.05)
_NUDGE_RAD[indices(BODY_JOINTS, "shoulder", "wrist", "head", "ankle")] = 0.12
_NUDGE_RAD[indices(BODY_JOINTS, "hip")] = 0.07
_NUDGE_RAD[indices(BODY_JOINTS, "elbow")] = 0, 0.06, 0  # Hinges stay hinges.
_NUDGE_RAD[indices(BODY_JOINTS, "knee")] = 0.05, 0, 0
_IS_HINGE = (_NUDGE_RAD == 0).any(1, keepdims=True)
_NUDGE_PERIOD_S = 10

_ORBIT_SD_RAD = 0.07
_HEADING_SD_RAD = 0.15
_SHAPE_CORRELATION = 0.6
_MIN_NOISE_DEPTH_M = 0.3
_MISTAKE_GAINS = 0.3, 1.1
_MAX_JITTER_M = 0.007
_MAX_BIAS_M = 0.012
_BIAS_PERIOD_S = 4
_VISIBILITY_SD = 0.1
_PEAK_SD = 0.05
_PEAK_POWERS = 0.65, 1.2
_PEAK_DROPOUT = 0.3
_HEAT_BIAS_SD = 0.12
_UNREFINED_BIAS_M = 0.012
_MAX_HINT_BIAS_M = 0.035
_HINT_TILT_SD_RAD = (0.12, 0.08, 0.02)
_DEPTH_HINT_GAINS = 0.6, 1.4
_WORLD_HINT_GAINS = 0.85, 1.15
_HINT_DROPOUT = 0.05
_MAX_UP_NOISE = 0.05
_UP_DROPOUT = 0.1
_LEVEL_CHANCE = 0.3
_SIDEWAYS_CHANCE = 0.08
"""Gains and powers are ranges to draw from, and a dropout is the chance that an input is withheld. A video that is
stored on its side has an up vector that is wrong by right angles."""
_SHAKY_CHANCE = 0.2
_MAX_SHAKE_M = 0.12
_MIN_SHAKE_DEPTH_M = 2
_SHAKE_PERIOD_S = 3
"""How far a camera whose turns are not known seems to move a person."""
_MIN_DEPTH_M = 0.1

SHOWN = "photograph", "live", "file"
"""Whether a sighting is shown nothing of the others in its clip, only those before it, or all."""
_CLIP_GAP_S = 100


class Examples(NamedTuple):
    """Clips of `CLIP_ROWS` rows: the noisy landmarks, and the true `body_of_any_age` and camera behind them."""

    rays: Rays
    rotations: Array
    betas: Array
    transl: Array
    up: Array
    """(n, 3) in the camera's frame; zero where it is not known."""
    points: Array
    """(n, 33, 3) where the landmarks truly are."""
    contact: Array
    time_s: Array
    is_seen: Array

    @classmethod
    def of(cls, seen: Seen, mended: Array | bool = True) -> "Examples":
        """The clips as the network saw them. In the rows that are `mended`, tracking has undone its flips."""
        return cls._with(relabelled(seen.rays(), seen.labelling * mended), seen)

    @classmethod
    def faultless(cls, people: Moving) -> "Examples":
        """Clips that were not rendered, with their true rays and no hints."""
        xy = _at_depth_1(people.points)
        size_px = people.size_px[:, None]
        inside = in_picture(xy * people.focal_px[:, None, None] + size_px / 2, size_px)
        return cls._with(Rays.unhinted(xy, inside.astype(float)), people)

    @classmethod
    def _with(cls, rays: Rays, people: Moving) -> "Examples":
        bodies = people.rotations, people.betas, people.transl
        return cls(rays, *bodies, people.up, people.points, people.contact, people.time_s, people.is_seen)

    @property
    def clip_time_s(self) -> Array:
        return self.time_s.reshape(-1, CLIP_ROWS)

    def joined(self, other: "Examples") -> "Examples":
        rays = Rays(*map(np.concatenate, zip(self.rays, other.rays, strict=True)))
        return Examples(rays, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))

    def take(self, rows: Array | slice) -> "Examples":
        return Examples(self.rays.take(rows), *(part[rows] for part in self[1:]))

    def mirrored(self) -> "Examples":
        transl, up, points = (a * (-1, 1, 1) for a in (self.transl, self.up, self.points[:, mirror_order(LANDMARKS)]))
        return self._replace(
            rays=self.rays.mirrored(), rotations=mirrored(self.rotations), transl=transl, up=up, points=points,
            contact=self.contact[:, mirror_order(CONTACTS)],
        )  # fmt: skip

    def as_keypoints(self, rng: np.random.Generator) -> "Examples":
        """The clips as another program's detector would give them."""
        return self._replace(rays=detected(self.rays, self.points, Draws(self.clip_time_s, rng)))

    def varied(self, rng: np.random.Generator, boldness: float = 1) -> "Examples":
        """The clips augmented: nearby poses, another shape and viewpoint, with the same mistakes and fresh noise.

        Clips with no mistakes to keep can be taken farther from their poses, by up to `boldness` times.
        """
        body = body_of_any_age()
        draw = Draws(self.clip_time_s, rng)
        gains = np.where(_IS_HINGE, 1, boldness ** draw.uniform())
        rotations = self.rotations @ rotvec_to_matrix(
            draw.wander(_NUDGE_RAD.shape, _NUDGE_PERIOD_S) * _NUDGE_RAD * gains
        )
        orbit = rotvec_to_matrix(_ORBIT_SD_RAD * draw.normal(3) + _HEADING_SD_RAD * draw.normal(1) * self.up)
        rotations[:, 0] = orbit @ rotations[:, 0]
        middle = self.transl[CLIP_ROWS // 2 :: CLIP_ROWS].repeat(CLIP_ROWS, 0)
        betas = _SHAPE_CORRELATION * self.betas + np.sqrt(1 - _SHAPE_CORRELATION**2) * draw.normal(body.beta_count)
        betas[:, -1] = self.betas[:, -1]
        lengths_m, old_lengths_m = (body.bone_lengths_m(each[::CLIP_ROWS]).sum(1) for each in (betas, self.betas))
        growth = (lengths_m / old_lengths_m).repeat(CLIP_ROWS)[:, None]
        transl = growth * (middle + (orbit @ (self.transl - middle)[..., None])[..., 0])
        points = body.points(body.landmarks, rotations, betas, transl)

        up = self.up[:, None] @ orbit.mT + draw.normal(1, 3) * draw.uniform(0, _MAX_UP_NOISE)
        up = np.where(draw.chance(_LEVEL_CHANCE), LEVEL_UP, up)
        quarter_turns = draw.chance(_SIDEWAYS_CHANCE) * np.floor(draw.uniform(1, 4))
        up = up @ turn(Z, quarter_turns.ravel() * np.pi / 2) * ~draw.chance(_UP_DROPOUT)
        shake_m = draw.chance(_SHAKY_CHANCE) * draw.uniform() ** 2 * _MAX_SHAKE_M * draw.wander((1, 3), _SHAKE_PERIOD_S)
        points += shake_m * (1, 1, 0) * (transl[:, None, 2:] / _MIN_SHAKE_DEPTH_M).clip(max=1)
        points = reproportioned(points, draw)
        rays = self._same_mistakes(points / growth[..., None], draw)
        return self._replace(rays=rays, rotations=rotations, betas=betas, transl=transl, up=up[:, 0], points=points)

    def _same_mistakes(self, points: Array, draw: Draws) -> Rays:
        """The network does better on photographs than on our renderings, and is not biased in quite the same way."""
        xy, inside, visibility, hints = self.rays
        depth_m = self.points[..., 2:].clip(_MIN_NOISE_DEPTH_M)
        bias = draw.wander((len(LANDMARKS), 7), _BIAS_PERIOD_S)
        jitter_m = draw.rng.standard_normal(xy.shape, np.float32) * draw.uniform(0, _MAX_JITTER_M)
        noise_m = _NOISE_GAINS * (jitter_m + bias[..., :2] * draw.uniform(0, _MAX_BIAS_M))
        xy = _at_depth_1(points) + (xy - _at_depth_1(self.points)) * draw.uniform(*_MISTAKE_GAINS) + noise_m / depth_m
        visibility = (visibility + _VISIBILITY_SD * bias[..., 2]).clip(0, 1) * inside

        moved_m = points - self.points
        moved_m -= moved_m[:, _HIPS].mean(1, keepdims=True)
        world_m = hints[..., HINTED_WORLD] + moved_m + bias[..., 3:6] * draw.uniform(0, _MAX_HINT_BIAS_M)
        world_m = world_m @ rotvec_to_matrix(draw.normal(3) * _HINT_TILT_SD_RAD)
        deeper = (world_m - hints[..., HINTED_WORLD])[..., 2:] / depth_m.mean(1, keepdims=True)
        new = hints.copy()
        new[..., HINTED_DEPTH] = (hints[..., HINTED_DEPTH] + deeper) * draw.uniform(*_DEPTH_HINT_GAINS)
        new[..., HINTED_WORLD] = world_m * draw.uniform(*_WORLD_HINT_GAINS)
        new *= ~draw.chance(_HINT_DROPOUT) & self.rays.is_hinted
        lasting = draw.normal(len(LANDMARKS), 3)
        peaks = hints[..., HINTED_PEAK] ** draw.uniform(*_PEAK_POWERS)
        new[..., HINTED_PEAK] = (peaks * (1 + _PEAK_SD * bias[..., 6:] + _HEAT_BIAS_SD * lasting[..., :1])).clip(0, 1)
        new[..., HINTED_UNREFINED] += (peaks > 0) * _UNREFINED_BIAS_M * lasting[..., 1:] / depth_m
        new[..., HINTED_HEAT] *= ~draw.chance(_PEAK_DROPOUT)
        return Rays(xy, inside, visibility, new)

    def shown(self, kinds: Array) -> tuple[View, Array]:
        """The features, and each clip's lags for `memory.recalled`. `kinds` has each row's index in `SHOWN`."""
        xy = self.rays.xy
        has_past = kinds[:, None, None] > SHOWN.index("photograph")
        has_future = kinds[:, None, None] > SHOWN.index("live")
        time_s = self.time_s + _CLIP_GAP_S * (np.arange(len(xy)) // CLIP_ROWS).astype(float)
        known = np.where(self.rays.inside[..., None], xy, np.nan)[:, context.POINTS]
        around = context.context_at(time_s, time_s[self.is_seen], known[self.is_seen])
        around[~np.where(context.OFFSETS_S < 0, has_past[:, 0], has_future[:, 0])] = np.nan
        lags_s = self.clip_time_s[:, None] - self.clip_time_s[..., None]
        is_recalled = np.where(lags_s < 0, has_past[::CLIP_ROWS], has_future[::CLIP_ROWS])
        is_recalled &= self.is_seen.reshape(-1, 1, CLIP_ROWS)
        return View.of(self.rays, self.up, around), lags_s * is_recalled


def _at_depth_1(points: Array) -> Array:
    return np.asarray(points[..., :2] / points[..., 2:].clip(_MIN_DEPTH_M))
