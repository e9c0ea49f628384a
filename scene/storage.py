"""Keeping memory flat however long a clip is: large arrays live on disk, and are worked on a window at a time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array

RECORDS_IN_MEMORY = 20_000
_CHUNK_RECORDS = 256


class Window(NamedTuple):
    read: slice
    """The window with its margins."""
    keep: slice
    """The window alone, counted from the start of `read`."""


def windows(count: int, size: int, margin: int = 0) -> Iterator[Window]:
    """Consecutive windows over `count` items. Each also reads up to `margin` items on either side."""
    for start in range(0, count, size):
        lead = min(start, margin)
        yield Window(slice(start - lead, start + size + margin), slice(lead, lead + size))


def new_records(count: int, record: np.dtype[Any], scratch: Path | None) -> Array:
    """An array of zeros. A large one is kept in a nameless file in `scratch`."""
    if count < RECORDS_IN_MEMORY:
        return np.zeros(count, record)
    with tempfile.TemporaryFile(dir=scratch) as file:
        # Written out, so that a full disk is an error now, not a crash later.
        for start in range(0, count, _CHUNK_RECORDS):
            file.write(bytes(record.itemsize * min(_CHUNK_RECORDS, count - start)))
        file.flush()
        return np.asarray(np.memmap(file, record, "r+"))
