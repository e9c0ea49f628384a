"""Sources whose frames come at their own pace. Only the newest frame is kept, so delay never builds up."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Generic, TypeVar

from ...scene.arrays import Image
from .files import Frame

Item = TypeVar("Item")

RETRY_S = 0.5
"""Between attempts to open a source that has been lost."""
RATE_S, NOTICE_S = 3.0, 4.0
"""The rate of tracking is measured over the first, and a passing notice stands for the second."""
BEHIND = 0.7
"""It is said when the share of frames that are tracked falls below this, and again each time it falls by as much."""


class Newest(Generic[Item]):
    """Passes items from any thread to one that iterates. An item that has not been taken gives way to the next."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[Item] = []
        self._error: Exception | None = None
        self.closed = threading.Event()

    def put(self, item: Item) -> None:
        with self._changed:
            if not self.closed.is_set():
                self._waiting = [item]
                self._changed.notify()

    def close(self, error: Exception | None = None) -> None:
        """Iteration ends after the item that is waiting, by raising `error` if there is one."""
        with self._changed:
            if not self.closed.is_set():
                self._error = error
                self.closed.set()
                self._changed.notify()

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                while not self._waiting and not self.closed.is_set():
                    self._changed.wait(0.25)  # Windows delivers Ctrl-C only between waits.
                if not self._waiting:
                    break
                item = self._waiting.pop()
            yield item
        if self._error:
            raise self._error


class _Rate:
    """How many of a source's frames are taken."""

    def __init__(self) -> None:
        self._first: tuple[int, float] | None = None
        self._taken = 0
        self._said_share = 1.0

    def notice(self, number: int, time_s: float) -> str:
        """Count a frame as taken. Gives a sentence if tracking has fallen further behind."""
        first_number, first_s = self._first = self._first or (number - 1, time_s)
        self._taken += 1
        if (span_s := time_s - first_s) < RATE_S:
            return ""
        taken = self._taken
        offered = number - first_number
        self._taken = 0
        self._first = (number, time_s)
        if taken >= BEHIND * self._said_share * offered:
            return ""
        self._said_share = taken / offered
        return f"Cannot keep up: tracking {taken / span_s:.0f} of {offered / span_s:.0f} frames a second."


class LiveSource:
    """A source that is fed through `put`: from outside, or by a subclass's `read`."""

    live = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.damage = ""
        self.frame_count: int | None = None
        self.on_status: Callable[[str], object] = lambda status: None
        """Told in a sentence when frames stop coming or many are dropped, and with an empty one when that is old."""
        self.received_s = 0.0
        """When the frame last taken arrived, by `time.perf_counter`."""
        self._newest = Newest[tuple[int, float, float, Callable[[], Image]]]()
        self._count = 0
        self._start_s = 0.0
        self._status = ""
        self._is_lost = False
        self._said_s = 0.0

    def put(self, picture: Callable[[], Image], time_s: float | None = None) -> None:
        """`picture` is called only if the frame is used. Its time is that of its arrival, unless it is given."""
        now_s = time.perf_counter()
        if not self._count:
            self._start_s = now_s
        if self._is_lost or now_s - self._said_s > NOTICE_S:
            self._say("The picture is back." if self._is_lost else "")
            self._is_lost = False
        self._newest.put((self._count, now_s - self._start_s if time_s is None else time_s, now_s, picture))
        self._count += 1

    def close(self) -> None:
        """From any thread: end `frames`, whether or not any are coming."""
        self._newest.close()

    def frames(self) -> Generator[Frame]:
        reader = threading.Thread(target=self._read_all, name="livemesh-source", daemon=True)
        reader.start()
        rate = _Rate()
        try:
            for number, time_s, self.received_s, picture in self._newest:  # noqa: B020
                if notice := rate.notice(number, time_s):
                    self._say(notice)
                yield Frame(number, time_s, picture())
        finally:
            self.close()
            reader.join(1)  # One that is waiting for a silent host ends by itself.

    def read(self) -> None:
        """Runs on a thread of its own, and puts frames for as long as `wait` allows. Returning ends the source."""
        self._newest.closed.wait()

    def wait(self, seconds: float = 0.0) -> bool:
        """Whether the source is still open after that long."""
        return not self._newest.closed.wait(max(seconds, 0))

    def lost(self, status: str) -> None:
        """Say why no frames are coming, and pause before the next attempt."""
        self._is_lost = True
        self._say(status)
        self.wait(RETRY_S)

    def _say(self, status: str) -> None:
        if status != self._status and self.wait():
            self._status = status
            self._said_s = time.perf_counter()
            self.on_status(status)

    def _read_all(self) -> None:
        try:
            self.read()
        except Exception as error:
            self._newest.close(error)
        self.close()
