"""Running the pipeline's stages side by side, and timing them."""

import itertools
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

Item = TypeVar("Item")


def on_thread(items: Generator[Item], ahead: int, name: str) -> Generator[Item]:
    """The same items, made on a thread of their own and at most `ahead` in advance.

    The thread's errors are raised here. Closing this generator closes `items` and waits for the thread.
    """
    waiting: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(ahead)
    unwanted = threading.Event()

    def produce() -> None:
        ending = None
        try:
            with closing(items):
                for item in items:
                    waiting.put((item,))
                    if unwanted.is_set():
                        return
        except BaseException as error:
            ending = error
        if not unwanted.is_set():
            waiting.put(ending)

    thread = threading.Thread(target=produce, name=f"livemesh-{name}", daemon=True)
    thread.start()
    try:
        while (message := waiting.get()) is not None:
            if isinstance(message, BaseException):
                raise message
            yield message[0]
    finally:
        unwanted.set()
        with suppress(queue.Empty):
            waiting.get_nowait()  # Makes room for the one item that the thread may still put.
        thread.join()


def peeking(items: Iterator[Item], most: int) -> Iterator[tuple[Item, Iterator[Item]]]:
    """Each item, with up to `most` of those after it. They are made early only if they are asked for."""
    early: deque[Item] = deque()

    def following() -> Iterator[Item]:
        yield from early
        for later in itertools.islice(items, most - len(early)):
            early.append(later)
            yield later

    for item in items:
        yield item, following()
        while early:
            yield early.popleft(), following()


def in_order(
    pool: Executor, function: Callable[..., Item], jobs: Iterable[tuple[Any, ...]], ahead: int
) -> Iterator[Item]:
    """As `pool.map` over tuples of arguments, but with at most `ahead` results held."""
    waiting: deque[Future[Item]] = deque()
    for arguments in jobs:
        waiting.append(pool.submit(function, *arguments))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


class Backlog:
    """Jobs that can wait. They take only some of a pool's threads, which leaves a core to those that cannot."""

    def __init__(self, submit: Callable[[Callable[[], None]], object], threads: int) -> None:
        self._submit = submit
        self._free = threading.Semaphore(threads)
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def add(self, job: Callable[[], Item]) -> Callable[[], Item]:
        """Gives the function that waits for its result. That does other jobs meanwhile."""
        future: Future[Item] = Future()
        self._jobs.append((job, future))
        if self._free.acquire(blocking=False):
            self._submit(self._work)

        def result() -> Item:
            while not future.done() and self._did_one():
                pass
            return future.result()

        return result

    def _work(self) -> None:
        while self._did_one():
            pass
        self._free.release()

    def _did_one(self) -> bool:
        try:
            job, future = self._jobs.popleft()
        except IndexError:
            return False
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)
        return True


class Stopwatch:
    """Seconds spent in each stage, added up over threads."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self.seconds[stage] += time.perf_counter() - start

    def call(self, stage: str, function: Callable[..., Item], *arguments: object) -> Item:
        with self.timing(stage):
            return function(*arguments)

    def each(self, stage: str, items: Generator[Item]) -> Generator[Item]:
        """The same items, with the time that they take to make counted."""
        with closing(items):
            while (item := self.call(stage, next, items, None)) is not None:
                yield item
