"""Pictures of dressed people before photographs, as a camera would take them."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ...scene.arrays import Array, Image, unit
from ...scene.body import BodyModel
from ...scene.camera import Camera
from ...scene.errors import LivemeshError
from ...scene.raster import Mesh, draw_meshes, vertex_normals
from ...scene.region import Region
from ...scene.skeleton import BODY_JOINTS, JOINTS, LANDMARKS, indices
from .mocap import Z, turn
from .scenes import Staged
from .wardrobe import Wardrobe, lit

_HIPS = indices(LANDMARKS, "hip")
_SHOULDERS = indices(LANDMARKS, "shoulder")
_CURL = np.array([0 if "thumb" in name else -1 if "left" in name else 1 for name in JOINTS[len(BODY_JOINTS) :]])

_REGION_SIDES_PX = 70, 330, 380
"""The least, likeliest and greatest side at which a person's region is rendered."""
_PICTURE_REACH = 0.6
"""How far the rendered part reaches from the region's centre, in its sides."""
_MIN_PICTURE_PX = 8
_FINGER_CURLS_RAD = -0.1, 0.1, 1.2
_OCCLUDER_CHANCE = 0.2
_EXPOSURES_S = 1 / 500, 1 / 30
_SMEAR_PER_DRAWING_PX = 4
_MAX_DRAWINGS = 4
"""Motion blur is the mean of several drawings."""
_MAX_NOISE_LEVELS = 12
_RADIUS_MARGIN = 1.03
_CLOSE_UP_REACH = 1.3


class Picture(NamedTuple):
    """The part of a camera's picture that holds a region, at another scale."""

    image: Image
    region: Region
    corner_px: Array
    scale: float


class Studio:
    def __init__(self, body: BodyModel, backgrounds: Path) -> None:
        self.body = body
        self.wardrobe = Wardrobe(body)
        pictures = (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in sorted(backgrounds.glob("*.jpg")))
        self.backgrounds: list[Array] = [picture for picture in pictures if picture is not None]
        if not self.backgrounds:
            raise LivemeshError(f"{backgrounds} holds no .jpg pictures to put behind people")


class Shoot:
    """One clip, or one still. Clothes, light, the backdrop and whatever stands in front stay the same throughout."""

    def __init__(self, studio: Studio, clip: Staged, rng: np.random.Generator) -> None:
        body = self._body = studio.body
        self._clip = clip
        self._rng = rng
        self._camera = clip.camera(0)
        true_px = self._camera.project(body.points(body.landmarks, clip.rotations, clip.betas, clip.transl))
        self.true_regions = [_tracked_region(pixels, clip.close_up[0]) for pixels in true_px]
        middle = self.true_regions[len(clip) // 2]
        self._scale = rng.triangular(*_REGION_SIDES_PX) / middle.side_px

        self._outfit = studio.wardrobe.outfit(rng)
        self._rest = body.rest_vertices(clip.betas[0]) + self._outfit.padding_m
        self._fingers = turn(Z, _CURL * rng.triangular(*_FINGER_CURLS_RAD))
        self._light_seed = rng.integers(2**32)
        self._backdrop, self._screen = (_Backdrop.around(middle, studio, rng) for _ in range(2))
        self._occluder_px = _occluder_px(middle, rng) if rng.random() < _OCCLUDER_CHANCE else None
        self._exposure_s = np.exp(rng.uniform(*np.log(_EXPOSURES_S)))
        self._blur_px = rng.uniform(0.3, 0.9, 2)
        noise_side_px = 2 * _REGION_SIDES_PX[-1]
        self._noise = rng.integers(1 + rng.integers(_MAX_NOISE_LEVELS), size=(noise_side_px,) * 2 + (3,), dtype="u1")

    def picture(self, row: int, region: Region) -> Picture:
        scale = min(self._scale, _REGION_SIDES_PX[-1] / region.side_px)
        centre = np.array(region[:2]) * scale
        reach = _PICTURE_REACH * region.side_px * scale
        size = np.maximum(np.array(self._camera.size_px) * scale, _MIN_PICTURE_PX).astype(int)
        corner = (centre - reach).clip(0, size - _MIN_PICTURE_PX).astype(int)
        width, height = ((centre + reach).clip(corner + _MIN_PICTURE_PX, size).astype(int) - corner).tolist()
        K = self._camera.K * [[scale], [scale], [1]]
        K[:2, 2] -= corner
        image = self._with_person(self._backdrop.part(corner, scale, width, height), Camera(K, (width, height)), row)
        if self._occluder_px is not None:
            outline = (self._occluder_px * scale - corner).astype(np.int32)
            mask = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), outline, (1,))
            cv2.copyTo(self._screen.part(corner, scale, width, height), mask, image)
        blurred = cv2.GaussianBlur(image, (5, 5), self._blur_px[0], sigmaY=self._blur_px[1])
        x, y = self._rng.integers(len(self._noise) - max(width, height), size=2)
        image = np.asarray(cv2.add(blurred, self._noise[y : y + height, x : x + width]))
        x_px, y_px = centre - corner
        return Picture(image, Region(x_px, y_px, region.side_px * scale, region.turn_rad), corner, scale)

    def _with_person(self, backdrop: Image, camera: Camera, row: int) -> Image:
        vertices = self._vertices(row)
        faces = self._body.faces
        colours = lit(self._outfit.albedo, vertex_normals(vertices, faces), np.random.default_rng(self._light_seed))
        moments = [vertices]
        if row:
            step_s = self._clip.time_s[row] - self._clip.time_s[row - 1]
            smear_m = (vertices - self._vertices(row - 1)) * (self._exposure_s / step_s)
            smear_px = abs(smear_m).max() * camera.K[1, 1] / self._clip.transl[row, 2]
            if (count := min(1 + int(smear_px / _SMEAR_PER_DRAWING_PX), _MAX_DRAWINGS)) > 1:
                moments = [vertices + share * smear_m for share in (np.arange(count) + 0.5) / count - 0.5]
        mean = backdrop
        for drawn, moment in enumerate(moments, 1):
            image = backdrop.copy()
            draw_meshes(image, camera, [Mesh(moment, faces, colours)])
            mean = np.asarray(cv2.addWeighted(mean, 1 - 1 / drawn, image, 1 / drawn, 0))
        return mean

    def _vertices(self, row: int) -> Array:
        rotations = np.concatenate([self._clip.rotations[row], self._fingers])
        return self._body.skin(self._rest, rotations, self._clip.betas[row], self._clip.transl[row])


class _Backdrop(NamedTuple):
    photograph: Array
    zoom: float
    origin_px: Array
    """A pixel of the camera's picture, times `zoom` and plus this, is a pixel of the photograph."""

    @classmethod
    def around(cls, region: Region, studio: Studio, rng: np.random.Generator) -> "_Backdrop":
        photograph = studio.backgrounds[rng.integers(len(studio.backgrounds))]
        zoom = rng.uniform(0.13, 0.42) * len(photograph) / region.side_px
        centre_px = rng.uniform((0.15, 0.4), (0.85, 0.7)) * photograph.shape[1::-1]
        return cls(photograph, zoom, centre_px - zoom * np.array(region[:2]))

    def part(self, corner_px: Array, scale: float, width: int, height: int) -> Image:
        step = self.zoom / scale
        affine = np.column_stack([step * np.eye(2), self.origin_px + step * corner_px])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        part = cv2.warpAffine(self.photograph, affine, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT)
        return np.asarray(part)


def _occluder_px(person: Region, rng: np.random.Generator) -> Array:
    """The corners of a box, a rail or a post, which is most often before the legs."""
    half_sides = rng.choice([rng.uniform(0.05, (0.3, 0.17)), rng.permutation([0.6, rng.uniform(0.008, 0.04)])])
    centre = rng.normal(0, 0.15), rng.triangular(-0.3, 0.35, 0.4)
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half_sides + centre + 0.5
    return person._replace(turn_rad=rng.normal(0, 0.2)).to_pixels(corners)


def _tracked_region(landmarks_px: Array, close_up: bool) -> Region:
    """About the region that the landmark network would ask for."""
    hips = landmarks_px[_HIPS].mean(0)
    reach = np.linalg.norm(landmarks_px - hips, axis=1)
    radius = _RADIUS_MARGIN * (min(reach.max(), _CLOSE_UP_REACH * reach[: _HIPS[0]].max()) if close_up else reach.max())
    return Region.around_body(hips, hips + radius * unit(landmarks_px[_SHOULDERS].mean(0) - hips))
