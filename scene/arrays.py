"""Array types, and the decorator for loops that numba compiles."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""Shapes are given where an array is declared; `...` stands for any leading axes."""

Image = NDArray[np.uint8]
"""(height, width, 3), RGB."""

Function = TypeVar("Function", bound=Callable[..., Any])


_NUMBA_LOCK = threading.RLock()
"""Held while numba is imported, since its modules import each other and two threads at once would trip over that."""


def before_compiling() -> None:
    """Called whenever a kernel is not in the cache. A program may replace it, to tell its user of the wait."""


class _Kernel:
    """Importing numba takes as long as all else that a command imports, so it is put off until a kernel is needed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self._made())(*arguments)

    @property
    def _numba_type_(self) -> Any:
        """With this, one kernel can call another."""
        return self._made()._numba_type_

    def _made(self) -> Any:
        with _NUMBA_LOCK:
            if self._dispatcher is None:
                import numba

                # Every fast-math flag but those that assume away NaN and infinity.
                fastmath = {"nsz", "arcp", "contract", "afn", "reassoc"}
                jit = numba.njit(cache=True, nogil=True, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True)
                self._dispatcher = jit(self._function)
                _load_lightly(self._dispatcher._cache)
        return self._dispatcher


def _load_lightly(cache: Any) -> None:
    """numba's cache would first import and register all that its compiler knows, which is half of its start. Compiled
    code needs only the runtime."""
    from numba.core.runtime import rtsys

    def load_overload(signature: object, context: object) -> object:
        rtsys.initialize(context)
        with cache._guard_against_spurious_io_errors():
            if (compiled := cache._load_overload(signature, context)) is not None:
                return compiled
        before_compiling()
        return None

    cache.load_overload = load_overload


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the interpreter lock."""
    return cast(Function, _Kernel(function))


def doubles(values: Any) -> Array:
    """The one layout that kernels take, so that each is compiled once."""
    return np.require(values, np.float64, ["C", "W", "E"])


def unit(vectors: Array) -> Array:
    """Scale the last axis to length 1."""
    return cast(Array, vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


def sigmoid(logits: Array) -> Array:
    return cast(Array, 0.5 + 0.5 * np.tanh(0.5 * logits))
