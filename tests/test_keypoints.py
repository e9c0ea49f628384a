import json

import numpy as np
import pytest
from pytest import approx

from livemesh.cli.main import main
from livemesh.engines.vision.hub_pose import outvoted
from livemesh.engines.vision.landmarker import DEPTH, PIXEL, Sighting
from livemesh.scene.region import Region
from livemesh.scene.skeleton import KEYPOINT_LANDMARKS, KEYPOINTS, LANDMARKS, as_landmarks, indices, mirror_order
from livemesh.stream import LivemeshError, Settings, lift, load
from livemesh.stream.observe import tracking
from livemesh.stream.sources.keypoints import Keypoints
from livemesh.training.evaluation.metrics import aligned_distance

SIZE_PX = 400, 400
BODY_25 = (
    *("nose", "neck", *(f"{side}_{part}" for side in ("right", "left") for part in ("shoulder", "elbow", "wrist"))),
    *("mid_hip", *(f"{side}_{part}" for side in ("right", "left") for part in ("hip", "knee", "ankle"))),
    *("right_eye", "left_eye", "right_ear", "left_ear", *["foot"] * 6),
)
OPENPOSE_18 = [name for name in BODY_25[:19] if name != "mid_hip"]


@pytest.fixture(scope="module")
def keypoints(base_motion):
    """(30, 1, 17, 3) of the person in the `base` video."""
    return np.pad(base_motion.rows["keypoints2d"][:, None], ((0, 0), (0, 0), (0, 0), (0, 1)), constant_values=0.9)


def about_hips(keypoints3d):
    return (keypoints3d - keypoints3d[:, 11:13].mean(1, keepdims=True))[:, 5:]


def write_openpose(folder, keypoints, layout=BODY_25):
    folder.mkdir()
    for n, people in enumerate(keypoints.tolist()):
        by_name = [dict(zip(KEYPOINTS, person, strict=True)) for person in people]
        flat = [[value for name in layout for value in person.get(name, (1, 2, 1))] for person in by_name]
        content = {"version": 1.3, "people": [{"pose_keypoints_2d": values} for values in flat]}
        (folder / f"take2_{n:012}_keypoints.json").write_text(json.dumps(content))
    return folder


def write_coco(path, keypoints, name=lambda n: n):
    results = [
        {"image_id": name(n), "category_id": 1, "keypoints": person.ravel().tolist(), "score": 1}
        for n, people in enumerate(keypoints)
        for person in people
    ]
    path.write_text(json.dumps(results))
    return path


def test_a_real_detectors_dance_is_lifted(shared, models):
    dance = np.load(shared / "hard/dances/gJS_sBM_cAll_d03_mJS2_ch07.npz")
    size_px = tuple(np.reshape(dance["size_px"], (-1, 2))[0])
    fov_deg = np.degrees(2 * np.arctan(size_px[1] / 2 / dance["K"][0, 1, 1]))
    motion = lift(dance["keypoints2d"][0, :120, None], size_px, float(dance["fps"]), Settings(fov_deg=fov_deg), models)
    found, true = about_hips(motion.rows["keypoints3d"]), about_hips(dance["joints3d"][0, :120])
    assert aligned_distance(found, true).mean() < 0.6 * aligned_distance(found * (1, 1, 0), true).mean()


@pytest.mark.parametrize("causal", [False, True])
def test_people_keep_their_ids_in_any_order_and_with_gaps(keypoints, models, causal):
    rng = np.random.default_rng(0)
    pair = np.concatenate([keypoints, np.add(keypoints, (500, 0, 0)), 0 * keypoints], 1)
    pair[rng.random(pair.shape[:3]) < 0.1] = np.nan
    shuffled = np.array([rng.permutation(people) for people in pair])
    rows = lift(shuffled, (900, 400), 30, Settings(causal=causal), models).rows
    is_right = rows["keypoints2d"][:, :, 0].mean(1) > 450
    assert len(rows) == 60 and len(set(zip(rows["track_id"], is_right, strict=True))) == 2
    assert np.linalg.norm(rows["keypoints2d"][~is_right] - keypoints[:, 0, :, :2], axis=2).mean() < 8


def test_keypoints_turn_and_flip_with_their_picture(keypoints, models):
    transposed = keypoints[:, :, mirror_order(KEYPOINTS)][..., [1, 0, 2]]
    rows = lift(transposed, (500, 400), 30, Settings(rotate=90, mirror=True), models).rows
    assert np.linalg.norm(rows["keypoints2d"] - keypoints[:, 0, :, :2], axis=2).mean() < 6


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda found: (found[:, 0], SIZE_PX, 30), "shape"),
        (lambda found: ("text", SIZE_PX, 30), "numbers"),
        (lambda found: (found / (400, 400, 1), SIZE_PX, 30), "in pixels"),
        (lambda found: (found * (4, 4, 1), SIZE_PX, 30), "outside a picture of 400 x 400"),
        (lambda found: (found, 400, 30), "width and a height"),
        (lambda found: (found, SIZE_PX, 0), "fps"),
    ],
)
def test_lift_names_what_is_wrong(keypoints, models, change, complaint):
    with pytest.raises(LivemeshError, match=complaint):
        lift(*change(keypoints), models=models)


def test_every_format_reads_the_same(keypoints, tmp_path):
    halpe = np.concatenate([keypoints, keypoints[:, :, :9]], 2)
    for path in (
        write_openpose(tmp_path / "25", keypoints),
        write_openpose(tmp_path / "18", keypoints, OPENPOSE_18),
        write_coco(tmp_path / "coco.json", keypoints),
        write_coco(tmp_path / "halpe.json", halpe, lambda n: f"cam2_{n + 1:04}.jp2"),
    ):
        people = Keypoints.read(path).from_zero(30).people
        assert np.array([people[n] for n in range(30)]) == approx(keypoints)


def test_process_takes_keypoints_and_sees_when_they_change(keypoints, base, base_motion, tmp_path):
    path = write_coco(tmp_path / "found.json", keypoints)
    command = ["process", str(base), "--keypoints", str(path), "--out", str(tmp_path / "out"), "--no-overlay"]
    assert main(command) == 0
    rows = load(tmp_path / "out").rows
    assert aligned_distance(*(about_hips(each["keypoints3d"]) for each in (rows, base_motion.rows))).mean() < 0.06
    write_coco(path, np.add(keypoints, (20, 0, 0)))
    assert main([*command, "--overwrite"]) == 0
    assert (load(tmp_path / "out").rows["keypoints2d"] - rows["keypoints2d"]).mean((0, 1)) == approx((20, 0), abs=2)


@pytest.mark.parametrize(
    ("write", "complaint"),
    [
        (lambda path, found: None, "no file or folder"),
        (lambda path, found: path.mkdir(), "no .json files"),
        (lambda path, found: path.write_text("[{"), "not JSON"),
        (lambda path, found: path.write_text('{"images": []}'), "neither OpenPose's"),
        (lambda path, found: write_coco(path, found[:, :, :15]), "45 numbers"),
        (lambda path, found: write_coco(path, found, lambda n: 3 * n), "ends at frame 87"),
        (lambda path, found: write_coco(path, found, lambda n: f"{'ab'[n % 2]}{n // 2}.jpg"), "two frames numbered 0"),
        (lambda path, found: write_openpose(path, found[:10]), "ends at frame 9"),
    ],
)
def test_bad_or_mismatched_files_get_one_line(keypoints, base, tmp_path, capsys, write, complaint):
    write(tmp_path / "found", keypoints)
    assert main(["process", str(base), "--keypoints", str(tmp_path / "found"), "--out", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line and not (tmp_path / "out/motion.npz").exists()


def test_sure_keypoints_outvote_the_landmarks_and_mend_a_flip():
    true = np.random.default_rng(0).uniform(0, 300, (33, 10))
    wrong = true.copy()
    hand = indices(LANDMARKS, "left_wrist", "left_index", "left_pinky", "left_thumb")
    wrong[hand, PIXEL] += 40
    wrong[:, DEPTH] *= -1
    sighting = Sighting(wrong[mirror_order(LANDMARKS)], 1, Region(0, 0, 1), 1)
    sure, unsure = (np.column_stack([true[KEYPOINT_LANDMARKS, PIXEL], np.full(17, score)]) for score in (0.9, 0.1))
    mended = outvoted(sighting, sure).landmarks
    assert mended[11:, [0, 1, DEPTH]] == approx(true[11:, [0, 1, DEPTH]])
    assert mended[KEYPOINT_LANDMARKS, PIXEL] == approx(as_landmarks(sure[:, :2], np.ones(17, bool)))
    assert outvoted(sighting, unsure).landmarks == approx(sighting.landmarks)


def test_a_pose_models_keypoints_reach_the_result(keypoints, base_frames, run, monkeypatch):
    raised = keypoints[0].copy()
    wrist = KEYPOINTS.index("right_wrist")
    raised[0, wrist, 1] -= 25
    monkeypatch.setattr(tracking, "hub_pose_model", lambda name: lambda image, people: raised)
    (found,) = run(base_frames[0], pose_model="true").rows["keypoints2d"]
    assert found[wrist] == approx(raised[0, wrist, :2], abs=8)


def test_a_vitpose_folder_loads_and_runs(base_frames, run, tmp_path):
    transformers = pytest.importorskip("transformers", reason="needs the `detector` extra")
    transformers.set_seed(0)
    backbone = transformers.VitPoseBackboneConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    network = transformers.VitPoseForPoseEstimation(transformers.VitPoseConfig(backbone_config=backbone, num_labels=17))
    network.save_pretrained(tmp_path)
    transformers.VitPoseImageProcessor().save_pretrained(tmp_path)
    (person,) = run(base_frames[0], pose_model=str(tmp_path)).rows
    assert np.isfinite(person["keypoints3d"]).all()
    (tmp_path / "other").mkdir()
    transformers.ViTConfig().save_pretrained(tmp_path / "other")
    with pytest.raises(LivemeshError, match="not a ViTPose model"):
        run(base_frames[0], pose_model=str(tmp_path / "other"))


def test_a_detectors_face_is_moved_to_where_the_landmark_network_has_it(body):
    keypoints, landmarks = (points @ body.template for points in (body.keypoint_regressor, body.landmark_regressor))
    for axes in ([0, 1], [2, 1]):
        moved = as_landmarks(keypoints[:, axes], np.ones(17, bool))
        assert np.ptp(moved[:5], 0) == approx(np.ptp(landmarks[KEYPOINT_LANDMARKS[:5]][:, axes], 0), abs=0.01)
        assert (moved[5:] == keypoints[5:, axes]).all()


def test_a_files_mirror_image_gives_the_mirrored_pose(keypoints, models):
    mirrored = keypoints[:, :, mirror_order(KEYPOINTS)] * (-1, 1, 1) + (399, 0, 0)
    one, other = (lift(each, (400, 400), 30, Settings(), models).rows["lifted3d"] for each in (keypoints, mirrored))
    assert about_hips(other[:, mirror_order(KEYPOINTS)] * (-1, 1, 1)) == approx(about_hips(one), abs=0.015)
