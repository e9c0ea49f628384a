import numpy as np
import PIL.Image
import pytest

from livemesh.cli.main import main
from livemesh.exports.overlay import LAYERS, layers
from livemesh.exports.overlay.layers import draw_layers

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
