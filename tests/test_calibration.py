import json

import cv2
import numpy as np
import pytest
from pytest import approx

from livemesh.stream import LivemeshError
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
TEXTS = {
    "plain.json": json.dumps({"K": K.tolist(), "distortion": DISTORTION, "width": 1280, "height": 720}),
    "named.json": '{"fx": 1e3, "fy": "1001", "cx": 640, "cy": 360, "D": [[0.1,-0.2,1E-3,2e-3]], "size": [1280, 720]}',
    "ros.yaml": f"image_width: 1280\nimage_height: 720\ncamera_matrix:\n  rows: 3\n  data: {K.ravel().tolist()}\n"
    f"distortion_model: plumb_bob\ndistortion_coefficients:\n  data: {DISTORTION}\n",
    "pose2sim.TOML": TOML,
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


@pytest.mark.parametrize("name", ["opencv.yml", "opencv.json"])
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
        ("a.json", json.dumps({"K": K.tolist(), "fisheye": True}), "fisheye"),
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
