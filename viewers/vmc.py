"""The Virtual Motion Capture protocol: one person's bones as OSC over UDP, in Unity's left-handed axes."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import build_msg
from pythonosc.udp_client import UDPClient
from scipy.spatial.transform import Rotation

from ..exports.humanoid import offsets_m, rest_joints_m, unity_names
from ..scene.arrays import Array
from ..scene.camera import Camera
from ..scene.errors import LivemeshError
from ..scene.results.frames import FrameResult, Person
from .display import distance_m

PORT = 39539
MESSAGES_PER_PACKET = 14
"""That many fit in one Ethernet frame."""

_LOADED = 1
_CALIBRATED = 3
_NORMAL_MODE = 0
_TO_UNITY = np.array([-1, 1, 1, 1, -1, -1, 1])
"""For a position and an xyzw quaternion. Unity's X mirrors ours: its avatars face +Z with +X on their right."""


class VmcSender:
    """Call it with each result. It follows the nearest person for as long as they stay."""

    def __init__(self, address: str) -> None:
        self._origin_m = np.zeros(3)
        self._track_id: int | None = None
        self._camera: Camera | None = None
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
        bones = self._bones(person, result.camera, T) if person else []
        with suppress(OSError):  # A network that is down for a moment loses a pose, as UDP may anyway.
            self._send([*bones, _state(person is not None), build_msg("/VMC/Ext/T", [float(result.time_s)])])

    def close(self) -> None:
        self._client.close()

    def _bones(self, person: Person, camera: Camera, T_floor_camera: Array) -> list[OscMessage]:
        """The root is on the floor under the hips. It starts at the origin, and again when the lens is corrected."""
        body = person.body
        R = T_floor_camera[:3, :3]
        pelvis_m = R @ (person.transl + rest_joints_m(body, person.betas)[0]) + T_floor_camera[:3, 3]
        if person.track_id != self._track_id or camera is not self._camera:
            self._track_id = person.track_id
            self._camera = camera
            self._origin_m = pelvis_m
        offsets = offsets_m(body, person.betas)
        xyzw = Rotation.from_rotvec(person.pose).as_quat()
        offsets[0, 1] = pelvis_m[1]
        xyzw[0] = (Rotation.from_matrix(R) * Rotation.from_quat(xyzw[0])).as_quat()
        root = np.r_[(pelvis_m - self._origin_m) * (1, 0, 1), 0, 0, 0, 1] * _TO_UNITY
        bones = zip(unity_names(body), (np.hstack([offsets, xyzw]) * _TO_UNITY).tolist(), strict=True)
        return [
            build_msg("/VMC/Ext/Root/Pos", ["root", *root.tolist()]),
            *(build_msg("/VMC/Ext/Bone/Pos", [name, *values]) for name, values in bones),
        ]

    def _send(self, messages: list[OscMessage]) -> None:
        for start in range(0, len(messages), MESSAGES_PER_PACKET):
            bundle = OscBundleBuilder(IMMEDIATELY)
            for message in messages[start : start + MESSAGES_PER_PACKET]:
                bundle.add_content(message)
            self._client.send(bundle.build())


def _state(is_tracking: bool) -> OscMessage:
    return build_msg("/VMC/Ext/OK", [_LOADED, _CALIBRATED, _NORMAL_MODE, int(is_tracking)])
