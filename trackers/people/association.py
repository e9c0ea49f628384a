"""Who is who: giving each frame's sightings to tracks, starting tracks, and ending them."""

from collections.abc import Container, Iterable, Sequence

import numpy as np

from ...engines.vision.bystanders import Figure
from ...scene.arrays import Image
from ...scene.region import Region
from .appearance import Appearance, Portrait
from .track import MAX_COST, Track

MIN_SCORE = 0.5
MIN_NEW_SCORE = 0.9
MIN_NEW_HEAT_PEAK = (200, 500), (0.46, 0.58)
"""By the side of the region in pixels: small people are blurred, but something large and unclear is no person."""
MAX_GAP_S = 3.0
"""How long an unseen person keeps their id. Longer survives more occlusion, but may hand the id to a stranger."""
RETRY_S = 0.1
"""How often to look again where an unseen person should be. The wait grows with their absence."""
POSTER_S = 2.0
"""Someone whose picture has not changed at all in this long is taken for a poster, unless large and alone."""
MORE_PROMINENT = 1.3
"""With no room for another person, a newcomer must look this much larger than someone to take their place."""


def is_person(look: Appearance) -> bool:
    """Clear enough to start a track."""
    clear = look.sighting.heat_peak > float(np.interp(look.side_px, *MIN_NEW_HEAT_PEAK))
    return look.in_view and look.sighting.score > MIN_NEW_SCORE and clear


def is_another(look: Appearance, others: Iterable[Appearance]) -> bool:
    return look.in_view and look.sighting.score >= MIN_SCORE and not any(map(look.is_same_body, others))


def _is_part(look: Appearance, bodies: Sequence[Appearance]) -> bool:
    """The network can make a whole small person of a larger one's arm or chest, but not a clear one."""
    boxes = (other.sighting.box_px for other in bodies if other.side_px > 1.6 * look.side_px)
    within = any(((look.spine_px > box[:2]) & (look.spine_px < box[2:])).all() for box in boxes)
    return within and look.sighting.heat_peak < MIN_NEW_HEAT_PEAK[1][-1]


class Associator:
    def __init__(self, max_people: int) -> None:
        self.tracks: dict[int, Track] = {}
        self.posters: set[int] = set()
        self._max_people = max_people
        self.next_id = 0
        self._portraits: dict[int, Portrait] = {}  # Of those who have not moved yet.

    def regions(self, time_s: float, besides: Container[int] = ()) -> dict[int, Region]:
        """Where to look for each person in a frame."""
        wanted = {}
        for track_id, track in self.tracks.items():
            wait_s = min(track.tried_s - track.seen_s, RETRY_S * (1 + track.tried_s - track.seen_s))
            if track_id not in besides and (not track.lost or time_s - track.tried_s >= wait_s / 2):
                wanted[track_id] = track.region_at(time_s)
                track.tried_s = time_s
        return wanted

    def figures(self, time_s: float, wanted_id: int | None = None) -> list[Figure]:
        """Where those who are in view should be."""
        return [
            track.figure_at(time_s)._replace(wanted=i == wanted_id)
            for i, track in self.tracks.items()
            if not track.lost
        ]

    def update(self, image: Image, time_s: float, looks: Sequence[Appearance]) -> dict[int, Appearance]:
        """Take in all that a frame's regions and search showed, and return its people."""
        bodies: list[Appearance] = []
        for look in sorted(looks, key=lambda look: -look.sighting.heat_peak):
            if is_another(look, bodies):
                bodies.append(look)
        self.tracks = {i: track for i, track in self.tracks.items() if abs(time_s - track.seen_s) <= MAX_GAP_S}
        costs = [(t.cost(look, time_s), i, n) for i, t in self.tracks.items() for n, look in enumerate(bodies)]
        owners: dict[int, int] = {}
        for cost, track_id, n in sorted(costs):
            if cost < MAX_COST and n not in owners and track_id not in owners.values():
                owners[n] = track_id

        wanted = [n for n, look in enumerate(bodies) if n in owners or (is_person(look) and not _is_part(look, bodies))]
        wanted.sort(key=lambda n: -self._prominence(bodies[n], owners.get(n)))
        present = {}
        for n in wanted[: self._max_people]:
            look = bodies[n]
            alone = not any(other is not bodies[n] and other.overlaps(bodies[n]) for other in bodies)
            if (track_id := owners.get(n, self.next_id)) == self.next_id:
                self.next_id += 1
                self.tracks[track_id] = Track(look, time_s)
                self._portraits[track_id] = Portrait(look, image)
            else:
                self.tracks[track_id].follow(look, time_s, alone)
                if alone and track_id in self._portraits and self._portraits[track_id].has_changed(image):
                    del self._portraits[track_id]
            present[track_id] = look
        for track_id, track in self.tracks.items():
            track.lost = track_id not in present
        self._portraits = {i: portrait for i, portrait in self._portraits.items() if i in self.tracks}
        self.posters = {i for i in self._portraits.keys() & present if self._is_poster(i, present, image, time_s)}
        return dict(sorted(present.items()))

    def _is_poster(self, track_id: int, present: dict[int, Appearance], image: Image, time_s: float) -> bool:
        look = present[track_id]
        others = [other for i, other in present.items() if i != track_id]
        if not others and look.side_px > 0.7 * len(image):
            return False
        hidden_from_check = track_id not in self.posters and any(look.overlaps(other) for other in others)
        return time_s - self.tracks[track_id].first_s > POSTER_S and not hidden_from_check

    def _prominence(self, look: Appearance, track_id: int | None) -> float:
        following = track_id is not None and not self.tracks[track_id].lost
        return (
            look.side_px
            * look.sighting.confidence**2
            * (0 if track_id in self.posters else MORE_PROMINENT if following else 1)
        )
