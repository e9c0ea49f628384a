import base64
import csv
import io
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import bvhio
import meshio
import numpy as np
import PIL.Image
import pytest
from scipy.spatial.transform import Rotation
from smplcodec import SMPLCodec, SMPLVersion
from trc import TRCData

from livemesh.exports import FORMATS, export
from livemesh.exports.clip import Clip
from livemesh.exports.formats.report import floor_paths
from livemesh.exports.humanoid import mixamo_names
from livemesh.exports.overlay.paint import figure_vertices
from livemesh.exports.report.subject import Subject
from livemesh.scene.camera_track import CameraTrack
from livemesh.scene.results.motion import from_version_1
from livemesh.scene.skeleton import BODY_JOINTS
from livemesh.stream import LivemeshError

from .gltf_files import Played, validator_complaints
from .media import write_video
from .staged import dancers, joints_world, of, refilmed, staged, to_world
from .test_cli import assert_refused, files_in

TIMES_S = 7 + np.arange(60) * 1001 / 30_000
ODD_NAME = '=HYPERLINK("x"),<img src=x onerror=alert(1)>&\'é.mp4'


@pytest.fixture(scope="module")
def motion(body):
    return dancers(body, TIMES_S, ODD_NAME)


@pytest.fixture(scope="module")
def folder(motion, tmp_path_factory):
    export(motion, folder := tmp_path_factory.mktemp("exports"))
    return folder


def like_smpl(body, name, joints):
    """The open body with what sets SMPL's apart: its name, a pelvis off the origin, and more skin slots."""
    rest_joints, parents, shift = body.rest_joints[:, :joints].copy(), body.parents[:joints].copy(), [0, -0.3, 0.02]
    rest_joints[0] += shift
    parents[23] = 21 if joints == 24 else parents[23]
    kept = body.skin_weights[..., None] * (body.skin_joints.clip(max=joints - 1)[..., None] == np.arange(joints))
    weights = 0.95 * kept.sum(1) + 0.01 * (np.arange(joints) < 5).astype(np.float32)
    slots = np.int32(np.argsort(-weights, 1)[:, :9])
    changes = {"template": body.template + np.float32(shift), "rest_joints": rest_joints, "parents": parents}
    return replace(body, name=name, skin_joints=slots, skin_weights=np.take_along_axis(weights, slots, 1), **changes)


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def numbers(rows, *columns):
    return np.array([[float(row[column]) for column in columns] for row in rows])


def awkward(body):
    """Results that are as odd as real ones get."""
    usual = dancers(body, TIMES_S)
    changing, first = usual.rows.copy(), usual.rows[:1]
    late_floor = [replace(usual.shots[0], T_world_camera=None), usual.shots[0]]
    changing["betas"][:, 0] += changing["frame"] / 60
    return {
        "nobody": staged(body, TIMES_S, {}),
        "picture": replace(
            usual, rows=first, cameras=CameraTrack.fixed(usual.shots, usual.frame_shot[:1], TIMES_S[:1])
        ),
        "repeated_times": replace(
            usual, cameras=replace(usual.cameras, frame_time_s=TIMES_S[np.arange(60) // 2 * 2] + 5000)
        ),
        "live": replace(
            usual,
            rows=changing,
            cameras=from_version_1(CameraTrack.fixed(late_floor, np.int32(np.arange(60) > 10), TIMES_S), changing),
        ),
        "moving": refilmed(usual),
        "smpl": dancers(like_smpl(body, "smpl", 24), TIMES_S),
    }


@pytest.fixture(scope="module")
def odd(body, tmp_path_factory):
    motions, top = awkward(body), tmp_path_factory.mktemp("odd")
    for name, one in motions.items():
        export(one, top / name, "glb,bvh,smpl,csv,trc" + ",report" * (name in ("nobody", "picture", "moving")))
    return motions, top


def test_khronos_validator_has_no_error_or_warning(folder, odd, tmp_path):
    good = [folder / "motion.glb", *odd[1].glob("*/motion.glb")]
    (tmp_path / "bad.glb").write_bytes(good[0].read_bytes().replace(b'"VEC4"', b'"VEC3"', 1))
    bad, *reports = validator_complaints(tmp_path / "bad.glb", *good)
    assert any(message["severity"] == 0 for message in bad)
    assert reports == [[]] * 7


def test_glb_gives_our_meshes_hides_the_absent_and_looks_through_our_camera(motion, folder):
    results = list(motion)
    for frame in (0, 4, 5, 14, 15, 25, 59):
        played, result = Played(folder / "motion.glb", TIMES_S[frame] - 7), results[frame]
        for n, person in enumerate(result.people):
            assert abs(played.vertices(n) - to_world(figure_vertices(person))).max() < 1e-4
        assert (np.ptp(played.vertices(1)) == 0) == (len(result.people) == 1)
    (node,) = (n for n, node in enumerate(played.file.nodes) if node.camera is not None)
    lens, T = played.file.cameras[0].perspective, np.linalg.inv(played.world[node])
    seen = played.vertices(0) @ T[:3, :3].T + T[:3, 3]
    pixels = (1 + seen[:, :2] / -seen[:, 2:] / np.tan(lens.yfov / 2) / (lens.aspectRatio, -1)) * (320, 180)
    assert abs(pixels - result.camera.project(figure_vertices(result.people[0]))).max() < 0.05
    keys = [played.file.accessors[sampler.input] for sampler in played.file.animations[0].samplers]
    assert max(key.max[0] for key in keys) == pytest.approx(np.ptp(TIMES_S))


def test_glb_rests_in_a_t_pose_on_the_floor_with_humanoid_names(folder):
    played = Played(folder / "motion.glb", 0)
    skin = played.file.skins[0]
    at = dict(
        zip(
            (played.file.nodes[j].name.removeprefix("person_0:") for j in skin.joints),
            -played.array(skin.inverseBindMatrices)[:, 12:15],
            strict=True,
        )
    )
    assert {"Hips", "Spine2", "LeftUpLeg", "RightToeBase", "LeftForeArm", "RightHandPinky3"} < at.keys()
    assert at["LeftHand"] - at["LeftArm"] == pytest.approx([0.53, 0, 0], abs=0.02)
    assert played.file.accessors[played.file.meshes[0].primitives[0].attributes.POSITION].min[1] == pytest.approx(0)


def test_a_live_result_does_not_jump_when_its_floor_is_found_and_its_bones_follow_its_shape(odd, body):
    motions, top = odd
    for frame in (0, 59):
        played = Played(top / "live/motion.glb", TIMES_S[frame] - 7)
        joints = [played.world[j][:3, 3] for j in played.file.skins[0].joints]
        assert abs(joints - joints_world(of(motions["live"], 0)[[frame]], body)).max() < 1e-4


def test_a_moving_camera_is_animated_in_the_glb_and_the_people_stay_in_the_world(odd, motion, folder):
    motions, top = odd
    fixed, moving = list(motion), list(motions["moving"])
    for frame in (0, 30, 59):
        played, result = Played(top / "moving/motion.glb", TIMES_S[frame] - 7), moving[frame]
        assert abs(played.vertices(0) - to_world(figure_vertices(fixed[frame].people[0]))).max() < 1e-4
        (node,) = (n for n, node in enumerate(played.file.nodes) if node.camera is not None)
        T = np.linalg.inv(played.world[node])
        seen = (played.vertices(0) @ T[:3, :3].T + T[:3, 3]) * (1, -1, -1)
        assert abs(seen - figure_vertices(result.people[0])).max() < 1e-4
    turns = played.array(played.file.animations[0].samplers[-1].output)
    assert ((turns[1:] * turns[:-1]).sum(1) > 0.99).all()
    assert node not in {each.target.node for each in Played(folder / "motion.glb", 0).file.animations[0].channels}


@pytest.mark.parametrize("name", ["person_0.bvh", "person_3.trc", "person_3.mot", "joints.csv", "angles.csv"])
def test_a_moving_camera_gives_the_numbers_that_a_fixed_one_does(odd, folder, name):
    fixed, moving = (
        np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", (place / name).read_text()), float)
        for place in (folder, odd[1] / "moving")
    )
    assert len(fixed) > 500
    assert moving == pytest.approx(fixed, abs=0.011 if name in ("person_3.mot", "angles.csv") else 1e-3)


def test_the_report_has_speeds_over_the_ground_and_a_moving_cameras_path(odd):
    clip = Clip(odd[0]["moving"])
    subject = Subject.of(clip, clip.tracks[0])
    assert (subject.distance_m, subject.speeds_m_per_s.max()) == pytest.approx((1.41, 0.72), abs=0.005)
    assert "Camera" in Page(odd[1] / "moving/report.html").texts
    (path,) = floor_paths(clip, [])
    assert np.hypot(path.x, path.y - 4.5) == pytest.approx(np.full(60, 4.5))


def bvh_joints(path, frames, names):
    root = bvhio.readAsHierarchy(str(path))
    return np.array(
        [[list(root.loadPose(int(f)).filter(n, isEqual=True)[0].PositionWorld) for n in names] for f in frames]
    )


def bvh_channels(path):
    lines = path.read_text().partition("Frame Time:")[2].splitlines()
    return float(lines[0]), np.loadtxt(lines[1:])


def test_bvh_gives_our_joints_for_the_whole_clip_with_continuous_angles(motion, folder, body):
    for track_id in (0, 3):
        path, rows = folder / f"person_{track_id}.bvh", of(motion, track_id)[::9]
        assert abs(bvh_joints(path, rows["frame"], mixamo_names(body)) - joints_world(rows, body)).max() < 2e-4
        step_s, channels = bvh_channels(path)
        assert (step_s, len(channels)) == (pytest.approx(1001 / 30_000), 60)
    assert len(np.unique(channels[14:26, 0])) == 2  # No glide across the gap.
    cartwheels = bvh_channels(folder / "person_0.bvh")[1][:, 3:]
    assert abs(np.diff(cartwheels, axis=0)).max() < 15
    assert np.ptp(cartwheels, axis=0).max() == pytest.approx(720, abs=0.1)


def test_a_brief_visitors_bvh_covers_their_own_span_and_states_its_first_frame(motion, body, tmp_path):
    brief = replace(motion, rows=motion.rows[(motion.rows["track_id"] == 0) | (motion.rows["frame"] // 10 == 3)])
    export(brief, tmp_path, "bvh")
    assert files_in(tmp_path) == ["person_0.bvh", "person_3.bvh", "person_3.bvh.json"]
    assert [len(bvh_channels(tmp_path / f"person_{track_id}.bvh")[1]) for track_id in (0, 3)] == [60, 10]
    start = json.loads((tmp_path / "person_3.bvh.json").read_text())
    assert start == {"first_frame": 30, "first_s": pytest.approx(TIMES_S[30])}
    joints = bvh_joints(tmp_path / "person_3.bvh", [0, 9], mixamo_names(body))
    assert abs(joints - joints_world(of(brief, 3)[[0, 9]], body)).max() < 2e-4


def test_a_variable_rate_is_resampled_for_bvh_and_kept_in_the_csv(body, motion, tmp_path):
    uneven = dancers(body, np.delete(TIMES_S, [10, 20, 21, 40]))
    export(uneven, tmp_path, "bvh,csv")
    assert len(bvh_channels(tmp_path / "person_0.bvh")[1]) == 60
    filled = bvh_joints(tmp_path / "person_0.bvh", [10, 20, 21], mixamo_names(body))
    assert abs(filled - joints_world(of(motion, 0)[[10, 20, 21]], body)).max() < 0.02
    assert numbers(table(tmp_path / "angles.csv"), "time_s")[:56, 0] == pytest.approx(uneven.frame_time_s, abs=1e-6)


@pytest.mark.parametrize(("name", "joints", "values"), [("smpl", 24, 72), ("smplx", 52, 165)])
def test_smpl_parameters_give_the_same_mesh_again(body, tmp_path, name, joints, values):
    body = like_smpl(body, name, joints)
    motion = dancers(body, 7 + np.arange(60) / 30)
    export(motion, tmp_path, "smpl")
    expected = to_world(list(motion)[30].people[1].vertices())
    y_up, z_up = SMPLCodec.from_file(tmp_path / "person_3.smpl"), SMPLCodec.from_amass_npz(tmp_path / "person_3.npz")
    for read, axes in (y_up, expected), (z_up, expected[:, [0, 2, 1]] * (1, -1, 1)):
        assert (read.smpl_version.name.lower(), read.frame_count, read.full_pose[0].size) == (name, 51, values)
        assert read.frame_rate == pytest.approx(30, abs=1e-3)
        pose = np.delete(read.full_pose[25], [22, 23, 24] if name == "smplx" else [], 0)
        assert abs(body.vertices(pose, read.shape_parameters, read.body_translation[25]) - axes).max() < 1e-4
    assert (5 + np.flatnonzero(np.load(tmp_path / "person_3.npz")["present"]) == of(motion, 3)["frame"]).all()


def test_the_open_bodys_shape_is_never_passed_off_as_smpls(motion, folder):
    assert not list(folder.glob("person_?.npz")) + list(folder.glob("person_?.smpl"))
    amass, read = np.load(folder / "person_3_retargeted.npz"), SMPLCodec.from_file(folder / "person_3_retargeted.smpl")
    assert "not SMPL" in str(amass["note"])
    assert not amass["betas"].any()
    assert (read.smpl_version, read.shape_parameters) == (SMPLVersion.SMPLH, None)
    assert read.full_pose[0, 1:] == pytest.approx(of(motion, 3)["pose"][0, 1:])


@pytest.mark.parametrize("suffix", ["obj", "ply"])
def test_meshes_per_frame(motion, tmp_path, suffix):
    paths = export(replace(motion, rows=motion.rows[motion.rows["frame"] == 30]), tmp_path, suffix)
    assert paths == [tmp_path / suffix / f"person_{track_id}_000030.{suffix}" for track_id in (0, 3)]
    mesh = meshio.read(paths[1])
    assert abs(mesh.points - to_world(list(motion)[30].people[1].vertices())).max() < 1e-5
    assert (mesh.cells_dict["triangle"] == motion.body.faces).all()


def test_csv_and_trc_give_our_joints_at_their_own_times(motion, folder, body):
    rows, lines = of(motion, 3), [line for line in table(folder / "joints.csv") if line["person"] == "3"]
    expected = joints_world(rows, body)[:, : len(BODY_JOINTS)]
    read = numbers(lines, *(f"{joint}_{axis}_m" for joint in BODY_JOINTS for axis in "xyz"))
    assert abs(read - expected.reshape(len(rows), -1)).max() < 1e-4
    assert abs(numbers(lines, "nose_x_m", "nose_y_m", "nose_z_m") - to_world(rows["keypoints3d"][:, 0])).max() < 1e-4
    assert numbers(lines, "frame", "time_s") == pytest.approx(np.c_[rows["frame"], rows["time_s"]], abs=1e-6)

    trc = TRCData()
    trc.load(folder / "person_3.trc")
    assert (trc["Units"], trc["DataRate"], trc["NumFrames"]) == ("m", 29.97, len(rows))
    assert trc["Time"] == pytest.approx(rows["time_s"], abs=1e-6)
    markers = np.array([trc[joint] for joint in BODY_JOINTS]).swapaxes(0, 1)
    assert abs(markers - expected[..., ::-1] * (1, 1, -1)).max() < 1e-4
    knees = numbers([line for line in table(folder / "angles.csv") if line["person"] == "3"], "left_knee_flexion_deg")
    assert np.genfromtxt(folder / "person_3.mot", skip_header=6, names=True)["left_knee_flexion"] == pytest.approx(
        knees[:, 0]
    )


def test_each_angle_has_the_sign_of_the_movement_that_it_names(body, tmp_path):
    """Each case turns one joint of someone who stands with their arms down, facing +Z with their left to +X."""
    cases = [  # The angle, the joint and its axis, and a point with the way that it then moves.
        ("hip_flexion", "hip", "-x", "knee", "+z"),
        ("hip_abduction", "hip", "+z", "knee", "+x"),
        ("hip_rotation", "hip", "-y", "toe", "-x"),
        ("knee_flexion", "knee", "+x", "ankle", "-z"),
        ("ankle_dorsiflexion", "ankle", "-x", "toe", "+y"),
        ("ankle_inversion", "ankle", "-z", "heel", "-x"),
        ("shoulder_flexion", "shoulder", "-x", "elbow", "+z"),
        ("shoulder_abduction", "shoulder", "+z", "elbow", "+x"),
        ("shoulder_rotation", "shoulder", "-y", None, None),
        ("elbow_flexion", "elbow", "-y", "wrist", "+z"),
    ]
    cases = [
        (side, *(n and f"{side}_{n}" for n in (a, j, p)), axis, way)
        for side in ("left", "right")
        for a, j, axis, p, way in cases
    ]
    cases += [
        ("left", "trunk_flexion", "spine1", "head", "+x", "+z"),
        ("left", "trunk_side_bend", "spine2", "head", "+z", "-x"),
    ]
    cases += [
        ("left", "trunk_rotation", "spine3", "nose", "+y", "+x"),
        ("left", "trunk_lean", "pelvis", "head", "+z", "-x"),
    ]

    def direction(text):
        return np.eye(3)["xyz".index(text[1])] * int(f"{text[0]}1")

    pose = np.zeros((1 + len(cases), len(body.parents), 3))
    pose[:, 16:18, 2] = -np.pi / 2, np.pi / 2
    for one, (side, _, joint, _, axis, _) in zip(pose[1:], cases, strict=True):
        turn = Rotation.from_rotvec(
            direction(axis) * (1 if side == "left" else np.array([1, -1, -1])) * 40, degrees=True
        )
        one[BODY_JOINTS.index(joint)] = (turn * Rotation.from_rotvec(one[BODY_JOINTS.index(joint)])).as_rotvec()
    frames = np.arange(len(pose))
    export(staged(body, frames / 30, {0: (frames, pose, np.array([0, 0.9, -3]))}), tmp_path, "csv")
    (standing, *angles), joints = table(tmp_path / "angles.csv"), table(tmp_path / "joints.csv")
    assert abs(numbers([standing], *(name for name in standing if name.endswith("_deg")))).max() < 3
    for n, (side, angle, _, point, _, way) in enumerate(cases):
        assert float(angles[n][f"{angle}_deg"]) == pytest.approx(40, abs=0.5), angle
        if point:
            before, after = numbers([joints[0], joints[1 + n]], *(f"{point}_{axis}_m" for axis in "xyz"))
            assert (after - before) * (1 if side == "left" else -1, 1, 1) @ direction(way) > 0.01, angle


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.images = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert not {"href", "onerror"} & dict(attributes).keys()
        if source := dict(attributes).get("src"):
            assert source.startswith("data:image/")
            self.images.append(np.array(PIL.Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_stands_alone_and_names_stay_text(folder):
    page = Page(folder / "report.html")
    assert page.texts.count(ODD_NAME) == 2
    assert not page.tags & {"script", "link", "iframe"}
    assert len(page.images) == 6 + 2 + 2
    assert all(np.ptp(image) > 100 for image in page.images)
    assert {"1.4", "0.7"} <= set(page.texts)  # Person 0 goes a metre each way, in 1.97 s.
    for name in ("joints.csv", "angles.csv"):
        assert {line["source"] for line in table(folder / name)} == {f"'{ODD_NAME}"}


def test_the_reports_key_frames_are_the_overlays(body, tmp_path):
    overlay = write_video(tmp_path / "overlay.mp4", [np.full((36, 64, 3), 4 * n, np.uint8) for n in range(60)])
    export(staged(body, TIMES_S, {}), tmp_path, "report", overlay=overlay)
    assert [round(image.mean() / 4) for image in Page(tmp_path / "report.html").images] == [5, 15, 25, 35, 45, 55]


def test_a_failure_leaves_no_half_file_and_keeps_the_earlier_one(motion, tmp_path, monkeypatch):
    export(motion, tmp_path, "trc")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    monkeypatch.setattr("livemesh.exports.formats.opensim.angles_deg", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        export(motion, tmp_path, "trc", overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
    with pytest.raises(LivemeshError, match=", ".join(FORMATS)):
        export(motion, tmp_path, "fbx")


def test_the_export_command_overwrites_only_when_told_and_scale_exports_again(livemesh, motion, tmp_path):
    assert_refused(livemesh("export", tmp_path), "motion.npz")
    motion.save(tmp_path / "motion.npz")
    assert_refused(livemesh("export", tmp_path, "--export", "glb,fbx"), "choose from glb, bvh")
    assert_refused(livemesh("export", tmp_path, "--person", 1), "no person 1")
    assert livemesh("export", tmp_path, "--export", "csv,trc", "--person", 3).returncode == 0
    assert {line["person"] for line in table(tmp_path / "joints.csv")} == {"3"}
    assert_refused(livemesh("export", tmp_path, "--export", "csv"), "--overwrite")
    before = (tmp_path / "person_3.trc").read_text()
    assert "again" in livemesh("scale", tmp_path, "--out", tmp_path, "--height", "3=1.3", "--overwrite").stdout
    assert (tmp_path / "person_3.trc").read_text() != before
