"""The report's sections on one person's repetitions, jumps and steps."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...scene.skeleton import SIDES
from ..events import Event
from . import markup, plots
from .angles import angle_plot
from .markup import counted, in_words, number
from .pictures import Pictures
from .subject import Subject

MAX_ROWS = 30
EVEN_PCT = 1
"""A smaller asymmetry reads as none."""


def headline(subject: Subject) -> str:
    """The figures that a coach asks for first."""
    totals = subject.totals
    figures = {}
    if reps := subject.of_kind("rep"):
        figures[counted(len(reps), "repetition")] = str(len(reps))
        for angle, led in _by_angle(reps).items():
            figures[f"{in_words(angle)} at the peak, on average"] = (
                f"{np.mean([rep.peak_deg or 0 for rep in led]):z.0f}&deg;"
            )
        figures["for a repetition"] = f"{totals['rep_s']:.1f} s"
    if jumps := subject.of_kind("jump"):
        figures[counted(len(jumps), "jump")] = str(len(jumps))
        figures["highest jump"] = f"{100 * totals['best_jump_m']:.0f} cm"
        if len(jumps) > 1:
            figures["average jump"] = f"{100 * totals['mean_jump_m']:.0f} cm"
    if steps := subject.of_kind("step"):
        figures["steps"] = str(len(steps))
        figures["steps a minute"] = f"{totals['cadence_per_min']:.0f}"
        figures["step length"] = f"{100 * totals['step_length_m']:.0f} cm"
        figures["speed while stepping"] = f"{totals['speed_m_per_s']:.1f} m/s"
        for measure, more in ("length", "are longer"), ("time", "take longer"):
            if (asymmetry_pct := totals.get(f"{measure}_asymmetry_pct")) is not None:
                is_even = abs(asymmetry_pct) < EVEN_PCT
                about = "none" if is_even else f"{SIDES[asymmetry_pct < 0]} steps {more}"
                figures[f"{measure} asymmetry: {about}"] = f"{0 if is_even else abs(asymmetry_pct):.0f}%"
    return markup.tiles(figures)


def sections(subject: Subject, pictures: Pictures) -> Iterator[str]:
    for kind, section in ("rep", _repetitions), ("jump", _jumps), ("step", _steps):
        if events := subject.of_kind(kind):
            yield from section(subject, events, pictures)


def _repetitions(subject: Subject, reps: Sequence[Event], pictures: Pictures) -> Iterator[str]:
    for angle, led in _by_angle(reps).items():
        yield f"<h3>Repetitions of {in_words(angle)}</h3>"
        peaks = [f"{number(rep.peak_deg)}&deg;" for rep in led]
        yield pictures.moments(subject.track, _captions(led, peaks))
        marks = [plots.Mark(rep.peak_s, rep.peak_deg or 0, peak) for rep, peak in zip(led, peaks, strict=True)]
        yield angle_plot(subject, angle, marks)
        seconds = dict.fromkeys(rep.second_angle for rep in led if rep.second_angle)
        yield _table(
            [
                {
                    "Side": markup.NO_VALUE if rep.side == "both" else rep.side,
                    "Peak at, s": number(rep.peak_s, 1),
                    "Out, s": number(rep.peak_s - rep.start_s, 1),
                    "Back, s": number(rep.end_s - rep.peak_s, 1),
                    "Peak, &deg;": number(rep.peak_deg),
                    "Range, &deg;": number(rep.range_deg),
                }
                | {
                    f"{in_words(second).capitalize()} range, &deg;": number(
                        rep.second_range_deg if rep.second_angle == second else None
                    )
                    for second in seconds
                }
                for rep in led
            ]
        )


def _jumps(subject: Subject, jumps: Sequence[Event], pictures: Pictures) -> Iterator[str]:
    yield "<h3>Jumps</h3>"
    heights = [number(jump.height_m, scale=100) for jump in jumps]
    yield pictures.moments(subject.track, _captions(jumps, [f"{height} cm" for height in heights]))
    centre_cm = 100 * subject.column("centre_m")[:, 1]
    centre_cm -= np.median(np.interp([jump.start_s for jump in jumps], subject.times_s, centre_cm))
    line = plots.Line("", "var(--left)", subject.times_s, centre_cm, subject.column("feet_validity"))
    marks = [
        plots.Mark(jump.peak_s, np.interp(jump.peak_s, line.x, line.y), height)
        for jump, height in zip(jumps, heights, strict=True)
    ]
    yield plots.over_time("Centre of mass above take-off, cm", [line], marks, 20)
    yield _table(
        [
            {
                "Take-off, s": number(jump.start_s, 2),
                "Landing, s": number(jump.end_s, 2),
                "Flight, s": number(jump.flight_s, 2),
                "Height, cm": height,
            }
            for jump, height in zip(jumps, heights, strict=True)
        ]
    )
    yield "<p>Height is how far the centre of mass rises after take-off, going by the time in the air.</p>"


def _steps(subject: Subject, steps: Sequence[Event], pictures: Pictures) -> Iterator[str]:
    yield "<h3>Steps</h3>"
    yield pictures.moments(subject.track, _captions(steps, [f"{step.side} heel strike" for step in steps]))
    yield _table(
        [
            {
                "Foot": step.side,
                "Heel strike, s": number(step.peak_s, 2),
                "Toe-off, s": number(step.end_s if step.stance_s else None, 2),
                "Length, cm": number(step.length_m, scale=100),
                "Step time, s": number(step.step_s, 2),
                "Stance, s": number(step.stance_s, 2),
            }
            for step in steps
        ]
    )


def _by_angle(reps: Sequence[Event]) -> dict[str, list[Event]]:
    angles = dict.fromkeys(rep.angle or "" for rep in reps)
    return {angle: [rep for rep in reps if rep.angle == angle] for angle in angles}


def _captions(events: Sequence[Event], texts: Sequence[str]) -> list[tuple[float, str]]:
    return [(event.peak_s, f"{n}: {text}") for n, (event, text) in enumerate(zip(events, texts, strict=True), 1)]


def _table(rows: Sequence[Mapping[str, str]]) -> str:
    table = markup.table([{"No.": str(n), **row} for n, row in enumerate(rows[:MAX_ROWS], 1)])
    return table + f"<p>The first {MAX_ROWS} of {len(rows)}. --export events lists them all.</p>" * (
        len(rows) > MAX_ROWS
    )
