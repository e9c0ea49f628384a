"""The widths of trunk and limbs in the landmark network's silhouette, which show a person's shape."""

from collections.abc import Callable, Iterator
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ...engines.engine import Evidence
from ...engines.models import Models
from ...engines.vision import silhouette
from ...engines.vision.landmarker import Sighting
from ...scene.arrays import Array
from ...trackers.frame import Frame
from ...trackers.people.track import Track
from ..observation import Column, Sightings
from .part import InView, Job, Part

WIDTHS_PX = Column("silhouette_widths_px", "f2", silhouette.SHAPE)
AGES_S = (0.0, 0.6, 1.8, 5.0)
"""When in a track's life its silhouette is measured, or as soon after as the person is clear and alone."""


class SilhouettePart(Part):
    name = "silhouettes"
    columns = (WIDTHS_PX,)

    def __init__(self, models: Models) -> None:
        self._models = models
        self._counts: WeakKeyDictionary[Track, int] = WeakKeyDictionary()

    def jobs(self, in_view: InView, sightings: Sightings) -> Iterator[Job]:
        """Only the first person who is due is measured, since the mask costs a further run of the network."""
        frame, people, tracks, is_second_look = in_view
        for n, (person, track) in enumerate(zip(people, tracks, strict=True)):
            count = self._counts.get(track, 0)
            is_due = not is_second_look and count < len(AGES_S) and frame.time_s - track.first_s >= AGES_S[count]
            overlapped = (person.overlaps(other) for other in people if other is not person)
            if is_due and silhouette.is_measurable(person.sighting) and not any(overlapped):
                self._counts[track] = count + 1
                yield partial(self._measure, frame, person.sighting, sightings.column(WIDTHS_PX)[n])
                return

    def _measure(self, frame: Frame, sighting: Sighting, widths_px: Array) -> None:
        widths_px[:] = silhouette.measure_silhouette(self._models.landmarker, frame.pixels, sighting)

    def guess_shapes(
        self, sightings: Sightings, evidence_of: Callable[[Sightings], Evidence]
    ) -> tuple[Array, Array] | None:
        if not len(measured := sightings[np.flatnonzero(sightings.column(WIDTHS_PX).any((1, 2)))]):
            return None
        evidence = evidence_of(measured)
        focal_px = np.array([camera.K[1, 1] for camera in evidence.cameras])
        widths = measured.column(WIDTHS_PX) / focal_px[:, None, None]
        return self._models.engine.guess_shape(evidence, widths), evidence.rays.visibility
