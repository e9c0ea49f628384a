"""Records kept on disk as they come, so that memory stays flat and a killed run loses a second.

A ledger is a folder with a file of fixed-size records for each of its tables, and a file of JSON lines. The first line
says what the run is. Each later one is a commit: it has the length of each table, and the notes since the line before.
"""

import json
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ..scene.arrays import Array
from ..scene.errors import LivemeshError
from ..scene.storage import mapped

COMMIT_S = 1.0
JOURNAL = "journal.jsonl"

Note = dict[str, Any]
"""Anything that has no fixed size. Arrays in it come back as lists."""


class Ledger:
    def __init__(self, folder: Path, tables: Mapping[str, np.dtype[Any]], run: object) -> None:
        """Carry on from what is in `folder`, which must be of the same `run` and have the same tables."""
        self._folder = folder
        self._tables = tables
        self._new_notes: list[Note] = []
        self._committed_s = time.monotonic()
        self._is_committed = True
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as files:
            self._journal = files.enter_context((folder / JOURNAL).open("a+b"))
            self._files = {name: files.enter_context((folder / f"{name}.bin").open("ab")) for name in tables}
            self.notes = self._recover(_header(tables, run))
            """Those that an earlier run left."""
            self._open_files = files.pop_all()

    @staticmethod
    def is_of(folder: Path, tables: Mapping[str, np.dtype[Any]], run: object) -> bool:
        """Whether `folder` holds a ledger of this run that can be read."""
        try:
            header, _ = read_journal(folder)
        except (OSError, LivemeshError):
            return False
        return bool(header == json.loads(_header(tables, run)))

    def count(self, table: str) -> int:
        return self._counts[table]

    def add(self, note: Note | None = None, **records: Array) -> None:
        """Append to some tables. All of one call is committed, or none of it."""
        for table, added in records.items():
            self._files[table].write(added.tobytes())
            self._counts[table] += len(added)
        self._new_notes += [note] if note else []
        self._is_committed = False
        if time.monotonic() - self._committed_s >= COMMIT_S:
            self.commit()

    def table(self, name: str) -> Array:
        """The records so far. They are the file itself, which Windows cannot remove while they are in use."""
        self.commit()
        return mapped(self._folder / f"{name}.bin", self._tables[name], self._counts[name])

    def commit(self) -> None:
        if self._is_committed:
            return
        for file in self._files.values():
            file.flush()
        commit = self._counts | {"notes": self._new_notes}
        self._journal.write(json.dumps(commit, default=lambda values: values.tolist()).encode() + b"\n")
        self._journal.flush()
        self._new_notes = []
        self._committed_s = time.monotonic()
        self._is_committed = True

    def close(self) -> None:
        self._open_files.close()

    def _recover(self, header: bytes) -> list[Note]:
        """Cut every file back to the last whole commit, and give the notes up to it."""
        self._journal.seek(0)
        if (first := self._journal.readline()).endswith(b"\n") and first != header:
            raise LivemeshError("the interrupted run had another input or other settings; use those, or --overwrite")
        self._counts = dict.fromkeys(self._tables, 0)
        on_disk = {name: self._files[name].seek(0, 2) // kind.itemsize for name, kind in self._tables.items()}
        whole_bytes = len(header)
        notes = []
        for line in self._journal:
            # A kill may leave half of the last line, and a power cut a line without its records.
            commit = json.loads(line) if line.endswith(b"\n") else None
            if commit is None or any(commit[name] > count for name, count in on_disk.items()):
                break
            self._counts = {name: commit[name] for name in self._tables}
            whole_bytes += len(line)
            notes += commit["notes"]
        for name, kind in self._tables.items():
            self._files[name].truncate(self._counts[name] * kind.itemsize)
        self._journal.truncate(whole_bytes if first == header else 0)
        self._journal.write(b"" if first == header else header)
        self._journal.flush()
        return notes


def read_journal(folder: Path) -> tuple[Note, list[Note]]:
    """A ledger's first line, and its whole commits."""
    with (folder / JOURNAL).open("rb") as lines:
        try:
            header, *commits = (json.loads(line) for line in lines if line.endswith(b"\n"))
        except ValueError as error:
            raise LivemeshError(f"{folder} is empty or damaged") from error
    return header, commits


def _header(tables: Mapping[str, np.dtype[Any]], run: object) -> bytes:
    return json.dumps({"run": run, "tables": {name: str(kind) for name, kind in tables.items()}}).encode() + b"\n"
