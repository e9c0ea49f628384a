"""SMPL's parameters: an npz as AMASS has them, with Z up, and Meshcapade's `.smpl`, with Y up."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...scene.arrays import Array
from ...scene.skeleton import BODY_JOINTS
from ..clip import Clip, Performer
from ..humanoid import rest_joints_m

RETARGETED = (
    "Retargeted from livemesh's open body, which is not SMPL: the rotations are its own, in SMPL-X's order. "
    "betas are zeros and not this person's shape. trans is where the pelvis is."
)

_Z_UP = Rotation.from_euler("x", 90, degrees=True)
_FIRST_FINGER = len(BODY_JOINTS)
_FACE_JOINTS = 3
"""SMPL-X's jaw and eyes, which lie between its body and its hands."""


def write_smpl(clip: Clip, folder: Path) -> None:
    for person in clip.people():
        is_smpl = clip.body.name in ("smpl", "smplx")
        stem = person.name if is_smpl else f"{person.name}_retargeted"
        first, last = (abs(clip.even_times_s - time_s).argmin() for time_s in person.rows["time_s"][[0, -1]])
        times_s = clip.even_times_s[first : last + 1]
        _write_meshcapade(person, is_smpl, times_s, clip.rate_hz, folder / f"{stem}.smpl")
        # The SMPL-X add-on for Blender drops a rate's fraction, and then refuses 29.97 and halves 59.94's speed.
        whole_hz = max(round(clip.rate_hz), 1)
        whole_times_s = times_s[0] + np.arange(round(np.ptp(times_s) * whole_hz) + 1) / whole_hz
        _write_amass(person, is_smpl, whole_times_s, whole_hz, folder / f"{stem}.npz")


def _write_meshcapade(person: Performer, is_smpl: bool, times_s: Array, rate_hz: float, path: Path) -> None:
    smplcodec = _import_smplcodec()
    kind = person.body.name if is_smpl else "smplh"
    pose, pelvis_m, _ = person.at(times_s)
    parts: dict[str, Array] = {"body_pose": pose}
    if kind != "smpl":
        left, right = np.split(pose[:, _FIRST_FINGER:], 2, axis=1)
        parts = {"body_pose": pose[:, :_FIRST_FINGER], "left_hand_pose": left, "right_hand_pose": right}
    smplcodec.SMPLCodec(
        smpl_version=smplcodec.SMPLVersion.from_string(kind),
        shape_parameters=person.betas if is_smpl else None,
        frame_count=len(pose),
        frame_rate=rate_hz,
        body_translation=pelvis_m - _rest_pelvis_m(person, is_smpl),
        **parts,
    ).write(path)


def _write_amass(person: Performer, is_smpl: bool, times_s: Array, rate_hz: float, path: Path) -> None:
    kind = person.body.name if is_smpl else "smplx"
    pose, pelvis_m, present = person.at(times_s.clip(max=person.rows["time_s"][-1]))
    pose[:, 0] = (_Z_UP * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    poses = np.insert(pose, [_FIRST_FINGER] * _FACE_JOINTS, 0, axis=1) if kind == "smplx" else pose
    np.savez(
        path,
        allow_pickle=False,
        poses=poses.reshape(len(pose), -1),
        trans=_Z_UP.apply(pelvis_m) - _rest_pelvis_m(person, is_smpl),
        betas=person.betas if is_smpl else np.zeros(16),
        gender="neutral",
        surface_model_type=kind,
        mocap_framerate=float(rate_hz),  # AMASS spells it both ways.
        mocap_frame_rate=float(rate_hz),
        time_s=times_s,
        present=present,
        note="" if is_smpl else RETARGETED,
    )


def _rest_pelvis_m(person: Performer, is_smpl: bool) -> Array:
    return np.asarray(rest_joints_m(person.body, person.betas)[0]) if is_smpl else np.zeros(3)


def _import_smplcodec() -> Any:
    """Its import sets the caller's root logger to INFO and to print, unless that has a handler."""
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    try:
        import smplcodec
    finally:
        logging.root.removeHandler(placeholder)
    return smplcodec
