"""Repetitions, jumps and steps, found in a result's motion. docs/events.md says what each is.

Every run's summary has them, so nothing here imports SciPy.
"""

from collections.abc import Iterable

from ...scene.results.motion import Motion
from ...scene.results.rows import by_track
from .event import Event
from .jumps import find_jumps
from .movement import Movement, movements_of
from .repetitions import find_repetitions
from .steps import find_steps

__all__ = ["Event", "events_of", "find_events"]


def find_events(motion: Motion) -> list[Event]:
    """Everyone's events, by person and then by time."""
    return [event for track in by_track(motion.rows["track_id"]) for event in events_of(movements_of(motion, track))]


def events_of(movements: Iterable[Movement]) -> list[Event]:
    """One person's events, by time."""
    events = []
    for movement in movements:
        jumps = find_jumps(movement)
        steps = find_steps(movement, jumps)
        events += [*jumps, *steps, *find_repetitions(movement, jumps, steps)]
    return sorted(events, key=lambda event: event.peak_s)
