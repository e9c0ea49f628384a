"""Where and when to look for people who are not yet tracked.

The detector sees 224 pixels, so small people need tiles, and there are too many to run on every frame. A shot's first
frame gets them all, but for the smallest if it shows one person who is too large for those. After that the search earns
network runs as time passes: more in a crowd, and while something moves that neither a track nor the camera explains. It
spends them on the tiles that have waited longest, most of all where that motion is, where someone was lost, and at the
level of a crowd's heads. The detector finds heads, and misses small people who are turned away; so moving patches of a
person's shape, and in a crowd the spaces beside those already found, go straight to the landmark network.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...engines.vision.detector import FindPeople, region_around_box
from ...engines.vision.landmarker import PIXEL, Landmarker
from ...scene.arrays import Array
from ...scene.region import Region
from ..frame import Frame
from .appearance import Appearance
from .association import is_person
from .background import Background
from .follower import AS_LARGE

RUNS_PER_S = (10.0, 1.0, 5.0)
CROWD_RUNS_PER_S = 22.0
"""Network runs earned a second with nobody in view, one person and two; and for each further one's worth, since in a
crowd there are always more, half hidden."""
STIRRED_RUNS_PER_S = 4.0
STIRRED_SHARE = 0.01
"""This many more are earned while this share of the picture moves unexplained."""
VAIN_GUESSES = 10
MIN_HOPE = 0.25
"""Those are halved once this many guesses in a row have found nobody, as among leaves, and fall to this share."""
MIN_RUNS_PER_S = 6.0
RUNS_PER_FRAME = (1.0, 0.1, 0.9)
"""The most that is earned in one frame, unless that comes to less than `MIN_RUNS_PER_S`."""
WHOLE_FRAME_RUNS = 6
"""What a detector that needs no tiles is charged."""
TILE_SIDES = (1.0, 0.6, 0.33)
"""The sides of the tiles at each scale, as shares of the picture's short side."""
TILE_OVERLAP = 0.25
MIN_TILE_PX = 112
LARGE_SIDE = 0.6
"""Someone whose region is this share of the picture's short side is large."""
SAME_FACE = 0.06
"""A face this near a tracked nose, as a share of that person's region, is theirs."""
REJECTED_S = 1.0
"""How long a place that held nobody is left alone."""
BESIDE_SHARE = 0.5
"""The chance, in a crowd, that a frame's runs go to the spaces beside known people."""

_HALO = 0.06 * np.array([-1, -1, 1, 1])
"""How far a large person's hair, clothes and shadow reach beyond their box, as shares of their region's side."""
_MAX_GAP_S = 1.0
_MAX_DEBT_RUNS = 10
_RUNS_PER_GUESS = 3
"""Moving patches get one probe for each this many runs of credit, on average."""
_BESIDE_DRAWS = 4
_BESIDE_LOG_SCALE = -1, 0.2
"""The range of the logarithm of a guessed neighbour's size over the known person's."""
_BESIDE_SPREAD = 0.6
_HEAD_TO_HIPS = 0.28
_TAKEN_WITHIN = 0.07
"""These three are shares of a region's side."""
_MIN_BESIDE_TILES = 0.8
_SIZE_EXPONENT = 1.5
_MOTION_GAIN = 6
_FULL_MOTION = 0.05
_LOSS_GAIN = 2
"""A tile's priority grows with its side, with its share of foreground up to `_FULL_MOTION`, and with lost tracks."""
_HEADLESS_GAIN = 0.2
"""In a crowd it is this much for a tile that is above or below everyone's head."""
_SECOND_PASS_SCORE = 0.5
_SAME_REGION = 0.12
"""Regions whose centre and side differ by less than this share of the side are the same place."""
_CLOSING_PX = (5, 1)
_MIN_PATCH_PX = 16
_MIN_ASPECT = 0.9
_MAX_ASPECT = 6
_MIN_FILL = 0.3
"""A moving patch may be a person if its height, height over width, and share of its box are within these."""
_MIN_SIZE_BESIDE = 0.35
"""A toddler's size over an adult's is more than this."""
_MAX_TILES_ACROSS = 16
_TURNS = 8


class Probe(NamedTuple):
    """One place to look."""

    region: Region
    is_tile: bool
    """Whether the region is a tile for the detector; otherwise it is a guess at one person."""


class Findings(NamedTuple):
    """What a probe found: new people, regions that held nobody, and how many network runs that took."""

    people: list[Appearance]
    rejected: list[Region]
    runs: int


class Search:
    """The scheduler of one shot's probes, which keeps them within a budget of network runs."""

    def __init__(self, size_px: tuple[int, int], tiled: bool = True, eagerness: float = math.inf) -> None:
        """`eagerness` is a factor on what is earned a second. If it is infinite, the first frame gets every tile."""
        sides = [side for share in TILE_SIDES if tiled and MIN_TILE_PX <= (side := share * min(size_px)) < max(size_px)]
        whole = Region(size_px[0] / 2, size_px[1] / 2, max(size_px))
        self._tiles = np.array([whole, *(tile for side in sides for tile in _grid(size_px, side))])
        self._is_smallest = self._tiles[:, 2] < TILE_SIDES[-2] * min(size_px)
        self._size_px = size_px
        self._vain_guesses = 0
        self._waited_s = np.zeros(len(self._tiles))
        self._credit = 0.0
        self._last_s = 0.0
        self._rng = np.random.default_rng(0)
        self._eagerness = eagerness
        self._background = Background()
        self._rejected: list[tuple[float, Region]] = []

    @property
    def rejected(self) -> list[Region]:
        return [region for _, region in self._rejected]

    @property
    def first_stages(self) -> Sequence[Callable[[Sequence[Appearance]], list[Probe]]]:
        """A shot's first search. Each stage gives probes, going by whom the earlier ones have found."""
        whole = Probe(Region(*self._tiles[0]), True)
        return lambda _: [whole], self._larger_tiles, self._smallest_tiles, self._turns_of_the_whole

    def watch(self, frame: Frame, people: Iterable[Appearance], corners: Array | None) -> None:
        """Take in a frame, who is in it, and the scene's corners if they have been followed."""
        large_px = LARGE_SIDE * min(self._size_px)
        boxes_px = (each.sighting.box_px + (each.side_px > large_px) * each.side_px * _HALO for each in people)
        self._background.update(frame, boxes_px, corners)

    def probes(self, time_s: float, known: Sequence[Appearance], lost: Sequence[Region], is_round: bool) -> list[Probe]:
        """What to try in this frame. Runs are spent only in a round, when it is known just where everyone is."""
        gap_s = min(abs(time_s - self._last_s), _MAX_GAP_S)
        self._last_s = time_s
        moving = self._background.moving
        if moving is None:
            return []
        hope = max(1 / (1 + self._vain_guesses / VAIN_GUESSES), MIN_HOPE)
        stirred = hope * STIRRED_RUNS_PER_S * min(self._background.moving_share / STIRRED_SHARE, 1)
        listed = min(len(known), len(RUNS_PER_S) - 1)
        further = max(_crowd_size(known) - listed, 0)
        runs_per_s = RUNS_PER_S[listed] + CROWD_RUNS_PER_S * further + stirred
        wanted = self._eagerness * runs_per_s * max(gap_s, 1e-6)
        nobody, one, each = RUNS_PER_FRAME
        most = max(one + each * (len(known) - 1) if known else nobody, MIN_RUNS_PER_S * gap_s)
        self._credit = max(self._credit, -_MAX_DEBT_RUNS) + min(wanted, most)
        self._waited_s = self._waited_s + gap_s
        if self._credit < 1 or not is_round:
            return []

        self._rejected = [(when_s, region) for when_s, region in self._rejected if abs(time_s - when_s) < REJECTED_S]
        scale = moving.shape[1] / self._size_px[0]
        patches = (region for region in _moving_regions(moving, scale) if not _is_too_small(region, known))
        guesses = [region for region in patches if not _near_any(region, self.rejected)]
        count = int(self._credit / _RUNS_PER_GUESS + self._rng.random())
        probes = [Probe(region, False) for region in guesses[: min(count, int(self._credit))]]
        self._vain_guesses += len(probes)
        if len(known) > 1 and self._rng.random() < BESIDE_SHARE:
            probes += [Probe(region, False) for region in self._beside(known, int(self._credit) - len(probes))]
        for n in np.argsort(-self._waited_s * self._interest(moving, scale, known, lost))[
            : int(self._credit) - len(probes)
        ]:
            probes.append(Probe(Region(*self._tiles[n]), True))
            self._waited_s[n] = 0
        self._credit -= len(probes)
        return probes

    def report(self, findings: Findings, time_s: float) -> None:
        """Charge a probe's further runs to the budget, and remember where it found nobody.

        The first search is free, or paying it off would leave the next seconds unwatched.
        """
        if self._background.moving is not None:
            self._credit -= findings.runs - 1
        if findings.people:
            self._vain_guesses = 0
        self._rejected += [(time_s, region) for region in findings.rejected]

    def _larger_tiles(self, known: Sequence[Appearance]) -> list[Probe]:
        is_put_off = np.zeros(len(self._tiles), bool)
        if len(known) == 1 and known[0].side_px > LARGE_SIDE * min(self._size_px):
            box_px = known[0].sighting.box_px
            is_put_off |= ((self._tiles[:, :2] > box_px[:2]) & (self._tiles[:, :2] < box_px[2:])).all(1)
        return self._first_tiles(~self._is_smallest, is_put_off)

    def _smallest_tiles(self, known: Sequence[Appearance]) -> list[Probe]:
        is_one_large = len(known) == 1 and known[0].side_px > TILE_SIDES[-1] * min(self._size_px)
        return self._first_tiles(self._is_smallest, np.array(is_one_large))

    def _turns_of_the_whole(self, known: Sequence[Appearance]) -> list[Probe]:
        """A photograph that seems empty may be filled by someone whose head the detector cannot make out."""
        if known or self._eagerness < math.inf:
            return []
        x_px, y_px, side_px, _ = self._tiles[0]
        return [Probe(Region(x_px, y_px, side_px, n * math.tau / _TURNS), False) for n in range(_TURNS)]

    def _first_tiles(self, is_due: Array, is_put_off: Array) -> list[Probe]:
        """Those that are put off go first when their turn comes. The whole picture has had its own stage."""
        is_put_off = is_due & is_put_off & (self._eagerness < math.inf)
        self._waited_s[is_put_off] = _MAX_GAP_S
        return [Probe(Region(*tile), True) for tile in self._tiles[1:][(is_due & ~is_put_off)[1:]]]

    def _beside(self, known: Sequence[Appearance], count: int) -> list[Region]:
        """Guesses at others in the same crowd: nearby or farther off, with their heads at about the same level."""
        regions: list[Region] = []
        for _ in range(_BESIDE_DRAWS * count):
            other = known[int(self._rng.integers(len(known)))]
            side_px = other.side_px * math.exp(self._rng.uniform(*_BESIDE_LOG_SCALE))
            x_px, y_px = other.spine_px[0] + (
                self._rng.normal(0, _BESIDE_SPREAD * other.side_px),
                _HEAD_TO_HIPS * side_px,
            )
            taken = any(abs(person.place_px[0] - x_px) < _TAKEN_WITHIN * person.side_px for person in known)
            if (
                0 < x_px < self._size_px[0]
                and side_px > MIN_TILE_PX * _MIN_BESIDE_TILES
                and not taken
                and len(regions) < count
            ):
                regions.append(Region(x_px, y_px, side_px))
        return regions

    def _interest(self, moving: Array, scale: float, known: Sequence[Appearance], lost: Sequence[Region]) -> Array:
        """Each tile's priority for each second that it has waited."""
        centres = self._tiles[:, :2]
        halves = self._tiles[:, 2:3] / 2
        (x0, y0), (x1, y1) = (
            ((centres + s * halves) * scale).clip(0, moving.shape[::-1]).astype(int).T for s in (-1, 1)
        )
        sums = cv2.integral(moving)
        motion = (sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]) / ((x1 - x0) * (y1 - y0) + 1)
        losses = sum((abs(centres - region[:2]) < halves).all(1) for region in lost)
        gains = 1 + _MOTION_GAIN * (motion / _FULL_MOTION).clip(max=1) + _LOSS_GAIN * losses
        if _crowd_size(known) > len(RUNS_PER_S) - 1:
            heads_px = np.array([person.spine_px[0, 1] for person in known])
            gains = gains * np.where((abs(centres[:, 1:] - heads_px) < halves).any(1), 1, _HEADLESS_GAIN)
        return np.asarray(halves[:, 0] ** _SIZE_EXPONENT * gains)


def try_probe(
    probe: Probe,
    frame: Frame,
    detector: FindPeople,
    landmarker: Landmarker,
    known: Sequence[Appearance],
    rejected: Sequence[Region],
) -> Findings:
    """People who are not among `known`, and whom the landmark network also takes for people."""
    image = frame.pixels
    people: list[Appearance] = []
    figures = [person.figure for person in known]
    failed = []
    runs = probe.is_tile * (1 if detector.needs_tiles else WHOLE_FRAME_RUNS)
    for region, face_px in detector(image, probe.region) if probe.is_tile else [(probe.region, None)]:
        if _near_any(region, rejected) or (face_px is not None and _has_face(face_px, (*known, *people))):
            continue
        sighting = landmarker(image, region, figures)
        runs = runs + 1
        if sighting.score > _SECOND_PASS_SCORE:  # The first region is rough; the second is the one to judge by.
            runs = runs + 1
            person = Appearance.of(landmarker(image, sighting.region, figures), image)
            if is_person(person) and not _has_face(person.sighting.landmarks[0, PIXEL], known):
                people.append(person)
                figures.append(person.figure)
                continue
        failed.append(region)
    return Findings(people, failed, runs)


def _has_face(face_px: Array, people: Sequence[Appearance]) -> bool:
    return any(
        math.dist(person.sighting.landmarks[0, PIXEL], face_px) < SAME_FACE * person.side_px for person in people
    )


def _crowd_size(known: Sequence[Appearance]) -> float:
    """Those who are much smaller than the largest count for less: someone with onlookers far behind is no crowd."""
    sides_px = [person.side_px for person in known]
    return sum(min(side_px / (AS_LARGE * max(sides_px)), 1) for side_px in sides_px)


def _is_too_small(region: Region, known: Sequence[Appearance]) -> bool:
    """Whether it is as low in the picture as someone, and so as near, and yet much smaller: a ball or a foot."""
    return any(
        region.side_px < _MIN_SIZE_BESIDE * person.side_px and region.y_px > person.sighting.region.y_px
        for person in known
    )


def _near_any(region: Region, others: Sequence[Region]) -> bool:
    return any(math.dist(region[:3], other[:3]) < _SAME_REGION * region.side_px for other in others)


def _moving_regions(moving: Array, scale: float) -> list[Region]:
    """Regions around moving patches that stand upright, the largest first."""
    joined = cv2.morphologyEx(moving, cv2.MORPH_CLOSE, np.ones(_CLOSING_PX, np.uint8))
    patches: Array = cv2.connectedComponentsWithStats(joined)[2][1:]
    width, height, area = patches[:, 2:].T
    upright = patches[
        (height >= _MIN_PATCH_PX)
        & (height > _MIN_ASPECT * width)
        & (height < _MAX_ASPECT * width)
        & (area > _MIN_FILL * width * height)
    ]
    return [
        region_around_box(np.array([x, y, x + w, y + h]) / scale)
        for x, y, w, h, _ in upright[np.argsort(-upright[:, 4])]
    ]


def _grid(size_px: tuple[int, int], side_px: float) -> list[Region]:
    """Overlapping tiles of one size that cover the picture."""
    counts = (1 + math.ceil((length - side_px) / (side_px * (1 - TILE_OVERLAP))) for length in size_px)
    xs, ys = (
        np.linspace(side_px / 2, length - side_px / 2, min(n, _MAX_TILES_ACROSS))
        for length, n in zip(size_px, counts, strict=True)
    )
    return [Region(x, y, side_px) for y in ys for x in xs]
