"""The interface of a part."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...engines.engine import Evidence
from ...scene.arrays import Array
from ...scene.body_track import BodyTrack
from ...scene.camera import Camera
from ...trackers.people.appearance import Appearance
from ...trackers.people.track import Track
from ..observation import Column, Sightings
from ..sources.files import Frame

Job = Callable[[], None]


class InView(NamedTuple):
    """The people of one frame, in the order of their sightings."""

    frame: Frame
    people: Sequence[Appearance]
    tracks: Sequence[Track]
    """Keys under which a part can remember things about each person from one frame to the next."""
    is_second_look: bool
    """Whether someone is being followed back in time. `people` then lacks the frame's others."""


class Part:
    """A part overrides the steps that it takes part in. Observer and solver each have an instance of their own."""

    name: str
    columns: tuple[Column, ...]
    """What it observes. Its results go in `scene.results.frames.PART_COLUMNS`."""

    def jobs(self, in_view: InView, sightings: Sightings) -> Iterable[Job]:
        """What it takes to fill the part's columns of `sightings`. All are run side by side, and end before it is
        asked again."""
        return ()

    def guess_shapes(
        self, sightings: Sightings, evidence_of: Callable[[Sightings], Evidence]
    ) -> tuple[Array, Array] | None:
        """Before the fit: betas from some of a track's sightings, and the visibility of those sightings' landmarks."""
        return None

    def refine(self, track: BodyTrack, sightings: Sightings, cameras: Sequence[Camera], swapped: Array) -> BodyTrack:
        """After the fit, on one person's rows or on one frame's.

        `swapped` is (n, 33): the landmarks whose sides the network is found to have mistaken.
        """
        return track
