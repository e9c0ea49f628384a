"""Stand-ins for other people's machines: NVIDIA's driver, and what pip has installed."""

import ctypes
import sys
from types import SimpleNamespace

from livemesh.engines.backends import nvidia, requirements

DRIVER_CUDA = {470: 11040, 525: 12000, 570: 12080, 580: 13000}
"""What `cuDriverGetVersion` gives for each series of driver."""
ARCHITECTURES = {"cpu": (), "cu126": (50, 60, 70, 75, 80, 86, 90), "cu130": (75, 80, 86, 90, 100, 120)}
"""Of torch's builds, as in `torch.cuda.PYTORCH_RELEASES_CODE_CC`."""


def machine(monkeypatch, driver=580, capability=(8, 9), torch="cu130", tensorrt="cu13"):
    """`driver`, `torch` and `tensorrt` may be None, for not installed."""

    def put(pointer, value):
        pointer[0] = value
        return 0

    def library(name):
        if driver is None:
            raise OSError(f"{name}: cannot open shared object file")
        return SimpleNamespace(
            cuInit=lambda flags: 0,
            cuDeviceGet=put,
            cuDriverGetVersion=lambda version: put(version, DRIVER_CUDA[driver]),
            cuDeviceGetAttribute=lambda value, attribute, device: put(value, capability[(75, 76).index(attribute)]),
        )

    # torch needs a driver of its own major version of CUDA, but does not look at the GPU's age.
    available = driver is not None and driver >= {"cu126": 525, "cu130": 580}.get(torch, float("inf"))
    cuda = SimpleNamespace(
        is_available=lambda: available, get_arch_list=lambda: [f"sm_{number}" for number in ARCHITECTURES[torch]]
    )
    present = {"torch": torch, "torchvision": None, "tensorrt": tensorrt}
    monkeypatch.setattr(nvidia, "ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": library}))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(requirements, "find_spec", lambda name: present.get(name, name))
    monkeypatch.setattr(requirements, "installed_version", {f"tensorrt-{tensorrt}-libs": "11.4.0.106"}.get)
