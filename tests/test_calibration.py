import json

import cv2
import numpy as np
import pytest
from pytest import approx

from livemesh.stream import Camera, LivemeshError, load
from livemesh.stream.sources.calibration import read_calibration
from livemesh.trackers.camera.lens import calibrated

K = np.array([[1000.0, 0, 640], [0, 1001, 360], [0, 0, 1]])
DISTORTION = [0.1, -0.2, 0.001, 0.002, 0]
TOML = f"""
[cam_1]
name = "front"
size = [1280.0, 720.0]
matrix = {K.tolist()}
distortions = {DISTORTION[:4]}
fisheye = false

[cam_2]
name = "side"
size = [1280.0, 720.0]
matrix = {(K * [[2], [1], [1]]).tolist()}

[metadata]
error = 0.0
"""
KALIBR = f"""cam0:
  camera_model: pinhole
  intrinsics: [1000.0, 1001.0, 640.0, 360.0]
  distortion_model: radtan
  distortion_coeffs: {DISTORTION[:4]}
  resolution: [1280, 720]
  rostopic: /cam0/image_raw
"""
CALISCOPE = "".join(
    f"[cameras.{n}]\ncam_id = {n}\nrotation_count = 0\nerror = 0.3\nsize = [1280, 720]\n"
    f"matrix = {(K * [[2 - n], [1], [1]]).tolist()}\ndistortions = {DISTORTION}\nfisheye = false\n"
    for n in range(2)
)
FISHEYE = [0.05, -0.02, 0.01, -0.003]
TEXTS = {
    "plain.json": json.dumps({"K": K.tolist(), "distortion": DISTORTION, "width": 1280, "height": 720}),
    "named.json": '{"fx": 1e3, "fy": "1001", "cx": 640, "cy": 360, "D": [[0.1,-0.2,1E-3,2e-3]], "size": [1280, 720]}',
    "ros.yaml": f"image_width: 1280\nimage_height: 720\ncamera_matrix:\n  rows: 3\n  data: {K.ravel().tolist()}\n"
    f"distortion_model: plumb_bob\ndistortion_coefficients:\n  data: {DISTORTION}\n",
    "pose2sim.TOML": TOML,
    "coefs.json": json.dumps({"camera_matrix": K.tolist(), "dist_coefs": [DISTORTION], "image_size": [1280, 720]}),
    "nested.json": json.dumps(
        {
            "board": {"width": 9, "height": 6},
            "image": {"width": 1280, "height": 720},
            "intrinsics": {"fx": 1000, "fy": 1001, "cx": 640, "cy": 360},
            "distortion": dict(zip(("k1", "k2", "p1", "p2", "k3"), DISTORTION, strict=True)),
        }
    ),
    "listed.yaml": f"size: [1280, 720]\ncamera:\n  K: {K.tolist()}\n  distortion:\n    model: radtan\n"
    f"    coefficients: {DISTORTION}\n",
    "kalibr.yaml": KALIBR,
}


def check(camera):
    assert (camera.K.tolist(), camera.size_px) == (K.tolist(), (1280, 720))
    assert camera.distortion == approx(DISTORTION)


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("name", TEXTS)
def test_each_format_is_read(tmp_path, name, windows):
    path = tmp_path / name
    path.write_text(TEXTS[name], "utf-8-sig" if windows else "utf-8", newline="\r\n" if windows else "\n")
    check(read_calibration(path, "front"))


@pytest.mark.parametrize("name", ["opencv.yml", "opencv.json", "opencv.xml"])
def test_what_opencv_writes_is_read(tmp_path, name):
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    values = {"image_width": 1280, "image_height": 720, "camera_matrix": K, "dist_coeffs": np.array([DISTORTION])}
    for key, value in values.items():
        storage.write(key, value)
    storage.release()
    check(read_calibration(tmp_path / name, "any"))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", TOML, "several cameras"),
        ("a.json", "{", "Expecting"),
        ("a.json", json.dumps({"K": K.T.tolist()}), "camera matrix must be"),
        ("a.yaml", KALIBR.replace("radtan", "fov"), "distortion model, fov"),
        ("a.yaml", KALIBR.replace("pinhole", "omni"), "camera model, omni"),
        ("a.yaml", f"K: {K.tolist()}\nD: [0,127, -0,284]", "decimals need a point"),
        ("a.yaml", f"K: {K.tolist()}\nD: [0,127, -0,284, 0,001, 0,002]", "decimals need a point"),
        ("a.yaml", f"K: {K.tolist()}\nk1: 0,127", "with a point"),
        ("a.json", json.dumps({"K": K.tolist(), "D": [0.1, 127, 0, 0]}), "no lens has"),
        ("a.json", json.dumps({"K": K.tolist(), "D": [0.1] * 8}), "rational"),
        ("a.json", json.dumps({"K": K.tolist(), "k1": 0.1, "k4": 0.1}), "`k4` is not understood"),
        ("a.json", json.dumps({"K": K.tolist(), "RadialDistortion": [0.1, 0.1]}), "not understood"),
        ("a.json", json.dumps({"K": K.tolist(), "distortion": {"a": 0.1}}), "not understood"),
        ("a.json", json.dumps({"K": K.tolist(), "size": [360, 640]}), "outside"),
        ("a.yaml", "a: &a {b: *a}", "formats are"),
        ("a.xml", "<html><body>Please log in</body></html>", "Kalibr"),
        ("a.yaml", "focal: 3", "no camera matrix"),
        ("a.yaml", "", "no named values"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(LivemeshError, match=cause):
        read_calibration(tmp_path / name, "clip")


def test_a_calibration_follows_a_resize_but_not_another_shape(tmp_path):
    (tmp_path / "a.json").write_text(TEXTS["plain.json"])
    camera = read_calibration(tmp_path / "a.json", "clip")
    assert calibrated(camera, (640, 360)).K[0].tolist() == [500, 0, 320]
    with pytest.raises(LivemeshError, match="another shape"):
        calibrated(camera, (720, 1280))


@pytest.mark.parametrize("video", ["cam_1", "port_1", "walk-Cam01"])
def test_a_camera_is_chosen_by_its_number(tmp_path, video):
    (tmp_path / "camera_array.toml").write_text(CALISCOPE)
    check(read_calibration(tmp_path / "camera_array.toml", video))
    with pytest.raises(LivemeshError, match=r"cameras\.0, cameras\.1"):
        read_calibration(tmp_path / "camera_array.toml", "take_1")


@pytest.mark.parametrize(
    "text",
    [
        KALIBR.replace("radtan", "equidistant").replace(str(DISTORTION[:4]), str(FISHEYE)),
        f"camera_matrix: {K.tolist()}\ndistortion_coefficients: {FISHEYE}\nfisheye_model: 1",
    ],
)
def test_a_fisheye_projects_as_opencv_s_does(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    camera = read_calibration(tmp_path / "a.yaml", "clip")
    points = np.random.default_rng(0).uniform((-3, -2, 1), (3, 2, 4), (200, 3))
    pixels = cv2.fisheye.projectPoints(points[None], np.zeros(3), np.zeros(3), K, np.array(FISHEYE))[0][0]
    assert camera.project(points) == approx(pixels, abs=0.01)
    assert camera.rays(pixels) == approx(points / points[:, 2:], abs=1e-4)


def test_a_fisheye_is_used_and_stored(run, base, base_motion, tmp_path):
    (tmp_path / "a.json").write_text(
        json.dumps({"fx": 300, "fy": 300, "cx": 200, "cy": 200, "D": FISHEYE, "fisheye": True})
    )
    run(base, intrinsics=tmp_path / "a.json").save(tmp_path / "motion.npz")
    motion = load(tmp_path)
    camera = motion.shots[0].camera
    assert camera.distortion_model == np.load(tmp_path / "motion.npz")["shot_distortion_model"][0] == "fisheye"
    assert camera.project(motion.rows["keypoints3d"]) == approx(motion.rows["keypoints2d"], abs=0.01)
    assert abs(motion.rows["keypoints2d"] - base_motion.rows["keypoints2d"]).mean() < 3


def test_a_lens_turns_with_its_picture():
    camera = Camera(np.array([[1000.0, 0, 600], [0, 1010, 380], [0, 0, 1]]), (1280, 720), np.array(DISTORTION))
    points = np.random.default_rng(0).uniform((-1, -0.5, 2), (1, 0.5, 4), (20, 3))
    x, y = camera.project(points).T
    assert camera.turned(90).project(points[:, [1, 0, 2]] * (-1, 1, 1)) == approx(np.column_stack([720 - y, x]))


def test_a_camera_with_a_name_also_answers_to_its_table_s(tmp_path):
    (tmp_path / "a.toml").write_text(TOML)
    check(read_calibration(tmp_path / "a.toml", "cam_1"))
