"""Starting numba and OpenVINO for the command. This changes them for the whole process, so the Python API does not."""

import importlib
import sys
from typing import Any

from numba.core import event

from ..engines.backends.openvino_backend import import_openvino

_UNWANTED = "scipy.linalg.cython_blas", "cffi", "openvino.tools.ovc"
"""Optional modules that would take half of the two libraries' time to import."""


class _CompileNotice(event.Listener):  # type: ignore[misc]
    is_due = True

    def on_start(self, _: object) -> None:
        if self.is_due:
            self.is_due = False
            print("Compiling for this machine, once; it takes about half a minute.", file=sys.stderr)

    def on_end(self, _: object) -> None:
        pass


def start_libraries() -> None:
    """Call it before any other thread may import those modules."""
    if sys.stderr.isatty():
        event.register("numba:compile", _CompileNotice())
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
