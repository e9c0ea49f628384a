"""How long work reports its progress."""

import itertools
from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    stage: str
    """`Tracking`, `Drawing`, or `Exporting` and a format."""
    done: int
    total: int | None


OnProgress = Callable[[Progress], object]
"""A callback on the thread that does the work. An exception that it raises ends the work."""


def unwatched(_: Progress) -> None:
    """The callback for work that nobody watches."""


def begin_stage(stage: str, total: int | None, on_progress: OnProgress) -> Callable[[], object]:
    """Report a stage's start, and give the function to call after each of its steps."""
    done = itertools.count()

    def advance() -> None:
        on_progress(Progress(stage, next(done), total))

    advance()
    return advance
