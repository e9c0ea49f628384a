"""The frames of a file that are held back, so that what is seen later can still add sightings to them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from ...engines.vision.landmarker import Sighting
from ...trackers.camera.shots import CameraEvidence
from ...trackers.people.appearance import Appearance
from ...trackers.people.association import is_another
from ...trackers.people.follower import Follower, Passed
from ...trackers.people.pace import Pace
from ...trackers.people.track import MAX_COST, Track
from ...trackers.people.turnover import is_clear, looked_again, may_have_turned_over
from ..observation import Sightings
from ..sources.files import Frame
from .observer import Observed

LOOKBACK_S = 3.0
LOOKBACK_BYTES = 120_000_000
"""Frames are held this long, so that someone who is found late can be followed back through them."""
TURNOVER_BYTES = 300_000_000
"""The limit while a second look may need the oldest frame."""
LOOKBACK_GAP_S = 0.3
"""Someone is followed past a loss that is no longer than this."""

Bridge = Callable[[], dict[int, Sighting | None]]
"""Waits for one person's sightings in a gap, by frame number."""


@dataclass(eq=False)
class Moment:
    """A frame that is used, though perhaps nobody is looked at in it."""

    frame: Frame
    camera: Callable[[], CameraEvidence]
    is_round: bool
    """Whether everyone was due."""
    skipped: list[Observed]
    """The frames just before it, which are not used."""
    sighted: dict[int, Appearance]
    in_view: dict[int, Appearance]
    """The sighted, and the others as they are expected to be."""
    sightings: list[Sightings]
    bridges: dict[int, Bridge] = field(default_factory=dict)
    second_looks: dict[int, Bridge] = field(default_factory=dict)
    """These overrule both the sightings and the bridges."""

    def others(self, track_id: int) -> list[Appearance]:
        return [person for i, person in self.in_view.items() if i != track_id]

    def revised(self) -> dict[int, Sighting | None]:
        """Waits for the sightings that hindsight adds or replaces. None takes one away."""
        number = self.frame.number
        added = {i: bridge().get(number) for i, bridge in self.bridges.items() if i not in self.sighted}
        return added | {i: looks()[number] for i, looks in self.second_looks.items() if number in looks()}


@dataclass(eq=False)
class Hindsight:
    follower: Follower
    pace: Pace
    max_people: int
    put_off: Callable[[Bridge], Bridge]
    """Starts a job that can wait."""
    rows_of: Callable[[Frame, int, Track], Sightings]
    """Observes the parts of a track's person, who has just been sighted in a frame."""
    _held: deque[Moment] = field(default_factory=deque)  # Oldest first.
    _last_clear_s: dict[int, float] = field(default_factory=dict)

    def hold(self, moment: Moment) -> None:
        self._held.append(moment)

    def released(self, all_of_them: bool) -> Iterator[Moment]:
        """Those that can be held no longer. All from the latest round on must be, since their gaps are still open."""
        held = self._held
        while held and (all_of_them or self._is_overfull()):
            yield held.popleft()

    def catch_up(self, track_id: int, track: Track) -> bool:
        """Follow a track in shorter steps through the frames since its last sighting. Gives whether there were any."""
        last, passed = self._since_sighted(track_id, len(self._held))
        if last is None or not passed:
            return False
        track.step_s = abs(passed[-1].frame.time_s - track.seen_s) / 2
        self._walk(track_id, track, last, passed, gap_s=0.0)
        return True

    def join(self, track_id: int, was_in_view: bool) -> None:
        """Fill in what lies before a sighting in the newest frame: the gap since the last one, or their arrival."""
        newest = self._held[-1]
        last, passed = self._since_sighted(track_id, len(self._held) - 1)
        if was_in_view and last:
            self._bridge(track_id, [last, *passed, newest])
        else:
            backwards = Track(newest.sighted[track_id], newest.frame.time_s)
            self._walk(track_id, backwards, newest, passed[::-1], LOOKBACK_GAP_S)
        if is_clear(newest.sighted[track_id]):
            self._look_again(track_id)

    def _look_again(self, track_id: int) -> None:
        """Start on each doubtful stretch that has ended since someone was last clear."""
        since_s = self._last_clear_s.get(track_id, 0.0)
        self._last_clear_s[track_id] = self._held[-1].frame.time_s
        held = [moment for moment in self._held if moment.frame.time_s >= since_s]
        seen = [moment.sighted.get(track_id) for moment in held]
        for first, last in pairwise(n for n, person in enumerate(seen) if is_clear(person)):
            if may_have_turned_over(seen[first : last + 1], [each.frame.time_s for each in held[first : last + 1]]):
                frames = [Passed(each.frame, each.others(track_id)) for each in held[first : last + 1]]
                looks = self.put_off(partial(looked_again, self.follower, frames, seen[first : last + 1]))
                for moment in held[first + 1 : last]:
                    moment.second_looks[track_id] = looks

    def _is_overfull(self) -> bool:
        oldest, *newer = self._held
        age_s = self._held[-1].frame.time_s - oldest.frame.time_s
        # Someone who has not been clear since may be in the middle of a somersault.
        is_needed = oldest.frame.time_s in map(self._last_clear_s.get, oldest.sighted)
        is_large = len(self._held) * oldest.frame.held_bytes > (TURNOVER_BYTES if is_needed else LOOKBACK_BYTES)
        return (age_s > LOOKBACK_S or is_large) and any(moment.is_round for moment in newer)

    def _since_sighted(self, track_id: int, stop: int) -> tuple[Moment | None, list[Moment]]:
        """Of the first `stop` moments: the last in which someone was sighted, and those after it."""
        held = list(self._held)[:stop]
        last = next((n for n in reversed(range(stop)) if track_id in held[n].sighted), -1)
        return held[last] if last >= 0 else None, held[last + 1 :]

    def _walk(self, track_id: int, track: Track, start: Moment, moments: Sequence[Moment], gap_s: float) -> None:
        """Follow a track from `start` through `moments`, forwards or backwards, until it has been lost for `gap_s`."""
        while moments:
            reach_s = 0.0 if track.lost else min(track.step_s, self.pace.round_s)
            step = max(sum(abs(moment.frame.time_s - track.seen_s) <= reach_s for moment in moments), 1)
            moment = moments[step - 1]
            time_s = moment.frame.time_s
            others = moment.others(track_id)
            if len(others) >= self.max_people:
                return
            own = [] if track.lost else [track.figure_at(time_s)._replace(wanted=True)]
            figures = own + [other.figure for other in others]
            found = self.follower.follow(moment.frame, track.expected(time_s), track.region_at(time_s), figures)
            if is_another(found, others) and track.cost(found, time_s) < MAX_COST:
                was_lost = track.lost
                track.follow(found, time_s)
                moment.sighted[track_id] = found
                moment.sightings.append(self.rows_of(moment.frame, track_id, track))
                for each in moments[:step]:
                    each.in_view[track_id] = found.shifted(track.travel_px(each.frame.time_s))
                if not was_lost:
                    self._bridge(track_id, [start, *moments[:step]])
                start = moment
                moments = moments[step:]
            elif step > 1:
                track.step_s = abs(time_s - track.seen_s) / 2
            else:
                track.lost = True
                if abs(time_s - track.seen_s) > gap_s:
                    return
                moments = moments[self.pace.patience :]

    def _bridge(self, track_id: int, moments: Sequence[Moment]) -> None:
        """Start on the gap between two sightings, which are in the first and last of `moments`."""
        if len(moments) < 3:
            return
        ends = moments[0].sighted[track_id], moments[-1].sighted[track_id]
        frames = [Passed(each.frame, each.others(track_id)) for each in moments]
        numbers = [each.frame.number for each in moments]
        bridge = self.put_off(lambda: {numbers[n]: found for n, found in self.follower.between(*ends, frames)})
        for moment in moments[1:-1]:
            moment.bridges[track_id] = bridge
