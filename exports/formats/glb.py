"""glTF 2.0: everyone as a skinned mannequin or as the user's character, and the camera of each shot."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...scene.arrays import Array, doubles
from ...scene.face.expressions import EXPRESSIONS
from ...scene.mannequin import JOINT, SHELL, mannequin_of
from ...scene.raster import vertex_normals
from ..characters.cast import Cast
from ..characters.character import Character
from ..characters.retarget import retarget
from ..clip import Clip, Performer
from ..gltf import INDICES, VERTICES, Document, Json
from ..humanoid import mixamo_names, offsets_m, rest_joints_m
from ..overlay.paint import tones_of

IN_PLACE_SPACING_M = 2.0
"""People who move in place stand this far apart, in a row."""


def write_glb(clip: Clip, folder: Path) -> None:
    character = Character.read(Path(clip.rigging.character)) if clip.rigging.character else None
    scene = _Scene(clip, character.document if character else Document())
    scale = 1.0
    if clip.tracks and character:
        scale = scene.add_characters(character)
    elif clip.tracks:
        scene.add_mannequins()
    if not (clip.rigging.in_place and clip.tracks):
        for shot in range(len(clip.motion.shots)):
            scene.add_camera(shot, scale)
    scene.save(folder / "motion.glb")


class _Scene:
    def __init__(self, clip: Clip, document: Document) -> None:
        self._clip = clip
        self._document = document
        self._times_s = clip.times_s - clip.times_s[0]
        self._spacing_m = IN_PLACE_SPACING_M * clip.rigging.in_place

    def add_mannequins(self) -> None:
        document = self._document
        mannequin = mannequin_of(self._clip.body)
        model = mannequin.model
        face_tones = mannequin.tones[model.faces[:, 0]]
        faces = [
            document.accessor(model.faces[face_tones == tone].ravel(), np.uint32, INDICES) for tone in (SHELL, JOINT)
        ]
        skinning = {
            "JOINTS_0": document.accessor(model.skin_joints, np.uint8, VERTICES),
            "WEIGHTS_0": document.accessor(model.skin_weights, target=VERTICES),
        }
        for n, person in enumerate(self._clip.people()):
            self._place(person, self._add_mannequin(person, faces, skinning), np.array([n * self._spacing_m, 0, 0]))

    def add_characters(self, character: Character) -> float:
        """Gives the scale of the world, which is that of the person who is seen longest.

        Each of the others travels by their own legs' scale, about the middle of their path.
        """
        cast = Cast(character)
        main = max(self._clip.tracks, key=len)
        scale = 0.0
        for n, track in sorted(enumerate(self._clip.tracks), key=lambda each: each[1] is not main):
            person = self._clip.person(track)
            moved = retarget(person, character.rest_joints)
            if self._clip.rigging.in_place:  # Keeping contacts has moved the hips a little.
                sway = moved.places["pelvis"] * (1, 0, 1)
                moved = moved._replace(places={joint: places - sway for joint, places in moved.places.items()})
            scale = scale or moved.scale
            shift = (scale - moved.scale) * person.pelvis_m.mean(0) * (1, 0, 1) + (scale * n * self._spacing_m, 0, 0)
            self._place(person, cast.add(person, moved, self._keys(person), self._prefix(person)), shift)
        return scale

    def add_camera(self, shot: int, scale: float) -> None:
        document = self._document
        camera = self._clip.motion.shots[shot].camera
        name = f"camera_{shot}"
        width, height = camera.size_px
        lens = {"aspectRatio": width / height, "yfov": math.radians(camera.vfov_deg)}
        lens |= {"znear": 0.05 * scale, "zfar": 1000.0 * scale}
        frames = slice(*np.searchsorted(self._clip.motion.frame_shot, (shot, shot + 1)))
        T = self._clip.T_upright_camera[frames]
        turns = Rotation.from_matrix(T[:, :3, :3] * (1, -1, -1))  # It looks along -Z, Y up.
        node = document.add_root(
            name=name,
            camera=document.add("cameras", {"name": name, "type": "perspective", "perspective": lens}),
            translation=(scale * T[0, :3, 3]).tolist(),
            rotation=turns[0].as_quat().tolist(),
            extras={"first_frame": int(frames.start)},
        )
        if np.ptp(T, axis=0).any():
            keys = document.keys(self._times_s[frames])
            document.animate(node, "translation", keys, scale * T[:, :3, 3])
            document.turn(node, keys, turns)

    def save(self, path: Path) -> None:
        document = self._document
        if not document.data:  # With nobody, the camera stands still for the clip's length: a buffer may not be empty.
            document.animate(0, "scale", document.keys(self._times_s[-1:]), np.ones((1, 3)))
        document.save(path)

    def _add_mannequin(self, person: Performer, faces: list[int], skinning: Json) -> int:
        """Gives the node that holds the bones. At rest they stand on the origin in a T-pose, and none is turned."""
        body = person.body
        document = self._document
        model = mannequin_of(body).model
        vertices = model.rest_vertices(person.betas)
        joints = rest_joints_m(body, person.betas)
        ground = np.array([joints[0, 0], vertices[:, 1].min(), joints[0, 2]])
        vertices = vertices - ground
        joints = joints - ground
        offsets = offsets_m(body, person.betas)
        offsets[0] = joints[0]
        names = [self._prefix(person) + name for name in mixamo_names(body)]
        bones = document.add_skeleton(names, body.parents, offsets)
        armature = document.add_root(name=person.name, children=bones[:1])

        unbind = np.tile(np.eye(4), (len(joints), 1, 1))
        unbind[:, 3, :3] = -joints  # glTF stores matrices by column.
        skin = {"name": person.name, "joints": bones, "inverseBindMatrices": document.accessor(unbind)}
        attributes = {
            "POSITION": document.accessor(vertices, target=VERTICES),
            "NORMAL": document.accessor(vertex_normals(doubles(vertices), model.faces), target=VERTICES),
            **skinning,
        }
        primitives = [
            {"attributes": attributes, "indices": own, "material": self._material(person.name + suffix, colour)}
            for own, colour, suffix in zip(faces, tones_of(person.id), ("", "_joints"), strict=True)
        ]
        mesh: Json = {"name": person.name, "primitives": primitives}
        node = document.add_root(
            name=f"{person.name}_mesh", mesh=document.add("meshes", mesh), skin=document.add("skins", skin)
        )
        keys = self._keys(person)
        self._move(person, bones, keys)
        if person.has_face and self._morph_targets:
            mesh["primitives"] = [primitive | {"targets": self._morph_targets} for primitive in primitives]
            mesh["extras"] = {"targetNames": EXPRESSIONS}
            document.animate(node, "weights", keys, person.rows["expression"].ravel())
        return armature

    @cached_property
    def _morph_targets(self) -> list[Json]:
        """One for each of `EXPRESSIONS`, if the body has a face. Everyone shares them."""
        mannequin = mannequin_of(self._clip.body)
        if not (face := mannequin.face):
            return []
        unmoved = np.zeros_like(mannequin.model.template)
        return [
            {"POSITION": self._document.sparse_accessor(face.applied(unmoved, one))} for one in np.eye(len(EXPRESSIONS))
        ]

    def _material(self, name: str, colour: Array) -> int:
        linear = [*((colour / 255) ** 2.2).tolist(), 1.0]
        surface = {"baseColorFactor": linear, "metallicFactor": 0.0, "roughnessFactor": 0.6}
        return self._document.add("materials", {"name": name, "pbrMetallicRoughness": surface})

    def _move(self, person: Performer, bones: list[int], keys: int) -> None:
        rows = person.rows
        document = self._document
        document.animate(bones[0], "translation", keys, person.pelvis_m)
        for joint in np.flatnonzero(rows["pose"].any((0, 2))):
            document.turn(bones[joint], keys, Rotation.from_rotvec(rows["pose"][:, joint]))
        if (rows["betas"] != person.betas).any():
            for bone, offsets in zip(bones[1:], offsets_m(person.body, rows["betas"]).swapaxes(0, 1)[1:], strict=True):
                document.animate(bone, "translation", keys, offsets)

    def _place(self, person: Performer, armature: int, shift: Array) -> None:
        """An absent person is scaled to nothing, between frames. The first and last keys give the clip's length."""
        if shift.any():
            self._document.nodes[armature]["translation"] = shift.tolist()
        times_s = self._times_s
        present = np.isin(np.arange(len(times_s)), person.rows["frame"])
        changes = np.flatnonzero(np.diff(present))
        keys = self._document.keys(np.r_[0, (times_s[changes] + times_s[changes + 1]) / 2, times_s[1:][-1:]])
        scales = np.r_[present[0], present[changes + 1], present[1:][-1:]]
        self._document.animate(armature, "scale", keys, np.outer(scales, np.ones(3)), "STEP")

    def _keys(self, person: Performer) -> int:
        return self._document.keys(self._times_s[person.rows["frame"]])

    def _prefix(self, person: Performer) -> str:
        """Engines find bones by name, so in a group each person's have a namespace."""
        return f"{person.name}:" if len(self._clip.tracks) > 1 else ""
