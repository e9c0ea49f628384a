"""Setting the process up for the command. This changes all of it, so the Python API does not."""

import ctypes
import sys
from functools import cache

from ..engines.backends.openvino_backend import import_openvino
from ..scene import arrays

_CONVERTER = "openvino.tools"
"""It would take half of OpenVINO's time to import."""
_SWITCH_S = 0.0002
"""How long a thread that is busy in Python keeps one that has come back from a network waiting. The default is 5 ms."""
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_MALLOC_SETTINGS = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 32_000_000, _M_TRIM_THRESHOLD: 64_000_000}
"""One heap, which holds 4K frames too and keeps what is freed. By default glibc has one for each thread, where frames
that one stage has freed are of no use to the next."""


def start_libraries() -> None:
    sys.setswitchinterval(_SWITCH_S)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for setting in _MALLOC_SETTINGS.items():
            mallopt(*setting)
    if sys.stderr.isatty():
        arrays.before_compiling = _announce_compiling
    if "openvino" not in sys.modules:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
        import_openvino()
        del sys.modules[_CONVERTER]


@cache
def _announce_compiling() -> None:
    print("Compiling for this machine, once; it takes about half a minute.", file=sys.stderr)
