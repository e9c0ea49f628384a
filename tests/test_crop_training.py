"""CameraHMR's loop: render, train, import, fit, train again, and run."""

import shutil
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from pytest import approx

from livemesh.cli.main import main
from livemesh.scene.body_track import Bodies
from livemesh.scene.errors import LivemeshError
from livemesh.scene.rotations import rotvec_to_matrix
from livemesh.stream import Models, capture
from livemesh.training.body.decimation import surviving_vertices
from livemesh.training.body.rig import open_rig
from livemesh.training.data.labels import Labels, in_box
from livemesh.training.evaluation.metrics import mean_distance

torch = pytest.importorskip("torch", reason="needs the `train` extra")
pytest.importorskip("lightning_fabric", reason="needs the `train` extra")

from livemesh.training.jobs import crop_jobs, crop_losses, fitting, loop  # noqa: E402


def command(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def labels_path(shared, tmp_path_factory):
    folder, backgrounds = tmp_path_factory.mktemp("pictures"), tmp_path_factory.mktemp("backgrounds")
    shutil.copy(shared / "fov/panoramas/cabin.jpg", backgrounds)
    arguments = "train", "pictures", "--mocap", shared / "mocap", "--backgrounds", backgrounds, "--out", folder
    assert command(*arguments, "--split", "val", "--count", 8) == 0
    assert command(*arguments) == 1
    return folder / "labels.npz"


def train(name, labels, out, steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "CHECKPOINTS", 1)
        choices = "--backbone", "tiny", "--batch", 8, "--steps", steps
        return command("train", name, "--labels", *labels, "--held-out", labels[0], *choices, "--out", out)


@pytest.fixture(scope="module")
def store(labels_path, models, tmp_path_factory):
    """With networks that have begun to learn those few people by heart."""
    run, store = tmp_path_factory.mktemp("run"), tmp_path_factory.mktemp("store")
    for name in ("camerahmr", "densekp"):
        assert train(name, [labels_path], run, 60) == 0
    for path in models.store.folder.glob("*.tflite"):
        shutil.copy(path, store)
    assert command("models", "import", run, "--models", store) == 0
    return store


@pytest.mark.golden
def test_the_published_losses(shared):
    g = {key: torch.tensor(values) for key, values in np.load(shared / "reference/protocol.golden.npz").items()}
    rotations = torch.tensor(rotvec_to_matrix(g["loss_gt_pose"].numpy().reshape(1, 24, 3)))
    terms = crop_losses.camerahmr_terms(
        (g["loss_pred_joints"], g["pck_pred"], g["eval_pred_vertices"], g["loss_pred_rotmat"], g["loss_pred_betas"]),
        (g["loss_gt_joints"], g["pck_gt"], g["eval_gt_vertices"], rotations, g["loss_gt_betas"]),
    ).numpy()
    assert terms == approx(g["loss_terms"].numpy(), rel=1e-5)
    assert terms @ crop_losses.WEIGHTS == approx(g["loss_total"].item(), rel=1e-5)
    assert crop_losses.densekp_loss(g["densekp_pred"], g["densekp_gt"]) == approx(g["densekp_loss"].item(), rel=1e-5)


def test_the_true_body_costs_nothing(labels_path):
    """So the labels, the torch body, the box token and the projection all agree."""
    rig, labels, transl = open_rig(), Labels.read(labels_path), np.load(labels_path)["trans_cam"]
    job = crop_jobs.camerahmr_job(rig, labels, labels, crop_jobs.Choices("tiny", 2))
    tokens, joints, rotations, betas = (torch.tensor(part).float() for part in job.held_out[2:])
    weak = torch.tensor(np.column_stack([2 / transl[:, 2] / tokens[:, 2].numpy(), transl[:, :2]])).float()
    weak[:, 1:] -= tokens[:, :2] * torch.tensor(transl[:, 2:])
    assert job.loss(rotations, betas, weak, tokens, joints, rotations, betas)[0] < 1e-3
    assert job.loss(rotations, betas, 1.1 * weak, tokens, joints, rotations, betas)[0] > 0.1


def test_decimation_keeps_the_curved_parts():
    x, y = (part.ravel() for part in np.mgrid[:40, :40] / 39)
    corner = (40 * np.arange(39)[:, None] + np.arange(39)).reshape(-1, 1)
    faces = np.concatenate([corner + np.array([0, 40, 41]), corner + np.array([0, 41, 1])])
    ripples = np.where(x > 0.5, 0.05 * np.sin(20 * x) * np.sin(20 * y), 0)
    kept = surviving_vertices(np.column_stack([x, y, ripples]), faces, 60)
    assert len(kept) == 60 and (x[kept] > 0.45).mean() > 0.8
    assert len(set(open_rig().dense_vertices)) == 138


def test_fitting_moves_a_wrong_guess_towards_the_truth(labels_path):
    rig, labels, rng = open_rig(), Labels.read(labels_path), np.random.default_rng(0)
    true = Bodies(labels.rotations(rig), labels.betas.astype(float), np.load(labels_path)["trans_cam"].astype(float))
    guess = true._replace(rotations=true.rotations @ rotvec_to_matrix(rng.normal(0, 0.12, (len(labels), 22, 3))))
    joints_px = labels.joints_px.copy()
    joints_px[0, 7:, 2] = 0.5

    def predictor(*_, dense):
        return Bodies(*map(np.copy, guess)), labels.K, None, in_box(labels.dense_px, labels.box_px)

    fits = fitting.fit_people(replace(labels, joints_px=joints_px), rig, predictor)
    before, after, truth = (rig.body.points(rig.dense, *bodies)[1:] for bodies in (guess, fits.bodies, true))
    errors = [
        mean_distance(each - each.mean(1, keepdims=True), truth - truth.mean(1, keepdims=True))
        for each in (before, after)
    ]
    assert errors[1].mean() < 0.85 * errors[0].mean()
    assert np.isinf(fits.energy[0]) and np.median(fits.energy[1:]) < 30


def test_trained_networks_beat_the_mean_pose_on_their_own_pictures(labels_path, store, capsys):
    capsys.readouterr()
    assert command("evaluate", labels_path, "--baseline", labels_path, "--models", store) == 0
    columns, networks, mean = (line.split() for line in capsys.readouterr().out.splitlines())
    assert columns == ["pa-mpjpe", "mpjpe", "pve", "pck@0.05", "pck@0.1", "dense"]
    assert float(networks[2]) < float(mean[3]) and float(networks[-1]) < float(mean[-1])


def test_fits_become_labels_to_train_on(labels_path, store, tmp_path, capsys):
    out = tmp_path / "fits.npz"
    arguments = "fit", labels_path.parent, "--people", labels_path, "--out", out, "--models", store
    assert command(*arguments, "--threshold", 0.001) == 1
    assert "quartiles" in capsys.readouterr().err and not out.exists()
    assert command(*arguments, "--threshold", "inf") == 0
    energy = np.load(out)["energy"]
    assert command(*arguments, "--threshold", np.median(energy)) == 1
    assert command(*arguments, "--threshold", np.median(energy), "--overwrite") == 0
    assert len(Labels.read(out)) == len(energy) // 2
    assert train("camerahmr", [out, labels_path], tmp_path, 1) == 0


def test_own_networks_fit_and_track_real_pictures(store, base_frames, tmp_path, capsys):
    exif = PIL.Image.Exif()
    exif[0x112] = 6
    PIL.Image.fromarray(np.rot90(base_frames[0])).save(tmp_path / "sideways.jpg", exif=exif)
    (tmp_path / "broken.jpg").write_text("no picture")
    assert command("fit", tmp_path, "--out", tmp_path / "fits.npz", "--threshold", "inf", "--models", store) == 0
    assert "broken.jpg" in capsys.readouterr().err
    fits = Labels.read(tmp_path / "fits.npz")
    assert len(fits) == 1 and mean_distance(fits.image(0) / 1, base_frames[0]).mean() < 10

    motion = capture(tmp_path / "sideways.jpg", models=Models(store, engine="camerahmr", refine=True))
    assert "Using your own" in capsys.readouterr().err
    assert len(motion.rows) == 1 and np.isfinite(motion.rows["keypoints3d"]).all()


def test_label_files_run_nothing_and_bad_ones_are_refused(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    fields = {"center": np.ones((2, 2)), "scale": np.array([[1, 2], [3, 1]]), "part": np.ones((2, 25, 2))}
    names = np.array(["a.jpg", np.str_("é.jpg")], object)
    np.savez(path := tmp_path / "labels.npz", imgname=names, **fields)
    labels = Labels.read(path)
    assert labels.picture[1] == str(tmp_path / "é.jpg") and labels.box_px[:, 2].tolist() == [400, 600]
    assert labels.joints_px[0, :, 2].tolist() == [1] * 25 + [0] * 19
    with pytest.raises(LivemeshError, match="for the body smpl"):
        labels.require(open_rig())
    for bad in ({"imgname": np.array([Trap(), Trap()])}, {}, {"imgname": names[:1]}):
        np.savez(path, **bad, **fields)
        with pytest.raises(LivemeshError, match="not a label file"):
            Labels.read(path)
    assert not (tmp_path / "sprung").exists()
