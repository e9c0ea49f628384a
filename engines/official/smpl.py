"""SMPL and SMPL-X, read by `smplx` and put into the common body form."""

import io
from collections.abc import Mapping
from contextlib import redirect_stdout

import numpy as np

from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.skeleton import BODY_JOINTS, KEYPOINT_LANDMARKS, LANDMARKS, PARENTS, SIDES

PARTS = ("v_template", "shapedirs", "posedirs", "J_regressor", "kintree_table", "weights", "f")
"""What is read from a body's file."""
KINDS = {(6890, 24): "smpl", (10475, 55): "smplx"}
"""Which body model a file holds, by its numbers of vertices and joints."""
_BETAS = {"smpl": 10, "smplx": 16}
_PARENTS = {"smpl": np.append(PARENTS[: len(BODY_JOINTS)], (20, 21)), "smplx": PARENTS}
_FACE_JOINTS = [22, 23, 24]
"""SMPL-X's jaw and eyes. They never turn, so the head takes their vertices."""


def common_form(kind: str, parts: Mapping[str, Array]) -> BodyModel:
    import smplx
    from smplx.vertex_ids import vertex_ids

    with redirect_stdout(io.StringIO()):  # It remarks on the number of betas.
        model = smplx.SMPL("", data_struct=smplx.utils.Struct(**parts))
    template, regressor, weights = (part.numpy() for part in (model.v_template, model.J_regressor, model.lbs_weights))
    shape_dirs = parts["shapedirs"][..., : _BETAS[kind]].transpose(2, 0, 1).astype(np.float32)
    dropped = _FACE_JOINTS if kind == "smplx" else []
    kept = np.delete(np.arange(len(regressor)), dropped)
    weights[:, BODY_JOINTS.index("head")] += weights[:, dropped].sum(1)
    weights = weights[:, kept]
    regressor = regressor[kept]
    parents = np.append(-1, np.searchsorted(kept, model.parents.numpy()[kept[1:]]))
    if len(shape_dirs) < _BETAS[kind] or not np.array_equal(parents, _PARENTS[kind]):
        raise ValueError("its joint tree or its shape directions are not those of the official body")
    if (
        len(template) != len(weights)
        or model.faces.shape[1:] != (3,)
        or not np.isin(model.faces, range(len(template))).all()
    ):
        raise ValueError("its faces, vertices and skin weights do not go together")

    skin_joints = np.argsort(-abs(weights), 1, kind="stable")[:, : max(4, np.count_nonzero(weights, 1).max())]
    landmarks = _landmark_regressor(regressor, vertex_ids["smplx" if kind == "smplx" else "smplh"])
    return BodyModel(
        kind,
        template,
        shape_dirs,
        model.faces.astype(np.int32),
        regressor @ np.concatenate([template[None], shape_dirs]),
        parents.astype(np.int32),
        skin_joints.astype(np.int32),
        np.take_along_axis(weights, skin_joints, 1),
        landmarks[KEYPOINT_LANDMARKS],
        landmarks,
        model.posedirs.numpy().reshape(-1, 9, *template.shape)[kept[1:] - 1].reshape(-1, *template.shape),
    )


def _landmark_regressor(joint_regressor: Array, marked: Mapping[str, int]) -> Array:
    """Joints for the limbs, and the vertices that `smplx` names for the rest; a few landmarks only roughly."""

    def vertex(name: str) -> Array:
        return np.eye(1, joint_regressor.shape[1], marked[name], np.float32).ravel()

    rows = dict(zip(BODY_JOINTS, joint_regressor, strict=False)) | {"nose": vertex("nose")}
    for side in SIDES:
        s = side[0]
        eye = vertex(f"{side[0]}eye")
        own = {"eye": eye, "eye_inner": eye, "eye_outer": eye, "ear": vertex(f"{s}ear"), "mouth": rows["nose"]}
        own |= {"heel": vertex(f"{s.upper()}Heel"), "toe": vertex(f"{s.upper()}BigToe")}
        own |= {finger: (vertex(s + finger) + rows[f"{side}_wrist"]) / 2 for finger in ("pinky", "index", "thumb")}
        rows |= {f"{side}_{part}": row for part, row in own.items()}
    return np.array([rows[name] for name in LANDMARKS])
