import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from livemesh.stream.threads import Backlog, on_thread


def test_items_arrive_in_order():
    assert list(on_thread((n for n in range(100)), 2, "test")) == list(range(100))


def test_an_error_reaches_the_caller_after_the_items_before_it():
    items = on_thread((1 // n for n in (1, 0)), 2, "test")
    assert next(items) == 1
    with pytest.raises(ZeroDivisionError):
        next(items)


@pytest.mark.parametrize("ahead", [1, 3])
def test_the_maker_waits_for_the_taker_and_ends_when_closed(ahead):
    made, closed, before = [], threading.Event(), threading.active_count()

    def endless():
        try:
            for n in itertools.count():
                made.append(n)
                yield n
        finally:
            closed.set()

    items = on_thread(endless(), ahead, "test")
    next(items)
    time.sleep(0.05)
    items.close()
    assert len(made) <= ahead + 2
    assert closed.is_set()
    assert threading.active_count() == before


@pytest.mark.parametrize("threads", [0, 1])
def test_a_backlog_is_done_by_whoever_waits_and_passes_errors_on(threads):
    with ThreadPoolExecutor(2) as pool:
        backlog = Backlog(pool.submit, threads)
        *results, failed = [backlog.add(partial(divmod, 6, n)) for n in (1, 2, 4, 0)]
        with pytest.raises(ZeroDivisionError):
            failed()
        assert [result() for result in results] == [(6, 0), (3, 0), (1, 2)]
