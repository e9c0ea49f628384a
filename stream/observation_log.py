"""What the first pass saw, in a ledger, so that a killed run can be resumed."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..trackers.camera.lens import LensEvidence
from .ledger import Ledger, State
from .observation import Observed
from .solve.cameras import Shots, Take
from .sources.files import Frame


class Journal(Ledger):
    def __init__(self, folder: Path, record: np.dtype[Any], run: str, shots: Shots) -> None:
        """The shots of an earlier run are put back into `shots`."""
        self._shots = shots
        self._saved_takes: dict[int, tuple[int, bool]] = {}
        super().__init__(folder, record, run, self._changed_shot)
        for state in self.found_states.values():
            shots.restore(tuple(state["size_px"]), state["cut"], _take(state))

    def replayed(self) -> Iterator[Observed]:
        """What a causal run has seen so far, without the pictures."""
        sightings, times_s, frame_shot = self.log()
        starts = np.searchsorted(sightings["frame"], np.arange(len(self) + 1))
        no_picture = np.empty((0, 0, 3), np.uint8)
        for n, (time_s, shot) in enumerate(zip(times_s.tolist(), frame_shot.tolist(), strict=True)):
            moved = self._shots.takes[shot].stillness.moved
            yield Observed(Frame(n, time_s, no_picture), shot, moved, np.array(sightings[starts[n] : starts[n + 1]]))

    def _changed_shot(self, n: int) -> State | None:
        take = self._shots.takes[n]
        progress = (
            len(take.evidence.segments) + len(take.evidence.lines) + len(take.evidence.network),
            take.stillness.moved,
        )
        if self._saved_takes.get(n) == progress:
            return None
        self._saved_takes[n] = progress
        cut = n == 0 or take is not self._shots.takes[n - 1]
        return {"size_px": self._shots.all[n].camera.size_px, "cut": cut, "moved": progress[1], **asdict(take.evidence)}


def _take(state: State) -> Take:
    segments = [(np.reshape(found, (-1, 5)), tuple(size_px)) for found, size_px in state["segments"]]
    lines = [np.array(scores) for scores in state["lines"]]
    take = Take(LensEvidence(state["is_photo"], segments, lines, state["network"], state["network_sd"]))
    take.samples = len(segments)
    take.stillness.moved = state["moved"]
    return take
