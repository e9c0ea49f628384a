"""What NVIDIA's driver says of the GPU, and so which builds of torch and TensorRT can run on it."""

import ctypes
import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

Version = tuple[int, int]

CUDA_12, CUDA_13 = (12, 0), (13, 0)
TURING = (7, 5)
"""The oldest compute capability that TensorRT and CUDA 13 support."""
MAXWELL, BLACKWELL = (5, 0), (10, 0)
"""torch's CUDA 12 build has code from the first of these up to, but not for, the second."""

_CAPABILITY_ATTRIBUTES = 75, 76
"""CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR."""


class Gpu(NamedTuple):
    driver_cuda: Version
    """The newest CUDA that the driver runs: 12.0 from driver 525, 12.2 from 535, and 13.0 from 580."""
    capability: Version

    @property
    def torch_build(self) -> str | None:
        """The name of torch's build for this GPU, or None if none runs with this driver."""
        if self.driver_cuda >= CUDA_13 and self.capability >= TURING:
            return "cu130"
        return "cu126" if self.driver_cuda >= CUDA_12 and MAXWELL <= self.capability < BLACKWELL else None

    def runs(self, architectures: Iterable[str]) -> bool:
        """`sm_86` is machine code, for 8.6 and later 8s. `compute_86` is compiled on first use, for all from 8.6."""
        for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures)):
            if (int(major), int(minor)) <= self.capability and (kind == "compute" or int(major) == self.capability[0]):
                return True
        return False


def first_gpu() -> Gpu | None:
    """The GPU that CUDA would use, which `CUDA_VISIBLE_DEVICES` chooses. None if there is none, or no driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version, device, major, minor = (ctypes.c_int() for _ in range(4))
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.pointer(device), 0):  # Each call gives 0, or an error's number.
        return None
    driver.cuDriverGetVersion(ctypes.pointer(version))
    for value, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.pointer(value), attribute, device)
    return Gpu(divmod(version.value // 10, 100), (major.value, minor.value))
