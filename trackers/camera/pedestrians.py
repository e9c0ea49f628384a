"""What people who stand or walk before a fixed camera say about its lens.

They are upright, so they lean towards one vanishing point; and they keep their height on one floor, so they shrink
towards the horizon. The two together fix the focal length, if the camera looks down and the people cover some ground.
"""

import numpy as np

from ...engines.open.view import in_picture
from ...engines.vision.landmarker import PIXEL, VISIBILITY
from ...scene.arrays import Array, unit
from ...scene.camera import Camera
from ...scene.skeleton import LANDMARKS, indices

LEAN_SD_RAD = 0.05
"""How far a pedestrian leans from the vertical."""
HEIGHT_SD = 0.04
"""How much the logarithm of one pedestrian's measured height varies from place to place."""
STATURE_SD = 0.08
"""How much the logarithm of height varies between people."""
MIN_STRAIGHTNESS = 0.97
"""The distance from ankles to shoulders, over the length of the path through knees and hips."""
MIN_PLACES = 6
MAX_PLACES = 300

_CHAIN = indices(LANDMARKS, "ankle", "knee", "hip", "shoulder").reshape(4, 2)

_MIN_ANKLE_VISIBILITY = 0.6
_MIN_UPRIGHTNESS = 0.85
"""The cosine of the greatest lean in the picture."""
_PLACE_HEIGHTS = 0.5
"""The side of the grid cell that counts as one place, in the person's own heights."""
_MIN_START_PITCH_RAD = 0.05
_HORIZON_MARGIN_RAD = 0.12
"""The fit starts with the camera looking down, and the horizon this far above the highest feet."""
_STEPS = 12
_DIFFERENCE_RAD = 1e-5
_DAMPING = 10
_MAX_STEP_RAD = 0.1
_DEGREES_OF_FREEDOM = 4
"""The residuals are taken to follow Student's t distribution."""
_TEMPERING = 0.5
"""The weight of the whole likelihood."""


def pedestrians_log_likelihood(landmarks: Array, track_ids: Array, camera: Camera, focal_scales: Array) -> Array:
    """The log likelihood of `camera` with its focal length times each scale; all 0 if the people say nothing."""
    chain = landmarks[:, _CHAIN, PIXEL].mean(2)
    height_px = np.linalg.norm(chain[:, -1] - chain[:, 0], axis=1)
    usable = height_px > MIN_STRAIGHTNESS * np.linalg.norm(np.diff(chain, axis=1), axis=2).sum(1)
    usable &= in_picture(chain, np.array(camera.size_px)).all(1) & (
        landmarks[:, _CHAIN[0], VISIBILITY].mean(1) > _MIN_ANKLE_VISIBILITY
    )
    usable &= chain[:, 0, 1] - chain[:, -1, 1] > _MIN_UPRIGHTNESS * height_px
    # Errors repeat while a person stays put, so each counts once for each place that they have been.
    octave = np.rint(2 * np.log2(height_px[usable].clip(1)))
    places = np.column_stack(
        [track_ids[usable], chain[usable, 0] / (_PLACE_HEIGHTS * 2 ** (octave / 2))[:, None], octave]
    )
    chosen = np.flatnonzero(usable)[np.unique(places.astype(int), axis=0, return_index=True)[1]]
    chosen = chosen[:: 1 + len(chosen) // MAX_PLACES]
    if len(chosen) < MIN_PLACES:
        return np.zeros(len(focal_scales))

    rays = camera.rays(chain[chosen][:, [0, -1]])[None].repeat(len(focal_scales), 0)
    rays[..., 2] = focal_scales[:, None, None]
    feet = unit(rays[:, :, 0])
    shoulders = unit(rays[:, :, 1])
    sideways = unit(np.cross(feet, shoulders))
    same = track_ids[chosen, None] == track_ids[chosen]
    track_mean = same / same.sum(0)
    first = np.unique(track_ids[chosen], return_index=True)[1]

    def residuals(tilts: Array) -> Array:
        """The whitened errors of lean, height and stature, given a roll and a pitch for each focal length."""
        up = unit(np.column_stack([tilts[:, 0], -np.cos(tilts[:, 1]), -np.sin(tilts[:, 1])]))[..., None]
        drop = -np.tan(np.arcsin((feet @ up)[..., 0]))
        rise = np.tan(np.arcsin((shoulders @ up)[..., 0]))
        heights = np.log((drop + rise).clip(1e-4) / drop.clip(1e-3))
        own = heights @ track_mean
        statures = (own[:, first] - np.median(own[:, first], 1, keepdims=True)) / STATURE_SD
        return np.column_stack([(sideways @ up)[..., 0] / LEAN_SD_RAD, (heights - own) / HEIGHT_SD, statures])

    highest_feet = np.arcsin(feet[..., 1].min(1))
    tilts = np.column_stack(
        [
            np.zeros(len(focal_scales)),
            np.maximum(_MIN_START_PITCH_RAD, _HORIZON_MARGIN_RAD / focal_scales - highest_feet),
        ]
    )
    for _ in range(_STEPS):
        misses = residuals(tilts)
        jacobian = np.stack(
            [(residuals(tilts + _DIFFERENCE_RAD * axis) - misses) / _DIFFERENCE_RAD for axis in np.eye(2)], 1
        )
        weighted = jacobian / (1 + misses**2 / _DEGREES_OF_FREEDOM)[:, None]
        step = np.linalg.solve(weighted @ jacobian.mT + _DAMPING * np.eye(2), weighted @ misses[..., None])
        tilts -= step[..., 0].clip(-_MAX_STEP_RAD, _MAX_STEP_RAD)
    exponent = (_DEGREES_OF_FREEDOM + 1) / 2
    return np.asarray(-_TEMPERING * exponent * np.log1p(residuals(tilts) ** 2 / _DEGREES_OF_FREEDOM).sum(1))
