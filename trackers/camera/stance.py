"""Where a person stands, as the camera's travel and the floor need it."""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, unit
from ...scene.body import BodyModel
from ...scene.body_track import BodyTrack
from ...scene.skeleton import KEYPOINT_LANDMARKS, KEYPOINTS, indices
from ..body.supports import POINTS, RADII_M, SOLES, SUPPORTS, body_points

MIN_STRAIGHTNESS = 0.96
MIN_UPRIGHTNESS = 0.6
"""The cosine of the angle between a standing body and the picture's top."""
MAX_PROP_WANDER_M = 0.05
MIN_PUSH_M = 0.08

_PROPS = indices(POINTS, "hand", "toe")
_SHOULDERS = indices(POINTS, "shoulder")
_CHAIN = indices(KEYPOINTS, "ankle", "knee", "hip", "shoulder").reshape(4, 2)


class Stance(NamedTuple):
    """A row for each of some frames. Points are from that frame's camera, along the axes that it had at the start."""

    frame: Array
    time_s: Array
    points_m: Array
    """(n, points, 3) `supports.POINTS`."""
    chain_m: Array
    """(n, 4, 3) the middles of the ankles, knees, hips and shoulders."""
    has_feet: Array
    """Whether a foot is seen."""

    @classmethod
    def of(cls, track: BodyTrack, body: BodyModel, R_start_camera: Array) -> "Stance":
        points_m = body.points(body_points(body), *track.bodies) @ R_start_camera.mT
        chain_m = body.points(body.keypoints, *track.bodies)[:, _CHAIN].mean(2) @ R_start_camera.mT
        return cls(
            track.frame,
            track.time_s,
            points_m.astype(np.float32),
            chain_m.astype(np.float32),
            np.asarray(feet_seen(track).any(1)),
        )

    @classmethod
    def joined(cls, stances: list["Stance"]) -> "Stance":
        return cls(*map(np.concatenate, zip(*stances, strict=True)))

    def take(self, rows: slice | Array) -> "Stance":
        return Stance(*(values[rows] for values in self))

    def scaled(self, scale: float) -> "Stance":
        """The person larger, and as much farther away."""
        return self._replace(points_m=float(scale) * self.points_m, chain_m=float(scale) * self.chain_m)

    @property
    def soles_m(self) -> Array:
        return self.points_m[:, SOLES]

    def lowest_m(self, up: Array) -> Array:
        """(n, 3) the body's lowest point."""
        undersides_m = self.points_m[:, : len(SUPPORTS)] - np.outer(RADII_M, up)
        return np.asarray(undersides_m[np.arange(len(self.frame)), (undersides_m @ up).argmin(1)])

    def propped(self) -> Array | None:
        """Up, if the person pushes themselves up and down on hands and feet that stay put in the picture."""
        props_m = self.points_m[:, _PROPS]
        shoulders_m = self.points_m[:, _SHOULDERS]
        sight = unit(props_m) * np.linalg.norm(props_m, axis=2).mean(0)[:, None]
        wander_m = np.median(np.linalg.norm(sight - np.median(sight, 0), axis=2), 0)
        reaches_m = np.linalg.norm(shoulders_m - props_m[:, :2], axis=2).mean(1)
        if wander_m.max() > MAX_PROP_WANDER_M or np.ptp(np.quantile(reaches_m, (0.1, 0.9))) < MIN_PUSH_M:
            return None
        corners_m = np.median(props_m, 0)
        normal = unit(np.cross(corners_m[0] - corners_m[3], corners_m[1] - corners_m[2]))
        return np.asarray(normal * np.sign((shoulders_m.mean((0, 1)) - corners_m.mean(0)) @ normal))

    def standing(self, usual_up: Array) -> Array | None:
        """The usual direction from ankles to shoulders while the body is straight, unless that is far from upright."""
        spans = self.chain_m[:, -1] - self.chain_m[:, 0]
        lengths_m = np.linalg.norm(np.diff(self.chain_m, axis=1), axis=2).sum(1)
        directions = unit(spans[np.linalg.norm(spans, axis=1) > MIN_STRAIGHTNESS * lengths_m])
        directions = directions[directions @ usual_up > MIN_UPRIGHTNESS]
        return unit(np.median(directions, 0)) if len(directions) else None


def feet_seen(track: BodyTrack) -> Array:
    """(n, 2) whether the left foot is seen, and the right."""
    return np.asarray(track.visibility[:, KEYPOINT_LANDMARKS[_CHAIN[:2]]].min(1) > 0.5)
