"""Starting numba and OpenVINO for the command. This changes them for the whole process, so the Python API does not."""

import ctypes
import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..engines.backends.openvino_backend import import_openvino
from ..scene.arrays import NUMBA_LOCK

_UNWANTED = "scipy.linalg", "cffi", "openvino.tools"
"""Optional modules that would take half of the two libraries' time to import."""
_SWITCH_S = 0.001
"""How long a thread that is busy in Python keeps one that has come back from a network waiting. The default is 5 ms."""
_M_MMAP_THRESHOLD = -3
_M_TRIM_THRESHOLD = -1
_OWN_MAPPING_BYTES = 8_000_000
_KEPT_FREE_BYTES = 16_000_000

_refusing = threading.local()


def start_libraries() -> None:
    """numba starts on a thread of its own. That is all Python, so the networks load and first run meanwhile."""
    sys.setswitchinterval(_SWITCH_S)
    if _Refuser in sys.meta_path:
        return
    sys.meta_path.insert(0, _Refuser)
    _map_large_frames()
    with _without_unwanted():
        import_openvino()
    has_lock = threading.Event()
    threading.Thread(target=_start_numba, args=[has_lock], name="livemesh-warm-up").start()
    has_lock.wait()


def _map_large_frames() -> None:
    """glibc gives each thread a heap of its own, where 4K frames that one stage has freed are of no use to the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)


def _start_numba(has_lock: threading.Event) -> None:
    with NUMBA_LOCK, _without_unwanted():
        has_lock.set()
        importlib.import_module("numba.np.arraymath")
        importlib.import_module("numba.core.typing.cffi_utils")
        if sys.stderr.isatty():
            _announce_compiling()


def _announce_compiling() -> None:
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        is_due = True

        def on_start(self, _: object) -> None:
            if self.is_due:
                self.is_due = False
                print("Compiling for this machine, once; it takes about half a minute.", file=sys.stderr)

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Notice())


@contextmanager
def _without_unwanted() -> Iterator[None]:
    """On this thread only, those modules seem not to be installed."""
    _refusing.is_on = True
    try:
        yield
    finally:
        _refusing.is_on = False


class _Refuser:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in _UNWANTED and getattr(_refusing, "is_on", False):
            raise ModuleNotFoundError(name, name=name)
