"""Show rendered people to the landmark network, and keep what it says beside the truth.

Its mistakes on them (the bias at hips and shoulders, the guesses for hidden limbs) are the noise that we train with.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from tqdm.contrib.concurrent import thread_map

from ...engines.models import Models
from ...engines.open.view import Rays
from ...engines.vision import silhouette
from ...engines.vision.landmarker import DEPTH, PIXEL, Landmarker
from ...scene.arrays import Array, Image, unit
from ...scene.body import BodyModel
from ...scene.camera import Camera
from ...scene.errors import LivemeshError
from ...scene.files import atomic_path
from ...scene.raster import Mesh, draw_meshes, vertex_normals
from ...scene.region import Region
from ...scene.skeleton import BODY_JOINTS, CONTACTS, JOINTS, LANDMARKS, indices
from ..body.bake import adult_body
from .mocap import Mocap, Z, turn
from .poses.contacts import contacts
from .poses.drawn import completed
from .scenes import Staged, stage, travel_m
from .wardrobe import Outfit, Wardrobe, lit

_PEOPLE_PER_PART = 5000
_POSED_PER_RENDERED = 3
_PEOPLE_PER_OUTFIT = 8
_HIPS = indices(LANDMARKS, "hip")
_SHOULDERS = indices(LANDMARKS, "shoulder")
_CURL = np.array([0 if "thumb" in name else -1 if "left" in name else 1 for name in JOINTS[len(BODY_JOINTS) :]])

_MIN_SCORE = 0.5
_REGION_SIDES_PX = 90, 330, 400
"""The least, likeliest and greatest side at which a person's region is rendered."""
_PICTURE_REACH = 0.62
"""How far the rendered part reaches from the region's centre, in its sides."""
_MIN_PICTURE_PX = 8
_FINGER_CURLS_RAD = -0.1, 0.1, 1.2
_OCCLUDER_CHANCE = 0.15
_SMEAR_CHANCE = 0.15
_MAX_SMEAR = 0.03
"""The longest motion blur, as a share of the picture's side."""
_RADIUS_MARGIN = 1.03
_CLOSE_UP_REACH = 1.3
_REGION_JITTER = 0.025


@dataclass(frozen=True)
class Moving(Staged):
    """People in the middle of a clip. The fields' names are the keys of the files."""

    travel_m: Array
    """See `scenes.travel_m`."""
    contact: Array
    """See `contacts.contacts`."""

    @staticmethod
    def drawn(body: BodyModel, mocap: Mocap, n: int, rng: np.random.Generator) -> "Moving":
        staged = stage(body, mocap, n, rng)
        contact = contacts(body, mocap, staged.mocap_frame)
        return Moving(**vars(staged), travel_m=travel_m(body, mocap, staged, rng), contact=contact)

    def save(self, path: Path) -> None:
        with atomic_path(path) as partial:
            np.savez(partial, **{field.name: getattr(self, field.name).astype(np.float32) for field in fields(self)})

    @classmethod
    def load(cls, folder: Path, *stems: str) -> Self:
        """All the parts whose names begin with one of the `stems`. Contacts that a part lacks are unknown."""
        parts = [dict(np.load(path)) for stem in stems for path in sorted(folder.glob(f"{stem}-*.npz"))]
        if not parts:
            raise LivemeshError(f"{folder} holds no rendered people; make them with `livemesh train render`")
        for part in parts:
            part.setdefault("contact", np.full((len(part["betas"]), len(CONTACTS)), np.nan))
        return cls(*(np.concatenate([part[field.name] for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class Seen(Moving):
    """Rendered people, with what the landmark network said of each."""

    landmarks: Array
    """(n, 33, 10) as `Landmarker` gives them."""
    outline: Array
    """(n, stations, 3) silhouette widths; NaN if the person was not clear enough to measure."""

    def rays(self) -> Rays:
        size_px = self.size_px[:, None]
        focal_px = self.focal_px[:, None, None]
        return Rays.of((self.landmarks[..., PIXEL] - size_px / 2) / focal_px, self.landmarks, focal_px, size_px)


def render_people(
    folder: Path, mocap_folder: Path, backgrounds: Path, count: int, models: Models, silhouettes: bool = True
) -> None:
    """Fill `folder` with about `count` people to train on and one part to validate on. Finished parts are kept.

    Beside each part to train on go more people who are only posed, which costs next to nothing. The
    `silhouettes` of those to train on take a third of the time, and only the shape regressor needs them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    body = adult_body()
    studio = Studio(body, backgrounds)
    people = min(count, _PEOPLE_PER_PART)
    mocap = {
        split: completed(Mocap.load(mocap_folder, split), body, 1 + people // 2, np.random.default_rng(seed))
        for seed, split in enumerate(("val", "train"))
    }

    def make(part: int) -> None:
        split = "train" if part else "val"
        if not (path := folder / f"{split}-{part:03}.npz").exists():
            rng = np.random.default_rng(part)
            if part:
                Moving.drawn(body, mocap[split], _POSED_PER_RENDERED * people, rng).save(
                    folder / f"posed-{part:03}.npz"
                )
            studio.observe(models.landmarker, mocap[split], people, silhouettes or not part, rng).save(path)

    thread_map(make, range(1 + math.ceil(count / _PEOPLE_PER_PART)), max_workers=models.parallel_calls + 1, unit="part")


class Studio:
    """Renders dressed people in front of photographs."""

    def __init__(self, body: BodyModel, backgrounds: Path) -> None:
        self._body = body
        self._wardrobe = Wardrobe(body)
        pictures = (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in sorted(backgrounds.glob("*.jpg")))
        self._backgrounds: list[Array] = [picture for picture in pictures if picture is not None]
        if not self._backgrounds:
            raise LivemeshError(f"{backgrounds} holds no .jpg pictures to put behind people")

    def observe(
        self, landmarker: Landmarker, mocap: Mocap, n: int, silhouettes: bool, rng: np.random.Generator
    ) -> Seen:
        """Those of `n` random people that the network takes for people."""
        staged = Moving.drawn(self._body, mocap, n, rng)
        landmarks = []
        scores = []
        widths = np.full((n, *silhouette.SHAPE), np.nan)
        for row, (image, region, corner_px, scale) in enumerate(self.pictures(staged, rng)):
            sighting = landmarker(image, region)
            # The network has its own idea of where the unseen hips are, and tracking follows that.
            if staged.close_up[row]:
                sighting = landmarker(image, sighting.region)
            if silhouettes and silhouette.is_measurable(sighting):
                widths[row] = silhouette.measure_silhouette(landmarker, image, sighting) / scale
            sighting.landmarks[:, PIXEL] = (sighting.landmarks[:, PIXEL] + corner_px) / scale
            sighting.landmarks[:, DEPTH] /= scale
            landmarks.append(sighting.landmarks)
            scores.append(sighting.score)
        seen = Seen(**vars(staged), landmarks=np.array(landmarks), outline=widths)
        return seen[np.array(scores) > _MIN_SCORE]

    def pictures(self, staged: Staged, rng: np.random.Generator) -> Iterator[tuple[Image, Region, Array, float]]:
        """The part of each picture that holds the person, their region in it, its corner and its scale."""
        true = self._body.points(self._body.landmarks, staged.rotations, staged.betas, staged.transl)
        for row in range(len(staged)):
            if row % _PEOPLE_PER_OUTFIT == 0:
                outfit = self._wardrobe.outfit(rng)
            whole = staged.camera(row)
            region = _tracked_region(whole.project(true[row]), staged.close_up[row], rng)
            scale = rng.triangular(*_REGION_SIDES_PX) / region.side_px
            centre = np.array(region[:2]) * scale
            reach = _PICTURE_REACH * region.side_px * scale
            size = np.maximum(np.array(whole.size_px) * scale, _MIN_PICTURE_PX).astype(int)
            corner = (centre - reach).clip(0, size - _MIN_PICTURE_PX).astype(int)
            width, height = (centre + reach).clip(corner + _MIN_PICTURE_PX, size).astype(int) - corner
            K = whole.K * [[scale], [scale], [1]]
            K[:2, 2] -= corner
            image = self._backdrop(width, height, rng)
            draw_meshes(image, Camera(K, (width, height)), [self._mesh(staged, row, outfit, rng)])
            region = Region(centre[0] - corner[0], centre[1] - corner[1], region.side_px * scale, region.turn_rad)
            yield self._spoiled(image, rng), region, corner, scale

    def _mesh(self, staged: Staged, row: int, outfit: Outfit, rng: np.random.Generator) -> Mesh:
        fingers = turn(Z, _CURL * rng.triangular(*_FINGER_CURLS_RAD))
        rest = self._body.rest_vertices(staged.betas[row]) + outfit.padding_m
        rotations = np.concatenate([staged.rotations[row], fingers])
        vertices = self._body.skin(rest, rotations, staged.betas[row], staged.transl[row])
        return Mesh(vertices, self._body.faces, lit(outfit.albedo, vertex_normals(vertices, self._body.faces), rng))

    def _backdrop(self, width: int, height: int, rng: np.random.Generator) -> Image:
        picture = self._backgrounds[rng.integers(len(self._backgrounds))]
        x, y = rng.uniform((0.15, 0.4), (0.85, 0.7)) * picture.shape[1::-1]
        region = Region(x, y, rng.uniform(0.15, 0.5) * len(picture))
        return region.crop(picture, max(width, height), extend_edges=True).pixels()[0, :height, :width].copy()

    def _spoiled(self, image: Image, rng: np.random.Generator) -> Image:
        """The picture with a little blur, and now and then an occluder or motion blur."""
        height, width = image.shape[:2]
        if rng.random() < _OCCLUDER_CHANCE:
            w, h = (rng.uniform(0.1, (0.5, 0.3)) * (width, height)).astype(int) + 1
            x = rng.integers(width - w + 1)
            y = int(rng.triangular(0, 1, 1) * (height - h))
            image[y : y + h, x : x + w] = self._backdrop(w, h, rng)
        if rng.random() < _SMEAR_CHANCE:
            smear_px = 1 + rng.uniform(0, _MAX_SMEAR, 2) * rng.permutation([1, 0.3]) * max(width, height)
            image = np.asarray(cv2.blur(image, smear_px.astype(int).tolist()))
        return np.asarray(cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 0.9), sigmaY=rng.uniform(0.3, 0.9)))


def _tracked_region(landmarks_px: Array, close_up: bool, rng: np.random.Generator) -> Region:
    """About the region that the previous frame would have given."""
    hips = landmarks_px[_HIPS].mean(0)
    reach = np.linalg.norm(landmarks_px - hips, axis=1)
    radius = (
        _RADIUS_MARGIN * min(reach.max(), _CLOSE_UP_REACH * reach[: _HIPS[0]].max())
        if close_up
        else _RADIUS_MARGIN * reach.max()
    )
    top = hips + radius * unit(landmarks_px[_SHOULDERS].mean(0) - hips)
    return Region.around_body(*rng.normal([hips, top], _REGION_JITTER * radius))
