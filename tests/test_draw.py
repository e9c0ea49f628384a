from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest

from livemesh.cli.main import main
from livemesh.exports.overlay import LAYERS, layers
from livemesh.exports.overlay.layers import draw_layers
from livemesh.exports.overlay.video import write_overlay
from livemesh.scene.camera import Camera
from livemesh.stream.sources.colour import hdr
from livemesh.stream.sources.files import open_source
from livemesh.stream.threads import Stopwatch

from .media import read_frames, write_video
from .movers import bent, grounded
from .staged import staged
from .test_cli import assert_refused


def drawn(motion, *names):
    draw_layers(image := np.zeros((360, 640, 3), np.uint8), next(iter(motion)), names)
    return image


def posed(body, lift_m=0.0, **angles_deg):
    return grounded(body, np.zeros(1), bent(body, 1, **angles_deg), lift_m, ahead_m=1.5)


def test_the_skeleton_lies_on_the_keypoints(body):
    motion = posed(body, elbow=40)
    x, y = motion.rows["keypoints2d"][0, 5:].round().astype(int).T
    assert (drawn(motion, "skeleton")[y, x] == 255).all()


def test_angles_are_written_where_they_can_be_trusted(body, monkeypatch):
    written = []
    monkeypatch.setattr(layers.cv2, "putText", lambda _, text, *__: written.append(text))
    motion = posed(body, left_knee=70, right_knee=30, elbow=90)
    motion.rows["visibility"][:, 10] = 0
    drawn(motion, "angles")
    assert written[:3] == ["L 70", "R 30", "L 90"]
    assert "R 90" not in written


def test_the_side_view_shows_a_kick_at_the_camera_and_a_jump_at_their_size(body):
    def extent_m(motion):
        view = drawn(motion, "side")[:144, -144:]
        rows, columns = np.nonzero(view[..., 2] > 100)
        return np.array([columns.min(), rows.min()]) * layers.SIDE_SPAN_M / 144

    standing = extent_m(posed(body))
    assert extent_m(posed(body, left_hip=90))[0] < standing[0] - 0.6
    assert standing[1] - extent_m(posed(body, 0.4))[1] == pytest.approx(0.4, abs=0.04)


def test_an_empty_frame_stays_as_it_is(body):
    assert not drawn(staged(body, np.zeros(1), {}), *LAYERS).any()


def test_the_flag_chooses_what_the_overlay_shows(base_frames, tmp_path):
    PIL.Image.fromarray(base_frames[0]).save(photo := tmp_path / "photo.png")
    main(["process", str(photo), "--out", str(tmp_path / "out"), "--draw", "side"])
    changed = abs(np.array(PIL.Image.open(tmp_path / "out/overlay.jpg"), int) - base_frames[0]).max(2) > 25
    assert changed[:160, -160:].mean() > 0.5
    assert changed[170:].mean() < 0.001


def test_an_unknown_layer_is_refused(livemesh, tmp_path):
    refusal = livemesh("process", "clip.mp4", "--out", tmp_path, "--draw", "mesh,bones")
    assert_refused(refusal, "cannot draw 'bones'; choose from mesh, skeleton, angles, side")


def tagged(matrix, transfer=2, turn_deg=0):
    def tag(stream):
        stream.codec_context.colorspace, stream.codec_context.color_trc = matrix, transfer
        stream.set_display_rotation(turn_deg)

    return tag


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "tag", "rotate_deg", "mirror"),
    [
        ("libx264", "yuv420p", None, 0, False),
        ("libx264", "yuv420p", tagged(1, turn_deg=90), 0, True),
        ("libx264", "yuv444p", tagged(9), 270, True),
        ("libx264", "yuv420p10le", tagged(9, hdr.HLG), 180, False),
        ("libx264", "yuv420p10le", tagged(9, hdr.PQ), 0, False),
        ("mjpeg", "yuvj422p", None, 90, False),
        ("png", "rgb24", None, 0, False),
    ],
)
def test_drawing_on_a_video_s_planes_gives_what_drawing_in_rgb_would(
    body, tmp_path, codec, pix_fmt, tag, rotate_deg, mirror
):
    colours = cv2.resize(np.random.default_rng(0).integers(30, 200, (3, 4, 3), np.uint8), (320, 240))
    video = write_video(tmp_path / "a.mov", [colours] * 2, codec=codec, pix_fmt=pix_fmt, prepare=tag)
    expected = next(open_source(video).frames()).oriented(rotate_deg, mirror).image
    motion = staged(body, np.arange(2) / 30, {0: ([0, 1], np.zeros((2, 52, 3)), np.array([0, 0.9, -3]))})
    shot = replace(motion.shots[0], camera=Camera.from_vfov(50, expected.shape[1::-1]))
    cameras = replace(motion.cameras, shots=[shot])
    motion = replace(motion, cameras=cameras, rotated_deg=rotate_deg, mirrored=mirror)
    bare = expected.copy()
    draw_layers(expected, next(iter(motion)), ["mesh"])
    is_bare = (bare == expected).all(2)
    write_overlay(open_source(video), motion, tmp_path / "overlay.mp4", Stopwatch())
    misses = abs(read_frames(tmp_path / "overlay.mp4")[0].astype(int) - expected)
    assert misses[is_bare].mean() < 3
    assert misses[~is_bare].mean() < 8


def test_a_large_video_s_overlay_is_scaled_down(body, tmp_path):
    video = write_video(tmp_path / "a.mp4", [np.zeros((1440, 2560, 3), np.uint8)] * 2)
    motion = staged(body, np.arange(2) / 30, {0: ([0, 1], np.zeros((2, 52, 3)), np.array([0.5, 0.9, -3]))})
    shot = replace(motion.shots[0], camera=motion.shots[0].camera.resized((2560, 1440)))
    large = replace(motion, cameras=replace(motion.cameras, shots=[shot]))
    write_overlay(open_source(video), large, tmp_path / "overlay.mp4", Stopwatch())
    (shown,) = read_frames(tmp_path / "overlay.mp4", 0, 1)
    rows, columns = np.nonzero(shown.max(2) > 40)
    assert shown.shape == (1080, 1920, 3)
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx(3 * motion.rows["box"][0], abs=12)
