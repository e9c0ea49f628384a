"""ExtraPose's data: Human3.6M's 17 joints in front of known cameras, from that data set or from motion capture."""

import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.skeleton import BODY_JOINTS, indices
from ..body.bake import adult_body
from ..body.rig import skeleton_points
from ..evaluation.metrics import aligned_distance, mean_distance
from .mocap import Mocap
from .scenes import stage

PARENTS = np.array([0, 1, 2, 0, 4, 5, 0, 7, 8, 9, 8, 11, 12, 8, 14, 15])
"""The parent of each of joints 1 to 16."""
SEEN = np.delete(np.arange(17), 9)
"""The joints that the input has: all but the neck/nose. The output has all but the hip."""
_SEEN_PARENTS = np.array([0, 1, 2, 0, 4, 5, 0, 7, 8, 8, 10, 11, 8, 13, 14])
_OF_32 = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]
_OF_HOURGLASS = [6, 2, 1, 0, 3, 4, 5, 7, 8, 9, 13, 14, 15, 12, 11, 10]
_SUBJECTS = {"train": (1, 5, 6, 7, 8), "val": (9, 11)}
_ACTIONS = (
    *("Directions", "Discussion", "Eating", "Greeting", "Phoning", "Photo", "Posing", "Purchases", "Sitting"),
    *("SittingDown", "Smoking", "Waiting", "WalkDog", "Walking", "WalkTogether"),
)
_SIDE_PX = 1000
"""Human3.6M's pictures are squares of this side, to within two pixels."""
_OF_OUR_BODY = indices(
    BODY_JOINTS,
    *("pelvis", *(f"{side}_{part}" for side in ("right", "left") for part in ("hip", "knee", "ankle"))),
    *("spine2", "neck", "head", "head"),
    *(f"{side}_{part}" for side in ("left", "right") for part in ("shoulder", "elbow", "wrist")),
)
_NOSE_AND_CROWN_M = (0, 0, 0.08), (0, 0.12, 0.02)
_STAGED_AT_ONCE = 20_000
_FRAMES_PER_PERSON = 50

_PRINCIPAL_POINT_SD = 0.03

_SIZE_SD = 0.06
_BONE_SD = 0.04
_ASYMMETRY_SD = 0.01
"""Of the logarithm of a redrawn length: for the whole body, for a bone and its twin, and for the bone alone."""
_BONE_TWINS = np.array([0, 1, 2, 0, 1, 2, 6, 7, 8, 9, 10, 11, 12, 10, 11, 12])
_ANCESTRY = np.linalg.inv(np.eye(17) - np.eye(17, k=-1) @ np.eye(17)[[*PARENTS, 0]])[:, 1:]
"""(17, 16) which bones add up to each joint."""


class Skeletons(NamedTuple):
    joints_px: Array
    """(n, 16, 2)"""
    joints_mm: Array
    """(n, 17, 3) from the hip, along the camera's axes."""
    camera: Array
    """(n, 4) the focal lengths and the principal point, in half widths of the picture from its centre."""
    person: Array
    action: Array
    hip_mm: Array
    """(n, 3) in the camera's frame."""

    def take(self, rows: Array) -> "Skeletons":
        return Skeletons(*(part[rows] for part in self))

    def on_other_bodies(self, rng: np.random.Generator) -> "Skeletons":
        """The same poses with bone lengths drawn anew, so that a network cannot take a few people's for their names.

        Each 2D joint moves as its projection does, and so keeps the lens's distortion and a detector's mistake.
        """
        n = len(self.person)
        gains = rng.normal(0, _SIZE_SD, (n, 1)) + rng.normal(0, _BONE_SD, (n, len(PARENTS)))[:, _BONE_TWINS]
        gains += rng.normal(0, _ASYMMETRY_SD, gains.shape)
        bones_mm = (self.joints_mm[:, 1:] - self.joints_mm[:, PARENTS]) * np.exp(gains)[..., None]
        other = self._replace(joints_mm=_ANCESTRY @ bones_mm)
        return other._replace(joints_px=self.joints_px + other.projected_px() - self.projected_px())

    def projected_px(self) -> Array:
        """(n, 16, 2) the true joints through a lens without distortion."""
        joints_mm = self.joints_mm[:, SEEN] + self.hip_mm[:, None]
        rays = joints_mm[..., :2] / joints_mm[..., 2:]
        return np.asarray(_SIDE_PX / 2 * (rays * self.camera[:, None, :2] + self.camera[:, None, 2:] + 1))

    def errors_mm(self, found_mm: Array) -> tuple[float, float]:
        """MPJPE by protocols 1 and 2, averaged within each action first. Of (n, k, 17, 3) hypotheses the best
        counts."""
        hypotheses = found_mm.reshape(len(found_mm), -1, 17, 3).swapaxes(0, 1)
        plain, aligned = (
            np.min([measure(one, self.joints_mm) for one in hypotheses], 0)
            for measure in (mean_distance, aligned_distance)
        )
        by_action = [(plain[self.action == a].mean(), aligned[self.action == a].mean()) for a in np.unique(self.action)]
        first, second = np.mean(by_action, 0)
        return float(first), float(second)


def bone_lengths(joints: Array) -> Array:
    """(n, 15) the lengths of the bones between the `SEEN` ones of (n, 17, 3) joints."""
    seen = joints[:, SEEN]
    return np.asarray(np.linalg.norm(seen[:, 1:] - seen[:, _SEEN_PARENTS], axis=2))


def from_mocap(folder: Path, split: str, count: int, bodies: int | None = None, seed: int | None = None) -> Skeletons:
    """Random bodies in whole view of random cameras. A held-out person keeps their shape for 50 poses.

    With `bodies`, there are only that many people, as in a laboratory's data set.
    """
    body = adult_body()
    mocap = Mocap.load(folder, split)
    rng = np.random.default_rng(split == "val" if seed is None else seed)
    points = skeleton_points(body, _OF_OUR_BODY)
    points.lever[9:11, 0] = _NOSE_AND_CROWN_M
    person = np.arange(count) // (_FRAMES_PER_PERSON if split == "val" else 1)
    person %= bodies or count
    betas = rng.normal(size=(count, body.beta_count))[person]
    joints_m = np.empty((0, 17, 3))
    focal = np.empty(0)
    while len(focal) < count:
        staged = stage(body, mocap, min(_STAGED_AT_ONCE, 2 * count), rng)
        staged = staged[~staged.close_up][: count - len(focal)]
        posed = body.points(points, staged.rotations, betas[len(focal) :][: len(staged)], staged.transl)
        joints_m = np.concatenate([joints_m, posed])
        focal = np.append(focal, staged.focal_px / staged.size_px.max(1))
    camera = np.column_stack([2 * focal, 2 * focal, rng.normal(0, _PRINCIPAL_POINT_SD, (count, 2))])
    hip_m = joints_m[:, 0]
    people = Skeletons(
        np.empty(0), 1e3 * (joints_m - hip_m[:, None]), camera, person, np.zeros(count, int), 1e3 * hip_m
    )
    return people._replace(joints_px=people.projected_px())


def from_h36m(folder: Path, split: str, hourglass: bool) -> Skeletons:
    """One split of Human3.6M, in Martinez's packaging. What is missing is named and skipped."""
    parts = []
    try:
        for subject in _SUBJECTS[split]:
            for action, name in enumerate(_ACTIONS):
                poses = folder / f"S{subject}/MyPoses/3D_positions"
                paths = sorted([*poses.glob(f"{name}.h5"), *poses.glob(f"{name} *.h5")])
                if not paths and poses.is_dir():
                    _skip(f"S{subject} {name}")
                parts += [part for path in paths for part in _sequence(folder, subject, action, path, hourglass)]
            if not poses.is_dir():
                _skip(f"S{subject}")
    except (KeyError, ValueError, cv2.error) as error:
        raise LivemeshError(f"{folder} is not Human3.6M in Martinez's packaging ({error})") from error
    if not parts:
        raise LivemeshError(f"{folder} has no sequence of subjects {', '.join(map(str, _SUBJECTS[split]))}")
    return Skeletons(*map(np.concatenate, zip(*parts, strict=True)))


def _sequence(folder: Path, subject: int, action: int, path: Path, hourglass: bool) -> list[Skeletons]:
    import h5py

    with h5py.File(path) as file:
        world_mm = file["3D_positions"][:].T.reshape(-1, 32, 3)[:, _OF_32]
    with h5py.File(folder / "cameras.h5") as file:
        cameras = [{key: part[:] for key, part in view.items()} for view in file[f"subject{subject}"].values()]
    views = []
    n = len(world_mm)
    for camera in cameras:
        f, c, k, p = (camera[key].ravel().astype(float) for key in "fckp")
        joints_mm = (world_mm - camera["T"].ravel()) @ camera["R"]
        if hourglass:
            name = f"{path.stem.replace(' ', '_')}.{''.join(map(chr, camera['Name'].ravel().astype(int)))}.h5"
            if not (detections := folder / f"S{subject}/StackedHourglass" / name).is_file():
                _skip(f"S{subject} {name}")
                continue
            with h5py.File(detections) as file:
                joints_px = file["poses"][:][:, _OF_HOURGLASS]
            if len(joints_px) != n:
                _skip(f"S{subject} {name}", "has another number of frames than its 3D joints")
                continue
        else:
            K = np.array([[f[0], 0, c[0]], [0, f[1], c[1]], [0, 0, 1]])
            still = np.zeros(3)
            projected = cv2.projectPoints(joints_mm[:, SEEN].reshape(-1, 3), still, still, K, np.r_[k[:2], p, k[2]])
            joints_px = projected[0].reshape(n, 16, 2)
        lens = np.tile(np.r_[2 * f / _SIDE_PX, 2 * c / _SIDE_PX - 1], (n, 1))
        views.append(
            Skeletons(
                joints_px, joints_mm - joints_mm[:, :1], lens, np.full(n, subject), np.full(n, action), joints_mm[:, 0]
            )
        )
    return views


def _skip(what: str, why: str = "is missing") -> None:
    print(f"Skipped: {what} {why}", file=sys.stderr)
