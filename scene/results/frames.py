"""What livemesh finds: people in frames. Metres in the camera's frame (x right, y down, z forward), and pixels."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from ..arrays import Array, Image
from ..body import BodyModel
from ..camera import Camera
from ..face.expressions import EXPRESSIONS
from ..skeleton import CONTACTS, KEYPOINTS

LensSource = Literal["fov", "intrinsics", "metadata", "estimate", "prior"]

T_LEVEL_CAMERA = np.diag([1.0, -1, -1, 1])
"""Turns the frame of a level camera Y up, looking along -Z."""

PART_COLUMNS = {
    "keypoint_sd_m": (len(KEYPOINTS),),
    "contact": (len(CONTACTS),),
    "hand_confidence": (2,),
    "expression": (len(EXPRESSIONS),),
    "face_confidence": (),
}
"""The shapes of the columns that parts and later steps fill. Each is zero without those, or in a file that lacks it."""


@dataclass(frozen=True, eq=False)
class Shot:
    """A run of frames with no cut, one size and one lens."""

    camera: Camera
    lens_source: LensSource
    vfov_sd_deg: float = 0.0
    """The standard deviation of the field of view."""
    T_world_camera: Array | None = None
    """(4, 4) to a frame with Y up and the floor at 0, if the floor is known. The camera starts above its origin."""
    camera_moves: bool = False
    """If it does, only the shot of a `FrameResult` has a pose: that of its frame."""
    after_cut: bool = True
    """Whether it starts a take. Otherwise only the picture's size or the lens's estimate has changed."""
    T_guessed_camera: Array = field(default_factory=lambda: T_LEVEL_CAMERA, repr=False)
    """What stands in for the world where the floor is not known."""

    @property
    def T_upright_camera(self) -> Array:
        """To the world if there is one, and otherwise to a level frame in which people stand at about 0."""
        return self.T_guessed_camera if self.T_world_camera is None else self.T_world_camera

    def posed(self, T_upright_camera: Array, has_floor: bool) -> "Shot":
        return replace(self, T_world_camera=T_upright_camera if has_floor else None, T_guessed_camera=T_upright_camera)


@dataclass(frozen=True, eq=False)
class Person:
    """One person in one frame."""

    track_id: int
    confidence: float
    box: Array
    """(4,) x0, y0, x1, y1 around the whole mesh."""
    pose: Array
    """(joints, 3) rotation vectors."""
    betas: Array
    transl: Array
    keypoints3d: Array
    """(17, 3) in COCO's order, regressed from the mesh."""
    keypoints2d: Array
    """(17, 2) their projection."""
    visibility: Array
    """(17,) the chance that each is in the picture and not hidden."""
    lifted3d: Array
    """(17, 3) the lifter's own skeleton, unsmoothed, with its hips on the mesh's."""
    keypoint_sd_m: Array
    """(17,) the expected error of each keypoint about the hips; 0 in a gap, where there is no estimate."""
    contact: Array
    """(12,) the chance that each of `skeleton.CONTACTS` rests on something."""
    hand_confidence: Array
    """(2,) left and right; 0 for a hand that was not seen, or not looked for."""
    expression: Array
    """(52,) the weights of `face.expressions.EXPRESSIONS`, from 0 to 1."""
    face_confidence: float
    """0 for a face that was not seen, or not looked for."""
    body: BodyModel = field(repr=False)

    @classmethod
    def from_row(cls, row: Any, body: BodyModel) -> "Person":
        values = {name: row[name] for name in row.dtype.names if name not in ("frame", "time_s")}
        return cls(**{name: value if value.ndim else value.item() for name, value in values.items()}, body=body)

    def vertices(self) -> Array:
        """(vertices, 3), to go with `body.faces`."""
        return self.body.vertices(self.pose, self.betas, self.transl)


@dataclass(frozen=True, eq=False)
class FrameResult:
    index: int
    time_s: float
    shot: Shot
    rows: Array = field(repr=False)
    """The people, as `row_type` records."""
    body: BodyModel = field(repr=False)
    image: Image | None = field(default=None, repr=False)
    """The upright picture, where results come frame by frame."""
    T_start_camera: Array = field(default_factory=lambda: np.eye(4), repr=False)
    """Where results come frame by frame: the camera's pose in its frame at the start of the take."""

    @property
    def camera(self) -> Camera:
        return self.shot.camera

    @property
    def T_world_camera(self) -> Array | None:
        """(4, 4) to a frame with Y up and the floor at 0, if the floor is known."""
        return self.shot.T_world_camera

    @property
    def people(self) -> list[Person]:
        return [Person.from_row(row, self.body) for row in self.rows]


@cache
def row_type(body: BodyModel) -> np.dtype[Any]:
    """One person in one frame, as a record: the fields of `Person`, after the frame's index and time."""
    k = len(KEYPOINTS)
    shapes = {
        "confidence": (), "box": (4,), "pose": (len(body.parents), 3), "betas": (body.beta_count,), "transl": (3,),
        "keypoints3d": (k, 3), "keypoints2d": (k, 2), "visibility": (k,), "lifted3d": (k, 3), **PART_COLUMNS,
    }  # fmt: skip
    floats = [(name, "f4", shape) for name, shape in shapes.items()]
    return np.dtype([("frame", "i4"), ("time_s", "f8"), ("track_id", "i4"), *floats])
