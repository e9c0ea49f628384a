"""What a mesh engine does. Tracking, the lens, shape, smoothing and every output are shared between engines."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..scene.arrays import Array, Image
from ..scene.body import BodyModel
from ..scene.body_track import Bodies
from ..scene.camera import Camera
from .open.head import Glance, Head
from .open.lifter import Lifted, Lifter
from .open.view import Rays, View
from .vision.landmarker import Sighting


class Evidence(NamedTuple):
    """All that is known of some sightings of one person, a row each."""

    rays: Rays
    view: View
    glance: Glance
    seen: Array
    """What `Engine.see` gave."""
    cameras: Sequence[Camera]
    """The final lens, which may differ a little from the one that `Engine.see` was given."""


class Engine(Protocol):
    """Holds no state. Any method may be called from several threads at once."""

    name: str
    body: BodyModel
    head: Head
    lifter: Lifter
    lens_sd: float
    """Of the focal length that `vfov_deg` implies, as a share of it."""
    seen_type: np.dtype[Any]
    """The fixed-size record that `see` gives for each person; it may have no fields."""
    sees_pictures: bool
    """Whether it has image networks of its own. Those need the lens at once, and see shape without a silhouette."""

    def see(self, image: Image, camera: Camera, people: Sequence[Sighting]) -> Array:
        """Run the engine's own image networks, if it has any, on all the people of a frame."""

    def guess_betas(self, evidence: Evidence) -> Array:
        """(n, betas) from each sighting alone."""

    def guess_shape(self, evidence: Evidence, silhouette_widths: Array) -> Array:
        """(n, betas) from sightings whose silhouette_widths, at depth 1, were measured."""

    def fit(self, evidence: Evidence, lifted: Lifted, betas: Array) -> Bodies:
        """Bodies of the track's shape."""

    def keep_limits(self, rotations: Array) -> None:
        """Put back, in place, any joint that blending between poses has bent as this body's cannot."""

    def vfov_deg(self, image: Image) -> float:
        """The vertical field of view that one picture suggests; NaN if it suggests none."""
