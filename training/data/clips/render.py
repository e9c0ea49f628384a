"""Follow rendered people through short clips with the landmark network, and keep what it says beside the truth.

Its mistakes on them, and how those last, are the noise that we train with: the bias at hips and shoulders, guesses for
hidden or blurred limbs, exchanged limbs, and regions that lag behind a tumble.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from tqdm.contrib.concurrent import thread_map

from ....engines.backends.openvino_backend import OpenVinoBackend
from ....engines.open.view import Rays, in_picture
from ....engines.store import ModelStore
from ....engines.vision import silhouette
from ....engines.vision.landmarker import COLUMNS, DEPTH, PIXEL, UNREFINED, Landmarker
from ....scene.arrays import Array
from ....scene.errors import LivemeshError
from ....scene.files import atomic_path
from ....scene.region import Region
from ....scene.skeleton import LANDMARKS, indices
from ....trackers.body.flips import FlipMender
from ....trackers.people.association import MIN_SCORE
from ....trackers.people.track import needs_second_pass
from ...body.bake import adult_body
from ..mocap import Mocap
from ..poses.contacts import contacts
from ..poses.drawn import completed
from ..poses.proportions import body_of_any_age
from ..poses.shins import with_true_shins
from ..scenes import Staged, stage
from ..studio import Shoot, Studio

CLIP_ROWS = 32
"""The number of sightings in a clip."""

_CLIPS_PER_PART = 50
_PARTS_PER_HELD_OUT = 40
_POSED_PER_RENDERED = 3
_DRAWN_CLIPS = 10_000
_CHILD_CHANCE = 0.1
_SILHOUETTE_STEP = 4
_TRUNK = indices(LANDMARKS, "nose", "shoulder", "hip")
_MIN_DEPTH_M = 0.3

_FIRST_AIM_SD = 0.02, 0.02, 0.06, 0.12
"""How a region is off when someone has just been found: its centre and its side as shares of that, and its turn."""
_FORESEEN = 0.7
"""The share of a person's move since their last sighting that tracking predicts."""
_FOUND_AGAIN_CHANCE = 0.1


@dataclass(frozen=True)
class Moving(Staged):
    """Clips of `CLIP_ROWS` rows each, on `body_of_any_age`. The fields' names are the keys of the files."""

    points: Array
    """(n, 33, 3) where the landmarks truly are."""
    contact: Array
    """See `contacts.contacts`."""
    is_seen: Array
    """Whether the row is a sighting. In the others the clip has ended, or the person is out of view or lost."""

    @staticmethod
    def drawn(mocap: Mocap, clips: int, rng: np.random.Generator) -> "Moving":
        body = adult_body()
        staged = stage(body, mocap, clips, rng, CLIP_ROWS)
        childhood = (rng.random(clips) < _CHILD_CHANCE) * rng.uniform(0.2, 1, clips)
        betas = np.column_stack([staged.betas, childhood.repeat(CLIP_ROWS)])
        points = body_of_any_age().points(body_of_any_age().landmarks, staged.rotations, betas, staged.transl)
        trunk = points[:, _TRUNK]
        size_px = staged.size_px[:, None]
        is_inside = in_picture(trunk[..., :2] / trunk[..., 2:] * staged.focal_px[:, None, None] + size_px / 2, size_px)
        has_ended = np.diff(staged.mocap_frame, prepend=-1) == 0
        is_seen = (is_inside.sum(1) > 1) & (trunk[..., 2] > _MIN_DEPTH_M).all(1) & ~has_ended
        contact = contacts(body, mocap, staged.mocap_frame)
        return Moving(**vars(staged) | {"betas": betas}, points=points, contact=contact, is_seen=is_seen)

    def save(self, path: Path) -> None:
        with atomic_path(path) as draft:
            np.savez(draft, **{name: a.astype("f4") if a.dtype.kind == "f" else a for name, a in vars(self).items()})

    @classmethod
    def load(cls, folder: Path, stem: str) -> Self:
        """All the parts whose names begin with `stem`."""
        parts = [dict(np.load(path)) for path in sorted(folder.glob(f"{stem}-*.npz"))]
        if not parts or not all("time_s" in part for part in parts):
            raise LivemeshError(f"{folder} holds no rendered clips; make them with `livemesh train render`")
        return cls(*(np.concatenate([part.pop(field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class Seen(Moving):
    """Rendered clips, with what the landmark network said of each row."""

    landmarks: Array
    """As `Landmarker` gives them."""
    outline: Array
    """(n, stations, 3) silhouette widths; NaN where they were not measured."""
    labelling: Array
    """How tracking mends the network's flips; see `flips.relabelled`."""

    def rays(self) -> Rays:
        size_px = self.size_px[:, None]
        focal_px = self.focal_px[:, None, None]
        return Rays.of((self.landmarks[..., PIXEL] - size_px / 2) / focal_px, self.landmarks, focal_px, size_px)


def render_people(
    folder: Path, mocap_folder: Path, backgrounds: Path, count: int, store: ModelStore, processes: int,
    silhouettes: bool = True, animations: Sequence[tuple[Array, Array]] = (),
) -> None:  # fmt: skip
    """Fill `folder` with about `count` pictures' worth of clips to train on, and some to validate on.

    Finished parts are kept. Beside each part to train on go more clips that are only posed, which costs next to
    nothing. Only the shape regressor needs `silhouettes`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    clips = math.ceil(count / CLIP_ROWS)
    drawn = min(clips, _DRAWN_CLIPS)
    load = partial(Mocap.load, mocap_folder, mended=with_true_shins)
    mocap = {
        "val": completed(load("val"), adult_body(), 1 + drawn // 8, np.random.default_rng(0)),
        "train": completed(load("train", animations), adult_body(), drawn, np.random.default_rng(1)),
    }

    def make(part: int) -> None:
        split = "train" if part % _PARTS_PER_HELD_OUT else "val"
        if not (path := folder / f"{split}-{part:04}.npz").exists():
            rng = np.random.default_rng(part)
            each = min(clips, _CLIPS_PER_PART)
            if split == "train":
                Moving.drawn(mocap[split], _POSED_PER_RENDERED * each, rng).save(folder / f"posed-{part:04}.npz")
            moving = Moving.drawn(mocap[split], each, rng)
            pool.submit(_observe, moving, backgrounds, store, silhouettes, rng).result().save(path)

    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        thread_map(make, range(1 + math.ceil(clips / _CLIPS_PER_PART)), max_workers=processes + 2, unit="part")


@cache
def _equipment(backgrounds: Path, store: ModelStore) -> tuple[Studio, Landmarker]:
    """A process's own, which keep to one core."""
    cv2.setNumThreads(1)
    return Studio(body_of_any_age(), backgrounds), Landmarker(OpenVinoBackend(store.folder / "compiled", 1), store)


def _observe(moving: Moving, backgrounds: Path, store: ModelStore, silhouettes: bool, rng: np.random.Generator) -> Seen:
    studio, landmarker = _equipment(backgrounds, store)
    n = len(moving)
    landmarks = np.zeros((n, len(LANDMARKS), COLUMNS), np.float32)
    outline = np.full((n, *silhouette.SHAPE), np.nan)
    seen = Seen(**vars(moving), landmarks=landmarks, outline=outline, labelling=np.zeros(n, int))
    for start in range(0, n, CLIP_ROWS):
        clip = seen[start : start + CLIP_ROWS]
        _follow(clip, Shoot(studio, clip, rng), landmarker, silhouettes, rng)
        if len(found := clip[clip.is_seen]):
            clip.labelling[clip.is_seen] = FlipMender().offline(found.rays(), found.time_s)[0]
    return seen


def _follow(clip: Seen, shoot: Shoot, landmarker: Landmarker, silhouettes: bool, rng: np.random.Generator) -> None:
    """Fill in the clip's landmarks. As in tracking, each region comes from the last sighting."""
    last: tuple[Region, Region] | None = None
    for row in np.flatnonzero(clip.is_seen).tolist():
        true = shoot.true_regions[row]
        if last is None or rng.random() < _FOUND_AGAIN_CHANCE:
            region = Region(*rng.normal(true, np.multiply(_FIRST_AIM_SD, [*[true.side_px] * 3, 1])))
        else:
            change = np.subtract(true, last[1])
            change[2:] = 0, math.remainder(change[3], math.tau)
            region = Region(*(last[0] + _FORESEEN * change))
        image, aim, corner_px, scale = shoot.picture(row, region)
        sighting = landmarker(image, aim)
        if needs_second_pass(aim, sighting.region):
            sighting = landmarker(image, sighting.region)
        clip.is_seen[row] = sighting.score >= MIN_SCORE
        x, y, side_px, turn_rad = sighting.region
        found = Region((x + corner_px[0]) / scale, (y + corner_px[1]) / scale, side_px / scale, turn_rad)
        last = (found, true) if clip.is_seen[row] else None
        if silhouettes and row % _SILHOUETTE_STEP == 0 and silhouette.is_measurable(sighting):
            clip.outline[row] = silhouette.measure_silhouette(landmarker, image, sighting) / scale
        sighting.landmarks[:, PIXEL] += corner_px
        sighting.landmarks[:, np.r_[PIXEL, DEPTH, UNREFINED]] /= scale
        clip.landmarks[row] = sighting.landmarks
