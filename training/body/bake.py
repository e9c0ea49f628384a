"""Bake Anny (NAVER, Apache-2.0, on MakeHuman's CC0 data) into the common body form."""

from dataclasses import replace
from functools import cache

import numpy as np

from ...scene.arrays import Array, unit
from ...scene.body import BodyModel, open_body, pose_joints
from ...scene.rotations import columns_to_matrix, matrix_to_rotvec, rotvec_to_matrix, shortest_turn
from ...scene.skeleton import FINGERS, JOINTS, KEYPOINTS, LANDMARKS, PARENTS, SIDES, mirror_order
from .regressors import fit_weights, surrounding_vertices

ADULTS = 1000
BETAS = 10
SIZE_STEP = 0.1
"""One more beta scales the whole body, by this much for each unit, so that any height can be given exactly."""

Y_UP_FROM_ANNY = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])

BONE_AT = {
    "pelvis": "root", "spine1": "spine04", "spine2": "spine02", "spine3": "spine01", "neck": "neck01", "head": "head",
    "hip": "upperleg01", "knee": "lowerleg01", "ankle": "foot", "foot": "toe3-1", "collar": "clavicle",
    "shoulder": "upperarm01", "elbow": "lowerarm01", "wrist": "wrist",
    **{
        f"{finger}{n}": f"finger{digit}-{n}"
        for finger, digit in zip(FINGERS, (2, 3, 5, 4, 1), strict=True)
        for n in (1, 2, 3)
    },
}  # fmt: skip
"""The bone of Anny's that starts at each of our joints. The others move with their nearest listed ancestor."""

LOCAL_CHANGES = {
    "measure-upperarm-length-incr": (0.33, 0.2),
    "measure-lowerarm-length-incr": (0.33, 0.2),
    "measure-upperleg-height-incr": (0.0, 0.15),
    "measure-lowerleg-height-incr": (0.0, 0.15),
    "measure-shoulder-dist-incr": (0.0, 0.35),
    "measure-waist-circ-incr": (0.2, 0.4),
    "measure-hips-circ-incr": (0.0, 0.3),
    "stomach-pregnant-incr": (0.05, 0.15),
}
"""Mean and deviation of changes that Anny's phenotypes lack. Its arms are 4 cm shorter than those of the CMU
database's average skeleton, which the first two means make up."""

HIP_WIDTH = 0.79
"""The factor that moves the rig's hip pivots, 22 cm apart, to the CMU skeleton's joint centres, 17.6 apart."""

_AGES_YEARS = [18.0, 70.0]
_SKIN_SLOTS = 4
_FINGER_CLOSING = 0.7
"""The share of the spread of Anny's fingers that is taken out."""
_EYE_HALF_WIDTH_M = 0.013
_MOUTH_HALF_WIDTH_M = 0.024
_POSE_SD_RAD = 0.35
_POSES = 400
_RIDGE_M = 0.003
"""The regressors are fitted over that many random poses and their mirror images, with this ridge."""
_REACH_M = {"hip": 0.16, "shoulder": 0.11, "knee": 0.11, "elbow": 0.09, "ankle": 0.08}
_USUAL_REACH_M = 0.06


@cache
def adult_body() -> BodyModel:
    """The open body without its last beta, which no picture can show: what the networks are trained on."""
    body = open_body()
    return replace(body, shape_dirs=body.shape_dirs[:BETAS], rest_joints=body.rest_joints[: 1 + BETAS])


def bake_body(seed: int = 0) -> BodyModel:
    """The open body. Its landmark regressor is a guess from anatomy, which `calibrate_landmarks` then measures."""
    vertices, joints, faces, weights, surface = _sample_adults(seed)
    strongest = np.argsort(-weights, axis=1, kind="stable")[:, :_SKIN_SLOTS]
    skin_weights = np.take_along_axis(weights, strongest, 1)
    skin_weights /= skin_weights.sum(1, keepdims=True)
    people = np.array([_to_t_pose(*person, strongest, skin_weights) for person in zip(vertices, joints, strict=True)])

    count = vertices.shape[1]
    basis = _shape_basis(people, faces)
    body = BodyModel(
        name="anny-52",
        template=basis[0, :count].astype(np.float32),
        shape_dirs=basis[1:, :count].astype(np.float16).astype(np.float32),
        faces=faces.astype(np.int32),
        rest_joints=basis[:, count:].astype(np.float32),
        parents=PARENTS.astype(np.int32),
        skin_joints=strongest.astype(np.int32),
        skin_weights=skin_weights.astype(np.float32),
        keypoint_regressor=np.empty(0),
        landmark_regressor=np.empty(0),
    )
    rows, coco = _regressor_rows(body, surface, np.random.default_rng(seed))
    return replace(
        body,
        shape_dirs=np.concatenate([body.shape_dirs, SIZE_STEP * body.template[None]]),
        rest_joints=np.concatenate([body.rest_joints, SIZE_STEP * body.rest_joints[:1]]),
        keypoint_regressor=np.array(coco, np.float32),
        landmark_regressor=np.array([rows[name] for name in LANDMARKS], np.float32),
    )


def _sample_adults(seed: int) -> tuple[Array, Array, Array, Array, dict[str, Array]]:
    """Vertices and joints of random adults in Anny's A-pose; faces; weights for our joints; Anny's own keypoints."""
    import anny
    import torch
    from anny.shape_distribution import SimpleShapeDistribution

    torch.manual_seed(seed)
    model = anny.Anny(local_changes="default", skinning_method="lbs")
    years = torch.distributions.Uniform(*torch.tensor(_AGES_YEARS, dtype=model.dtype))
    _, phenotypes = SimpleShapeDistribution(model, years).sample(ADULTS)
    changes = {name: mean + sd * torch.randn(ADULTS, dtype=model.dtype) for name, (mean, sd) in LOCAL_CHANGES.items()}
    rest = model.get_rest_model(model.get_phenotype_blendshape_coefficients(**phenotypes, local_changes=changes))
    vertices = rest["rest_vertices"].numpy() @ Y_UP_FROM_ANNY.T

    labels = list(model.bone_labels)
    suffix = {"left": ".L", "right": ".R", "": ""}
    parts = [name.rpartition("_") for name in JOINTS]
    bones = [labels.index(BONE_AT[part] + suffix[side]) for side, _, part in parts]
    joints = rest["rest_bone_heads"].numpy()[:, bones] @ Y_UP_FROM_ANNY.T
    owner = np.zeros(len(labels), int)
    for bone, label in enumerate(labels):
        if bone in bones:
            owner[bone] = bones.index(bone)
        elif label.startswith("toe"):
            owner[bone] = bones.index(labels.index(BONE_AT["foot"] + label[-2:]))
        else:
            owner[bone] = owner[model.bone_parents[bone]]
    weights = np.zeros((vertices.shape[1], len(JOINTS)))
    slots = np.arange(len(weights))[:, None], owner[model.vertex_bone_indices.numpy()]
    np.add.at(weights, slots, model.vertex_bone_weights.numpy())

    coco = anny.KeypointsRegressor.coco(model)
    surface = dict(zip(coco.labels, coco.regression_weights.numpy(), strict=True))
    for side in SIDES:
        joints[:, JOINTS.index(f"{side}_hip"), 0] *= HIP_WIDTH
        knee = JOINTS.index(f"{side}_knee")  # The rig's pivot is above the joint line, Anny's keypoint below it.
        joints[:, knee] = (joints[:, knee] + surface[f"{side}_knee"] @ vertices) / 2
    return vertices, joints, model.faces.numpy(), weights, surface


def _to_t_pose(vertices: Array, joints: Array, skin_joints: Array, skin_weights: Array) -> Array:
    """Vertices, then joints, with the pelvis at the origin, such that skinning them gives the A-pose back exactly."""
    at = dict(zip(JOINTS, joints, strict=True))
    turns = {"pelvis": np.eye(3)}  # From the T-pose to the A-pose. Joints that are not named follow their parent.
    down = np.array([0.0, -1, 0])
    for side, outward in zip(SIDES, (1, -1), strict=True):
        hip, knee, ankle, shoulder, elbow, wrist, index, middle, pinky = (
            at[f"{side}_{part}"]
            for part in ("hip", "knee", "ankle", "shoulder", "elbow", "wrist", "index1", "middle1", "pinky1")
        )
        hinge = outward * unit(np.cross(wrist - elbow, elbow - shoulder))
        back_of_hand = outward * unit(np.cross(index - pinky, middle - wrist))
        turns |= {
            f"{side}_hip": shortest_turn(down, knee - hip),
            f"{side}_knee": shortest_turn(down, ankle - knee),
            f"{side}_ankle": np.eye(3),
            f"{side}_shoulder": columns_to_matrix(outward * (elbow - shoulder), hinge),
            f"{side}_elbow": columns_to_matrix(outward * (wrist - elbow), hinge + back_of_hand),
            f"{side}_wrist": columns_to_matrix(outward * (middle - wrist), back_of_hand),
        }
        for finger in FINGERS[:4]:  # Anny spreads its fingers; relaxed ones lie closer.
            x, _, z = outward * turns[f"{side}_wrist"].T @ (at[f"{side}_{finger}3"] - at[f"{side}_{finger}1"])
            spread = rotvec_to_matrix(np.array([0, _FINGER_CLOSING * np.arctan2(-z, x), 0]))
            turns[f"{side}_{finger}1"] = turns[f"{side}_wrist"] @ spread
    turn = np.array([np.eye(3)] * len(JOINTS))
    rest = joints.copy()
    for j, parent in list(enumerate(PARENTS))[1:]:
        turn[j] = turns.get(JOINTS[j], turn[parent])
        rest[j] = rest[parent] + turn[parent].T @ (joints[j] - joints[parent])
    shift = joints - np.einsum("jab,jb->ja", turn, rest)
    blend = np.einsum("vs,vsab->vab", skin_weights, turn[skin_joints])
    moved = vertices - np.einsum("vs,vsa->va", skin_weights, shift[skin_joints])
    return np.asarray(np.concatenate([np.linalg.solve(blend, moved[..., None])[..., 0], rest]) - rest[0])


def _shape_basis(people: Array, faces: Array) -> Array:
    """The mean, then the principal directions. Vertices count by their area, or face and fingers would rule."""
    mean = people.mean(0)
    a, b, c = mean[faces].swapaxes(0, 1)
    area = np.bincount(faces.ravel(), np.linalg.norm(np.cross(b - a, c - a), axis=1).repeat(3), len(mean))
    weighted = ((people - mean) * np.sqrt(area)[:, None]).reshape(len(people), -1)
    scores = np.linalg.eigh(weighted @ weighted.T)[1][:, : -BETAS - 1 : -1]
    directions = np.tensordot(scores.T, people - mean, 1) / np.sqrt(len(people))
    outward = np.sign(np.einsum("bvi,vi,v->b", directions, mean, area))  # More of a beta is more body.
    return np.concatenate([mean[None], directions * outward[:, None, None]])


def _regressor_rows(
    body: BodyModel, surface: dict[str, Array], rng: np.random.Generator
) -> tuple[dict[str, Array], list[Array]]:
    """Sparse vertex weights for the landmarks, and for Anny's COCO keypoints, fitted over random shapes and poses."""
    joint = dict(zip(JOINTS, body.rest_joints.swapaxes(0, 1), strict=True))
    vertex_basis = np.concatenate([body.template[None], body.shape_dirs])
    on_skin = {name: row @ vertex_basis for name, row in surface.items()}

    def shifted(basis: Array, *offset_m: float) -> Array:
        return np.concatenate([basis[:1] + offset_m, basis[1:]])

    anchors = {"nose": ("head", on_skin["nose"])}  # The joint that carries each point, and the point's shape basis.
    for side, x in zip(SIDES, (1, -1), strict=True):
        eye = on_skin[f"{side}_eye"]
        limbs = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        anchors |= {f"{side}_{part}": (f"{side}_{part}", joint[f"{side}_{part}"]) for part in limbs}
        anchors |= {
            f"{side}_eye": ("head", eye),
            f"{side}_eye_inner": ("head", shifted(eye, -_EYE_HALF_WIDTH_M * x, 0, 0)),
            f"{side}_eye_outer": ("head", shifted(eye, _EYE_HALF_WIDTH_M * x, 0, -0.005)),
            f"{side}_ear": ("head", on_skin[f"{side}_ear"]),
            f"{side}_mouth": ("head", shifted(on_skin["nose"], _MOUTH_HALF_WIDTH_M * x, -0.035, -0.02)),
            f"{side}_pinky": (f"{side}_wrist", joint[f"{side}_pinky1"]),
            f"{side}_index": (f"{side}_wrist", joint[f"{side}_index1"]),
            f"{side}_thumb": (f"{side}_wrist", joint[f"{side}_thumb2"]),
            f"{side}_heel": (f"{side}_ankle", on_skin[f"{side}_heel"]),
            f"{side}_toe": (f"{side}_ankle", on_skin[f"{side}_big_toe"]),
        }

    pose = rng.normal(0, _POSE_SD_RAD, (_POSES, len(JOINTS), 3))
    pose[:, JOINTS.index("left_index1") :] = 0
    twins = rotvec_to_matrix(pose[:, mirror_order(JOINTS)] * (1, -1, -1))
    rotations = np.concatenate([rotvec_to_matrix(pose), twins])
    betas = np.tile(rng.normal(size=(len(pose), BETAS)), (2, 1))
    origin = np.zeros(3)
    meshes = np.array([body.vertices(matrix_to_rotvec(r), b, origin) for r, b in zip(rotations, betas, strict=True)])
    rest_joints = body.rest_joints.astype(float)
    chains = [pose_joints(r, b, origin, rest_joints, body.parents) for r, b in zip(rotations, betas, strict=True)]
    turn, position, rest = (np.array(part) for part in zip(*chains, strict=True))

    def row(name: str, rest_m: Array, posed_m: Array) -> Array:
        near = surrounding_vertices(body.template, rest_m, reach_m(name))
        return np.bincount(near, fit_weights(meshes[:, near] - posed_m[:, None], ridge_m=_RIDGE_M), len(body.template))

    rows = {}
    for name, (carrier, basis) in anchors.items():
        j = JOINTS.index(carrier)
        point = position[:, j] + np.einsum("nab,nb->na", turn[:, j], basis[0] + betas @ basis[1:] - rest[:, j])
        rows[name] = row(name, basis[0], point)
    return rows, [row(name, on_skin[name][0], surface[name] @ meshes) for name in KEYPOINTS]


def reach_m(point_name: str) -> float:
    """How far from a keypoint or landmark its vertices may lie."""
    part = point_name.rpartition("_")[2]
    return _REACH_M.get(part, _USUAL_REACH_M)
