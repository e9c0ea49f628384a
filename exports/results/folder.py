"""The one owner of a result on disk: its lock, the list of its own files, their replacement, and recovery.

New files are written to a hidden stage. Saving a plan of the change commits it: a run that is killed before that has
changed nothing, and after it, whoever next takes the lock carries out the rest. Old files leave before `motion.npz` is
swapped and new ones come after, so at no moment is `motion.npz` missing, or beside files of another result.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

from ...scene.errors import LivemeshError
from ...scene.files import atomic_path
from ..registry import MOTION, OVERLAY_NAMES, PER_FRAME, Export, Rigging, export_named, is_result_name
from .listing import Entry, Listing, digest, is_motion_file

PRIVATE = ".livemesh"
UNFINISHED = ".unfinished"
"""The observations of a file's run that has not ended. At its end they become the cache."""
RECORDING = ".recording"
"""A live recording, as it comes. It is its own stage, so it goes in the same commit that publishes it."""

_LOCK = f"{PRIVATE}/lock"
_LIST = f"{PRIVATE}/files.json"
_PLAN = f"{PRIVATE}/plan.json"
_STAGE = f"{PRIVATE}/stage"
_CACHE = f"{PRIVATE}/observations"
_VERSION_1_SCRATCH = re.compile(r"\.partial-[a-z0-9_]{8}(-(motion\.npz|summary\.json|overlay\.(mp4|jpg)))?")

Staged = Mapping[str, Export | None]
"""The names of files in a stage, each with the export that it is of, if any."""


class ResultFolder:
    """Making one takes the folder's lock and mends what a killed run left. Close it, or use it in a `with`."""

    def __init__(self, path: Path, flag: str = "--out") -> None:
        """`flag` is what messages call the user's choice of folder."""
        from filelock import FileLock, Timeout  # It is slow to import, and `--help` imports this module.

        if path.exists() and not path.is_dir():
            raise LivemeshError(f"{flag} must be a folder, and {path} is a file")
        self.path = path
        self.flag = flag
        self.unfinished = path / UNFINISHED
        self.recording = path / RECORDING
        self.cache = path / _CACHE
        self._is_new = not path.exists()
        (path / PRIVATE).mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(path / _LOCK, thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise LivemeshError(f"another run is still writing in {path}") from error
        try:
            if (path / _PLAN).exists():
                self._carry_out_plan()
            self.listing = read_listing(path)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Discard what was not committed, and unlock. A folder that gained nothing is left as it was found."""
        private = self.path / PRIVATE
        if not (self.path / _PLAN).exists():
            shutil.rmtree(self.path / _STAGE, ignore_errors=True)
        with suppress(OSError):
            if list(private.iterdir()) == [self.path / _LOCK]:
                (self.path / _LOCK).unlink()
                private.rmdir()
                if self._is_new:
                    self.path.rmdir()
        self._lock.release()

    def replaceable(self) -> set[str]:
        """The files that `--overwrite` may replace."""
        names = {name for name in (*self.listing.files, *self.listing.inherited) if (self.path / name).is_file()}
        return names | {MOTION} if is_motion_file(self.path / MOTION) else names

    def exports(self) -> list[Export]:
        """The exports that are in the folder, as they were asked for; those of everyone first."""
        found = set()
        for name in self.replaceable():
            named = export_named(name)
            if named and name in self.listing.files:
                entry = self.listing.files[name]
                found.add(Export(named.format, entry.person, Rigging(entry.character, entry.in_place)))
            elif named and name != "angles.csv":  # Without `joints.csv`, it is more likely the user's own.
                found.add(named)
        return sorted(found, key=lambda one: (one.person is not None, one))

    def check_room(self, names: Iterable[str], overwrite: bool, source: Path | None = None) -> None:
        """Before the work on a new result with these files begins, refuse what it may not replace."""
        names = list(names)
        earlier = self.replaceable()
        at_risk = [self.path / name for name in (*earlier, *names)]
        if source and source.exists() and any(path.exists() and path.samefile(source) for path in at_risk):
            raise LivemeshError(f"the results would replace the input, {source}; choose another {self.flag}")
        self._check_way(names, earlier)
        if earlier and not overwrite:
            advice = f"add --overwrite to replace it, or choose another {self.flag}"
            raise LivemeshError(f"{self.path / (MOTION if MOTION in earlier else min(earlier))} exists; {advice}")

    def new_stage(self) -> Path:
        """An empty folder to write the files of the next change in."""
        stage = self.path / _STAGE
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        return stage

    def add(self, files: Staged, superseded: Iterable[str] = ()) -> None:
        """Add the staged files to the result, and take the `superseded` ones out of it."""
        self._commit(_STAGE, files, set(superseded), self.listing)

    def replace_result(
        self, stage: Path, files: Staged, fingerprint: str, is_whole: bool, keep: Iterable[str] = ()
    ) -> None:
        """Make the files in `stage` the folder's result. Of the earlier one, only those in `keep` stay."""
        superseded = {*self.listing.files, *self.listing.inherited} - set(keep)
        listing = replace(self.listing, fingerprint=fingerprint, is_whole=is_whole)
        self._commit(stage.relative_to(self.path).as_posix(), files, superseded, listing)
        for path in self.path.glob(".partial-*"):
            if _VERSION_1_SCRATCH.fullmatch(path.name):
                _remove(path)

    def mark_whole(self) -> None:
        self.listing = replace(self.listing, is_whole=True)
        _save(self.path / _LIST, asdict(self.listing))

    def end_run(self) -> None:
        """Keep the observations of a file's run as the cache. The run can then no longer be resumed over a result."""
        if self.unfinished.is_dir():
            shutil.rmtree(self.cache, ignore_errors=True)
            self.unfinished.replace(self.cache)

    def _check_way(self, names: Iterable[str], replaceable: set[str]) -> None:
        for name in names:
            path = self.path / name
            blocked_folder = os.path.lexists(path.parent) and not path.parent.is_dir()
            if blocked_folder or (os.path.lexists(path) and name not in replaceable):
                raise LivemeshError(
                    f"{path.parent if blocked_folder else path} is in the way, and is not on livemesh's list of its "
                    f"own files; move it, or choose another {self.flag}"
                )

    def _commit(self, stage: str, files: Staged, superseded: set[str], listing: Listing) -> None:
        if not files and not superseded:
            return
        replaceable = self.replaceable()
        self._check_way(files, replaceable)
        replaced = replaceable & set(files)
        for name in files if replaceable else ():  # A power cut must not leave empty files in place of whole ones.
            with (self.path / stage / name).open("r+b") as file:
                os.fsync(file.fileno())
        gone = superseded | set(files)
        entries = {name: entry for name, entry in listing.files.items() if name not in gone}
        entries |= {name: Entry.of(self.path / stage / name, export) for name, export in files.items()}
        after = replace(listing, files=entries, inherited=[name for name in listing.inherited if name not in gone])
        deleted = {name: entry.sha256 for name, entry in listing.files.items() if name in superseded - set(files)}
        plan = {"stage": stage, "replaced": sorted(replaced), "deleted": deleted, "listing": asdict(after)}
        _save(self.path / _PLAN, plan)
        self._carry_out_plan()
        self.listing = after

    def _carry_out_plan(self) -> None:
        """Every step can be done again, however far an earlier attempt came."""
        try:
            plan = json.loads((self.path / _PLAN).read_bytes())
            listing = Listing.from_json(plan["listing"])
            stage = self.recording if plan["stage"] == RECORDING else self.path / _STAGE
            replaced = set(plan["replaced"])
            deleted = {name: sha256 for name, sha256 in dict(plan["deleted"]).items() if is_result_name(name)}
        except (ValueError, KeyError, TypeError):
            (self.path / _PLAN).unlink()
            return
        waiting = sorted((name for name in listing.files if (stage / name).exists()), key=lambda name: name != MOTION)
        self._check_way(waiting, replaced)
        for name, sha256 in deleted.items():
            path = self.path / name
            if path.is_file() and digest(path) == sha256:  # A file that was edited has become the user's.
                path.unlink()
        for name in waiting if MOTION in waiting else ():
            if name != MOTION:
                (self.path / name).unlink(missing_ok=True)
        for name in waiting:
            (self.path / name).parent.mkdir(exist_ok=True)
            (stage / name).replace(self.path / name)
        for place in {name.partition("/")[0] for name in deleted}.intersection(PER_FRAME):
            with suppress(OSError):  # It stays unless it is empty.
                (self.path / place).rmdir()
        _save(self.path / _LIST, asdict(listing))
        shutil.rmtree(stage, ignore_errors=True)
        (self.path / _PLAN).unlink()


def read_listing(folder: Path) -> Listing:
    """A folder's list of its own files, without its lock."""
    try:
        return Listing.from_json(json.loads((folder / _LIST).read_bytes()))
    except (OSError, ValueError, KeyError, TypeError):
        return Listing.inferred(folder)


def is_finished(folder: Path) -> bool:
    """Whether a folder holds a whole result, and no run that is to replace it."""
    return is_motion_file(folder / MOTION) and read_listing(folder).is_whole and not (folder / UNFINISHED).is_dir()


def overlay_in(folder: Path) -> Path | None:
    """The overlay of the result in a folder. One that an earlier result or the user left there is not it."""
    listing = read_listing(folder)
    for name in OVERLAY_NAMES:
        belongs = MOTION not in listing.files or name in listing.files or name in listing.inherited
        if belongs and (folder / name).is_file():
            return folder / name
    return None


def _save(path: Path, values: Mapping[str, Any]) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(values), encoding="utf-8")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink()
