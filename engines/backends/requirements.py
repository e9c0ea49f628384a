"""What each back end lacks on this machine, and the step that mends it. With no GPU, asking imports nothing."""

import warnings
from importlib import metadata
from importlib.util import find_spec
from typing import NamedTuple

from ...scene.errors import LivemeshError
from .nvidia import CUDA_13, MAXWELL, TURING, Gpu, first_gpu

TORCH_REQUIREMENT = "torch>=2.9,<2.15"
"""As in pyproject.toml."""

_TORCH_BUILDS = "https://download.pytorch.org/whl"
_TENSORRT_PACKAGES = "tensorrt", "onnx", "tflite"
_TENSORRT_OLDEST_CUDA = (12, 2)
_TENSORRT_FOR_CUDA_13 = "tensorrt", "tensorrt-cu13", "tensorrt-cu13-bindings", "tensorrt-cu13-libs"
"""All that `pip install tensorrt` installs. They hold the same module as `tensorrt-cu12`, so they must go first."""


class Lack(NamedTuple):
    what: str
    remedy: str


_NO_GPU = Lack("an NVIDIA GPU", "install its driver, so that `nvidia-smi` lists it")
_OLD_DRIVER = Lack("a newer NVIDIA driver", "install driver 580 or later")


def needs(wanted: str, lacks: list[Lack]) -> str:
    return f"{wanted} needs " + "; and ".join(f"{lack.what}: {lack.remedy}" for lack in lacks)


def refuse(wanted: str, lacks: list[Lack]) -> None:
    if lacks:
        raise LivemeshError(needs(wanted, lacks))


def installed_version(distribution: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=distribution)), None)


def missing_packages(extra: str, *packages: str) -> list[Lack]:
    missing = [package for package in packages if find_spec(package) is None]
    requirement = f".[{extra}]" if extra else "."
    return [Lack(", ".join(missing), f'in the checkout, run: pip install "{requirement}"')] if missing else []


def backend_lacks(name: str) -> list[Lack]:
    if name == "tensorrt":
        return _tensorrt_lacks()
    return missing_packages("camerahmr", "torch") if name == "torch" else missing_packages("", "openvino")


def gpu_lacks() -> list[Lack]:
    """What keeps torch from running on a GPU."""
    gpu = first_gpu()
    return _torch_lacks(gpu) if gpu else [_NO_GPU]


def _torch_lacks(gpu: Gpu) -> list[Lack]:
    if find_spec("torch") and _torch_runs_on(gpu):
        return []
    if gpu.capability < MAXWELL:
        return [Lack("a newer GPU", "torch has no build for this one; use --backend openvino")]
    if gpu.torch_build is None:
        return [_OLD_DRIVER]
    # PyPI's torch has no CUDA on Windows, and needs CUDA 13 on Linux. torchvision has to be of torch's build.
    installed = [package for package in ("torch", "torchvision") if find_spec(package)]
    wanted = f'"{TORCH_REQUIREMENT}"' + " torchvision" * ("torchvision" in installed)
    steps = [f"pip uninstall -y {' '.join(installed)}"] if installed else []
    steps.append(f"pip install {wanted} --index-url {_TORCH_BUILDS}/{gpu.torch_build}")
    return [Lack("a build of torch for this GPU and driver", ", then: ".join(steps))]


def _torch_runs_on(gpu: Gpu) -> bool:
    """torch calls a GPU available even if it has no code for it."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # Its own advice, in many lines.
        return torch.cuda.is_available() and gpu.runs(torch.cuda.get_arch_list())


def _tensorrt_lacks() -> list[Lack]:
    gpu = first_gpu()
    if gpu is None:
        return [*missing_packages("gpu", *_TENSORRT_PACKAGES), _NO_GPU]
    if gpu.capability < TURING:
        major, minor = gpu.capability
        what = f"a GPU of compute capability 7.5 or more (this one's is {major}.{minor})"
        return [Lack(what, "use --backend torch for the official networks, or openvino")]
    if gpu.driver_cuda < _TENSORRT_OLDEST_CUDA:
        return [_OLD_DRIVER]
    lacks = _torch_lacks(gpu)
    if _OLD_DRIVER in lacks:
        return lacks
    if gpu.driver_cuda >= CUDA_13:
        return lacks + missing_packages("gpu", *_TENSORRT_PACKAGES)
    if installed_version("tensorrt-cu13-libs"):
        removal = f"pip uninstall -y {' '.join(_TENSORRT_FOR_CUDA_13)}"
        remedy = f'{removal}, then in the checkout: pip install ".[gpu-cu12]"'
        return [*lacks, Lack("tensorrt-cu12, since the driver is older than 580", remedy)]
    return lacks + missing_packages("gpu-cu12", *_TENSORRT_PACKAGES)
