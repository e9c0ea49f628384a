"""What each back end needs, and which to use. On a machine with no GPU, asking imports nothing."""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ...scene.errors import LivemeshError
from .interface import Backend
from .openvino_backend import OpenVinoBackend

BACKENDS = ("tensorrt", "torch", "openvino")
"""The back ends' names, the fastest on a GPU first."""


class Lack(NamedTuple):
    what: str
    remedy: str


def refuse(wanted: str, lacks: list[Lack]) -> None:
    if lacks:
        raise LivemeshError(f"{wanted} needs " + "; and ".join(f"{lack.what}: {lack.remedy}" for lack in lacks))


def missing_packages(extra: str, *packages: str) -> list[Lack]:
    missing = [package for package in packages if find_spec(package) is None]
    requirement = f".[{extra}]" if extra else "."
    return [Lack(", ".join(missing), f'in the checkout, run: pip install "{requirement}"')] if missing else []


def has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def gpu_lacks() -> list[Lack]:
    if not has_driver():
        return [Lack("an NVIDIA GPU", "install its driver, so that `nvidia-smi` lists it")]
    if lacks := missing_packages("gpu", "torch"):
        return lacks
    import torch

    if torch.version.cuda is None:
        return [Lack("a CUDA build of torch", "pip install --force-reinstall torch (pytorch.org lists the builds)")]
    return [] if torch.cuda.is_available() else [Lack("a GPU that torch can use", "see `nvidia-smi`")]


def backend_lacks(name: str) -> list[Lack]:
    if name == "tensorrt":
        packages = missing_packages("gpu", "tensorrt", "torch", "onnx", "tflite")
        return packages if packages and has_driver() else packages + gpu_lacks()
    return missing_packages("camerahmr", "torch") if name == "torch" else missing_packages("", "openvino")


def fastest_backend(*, for_torch_networks: bool) -> str:
    if not backend_lacks("tensorrt"):
        return "tensorrt"
    return "torch" if for_torch_networks and not gpu_lacks() else "openvino"


def open_backend(name: str, compiled_folder: Path, parallel_calls: int) -> Backend:
    if name not in BACKENDS:
        raise LivemeshError(f"there is no back end {name!r}; choose from auto, {', '.join(BACKENDS)}")
    refuse(f"--backend {name}", backend_lacks(name))
    if name == "openvino":
        return OpenVinoBackend(compiled_folder, parallel_calls)
    from .device import Device

    if name == "torch":
        from .torch_backend import TorchBackend

        return TorchBackend(Device("cpu" if gpu_lacks() else "cuda"), OpenVinoBackend(compiled_folder, parallel_calls))
    import tensorrt

    from .tensorrt_backend import TensorRtBackend

    return TensorRtBackend(tensorrt, Device("cuda"), compiled_folder)
