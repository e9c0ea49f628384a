from dataclasses import replace

import numpy as np
import pytest

from livemesh.exports import export
from livemesh.exports.overlay.paint import figure_vertices
from livemesh.scene.face.expressions import EXPRESSIONS, gaze, pair
from livemesh.scene.face.shapes import face_shapes
from livemesh.scene.mannequin import mannequin_of
from livemesh.trackers.body.expressions import Expressions
from livemesh.training.face.portraits import R_CAMERA_FACING, PortraitStudio
from livemesh.training.face.regress import fit_regressor, observe_faces

from .gltf_files import Played, validator_complaints
from .media import read_frames, write_video
from .staged import dancers, to_world
from .test_exports import like_smpl

BLINKS = pair("eyeBlink")
JAW = EXPRESSIONS.index("jawOpen")


def expression_of(**weights):
    return np.array([weights.get(name, 0.0) for name in EXPRESSIONS])


@pytest.fixture(scope="module")
def studio(body):
    return PortraitStudio(body, face_shapes(body))


@pytest.mark.parametrize("causal", [False, True])
def test_a_real_head_alone_is_a_person_who_blinks_and_winks_with_the_right_eye(shared, run, tmp_path, causal):
    clip = shared / "wild/face_wink"
    openness = np.load(clip / "reference.npz")["openness"][:60]
    motion = run(write_video(tmp_path / "a.mp4", read_frames(clip / "video.mp4", 0, 60)), face=True, causal=causal)
    rows = motion.rows
    assert not any(shot.camera_moves for shot in motion.shots)
    assert rows["frame"].tolist() == list(range(60))
    assert rows["face_confidence"].min() > 0.9
    assert np.ptp(rows["keypoints2d"][:, 3:5, 0], axis=1).min() > 230  # The ears are about 280 pixels apart.
    blinks = rows["expression"][:, BLINKS]
    assert all(np.corrcoef(blinks[:, side], openness[:, side])[0, 1] < -0.85 for side in (0, 1))
    left, right = blinks[(openness[:, 0] - openness[:, 1]).argmax()]
    assert left < 0.3 < 0.7 < right


def test_a_rendered_face_gives_back_its_weights(studio, run, tmp_path):
    shown = [
        expression_of(),
        expression_of(eyeBlinkLeft=1, jawOpen=0.5),
        expression_of(mouthSmileLeft=0.8, mouthSmileRight=0.8),
        expression_of(eyeLookOutLeft=0.8, eyeLookInRight=0.8),
    ]
    sitter = studio.sitter(np.random.default_rng(0))
    pictures = [studio.picture(sitter, one, R_CAMERA_FACING, np.random.default_rng(0)) for one in shown]
    order = np.repeat([0, 0, 0, 1, 0, 2, 0, 3, 0], 4)
    found = run(write_video(tmp_path / "a.mp4", [pictures[n] for n in order]), face=True).rows["expression"]
    errors = abs(found - np.array(shown)[order])
    assert all(errors[:, shape].mean() < 0.1 for shape in (BLINKS, JAW, pair("mouthSmile")))
    assert found[order == 1, JAW].min() > 0.3 > found[order != 1, JAW].max()
    assert found[order == 1, BLINKS[0]].mean() > 0.6
    assert found[order == 2][:, pair("mouthSmile")].mean() > 0.4
    assert gaze(found[order == 3])[:, 0].mean() > 0.3


@pytest.mark.parametrize("offline", [True, False])
def test_narrow_eyes_are_no_blink_and_a_blink_stays_sharp_while_noise_goes(offline):
    times_s = np.arange(300) / 30
    readings = np.random.default_rng(0).normal(0, 0.03, (300, 52)) + expression_of(eyeBlinkLeft=0.45)
    readings[200:202, BLINKS] = 1
    readings[220:, JAW] += 0.5
    seen = times_s < 9
    own = Expressions(smoothing=1)
    found = own.offline(readings, seen, times_s) if offline else np.array([*map(own.step, readings, seen, times_s)])
    assert found[199:203, BLINKS[0]] == pytest.approx([0, 1, 1, 0], abs=0.1)
    assert found[100:199, BLINKS[0]].mean() < 0.02
    assert np.diff(found[225:265, JAW]).std() < 0.7 * np.diff(readings[225:265, JAW]).std()
    assert found[-1, JAW] < 0.01 < 0.4 < found[260, JAW]


def test_the_mannequins_face_moves_and_the_glb_has_it_as_morph_targets(body, tmp_path):
    motion = dancers(body, np.arange(40) / 30)
    motion.rows["expression"][motion.rows["frame"] == 10] = expression_of(jawOpen=1, eyeBlinkLeft=1)
    (path,) = export(motion, tmp_path, "glb")
    assert validator_complaints(path) == [[]]
    played = Played(path, 10 / 30)
    assert tuple(played.file.meshes[0].extras["targetNames"]) == EXPRESSIONS
    for n, person in enumerate(list(motion)[10].people):
        vertices = figure_vertices(person)
        assert abs(played.vertices(n) - to_world(vertices)).max() < 1e-4
        assert 0.02 < abs(vertices - figure_vertices(replace(person, expression=np.zeros(52)))).max() < 0.06


def test_left_is_the_persons_left_and_other_bodies_have_no_face(body):
    mannequin = mannequin_of(body)
    lids = mannequin.face.vertices[mannequin.face.offsets_m[BLINKS[0], :, 1] < -0.003]
    assert mannequin.model.template[lids, 0].min() > 0.01
    other = like_smpl(body, "smpl", 24)
    assert mannequin_of(replace(other, faces=other.faces[::-1].copy())).face is None


def test_a_regressor_can_be_fitted_to_rendered_faces(studio, models, body):
    seen = observe_faces(studio, models.face_landmarker, 36)
    regressor = fit_regressor(seen, body, face_shapes(body))
    turns, readings = map(np.array, zip(*map(regressor, seen.points_px, seen.eyes_px), strict=True))
    assert np.corrcoef(readings[:, JAW], seen.expression[:, JAW])[0, 1] > 0.7
    assert abs(turns - seen.R_camera_head).mean() < 0.05
