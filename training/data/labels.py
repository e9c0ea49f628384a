"""CameraHMR's label files: a row for each person in a folder of pictures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np

from ...engines.official.framing import DENSE_POINTS, box_tokens
from ...engines.official.unpacked import read_arrays, well_formed
from ...scene.arrays import Array, Image
from ...scene.errors import LivemeshError
from ...scene.files import atomic_path
from ...scene.rotations import matrix_to_rotvec, nearest_rotation, rotvec_to_matrix
from ...stream.sources.files import open_source
from ..body.rig import Rig

JOINTS = 44
_SCALE_PX = 200
_ROWS_FOR_MEANS = 20_000
_JOINT_FIELDS = "part", "gtkps", "body_keypoints_2d"
_FIELDS = (
    "imgname",
    "center",
    "scale",
    "pose_cam",
    "pose",
    "shape",
    "gender",
    "cam_int",
    "proj_verts",
    "body_model",
    "upright",
)
_SSP_3D_FIELDS = "fnames", "bbox_centres", "bbox_whs", "shapes", "genders"


@dataclass(frozen=True)
class Labels:
    """The annotations of some pictures, one row a person. What a file lacks is NaN, or empty text."""

    picture: Array
    """The path of each picture."""
    box_px: Array
    """(n, 3) centre and side."""
    pose: Array
    """(n, 24, 3) rotation vectors."""
    betas: Array
    K: Array
    joints_px: Array
    """(n, 44, 3) with a confidence, which is 0 for those that the file lacks."""
    dense_px: Array
    gender: Array
    body: Array
    """The name of the body model, which the official files leave out."""
    upright: Array
    """Whether pixels count in the picture as its EXIF turns it. The official labels ignore that."""

    def __len__(self) -> int:
        return len(self.picture)

    def __getitem__(self, rows: Array | slice) -> "Labels":
        return Labels(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @classmethod
    def read(cls, path: Path, pictures: Path | None = None, *, scale_in_px: bool = False) -> "Labels":
        """The names of pictures count from `pictures`, or else from the file's own folder."""
        with well_formed(path, "a label file"):
            found = read_arrays(path, _FIELDS + _JOINT_FIELDS + _SSP_3D_FIELDS)
            if "fnames" in found:
                names, centres, sides, shapes, genders = (found[name] for name in _SSP_3D_FIELDS)
                found = {
                    "imgname": names,
                    "center": centres[:, ::-1],
                    "scale": sides,
                    "shape": shapes,
                    "gender": genders,
                }
                scale_in_px = True
                pictures = pictures or path.parent / "images"
            return cls.of(found, pictures or path.parent, 1 if scale_in_px else _SCALE_PX)

    @classmethod
    def of(cls, found: Mapping[str, Array], pictures: Path, scale_px: float = _SCALE_PX) -> "Labels":
        if not (n := len(found["imgname"])):
            raise ValueError("it has no rows")

        def numbers(names: Sequence[str], *shape: int) -> Array:
            values = next((found[name] for name in names if name in found), np.full((n, *shape), np.nan, np.float32))
            values = values[..., :2] if names[0] == "proj_verts" else values
            values = values.reshape(n, -1)[:, : math.prod(shape)]
            if shape == (24, 3) and values.shape[1] == 66:  # SMPL-X's body, without SMPL's hands.
                values = np.pad(values, ((0, 0), (0, 6)))
            return values.reshape(n, *shape).astype(np.float32)

        joints_px = np.zeros((n, JOINTS, 3), np.float32)
        if (given := next((found[name][:, :JOINTS, :3] for name in _JOINT_FIELDS if name in found), None)) is not None:
            joints_px[:, : given.shape[1], 2] = 1
            joints_px[:, : given.shape[1], : given.shape[2]] = given
        box_px = np.column_stack([found["center"].reshape(n, 2), scale_px * found["scale"].reshape(n, -1).max(1)])
        if not (np.isfinite(box_px).all() and (box_px[:, 2] > 0).all()):
            raise ValueError("it has a box of no size")
        gender, body = (np.broadcast_to(found.get(name, ""), n).astype(str) for name in ("gender", "body_model"))
        return cls(
            np.array([str(pictures / name) for name in found["imgname"].astype(str)]),
            box_px.astype(float),
            numbers(("pose_cam", "pose"), 24, 3),
            numbers(("shape",), 10),
            numbers(("cam_int",), 3, 3),
            joints_px,
            numbers(("proj_verts",), DENSE_POINTS, 2),
            gender,
            body,
            np.broadcast_to(found.get("upright", False), n).astype(bool),
        )

    def require(self, rig: Rig, **fields_by_name: Array) -> None:
        """Raise an error unless the labels are of this body, and have these fields."""
        if others := set(np.where(self.body == "", "smpl", self.body)) - {rig.body.name}:
            remedy = "give the official files with --official" if "smpl" in others else "leave out --official"
            raise LivemeshError(f"the labels are for the body {min(others)}, not {rig.body.name}; {remedy}")
        if missing := [name for name, values in fields_by_name.items() if not np.isfinite(values).all()]:
            raise LivemeshError(f"some labels have no {' or '.join(missing)}")

    def image(self, row: int) -> Image:
        if self.upright[row]:
            return next(open_source(Path(self.picture[row])).frames()).image
        content = np.fromfile(self.picture[row], np.uint8)
        image = cv2.imdecode(content, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION) if content.size else None
        if image is None:
            raise LivemeshError(f"{self.picture[row]} is not a picture that can be read")
        return np.asarray(image)

    def rotations(self, rig: Rig) -> Array:
        return rotvec_to_matrix(self.pose[:, : rig.turning])

    def mean_body(self, rig: Rig) -> tuple[Array, Array]:
        """The labels' mean pose and shape: (24, 3, 3) rotations and (10,) betas."""
        rotations = np.tile(np.eye(3), (24, 1, 1))
        some = self.sample(_ROWS_FOR_MEANS)
        rotations[: rig.turning] = nearest_rotation(some.rotations(rig).mean(0))
        return rotations, some.betas.mean(0)

    def mean_dense(self) -> Array:
        """(138, 2) the mean place of each dense keypoint in the box."""
        some = self.sample(_ROWS_FOR_MEANS)
        return np.asarray(in_box(some.dense_px, some.box_px).mean(0))

    def sample(self, most: int) -> "Labels":
        return self[:: math.ceil(len(self) / most)]


def tokens_of(box_px: Array, K: Array) -> Array:
    return box_tokens(to_rays(box_px[:, None, :2], K)[:, 0], box_px[:, 2], K[:, 1, 1])


def to_rays(pixels: Array, K: Array) -> Array:
    """(n, points, 2) pixels in normalised image coordinates, given (n, 3, 3) intrinsics."""
    return np.asarray((pixels - K[:, None, :2, 2]) / K[:, None, (0, 1), (0, 1)])


def to_pixels(points: Array, K: Array) -> Array:
    return np.asarray((points / points[..., 2:]) @ K.mT)[..., :2]


def in_box(pixels: Array, box_px: Array) -> Array:
    """The pixels measured from the box's centre, in its sides."""
    return np.asarray((pixels - box_px[:, None, :2]) / box_px[:, None, 2:])


def write_labels(
    path: Path, rig: Rig, names: Sequence[str], box_px: Array, K: Array, bodies: Sequence[Array], **more: Array
) -> None:
    """`bodies` are rotations, betas and translations. Without `gtkps`, the 2D joints are their projections."""
    rotations, betas, transl = bodies
    pose = np.zeros((len(names), 24, 3))
    pose[:, : rig.turning] = matrix_to_rotvec(rotations[:, : rig.turning])
    joints_px, dense_px = (to_pixels(rig.body.points(points, *bodies), K) for points in (rig.joints, rig.dense))
    numbers = {
        "center": box_px[:, :2], "scale": box_px[:, 2] / _SCALE_PX, "pose_cam": pose.reshape(-1, 72), "shape": betas,
        "cam_int": K, "trans_cam": transl, "gtkps": np.insert(joints_px, 2, 1, axis=2), "proj_verts": dense_px, **more,
    }  # fmt: skip
    with atomic_path(path) as partial, partial.open("wb") as file:
        singles = {name: values.astype(np.float32) for name, values in numbers.items()}
        np.savez(file, allow_pickle=False, imgname=np.array(names), body_model=np.array(rig.body.name), **singles)
