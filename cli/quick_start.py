"""Importing numba and OpenVINO without the optional modules that take half their time and that livemesh never uses.

It changes what those libraries offer for the rest of the process, so it is for the command, not for the Python API.
"""

import importlib
import sys
from typing import Any

from ..engines.openvino_backend import import_openvino

_UNWANTED = "scipy.linalg.cython_blas", "cffi", "openvino.tools.ovc"


def import_libraries() -> None:
    """Call it before any other thread may import those modules."""
    modules: dict[str, Any] = sys.modules
    hidden = [name for name in _UNWANTED if name not in modules]
    modules |= dict.fromkeys(hidden)  # Importing a name that stands for None fails at once.
    try:
        importlib.import_module("numba.np.arraymath")
        importlib.import_module("numba.core.typing.cffi_utils")
        import_openvino()
    finally:
        for name in hidden:
            del modules[name]
