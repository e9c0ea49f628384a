import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from livemesh.cli.main import main
from livemesh.exports import export
from livemesh.exports.characters.character import Character
from livemesh.exports.gltf import Document
from livemesh.exports.humanoid import mixamo_names, offsets_m, vrm_names
from livemesh.scene.arrays import unit
from livemesh.scene.face.expressions import EXPRESSIONS
from livemesh.scene.skeleton import BODY_JOINTS, JOINTS, indices
from livemesh.stream import LivemeshError

from .gltf_files import Played, validator_complaints
from .staged import dancers, joints_world, of, staged

TIMES_S = np.arange(45) / 30
FRAMES = (0, 11, 22, 33)
STARTS = indices(BODY_JOINTS, "hip", "knee", "shoulder", "elbow")
ENDS = indices(BODY_JOINTS, "knee", "ankle", "elbow", "wrist")
FILES = (
    "crimsom_vrm0.vrm",
    "robot_vrm1.vrm",
    "human_unreal_names.glb",
    "AnimationLibrary_Godot_Standard.gltf",
    "animations_floor_and_dance.glb",
)


@pytest.fixture(scope="module")
def squat(body):
    """Someone squats, side on and with planted feet, and swings their arms. They wink, speak and look left."""
    depth = np.sin(np.pi * TIMES_S / TIMES_S[-1])[:, None]
    pose = np.zeros((len(TIMES_S), len(JOINTS), 3))
    pose[:, 0, 1] = 1.0
    for joint, angle in {"hip": -1.5, "knee": 2.1, "ankle": -0.6, "spine1": 0.4, "spine3": 0.3}.items():
        pose[:, indices(JOINTS, joint), 0] = angle * depth
    pose[:, indices(JOINTS, "shoulder"), 2] = (-1.2, 1.2) * (1 - depth)
    pose[:, indices(JOINTS, "elbow"), 1] = (-1, 1) * depth
    frames = np.arange(len(TIMES_S))
    ankles = joints_world(staged(body, TIMES_S, {0: (frames, pose, np.zeros(3))}).rows, body)[:, 7]
    motion = staged(body, TIMES_S, {0: (frames, pose, (1, 0.077, -3) - ankles)})
    weights = {"eyeBlinkLeft": 0.8, "jawOpen": 0.3, "eyeLookOutLeft": 1, "eyeLookInRight": 1}
    motion.rows["expression"] = [weights.get(name, 0) for name in EXPRESSIONS]
    return motion


def places(path, nodes):
    played = Played(path, 0)
    return np.array([[played.world[n][:3, 3] for n in nodes] for f in FRAMES if played.go_to(TIMES_S[f])])


def assert_follows(path, nodes, motion, max_deg=2):
    """`nodes` are for `BODY_JOINTS`. Limbs point as ours do, and the feet stay where they were put."""
    theirs, ours = places(path, nodes), joints_world(motion.rows[list(FRAMES)], motion.body)
    cosines = (unit(theirs[:, ENDS] - theirs[:, STARTS]) * unit(ours[:, ENDS] - ours[:, STARTS])).sum(-1)
    assert cosines.min() > np.cos(np.radians(max_deg))
    leg = np.linalg.norm(theirs[0, 1] - theirs[0, 7])
    assert np.ptp(theirs[:, [7, 8]], axis=0).max() < 0.003 * leg
    return theirs


def nodes_of(character):
    return [character.bones.get(joint, character.bones["pelvis"]) for joint in BODY_JOINTS]


def stick_figure(body, names, size=1.0):
    """A skeleton in an A-pose, with long shins, under a node that turns it to face +X and scales it."""
    document, offsets = Document(), offsets_m(body, np.zeros(body.beta_count))
    offsets[indices(JOINTS, "ankle")] *= 1.3
    offsets[0, 1] = 0.911 + 0.127
    bones = document.add_skeleton(names, body.parents, offsets / size)
    for joint, angle in zip(indices(JOINTS, "shoulder"), (-0.8, 0.8), strict=True):
        document.nodes[joint]["rotation"] = Rotation.from_euler("z", angle).as_quat().tolist()
    matrix = np.eye(4)
    matrix[:3, :3] = size * Rotation.from_euler("y", np.pi / 2).as_matrix()
    document.add_root(name="Armature", children=bones[:1], matrix=matrix.T.ravel().tolist())
    document.accessor(np.zeros(1))
    return document


def test_each_kind_of_character_squats_on_the_floor_with_its_own_mesh(shared, squat, tmp_path):
    for name in FILES:
        path = shared / "characters" / name
        (out,) = export(squat, tmp_path / name, "glb", character=path)
        character, after = Character.read(path), Document.read(out)
        assert after.json["meshes"] == character.document.json["meshes"]
        assert after.data.startswith(character.document.data)
        assert len(character.bones) >= 51
        if name in FILES[:3]:  # The others hold thousands of accessors, which pygltflib is slow to read.
            theirs = assert_follows(out, nodes_of(character), squat)
            assert theirs[:, 7, 1] == pytest.approx(character.rest_joints["left_ankle"][1], abs=0.003)
    errors = validator_complaints(*tmp_path.glob("*/motion.glb"))
    assert [[message for message in each if message["severity"] == 0] for each in errors] == [[]] * len(FILES)


def test_an_a_pose_in_centimetres_with_numbered_mixamo_names(body, squat, tmp_path):
    stick_figure(body, [f"mixamorig:{name}_0{n}" for n, name in enumerate(mixamo_names(body))], 0.01).save(
        tmp_path / "a.glb"
    )
    (out,) = export(squat, tmp_path / "out", "glb", character=tmp_path / "a.glb")
    theirs = assert_follows(out, range(len(BODY_JOINTS)), squat)
    assert theirs[0, 7, ::2] == pytest.approx([1.14, -3.42], abs=0.1)  # Its legs are 14% longer.
    assert theirs[0, 7, 1] == pytest.approx(0.077, abs=0.003)


def test_rigifys_own_export_whose_limbs_do_not_hang_from_its_spine(body, squat, tmp_path):
    rigify = {"hip": "thigh", "knee": "shin", "ankle": "foot", "shoulder": "upper_arm", "elbow": "forearm"}
    rigify |= {"wrist": "hand", "pelvis": "spine", "neck": "spine.004", "head": "spine.006"}
    rigify |= {f"spine{n}": f"spine.00{n}" for n in (1, 2, 3)}
    parts = [joint.rpartition("_") for joint in JOINTS]
    names = [f"DEF-{rigify[part]}.{side[:1].upper()}".rstrip(".") if part in rigify else "x" for side, _, part in parts]
    document = stick_figure(body, names)
    for thigh in (1, 2):
        document.nodes[0]["children"].remove(thigh)
        document.nodes[-1]["children"].append(thigh)
        document.nodes[thigh]["translation"][1] += document.nodes[0]["translation"][1]
    document.add_root(name="head")  # A control.
    document.save(tmp_path / "a.glb")
    (out,) = export(squat, tmp_path / "out", "glb", character=tmp_path / "a.glb")
    theirs = assert_follows(out, range(len(BODY_JOINTS)), squat)
    assert np.linalg.norm(theirs[:, 1] - theirs[:, 0], axis=1) == pytest.approx(0.091, abs=0.002)


def test_hands_stay_on_the_floor_with_arms_of_another_length(body, tmp_path):
    pose = np.zeros((len(TIMES_S), len(JOINTS), 3))
    pose[:, 0, 0] = 1.25
    pose[:, indices(JOINTS, "shoulder"), 1] = -1.2, 1.2
    pose[:, indices(JOINTS, "elbow"), 1] = -0.6, 0.6
    frames = np.arange(len(TIMES_S))
    wrist = joints_world(staged(body, TIMES_S, {0: (frames, pose, np.zeros(3))}).rows, body)[0, 20]
    plank = staged(body, TIMES_S, {0: (frames, pose, (0, 0.03, -3) - wrist)})
    document = stick_figure(body, mixamo_names(body))
    for wrist in (20, 21):
        document.nodes[wrist]["translation"][0] *= 1.8
    document.save(tmp_path / "a.glb")
    (out,) = export(plank, tmp_path / "out", "glb", character=tmp_path / "a.glb")
    assert places(out, (20, 21))[..., 1] == pytest.approx(0.034, abs=0.005)


@pytest.mark.parametrize("kind", ["arkit", "vrm0", "vrm1"])
def test_a_characters_expressions_follow(body, squat, tmp_path, kind):
    document = stick_figure(body, mixamo_names(body))
    position = {"POSITION": document.accessor(np.eye(3))}
    mesh = {"primitives": [{"attributes": position, "targets": [position] * 3}], "weights": [0, 0, 0.25]}
    face = document.add_root(name="Face", mesh=document.add("meshes", mesh))
    eye = document.add("nodes", {"name": "LeftEye"})
    document.nodes[15]["children"] = [eye]
    if kind == "arkit":
        mesh["extras"] = {"targetNames": ["blendShape1.eyeBlink_L", "JawOpen", "thin"]}
    elif kind == "vrm0":
        presets = {"blink": 0, "blink_l": 0, "a": 1}
        groups = [{"presetName": k, "binds": [{"mesh": 0, "index": n, "weight": 100}]} for k, n in presets.items()]
        document.json["extensions"] = {"VRM": {"blendShapeMaster": {"blendShapeGroups": groups}}}
    else:
        presets = {"blinkLeft": 0, "aa": 1}
        preset = {k: {"morphTargetBinds": [{"node": face, "index": n, "weight": 1}]} for k, n in presets.items()}
        bones = {name: {"node": n} for n, name in enumerate(vrm_names(body))} | {"leftEye": {"node": eye}}
        document.json["extensions"] = {
            "VRMC_vrm": {"humanoid": {"humanBones": bones}, "expressions": {"preset": preset}}
        }
    document.save(tmp_path / "a.glb")
    played = Played(*export(squat, tmp_path / "out", "glb", character=tmp_path / "a.glb"), 0)
    assert played.states[face]["weights"] == pytest.approx([0.8, 0.3 if kind == "arkit" else 0.5, 0.25])
    turn_deg = Rotation.from_quat(played.states[eye]["rotation"]).as_rotvec(degrees=True)
    assert turn_deg == pytest.approx([0, 30 if kind == "arkit" else 10, 0], abs=0.01)


def test_in_a_group_no_two_nodes_have_one_name(shared, body, tmp_path):
    motion = dancers(body, TIMES_S)
    files = export(motion, tmp_path / "a", "glb")
    files += export(motion, tmp_path / "b", "glb", character=shared / "characters/human_unreal_names.glb")
    assert validator_complaints(*files) == [[], []]
    for path, hips in zip(files, ("Hips", "pelvis"), strict=True):
        played = Played(path, TIMES_S[10])
        names = [node.name for node in played.file.nodes]
        assert len(set(names)) == len(names)
        for track_id in (0, 3):
            rows = of(motion, track_id)
            pelvis = joints_world(rows[rows["frame"] == 10], body)[0, 0]
            assert played.world[names.index(f"person_{track_id}:{hips}")][:3, 3] == pytest.approx(pelvis, abs=0.3)


def test_vrma_follows_its_specification(body, squat, tmp_path):
    (out,) = export(squat, tmp_path, "vrma")
    assert validator_complaints(out) == [[]]
    played = Played(out, 0)
    extension = played.file.extensions["VRMC_vrm_animation"]
    assert (extension["specVersion"], played.file.extensionsUsed) == ("1.0", ["VRMC_vrm_animation"])
    bones = {name: bone["node"] for name, bone in extension["humanoid"]["humanBones"].items()}
    assert {"hips", "spine", "head", "rightLowerLeg", "leftThumbMetacarpal", "leftLittleIntermediate"} < bones.keys()
    assert bones.keys().isdisjoint({"leftEye", "leftThumbIntermediate"})
    for target in (channel.target for channel in played.file.animations[0].channels):
        assert target.node not in bones.values() or target.path == "rotation" or target.node == bones["hips"]
        assert target.path != "scale"
    rest = {name: np.array(played.file.nodes[node].translation) for name, node in bones.items()}
    assert rest["hips"] == pytest.approx([0, 0.911, 0], abs=0.001)
    assert unit(rest["leftIndexDistal"]) == pytest.approx([1, 0, 0], abs=1e-5)
    assert unit(rest["rightThumbDistal"]) == pytest.approx(unit(np.array([-1, 0, 1])), abs=1e-5)
    assert_follows(out, [bones[name] for name in vrm_names(body)[: len(BODY_JOINTS)]], squat, max_deg=0.1)
    preset, custom = (extension["expressions"][kind] for kind in ("preset", "custom"))
    weights = {name: played.states[each["node"]]["translation"][0] for name, each in preset.items()}
    assert weights == pytest.approx({"aa": 0.5, "ih": 0, "ou": 0, "ee": 0, "oh": 0, "blinkLeft": 0.8, "blinkRight": 0})
    assert tuple(custom) == EXPRESSIONS
    assert Rotation.from_quat(played.states[extension["lookAt"]["node"]]["rotation"]).apply([0, 0, 1])[0] > 0.4


def test_in_place_keeps_the_height_and_scale_exports_the_character_again(body, squat, tmp_path):
    stick_figure(body, mixamo_names(body)).save(tmp_path / "a.glb")
    (result := tmp_path / "result").mkdir()
    squat.save(result / "motion.npz")
    flags = ["--character", str(tmp_path / "a.glb"), "--in-place", "--export", "vrma,csv"]
    assert not main(["export", str(result), *flags])
    assert not main(["scale", str(result), "--height", "1.9", "--out", str(result), "--overwrite"])
    assert "Armature" in [node["name"] for node in Document.read(result / "motion.glb").nodes]
    for name in ("motion.glb", "person_0.vrma"):
        hips = places(result / name, [0])[:, 0]
        assert abs(hips[:, ::2]).max() < 1e-5
        assert np.ptp(hips[:, 1]) > 0.3
    with pytest.raises(LivemeshError, match="would replace the character"):
        export(squat, result, "glb", character=result / "motion.glb", overwrite=True)


def test_a_file_that_is_no_humanoid_is_refused_before_any_work(body, tmp_path, capsys):
    stick_figure(body, [name.replace("LeftForeArm", "x") for name in mixamo_names(body)]).save(tmp_path / "arm.glb")
    (tmp_path / "text.glb").write_text("not a model")
    (tmp_path / "short.glb").write_bytes((tmp_path / "arm.glb").read_bytes()[:-2])
    looped = stick_figure(body, mixamo_names(body))
    looped.nodes[15]["children"] = [0]
    looped.save(tmp_path / "loop.glb")
    causes = {"arm": "bones for the left lower arm;", "text": "not a GLB", "short": "cut short", "loop": "damaged"}
    for name, cause in (causes | {"absent": "No such file"}).items():
        assert main(["process", "a.mp4", "--out", str(tmp_path / "out"), "--character", str(tmp_path / f"{name}.glb")])
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line
    assert not (tmp_path / "out").exists()


def test_only_files_in_the_characters_own_folder_are_read(body, squat, tmp_path):
    (own := tmp_path / "own").mkdir()
    (outside := tmp_path / "outside.png").write_bytes(b"\x89PNG pixels")
    shutil.copy(outside, own / "my skin.png")
    (own / "link.png").symlink_to(outside)

    def exported(uri):
        contents = stick_figure(body, mixamo_names(body)).json | {"images": [{"uri": uri}]}
        contents["buffers"] = [{"uri": "data:application/octet-stream;base64,AAAAAA==", "byteLength": 4}]
        (own / "a.gltf").write_text(json.dumps(contents))
        return export(replace(squat, rows=squat.rows[:1]), tmp_path / "out", "glb", character=own / "a.gltf")

    for uri in ("../outside.png", "%2e%2e/outside.png", "..\\outside.png", str(outside), outside.as_uri(), "link.png"):
        with pytest.raises(LivemeshError, match="outside its folder"):
            exported(uri)
    assert b"\x89PNG pixels" in exported("my%20skin.png")[0].read_bytes()
