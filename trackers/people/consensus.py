"""Several looks at someone in a still picture.

The network's guess at a point that it cannot make out, such as a foot in grass, changes with every crop. In a video the
neighbouring frames average that away. A still picture has only other crops of itself.
"""

from collections.abc import Sequence

import numpy as np

from ...engines.vision.bystanders import Figure
from ...engines.vision.landmarker import PEAK, PIXEL, Landmarker, Sighting
from ...scene.region import REGION_M, Pixels
from .association import MIN_SCORE

# Chosen on rendered people.
VIEWS = (0.0, False), (0.0, True), (0.3, True), (-0.3, False)
"""How far the region is turned, and whether it is mirrored."""
AGREE_M = 0.135
ASTRAY_M = 0.225
"""A landmark counts less as it passes the first from the most typical look's. None counts as farther than the second
when that look is chosen."""


def consensus(landmarker: Landmarker, image: Pixels, first: Sighting, figures: Sequence[Figure]) -> Sighting:
    """The look that is most like the others, with each landmark the mean of those that agree with it."""
    region = first.region
    looks = [
        landmarker(image, region._replace(turn_rad=region.turn_rad + turn_rad), figures, mirrored=mirrored)
        for turn_rad, mirrored in VIEWS
    ]
    looks = [first, *(look for look in looks if look.score >= MIN_SCORE)]
    landmarks = np.array([look.landmarks for look in looks])
    gaps_m = np.linalg.norm(landmarks[:, None, :, PIXEL] - landmarks[..., PIXEL], axis=-1) * REGION_M / region.side_px
    typical = int((gaps_m.clip(max=ASTRAY_M).mean(2) @ [look.heat_peak**2 for look in looks]).argmin())
    weights = (landmarks[..., PEAK] ** 2 + 1e-3) * np.exp(-((gaps_m[typical] / AGREE_M) ** 2))
    mean = (weights[..., None] * landmarks).sum(0) / weights.sum(0)[:, None]
    return looks[typical]._replace(landmarks=mean.astype(np.float32))
