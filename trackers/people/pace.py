"""How sparingly the image networks are run at each quality."""

import math
from typing import NamedTuple

ROUND_S = 0.21
"""The longest that anyone in a file goes without a sighting. The lifter's temporal context spans no longer gaps."""
MOMENT_S = 0.024
"""A frame that comes sooner than this after the last one used is left to the solver to fill in."""


class Pace(NamedTuple):
    moment_s: float
    """The least time between two frames that are used."""
    round_s: float
    """In a file, the longest time between two frames in which everyone is sighted."""
    slack: float
    """A factor on every limit within which optical flow stands in for the landmark network; 0 never lets it."""
    search: float
    """A factor on the network runs that the search earns each second."""
    patience: int
    """A factor on the wait before looking again for someone who is lost."""

    @property
    def longest_gap_s(self) -> float:
        """Between sightings of someone who is in view, with room for a frame that comes a little late."""
        return 1.05 * self.round_s


EVERY_FRAME = Pace(moment_s=0.0, round_s=0.0, slack=0.0, search=math.inf, patience=1)
PACES = {
    "fast": Pace(MOMENT_S, ROUND_S, slack=2.5, search=0.5, patience=5),
    "balanced": Pace(MOMENT_S, ROUND_S, slack=1.0, search=1.0, patience=3),
    "full": EVERY_FRAME,
    "best": EVERY_FRAME,
}
