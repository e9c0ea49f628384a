"""The frames of a file that are held back, so that what is seen later can still add sightings to them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from ...engines.vision.landmarker import Sighting
from ...trackers.camera.shots import CameraEvidence
from ...trackers.people.appearance import Appearance
from ...trackers.people.association import is_another
from ...trackers.people.follower import Follower, Passed
from ...trackers.people.pace import Pace
from ...trackers.people.track import MAX_COST, Track
from ..observation import Sightings
from ..sources.files import Frame
from .observer import Observed

LOOKBACK_S = 3.0
LOOKBACK_BYTES = 120_000_000
"""Frames are held this long, so that someone who is found late can be followed back through them."""
LOOKBACK_GAP_S = 0.3
"""Someone is followed past a loss that is no longer than this."""

Bridge = Future[dict[int, Sighting]]
"""One person's sightings in a gap, by frame number."""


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

    def others(self, track_id: int) -> list[Appearance]:
        return [person for i, person in self.in_view.items() if i != track_id]

    def bridged(self) -> dict[int, Sighting]:
        """Waits for the sightings that were added between others."""
        found = ((i, bridge.result().get(self.frame.number)) for i, bridge in self.bridges.items())
        return {i: sighting for i, sighting in found if sighting and i not in self.sighted}


@dataclass(eq=False)
class Hindsight:
    follower: Follower
    pace: Pace
    max_people: int
    submit: Callable[[Callable[[], dict[int, Sighting]]], Bridge]
    rows_of: Callable[[Frame, int, Track], Sightings]
    """Observes the parts of a track's person, who has just been sighted in a frame."""
    _held: deque[Moment] = field(default_factory=deque)  # Oldest first.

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

    def _is_overfull(self) -> bool:
        oldest, *newer = self._held
        is_old = self._held[-1].frame.time_s - oldest.frame.time_s > LOOKBACK_S
        is_large = len(self._held) * oldest.frame.held_bytes > LOOKBACK_BYTES
        return (is_old or is_large) and any(moment.is_round for moment in newer)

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
        bridge = self.submit(lambda: {numbers[n]: found for n, found in self.follower.between(*ends, frames)})
        for moment in moments[1:-1]:
            moment.bridges[track_id] = bridge
