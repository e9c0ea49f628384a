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

LEAN_SD_RAD, HEIGHT_SD, STATURE_SD = 0.05, 0.04, 0.08
"""Of a walker's lean; of their apparent height from one place to another; of height between people."""
MIN_STRAIGHTNESS = 0.97
MIN_PLACES = 6
MAX_PLACES = 300

_CHAIN = indices(LANDMARKS, "ankle", "knee", "hip", "shoulder").reshape(4, 2)


def pedestrians_log_likelihood(landmarks: Array, track_ids: Array, camera: Camera, focal_scales: Array) -> Array:
    """For `camera` with its focal length multiplied by each scale; all 0 if the people say nothing."""
    chain = landmarks[:, _CHAIN, PIXEL].mean(2)
    height_px = np.linalg.norm(chain[:, -1] - chain[:, 0], axis=1)
    usable = height_px > MIN_STRAIGHTNESS * np.linalg.norm(np.diff(chain, axis=1), axis=2).sum(1)
    usable &= in_picture(chain, np.array(camera.size_px)).all(1) & (landmarks[:, _CHAIN[0], VISIBILITY].mean(1) > 0.6)
    usable &= chain[:, 0, 1] - chain[:, -1, 1] > 0.85 * height_px
    # Errors repeat while a person stays put, so each counts once for each place that they have been.
    octave = np.rint(2 * np.log2(height_px[usable].clip(1)))
    places = np.column_stack([track_ids[usable], chain[usable, 0] / (0.5 * 2 ** (octave / 2))[:, None], octave])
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
        """For the camera's roll and pitch under each focal length."""
        up = unit(np.column_stack([tilts[:, 0], -np.cos(tilts[:, 1]), -np.sin(tilts[:, 1])]))[..., None]
        drop = -np.tan(np.arcsin((feet @ up)[..., 0]))
        rise = np.tan(np.arcsin((shoulders @ up)[..., 0]))
        heights = np.log((drop + rise).clip(1e-4) / drop.clip(1e-3))
        own = heights @ track_mean
        statures = (own[:, first] - np.median(own[:, first], 1, keepdims=True)) / STATURE_SD
        return np.column_stack([(sideways @ up)[..., 0] / LEAN_SD_RAD, (heights - own) / HEIGHT_SD, statures])

    highest_feet = np.arcsin(feet[..., 1].min(1))
    tilts = np.column_stack([np.zeros(len(focal_scales)), np.maximum(0.05, 0.12 / focal_scales - highest_feet)])
    for _ in range(12):
        misses = residuals(tilts)
        jacobian = np.stack([(residuals(tilts + 1e-5 * axis) - misses) / 1e-5 for axis in np.eye(2)], 1)
        weighted = jacobian / (1 + misses**2 / 4)[:, None]
        step = np.linalg.solve(weighted @ jacobian.mT + 10 * np.eye(2), weighted @ misses[..., None])
        tilts -= step[..., 0].clip(-0.1, 0.1)
    return np.asarray(-0.5 * 2.5 * np.log1p(residuals(tilts) ** 2 / 4).sum(1))  # Student's t, at half weight.
