"""What a mesh engine does. Tracking, the lens, shape, smoothing and every output are shared between engines."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..scene.arrays import Array, Image
from ..scene.body import BodyModel
from ..scene.body_track import Bodies
from ..scene.camera import Camera
from .open.view import Rays, View
from .vision.landmarker import Sighting


class Evidence(NamedTuple):
    """All that is known of some sightings of one person, a row each."""

    rays: Rays
    view: View
    seen: Array
    """What `Engine.see` gave."""
    cameras: Sequence[Camera]
    """The final lens, which may differ a little from the one that `Engine.see` was given."""


class Fitted(NamedTuple):
    """One person's bodies, with what the lifter says of the same sightings; see `Lifted`."""

    bodies: Bodies
    lifted: Array
    """(n, 17, 3) the lifter's keypoints about their hips."""
    keypoint_sd_m: Array
    """(n, 17) the expected error of each keypoint about the hips."""
    contact: Array
    """(n, 12) the chance that each of `skeleton.CONTACTS` rests on something."""


class Engine(Protocol):
    """Holds no state. Any method may be called from several threads at once."""

    name: str
    body: BodyModel
    lens_sd: float
    """Of the focal length that `vfov_deg` implies, as a share of it."""
    seen_type: np.dtype[Any]
    """The fixed-size record that `see` gives for each person; it may have no fields."""
    sees_pictures: bool
    """Whether it has image networks of its own. Those need the lens at once, and see shape without a silhouette."""

    def see(self, image: Image, camera: Camera, people: Sequence[Sighting]) -> Array:
        """Run the engine's own image networks, if it has any, on all the people of a frame."""

    def guess(self, evidence: Evidence) -> tuple[Array, Array]:
        """(n, joints, 3, 3) rotations and (n, betas), from each sighting alone."""

    def guess_shape(self, evidence: Evidence, silhouette_widths: Array) -> Array:
        """(n, betas) from sightings whose silhouette_widths, at depth 1, were measured."""

    def fit(self, evidence: Evidence, rotations: Array, betas: Array) -> Fitted:
        """Bodies from the guessed rotations and the track's shape."""

    def keep_limits(self, rotations: Array) -> None:
        """Put back, in place, any joint that blending between poses has bent as this body's cannot."""

    def vfov_deg(self, image: Image) -> float:
        """The vertical field of view that one picture suggests; NaN if it suggests none."""
