"""The figure that stands for a person wherever one is drawn: an artist's mannequin with a body's rig, height and build.

Trunk, limbs and feet are shells that are lofted through ovals, and meet at ball joints. An oval is convex, so no build
can give it anatomy. The head and hands are the body's own, with fewer vertices, so that fingers and a face can move.

Every measurement is a weighted mean of the body's vertices, and so linear in the betas, as the body itself is. A
"basis" below is such a quantity: its first axis holds the mean shape's value, and then its change with each beta.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from .arrays import Array, doubles
from .body import BodyModel
from .face.expressions import EXPRESSIONS
from .face.shapes import EYE, MOUTH, SKIN, FaceShapes, face_shapes
from .raster import vertex_normals
from .rotations import rotvec_to_matrix
from .skeleton import BODY_JOINTS, SIDES

SHELL = 0
JOINT = 1
"""The two tones."""
SKIN_SLOTS = 4
"""As many joints a vertex as every reader of glTF takes, and as one attribute holds in WebGL."""

_X, _Y, _Z = range(3)
_STATIONS = 7
"""A shell is measured at this many places along its length, and a cubic is laid through them."""
_SLAB_M = 0.008
_OUTERMOST_M = 0.003
"""A measurement counts vertices about this near to its plane, and about this near to the outermost."""
_MIDLINE_M = 0.02
"""The front of the trunk is measured only this near to the middle, which is on the breastbone."""
_HEAD_CELL_M = 0.007
_HAND_CELL_M = 0.014
"""Vertices in one such cube become one, if they face the same way and move with the same joint."""
_PARTING = "eyeBlinkLeft", "eyeBlinkRight", "jawOpen"
_PARTING_M = 0.004
"""Nor do those that these shapes draw this far apart, as lids and lips."""
_IRIS_M = 0.0075
_NECK_NORMAL = np.array([0, 1, 0.5])
"""Of the plane that parts the head from the trunk. It dips in front, to pass under the chin."""


@dataclass(frozen=True, eq=False)
class Mannequin:
    model: BodyModel
    """It takes the body's poses and betas. It has no regressors: all that is measured comes from the body."""
    tones: Array
    """(vertices,) `SHELL` or `JOINT`. No face has both."""
    face: FaceShapes | None
    """What expressions do to it, if the body has any."""

    def vertices(self, pose: Array, betas: Array, transl: Array, expression: Array) -> Array:
        rest = self.model.rest_vertices(betas)
        rest = self.face.applied(rest, expression) if self.face else rest
        return self.model.skin(rest, rotvec_to_matrix(pose), betas, transl)


class _Piece(NamedTuple):
    basis: Array
    """(1 + betas, vertices, 3)"""
    faces: Array
    weights: Array
    """(vertices, joints)"""
    tone: int
    sources: Array = np.empty((0, 2), int)
    """(n, 2) any of the body's own vertices that it was made from, and which of its own each became."""


class _Form(NamedTuple):
    """How a shell is lofted."""

    rings: int
    sides: int
    bluntness: tuple[float, float]
    """Of its two ends: 2 is an ellipsoid's, and more is nearer to a cylinder's."""
    squareness: float = 2.0
    """Of its ovals, in the same way."""
    girth: float = 1.0
    """Over the body's."""
    tone: int = SHELL


_PELVIS = _Form(12, 20, (1.9, 4), 2.2, 0.96)
_WAIST = _Form(7, 20, (5, 5), 2.1, 0.88, JOINT)
_CHEST = _Form(15, 20, (7, 3.4), 2.35, 1.03)
_NECK = _Form(7, 12, (6, 6), 2, 0.76, JOINT)
_LIMB = _Form(11, 12, (9, 12))
_THIGH = _Form(13, 16, (5, 16))
_FOOT = _Form(10, 12, (4, 5), 2.8)
_BALL = _Form(8, 12, (2, 2), tone=JOINT)


@cache
def mannequin_of(body: BodyModel) -> Mannequin:
    workshop = _Workshop(body)
    pieces = [*workshop.trunk(), *workshop.head()]
    for side in SIDES:
        pieces += [*workshop.arm(side), *workshop.leg(side)]
    counts = [len(piece.weights) for piece in pieces]
    firsts = np.cumsum(counts) - counts
    basis = np.concatenate([piece.basis for piece in pieces], 1).astype(np.float32)
    weights = np.concatenate([piece.weights for piece in pieces]).astype(np.float32)
    joints = np.argsort(-weights, 1)[:, :SKIN_SLOTS]
    weights = np.take_along_axis(weights, joints, 1).clip(0)
    model = BodyModel(
        name=f"{body.name} mannequin",
        template=basis[0],
        shape_dirs=basis[1:],
        faces=np.concatenate([piece.faces + first for piece, first in zip(pieces, firsts, strict=True)], dtype="i4"),
        rest_joints=body.rest_joints,
        parents=body.parents,
        skin_joints=np.where(weights > 0, joints, 0).astype(np.int32),
        skin_weights=weights / weights.sum(1, keepdims=True),
        keypoint_regressor=np.empty((0, len(weights))),
        landmark_regressor=np.empty((0, len(weights))),
    )
    face = (shapes := face_shapes(body)) and _merged_face(shapes, pieces, firsts)
    return Mannequin(model, np.repeat([piece.tone for piece in pieces], counts).astype(np.int32), face)


@cache
def coarse_mannequin(body: BodyModel, cell_m: float) -> Mannequin:
    """The mannequin for someone who is small in the picture: its vertices merged as in `_HEAD_CELL_M`, and no face."""
    whole = mannequin_of(body)
    model = whole.model
    normals = vertex_normals(doubles(model.template), model.faces)
    _, firsts, merged, sizes = np.unique(
        _cell_keys(model.template, normals, cell_m, model.skin_joints[:, 0], whole.tones),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    basis = np.concatenate([model.template[None], model.shape_dirs])[:, np.argsort(merged, kind="stable")]
    basis = (np.add.reduceat(basis, np.cumsum(sizes) - sizes, 1) / sizes[:, None]).astype(np.float32)
    coarse = replace(
        model,
        template=basis[0],
        shape_dirs=basis[1:],
        faces=_surviving(merged[model.faces]).astype(np.int32),
        skin_joints=model.skin_joints[firsts],
        skin_weights=model.skin_weights[firsts],
    )
    return Mannequin(coarse, whole.tones[firsts], None)


def _cell_keys(points: Array, normals: Array, cell_m: float, joints: Array, kinds: Array) -> Array:
    """The same number for vertices that are in one cube, face the same way, and have the same joint and kind."""
    facing = 2 * abs(normals).argmax(1) + (normals.max(1) > -normals.min(1))
    columns = np.column_stack([np.round(points / cell_m).astype(np.int64), facing, joints, kinds])
    return np.asarray(columns @ 1024 ** np.arange(6))


def _merged_face(shapes: FaceShapes, pieces: list[_Piece], firsts: Array) -> FaceShapes:
    """Each of the mannequin's vertices moves as the mean of the body's that it was made from."""
    pairs = [piece.sources + np.array([0, first]) for piece, first in zip(pieces, firsts, strict=True)]
    sources, targets = np.concatenate(pairs).T
    counts = np.bincount(targets)
    moving = np.flatnonzero(np.isin(sources, shapes.vertices))
    moving = moving[np.argsort(targets[moving], kind="stable")]
    rows = np.searchsorted(shapes.vertices, sources[moving])
    vertices, starts = np.unique(targets[moving], return_index=True)
    offsets_m = np.add.reduceat(shapes.offsets_m[:, rows], starts, 1) / counts[vertices, None]
    return FaceShapes(vertices.astype(np.int32), offsets_m.astype(np.float32), shapes.surfaces[rows[starts]])


class _Workshop:
    """Measures a body in its T-pose, and makes the pieces."""

    def __init__(self, body: BodyModel) -> None:
        self._body = body
        self._basis = np.concatenate([body.template[None], body.shape_dirs])
        self._joints = dict(zip(BODY_JOINTS, body.rest_joints.swapaxes(0, 1), strict=False))
        self._normals = vertex_normals(doubles(body.template), body.faces)
        self._surfaces = np.full(len(body.template), SKIN)
        self._parting = np.zeros(len(body.template), np.int64)
        if shapes := face_shapes(body):
            self._surfaces[shapes.vertices] = shapes.surfaces
            drops_m = -shapes.offsets_m[[EXPRESSIONS.index(name) for name in _PARTING], :, _Y].sum(0)
            self._parting[shapes.vertices] = np.round(drops_m / _PARTING_M)

    def trunk(self) -> list[_Piece]:
        x, y, _ = self._body.template.T
        hips = self._joints["left_hip"][:, _Y]
        shoulder = self._joints["left_shoulder"]
        rise = shoulder[:, _Y] - hips
        own = (abs(x) < 1.1 * shoulder[0, _X]) & (y < shoulder[0, _Y]) & (y > hips[0] - 0.1 * rise[0])
        pieces = []
        # From and to, and then the part that is measured, as shares of the way from the hips to the shoulders.
        for form, span, measured in (
            (_PELVIS, (-0.2, 0.33), (0.03, 0.35)),
            (_WAIST, (0.05, 0.6), (0.15, 0.55)),
            (_CHEST, (0.32, 1.19), (0.36, 0.85)),
        ):
            start, end = hips + np.outer(measured, rise)
            sizes = self._sizes(own, _Y, start[0], end[0], front=abs(x) < _MIDLINE_M)
            bottom, top = hips + np.outer(span, rise)
            basis, faces = _loft(form, _Y, bottom, top, sizes, (start[0], end[0]))
            pieces.append(_Piece(basis, faces, self._trunk_weights(basis[0]), form.tone))
        return pieces

    def head(self) -> list[_Piece]:
        neck = self._joints["neck"]
        head = self._joints["head"]
        length = head[:, _Y] - neck[:, _Y]
        offsets = self._body.template - neck[0]
        throat = np.hypot(offsets[:, _X], offsets[:, _Z]) < 0.5 * self._shoulder_x_m
        level = neck[0, _Y] + 0.1 * length[0]
        sizes = self._sizes(throat, _Y, level, level)
        basis, faces = _loft(_NECK, _Y, neck[:, _Y] - 0.9 * length, head[:, _Y] + 0.2 * length, sizes, (0, 1))
        upper = np.interp(basis[0, :, _Y, None], (neck[0, _Y], head[0, _Y]), (0, 1))
        lower = np.interp(basis[0, :, _Y, None], (neck[0, _Y] - 0.5 * length[0], neck[0, _Y]), (1, 0))
        shares = {"head": upper, "neck": 1 - upper - lower, "spine3": lower}
        weights = np.sum([share * self._rigid(basis, joint) for joint, share in shares.items()], 0)
        above = (offsets @ _NECK_NORMAL / length[0] - 0.1) / 0.55
        skin = self._own_part(np.where(self._surfaces == EYE, 0, above), "neck", _HEAD_CELL_M)
        return [*_two_toned(skin, self._surfaces == MOUTH), *self._eyes(), _Piece(basis, faces, weights, JOINT)]

    def arm(self, side: str) -> list[_Piece]:
        shoulder, elbow, wrist = (f"{side}_{joint}" for joint in ("shoulder", "elbow", "wrist"))
        outwards = self._body.template[:, _X] * (1 if side == "left" else -1)
        own = (outwards > 1.2 * self._shoulder_x_m) & (self._body.template[:, _Y] > self._joints["spine2"][0, _Y])
        return [
            self._ball(own, _X, shoulder, elbow, 0.25, 1.12),
            self._limb(_LIMB, own, _X, shoulder, elbow, (0.06, 0.97), (0.25, 0.95)),
            self._ball(own, _X, elbow, wrist, 0, 0.95),
            self._limb(_LIMB, own, _X, elbow, wrist, (0.04, 0.98), (0.05, 0.95)),
            self._ball(own, _X, wrist, elbow, 0.03, 1.12),
            self._own_part((outwards - abs(self._joints[wrist][0, _X])) / _HAND_CELL_M, wrist, _HAND_CELL_M),
        ]

    def leg(self, side: str) -> list[_Piece]:
        hip, knee, ankle = (f"{side}_{joint}" for joint in ("hip", "knee", "ankle"))
        x, y, z = self._body.template.T
        own = ((x > 0) == (side == "left")) & (y < self._joints[hip][0, _Y])
        foot = np.flatnonzero(own & (y < self._joints[ankle][0, _Y] + 0.005))
        heel, toe = self._basis[:, foot[[z[foot].argmin(), z[foot].argmax()]], _Z].T
        measured = heel[0] + np.array([0.12, 0.88]) * (toe[0] - heel[0])
        basis, faces = _loft(_FOOT, _Z, heel, toe, self._sizes(foot, _Z, *measured), tuple(measured))
        basis[:, :, _Y] += (self._basis[:, foot[y[foot].argmin()], _Y] - basis[:, basis[0, :, _Y].argmin(), _Y])[
            :, None
        ]
        toes = ((basis[0, :, _Z, None] - self._joints[f"{side}_foot"][0, _Z]) / 0.04 + 0.5).clip(0, 1)
        weights = (1 - toes) * self._rigid(basis, ankle) + toes * self._rigid(basis, f"{side}_foot")
        return [
            self._limb(_THIGH, own, _Y, hip, knee, (-0.2, 0.98), (0.25, 0.95)),
            self._ball(own, _Y, knee, ankle, 0, 0.95),
            self._limb(_LIMB, own, _Y, knee, ankle, (0.03, 0.98), (0.05, 0.88)),
            self._ball(own, _Y, ankle, knee, 0.13, 1.08),
            _Piece(basis, faces, weights, SHELL),
        ]

    @property
    def _shoulder_x_m(self) -> float:
        return float(self._joints["left_shoulder"][0, _X])

    def _limb(
        self, form: _Form, own: Array, axis: int, joint: str, to: str, span: tuple[float, float],
        measured: tuple[float, float],
    ) -> _Piece:  # fmt: skip
        """A rigid shell. `span` and `measured` are shares of the way from one joint to the other."""
        origin = self._joints[joint][:, axis]
        length = self._joints[to][:, axis] - origin
        start, end = origin[0] + length[0] * np.array(measured)
        sizes = self._sizes(own, axis, start, end)
        near, far = origin + np.outer(span, length)
        basis, faces = _loft(form, axis, near, far, sizes, (start, end))
        return _Piece(basis, faces, self._rigid(basis, joint), form.tone)

    def _ball(self, own: Array, axis: int, joint: str, to: str, share: float, girth: float) -> _Piece:
        """A sphere on a joint, `girth` times as thick as the limb is at `share` of the way to another."""
        centre = self._joints[joint]
        level = (1 - share) * centre[0, axis] + share * self._joints[to][0, axis]
        radius = girth * self._sizes(own, axis, level, level)[:, 0, 2:].mean(1)
        sizes = np.column_stack([centre[:, _across(axis)], radius, radius])[:, None]
        basis, faces = _loft(_BALL, axis, centre[:, axis] - radius, centre[:, axis] + radius, sizes, (0, 1))
        return _Piece(basis, faces, self._rigid(basis, joint), JOINT)

    def _sizes(self, own: Array, axis: int, start: float, end: float, front: Array | None = None) -> Array:
        """(1 + betas, stations, 4) the middle and the half-width of the `own` vertices on each axis across `axis`.

        Only the vertices of `front` count for the side towards +Z.
        """
        basis = self._basis[:, own]
        levels = np.linspace(start, end, _STATIONS if start != end else 1)
        nearness = -0.5 * ((basis[0, :, axis] - levels[:, None]) / _SLAB_M) ** 2
        bounds = np.empty((2, len(basis), len(levels), 2))
        for n, across in enumerate(_across(axis)):
            for bound, sign in zip(bounds, (-1, 1), strict=True):
                scores = nearness + sign * basis[0, :, across] / _OUTERMOST_M
                if front is not None and (across, sign) == (_Z, 1):
                    scores = scores - 1e3 * ~front[own]
                weights = np.exp((scores - scores.max(1, keepdims=True)).clip(-30))
                bound[..., n] = basis[..., across] @ weights.T / weights.sum(1)
        return np.concatenate([bounds.mean(0), (bounds[1] - bounds[0]) / 2], -1)

    def _own_part(self, inside: Array, joint: str, cell_m: float) -> _Piece:
        """A part of the body's own mesh, with its vertices merged cell by cell.

        As `inside` falls from 1 to 0, vertices are drawn in to `joint`, which rounds the part off and closes it.
        """
        body = self._body
        kept = np.flatnonzero(inside > 0)
        pivot = self._joints[joint][:, None]
        keys = _cell_keys(body.template, self._normals, cell_m, body.skin_joints[:, 0], self._parting)[kept]
        _, merged, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        order = kept[np.argsort(merged, kind="stable")]
        reach = 1 - (1 - inside[order, None].clip(max=1)) ** 2
        offsets = np.add.reduceat(reach * (self._basis[:, order] - pivot), np.cumsum(sizes) - sizes, 1) / sizes[:, None]
        weights = np.zeros((len(sizes) + 1, len(body.parents)))
        np.add.at(weights, (merged[:, None], body.skin_joints[kept]), body.skin_weights[kept])
        weights[-1, BODY_JOINTS.index(joint)] = 1
        index = np.full(len(inside), len(sizes))
        index[kept] = merged
        used, faces = np.unique(_surviving(index[body.faces]), return_inverse=True)
        basis = np.concatenate([pivot + offsets, pivot], 1)
        sources = np.column_stack([kept, np.searchsorted(used, merged)])[np.isin(merged, used)]
        return _Piece(basis[:, used], faces.reshape(-1, 3), weights[used], SHELL, sources)

    def _eyes(self) -> list[_Piece]:
        """The body's own eyeballs, with dark irises."""
        is_eye = self._surfaces == EYE
        if not is_eye.any():
            return []
        mirrored = abs(self._body.template)
        off_axis = mirrored - mirrored[is_eye].mean(0)
        is_iris = is_eye & (np.hypot(off_axis[:, _X], off_axis[:, _Y]) < _IRIS_M) & (off_axis[:, _Z] > 0)
        own, faces = np.unique(self._body.faces[is_eye[self._body.faces[:, 0]]], return_inverse=True)
        basis = self._basis[:, own]
        sources = np.column_stack([own, np.arange(len(own))])
        return _two_toned(_Piece(basis, faces.reshape(-1, 3), self._rigid(basis, "head"), SHELL, sources), is_iris)

    def _rigid(self, basis: Array, joint: str) -> Array:
        return np.tile(np.arange(len(self._body.parents)) == BODY_JOINTS.index(joint), (basis.shape[1], 1))

    def _trunk_weights(self, points: Array) -> Array:
        """The spine's joints take over from one another by height, and the collar bones carry the upper corners."""
        weights = np.zeros((len(points), len(self._body.parents)))
        spine = ("pelvis", "spine1", "spine2", "spine3")
        heights = np.array([self._joints[joint][0, _Y] for joint in (*spine, "neck")])
        middles = (heights[:-1] + heights[1:]) / 2
        for joint, shares in zip(spine, np.eye(len(spine)), strict=True):
            weights[:, BODY_JOINTS.index(joint)] = np.interp(points[:, _Y], middles, shares)
        upper = np.interp(points[:, _Y], (heights[2], self._joints["left_shoulder"][0, _Y]), (0, 1))
        outer = np.interp(abs(points[:, _X]) / self._shoulder_x_m, (0.3, 1), (0, 1))
        weights *= 1 - (upper * outer)[:, None]
        collars = np.where(points[:, _X] > 0, BODY_JOINTS.index("left_collar"), BODY_JOINTS.index("right_collar"))
        weights[np.arange(len(points)), collars] = upper * outer
        return weights


def _two_toned(piece: _Piece, is_dark: Array) -> list[_Piece]:
    """A part of the body's own mesh, cut in two. `is_dark` is for the body's vertices."""
    sources, targets = piece.sources.T
    dark_faces = np.isin(piece.faces, targets[is_dark[sources]]).all(1)
    pieces = []
    for tone, own in ((SHELL, ~dark_faces), (JOINT, dark_faces)):
        used, faces = np.unique(piece.faces[own], return_inverse=True)
        pairs = np.column_stack([sources, np.searchsorted(used, targets)])[np.isin(targets, used)]
        pieces.append(_Piece(piece.basis[:, used], faces.reshape(-1, 3), piece.weights[used], tone, pairs))
    return pieces


def _surviving(faces: Array) -> Array:
    """The faces that merging has neither collapsed nor laid back to back."""
    a, b, c = faces.T
    faces = faces[(a != b) & (b != c) & (c != a)]
    _, same, counts = np.unique(
        np.sort(faces) @ (faces.max() + 1) ** np.arange(3), return_inverse=True, return_counts=True
    )
    return np.asarray(faces[counts[same] == 1])


def _across(axis: int) -> list[int]:
    return [(axis + 1) % 3, (axis + 2) % 3]


def _loft(
    form: _Form, axis: int, start: Array, end: Array, sizes: Array, measured: tuple[float, ...]
) -> tuple[Array, Array]:
    """The basis and faces of a closed shell along `axis`. `sizes` are spread over `measured`, and held beyond it."""
    along = -np.cos(np.linspace(0, np.pi, form.rings))
    levels = start[:, None] + np.outer(end - start, (along + 1) / 2)
    stations = sizes.shape[1]
    terms = min(stations, 4)
    shares = ((levels[0] - measured[0]) / (measured[1] - measured[0])).clip(0, 1)
    cubic = np.vander(shares, terms) @ np.linalg.pinv(np.vander(np.linspace(0, 1, stations), terms))
    ovals = cubic @ sizes
    taper = np.sqrt(1 - abs(along) ** np.where(along < 0, *form.bluntness))
    angles = np.linspace(0, 2 * np.pi, form.sides, endpoint=False) * np.sign(end[0] - start[0])
    outline = np.column_stack([np.cos(angles), np.sin(angles)])
    outline /= np.linalg.norm(outline, form.squareness, axis=1, keepdims=True)
    points = np.empty((len(sizes), form.rings, form.sides, 3))
    points[..., axis] = levels[..., None]
    points[..., _across(axis)] = (
        ovals[:, :, None, :2] + form.girth * (ovals[..., 2:] * taper[:, None])[:, :, None] * outline
    )

    # The first and the last ring are each one point.
    first = form.sides - 1
    last = (form.rings - 1) * form.sides
    index = np.arange(form.rings * form.sides).clip(first, last).reshape(form.rings, form.sides) - first
    beside = np.roll(index, -1, 1)
    lower = np.stack([index[1:-1], beside[1:-1], beside[2:]], -1)
    upper = np.stack([index[:-2], beside[1:-1], index[1:-1]], -1)
    return points.reshape(len(sizes), -1, 3)[:, first : last + 1], np.concatenate([lower, upper]).reshape(-1, 3)
