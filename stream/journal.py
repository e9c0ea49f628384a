"""What the first pass saw, kept on disk as it comes, so that memory stays flat and a killed run can be resumed.

A journal is a folder of two files: the sightings as fixed-size records, and lines of JSON. The first line says what
the run is; each later one commits the frames, sightings and shots since the line before.
"""

import json
import time
from array import array
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..scene.arrays import Array
from ..scene.errors import LivemeshError
from ..trackers.lens import LensEvidence
from .shots import Shots, Take
from .sightings import Observed

COMMIT_S = 1.0


class Log(NamedTuple):
    sightings: Array
    frame_time_s: Array
    frame_shot: Array


class Journal:
    def __init__(self, folder: Path, record: np.dtype[Any], run: str, shots: Shots) -> None:
        """Carry on from what is in `folder`, which must be of the same `run`, and put its shots back into `shots`."""
        self._record, self._shots = record, shots
        self._lines_path, self._records_path = folder / "journal.jsonl", folder / "sightings.bin"
        self._times_s, self._frame_shot, self._count = array("d"), array("i"), 0
        self._saved_takes: dict[int, tuple[int, bool]] = {}
        folder.mkdir(parents=True, exist_ok=True)
        self._lines, self._records = self._lines_path.open("a+b"), self._records_path.open("ab")
        try:
            self._read(json.dumps({"run": run, "record": str(record)}).encode() + b"\n")
        except BaseException:
            self.close()
            raise
        self._committed, self._committed_s = len(self._times_s), time.monotonic()

    def __len__(self) -> int:
        return len(self._times_s)

    def add(self, observed: Observed) -> None:
        self._records.write(observed.sightings.tobytes())
        self._count += len(observed.sightings)
        self._times_s.append(observed.frame.time_s)
        self._frame_shot.append(observed.shot)
        if time.monotonic() - self._committed_s >= COMMIT_S:
            self._commit()

    def log(self) -> Log:
        self._commit()
        sightings = np.memmap(self._records_path, self._record, "r") if self._count else np.empty(0, self._record)
        return Log(sightings, np.array(self._times_s), np.array(self._frame_shot, np.int32))

    def close(self) -> None:
        with self._lines, self._records:
            pass

    def _commit(self) -> None:
        new_shots = sorted(set(self._frame_shot[max(self._committed - 1, 0) :]))
        entry = {
            "sightings": self._count,
            "times_s": self._times_s[self._committed :].tolist(),
            "frame_shot": self._frame_shot[self._committed :].tolist(),
            "shots": [state for n in new_shots if (state := self._changed_shot(n))],
        }
        self._records.flush()
        self._lines.write(json.dumps(entry, default=np.ndarray.tolist).encode() + b"\n")
        self._lines.flush()
        self._committed, self._committed_s = len(self), time.monotonic()

    def _changed_shot(self, n: int) -> dict[str, object] | None:
        take = self._shots.takes[n]
        progress = (
            len(take.evidence.segments) + len(take.evidence.lines) + len(take.evidence.network),
            take.stillness.moved,
        )
        if self._saved_takes.get(n) == progress:
            return None
        self._saved_takes[n] = progress
        cut = n == 0 or take is not self._shots.takes[n - 1]
        return {
            "n": n,
            "size_px": self._shots.all[n].camera.size_px,
            "cut": cut,
            "moved": progress[1],
            **asdict(take.evidence),
        }

    def _read(self, header: bytes) -> None:
        self._lines.seek(0)
        if (first := self._lines.readline()).endswith(b"\n") and first != header:
            raise LivemeshError("the interrupted run had another input or other settings; use those, or --overwrite")
        states: dict[int, dict[str, Any]] = {}
        whole = len(header)
        for line in self._lines:
            if line.endswith(b"\n"):  # A run that was killed may have left half of the last.
                entry, whole = json.loads(line), whole + len(line)
                self._count = entry["sightings"]
                self._times_s.extend(entry["times_s"])
                self._frame_shot.extend(entry["frame_shot"])
                states |= {state["n"]: state for state in entry["shots"]}
        if self._records_path.stat().st_size < self._count * self._record.itemsize:
            raise LivemeshError("the interrupted run's journal is damaged; start again with --overwrite")
        self._records.truncate(self._count * self._record.itemsize)
        self._lines.truncate(whole if first == header else 0)
        self._lines.write(b"" if first == header else header)
        for state in states.values():
            self._shots.restore(tuple(state["size_px"]), state["cut"], _take(state))


def _take(state: dict[str, Any]) -> Take:
    segments = [(np.reshape(found, (-1, 5)), tuple(size_px)) for found, size_px in state["segments"]]
    lines = [np.array(scores) for scores in state["lines"]]
    take = Take(LensEvidence(state["is_photo"], segments, lines, state["network"], state["network_sd"]))
    take.samples, take.stillness.moved = len(segments), state["moved"]
    return take
