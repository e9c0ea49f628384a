"""Running the imported CameraHMR, DenseKP and HumanFoV over the people of a label file."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ...engines.backends.choice import fastest_backend, open_backend
from ...engines.backends.interface import Network
from ...engines.official import files, networks
from ...engines.official.engine import estimated_vfov_deg
from ...engines.official.framing import person_crops, translations
from ...engines.store import ModelStore
from ...engines.vision.humanfov import HumanFov
from ...scene.arrays import Array, Image, doubles
from ...scene.body_track import Bodies
from ...scene.camera import Camera
from ...scene.errors import LivemeshError
from ..body.rig import Rig
from ..data.labels import Labels, tokens_of


class Predictor:
    """Runs networks on labelled pictures: the official ones for SMPL, and the user's own for the open body."""

    def __init__(self, store: ModelStore, rig: Rig) -> None:
        self._store = store
        self._rig = rig
        self._own = rig.body.name != "smpl"
        self._backend = open_backend(fastest_backend(for_torch_networks=not self._own), store.folder / "compiled", 1)

    def has(self, file: files.Official) -> bool:
        return self._path(file).is_file()

    def require(self, *wanted: files.Official) -> None:
        if missing := [self._path(file).name if self._own else file.original for file in wanted if not self.has(file)]:
            raise LivemeshError(f"this needs {' and '.join(missing)} in the store; run `livemesh models import PATH`")

    def __call__(self, labels: Labels, lens: str, dense: bool) -> tuple[Bodies, Array, Array, Array]:
        """Bodies, the intrinsics that they go with, the pictures' heights, and DenseKP's points in the boxes if asked.

        `lens` is "true", "estimated", "diagonal" or "5000".
        """
        camerahmr = self._network(files.CAMERAHMR)
        densekp = self._network(files.DENSEKP) if dense else None
        K = doubles(labels.K).copy()
        heights_px = np.empty(len(labels))
        results = []
        points = []
        for row in tqdm(range(len(labels)), unit="person", disable=None):
            if fresh := not row or labels.picture[row] != labels.picture[row - 1]:
                image = labels.image(row)
            if lens != "true":
                K[row] = self._camera(image, lens).K if fresh else K[row - 1]
            heights_px[row] = len(image)
            box_px = labels.box_px[row, None]
            crops = person_crops(image, box_px)
            results.append(camerahmr(crops, tokens_of(box_px, K[row, None])))
            points += [densekp(crops)[0][0, :, :2]] if densekp else []
        rotations, betas, weak = (doubles(np.concatenate(part)) for part in zip(*results, strict=True))
        transl = translations(weak, tokens_of(labels.box_px, K))
        return Bodies(doubles(rotations[:, : self._rig.turning]), betas, transl), K, heights_px, np.array(points)

    def _path(self, file: files.Official) -> Path:
        return file.own_path(self._store) if self._own else file.path(self._store)

    def _network(self, file: files.Official) -> Network:
        self.require(file)
        return self._backend.load(networks.graph(self._path(file)))

    @cached_property
    def _humanfov(self) -> HumanFov | Network:
        return HumanFov(self._backend, self._store) if self._own else self._network(files.HUMANFOV)

    def _camera(self, image: Image, lens: str) -> Camera:
        size_px = image.shape[1], image.shape[0]
        if lens == "estimated":
            vfov_deg = estimated_vfov_deg(self._humanfov, image)
            if math.isfinite(vfov_deg):
                return Camera.from_vfov(vfov_deg, size_px)
        return Camera.from_focal(5000 if lens == "5000" else math.hypot(*size_px), size_px)
