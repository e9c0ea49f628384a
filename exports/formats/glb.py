"""glTF 2.0: everyone as a skinned, animated mannequin, and the camera of each shot, animated if it moves."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pygltflib as gltf
from scipy.spatial.transform import Rotation

from ...scene.arrays import Array, doubles
from ...scene.mannequin import JOINT, SHELL, mannequin_of
from ...scene.raster import vertex_normals
from ..clip import Clip, Performer
from ..humanoid import mixamo_names, offsets_m, rest_joints_m
from ..overlay.paint import tones_of

_COMPONENTS = {"float32": gltf.FLOAT, "uint32": gltf.UNSIGNED_INT, "uint8": gltf.UNSIGNED_BYTE}
_TYPES = {(): gltf.SCALAR, (3,): gltf.VEC3, (4,): gltf.VEC4, (4, 4): gltf.MAT4}


def write_glb(clip: Clip, folder: Path) -> None:
    scene = _Scene(clip)
    for person in clip.people():
        scene.add_person(person)
    for shot in range(len(clip.motion.shots)):
        scene.add_camera(shot)
    scene.save(folder / "motion.glb")


class _Scene:
    def __init__(self, clip: Clip) -> None:
        self._clip = clip
        self._data = bytearray()
        self._times_s = clip.times_s - clip.times_s[0]
        self._file = gltf.GLTF2(asset=gltf.Asset(generator="livemesh"), scene=0, scenes=[gltf.Scene(name="livemesh")])
        self._animation = gltf.Animation(name="motion")
        if clip.tracks:
            mannequin = mannequin_of(clip.body)
            model = mannequin.model
            face_tones = mannequin.tones[model.faces[:, 0]]
            self._faces = [
                self._accessor(model.faces[face_tones == tone].ravel(), np.uint32, gltf.ELEMENT_ARRAY_BUFFER)
                for tone in (SHELL, JOINT)
            ]
            self._skinning = {
                "JOINTS_0": self._accessor(model.skin_joints, np.uint8, gltf.ARRAY_BUFFER),
                "WEIGHTS_0": self._accessor(model.skin_weights, target=gltf.ARRAY_BUFFER),
            }

    def add_person(self, person: Performer) -> None:
        """At rest they stand on the origin in a T-pose, and no bone is turned."""
        body = person.body
        file = self._file
        model = mannequin_of(body).model
        vertices = model.rest_vertices(person.betas)
        joints = rest_joints_m(body, person.betas)
        ground = np.array([joints[0, 0], vertices[:, 1].min(), joints[0, 2]])
        vertices = vertices - ground
        joints = joints - ground
        offsets = offsets_m(body, person.betas)
        offsets[0] = joints[0]
        bones = len(file.nodes) + np.arange(len(joints))
        for n, name in enumerate(mixamo_names(body)):
            file.nodes.append(
                gltf.Node(name=name, translation=offsets[n].tolist(), children=bones[body.parents == n].tolist())
            )
        armature = self._root(name=person.name, children=bones[:1].tolist())

        unbind = np.tile(np.eye(4), (len(joints), 1, 1))
        unbind[:, 3, :3] = -joints  # glTF stores matrices by column.
        skin = gltf.Skin(name=person.name, joints=bones.tolist(), inverseBindMatrices=self._accessor(unbind))
        attributes = gltf.Attributes(
            POSITION=self._accessor(vertices, target=gltf.ARRAY_BUFFER),
            NORMAL=self._accessor(vertex_normals(doubles(vertices), model.faces), target=gltf.ARRAY_BUFFER),
            **self._skinning,
        )
        primitives = [
            gltf.Primitive(attributes=attributes, indices=faces, material=self._material(person.name + suffix, colour))
            for faces, colour, suffix in zip(self._faces, tones_of(person.id), ("", "_joints"), strict=True)
        ]
        mesh = _added(file.meshes, gltf.Mesh(name=person.name, primitives=primitives))
        self._root(name=f"{person.name}_mesh", mesh=mesh, skin=_added(file.skins, skin))
        self._move(person, bones.tolist())
        self._hide_while_absent(person, armature)

    def add_camera(self, shot: int) -> None:
        camera = self._clip.motion.shots[shot].camera
        name = f"camera_{shot}"
        width, height = camera.size_px
        lens = gltf.Perspective(aspectRatio=width / height, yfov=math.radians(camera.vfov_deg), znear=0.05, zfar=1000.0)
        frames = slice(*np.searchsorted(self._clip.motion.frame_shot, (shot, shot + 1)))
        T = self._clip.T_upright_camera[frames]
        xyzw = _continuous_xyzw(Rotation.from_matrix(T[:, :3, :3] * (1, -1, -1)))  # It looks along -Z, Y up.
        node = self._root(
            name=name,
            camera=_added(self._file.cameras, gltf.Camera(name=name, type="perspective", perspective=lens)),
            translation=T[0, :3, 3].tolist(),
            rotation=xyzw[0].tolist(),
            extras={"first_frame": int(frames.start)},
        )
        if np.ptp(T, axis=0).any():
            keys = self._keys(self._times_s[frames])
            self._animate(node, "translation", keys, T[:, :3, 3])
            self._animate(node, "rotation", keys, xyzw)

    def save(self, path: Path) -> None:
        if not self._data:  # With nobody, the camera stands still for the clip's length: a buffer may not be empty.
            self._animate(0, "scale", self._keys(self._times_s[-1:]), np.ones((1, 3)))
        self._file.animations = [self._animation]
        self._file.buffers = [gltf.Buffer(byteLength=len(self._data))]
        self._file.set_binary_blob(self._data)
        self._file.save_binary(path)

    def _material(self, name: str, colour: Array) -> int:
        linear = [*((colour / 255) ** 2.2).tolist(), 1.0]
        surface = gltf.PbrMetallicRoughness(baseColorFactor=linear, metallicFactor=0.0, roughnessFactor=0.6)
        return _added(self._file.materials, gltf.Material(name=name, pbrMetallicRoughness=surface))

    def _move(self, person: Performer, bones: list[int]) -> None:
        rows = person.rows
        keys = self._keys(self._times_s[rows["frame"]])
        self._animate(bones[0], "translation", keys, person.pelvis_m)
        for joint in np.flatnonzero(rows["pose"].any((0, 2))):
            xyzw = _continuous_xyzw(Rotation.from_rotvec(rows["pose"][:, joint]))
            self._animate(bones[joint], "rotation", keys, xyzw)
        if (rows["betas"] != person.betas).any():
            for bone, offsets in zip(bones[1:], offsets_m(person.body, rows["betas"]).swapaxes(0, 1)[1:], strict=True):
                self._animate(bone, "translation", keys, offsets)

    def _hide_while_absent(self, person: Performer, armature: int) -> None:
        """By scaling to nothing, between frames. The first and last keys give the animation the clip's length."""
        times_s = self._times_s
        present = np.isin(np.arange(len(times_s)), person.rows["frame"])
        changes = np.flatnonzero(np.diff(present))
        keys_s = np.r_[0, (times_s[changes] + times_s[changes + 1]) / 2, times_s[1:][-1:]]
        scales = np.r_[present[0], present[changes + 1], present[1:][-1:]]
        self._animate(armature, "scale", self._keys(keys_s), np.outer(scales, np.ones(3)), gltf.ANIM_STEP)

    def _animate(self, node: int, path: str, keys: int, values: Array, interpolation: str = gltf.ANIM_LINEAR) -> None:
        sampler = gltf.AnimationSampler(input=keys, output=self._accessor(values), interpolation=interpolation)
        target = gltf.AnimationChannelTarget(node=node, path=path)
        channel = gltf.AnimationChannel(sampler=_added(self._animation.samplers, sampler), target=target)
        self._animation.channels.append(channel)

    def _keys(self, times_s: Array) -> int:
        """Times must still rise once they are single floats, whose bits count upwards as they do."""
        bits = times_s.astype(np.float32).view(np.int32)
        steps = np.arange(len(times_s), dtype=np.int32)
        return self._accessor((np.maximum.accumulate(bits - steps) + steps).view(np.float32))

    def _root(self, **node: Any) -> int:
        index = _added(self._file.nodes, gltf.Node(**node))
        self._file.scenes[0].nodes.append(index)
        return index

    def _accessor(self, values: Array, component: type = np.float32, target: int | None = None) -> int:
        values = np.ascontiguousarray(values, component)
        view = gltf.BufferView(buffer=0, byteOffset=len(self._data), byteLength=values.nbytes, target=target)
        self._data += values.tobytes()
        accessor = gltf.Accessor(
            bufferView=_added(self._file.bufferViews, view),
            componentType=_COMPONENTS[values.dtype.name],
            type=_TYPES[values.shape[1:]],
            count=len(values),
            min=values.min(0).ravel().tolist(),
            max=values.max(0).ravel().tolist(),
        )
        return _added(self._file.accessors, accessor)


def _continuous_xyzw(rotations: Rotation) -> Array:
    """A quaternion and its negative are one rotation, but a reader that blends them turns the long way round."""
    xyzw = rotations.as_quat()
    xyzw[1:] *= np.cumprod(np.where((xyzw[1:] * xyzw[:-1]).sum(1, keepdims=True) < 0, -1, 1), 0)
    return np.asarray(xyzw)


def _added(items: list[Any], item: object) -> int:
    items.append(item)
    return len(items) - 1
