"""Keeping offline work from starving live sessions, which share its cores."""

import threading
import time

HEAVY = 3.0
"""While anyone is live, a step that runs the networks waits for this many live results."""
LIGHT = 0.25
"""The same for a step that only draws or encodes a frame."""
QUIET_S = 1.0
"""With no live result for this long, nobody is live."""


class Pace:
    """Live results earn the steps of offline work. So if live sessions slow down, that work slows with them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._earned = 0.0
        self._live_s = -QUIET_S

    def count_live_result(self) -> None:
        with self._changed:
            self._earned = min(self._earned + 1, HEAVY)
            self._live_s = time.monotonic()
            self._changed.notify_all()

    def wait(self, cost: float) -> None:
        with self._changed:
            while self._earned < cost and (left_s := self._live_s + QUIET_S - time.monotonic()) > 0:
                self._changed.wait(left_s)
            self._earned = max(self._earned - cost, 0)
