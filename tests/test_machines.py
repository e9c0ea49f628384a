"""The first run on other people's machines, and in their programs."""

import re
import subprocess
import sys
import tomllib
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from smplcodec import SMPLCodec

from livemesh.cli.commands import batch
from livemesh.cli.main import main
from livemesh.cli.options import ModelChoice
from livemesh.engines.backends.choice import open_backend, open_fastest
from livemesh.engines.backends.nvidia import Gpu
from livemesh.engines.backends.requirements import TORCH_REQUIREMENT
from livemesh.exports import export
from livemesh.scene.errors import LivemeshError, LivemeshWarning
from livemesh.stream import Settings

from .conftest import ROOT
from .machines import machine
from .staged import dancers

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def after_following(advice, state, pypis_torch):
    """The machine, when all that the advice says has been done. pip leaves alone whatever is installed already."""
    state = dict(state)
    if "install driver 580" in advice:
        state["driver"] = 580
    for verb, rest in re.findall(r"pip (install|uninstall) (.*?)(?:, then|$)", advice, re.M):
        if verb == "uninstall":
            state["torch" if "torch" in rest else "tensorrt"] = None
        elif build := re.search(r"--index-url \S+/whl/(\w+)", rest):
            state["torch"] = state["torch"] or build[1]
        else:
            wanted = " ".join(EXTRAS[re.search(r"\[(.*)\]", rest)[1]])
            state["torch"] = state["torch"] or pypis_torch
            state["tensorrt"] = state["tensorrt"] or ("cu12" if "tensorrt-cu12" in wanted else "cu13")
    return state


@pytest.mark.parametrize("pypis_torch", ["cu130", "cpu"], ids=["linux", "windows"])
@pytest.mark.parametrize("has_extra", [False, True])
@pytest.mark.parametrize(
    ("driver", "capability", "expected"),
    [
        (580, (8, 9), (580, "cu130", "cu13")),
        (570, (8, 6), (570, "cu126", "cu12")),
        (570, (12, 0), (580, "cu130", "cu13")),
        (525, (7, 5), (580, "cu130", "cu13")),
        (470, (7, 5), (580, "cu130", "cu13")),
    ],
)
def test_doctors_steps_lead_to_a_tensorrt_that_can_run(
    driver, capability, expected, has_extra, pypis_torch, monkeypatch, capsys, tmp_path
):
    state = {"driver": driver, "torch": pypis_torch if has_extra else None, "tensorrt": "cu13" if has_extra else None}
    for _ in ("a driver", "packages", "ready"):
        machine(monkeypatch, capability=capability, **state)
        assert main(["doctor", "--models", str(tmp_path)]) == 0
        said = capsys.readouterr().out
        advice = re.search(r"--backend tensorrt: (.*)--backend torch:", said, re.S)[1]
        assert ("engine on tensorrt" in said) == (advice == "ready\n") == (tuple(state.values()) == expected)
        state = after_following(advice, state, pypis_torch)
    assert advice == "ready\n"


def test_a_gpu_too_old_for_tensorrt_is_led_to_torch(monkeypatch, capsys, tmp_path):
    for torch, gpu in ("cu130", r"GPU: not ready\n.*\n.*whl/cu126\n"), ("cu126", "GPU: ready"):
        machine(monkeypatch, capability=(6, 1), torch=torch)
        assert main(["doctor", "--models", str(tmp_path)]) == 0
        said = capsys.readouterr().out
        assert re.search(gpu, said)
        assert "compute capability 7.5 or more (this one's is 6.1)" in said
        assert "open engine on openvino" in said


@pytest.mark.parametrize(
    ("state", "reason"), [({"driver": 570, "torch": "cu126"}, "tensorrt-cu12"), ({"capability": (7, 0)}, "7.5 or more")]
)
def test_auto_passes_over_a_tensorrt_that_cannot_run_and_says_why(state, reason, monkeypatch, tmp_path):
    machine(monkeypatch, **state)
    with pytest.warns(LivemeshWarning, match=f"Using openvino, since tensorrt needs .*{reason}"):
        assert open_fastest(tmp_path, 1, for_torch_networks=False).name == "openvino"
    with pytest.raises(LivemeshError, match=reason):
        open_backend("tensorrt", tmp_path, 1)


@pytest.mark.filterwarnings("error")
def test_whoever_has_not_installed_tensorrt_hears_nothing_and_waits_for_no_driver(monkeypatch, tmp_path):
    machine(monkeypatch, tensorrt=None)
    monkeypatch.setattr("livemesh.engines.backends.requirements.first_gpu", lambda: pytest.fail("it was started"))
    assert open_fastest(tmp_path, 1, for_torch_networks=False).name == "openvino"


def test_a_tensorrt_that_does_not_import_is_named(monkeypatch, tmp_path):
    pytest.importorskip("torch")
    import livemesh.engines.backends.tensorrt_backend  # noqa: F401  (With the real torch.)

    machine(monkeypatch)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    with pytest.raises(LivemeshError, match=r"TensorRT does not start .*choose another --backend"):
        open_backend("tensorrt", tmp_path, 1)


def test_code_for_an_older_gpu_runs_on_a_newer_one_only_if_it_is_compiled_there():
    blackwell = Gpu((13, 0), (12, 0))
    assert not blackwell.runs(["sm_86", "sm_90a", "sm_100"])
    assert blackwell.runs(["sm_86", "compute_90"])


def test_the_torch_that_doctor_names_is_the_one_that_every_extra_needs():
    assert {line for extra in EXTRAS.values() for line in extra if re.match(r"torch\b", line)} == {TORCH_REQUIREMENT}


@pytest.mark.parametrize(
    ("gpus", "tensorrt", "backend", "asked"),
    [(2, "cu13", "auto", 1), (2, None, "auto", 0), (2, "cu13", "openvino", 0), (0, "cu13", "auto", 0)],
)
def test_a_file_on_a_cluster_gets_a_gpu_if_it_would_use_one(gpus, tensorrt, backend, asked, monkeypatch, tmp_path):
    """The command's own machine has no GPU. In Ray, a task that asks for more than there is waits for ever."""
    resources = {"CPU": 8} | ({"GPU": gpus} if gpus else {})

    def remote(num_cpus, num_gpus=0, **_):
        def on_node(function, *arguments):
            assert num_gpus <= gpus
            with monkeypatch.context() as node:
                machine(node, tensorrt=tensorrt)
                node.setattr(batch, "_attempt", lambda *_: ("done", f"with {num_gpus} GPUs"))
                return function(*arguments)

        return lambda function: SimpleNamespace(remote=partial(on_node, function))

    ray = mock.Mock(remote=remote, get=lambda value: value, wait=lambda pending: (pending[:1], pending[1:]))
    ray.nodes.return_value, ray.cluster_resources.return_value = [{"Resources": resources}], resources
    monkeypatch.setitem(sys.modules, "ray", ray)
    machine(monkeypatch, driver=None)
    choice = ModelChoice(tmp_path, "auto", backend, False, "balanced")
    job = batch.JobOptions(settings=Settings())
    ((_, row),) = batch._on_cluster({tmp_path / "a.mp4": tmp_path / "out"}, job, choice, "auto")
    assert row == ("done", f"with {asked} GPUs")


@pytest.mark.parametrize(("source_hz", "whole_hz"), [(30_000 / 1001, 30), (60_000 / 1001, 60), (30, 30), (12.4, 12)])
def test_the_smplx_add_on_for_blender_plays_an_export_in_true_time(body, tmp_path, source_hz, whole_hz):
    """It takes `int` of the rate, and reads 55 joints."""
    times_s = np.arange(63) / source_hz
    export(dancers(body, times_s), tmp_path, "smpl")
    amass = np.load(tmp_path / "person_0_retargeted.npz")
    exact = SMPLCodec.from_file(tmp_path / "person_0_retargeted.smpl")
    assert int(amass["mocap_frame_rate"]) == int(amass["mocap_framerate"]) == whole_hz
    assert exact.frame_rate == pytest.approx(source_hz)
    played_s = np.arange(len(amass["poses"])) / whole_hz
    assert abs(played_s[-1] - times_s[-1]) <= 0.5 / whole_hz
    assert amass["trans"][:, 0] == pytest.approx(np.interp(played_s, times_s, exact.body_translation[:, 0]), abs=1e-5)
    joints = amass["poses"][0].reshape(55, 3)
    assert not joints[22:25].any()
    assert np.delete(joints, [0, 22, 23, 24], 0) == pytest.approx(exact.full_pose[0, 1:])


def test_exporting_leaves_the_callers_logging_alone():
    code = (
        "import logging; from livemesh.exports.formats import smpl; smpl._import_smplcodec();"
        "print(logging.root.level == logging.WARNING, logging.root.handlers)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True []\n"
