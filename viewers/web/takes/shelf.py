"""The folder of takes: whose each is, how long it stays, and how much room they may use."""

import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from ....scene.errors import LivemeshError
from ..limits import Limits
from .take import MAX_NAME_CHARACTERS, RECORD, Choices, Kind, Take, safe_file_name

MIN_FREE_BYTES = 256 * 1024**2
"""With less, no more footage is taken, so that what has come can still be solved."""


class Shelf:
    def __init__(self, folder: Path, limits: Limits, is_shared: bool) -> None:
        """The takes of a server that `is_shared` with other machines expire, and are held to the `limits`."""
        self.folder = folder
        self.keep_s = limits.keep_s if is_shared else None
        self._limits = limits
        self._takes: dict[tuple[str, str], Take] = {}
        self._bytes: dict[Take, int] = {}
        self._claims: dict[Take, FileLock] = {}
        for record in folder.glob(f"*/{RECORD}"):
            with suppress(OSError, ValueError, LookupError, TypeError):  # It is damaged, or another server is at it.
                take = Take.load(record.parent)
                self._claim(take)
                self._takes[take.owner, take.id] = take
                self._bytes[take] = take.measure_bytes() if take.expires_s else 0

    def all(self) -> list[Take]:
        """The newest is first."""
        return sorted(self._takes.values(), key=lambda take: -take.created_s)

    def find(self, owner: str, take_id: str) -> Take | None:
        return self._takes.get((owner, take_id))

    def add(self, owner: str, take_id: str, name: str, kind: Kind, file_name: str, choices: Choices) -> Take:
        self.check_queue(owner)
        file_name = safe_file_name(file_name)
        take = Take(
            folder=self.folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{Path(file_name).stem}-{secrets.token_hex(3)}",
            id=take_id,
            owner=owner,
            name=name[:MAX_NAME_CHARACTERS],
            kind=kind,
            file_name=file_name,
            expires_s=self.keep_s and time.time() + self.keep_s,
            wanted=choices,
        )
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self.check_room(take)
        take.footage.parent.mkdir(parents=True)
        self.save(take)
        self._takes[owner, take_id] = take
        return take

    def save(self, take: Take) -> None:
        self._claim(take)
        take.save()

    def forget(self, take: Take) -> None:
        """Take it off the list. Its folder is the caller's to delete."""
        self._takes.pop((take.owner, take.id), None)
        self._bytes.pop(take, None)
        self._release(take)

    def check_queue(self, owner: str) -> None:
        owners = [take.owner for take in self.all() if take.is_busy and self.keep_s]
        if owners.count(owner) >= self._limits.queued_takes_each:
            raise LivemeshError(f"You have {owners.count(owner)} takes in the queue. Wait for one, or cancel it.")
        if len(owners) >= self._limits.queued_takes:
            raise LivemeshError("The server's queue is full. Try again in a few minutes.")

    def check_room(self, take: Take, more_bytes: int = 0) -> None:
        """From any thread: refuse to let a take grow by that much, if it may not."""
        if shutil.disk_usage(self.folder).free - more_bytes < MIN_FREE_BYTES:
            raise LivemeshError("The server's disk is full.")
        if not self.keep_s:
            return
        self._bytes[take] = take.measure_bytes()
        others = sum(self._bytes.get(other, 0) for other in self.all() if other.expires_s and other is not take)
        if others + self._bytes[take] + more_bytes > self._limits.kept_bytes:
            raise LivemeshError("The server's room for takes is full. Delete one of yours, or try again later.")
        self._bytes[take] += more_bytes

    def close(self) -> None:
        for take in list(self._claims):
            self._release(take)

    def _claim(self, take: Take) -> None:
        """Servers may share the folder. A take that is busy is locked, so that one that starts leaves it alone."""
        if not take.is_busy:
            self._release(take)
        elif take not in self._claims:
            lock = FileLock(take.folder / ".claim", thread_local=False)
            lock.acquire(blocking=False)
            self._claims[take] = lock

    def _release(self, take: Take) -> None:
        if lock := self._claims.pop(take, None):
            lock.release()
