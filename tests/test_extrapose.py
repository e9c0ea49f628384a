import os
import re

import numpy as np
import pytest
from pytest import approx

from livemesh.cli.main import main
from livemesh.scene.arrays import unit
from livemesh.scene.errors import LivemeshError
from livemesh.training.data import skeletons

torch = pytest.importorskip("torch", reason="needs the `train` extra")
h5py = pytest.importorskip("h5py", reason="needs the `train` extra")
pytest.importorskip("lightning_fabric", reason="needs the `train` extra")

from livemesh.engines.official.seeded import seeded_tensor  # noqa: E402
from livemesh.training.jobs import extrapose, loop  # noqa: E402

TINY = extrapose.Size(32, 0.1, 64, 3e-2)


@pytest.fixture(scope="module")
def golden(shared):
    return dict(np.load(shared / "reference/extrapose.golden.npz"))


@pytest.fixture(scope="module")
def h36m(golden, tmp_path_factory):
    """The golden poses as one sequence of S1 and of S9, with one camera; only S9 has detections."""
    folder = tmp_path_factory.mktemp("h36m")
    with h5py.File(folder / "cameras.h5", "w") as cameras:
        for subject in (1, 9):
            view = cameras.create_group(f"subject{subject}/camera1")
            view["R"], view["Name"] = golden["cam_R"].T, np.array([[ord(digit)] for digit in "54138969"], np.uint16)
            for key in "Tfckp":
                view[key] = golden[f"cam_{key}"][:, None]
            (poses := folder / f"S{subject}/MyPoses/3D_positions").mkdir(parents=True)
            with h5py.File(poses / "SittingDown 1.h5", "w") as file:
                file["3D_positions"] = golden["world32"].reshape(-1, 96).T
    (folder / "S9/StackedHourglass").mkdir()
    with h5py.File(folder / "S9/StackedHourglass/SittingDown_1.54138969.h5", "w") as file:
        file["poses"] = np.broadcast_to(np.arange(16.0)[:, None], (8, 16, 2))
    return folder


@pytest.fixture(scope="module")
def poses(shared):
    return skeletons.from_mocap(shared / "mocap", "val", 1000)


@pytest.mark.golden
def test_from_human36m_files_to_both_protocols(golden, h36m, capsys):
    data = skeletons.from_h36m(h36m, "val", hourglass=False)
    skipped = capsys.readouterr().err
    assert "S9 Sitting is missing" in skipped and "S11 is missing" in skipped and "SittingDown" not in skipped
    assert data.joints_px == approx(golden["joints2d"], abs=1e-2)
    assert data.joints_mm == approx(golden["gt17"], abs=1e-2)
    assert skeletons.bone_lengths(data.joints_mm) == approx(golden["bone_lengths"], abs=1e-2)

    network = extrapose.ExtraPose(32)
    state = network.state_dict()
    weights = {
        key: golden[key] if key in golden else seeded_tensor("extrapose", key, state[key].shape) for key in state
    }
    network.load_state_dict({key: torch.tensor(values) for key, values in weights.items()})
    found_mm = loop.predict(network, extrapose.features(data, extrapose.ABLATION["baseline"]))[0][:, 0].numpy()
    assert (found_mm[:, 1:].reshape(-1, 48) - golden["mean3d"]) / golden["std3d"] == approx(golden["output"], abs=1e-4)
    assert data.errors_mm(found_mm) == approx((golden["mpjpe"].item(), golden["p_mpjpe"].item()), rel=1e-5)
    assert extrapose.features(data, extrapose.Switches()).shape == (8, 51)


def test_hourglass_detections_are_reordered_and_missing_ones_named(h36m, capsys):
    data = skeletons.from_h36m(h36m, "val", hourglass=True)
    assert data.joints_px[0, :, 0].tolist() == [6, 2, 1, 0, 3, 4, 5, 7, 8, 9, 13, 14, 15, 12, 11, 10]
    with pytest.raises(LivemeshError, match="no sequence of subjects 1, 5"):
        skeletons.from_h36m(h36m, "train", hourglass=True)
    assert "S1 SittingDown_1.54138969.h5 is missing" in capsys.readouterr().err


def test_every_row_of_the_ablation_learns(poses, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINTS", 1)
    monkeypatch.setattr(loop, "WARM_UP_STEPS", 1)
    rows = dict(extrapose.ablation(poses, poses, TINY, loop.Run(tmp_path, 200)))
    assert list(rows) == [*extrapose.ABLATION, "estimated bones", "estimated bones, known size"]
    assert len(set(rows.values())) == len(rows)
    mean_pose_mm = poses.errors_mm(np.broadcast_to(poses.joints_mm.mean(0), poses.joints_mm.shape))[0]
    assert max(float(report.split()[0]) for report in rows.values()) < mean_pose_mm


def test_other_bodies_keep_their_poses_and_the_detectors_mistakes(poses):
    detected = poses._replace(joints_px=poses.joints_px + 3)
    other = detected.on_other_bodies(np.random.default_rng(0))
    before, after = (each.joints_mm[:, 1:] - each.joints_mm[:, skeletons.PARENTS] for each in (poses, other))
    assert unit(after) == approx(unit(before), abs=1e-6)
    assert np.log(np.linalg.norm(after, axis=2) / np.linalg.norm(before, axis=2)).std() == approx(0.073, abs=0.01)
    assert other.joints_px == approx(other.projected_px() + 3)


def test_five_peoples_bone_lengths_are_not_taken_for_their_names(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINTS", 1)
    five = skeletons.from_mocap(shared / "mocap", "val", 10_000, bodies=5, seed=0)
    others = skeletons.from_mocap(shared / "mocap", "val", 500, bodies=2, seed=2)

    def error_mm(fixed_bones):
        job = extrapose.extrapose_job(five, others, extrapose.Switches(fixed_bones=fixed_bones), extrapose.SMALL)
        return loop.train(lambda: job, loop.Run(tmp_path / str(fixed_bones), 400)).error

    assert error_mm(fixed_bones=False) < 0.7 * error_mm(fixed_bones=True)


def test_a_stopped_run_resumes_to_the_same_weights(poses, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINTS", 2)

    def weights(folder, stop_at=None, **choices):
        def make():
            job = extrapose.extrapose_job(poses, poses, extrapose.Switches(), TINY)
            return job._replace(batch=lambda step, rng: job.batch(step, rng) if step != stop_at else 1 / 0)

        return loop.train(make, loop.Run(tmp_path / folder, 10, **choices)).network.w2.weight

    with pytest.raises(ZeroDivisionError):
        weights("stopped", stop_at=7)
    assert torch.equal(weights("stopped", stop_at=2), whole := weights("whole"))
    assert not torch.equal(weights("other", seed=1), whole)
    assert (tmp_path / "whole/extrapose.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(LivemeshError, match="begun with other choices"):
        weights("whole", recipe="--mixture")
    (tmp_path / "whole/extrapose.checkpoint").write_bytes(b"cut short")
    with pytest.raises(LivemeshError, match="damaged"):
        weights("whole")


def test_two_processes_share_their_gradients(livemesh, h36m, tmp_path):
    arguments = ["train", "lifter", "--h36m", str(h36m), "--small", "--steps", "2", "--out"]
    alone = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    result = livemesh(*arguments, tmp_path / "two", "--devices", 2, env=alone)
    assert result.returncode == 0, result.stderr
    assert len(re.findall(r"held-out data: [\d.]+ mm by protocol 1", result.stdout)) == 1
    assert main([*arguments, str(tmp_path / "one")]) == 0
    one, two = (loop.read_checkpoint(tmp_path / name / "extrapose.checkpoint")["parts"] for name in ("one", "two"))
    # The first process draws the same batches in both runs, so any difference comes from the second.
    moments = [parts[1]["state"][0]["exp_avg"].flatten() for parts in (one, two)]
    assert 0.5 < torch.cosine_similarity(*moments, 0) < 0.999
