"""Made-up and captured motion whose events are known, as results."""

import numpy as np

from livemesh.scene.results.rows import posed
from livemesh.scene.skeleton import BODY_JOINTS, SIDES, indices
from livemesh.trackers.body.supports import MASS_SHARES, POINTS, body_points
from livemesh.training.data.mocap import retargeted

from .staged import staged

GRAVITY_M_S2 = 9.81
SOLES = indices(POINTS, "heel", "toe", "toe_tip")


def seen(body, times_s, pose, transl):
    """Person 0, wholly in view."""
    motion = staged(body, times_s, {0: (np.arange(len(times_s)), pose, transl)})
    motion.rows["visibility"] = 1
    return motion


def bent(body, count, **angles_deg):
    """Standing, but for the flexion of joints such as `knee` (both) or `left_hip`."""
    pose = np.zeros((count, len(body.parents), 3))
    for side, outward in zip(SIDES, (1, -1), strict=True):
        hip, knee, ankle, elbow = (
            np.radians(angles_deg.get(f"{side}_{joint}", angles_deg.get(joint, 0)))
            for joint in ("hip", "knee", "ankle", "elbow")
        )
        for joint, axis, angle in (
            ("hip", 0, -hip),
            ("knee", 0, knee),
            ("ankle", 0, -ankle),
            ("elbow", 1, -outward * elbow),
            ("shoulder", 2, -outward * np.pi / 2),
        ):
            pose[:, BODY_JOINTS.index(f"{side}_{joint}"), axis] = angle
    return pose


def points(body, pose):
    rows = np.zeros(len(pose), [("pose", "f4", pose.shape[1:]), ("betas", "f4", body.beta_count), ("transl", "f4", 3)])
    rows["pose"] = pose
    return body.points(body_points(body), *posed(rows))


def grounded(body, times_s, pose, lift_m=0.0, ahead_m=0.0):
    """With the lowest sole `lift_m` above the floor."""
    transl = np.tile([0.0, 0, -5], (len(pose), 1))
    transl[:, 1] = lift_m - points(body, pose)[:, SOLES, 1].min(1)
    transl[:, 2] += ahead_m
    return seen(body, times_s, pose, transl)


def bumps(times_s, peaks_s, duration_s):
    """From 0 to 1 and back, about each peak."""
    shares = ((times_s[:, None] - peaks_s) / duration_s).clip(-0.5, 0.5)
    return (np.cos(np.pi * shares) ** 2).sum(1)


def crouched(body, knee_deg, tiptoe_deg=0):
    ankle_deg = 0.4 * knee_deg - tiptoe_deg * (1 - knee_deg / 60).clip(0)
    return bent(body, len(knee_deg), knee=knee_deg, hip=0.6 * knee_deg, ankle=ankle_deg)


def squatter(body, times_s, peaks_s, depth_deg=100, duration_s=2.0):
    return grounded(body, times_s, crouched(body, depth_deg * bumps(times_s, np.array(peaks_s), duration_s)))


def jumper(body, times_s, take_offs_s, height_m):
    """Crouches, pushes off its toes at the speed that the flight starts with, and lands the same way backwards."""
    speed = np.sqrt(2 * GRAVITY_M_S2 * height_m)
    from_top_s = abs(times_s[:, None] - np.array(take_offs_s) - speed / GRAVITY_M_S2).min(1)
    lift_m = (height_m - GRAVITY_M_S2 / 2 * from_top_s**2).clip(0)
    crouch_s = 0.25 * np.pi / speed
    sunk_m = 0.25 * np.sin(np.pi * ((from_top_s - speed / GRAVITY_M_S2) / crouch_s).clip(0, 1))
    knees_deg = np.linspace(0, 120, 40)
    crouches = points(body, crouched(body, knees_deg, 55))
    centres_m = (MASS_SHARES @ crouches)[:, 1] - crouches[:, SOLES, 1].min(1)
    return grounded(body, times_s, crouched(body, np.interp(sunk_m, centres_m[0] - centres_m, knees_deg), 55), lift_m)


def walker(body, times_s, cadence_per_min, on_treadmill=False, limp=0.0):
    """The left heel strikes at 0, with its leg 22 degrees forwards, or a share `limp` more."""
    phase = np.pi * cadence_per_min / 60 * times_s
    swing = np.arcsin(np.cos(phase)) / (np.pi / 2)  # A standing foot goes back at a steady speed.
    swing_deg = 22 * swing * (1 + limp * (swing > 0))
    lifted = np.sin(phase)
    knees = {"left_knee": 30 * lifted.clip(max=0) ** 4, "right_knee": 30 * lifted.clip(0) ** 4}
    pose = bent(
        body,
        len(times_s),
        left_hip=swing_deg,
        right_hip=-swing_deg,
        left_ankle=-swing_deg,
        right_ankle=swing_deg,
        **knees,
    )
    length_m = np.ptp(points(body, pose[:1])[0, :2, 2])
    ahead_m = length_m * phase / np.pi
    return grounded(body, times_s, pose, ahead_m=0 if on_treadmill else ahead_m - ahead_m[-1])


def captured(body, path):
    """A clip of the CMU motion capture."""
    with np.load(path) as clip:
        pose = np.zeros((len(clip["rotvec"]), len(body.parents), 3))
        pose[:, : len(BODY_JOINTS)] = retargeted(clip["rotvec"])
        transl = clip["root_pos"] - body.rest_joints[0, 0]
    transl[:, 1] -= np.percentile(points(body, pose)[:, SOLES, 1].min(1) + transl[:, 1], 20)
    transl[:, 2] -= transl[:, 2].max() + 5
    return seen(body, np.arange(len(pose)) / 30, pose, transl)
