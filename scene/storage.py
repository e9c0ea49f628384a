"""Keeping memory flat however long a clip is: large arrays live on disk, and are worked on a window at a time."""

import mmap
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from .arrays import Array

BYTES_IN_MEMORY = 32_000_000
_FILE_BYTES = 32_000_000
_WRITE_BYTES = 1_000_000
_ALIGNMENT = 64
_MIN_UNLOADED_BYTES = 4_000_000
_MAPPINGS = weakref.WeakValueDictionary[int, mmap.mmap]()


class Window(NamedTuple):
    read: slice
    """The window with its margins."""
    keep: slice
    """The window alone, counted from the start of `read`."""


def windows(count: int, size: int, margin: int = 0) -> Iterator[Window]:
    """Consecutive windows over `count` items. Each also reads up to `margin` items on either side."""
    for start in range(0, count, size):
        unload_pages()
        lead = min(start, margin)
        yield Window(slice(start - lead, start + size + margin), slice(lead, lead + size))


class Scratch:
    """Room for a run's arrays: in memory at first, and then in nameless files in `folder`. Threads may share it."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._given_bytes = 0
        self._free = np.empty(0, np.uint8)
        self._lock = threading.Lock()

    def zeros(self, count: int, record: np.dtype[Any]) -> Array:
        size = count * record.itemsize
        with self._lock:
            self._given_bytes += size
            if self._given_bytes <= BYTES_IN_MEMORY:
                return np.zeros(count, record)
            if size > len(self._free):
                self._free = self._new_file(max(size, _FILE_BYTES))
            room = self._free
            self._free = room[size + -size % _ALIGNMENT :]
        return np.ndarray(count, record, room.data)

    def _new_file(self, size: int) -> Array:
        with tempfile.TemporaryFile(dir=self._folder) as file:
            # Written out, so that a full disk is an error now, not a crash later.
            for start in range(0, size, _WRITE_BYTES):
                file.write(bytes(min(_WRITE_BYTES, size - start)))
            file.flush()
            return mapped(file, np.dtype(np.uint8), size, "r+")


def mapped(file: Path | IO[bytes], record: np.dtype[Any], count: int, mode: Literal["r", "r+"] = "r") -> Array:
    """The first `count` records of a file, as an array. What is read of it stays in memory until the next window."""
    if not count:
        return np.empty(0, record)
    records = np.memmap(file, record, mode, shape=count)
    if records.nbytes >= _MIN_UNLOADED_BYTES and isinstance(records.base, mmap.mmap):
        _MAPPINGS[id(records.base)] = records.base
    return np.asarray(records)


def unload_pages() -> None:
    """Leave the mapped files to the system's cache, which loses nothing. Windows does so by itself."""
    for reference in _MAPPINGS.valuerefs():
        if (mapping := reference()) is not None and hasattr(mapping, "madvise"):
            mapping.madvise(mmap.MADV_DONTNEED)
