"""Bake the face from Anny: ARKit's shapes (CC0, from MakeHuman's community), and ways in which faces differ."""

from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import yaml

from ...scene.arrays import Array
from ...scene.face.expressions import EXPRESSIONS, FULL_GAZE_RAD, pair
from ...scene.face.shapes import EYE, LIPS, MOUTH, SKIN, FaceShapes
from ...scene.rotations import rotvec_to_matrix
from ..body.bake import Y_UP_FROM_ANNY

_STILL_M = 1e-4
_FEATURES = ("cheek", "chin", "eye", "head-scale", "head-fat", "head-age", "mouth", "nose")


def bake_face() -> tuple[FaceShapes, Array]:
    """The shapes, and (traits, vertices, 3) changes of identity, each alike on both sides."""
    import anny

    model = anny.Anny(local_changes="default", facial_actions="all", skinning_method="lbs")

    def rest(**changes: dict[str, float]) -> Array:
        return np.asarray(model(**changes)["rest_vertices"][0].numpy() @ Y_UP_FROM_ANNY.T)

    neutral = rest()
    offsets_m = np.array([rest(facial_actions={name: 1.0}) - neutral for name in EXPRESSIONS])
    offsets_m[np.linalg.norm(offsets_m, axis=-1) < _STILL_M] = 0
    surfaces = _surfaces(model, Path(anny.__file__).parent / "data")
    _turn_eyeballs(offsets_m, neutral, surfaces == EYE)
    vertices = np.flatnonzero(offsets_m.any((0, 2)) | (surfaces != SKIN)).astype(np.int32)
    labels = [label for label in model.local_change_labels if label.removeprefix("l-").startswith(_FEATURES)]
    twins = [{label: 1.0, "r-" + label[2:] if label.startswith("l-") else label: 1.0} for label in labels]
    traits = [rest(local_changes_kwargs=changes) - neutral for changes in twins]
    return FaceShapes(vertices, offsets_m[:, vertices].astype(np.float32), surfaces[vertices]), np.array(traits, "f4")


def _turn_eyeballs(offsets_m: Array, neutral: Array, is_eye: Array) -> None:
    """Anny's eyes turn by only 10 to 14 degrees, and a person's by `FULL_GAZE_RAD`."""
    for side, outwards in enumerate((1, -1)):
        own = is_eye & (outwards * neutral[:, 0] > 0)
        radii_m = neutral[own] - neutral[own].mean(0)
        axes = {"Out": (0, outwards, 0), "In": (0, -outwards, 0), "Down": (1, 0, 0), "Up": (-1, 0, 0)}
        for way, axis in axes.items():
            turn = rotvec_to_matrix(FULL_GAZE_RAD * np.array(axis))
            offsets_m[pair(f"eyeLook{way}")[side], own] = radii_m @ turn.T - radii_m


def _surfaces(model: Any, data: Path) -> Array:
    """The kind of each vertex, from the maps that come with Anny."""
    uv = np.empty((int(model.faces.max()) + 1, 2))
    uv[model.faces.numpy()] = model.texture_coordinates[model.face_texture_coordinate_indices].numpy()

    def sampled(name: str) -> Array:
        with PIL.Image.open(data / name) as picture:
            x, y = (abs(uv - (0, 1)) * picture.size).astype(int).clip(max=np.array(picture.size) - 1).T
            return np.asarray(picture.convert("RGB"))[y, x]

    colours = yaml.safe_load((data / "segmentation/body_parts_segmentation.yaml").read_text())["colors"]
    parts = sampled("segmentation/body_parts_segmentation.png")
    surfaces = np.where(sampled("mpfb2/textures/mpfb_lips.jpg")[:, 0] > 127, LIPS, SKIN).astype(np.uint8)
    for name, colour in colours.items():
        if name.startswith(("mouth_cavity", "tongue", "eye_front", "eye_back")):
            surfaces[(parts == colour).all(1)] = EYE if name.startswith("eye") else MOUTH
    return surfaces
