"""Results that come frame by frame, gathered in a ledger and then made into a `Motion`."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..scene.body import BodyModel
from ..scene.motion import Motion, find_body, shot_from, shot_values
from ..scene.results import FrameResult, row_type
from .ledger import Ledger, new_records


class Recording:
    """Its frames are numbered from 0, whatever their own indices. Make one with `begin` or `left_in`, and close it."""

    def __init__(self, folder: Path, body: BodyModel, about: dict[str, Any]) -> None:
        self.run: Mapping[str, object] = about["run"]
        self._scratch = folder.parent
        self._body = body
        self._about = about
        self._ledger = Ledger(folder, row_type(body), about, lambda n: shot_values(self._shots[n]))
        self._shots = [shot_from(state) for state in self._ledger.found_states.values()]

    @classmethod
    def begin(cls, folder: Path, body: BodyModel, source: str, mirrored: bool, **run: object) -> "Recording":
        """`folder` is emptied first. `run` is anything else to keep with the results."""
        shutil.rmtree(folder, ignore_errors=True)
        return cls(folder, body, {"body": [body.name, body.hash], "source": source, "mirrored": mirrored, "run": run})

    @classmethod
    def left_in(cls, folder: Path, bodies: Sequence[BodyModel]) -> "Recording":
        about = Ledger.run_in(folder)
        name, body_hash = about["body"]
        return cls(folder, find_body(folder, name, body_hash, bodies), about)

    def __len__(self) -> int:
        return len(self._ledger)

    def add(self, result: FrameResult) -> None:
        rows = result.rows.copy()
        rows["frame"] = len(self)
        if not self._shots or self._shots[-1].camera is not result.camera:
            self._shots.append(result.shot)
        self._shots[-1] = result.shot  # Its floor may have been found since it began.
        self._ledger.add(rows, result.time_s, len(self._shots) - 1)

    def motion(self, stopped_early: str = "") -> Motion:
        """It outlasts the folder."""
        kept, times_s, frame_shot = self._ledger.log()
        rows = new_records(len(kept), kept.dtype, self._scratch)
        rows[:] = kept
        source = self._about["source"]
        mirrored = self._about["mirrored"]
        return Motion(rows, times_s, frame_shot, list(self._shots), self._body, source, stopped_early, mirrored)

    def close(self) -> None:
        self._ledger.close()
