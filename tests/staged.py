"""Results made without the networks, and where their joints are."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from livemesh.scene.body import pose_joints
from livemesh.scene.camera_track import CameraTrack
from livemesh.scene.results.frames import Shot, row_type
from livemesh.scene.results.rows import derive_columns, posed
from livemesh.stream import Camera, Motion

T_WORLD_CAMERA = np.eye(4)
T_WORLD_CAMERA[:3, :3] = Rotation.from_euler("xz", [165, 4], degrees=True).as_matrix()
T_WORLD_CAMERA[1, 3] = 1.6


def staged(body, times_s, people, source="clip.mp4"):
    """`people` maps ids to their frames, and to their poses and translations in the world at those."""
    parts, R = [], T_WORLD_CAMERA[:3, :3]
    for track_id, (frames, pose, transl) in people.items():
        rows = np.zeros(len(frames), row_type(body))
        rows["frame"], rows["time_s"], rows["track_id"], rows["confidence"] = frames, times_s[frames], track_id, 1
        rows["pose"], rows["betas"][:, :3] = pose, 0.3 * track_id
        rows["pose"][:, 0] = (Rotation.from_matrix(R.T) * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
        rest_pelvis = body.rest_joints[0, 0] + rows["betas"] @ body.rest_joints[1:, 0]
        rows["transl"] = (transl + rest_pelvis - T_WORLD_CAMERA[:3, 3]) @ R - rest_pelvis
        parts.append(rows)
    rows = np.concatenate([np.empty(0, row_type(body)), *parts])
    rows = rows[np.lexsort([rows["track_id"], rows["frame"]])]
    shot = Shot(Camera.from_vfov(50, (640, 360)), "fov", T_world_camera=T_WORLD_CAMERA)
    derive_columns(rows, body, [shot.camera] * len(rows))
    return Motion(rows, CameraTrack.fixed([shot], np.zeros(len(times_s), np.int32), times_s), body, source)


def dancers(body, times_s, source="clip.mp4"):
    """Person 0 turns two cartwheels. Person 3 enters late, leaves for a while, and spins."""
    people, count = {}, len(times_s)
    for track_id, frames, axis in (0, np.arange(count), 2), (3, np.r_[5:15, 25 : count - 4], 1):
        share, random = (times_s[frames] - times_s[0]) / np.ptp(times_s), np.random.default_rng(track_id)
        pose = 0.4 * np.sin(6 * share[:, None, None] + random.uniform(0, 6, (len(body.parents), 3)))
        pose[:, 0] = np.outer(4 * np.pi * share, np.eye(3)[axis])
        people[track_id] = frames, pose, np.outer(share, [1, 0, -1]) + np.array([-0.5 * track_id, 0.9, -4])
    return staged(body, times_s, people, source)


def of(motion, track_id):
    return motion.rows[motion.rows["track_id"] == track_id]


def to_world(points_camera):
    return points_camera @ T_WORLD_CAMERA[:3, :3].T + T_WORLD_CAMERA[:3, 3]


def joints_world(rows, body):
    rest = body.rest_joints.astype(float)
    each = zip(*(part.astype(float) for part in posed(rows)), strict=True)
    return to_world(np.array([pose_joints(*row, rest, body.parents)[1] for row in each]))


def refilmed(motion):
    """The same people in the same world, from a camera that sways, climbs and goes most of the way round them."""
    share = np.linspace(0, 1, len(motion))
    turn = Rotation.from_rotvec(np.outer(5 * share, [0, 1, 0]))
    sway = Rotation.from_rotvec(np.outer(np.sin(9 * share), [0.03, 0, 0.06]))
    T = np.tile(np.eye(4), (len(motion), 1, 1))
    T[:, :3, :3] = (turn * sway).as_matrix() @ T_WORLD_CAMERA[:3, :3]
    T[:, :3, 3] = turn.apply([0, 1.6, 4.5]) + np.outer(share, [0, 0.4, 0]) - (0, 0, 4.5)
    rows, body = motion.rows.copy(), motion.body
    T_new_old = np.linalg.inv(T[rows["frame"]]) @ T_WORLD_CAMERA
    change = Rotation.from_matrix(T_new_old[:, :3, :3])
    rest_pelvis = body.rest_joints[0, 0] + rows["betas"] @ body.rest_joints[1:, 0]
    rows["pose"][:, 0] = (change * Rotation.from_rotvec(rows["pose"][:, 0])).as_rotvec()
    rows["transl"] = change.apply(rows["transl"] + rest_pelvis) + T_new_old[:, :3, 3] - rest_pelvis
    cameras = replace(motion.cameras, shots=[replace(motion.shots[0], camera_moves=True)])
    derive_columns(rows, body, cameras.cameras(rows["frame"]))
    return replace(motion, rows=rows, cameras=cameras.with_poses(T, np.ones(len(T), bool)))
