"""The camerahmr engine. Seeded weights show that it runs; a network that answers rightly shows the geometry."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from .machines import machine

from .official import BLOCKS, DENSE_VERTICES, seeded, write_dense_vertices, write_smpl, write_smplx  # isort: skip

from livemesh.engines import catalog
from livemesh.engines.engine import Evidence
from livemesh.engines.models import resolve
from livemesh.engines.official import files
from livemesh.engines.official.camsmplify import CamSmplify
from livemesh.engines.official.engine import CameraHmrEngine, Refiner, bounding_square
from livemesh.engines.official.importer import Importer
from livemesh.engines.open.view import Rays, View
from livemesh.engines.store import ModelStore
from livemesh.engines.vision.landmarker import COLUMNS, DEPTH, PIXEL, VISIBILITY, WORLD, Sighting
from livemesh.scene.body import BodyModel
from livemesh.scene.body_track import Bodies
from livemesh.scene.region import Region
from livemesh.scene.rotations import rotvec_to_matrix
from livemesh.stream import Camera, LivemeshError, Models, Motion, Settings, capture

from .media import write_video

CAMERA = Camera(np.array([[900, 0, 610], [0, 900, 375], [0, 0, 1.0]]), (1280, 720))
BLANK = np.zeros((720, 1280, 3), np.uint8)


@pytest.fixture(scope="module")
def store(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("official")
    store = ModelStore(folder / "store")
    originals = write_smpl(folder / "a.pkl"), write_smplx(folder / "b.npz"), write_dense_vertices(folder / "c.pkl")
    list(Importer(store, blocks=BLOCKS).take(originals))
    for file in (files.CAMERAHMR, files.CAMERAHMR_SMPLX, files.DENSEKP, files.HUMANFOV):
        file.path(store).hardlink_to(seeded(file.path(store).stem, tmp_path_factory).path)
    for download in (catalog.DETECTOR, catalog.LANDMARKER):
        shutil.copy(models.store.path(download), store.folder)
    return store


@pytest.fixture(scope="module")
def smpl(store):
    return BodyModel.load(files.SMPL.path(store))


@pytest.fixture(scope="module")
def short(base_frames, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("short") / "short.mp4", base_frames[:3])


def check_motion(motion, joints):
    assert len(motion.rows) >= 2
    assert motion.rows["pose"].shape[1:] == (joints, 3)
    assert all(np.isfinite(motion.rows[name]).all() for name in ("pose", "transl", "lifted3d", "box"))
    for row in motion.rows:
        vertices = motion.body.vertices(row["pose"], row["betas"], row["transl"])
        assert abs(motion.body.keypoint_regressor @ vertices - row["keypoints3d"]).max() < 1e-3


def test_process_with_refinement(livemesh, store, short, tmp_path):
    flags = "--engine", "camerahmr", "--backend", "torch", "--refine", "--models", store.folder
    result = livemesh("process", short, "--out", tmp_path, *flags)
    assert result.returncode == 0, result.stderr
    check_motion(Motion.load(tmp_path / "motion.npz", files.imported_bodies(store)), 24)
    assert "camerahmr" in json.dumps(json.loads((tmp_path / "summary.json").read_text()))
    assert (tmp_path / "overlay.mp4").exists()


def test_the_variant_with_hands_live(store, short):
    motion = capture(short, Settings(causal=True), Models(store.folder, engine="camerahmr-smplx", backend="torch"))
    check_motion(motion, 52)
    assert abs(motion.rows["pose"][:, 22:]).max() > 0.1


@pytest.fixture
def person(smpl):
    """Someone upright, off to one side, and what the networks should say of them."""
    rng = np.random.default_rng(0)
    pose = rng.normal(0, 0.2, (1, 24, 3))
    pose[0, 0] = np.pi, 0, 0.4
    true = Bodies(rotvec_to_matrix(pose), rng.normal(0, 0.7, (1, 10)), np.array([[1.2, 0.1, 3.5]]))
    vertices, points = smpl.vertices(pose[0], true.betas[0], true.transl[0]), smpl.points(smpl.landmarks, *true)[0]
    landmarks = np.zeros((33, COLUMNS), np.float32)
    landmarks[:, PIXEL], landmarks[:, VISIBILITY] = CAMERA.project(points), 1
    landmarks[:, WORLD] = points - points[23:25].mean(0)
    landmarks[:, DEPTH] = landmarks[:, WORLD][:, 2] * 900 / 3.5
    box = bounding_square(landmarks, CAMERA.size_px)
    (x, y, z), ray = true.transl[0], CAMERA.rays(box[:2])
    weak = np.array([[2 * 900 / (z * box[2]), x - ray[0] * z, y - ray[1] * z]])
    dense = np.column_stack([(CAMERA.project(vertices[DENSE_VERTICES]) - box[:2]) / box[2], np.zeros(138)])
    return SimpleNamespace(true=true, vertices=vertices, landmarks=landmarks, weak=weak, dense=dense[None])


def solved(models, smpl, person, answer, refine=False, betas=None, final=CAMERA):
    refiner = Refiner(lambda crops: [person.dense], CamSmplify(smpl, DENSE_VERTICES)) if refine else None
    engine = CameraHmrEngine(
        "camerahmr", models.backend, models.store, smpl, lambda crops, tokens: answer, None, refiner
    )
    seen = engine.see(BLANK, CAMERA, [Sighting(person.landmarks, 1.0, Region(0, 0, 1), 1.0)])
    rays = Rays.through(final, person.landmarks[None])
    evidence = Evidence(rays, view := View.of(rays), engine.head(view), seen, [final])
    betas = engine.guess_betas(evidence) if betas is None else betas
    return engine.fit(evidence, engine.lifter(evidence.glance, smpl.bone_lengths_m(betas)), betas)


def pixels_off(smpl, bodies, person, camera=CAMERA):
    ours, true = (smpl.points(smpl.keypoints, *one) for one in (bodies, person.true))
    return np.linalg.norm(camera.project(ours) - CAMERA.project(true), axis=-1).mean()


def test_the_networks_body_is_placed_where_it_says(models, smpl, person):
    bodies = solved(models, smpl, person, (*person.true[:2], person.weak))
    assert abs(bodies.transl - person.true.transl).max() < 1e-4


def test_another_shape_or_lens_moves_the_body_and_keeps_its_pixels(models, smpl, person):
    answer, betas = (*person.true[:2], person.weak), person.true.betas + np.eye(10)[0]
    reshaped = solved(models, smpl, person, answer, betas=betas)
    assert pixels_off(smpl, reshaped, person) < pixels_off(smpl, person.true._replace(betas=betas), person) / 2
    longer = Camera(CAMERA.K * [[1.1, 1, 1], [1, 1.1, 1], [1, 1, 1]], CAMERA.size_px)
    farther = solved(models, smpl, person, answer, final=longer)
    assert farther.transl[0, 2] == pytest.approx(1.1 * 3.5, abs=1e-3)
    assert pixels_off(smpl, farther, person, longer) < 2


@pytest.mark.parametrize("refine", [False, True])
def test_unsound_outputs_give_way_to_the_landmarks(refine, models, smpl, person):
    behind = solved(models, smpl, person, (*person.true[:2], -person.weak), refine)
    assert abs(behind.transl - person.true.transl).max() < 0.05
    person.dense[:] = np.nan
    lost = solved(models, smpl, person, (np.nan * person.true.rotations, person.true.betas, person.weak), refine)
    assert pixels_off(smpl, lost, person) < 0.1 * bounding_square(person.landmarks, CAMERA.size_px)[2]


def test_refinement_mends_pose_and_position(models, smpl, person):
    turns = rotvec_to_matrix(np.random.default_rng(1).normal(0, 0.1, (1, 24, 3)))
    answer = person.true.rotations @ turns, person.true.betas + 0.3, person.weak * 1.05 + (0, 0.04, 0)
    plain, refined = (solved(models, smpl, person, answer, refine) for refine in (False, True))
    assert pixels_off(smpl, refined, person) < pixels_off(smpl, plain, person) / 3
    errors_m = [
        abs(smpl.points(smpl.keypoints, *b) - smpl.points(smpl.keypoints, *person.true)) for b in (plain, refined)
    ]
    assert errors_m[1].mean() < errors_m[0].mean()


def test_boxes_are_tight_around_the_outline_and_stop_at_the_pictures_edge(person):
    outline = CAMERA.project(person.vertices)
    *centre, side = bounding_square(person.landmarks, CAMERA.size_px)
    assert side == pytest.approx(np.ptp(outline, axis=0).max(), rel=0.06)
    assert abs(centre - (outline.min(0) + outline.max(0)) / 2).max() < 0.05 * side
    _, cut_y, cut_side = bounding_square(person.landmarks, (1280, 560))
    assert cut_side < side
    assert cut_y + cut_side / 2 == pytest.approx(560)


@pytest.mark.parametrize(("radians", "degrees"), [(np.pi / 3, 60), (-0.1, np.nan), (3.2, np.nan), (np.nan, np.nan)])
def test_the_lens_is_humanfovs_second_output_if_in_range(radians, degrees, models, smpl):
    engine = CameraHmrEngine(
        "camerahmr", models.backend, models.store, smpl, None, lambda pictures: [np.array([[2.0, radians]])]
    )
    assert engine.vfov_deg(BLANK) == pytest.approx(degrees, nan_ok=True)


def test_auto_needs_both_the_files_and_a_gpu(store, tmp_path, monkeypatch):
    machine(monkeypatch, driver=None)
    assert resolve(store) == ("open", "openvino")
    assert resolve(store, refine=True) == ("camerahmr", "openvino")
    for tensorrt, official, without in (None, "torch", "openvino"), ("cu13", "tensorrt", "tensorrt"):
        machine(monkeypatch, tensorrt=tensorrt)
        assert resolve(store) == ("camerahmr", official)
        assert resolve(ModelStore(tmp_path)) == ("open", without)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"engine": "open", "refine": True}, "only with --engine camerahmr"),
        ({"engine": "open", "backend": "torch"}, "no networks for --backend torch"),
        ({"engine": "camerahmr-smplx"}, "bedlam_v1_v2.ckpt: register at https://bedlam2"),
        ({"refine": True}, "densekp.ckpt"),
        ({"engine": "hmr"}, "choose from"),
        ({"backend": "cuda"}, "choose from"),
    ],
)
def test_what_cannot_run_is_never_replaced(choices, message, tmp_path):
    with pytest.raises(LivemeshError, match=message):
        Models(tmp_path, **choices)


def test_missing_files_are_named_with_their_site(livemesh, short, tmp_path):
    result = livemesh("process", short, "--out", tmp_path / "out", "--engine", "camerahmr", "--models", tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    report = livemesh("doctor", "--models", tmp_path).stdout
    for text in ("camerahmr_checkpoint_cleaned.ckpt", "SMPL_NEUTRAL.pkl", "camerahmr.is.tue.mpg.de", "models import"):
        assert text in result.stderr
        assert text in report
    assert "--backend openvino: ready" in report


def test_choosing_without_a_gpu_does_not_import_torch(store):
    code = (
        "import sys; from livemesh.engines.backends import requirements; requirements.first_gpu = lambda: None;"
        "from livemesh.stream import Models; print(Models(sys.argv[1]).engine.name, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, store.folder], text=True) == "open False\n"
