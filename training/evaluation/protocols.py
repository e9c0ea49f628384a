"""Scoring CameraHMR on label files, by each data set's protocol."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...engines.official.unpacked import Unpacked
from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.body_track import Bodies
from ...scene.rotations import rotvec_to_matrix
from ...scene.skeleton import BODY_JOINTS, KEYPOINT_HIPS
from ..body.rig import Rig
from ..data.labels import Labels, in_box, to_pixels
from .metrics import aligned_distance, mean_distance, pck, rescaled_distance

PUBLISHED_BATCH = 64
"""The authors leave out the last batch of a file unless it is full."""
_OF_H36M = [6, 5, 4, 1, 2, 3, 16, 15, 14, 11, 12, 13, 8, 10]
_PCK_JOINTS = 18

_PCK_THRESHOLDS = (0.05, 0.1)


class Joints(NamedTuple):
    regressor: Array
    origin: Array
    """(vertices,) the weights of the point that both meshes are measured from."""

    @classmethod
    def of(cls, protocol: str, regressor: Array, as_published: bool) -> "Joints":
        """`regressor` is Human3.6M's for 3DPW and SPEC-SYN, and otherwise SMPL's."""
        if protocol == "3dpw":
            return cls(regressor[_OF_H36M], regressor[0])
        # For SPEC-SYN the authors take SMPL's numbers for the hips, which in Human3.6M are a hip and a knee.
        return cls(regressor, regressor[0] if protocol == "spec" and not as_published else regressor[1:3].mean(0))

    def errors_mm(self, found_m: Array, true_m: Array) -> Array:
        """(n, 3) PA-MPJPE, MPJPE and PVE, from two sets of meshes."""
        found_m, true_m = (mesh - (self.origin @ mesh)[:, None] for mesh in (found_m, true_m))
        joints = self.regressor @ found_m, self.regressor @ true_m
        errors_m = np.column_stack([aligned_distance(*joints), mean_distance(*joints), mean_distance(found_m, true_m)])
        return np.asarray(1e3 * errors_m)


class Scorer:
    """`protocol` is a data set's, with the folder of `official` files, or "plain" for labels of the rig's own body."""

    def __init__(self, labels: Labels, rig: Rig, protocol: str, official: Path | None, as_published: bool) -> None:
        self._labels = labels
        self._rig = rig
        self._protocol = protocol
        self._as_published = as_published
        self._files = Unpacked(official or Path())
        self._true_body: Callable[[str], BodyModel] = cache(self._gendered_body)

    def __call__(self, bodies: Bodies, K: Array) -> dict[str, float]:
        scores: dict[str, float] = {}
        labels = self._labels
        body = self._rig.body
        if self._protocol == "ssp-3d":
            errors_m = [
                rescaled_distance(body.rest_vertices(found)[None], self._true_body(gender).rest_vertices(true)[None])
                for found, true, gender in zip(bodies.betas, labels.betas, labels.gender, strict=True)
            ]
            return {"pve-t-sc": 1e3 * float(np.mean(errors_m))}
        if self._protocol != "coco":
            joints = self._joints()
            true_mesh = self._true_meshes()
            meshes = (_mesh(body, *person) for person in zip(bodies.rotations, bodies.betas, strict=True))
            errors_mm = [joints.errors_mm(mesh[None], true_mesh(row)[None])[0] for row, mesh in enumerate(meshes)]
            scores |= dict(zip(("pa-mpjpe", "mpjpe", "pve"), np.mean(errors_mm, 0), strict=True))
        if self._protocol in ("coco", "plain") and labels.joints_px[:, :_PCK_JOINTS, 2].any():
            found = in_box(to_pixels(body.points(self._rig.joints, *bodies), K), labels.box_px)
            true = np.concatenate([in_box(labels.joints_px[..., :2], labels.box_px), labels.joints_px[..., 2:]], 2)
            scores |= pck_scores(found, true, self._as_published)
        return scores

    def _joints(self) -> Joints:
        if self._protocol == "plain":
            regressor = self._rig.body.keypoint_regressor
            return Joints(regressor, regressor[KEYPOINT_HIPS].mean(0))
        source = ("J_regressor_h36m.npy", 17) if self._protocol in ("3dpw", "spec") else ("SMPL_NEUTRAL.pkl", 24)
        return Joints.of(self._protocol, self._files.matrix(*source), self._as_published)

    def _true_meshes(self) -> Callable[[int], Array]:
        labels = self._labels
        if self._protocol != "rich":
            rotations = labels.rotations(self._rig)
            return lambda row: _mesh(self._true_body(labels.gender[row]), rotations[row], labels.betas[row])
        to_smpl = self._files.matrix("smplx2smpl.pkl", 6890)
        vertex, source = np.nonzero(to_smpl)
        shares = to_smpl[vertex, source, None]
        starts = np.searchsorted(vertex, np.arange(len(to_smpl)))
        hands = {gender: self._files.relaxed_hands(self._body_name(gender)) for gender in set(labels.gender)}

        def mesh(row: int) -> Array:
            gender = labels.gender[row]
            rotations = rotvec_to_matrix(np.concatenate([labels.pose[row, : len(BODY_JOINTS)], hands[gender]]))
            return np.add.reduceat(
                shares * _mesh(self._true_body(gender), rotations, labels.betas[row])[source], starts
            )

        return mesh

    def _gendered_body(self, gender: str) -> BodyModel:
        return self._rig.body if self._rig.body.name != "smpl" else self._files.body(self._body_name(gender))

    def _body_name(self, gender: str) -> str:
        female = (
            gender in ("f", "female") or (self._as_published and gender) or (self._protocol == "spec" and not gender)
        )
        kind = "MALE" if gender in ("m", "male") else "FEMALE" if female else "NEUTRAL"
        return f"SMPLX_{kind}.npz" if self._protocol == "rich" else f"SMPL_{kind}.pkl"


def pck_scores(found: Array, true: Array, as_published: bool) -> dict[str, float]:
    """The percentages of correct keypoints (PCK), for points in sides of their box."""
    kinds = {"": True, " published": False} if as_published else {"": True}
    return {
        f"pck@{limit}{name}": 100 * pck(found[:, :_PCK_JOINTS], true[:, :_PCK_JOINTS], limit, labelled_only=only)
        for name, only in kinds.items()
        for limit in _PCK_THRESHOLDS
    }


def lens_error_deg(K: Array, true_K: Array, heights_px: Array) -> float:
    found, true = (2 * np.arctan(heights_px / 2 / matrices[:, 1, 1]) for matrices in (K, true_K))
    return float(np.degrees(abs(found - true)).mean())


def _mesh(body: BodyModel, rotations: Array, betas: Array) -> Array:
    betas = np.pad(betas, (0, body.beta_count - len(betas)))
    return body.skin(body.rest_vertices(betas), rotations, betas, np.zeros(3))
