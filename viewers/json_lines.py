"""Live results for another program to read: the page's `result` messages, one a line."""

import errno
import json
import os
from collections.abc import Callable
from typing import TextIO

from ..scene.results.frames import FrameResult
from .web.messages import result_message


class JsonLines:
    """Call it with each result. When the reader has gone, it calls `on_closed`."""

    def __init__(self, output: TextIO, on_closed: Callable[[], object]) -> None:
        self._output = output
        self._on_closed = on_closed

    def __call__(self, result: FrameResult) -> None:
        line = json.dumps(result_message(result, None), separators=(",", ":"))
        try:
            print(line, file=self._output, flush=True)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows says the second of a closed pipe.
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._output.fileno())  # Python flushes it once more at exit.
            self._on_closed()
