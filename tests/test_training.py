import numpy as np
import PIL.Image
import pytest
from PIL.ExifTags import IFD, Base
from pytest import approx

from livemesh.cli.main import main
from livemesh.engines import catalog
from livemesh.engines.backends.interface import Graph
from livemesh.engines.backends.openvino_backend import OpenVinoBackend
from livemesh.engines.engine import Evidence
from livemesh.engines.open.lifter import Lifter
from livemesh.engines.open.view import View
from livemesh.engines.store import ModelStore
from livemesh.scene.body import open_body
from livemesh.scene.errors import LivemeshError
from livemesh.training.body.bake import adult_body
from livemesh.training.body.calibrate import calibrate_landmarks
from livemesh.training.data.examples import Examples
from livemesh.training.data.photographs import labelled_photographs
from livemesh.training.data.render import Seen, render_people


@pytest.fixture(scope="module")
def body():
    return adult_body()


@pytest.fixture(scope="module")
def people(shared, models, tmp_path_factory):
    folder, mocap = tmp_path_factory.mktemp("people"), tmp_path_factory.mktemp("mocap")
    rows = (shared / "mocap/index.tsv").read_text().splitlines()
    (mocap / "index.tsv").write_text("\n".join(row for n, row in enumerate(rows) if n % 50 == 0 or "\tval\t" in row))
    (mocap / "clips").symlink_to(shared / "mocap/clips")
    render_people(folder, mocap, shared / "fov/panoramas", 200, models)
    return folder


@pytest.fixture(scope="module")
def held_out(people, body):
    return Examples.of(Seen.load(people, "val"), body)


def miss_m(body, examples):
    points = body.points(body.landmarks, examples.rotations, examples.betas, examples.transl)
    misses = np.linalg.norm(points[..., :2] - points[..., 2:] * examples.rays.xy, axis=2)
    return np.median(misses[examples.rays.visibility > 0.5])


def test_the_network_recognises_rendered_people_and_variations_keep_its_mistakes(body, held_out):
    assert len(held_out.betas) > 180
    assert miss_m(body, held_out) < 0.03
    assert miss_m(body, held_out.mirrored()) == approx(miss_m(body, held_out), rel=0.1)
    assert miss_m(body, held_out.varied(body, np.random.default_rng(0))) == approx(miss_m(body, held_out), rel=0.3)


def test_calibration_finds_a_bias_and_leaves_the_hash(body, held_out):
    shifted = body.landmark_regressor.copy()
    shifted[23] = 0.9 * shifted[23] + 0.1 * shifted[25]  # 4 cm down the thigh.
    hip = body.points(body.point_set(shifted), held_out.rotations, held_out.betas, held_out.transl)[:, 23]
    biased = held_out.take(np.arange(len(hip)))
    biased.rays.xy[:, 23] = hip[:, :2] / hip[:, 2:]
    calibrated = calibrate_landmarks(biased)
    assert calibrated.landmark_regressor[23] @ body.template == approx(shifted[23] @ body.template, abs=0.01)
    assert calibrated.hash == open_body().hash


def test_the_shipped_engine_is_accurate_on_unseen_rendered_people(body, models, held_out):
    evidence = Evidence(held_out.rays, View.of(held_out.rays), np.empty(0), [])
    bodies = models.engine.fit(evidence, *models.engine.guess(evidence)).bodies
    error = open_body().points(open_body().keypoints, *bodies) - body.points(body.keypoints, *held_out[1:4])
    error -= error[:, 11:13].mean(1, keepdims=True)
    whole = held_out.rays.inside.all(1)
    upright = (held_out.rotations[:, 0, :, 1] * held_out.up).sum(1) > 0.7
    assert np.linalg.norm(error[whole & upright], axis=2).mean() < 0.1
    assert np.median(np.linalg.norm(error[whole & ~upright], axis=2)) < 0.1


def test_the_lifter_knows_its_error_and_what_rests_on_the_floor(body, models, held_out):
    evidence = Evidence(held_out.rays, held_out.view(np.random.default_rng(0)), np.empty(0), [])
    fitted = models.engine.fit(evidence, models.engine.guess(evidence)[0], np.pad(held_out.betas, ((0, 0), (0, 1))))
    true = body.points(body.keypoints, *held_out[1:4])
    errors_m = np.linalg.norm(fitted.lifted - true + true[:, 11:13].mean(1, keepdims=True), axis=2)
    for third in np.array_split(fitted.keypoint_sd_m.argsort(None), 3):
        assert fitted.keypoint_sd_m.flat[third].mean() == approx(errors_m.flat[third].mean(), rel=0.25)
    assert fitted.contact[held_out.contact > 0.5].mean() > 0.5 > 5 * fitted.contact[held_out.contact < 0.5].mean()


@pytest.fixture
def loop(monkeypatch):
    pytest.importorskip("lightning_fabric", reason="needs the `train` extra")
    from livemesh.training.jobs import loop

    monkeypatch.setattr(loop, "CHECKPOINTS", 1)
    return loop


@pytest.mark.parametrize(("name", "share"), [("lifter", 0.8), ("head", 0.8), ("build", 1)])
def test_training_learns_and_its_export_can_be_imported(
    people, models, loop, tmp_path, name, share, capsys, monkeypatch
):
    """Build is too hard to see for these few steps; the next test checks that it learns."""
    import torch

    from livemesh.training.jobs import pose_jobs
    from livemesh.training.jobs.shape_job import build_job

    monkeypatch.setattr(pose_jobs, "BATCH", 1024)
    job = build_job(people) if name == "build" else pose_jobs.pose_job(name, people)
    first_mm, later_mm = (loop.train(lambda: job, loop.Run(tmp_path, steps)).error for steps in (2, 25))
    assert later_mm < share * first_mm
    store = ModelStore(tmp_path / "store")
    assert main(["models", "import", str(tmp_path), "--models", str(store.folder)]) == 0
    assert main(["models", "--models", str(store.folder)]) == 0
    assert f"own/{name}.onnx" in capsys.readouterr().out.partition("Store:")[2]
    features, *truth = (array.astype(np.float32) for array in job.held_out)
    (output,) = models.backend.load(Graph(store.weights(getattr(catalog, name.upper())), ("output",)))(features)
    assert job.loss(*map(torch.tensor, (output, *truth)))[1] == approx(later_mm, rel=0.01)


def test_the_shape_network_learns_more_than_the_mean_shape(people, loop, tmp_path, monkeypatch):
    """These people are too few for it to carry over to others, so it is judged on them, under fresh noise."""
    import torch

    from livemesh.training.jobs import shape_job

    monkeypatch.setattr(shape_job, "BATCH", 128)
    job = shape_job.build_job(people)
    loop.train(lambda: job, loop.Run(tmp_path, 200))
    features, betas = (torch.tensor(array).float() for array in job.batch(0, np.random.default_rng(1)))
    mean_shape = betas.mean(0).expand_as(betas)
    assert job.loss(job.network(features), betas)[1] < 0.6 * job.loss(mean_shape, betas)[1]


def test_an_earlier_lifter_is_refused_with_the_way_to_bring_it_up_to_date(people, loop, tmp_path):
    import torch

    from livemesh.training.jobs.networks import ResidualMlp, export
    from livemesh.training.jobs.pose_jobs import pose_job

    features = pose_job("lifter", people).held_out[0]
    earlier = ResidualMlp(features.shape[1], 51)
    for weight in earlier.blocks.parameters():  # The export keeps only one of weights that are equal.
        torch.nn.init.normal_(weight, std=0.05)
    (tmp_path / "own").mkdir()
    export(earlier, [torch.tensor(features[:2])], tmp_path / "own/lifter")
    with pytest.raises(LivemeshError, match=r"earlier version.*--start"):
        Lifter(OpenVinoBackend(tmp_path, 1), ModelStore(tmp_path))
    resumed = pose_job("lifter", people, tmp_path / "own/lifter.onnx").network
    assert torch.allclose(loop.predict(resumed, features)[0][:, :51], loop.predict(earlier, features)[0], atol=0.01)
    with pytest.raises(LivemeshError, match="not a network of the kind"):
        pose_job("lifter", people, catalog.HEAD.path)


@pytest.mark.parametrize(("name", "content"), [("lifter", catalog.HEAD), ("head", None), ("other", catalog.HEAD)])
def test_weights_that_are_not_what_their_name_says_are_refused(tmp_path, name, content, capsys):
    (path := tmp_path / f"{name}.onnx").write_bytes(content.path.read_bytes() if content else b"no network")
    assert main(["models", "import", str(path), "--models", str(tmp_path / "store")]) == 1
    assert path.name in capsys.readouterr().err and not (tmp_path / "store/own").exists()


@pytest.fixture
def photos(tmp_path):
    for name, size, focal_mm, orientation in (
        ("wide", (120, 80), 24, 1),
        ("turned", (120, 90), 36, 6),
        ("cropped", (120, 50), 24, 1),
        ("bare", (80, 80), 0, 1),
    ):
        exif = PIL.Image.Exif()
        exif[Base.Orientation], exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = orientation, focal_mm
        PIL.Image.effect_noise(size, 50).save(tmp_path / f"{name}.jpg", exif=exif)
    (tmp_path / "broken.jpg").write_text("no picture")
    return tmp_path


def test_photographs_are_labelled_and_filtered_as_in_the_paper(photos, capsys):
    kept = {one.path.stem: one for split in labelled_photographs(photos).values() for one in split}
    assert {name: one.vfov_rad for name, one in kept.items()} == approx(
        dict.fromkeys(("wide", "turned"), 2 * np.arctan(0.5))
    )
    assert capsys.readouterr().err.count("Skipped: 1 ") == 3
    views = [kept["turned"].view(256, np.random.default_rng(seed)) for seed in range(20)]
    assert len({image.shape for image, _ in views}) > 2
    assert [len(image) / 2 / np.tan(vfov_rad / 2) for image, vfov_rad in views] == approx([120] * 20)


def test_humanfov_trains_on_photographs(photos, loop, monkeypatch):
    from livemesh.training.jobs import backbones, humanfov_job

    monkeypatch.setattr(backbones.ResNet18, "pretrained", backbones.ResNet18)
    monkeypatch.setattr(humanfov_job, "BATCH", 2)
    assert main(["train", "humanfov", "--photos", str(photos), "--steps", "2", "--out", str(photos / "run")]) == 0
    assert main(["models", "import", str(photos / "run/humanfov.onnx"), "--models", str(photos / "store")]) == 0
    assert ModelStore(photos / "store").weights(catalog.HUMANFOV).parent.name == "own"
