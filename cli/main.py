"""The `livemesh` command. A command's module is imported only when it runs, so that help comes at once."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from ..scene.errors import LivemeshError, describe
from .flags import parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, on cores that the networks need.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may not fit the encoding of a pipe.
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # Likewise.
    gc.set_threshold(100_000)  # The imports make many objects and little garbage; searching them slows the start.
    atexit.register(gc.freeze)  # And the exit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.formatwarning = lambda message, *_, **__: f"livemesh: {message}\n"
    module, function = options.run.split(":")
    try:
        return int(getattr(importlib.import_module(f".{module}", __package__), function)(options) or 0)
    except (LivemeshError, OSError, MemoryError) as error:
        return _fail(describe(error))
    except KeyboardInterrupt:
        return _fail("stopped", status=130)


def _fail(message: str, status: int = 1) -> int:
    print("livemesh:", message, file=sys.stderr)
    return status
