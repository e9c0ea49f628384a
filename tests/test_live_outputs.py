import json
import socket
import subprocess
import sys
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from osc4py3.oscbuildparse import decode_packet
from scipy.spatial.transform import Rotation

from livemesh.scene.face.expressions import EXPRESSIONS
from livemesh.stream import LivemeshError, load
from livemesh.viewers.vmc import VmcSender
from livemesh.viewers.window.follow import Follower

from .staged import dancers, joints_world, of, refilmed, staged
from .test_cli import assert_refused, files_in

# UnityEngine.HumanBodyBones, from the root out to each end.
CHAINS = [
    ["Hips", "Spine", "Chest", "UpperChest", "Neck", "Head"],
    *(["Hips", *(side + bone for bone in ("UpperLeg", "LowerLeg", "Foot", "Toes"))] for side in ("Left", "Right")),
    *(["UpperChest", *(side + b for b in ("Shoulder", "UpperArm", "LowerArm", "Hand"))] for side in ("Left", "Right")),
    *(
        [f"{side}Hand", *(side + finger + bone for bone in ("Proximal", "Intermediate", "Distal"))]
        for side in ("Left", "Right")
        for finger in ("Thumb", "Index", "Middle", "Ring", "Little")
    ),
]
TYPE_TAGS = {
    "/VMC/Ext/Root/Pos": ",sfffffff",
    "/VMC/Ext/Bone/Pos": ",sfffffff",
    "/VMC/Ext/OK": ",iiii",
    "/VMC/Ext/T": ",f",
    "/VMC/Ext/Blend/Val": ",sf",
    "/VMC/Ext/Blend/Apply": ",",
}


@pytest.fixture
def receiver():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(0.2)
        yield udp


def received(udp):
    messages = []
    with suppress(TimeoutError):
        while packet := udp.recv(65_536):
            assert len(packet) <= 1472
            messages += decode_packet(packet).elements
    assert all(message.typetags == TYPE_TAGS[message.addrpattern] for message in messages)
    return messages


def in_unity(messages, lacking=None):
    """Each bone's position, as a receiver composes the local transforms. It skips a bone that it is `lacking`."""
    local = {m.arguments[0]: m.arguments[1:] for m in messages if m.addrpattern.endswith("/Pos")}
    placed = {"root": (np.array(local["root"][:3]), Rotation.from_quat(local["root"][3:]))}
    for chain in [["root", "Hips"], *CHAINS]:
        for parent, bone in pairwise(chain):
            position, turn = placed[parent]
            placed[bone] = position, turn
            if bone != lacking:
                placed[bone] = position + turn.apply(local[bone][:3]), turn * Rotation.from_quat(local[bone][3:])
    assert placed.keys() == local.keys()
    return {bone: position for bone, (position, _) in placed.items()}, local


@pytest.mark.parametrize("camera_moves", [False, True])
def test_vmc_follows_the_specification_in_unitys_left_handed_axes(receiver, body, camera_moves):
    motion = dancers(body, np.arange(60) / 30)
    results, joints = list(refilmed(motion) if camera_moves else motion), joints_world(of(motion, 0), body)
    with closing(VmcSender(f"127.0.0.1:{receiver.getsockname()[1]}")) as send:
        assert [message.arguments for message in received(receiver)] == [(1, 3, 0, 0)]
        for frame in (0, 10):
            send(results[frame])
            *poses, state, clock = received(receiver)
            assert (state.arguments, clock.arguments) == ((1, 3, 0, 1), pytest.approx((frame / 30,)))
            at, local = in_unity(poses)
            for bone, joint in {"Head": 15, "LeftHand": 20, "RightToes": 11, "RightThumbDistal": 51}.items():
                assert at[bone] == pytest.approx(
                    (joints[frame, joint] - joints[0, 0] * (1, 0, 1)) * (-1, 1, 1), abs=1e-4
                )
            plain, _ = in_unity(poses, lacking="UpperChest")
            assert all(plain[bone] == pytest.approx(at[bone], abs=1e-5) for bone in at)
            assert local["Hips"][:3] == pytest.approx((0, 0.91, 0), abs=0.01)  # All the travel is the root's.
    # A Unity avatar faces +Z with its left hand to -X.
    assert local["LeftLowerArm"][0] < -0.2 < 0.2 < local["RightLowerArm"][0]
    assert local["LeftToes"][2] > 0.1


def test_vmc_sends_the_face_once_there_is_one(receiver, body):
    motion = dancers(body, np.arange(60) / 30)
    weights = {"eyeBlinkLeft": 0.9, "jawOpen": 0.6, "eyeLookOutLeft": 1, "eyeLookInRight": 1}
    motion.rows["expression"][1:] = [weights.get(name, 0) for name in EXPRESSIONS]
    motion.rows["face_confidence"][1:] = 1
    with closing(VmcSender(f"127.0.0.1:{receiver.getsockname()[1]}")) as send:
        results = iter(motion)
        send(next(results))
        assert not any("Blend" in message.addrpattern for message in received(receiver))
        send(next(results))
        *messages, apply, _, _ = received(receiver)
    assert apply.addrpattern == "/VMC/Ext/Blend/Apply"
    shapes = dict(m.arguments for m in messages if m.addrpattern == "/VMC/Ext/Blend/Val")
    assert {*EXPRESSIONS, "A", "I", "U", "E", "O", "Blink_R", "LookUp"} < shapes.keys()
    shown = {name: weight for name, weight in shapes.items() if weight}
    assert shown == pytest.approx(weights | {"Blink_L": 0.9, "A": 1, "LookLeft": 1})
    (eye,) = (m.arguments[1:] for m in messages if m.arguments[0] == "LeftEye")
    assert eye[0] < -0.02
    assert Rotation.from_quat(eye[3:]).apply([0, 0, 1])[0] < -0.1  # To its own left, in Unity.


def test_the_window_follows_people_under_a_moving_camera_and_stays_still_under_a_fixed_one(body):
    frames = np.arange(60)
    path_m = np.outer(frames, [0.3, 0, -0.4]) + np.array([0, 0.9, -3])
    motion = staged(body, frames / 10, {0: (frames, np.zeros((60, 52, 3)), path_m)})
    fixed, moving = Follower(), Follower()
    for still, result, place_m in zip(motion, refilmed(motion), path_m, strict=True):
        fixed.update(still)
        moving.update(result)
        assert not fixed.origin_m.any()
        assert np.linalg.norm(place_m - moving.origin_m - path_m[0]) < 0.8
    assert len(fixed.trail_m) == 1
    assert np.array(moving.trail_m) == pytest.approx(refilmed(motion).cameras.T_upright_camera[:, :3, 3])


@pytest.mark.parametrize("address", ["127.0.0.1:0", "127.0.0.1:70000", "127.0.0.1:port", ":39539"])
def test_a_bad_vmc_address_is_named(address):
    with pytest.raises(LivemeshError, match="--vmc"):
        VmcSender(address)


def test_live_gives_json_lines_vmc_and_exports_together(livemesh, base, receiver, tmp_path):
    live = "live", base, "--view", "none", "--export", "glb,csv"
    assert_refused(livemesh(*live), "--record")
    (tmp_path / "person_9.bvh").touch()
    done = livemesh(
        *live, "--record", tmp_path, "--overwrite", "--json", "--vmc", f"127.0.0.1:{receiver.getsockname()[1]}"
    )
    assert done.returncode == 0
    lines, motion = [json.loads(line) for line in done.stdout.splitlines()], load(tmp_path)
    assert [line["time_s"] for line in lines] == pytest.approx(motion.frame_time_s, abs=1e-4)
    assert np.array([p["transl"] for line in lines for p in line["people"]]) == pytest.approx(
        motion.rows["transl"], abs=1e-4
    )
    for column in ("visibility", "hand_confidence"):
        sent = np.array([person[column] for line in lines for person in line["people"]])
        assert sent == pytest.approx(motion.rows[column], abs=1e-4)
    assert "Hips" in [message.arguments[0] for message in received(receiver)]
    made = {"motion.npz", "summary.json", "overlay.mp4", "motion.glb", "joints.csv", "angles.csv"}
    assert set(files_in(tmp_path)) == made | {"person_9.bvh"}


def test_live_ends_when_the_reader_of_its_lines_leaves(base):
    command = [Path(sys.executable).with_name("livemesh"), "live", base, "--loop", "--view", "none", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert json.loads(process.stdout.readline())["type"] == "result"
        process.stdout.close()
        try:
            assert process.wait(60) == 0
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
