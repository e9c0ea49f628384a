"""Where and when to look for people who are not yet tracked.

The detector sees 224 pixels, so small people need tiles, and there are too many to run on every frame. A shot's first
frame gets them all. After that the search earns network runs with each frame, and spends them on the tiles that have
waited longest, most of all where something moves that no track explains or where someone was lost. The detector finds
heads, and misses small people who are turned away; so moving patches of a person's shape, and in a crowd the spaces
beside those already found, go straight to the landmark network.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...engines.vision.detector import FindPeople, region_around_box
from ...engines.vision.landmarker import PIXEL, Landmarker
from ...scene.arrays import Array, Image
from ...scene.region import Region
from .appearance import Appearance
from .association import is_person

MIN_RUNS_PER_S = 6.0
RUNS_PER_FRAME = (1.0, 0.1, 0.9)
"""With nobody in view, with one person, and for each further one: under half of all the networks' work."""
WHOLE_FRAME_RUNS = 6
"""What a detector that needs no tiles is charged."""
TILE_SIDES = (1.0, 0.6, 0.33)
"""As shares of the picture's short side."""
TILE_OVERLAP = 0.25
MIN_TILE_PX = 112
SAME_FACE = 0.06
"""A face this near a tracked nose, as a share of that person's region, is theirs."""
REJECTED_S = 1.0
"""How long a place that held nobody is left alone."""
BESIDE_SHARE = 0.5
BACKGROUND_S = 2.0
MOVING_LEVELS = 18


class Probe(NamedTuple):
    region: Region
    is_tile: bool
    """For the detector; otherwise the region is a guess at one person."""


class Findings(NamedTuple):
    people: list[Appearance]
    rejected: list[Region]
    runs: int


class Search:
    def __init__(self, size_px: tuple[int, int], tiled: bool = True) -> None:
        sides = [side for share in TILE_SIDES if tiled and MIN_TILE_PX <= (side := share * min(size_px)) < max(size_px)]
        whole = Region(size_px[0] / 2, size_px[1] / 2, max(size_px))
        self._tiles = np.array([whole, *(tile for side in sides for tile in _grid(size_px, side))])
        self._size_px = size_px
        self._waited_s = np.zeros(len(self._tiles))
        self._credit = 0.0
        self._last_s = 0.0
        self._rng = np.random.default_rng(0)
        self._background: Array | None = None
        self._rejected: list[tuple[float, Region]] = []

    @property
    def rejected(self) -> list[Region]:
        return [region for _, region in self._rejected]

    def probes(self, grey: Array, time_s: float, known: Sequence[Appearance], lost: Sequence[Region]) -> list[Probe]:
        """What to try in this frame, of which `grey` is a small copy."""
        gap_s = min(abs(time_s - self._last_s), 1.0)
        self._last_s = time_s
        if self._background is None:
            self._background = grey.astype(np.float32)
            return [Probe(Region(*tile), True) for tile in self._tiles]
        cv2.accumulateWeighted(grey, self._background, 1 - math.exp(-gap_s / BACKGROUND_S))
        nobody, one, further = RUNS_PER_FRAME
        earned = max(one + further * (len(known) - 1) if known else nobody, MIN_RUNS_PER_S * gap_s)
        self._credit = max(self._credit, -10) + earned
        self._waited_s = self._waited_s + gap_s
        if self._credit < 1:
            return []

        self._rejected = [(when_s, region) for when_s, region in self._rejected if abs(time_s - when_s) < REJECTED_S]
        scale = grey.shape[1] / self._size_px[0]
        moving = (cv2.absdiff(grey.astype(np.float32), self._background) > MOVING_LEVELS).astype(np.uint8)
        for look in known:
            x0, y0, x1, y1 = (look.sighting.box_px * scale).clip(0).astype(int)
            moving[y0:y1, x0:x1] = 0
        guesses = [region for region in _figures(moving, scale) if not _near_any(region, self.rejected)]
        probes = [Probe(region, False) for region in guesses[: int(self._credit + 2) // 3]]
        if len(known) > 1 and self._rng.random() < BESIDE_SHARE:
            probes += [Probe(region, False) for region in self._beside(known, int(self._credit) - len(probes))]
        for n in np.argsort(-self._waited_s * self._interest(moving, scale, lost))[: int(self._credit) - len(probes)]:
            probes.append(Probe(Region(*self._tiles[n]), True))
            self._waited_s[n] = 0
        self._credit -= len(probes)
        return probes

    def report(self, findings: Findings, time_s: float) -> None:
        self._credit -= findings.runs - 1
        self._rejected += [(time_s, region) for region in findings.rejected]

    def _beside(self, known: Sequence[Appearance], count: int) -> list[Region]:
        """Guesses at others in the same crowd: nearby or farther off, with their heads at about the same level."""
        regions: list[Region] = []
        for _ in range(4 * count):
            other = known[int(self._rng.integers(len(known)))]
            side_px = other.side_px * math.exp(self._rng.uniform(-1, 0.2))
            x_px, y_px = other.spine_px[0] + (self._rng.normal(0, 0.6 * other.side_px), 0.28 * side_px)
            taken = any(abs(look.place_px[0] - x_px) < 0.07 * look.side_px for look in known)
            if 0 < x_px < self._size_px[0] and side_px > MIN_TILE_PX * 0.8 and not taken and len(regions) < count:
                regions.append(Region(x_px, y_px, side_px))
        return regions

    def _interest(self, moving: Array, scale: float, lost: Sequence[Region]) -> Array:
        centres = self._tiles[:, :2]
        halves = self._tiles[:, 2:3] / 2
        (x0, y0), (x1, y1) = (
            ((centres + s * halves) * scale).clip(0, moving.shape[::-1]).astype(int).T for s in (-1, 1)
        )
        sums = cv2.integral(moving)
        motion = (sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]) / ((x1 - x0) * (y1 - y0) + 1)
        losses = sum((abs(centres - region[:2]) < halves).all(1) for region in lost)
        return np.asarray(halves[:, 0] ** 1.5 * (1 + 6 * (motion / 0.05).clip(max=1) + 2 * losses))


def try_probe(
    probe: Probe,
    image: Image,
    detector: FindPeople,
    landmarker: Landmarker,
    known: Sequence[Appearance],
    rejected: Sequence[Region],
) -> Findings:
    """People who are not among `known`, and whom the landmark network also takes for people."""
    people: list[Appearance] = []
    figures = [look.figure for look in known]
    failed = []
    runs = probe.is_tile * (1 if detector.needs_tiles else WHOLE_FRAME_RUNS)
    for region, face_px in detector(image, probe.region) if probe.is_tile else [(probe.region, None)]:
        if _near_any(region, rejected) or (face_px is not None and _has_face(face_px, (*known, *people))):
            continue
        sighting = landmarker(image, region, figures)
        runs = runs + 1
        if sighting.score > 0.5:  # The first region is rough; the second look is the one to judge by.
            sighting = landmarker(image, sighting.region, figures)
            runs = runs + 1
        look = Appearance.of(sighting, image)
        if is_person(look) and not _has_face(sighting.landmarks[0, PIXEL], known):
            people.append(look)
            figures.append(look.figure)
        else:
            failed.append(region)
    return Findings(people, failed, runs)


def _has_face(face_px: Array, people: Sequence[Appearance]) -> bool:
    return any(math.dist(look.sighting.landmarks[0, PIXEL], face_px) < SAME_FACE * look.side_px for look in people)


def _near_any(region: Region, others: Sequence[Region]) -> bool:
    return any(math.dist(region[:3], other[:3]) < 0.12 * region.side_px for other in others)


def _figures(moving: Array, scale: float) -> list[Region]:
    """Regions around moving patches that stand upright, the largest first."""
    joined = cv2.morphologyEx(moving, cv2.MORPH_CLOSE, np.ones((5, 1), np.uint8))
    patches: Array = cv2.connectedComponentsWithStats(joined)[2][1:]
    width, height, area = patches[:, 2:].T
    upright = patches[(height >= 16) & (height > 0.9 * width) & (height < 6 * width) & (area > 0.3 * width * height)]
    return [
        region_around_box(np.array([x, y, x + w, y + h]) / scale)
        for x, y, w, h, _ in upright[np.argsort(-upright[:, 4])]
    ]


def _grid(size_px: tuple[int, int], side_px: float) -> list[Region]:
    counts = (1 + math.ceil((length - side_px) / (side_px * (1 - TILE_OVERLAP))) for length in size_px)
    xs, ys = (
        np.linspace(side_px / 2, length - side_px / 2, min(n, 16)) for length, n in zip(size_px, counts, strict=True)
    )
    return [Region(x, y, side_px) for y in ys for x in xs]
