import pickle
import runpy

import numpy as np
import pytest
from pytest import approx

from livemesh.cli.main import main
from livemesh.scene.body_track import Bodies
from livemesh.training.body.rig import rig_from
from livemesh.training.data.labels import Labels
from livemesh.training.evaluation import metrics
from livemesh.training.evaluation.clips import Clip
from livemesh.training.evaluation.protocols import Joints, Scorer, pck_scores


@pytest.fixture(scope="module")
def golden(shared):
    return dict(np.load(shared / "reference/protocol.golden.npz"))


@pytest.mark.golden
@pytest.mark.parametrize("protocol", ["3dpw", "emdb", "rich", "spec"])
def test_the_protocols_match_the_authors(golden, protocol):
    regressor = golden["eval_regressor_h36m17" if protocol in ("3dpw", "spec") else "eval_regressor_smpl24"]
    errors_mm = Joints.of(protocol, regressor, True).errors_mm(golden["eval_pred_vertices"], golden["eval_gt_vertices"])
    assert errors_mm[0] == approx(golden[f"eval_{protocol}"], rel=1e-5)


@pytest.mark.golden
def test_pck_matches_the_authors_and_is_lower_without_their_slip(golden):
    scores = pck_scores(golden["pck_pred"], golden["pck_gt"], True)
    assert [scores["pck@0.05 published"], scores["pck@0.1 published"]] == approx(100 * golden["eval_coco"], rel=1e-5)
    assert scores["pck@0.05"] < scores["pck@0.05 published"]


def test_shape_error_ignores_size_and_place_but_not_shape():
    points = np.random.default_rng(0).normal(size=(1, 50, 3))
    assert metrics.rescaled_distance(1.3 * points + 2, points) == approx(0, abs=1e-9)
    assert metrics.rescaled_distance(points * (1, 1.3, 1), points) > 0.1


def test_clips_score_as_their_own_scorer_does(shared, run, tmp_path, capsys):
    clip = Clip.read(folder := shared / "clips/lab_walk")
    (tmp_path / clip.name).mkdir()
    (motion := run(clip.media, fov_deg=65)).save(tmp_path / clip.name / "motion.npz")
    ours = clip.scores(motion)
    theirs = runpy.run_path(shared / "score.py")["score_clip"](folder, tmp_path / clip.name / "motion.npz")
    for name, other in {
        "lens": "fov_err",
        "found": "found",
        "mpjpe": "mpjpe",
        "pa-mpjpe": "pa",
        "accel": "accel",
    }.items():
        assert ours[name] == approx(theirs[other], rel=1e-4)
    assert ours["pck@0.1"] > 90
    assert main(["evaluate", str(shared / "clips"), "--results", str(tmp_path)]) == 0
    table = capsys.readouterr().out
    assert "lab_squat (no result)" in table and f"{ours['mpjpe']:.2f}" in table.splitlines()[-1]
    assert main(["evaluate", str(tmp_path)]) == 1


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    """Stand-ins, in which the male body is the neutral one and the female a tenth larger."""
    from scipy import sparse

    from .official import body_parts, write_dense_vertices, write_smpl, write_smplx

    folder, parts = tmp_path_factory.mktemp("official"), body_parts("smpl")
    (folder / "SMPL_MALE.pkl").hardlink_to(write_smpl(folder / "SMPL_NEUTRAL.pkl", 4))
    (folder / "SMPL_FEMALE.pkl").write_bytes(pickle.dumps(parts | {"v_template": 1.1 * parts["v_template"]}))
    (folder / "SMPL_to_J19.pkl").write_bytes(pickle.dumps(parts["J_regressor"][:19]))
    np.save(folder / "J_regressor_h36m.npy", parts["J_regressor"][:17])
    write_dense_vertices(folder / "downsample_mat.pkl")
    write_smplx(folder / "SMPLX_MALE.npz")
    nearest = [
        np.abs(body_parts("smplx")["v_template"] @ (1, 7, 50) - key).argmin()
        for key in parts["v_template"] @ (1, 7, 50)
    ]
    to_smpl = sparse.csr_matrix((np.ones(6890), (np.arange(6890), nearest)), (6890, 10475))
    (folder / "smplx2smpl.pkl").write_bytes(pickle.dumps({"matrix": to_smpl}))
    return folder


def test_official_label_files_are_scored_against_the_body_of_their_gender(official, tmp_path):
    rig, rng = rig_from(official), np.random.default_rng(0)
    pose, betas = rng.normal(0, 0.3, (1, 72)), rng.normal(size=(1, 10))

    def scores(protocol, **fields):
        np.savez(tmp_path / "labels.npz", **fields)
        labels = Labels.read(tmp_path / "labels.npz")
        bodies = Bodies(labels.rotations(rig), betas, np.array([[0, 0, 4.0]]))
        return Scorer(labels, rig, protocol, official, False)(bodies, None)

    person = {"imgname": ["a.jpg"], "center": [[5, 5]], "scale": [1], "pose_cam": pose, "shape": betas}
    assert max(scores("3dpw", **person, gender=["m"]).values()) < 0.01
    assert max(scores("emdb", **person).values()) < 0.01
    larger = scores("spec", **person)
    assert larger["mpjpe"] > 20 and larger["pa-mpjpe"] < 0.2 * larger["mpjpe"]
    assert (
        scores("rich", **person, gender=["male"])["pve"]
        < 0.5 * scores("rich", **person | {"shape": -3 * betas}, gender=["male"])["pve"]
    )
    athlete = {"fnames": ["a.png"], "bbox_centres": [[5, 5]], "bbox_whs": [9], "genders": ["m"]}
    assert (
        scores("ssp-3d", **athlete, shapes=betas)["pve-t-sc"]
        < 0.01
        < scores("ssp-3d", **athlete, shapes=-betas)["pve-t-sc"]
    )
