"""The report's joint angles: plots for a clip, and a table for a photograph."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...scene.arrays import Array
from ...scene.skeleton import SIDES
from ..anatomy import ANGLES
from ..events.signals import turning_points
from ..validity import MIN_VALIDITY
from . import markup, plots
from .subject import Subject

SHOWN = (
    *("knee_flexion", "hip_flexion", "hip_abduction", "ankle_dorsiflexion"),
    *("shoulder_elevation", "elbow_flexion", "trunk_lean"),
)
MIN_SEEN_SHARE = 0.25
MIN_RANGE_DEG = 15
"""An angle is plotted if it is seen for this share of the time, and changes by this much while it is."""
MAX_PEAKS = 12


def angle_plot(subject: Subject, angle: str, marks: Sequence[plots.Mark] = ()) -> str:
    """Without `marks`, the highest peaks are labelled."""
    lines = _seen_lines(subject, angle)
    title = f"{markup.in_words(angle).capitalize()}, degrees"
    return plots.over_time(title, lines, marks or _peaks(lines), 2 * MIN_RANGE_DEG) if lines else ""


def angle_plots(subject: Subject) -> Iterator[str]:
    """Those that are seen and change, but for any that leads a repetition, which has its plot already."""
    figures = []
    left_out: dict[str, list[str]] = {"Not seen well enough": [], "Hardly changing": []}
    for angle in (angle for angle in SHOWN if all(event.angle != angle for event in subject.events)):
        ranges_deg = [np.ptp(line.y[_is_trusted(line)]) for line in _seen_lines(subject, angle)]
        if max(ranges_deg, default=0) >= MIN_RANGE_DEG:
            figures.append(angle_plot(subject, angle))
        else:
            left_out["Hardly changing" if ranges_deg else "Not seen well enough"].append(markup.in_words(angle))
    yield "<h3>Joint angles</h3>" + markup.group("plots", figures)
    yield from (f"<p>{why}: {', '.join(angles)}.</p>" for why, angles in left_out.items() if angles)


def angle_table(subject: Subject) -> str:
    rows = []
    notes = []
    for angle in SHOWN:
        name = markup.in_words(angle).capitalize()
        seen = {line.name: markup.number(line.y[0]) + "&deg;" for line in _seen_lines(subject, angle)}
        cells = {side.capitalize(): seen.get(side, markup.NO_VALUE) for side in SIDES}
        if "" in seen:
            notes.append(f"<p>{name}: {seen['']}</p>")
        elif seen:
            rows.append({"Angle": name, **cells})
    return (markup.table(rows) if rows else "<p>No limb is seen well enough to give its angles.</p>") + "".join(notes)


def _is_trusted(line: plots.Line) -> Array:
    return np.asarray(line.validity) >= MIN_VALIDITY


def _seen_lines(subject: Subject, angle: str) -> list[plots.Line]:
    names = {"": angle} if angle in ANGLES else {side: f"{side}_{angle}" for side in SIDES}
    angles_deg, validity = subject.column("angles_deg"), subject.column("validity")
    columns = {side: ANGLES.index(name) for side, name in names.items()}
    lines = [
        plots.Line(side, f"var(--{side or 'ink'})", subject.times_s, angles_deg[:, column], validity[:, column])
        for side, column in columns.items()
    ]
    return [line for line in lines if _is_trusted(line).mean() >= MIN_SEEN_SHARE]


def _peaks(lines: Sequence[plots.Line]) -> list[plots.Mark]:
    marks = []
    for line in lines:
        times_s, values = line.x[_is_trusted(line)], line.y[_is_trusted(line)]
        turns = turning_points(values, max(MIN_RANGE_DEG, np.ptp(values) / 2))
        peaks = turns[int(values[turns[0]] < values[turns[1]]) :: 2] if turns else []
        marks += [plots.Mark(times_s[n], values[n], markup.number(values[n]), line.colour) for n in peaks]
    return sorted(marks, key=lambda mark: -mark.y)[:MAX_PEAKS]
