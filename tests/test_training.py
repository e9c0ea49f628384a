import numpy as np
import PIL.Image
import pytest
from PIL.ExifTags import IFD, Base
from pytest import approx

from livemesh.cli.main import main
from livemesh.engines import catalog
from livemesh.engines.backends.openvino_backend import OpenVinoBackend
from livemesh.engines.open.engine import OpenEngine
from livemesh.engines.open.head import Head
from livemesh.engines.open.lifter import Lifter
from livemesh.engines.store import ModelStore
from livemesh.scene.body import open_body
from livemesh.scene.errors import LivemeshError
from livemesh.training.body.calibrate import calibrate_landmarks
from livemesh.training.data.clips import render
from livemesh.training.data.clips.examples import SHOWN, Examples
from livemesh.training.data.clips.render import Seen
from livemesh.training.data.photographs import labelled_photographs
from livemesh.training.data.poses.proportions import body_of_any_age
from livemesh.training.evaluation.rendered import Trial


@pytest.fixture(scope="module")
def body():
    return body_of_any_age()


def rendered(shared, tmp_path_factory, *flags):
    folder, mocap = tmp_path_factory.mktemp("people"), tmp_path_factory.mktemp("mocap")
    rows = (shared / "mocap/index.tsv").read_text().splitlines()
    (mocap / "index.tsv").write_text("\n".join(row for n, row in enumerate(rows) if n % 50 == 0 or "\tval\t" in row))
    (mocap / "clips").symlink_to(shared / "mocap/clips")
    studio = ["--mocap", mocap, "--backgrounds", shared / "fov/panoramas", "--processes", 2]
    poses = ["--animations", shared / "characters/animations_floor_and_dance.glb"]
    assert main(list(map(str, ["train", "render", *studio, *poses, *flags, "--out", folder]))) == 0
    return folder


@pytest.fixture(scope="module")
def people(shared, models, tmp_path_factory):
    return rendered(shared, tmp_path_factory, "--count", 1600)


@pytest.fixture(scope="module")
def held_out(people):
    return Examples.of(Seen.load(people, "val"))


def miss_m(body, examples):
    points = body.points(body.landmarks, examples.rotations, examples.betas, examples.transl)
    misses = np.linalg.norm(points[..., :2] - points[..., 2:] * examples.rays.xy, axis=2)
    return np.median(misses[examples.is_seen[:, None] & (examples.rays.visibility > 0.5)])


def test_the_network_recognises_rendered_people_and_variations_keep_its_mistakes(body, held_out):
    assert held_out.is_seen.mean() > 0.85
    assert miss_m(body, held_out) < 0.03
    assert miss_m(body, held_out.mirrored()) == approx(miss_m(body, held_out), rel=0.1)
    assert miss_m(body, held_out.varied(np.random.default_rng(0))) == approx(miss_m(body, held_out), rel=0.3)


def test_calibration_finds_a_bias_and_leaves_the_hash(body, held_out):
    shifted = body.landmark_regressor.copy()
    shifted[23] = 0.9 * shifted[23] + 0.1 * shifted[25]  # 4 cm down the thigh.
    hip = body.points(body.point_set(shifted), held_out.rotations, held_out.betas, held_out.transl)[:, 23]
    biased = held_out.take(np.arange(len(hip)))
    biased.rays.xy[:, 23] = hip[:, :2] / hip[:, 2:]
    calibrated = calibrate_landmarks(biased)
    assert calibrated.landmark_regressor[23] @ body.template == approx(shifted[23] @ body.template, abs=0.01)
    assert calibrated.hash == open_body().hash


def test_the_shipped_engine_is_accurate_on_unseen_rendered_people_and_gains_from_time(
    shared, models, tmp_path_factory, monkeypatch
):
    # One clip in eight shows the whole of someone who is not upright, so a steady figure for those takes 400 clips.
    monkeypatch.setattr(render, "_PARTS_PER_HELD_OUT", 1)
    held_out = Examples.of(Seen.load(rendered(shared, tmp_path_factory, "--count", 11_200, "--no-silhouettes"), "val"))
    whole = held_out.rays.inside.all(1) & held_out.is_seen
    upright = (held_out.rotations[:, 0, :, 1] * held_out.up).sum(1) > 0.7
    photograph, live, file = (Trial.of(models.engine, held_out, shown).errors_m for shown in SHOWN)
    assert photograph[whole & upright].mean() < 0.1
    assert np.median(photograph[whole & ~upright]) < 0.1
    assert file[whole].mean() < live[whole].mean() < photograph[whole].mean()


def test_the_lifter_knows_its_error_and_what_rests_on_the_floor(models, held_out):
    trial = Trial.of(models.engine, held_out, "file")
    each = trial.lifted.keypoint_sd_m, trial.errors_m, trial.lifted.contact, held_out.contact
    expected_m, errors_m, chances, contact = (values[held_out.is_seen] for values in each)
    for third in np.array_split(expected_m.argsort(None), 3):
        assert expected_m.flat[third].mean() == approx(errors_m.flat[third].mean(), rel=0.25)
    assert chances[contact > 0.5].mean() > 0.5 > 5 * chances[contact < 0.5].mean()


@pytest.fixture
def loop(monkeypatch):
    pytest.importorskip("lightning_fabric", reason="needs the `train` extra")
    from livemesh.training.jobs import loop

    monkeypatch.setattr(loop, "CHECKPOINTS", 1)
    return loop


def test_the_sequence_model_learns_and_the_product_runs_it_as_it_was_trained(
    people, held_out, loop, tmp_path, monkeypatch
):
    from livemesh.training.jobs import pose_job

    monkeypatch.setattr(pose_job, "CLIPS", (6, 1, 2))
    monkeypatch.setattr(pose_job, "_SHOWN_SHARES", (0, 0, 1))
    monkeypatch.setattr(pose_job, "_MIN_SHAPE_KNOWN", 1)
    job = pose_job.pose_job(people)
    first_mm, later_mm = (loop.train(lambda: job, loop.Run(tmp_path, steps)).error for steps in (2, 25))
    assert later_mm < 0.8 * first_mm
    assert main(["models", "import", str(tmp_path), "--models", str(tmp_path / "store")]) == 0
    engine = OpenEngine(OpenVinoBackend(tmp_path, 1), ModelStore(tmp_path / "store"))
    trial = Trial.of(engine, held_out, "file")
    errors_m = np.linalg.norm(trial.lifted.keypoints - trial.true, axis=2)[held_out.is_seen]
    assert 1e3 * errors_m.mean() == approx(later_mm, rel=0.01)
    assert (
        loop.train(lambda: pose_job.pose_job(people, tmp_path / "lifter.onnx"), loop.Run(tmp_path / "on", 1)).error
        < 0.8 * first_mm
    )


def test_the_shape_network_learns_more_than_the_mean_shape(people, loop, tmp_path, monkeypatch, capsys):
    """These people are too few for it to carry over to others, so it is judged on them, under fresh noise."""
    import torch

    from livemesh.training.jobs import shape_job

    monkeypatch.setattr(shape_job, "BATCH", 128)
    job = shape_job.build_job(people)
    loop.train(lambda: job, loop.Run(tmp_path, 200))
    features, betas = (torch.tensor(array).float() for array in job.batch(0, np.random.default_rng(1)))
    mean_shape = betas.mean(0).expand_as(betas)
    assert job.loss(job.network(features), betas)[1] < 0.6 * job.loss(mean_shape, betas)[1]
    assert main(["models", "import", str(tmp_path), "--models", str(tmp_path / "store")]) == 0
    assert main(["models", "--models", str(tmp_path / "store")]) == 0
    assert "own/build.onnx" in capsys.readouterr().out.partition("Store:")[2]


@pytest.mark.parametrize(("kind", "inputs", "outputs"), [(Lifter, 591, 51), (Head, 577, 142)])
def test_earlier_weights_are_refused_with_the_way_to_train_them_again(kind, inputs, outputs, people, loop, tmp_path):
    import torch

    from livemesh.training.jobs.networks import ResidualMlp, export
    from livemesh.training.jobs.pose_job import pose_job

    (tmp_path / "own").mkdir()
    export(
        ResidualMlp(inputs, outputs, 8, 1), [torch.zeros(2, inputs)], stem := tmp_path / "own" / kind.__name__.lower()
    )
    with pytest.raises(LivemeshError, match=r"earlier version.*train lifter"):
        kind(OpenVinoBackend(tmp_path, 1), ModelStore(tmp_path))
    with pytest.raises(LivemeshError, match="not a network of the kind"):
        pose_job(people, stem.with_suffix(".onnx"))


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
