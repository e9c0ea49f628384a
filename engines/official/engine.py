"""The camerahmr engine: CameraHMR on each tracked person, the lifter beside it, and HumanFoV for the lens."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...scene.arrays import Array, Image, doubles
from ...scene.body import BodyModel, open_body
from ...scene.body_track import Bodies
from ...scene.camera import NEAR_M, Camera
from ...scene.region import Crops
from ...scene.skeleton import BODY_JOINTS, KEYPOINT_LANDMARKS, LANDMARKS, indices
from ..backends.interface import Backend, Network
from ..engine import Evidence
from ..fitting.fitter import Targets, placed
from ..open.engine import OpenEngine
from ..open.head import Head
from ..open.lifter import Lifted, Lifter
from ..store import ModelStore
from ..vision.humanfov import HumanFov
from ..vision.landmarker import PIXEL, WORLD, Sighting
from . import files, networks
from .camsmplify import CamSmplify, Observations
from .framing import DENSE_POINTS, box_tokens, letterbox, person_crops, translations

HEAD_RADIUS_M = 0.13
FLESH_M = 0.04
"""How far a person's silhouette reaches beyond the point between the ears, and beyond any other landmark."""
MIN_SIDE_PX = 8
_EARS = indices(LANDMARKS, "ear")


class Refiner(NamedTuple):
    """The two stages of `--refine`: DenseKP finds surface points, and CamSMPLify fits the body to them."""

    densekp: Network
    smplify: CamSmplify


class CameraHmrEngine:
    lens_sd = 0.18
    """The authors report mean errors of 5 to 8 degrees, which is this much of an ordinary lens."""
    sees_pictures = True

    def __init__(
        self, name: str, backend: Backend, store: ModelStore, body: BodyModel, camerahmr: Network,
        humanfov: Network | HumanFov, refiner: Refiner | None = None,
    ) -> None:  # fmt: skip
        self.name = name
        self.body = body
        self._camerahmr = camerahmr
        self._humanfov = humanfov
        self._refiner = refiner
        self.lifter = Lifter(backend, store)
        self.head = Head(backend, store)
        outputs = ("rotations", "f4", (len(body.parents), 3, 3)), ("betas", "f4", (body.beta_count,))
        dense = [("dense_px", "f4", (DENSE_POINTS, 2))] if refiner else []
        self.seen_type: np.dtype[Any] = np.dtype(
            [("box_px", "f4", (3,)), *outputs, ("weak_camera", "f4", (3,)), *dense]
        )

    @classmethod
    def load(cls, name: str, backend: Backend, store: ModelStore, refine: bool) -> "CameraHmrEngine":
        def network(file: files.Official) -> Network:
            return backend.load(networks.graph(file.path(store)))

        if files.runs_own(store, name):
            return OwnCameraHmrEngine(backend, store, refine)
        regressor, body_file = files.ENGINES[name]
        body = BodyModel.load(body_file.path(store))
        refiner = None
        if refine:
            refiner = Refiner(network(files.DENSEKP), CamSmplify(body, np.load(files.DENSE_VERTICES.path(store))))
        return cls(name, backend, store, body, network(regressor), network(files.HUMANFOV), refiner)

    def vfov_deg(self, image: Image) -> float:
        return estimated_vfov_deg(self._humanfov, image)

    def see(self, image: Image, camera: Camera, people: Sequence[Sighting]) -> Array:
        seen = np.zeros(len(people), self.seen_type)
        if not people:
            return seen
        seen["box_px"] = [bounding_square(person.landmarks, camera.size_px) for person in people]
        boxes = doubles(seen["box_px"])
        crops = person_crops(image, boxes)
        tokens = box_tokens(camera.rays(boxes[:, :2]), boxes[:, 2], camera.K[1, 1])
        seen["rotations"], seen["betas"], seen["weak_camera"] = self._camerahmr(crops, tokens)
        if self._refiner:
            (points,) = self._refiner.densekp(crops)
            seen["dense_px"] = boxes[:, None, :2] + boxes[:, None, 2:] * points[..., :2]
        return seen

    def guess_betas(self, evidence: Evidence) -> Array:
        bodies, sound = self._regressed(evidence)
        if self._refiner is None:
            return bodies.betas
        shaped = self._refiner.smplify.shaped(bodies, _observations(evidence))
        return np.where(sound[:, None], shaped.betas, bodies.betas)

    def guess_shape(self, evidence: Evidence, silhouette_widths: Array) -> Array:
        return self.guess_betas(evidence)  # CameraHMR has seen the silhouette, and more.

    def keep_limits(self, rotations: Array) -> None:
        """Nothing is clamped, because SMPL's joints are not true hinges."""

    def fit(self, evidence: Evidence, lifted: Lifted, betas: Array) -> Bodies:
        regressed, _ = self._regressed(evidence)
        # The track's shape is not quite this frame's, so the body is moved to cover the same pixels.
        keypoints = self.body.points(self.body.keypoints, *regressed)
        bodies = self._placed(regressed.rotations, betas, keypoints[..., :2] / keypoints[..., 2:].clip(NEAR_M))
        if self._refiner:
            bodies, _ = self._refiner.smplify.posed(bodies, _observations(evidence), lifted.keypoints)
        return bodies

    def _regressed(self, evidence: Evidence) -> tuple[Bodies, Array]:
        """CameraHMR's own bodies, and which of them are sound.

        Where it gave no numbers the pose comes from the landmarks, and where it gave no positive scale the position.
        """
        seen = evidence.seen
        rotations, betas, weak = (np.array(seen[name], float) for name in ("rotations", "betas", "weak_camera"))
        finite = np.isfinite(rotations.sum((1, 2, 3)) + betas.sum(1) + weak.sum(1))
        if not finite.all():
            rotations[~finite] = np.eye(3)
            betas[~finite] = 0
            lifted = self.lifter(evidence.glance, self.body.bone_lengths_m(betas))
            rotations[~finite, : len(BODY_JOINTS)] = lifted.rotations[~finite]
        sound = finite & (weak[:, 0] > 0)
        transl = np.empty((len(seen), 3))
        transl[sound] = translations(weak[sound], _tokens(evidence)[sound])
        if not sound.all():
            rays = evidence.rays.xy[~sound][:, KEYPOINT_LANDMARKS]
            transl[~sound] = self._placed(rotations[~sound], betas[~sound], rays).transl
        return Bodies(rotations, betas, transl), sound

    def _placed(self, rotations: Array, betas: Array, keypoint_rays: Array) -> Bodies:
        targets = Targets(keypoint_rays, np.ones(keypoint_rays.shape[:2]), np.empty(0), np.empty(0))
        return placed(self.body, self.body.keypoints, rotations, betas, targets)


class OwnCameraHmrEngine(CameraHmrEngine):
    """The same engine with the small networks that `livemesh train` makes for the open body, and our HumanFoV."""

    lens_sd = OpenEngine.lens_sd

    def __init__(self, backend: Backend, store: ModelStore, refine: bool) -> None:
        print(f"Using your own {files.CAMERAHMR.own_path(store)}", file=sys.stderr)
        body = open_body()
        refiner = None
        network = backend.load(networks.graph(files.CAMERAHMR.own_path(store)))
        if refine:
            smplify = CamSmplify(body, np.load(files.DENSE_VERTICES.own_path(store)))
            refiner = Refiner(backend.load(networks.graph(files.DENSEKP.own_path(store))), smplify)

        def camerahmr(batch: Array | Crops, /, *more: Array) -> Sequence[Array]:
            """The fingers stay at rest, and no picture shows the last beta, size."""
            turns, betas, weak_camera = network(batch, *more)
            rotations = np.tile(np.eye(3), (len(turns), len(body.parents), 1, 1))
            rotations[:, : len(BODY_JOINTS)] = turns[:, : len(BODY_JOINTS)]
            return rotations, np.pad(betas, ((0, 0), (0, 1))), weak_camera

        super().__init__("camerahmr", backend, store, body, camerahmr, HumanFov(backend, store), refiner)


def estimated_vfov_deg(humanfov: Network | HumanFov, image: Image) -> float:
    """The vertical field of view by the official network or the open one; NaN if it is out of range."""
    if isinstance(humanfov, HumanFov):
        return humanfov(image)
    (fov_rad,) = humanfov(letterbox(image)[None])
    return math.degrees(fov_rad[0, 1]) if 0 < fov_rad[0, 1] < math.pi else math.nan


def bounding_square(landmarks: Array, size_px: tuple[int, int]) -> Array:
    """Centre and longer side of the box that a person detector would draw: tight around all that is in the picture."""
    pixels = landmarks[:, PIXEL]
    px_per_m = np.sqrt(pixels.var(0).sum() / (landmarks[:, WORLD][:, :2].var(0).sum() + 1e-6))
    points = np.vstack([pixels, pixels[_EARS].mean(0)])
    reach = px_per_m * np.append(np.full(len(pixels), FLESH_M), HEAD_RADIUS_M)[:, None]
    low = (points - reach).min(0).clip(0, size_px)
    high = (points + reach).max(0).clip(0, size_px)
    return np.append((low + high) / 2, max(*(high - low), MIN_SIDE_PX))


def _rays(cameras: Sequence[Camera], pixels: Array) -> Array:
    return np.array([camera.rays(own)[..., :2] for camera, own in zip(cameras, pixels, strict=True)])


def _tokens(evidence: Evidence) -> Array:
    boxes = evidence.seen["box_px"]
    focal_px = np.array([camera.K[1, 1] for camera in evidence.cameras])
    return box_tokens(_rays(evidence.cameras, boxes[:, :2]), boxes[:, 2], focal_px)


def _observations(evidence: Evidence) -> Observations:
    return Observations(evidence.rays, _rays(evidence.cameras, evidence.seen["dense_px"]), _tokens(evidence)[:, 2])
