"""The Virtual Motion Capture protocol: one person's bones and face as OSC over UDP, in Unity's left-handed axes."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import build_msg
from pythonosc.udp_client import UDPClient
from scipy.spatial.transform import Rotation

from ..exports.characters.face import VRM_0_NAMES, VRM_GAZE_SHARE, eye_turns, presets
from ..exports.humanoid import CHEST, UPPER_CHEST, Humanoid, rest_joints_m, standing_hips_m, unity_names
from ..scene.arrays import Array
from ..scene.camera import Camera
from ..scene.errors import LivemeshError
from ..scene.face.expressions import EXPRESSIONS
from ..scene.results.frames import FrameResult, Person
from ..scene.rotations import rotvec_to_matrix
from ..scene.skeleton import KEYPOINTS, SIDES
from .display import distance_m

PORT = 39539
MESSAGES_PER_PACKET = 14
"""That many fit in one Ethernet frame."""

_LOADED = 1
_CALIBRATED = 3
_NORMAL_MODE = 0
_EYE_RADIUS_M = 0.012
_TO_UNITY = np.array([-1, 1, 1, 1, -1, -1, 1])
"""For a position and an xyzw quaternion. Unity's X mirrors ours: its avatars face +Z with +X on their right."""


class VmcSender:
    """Call it with each result. It follows the nearest person for as long as they stay."""

    def __init__(self, address: str) -> None:
        self._origin_m = np.zeros(3)
        self._track_id: int | None = None
        self._camera: Camera | None = None
        self._has_face = False
        try:
            parts = urlsplit(f"//{address}")
            if not parts.hostname or parts.port == 0 or parts.path:
                raise ValueError("it must be HOST:PORT")
            # Receivers listen on IPv4, which `localhost` may not name first.
            family = socket.AF_INET6 if ":" in parts.hostname else socket.AF_INET
            host, port = socket.getaddrinfo(parts.hostname, parts.port or PORT, family, socket.SOCK_DGRAM)[0][4][:2]
            self._client = UDPClient(str(host), int(port), family=family)
            self._send([_state(is_tracking=False)])
        except (ValueError, OSError) as error:
            raise LivemeshError(f"cannot send to --vmc {address}: {error}") from error

    def __call__(self, result: FrameResult) -> None:
        T = result.shot.T_upright_camera
        person = min(result.people, key=lambda one: (one.track_id != self._track_id, distance_m(one)), default=None)
        messages = self._bones(person, result.camera, T) if person else []
        self._has_face |= bool(person and person.face_confidence)  # Until then, another program may drive the face.
        if person and self._has_face:
            messages += _face(person)
        with suppress(OSError):  # A network that is down for a moment loses a pose, as UDP may anyway.
            self._send([*messages, _state(person is not None), build_msg("/VMC/Ext/T", [float(result.time_s)])])

    def close(self) -> None:
        self._client.close()

    def _bones(self, person: Person, camera: Camera, T_floor_camera: Array) -> list[OscMessage]:
        """The root carries all the travel, up and down too, since receivers may ignore the bones' positions.

        It starts at the origin, and again when the lens is corrected.
        """
        body = person.body
        R = T_floor_camera[:3, :3]
        pelvis_m = R @ (person.transl + rest_joints_m(body, person.betas)[0]) + T_floor_camera[:3, 3]
        if person.track_id != self._track_id or camera is not self._camera:
            self._track_id = person.track_id
            self._camera = camera
            self._origin_m = pelvis_m
        humanoid = Humanoid.of(body, person.betas)
        rotations = humanoid.rotations(person.pose)
        rotations[0] = R @ rotations[0]
        offsets = _with_one_chest(humanoid, person.pose)
        offsets[0, 1] = standing_hips_m(body, person.betas)
        root_m = pelvis_m - self._origin_m * (1, 0, 1) - offsets[0]
        bones = zip(unity_names(body), offsets, Rotation.from_matrix(rotations).as_quat(), strict=True)
        return [_placed("Root", "root", root_m, np.array([0, 0, 0, 1])), *(_placed("Bone", *bone) for bone in bones)]

    def _send(self, messages: list[OscMessage]) -> None:
        for start in range(0, len(messages), MESSAGES_PER_PACKET):
            bundle = OscBundleBuilder(IMMEDIATELY)
            for message in messages[start : start + MESSAGES_PER_PACKET]:
                bundle.add_content(message)
            self._client.send(bundle.build())


def _with_one_chest(humanoid: Humanoid, pose: Array) -> Array:
    """Offsets that put `Chest` and `UpperChest` together, half way between our two.

    A receiver skips a bone that its avatar lacks, so neck and shoulders are in place only if that bone does nothing.
    """
    offsets = humanoid.offsets_m.copy()
    half_m = offsets[UPPER_CHEST] / 2
    offsets[CHEST] += rotvec_to_matrix(pose[CHEST]) @ half_m
    offsets[humanoid.parents == UPPER_CHEST] += half_m @ rotvec_to_matrix(pose[UPPER_CHEST])
    offsets[UPPER_CHEST] = 0
    return offsets


def _face(person: Person) -> list[OscMessage]:
    """The eyes' bones, ARKit's shapes and VRM's presets. The protocol has VRM 0.x's names, even for newer avatars."""
    body = person.body
    head_m = body.rest_joints[0, body.joint_names.index("head")]
    xyzw = eye_turns(person.expression, VRM_GAZE_SHARE).as_quat()
    messages = []
    for side in SIDES:
        eye_m = body.keypoint_regressor[KEYPOINTS.index(f"{side}_eye")] @ body.template - (0, 0, _EYE_RADIUS_M)
        messages.append(_placed("Bone", f"{side.title()}Eye", eye_m - head_m, xyzw))
    weights = dict(zip(EXPRESSIONS, person.expression, strict=True))
    weights |= {VRM_0_NAMES[name]: weight for name, weight in presets(person.expression).items()}
    messages += [build_msg("/VMC/Ext/Blend/Val", [name, float(weight)]) for name, weight in weights.items()]
    return [*messages, build_msg("/VMC/Ext/Blend/Apply", [])]


def _placed(kind: str, name: str, position_m: Array, xyzw: Array) -> OscMessage:
    return build_msg(f"/VMC/Ext/{kind}/Pos", [name, *(np.concatenate([position_m, xyzw]) * _TO_UNITY).tolist()])


def _state(is_tracking: bool) -> OscMessage:
    return build_msg("/VMC/Ext/OK", [_LOADED, _CALIBRATED, _NORMAL_MODE, int(is_tracking)])
