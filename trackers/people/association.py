"""Who is who: giving each frame's sightings to tracks, starting tracks, and ending them."""

import math
from collections.abc import Collection, Container, Iterable, Mapping, Sequence

import numpy as np

from ...engines.vision.bystanders import Figure
from ...scene.region import REGION_M, Region
from ..frame import Frame
from .appearance import Appearance, Portrait
from .track import MAX_COST, Track

MIN_SCORE = 0.5
MIN_NEW_SCORE = 0.9
MIN_NEW_HEAT_PEAK = (200, 500), (0.46, 0.58)
"""By the side of the region in pixels: small people are blurred, but something large and unclear is no person."""
MAX_BUST_LEAN_RAD = 0.5
MIN_LEANING_BUST_HEAT_PEAK = 0.7
"""Any blob at the picture's edge can pass for a head and shoulders that lean in, so those must be very clear."""
MAX_GAP_S = 3.0
"""How long an unseen person keeps their id. Longer survives more occlusion, but may hand the id to a stranger."""
RETRY_S = 0.1
"""How often to look again where an unseen person should be. The wait grows with their absence."""
TANGLE_M = 0.6
TANGLE_STEP_S = 0.03
MIN_TANGLE_PX = 400
"""People whose hips are this close in the picture are sighted this often, if their regions are this large. Each is
painted out of the other's crop, which needs their limbs to be where they were last seen."""
POSTER_S = 2.0
"""Someone whose picture has not changed at all in this long is taken for a poster, unless large and alone."""
MORE_PROMINENT = 1.3
"""With no room for another person, a newcomer must look this much larger than someone to take their place."""


def is_person(person: Appearance) -> bool:
    """Clear enough to start a track."""
    clear = person.sighting.heat_peak > float(np.interp(person.side_px, *MIN_NEW_HEAT_PEAK))
    is_bust = bool(np.isnan(person.colours[1:]).all())
    if is_bust and math.cos(person.sighting.region.turn_rad) < math.cos(MAX_BUST_LEAN_RAD):
        clear = person.sighting.heat_peak > MIN_LEANING_BUST_HEAT_PEAK
    return person.in_view and person.sighting.score > MIN_NEW_SCORE and clear


def is_another(person: Appearance, others: Iterable[Appearance]) -> bool:
    return person.in_view and person.sighting.score >= MIN_SCORE and not any(map(person.is_same_body, others))


def distinct(found: Iterable[Appearance], others: Collection[Appearance] = ()) -> list[Appearance]:
    """The clearest sighting of each body, but for those of `others`."""
    bodies: list[Appearance] = []
    for person in sorted(found, key=lambda person: -person.sighting.heat_peak):
        if is_another(person, (*bodies, *others)):
            bodies.append(person)
    return bodies


def _is_part(person: Appearance, bodies: Sequence[Appearance]) -> bool:
    """The network can make a whole small person of a larger one's arm or chest, but not a clear one."""
    boxes = (other.sighting.box_px for other in bodies if other.side_px > 1.6 * person.side_px)
    within = any(((person.spine_px > box[:2]) & (person.spine_px < box[2:])).all() for box in boxes)
    return within and person.sighting.heat_peak < MIN_NEW_HEAT_PEAK[1][-1]


def match_greedily(costs: Iterable[tuple[float, int, int]], max_cost: float) -> dict[int, int]:
    """The track id for each sighting that gets one, from (cost, track id, sighting), cheapest first."""
    owners: dict[int, int] = {}
    for cost, track_id, n in sorted(costs):
        if cost < max_cost and n not in owners and track_id not in owners.values():
            owners[n] = track_id
    return owners


class NearestIds:
    """Ids by position alone, for people whom another program has found."""

    MAX_DISTANCE = 0.5
    """As a share of the region's side."""

    def __init__(self) -> None:
        self._last_seen: dict[int, tuple[Region, float]] = {}
        self._next_id = 0

    def update(self, regions: Sequence[Region], time_s: float) -> list[int]:
        self._last_seen = {i: last for i, last in self._last_seen.items() if time_s - last[1] <= MAX_GAP_S}
        distances = [
            (math.dist(region[:2], last[:2]) / last.side_px, track_id, n)
            for n, region in enumerate(regions)
            for track_id, (last, _) in self._last_seen.items()
        ]
        ids = match_greedily(distances, self.MAX_DISTANCE)
        for n, region in enumerate(regions):
            if n not in ids:
                ids[n] = self._next_id
                self._next_id += 1
            self._last_seen[ids[n]] = region, time_s
        return [ids[n] for n in range(len(regions))]

    def forget(self) -> None:
        self._last_seen.clear()


class Associator:
    """Ids by position, pose and clothes, for the people whom our own networks find."""

    def __init__(self, max_people: int) -> None:
        self.tracks: dict[int, Track] = {}
        self.posters: set[int] = set()
        self._max_people = max_people
        self.next_id = 0
        self._portraits: dict[int, Portrait] = {}  # Of those who have not moved yet.

    def due(self, time_s: float, is_round: bool, patience: int = 1, besides: Container[int] = ()) -> dict[int, Track]:
        """Whom to look for in a frame. In a round that is everyone in view, and otherwise those who move quickly."""
        wanted = {}
        for track_id, track in self.tracks.items():
            absent_s = track.tried_s - track.seen_s
            wait_s = patience * min(absent_s, RETRY_S * (1 + absent_s)) / 2 if track.lost else track.step_s
            if not track.lost and self._is_in_a_tangle(track):
                wait_s = min(wait_s, TANGLE_STEP_S)
            if track_id not in besides and ((is_round and not track.lost) or time_s - track.tried_s >= wait_s):
                wanted[track_id] = track
                track.tried_s = max(track.tried_s, time_s)
        return wanted

    def _is_in_a_tangle(self, track: Track) -> bool:
        person = track.appearance
        others = (other.appearance for other in self.tracks.values() if other is not track and not other.lost)
        return person.side_px > MIN_TANGLE_PX and any(
            math.dist(person.sighting.region[:2], other.sighting.region[:2]) < TANGLE_M / REGION_M * person.side_px
            for other in others
            if other.side_px > MIN_TANGLE_PX
        )

    def figures(self, time_s: float, wanted_id: int | None = None) -> list[Figure]:
        """Where those who are in view should be."""
        return [
            track.figure_at(time_s)._replace(wanted=i == wanted_id)
            for i, track in self.tracks.items()
            if not track.lost
        ]

    def update(
        self, frame: Frame, found: Sequence[Appearance], passed: Mapping[int, Appearance] | None = None
    ) -> dict[int, Appearance]:
        """Take in all that a frame's regions and search showed, and return who was sighted.

        Those who were `passed` are in view but were not looked at. While there are any, nobody new is taken on.
        """
        time_s = frame.time_s
        passed = passed or {}
        bodies = distinct(found, passed.values())
        self.tracks = {i: track for i, track in self.tracks.items() if abs(time_s - track.seen_s) <= MAX_GAP_S}
        sought = [(i, track) for i, track in self.tracks.items() if i not in passed]
        costs = [(track.cost(person, time_s), i, n) for i, track in sought for n, person in enumerate(bodies)]
        owners = match_greedily(costs, MAX_COST)

        wanted = [
            n
            for n, person in enumerate(bodies)
            if n in owners or (not passed and is_person(person) and not _is_part(person, bodies))
        ]
        wanted.sort(key=lambda n: -self._prominence(bodies[n], owners.get(n)))
        present = {}
        for n in wanted[: self._max_people - len(passed)]:
            person = bodies[n]
            alone = not any(other is not person and other.overlaps(person) for other in (*bodies, *passed.values()))
            if (track_id := owners.get(n, self.next_id)) == self.next_id:
                self.next_id += 1
                self.tracks[track_id] = Track(person, time_s)
                self._portraits[track_id] = Portrait(person, frame)
            else:
                self.tracks[track_id].follow(person, time_s, alone)
                if alone and track_id in self._portraits and self._portraits[track_id].has_changed(frame):
                    del self._portraits[track_id]
            present[track_id] = person
        for track_id, track in self.tracks.items():
            track.lost = track_id not in present and track_id not in passed
        self._portraits = {i: portrait for i, portrait in self._portraits.items() if i in self.tracks}
        if not passed:
            self.posters = {i for i in self._portraits.keys() & present if self._is_poster(i, present, frame)}
        return dict(sorted(present.items()))

    def _is_poster(self, track_id: int, present: dict[int, Appearance], frame: Frame) -> bool:
        person = present[track_id]
        others = [other for i, other in present.items() if i != track_id]
        if not others and person.side_px > 0.7 * frame.size_px[1]:
            return False
        hidden_from_check = track_id not in self.posters and any(person.overlaps(other) for other in others)
        return frame.time_s - self.tracks[track_id].first_s > POSTER_S and not hidden_from_check

    def _prominence(self, person: Appearance, track_id: int | None) -> float:
        following = track_id is not None and not self.tracks[track_id].lost
        return (
            person.side_px
            * person.sighting.confidence**2
            * (0 if track_id in self.posters else MORE_PROMINENT if following else 1)
        )
