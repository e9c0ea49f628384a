"""Which lens a shot was taken with.

A lens is known (given, or read from the file) or estimated. The estimate weighs focal lengths by a prior and by each
cue's likelihood: the scene's lines, the people, the camera's turning, and the engine's network.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...engines.engine import Engine
from ...engines.vision.lines import align, find_segments
from ...scene.arrays import Array, Image
from ...scene.camera import Camera, focal_length_px
from ...scene.errors import LivemeshError
from ...scene.results.frames import Shot
from .panning import FOCALS, Panning
from .pedestrians import pedestrians_log_likelihood

PRIOR_SHORT_SIDE_DEG = 43.0
"""What a common webcam (78 degrees on the diagonal) and a phone's main camera show of 16:9 video. Crops to other
shapes mostly cut the long side, so the short one is what lenses have in common."""

LOG_SCALES = np.linspace(-1.0, 1.8, 36)
"""The focal lengths that are weighed, as logarithms of their ratio to the prior's: from 94 degrees to 7."""
_FINE = np.linspace(LOG_SCALES[0], LOG_SCALES[-1], 561)

CUE_FAILS = 0.1
"""The chance that a cue is simply wrong, as lines are in a room with no right angles."""
PINHOLE_SD = 0.03
"""Distortion and an off-centre lens leave the focal length this uncertain, however clear the scene."""
PANNING_SD = 0.04
"""A hand does not turn a camera about its lens, which misleads that cue by about this much."""
ENDLESS_EVIDENCE = 2.0
"""The most log likelihood that edges give for a long lens if they fit ever better as it grows."""
TRUSTED_NETWORK_SD = 0.2
"""A network this good, as the official HumanFoV is, has learnt the prior and the other cues, and decides alone."""
MIN_CONTRAST = 6.0
"""A picture whose grey levels deviate less than this is blank."""


def _normal(mean: float, sd: float) -> Array:
    return np.asarray(np.exp(-0.5 * ((_FINE - mean) / sd) ** 2) / sd)


_VIDEO_PRIOR = 0.7 * _normal(0, 0.18) + 0.3 * _normal(0.1, 0.5)
_PHOTO_PRIOR = 0.4 * _normal(-0.2, 0.15) + 0.6 * _normal(0.2, 0.5)
"""Phones take 4:3 photographs of about 53 degrees; other cameras zoom."""


def prior_camera(size_px: tuple[int, int], log_scale: float = 0.0) -> Camera:
    return Camera.from_focal(focal_length_px(PRIOR_SHORT_SIDE_DEG, min(size_px)) * math.exp(log_scale), size_px)


def vfov_sd_deg(camera: Camera, focal_sd: float) -> float:
    """From the deviation of the focal length, as a share of it."""
    return math.degrees(focal_sd * math.sin(math.radians(camera.vfov_deg)))


def is_blank(image: Image) -> bool:
    step = max(1, min(image.shape[:2]) // 40)
    return bool(image[::step, ::step, 1].std() < MIN_CONTRAST)


class LensCues(NamedTuple):
    """What one picture says of its lens."""

    size_px: tuple[int, int]
    segments: Array
    """Its straight edges, as `find_segments` gives them."""
    lines: Array
    """The log likelihood of each of `LOG_SCALES`, going by those edges."""
    network: float
    """The log scale that the engine's network suggests; NaN if it suggests none."""
    network_sd: float
    time_s: float

    @classmethod
    def of(
        cls, image: Image, people_px: Sequence[Array], engine: Engine | None, time_s: float = 0.0, is_first: bool = True
    ) -> "LensCues":
        """Without an engine only the edges are found, for the floor. A network that is not trusted is asked only of
        a take's first picture, since it counts for little and would say much the same again."""
        size_px = image.shape[1], image.shape[0]
        segments = find_segments(image, people_px)
        if engine is None:
            return cls(size_px, segments, np.zeros(len(LOG_SCALES)), math.nan, math.inf, time_s)
        lines = align(segments, prior_camera(size_px), np.exp(LOG_SCALES)).log_likelihood
        if not (is_first or engine.lens_sd < TRUSTED_NETWORK_SD):
            return cls(size_px, segments, lines, math.nan, math.inf, time_s)
        network = math.log(focal_length_px(engine.vfov_deg(image), size_px[1]) / prior_camera(size_px).K[1, 1])
        return cls(size_px, segments, lines, network, engine.lens_sd, time_s)


@dataclass
class LensEvidence:
    """What has been seen through one lens. It holds for any size of the same picture."""

    is_photo: bool
    lines: list[Array] = field(default_factory=list)
    network: list[float] = field(default_factory=list)
    network_sd: float = math.inf
    people: Array = field(default_factory=lambda: np.zeros(len(LOG_SCALES)))
    panning: Array = field(default_factory=lambda: np.zeros(len(_FINE)))
    panning_fails: float = CUE_FAILS
    """Unlike the others, this cue has to find the same lens in each of several pairs of frames."""

    def add(self, cues: LensCues) -> None:
        self.lines.append(cues.lines)
        if math.isfinite(cues.network):
            self.network.append(cues.network)
            self.network_sd = cues.network_sd

    def add_people(self, landmarks: Array, track_ids: Array, size_px: tuple[int, int]) -> None:
        self.people = pedestrians_log_likelihood(landmarks, track_ids, prior_camera(size_px), np.exp(LOG_SCALES))

    def add_panning(self, panning: Panning, size_px: tuple[int, int]) -> None:
        log_likelihood, pairs = panning.log_likelihood()
        self.panning_fails = CUE_FAILS / min(max(pairs, 1) ** 2, 100)
        log_scales = np.log(FOCALS * max(size_px) / prior_camera(size_px).K[1, 1])
        blur = np.exp(-0.5 * ((_FINE[:, None] - log_scales) / PANNING_SD) ** 2) + 1e-300
        self.panning = np.log(blur @ np.exp(log_likelihood - log_likelihood.max()) / blur.sum(1) + 1e-30)

    def shot(self, size_px: tuple[int, int]) -> Shot:
        """The median lens. Pictures of one scene repeat each other's errors, so they are averaged, not multiplied."""
        if self.network and self.network_sd < TRUSTED_NETWORK_SD:
            camera = prior_camera(size_px, float(np.median(self.network)))
            return Shot(camera, "estimate", vfov_sd_deg(camera, self.network_sd))
        prior = _PHOTO_PRIOR if self.is_photo else _VIDEO_PRIOR
        cues = [_unless_endless(np.mean(self.lines, 0))] if self.lines else []
        if self.network:
            cues.append(-0.5 * ((LOG_SCALES - np.median(self.network)) / self.network_sd) ** 2)
        weights = prior.copy()
        fine_cues = [(np.interp(_FINE, LOG_SCALES, coarse), CUE_FAILS) for coarse in (*cues, self.people)]
        for cue, fails in (*fine_cues, (self.panning, self.panning_fails)):
            likelihood = np.exp(cue - cue.max())
            weights *= fails + (1 - fails) * likelihood / np.average(likelihood, weights=prior)
        long, middle, short = (
            prior_camera(size_px, log_scale)
            for log_scale in np.interp((0.84, 0.5, 0.16), np.cumsum(weights) / weights.sum(), _FINE)
        )
        informed = abs(weights / weights.sum() - prior / prior.sum()).sum() > 0.1
        return Shot(
            middle,
            "estimate" if informed else "prior",
            math.hypot((short.vfov_deg - long.vfov_deg) / 2, vfov_sd_deg(middle, PINHOLE_SD)),
        )


def _unless_endless(lines: Array) -> Array:
    """Edges with no best lens in the range may be those of a telephoto, but more often are not at right angles."""
    return lines if lines.argmax() < len(lines) - 1 else np.maximum(lines, lines[-1] - ENDLESS_EVIDENCE)


def calibrated(calibration: Camera, size_px: tuple[int, int]) -> Camera:
    """The calibration for pictures of this size."""
    (width, height) = size_px
    (known_width, known_height) = calibration.size_px
    if not any(calibration.size_px):  # The file gave no size, but a principal point is always near the middle.
        cx, cy = calibration.K[:2, 2]
        if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > 0.12:
            raise LivemeshError(
                f"the calibration's principal point ({cx:.0f}, {cy:.0f}) is far from the middle of a {width} x "
                f"{height} picture; add the width and height that it was made for"
            )
        return Camera(calibration.K, size_px, calibration.distortion)
    if abs(width * known_height / (height * known_width) - 1) > 0.02:
        raise LivemeshError(
            f"the calibration is for {known_width} x {known_height} pictures, but the upright picture is "
            f"{width} x {height}, another shape"
        )
    return calibration.resized(size_px)
