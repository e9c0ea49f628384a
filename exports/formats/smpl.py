"""SMPL's parameters: an npz as AMASS has them, with Z up, and Meshcapade's `.smpl`, with Y up."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from smplcodec import SMPLCodec, SMPLVersion

from ...scene.arrays import Array
from ...scene.skeleton import BODY_JOINTS
from ..clip import Clip, Performer
from ..humanoid import rest_joints_m

RETARGETED = (
    "Retargeted from livemesh's open body, which is not SMPL: the rotations are its own, in SMPL-H's order. "
    "betas are zeros and not this person's shape. trans is where the pelvis is."
)

_Z_UP = Rotation.from_euler("x", 90, degrees=True)
_FACE_JOINTS = 3
"""SMPL-X's jaw and eyes, which lie between its body and its hands."""


def write_smpl(clip: Clip, folder: Path) -> None:
    for person in clip.people():
        _write_person(clip, person, folder)


def _write_person(clip: Clip, person: Performer, folder: Path) -> None:
    is_smpl = clip.body.name in ("smpl", "smplx")
    rate_hz = clip.rate_hz
    hands = len(BODY_JOINTS)
    kind, stem = (clip.body.name, person.name) if is_smpl else ("smplh", f"{person.name}_retargeted")
    first, last = (abs(clip.even_times_s - time_s).argmin() for time_s in person.rows["time_s"][[0, -1]])
    times_s = clip.even_times_s[first : last + 1]
    pose, pelvis_m, present = person.at(times_s)
    rest_pelvis_m = rest_joints_m(clip.body, person.betas)[0] if is_smpl else np.zeros(3)

    parts: dict[str, Array] = {"body_pose": pose}
    if kind != "smpl":
        left, right = np.split(pose[:, hands:], 2, axis=1)
        parts = {"body_pose": pose[:, :hands], "left_hand_pose": left, "right_hand_pose": right}
    SMPLCodec(
        smpl_version=SMPLVersion.from_string(kind),
        shape_parameters=person.betas if is_smpl else None,
        frame_count=len(pose),
        frame_rate=rate_hz,
        body_translation=pelvis_m - rest_pelvis_m,
        **parts,
    ).write(folder / f"{stem}.smpl")

    pose[:, 0] = (_Z_UP * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    poses = np.insert(pose, [hands] * _FACE_JOINTS, 0, axis=1) if kind == "smplx" else pose
    np.savez(
        folder / f"{stem}.npz",
        allow_pickle=False,
        poses=poses.reshape(len(pose), -1),
        trans=_Z_UP.apply(pelvis_m) - rest_pelvis_m,
        betas=person.betas if is_smpl else np.zeros(16),
        gender="neutral",
        surface_model_type=kind,
        mocap_framerate=rate_hz,  # AMASS spells it both ways.
        mocap_frame_rate=rate_hz,
        time_s=times_s,
        present=present,
        note="" if is_smpl else RETARGETED,
    )
