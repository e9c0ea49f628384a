"""CamSMPLify over many pictures: new labels for CameraHMR, from its own guesses, DenseKP's points and 2D joints."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ...engines.models import Models
from ...engines.official.camsmplify import CamSmplify, Observations, trusted_joints
from ...engines.open.view import Rays
from ...scene.arrays import Array
from ...scene.body_track import Bodies
from ...scene.errors import LivemeshError
from ...scene.skeleton import KEYPOINT_LANDMARKS, KEYPOINTS, LANDMARKS, indices
from ...stream import capture
from ..body.rig import OPENPOSE, Rig
from ..data.labels import Labels, to_rays, write_labels
from ..data.photographs import pictures_in
from ..evaluation.predictions import Predictor

MIN_JOINTS = 8
STEPS = 5
_AT_ONCE = 256
_SHARED = [name for name in LANDMARKS if name in OPENPOSE]


class Fits(NamedTuple):
    labels: Labels
    bodies: Bodies
    K: Array
    energy: Array
    """Each fit's final energy; infinite where too few joints were seen, or CameraHMR gave no body."""

    def write(self, path: Path, rig: Rig, kept: Array) -> None:
        labels = self.labels[kept]
        bodies = [part[kept] for part in self.bodies]
        names = [
            Path(os.path.relpath(Path(name).resolve(), path.resolve().parent)).as_posix() for name in labels.picture
        ]
        more = {"gtkps": labels.joints_px, "upright": labels.upright, "energy": self.energy[kept]}
        write_labels(path, rig, names, labels.box_px, self.K[kept], bodies, **more)


def people_in(folder: Path, models: Models) -> Labels:
    """Boxes, 2D joints and lenses from the open engine. Pictures that cannot be used are named and skipped."""
    names = []
    boxes = []
    K = []
    joints = []
    for path in tqdm(pictures_in(folder), unit="picture", disable=None):
        try:
            result = next(iter(capture(path, models=models)))
        except LivemeshError as error:
            tqdm.write(f"Skipped: {error}", sys.stderr)
            continue
        for person in result.people:
            names.append(str(path))
            boxes.append(person.box.reshape(2, 2).clip(0, result.camera.size_px))
            K.append(result.camera.K)
            joints.append(np.zeros((len(OPENPOSE), 3)))
            joints[-1][indices(OPENPOSE, *KEYPOINTS)] = np.column_stack([person.keypoints2d, person.visibility])
    if not names:
        raise LivemeshError(f"nobody was found in {folder}")
    sides = np.ptp(boxes, axis=1).clip(1)
    found = {"imgname": names, "center": np.mean(boxes, 1), "scale": sides, "cam_int": K, "gtkps": joints}
    return Labels.of(
        {name: np.array(values) for name, values in found.items()} | {"upright": np.array(True)}, Path(), 1
    )


def fit_people(labels: Labels, rig: Rig, predictor: Predictor) -> Fits:
    """CamSMPLify's fit of each labelled person. Of the labels, only boxes, 2D joints and any intrinsics are used."""
    bodies, K, _, dense = predictor(labels, "true" if np.isfinite(labels.K).all() else "estimated", dense=True)
    n = len(labels)
    box_px = labels.box_px
    joints = np.zeros((n, len(LANDMARKS), 3))
    joints[:, indices(LANDMARKS, *_SHARED)] = labels.joints_px[:, indices(OPENPOSE, *_SHARED)]
    rays = Rays(to_rays(joints[..., :2], K), joints[..., 2] > 0, joints[..., 2], np.zeros((n, 0)))
    dense_rays = to_rays(box_px[:, None, :2] + box_px[:, None, 2:] * dense, K)
    sides = box_px[:, 2] / K[:, 1, 1]

    regressor = rig.body.landmark_regressor.copy()
    regressor[KEYPOINT_LANDMARKS] = rig.body.keypoint_regressor  # These joints lack the landmark network's bias.
    smplify = CamSmplify(replace(rig.body, landmark_regressor=regressor), rig.dense_vertices, STEPS)
    usable = np.flatnonzero((trusted_joints(rays).sum(1) >= MIN_JOINTS) & (bodies.transl[:, 2] > 0))
    energy = np.full(n, np.inf)
    for start in tqdm(range(0, len(usable), _AT_ONCE), "fitting", unit="batch", disable=None):
        rows = usable[start : start + _AT_ONCE]
        seen = Observations(Rays(*(part[rows] for part in rays)), dense_rays[rows], sides[rows])
        fitted, energy[rows] = smplify.posed(smplify.shaped(Bodies(*(part[rows] for part in bodies)), seen), seen)
        for part, values in zip(bodies, fitted, strict=True):
            part[rows] = values
    return Fits(labels, bodies, K, energy)
