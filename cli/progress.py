"""Progress bars in the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm

from ..exports.progress import OnProgress, Progress


@contextmanager
def progress_bars() -> Iterator[OnProgress]:
    """A callback that shows a bar for each stage in turn."""
    bar: tqdm[NoReturn] | None = None

    def show(progress: Progress) -> None:
        nonlocal bar
        if bar is not None and progress.done:
            bar.update()
            return
        if bar is not None:
            bar.close()
        unit = " files" if progress.stage.startswith("Exporting") else " frames"
        bar = tqdm(desc=progress.stage, total=progress.total, unit=unit, leave=False, disable=None)

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()
