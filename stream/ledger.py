"""Frames and their records, kept on disk as they come, so that memory stays flat and a killed run loses a second.

A ledger is a folder of two files: the records, which have a fixed size, and lines of JSON. The first line says what
the run is; each later one commits the frames, records and shots since the line before.
"""

import json
import tempfile
import time
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..scene.arrays import Array
from ..scene.errors import LivemeshError

COMMIT_S = 1.0
RECORDS_IN_MEMORY = 20_000
_CHUNK_RECORDS = 256
_LINES = "journal.jsonl"

State = dict[str, Any]
"""Of a shot. Arrays in it come back as lists."""


class Log(NamedTuple):
    records: Array
    frame_time_s: Array
    frame_shot: Array


class Ledger:
    def __init__(
        self, folder: Path, record: np.dtype[Any], run: object, state_of: Callable[[int], State | None]
    ) -> None:
        """Carry on from what is in `folder`, which must be of the same `run`.

        `state_of` gives what is to be kept of a shot, or None if that has not changed.
        """
        self.found_states: dict[int, State] = {}
        """By shot, the last that an earlier run left."""
        self._record = record
        self._state_of = state_of
        self._records_path = folder / "records.bin"
        self._times_s = array("d")
        self._frame_shot = array("i")
        self._count = 0
        folder.mkdir(parents=True, exist_ok=True)
        self._lines = (folder / _LINES).open("a+b")
        self._records = self._records_path.open("ab")
        try:
            self._read(json.dumps({"run": run, "record": str(record)}).encode() + b"\n")
        except BaseException:
            self.close()
            raise
        self._committed = len(self)
        self._committed_s = time.monotonic()

    @staticmethod
    def run_in(folder: Path) -> Any:
        """What the ledger there was begun with."""
        with (folder / _LINES).open("rb") as lines:
            header = lines.readline()
        if not header.endswith(b"\n"):
            raise LivemeshError(f"{folder} is empty or damaged")
        return json.loads(header)["run"]

    def __len__(self) -> int:
        return len(self._times_s)

    def add(self, records: Array, time_s: float, shot: int) -> None:
        """One frame."""
        self._records.write(records.tobytes())
        self._count += len(records)
        self._times_s.append(time_s)
        self._frame_shot.append(shot)
        if time.monotonic() - self._committed_s >= COMMIT_S:
            self._commit()

    def log(self) -> Log:
        """Its records are the file itself, which Windows cannot remove while they are in use."""
        self._commit()
        records = np.memmap(self._records_path, self._record, "r") if self._count else np.empty(0, self._record)
        return Log(records, np.array(self._times_s), np.array(self._frame_shot, np.int32))

    def close(self) -> None:
        with self._lines, self._records:
            pass

    def _commit(self) -> None:
        new_shots = sorted(set(self._frame_shot[max(self._committed - 1, 0) :]))
        entry = {
            "records": self._count,
            "times_s": self._times_s[self._committed :].tolist(),
            "frame_shot": self._frame_shot[self._committed :].tolist(),
            "shots": {n: state for n in new_shots if (state := self._state_of(n))},
        }
        self._records.flush()
        self._lines.write(json.dumps(entry, default=lambda values: values.tolist()).encode() + b"\n")
        self._lines.flush()
        self._committed = len(self)
        self._committed_s = time.monotonic()

    def _read(self, header: bytes) -> None:
        self._lines.seek(0)
        if (first := self._lines.readline()).endswith(b"\n") and first != header:
            raise LivemeshError("the interrupted run had another input or other settings; use those, or --overwrite")
        whole = len(header)
        on_disk = self._records_path.stat().st_size // self._record.itemsize
        for line in self._lines:
            # A kill may leave half of the last line, and a power cut a line without its records.
            if not line.endswith(b"\n") or (entry := json.loads(line))["records"] > on_disk:
                break
            self._count = entry["records"]
            whole = whole + len(line)
            self._times_s.extend(entry["times_s"])
            self._frame_shot.extend(entry["frame_shot"])
            self.found_states |= {int(n): state for n, state in entry["shots"].items()}
        self._records.truncate(self._count * self._record.itemsize)
        self._lines.truncate(whole if first == header else 0)
        self._lines.write(b"" if first == header else header)
        self._lines.flush()


def new_records(count: int, record: np.dtype[Any], scratch: Path | None) -> Array:
    """Zeros. Many are kept in a nameless file in `scratch`."""
    if count < RECORDS_IN_MEMORY:
        return np.zeros(count, record)
    with tempfile.TemporaryFile(dir=scratch) as file:
        # Written out, so that a full disk is an error now, not a crash later.
        for start in range(0, count, _CHUNK_RECORDS):
            file.write(bytes(record.itemsize * min(_CHUNK_RECORDS, count - start)))
        file.flush()
        return np.asarray(np.memmap(file, record, "r+"))
