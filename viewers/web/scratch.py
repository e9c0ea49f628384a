"""A visitor's temporary folder, which does not outlive the server, however that ends."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "livemesh-visit-"
_LOCK = ".lock"
_JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


class Scratch:
    """A small process deletes the folder when its input closes, which the system sees to even after a kill."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = FileLock(self.path / _LOCK, thread_local=False)
        self._lock.acquire()
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _JANITOR, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def close(self) -> None:
        self._lock.release()
        shutil.rmtree(self.path, ignore_errors=True)  # On Windows, Ctrl-C reaches the janitor too.
        self._janitor.communicate()


def delete_abandoned() -> None:
    """Delete the folders that no running server holds, as a power cut leaves them."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):  # It is held, or it is another user's.
            if not lock.parent.is_symlink():
                with FileLock(lock, timeout=0):
                    pass
                shutil.rmtree(lock.parent)
