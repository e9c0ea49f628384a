"""The first run on other people's machines, and in their programs."""

import re
import sys
import tomllib

import pytest

from livemesh.cli.main import main
from livemesh.engines.backends.choice import open_backend, open_fastest
from livemesh.engines.backends.nvidia import Gpu
from livemesh.engines.backends.requirements import TORCH_REQUIREMENT
from livemesh.scene.errors import LivemeshError, LivemeshWarning

from .conftest import ROOT
from .machines import machine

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
