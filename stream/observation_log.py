"""A run's observations, in a ledger. With them a killed run is resumed, and a finished one solved again."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..scene.arrays import Array
from ..trackers.camera.lens import LensCues
from ..trackers.camera.motion.corners import CORNER
from ..trackers.camera.shots import CameraEvidence
from .ledger import Ledger, Note
from .observation import Observation, Sightings

VERSION = 7
"""Raise it whenever observing changes, so that what earlier releases kept is discarded."""

_FRAME = np.dtype([("time_s", "f8"), ("size_px", "i4", (2,)), ("after_cut", "?"), ("corners", "i8", (2,))])
"""`corners` is the range of the frame's in their own table, or -1 twice for None."""


class ObservationLog:
    def __init__(self, folder: Path, nobody: Sightings, run: str) -> None:
        """`nobody` is an empty table of the run's kind, and `run` names its input and its observing settings."""
        self._nobody = nobody
        self._ledger = Ledger(folder, _tables(nobody), [VERSION, run])
        notes = self._ledger.notes
        self._lens_cues = {note["frame"]: _lens_cues(note["lens_cues"]) for note in notes if "lens_cues" in note}
        self.ending: str | None = next((note["ending"] for note in notes if "ending" in note), None)
        """None until the source has been read to its end, and then its `damage`."""

    @staticmethod
    def is_of(folder: Path, nobody: Sightings, run: str) -> bool:
        return Ledger.is_of(folder, _tables(nobody), [VERSION, run])

    def __len__(self) -> int:
        return self._ledger.count("frames")

    def __iter__(self) -> Iterator[Observation]:
        """The observations that are there when it is called."""
        return self.of_frames(range(len(self)))

    def of_frames(self, frames: range) -> Iterator[Observation]:
        people = self.sightings()
        table = self._ledger.table("frames")
        all_corners = self._ledger.table("corners")
        starts = np.searchsorted(people.frame, np.arange(frames.start, frames.stop + 1))
        for n, own in zip(frames, map(slice, starts, starts[1:]), strict=True):
            time_s, size_px, after_cut, (first, stop) = table[n].tolist()
            corners = None if first < 0 else all_corners[first:stop]
            camera = CameraEvidence(tuple(size_px.tolist()), after_cut, corners, self._lens_cues.get(n))
            yield Observation(n, time_s, camera, people[own])

    def add(self, observation: Observation) -> None:
        camera = observation.camera
        corners = np.empty(0, CORNER) if camera.corners is None else camera.corners
        first = self._ledger.count("corners")
        span = (-1, -1) if camera.corners is None else (first, first + len(corners))
        frame = np.array([(observation.time_s, camera.size_px, camera.after_cut, span)], _FRAME)
        note = None
        if camera.lens_cues:
            self._lens_cues[len(self)] = camera.lens_cues
            note = {"frame": len(self), "lens_cues": camera.lens_cues._asdict()}
        self._ledger.add(note, frames=frame, people=observation.people.records, corners=corners)

    def end(self, damage: str) -> None:
        self.ending = damage
        self._ledger.add({"ending": damage})

    def sightings(self) -> Sightings:
        """Those of all frames, by frame."""
        return replace(self._nobody, records=self._ledger.table("people"))

    def times_s(self) -> Array:
        return np.array(self._ledger.table("frames")["time_s"])

    def commit(self) -> None:
        self._ledger.commit()

    def close(self) -> None:
        self._ledger.close()


def _tables(nobody: Sightings) -> dict[str, np.dtype[Any]]:
    return {"frames": _FRAME, "people": nobody.records.dtype, "corners": CORNER}


def _lens_cues(note: Note) -> LensCues:
    cues = LensCues(**note)
    segments = np.reshape(cues.segments, (-1, 5))
    return cues._replace(segments=segments, size_px=tuple(note["size_px"]), lines=np.array(cues.lines))
