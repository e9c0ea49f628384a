"""The report's plots, as SVG. Lines stretch with the page while text keeps its size, and colours follow the theme."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array
from ..events.movement import MAX_GAP_S
from ..validity import MIN_VALIDITY, doubtful_spans_s

MAX_POINTS = 1200
"""A longer line is drawn from the least and the greatest value of each stretch."""
MAX_TICKS = 6
LABEL_SPACING = 0.08
"""Labels are at least this share of a plot's width apart."""


class Line(NamedTuple):
    name: str
    colour: str
    x: Array
    y: Array
    validity: Array | None = None


class Mark(NamedTuple):
    x: float
    y: float
    label: str
    colour: str = "var(--ink)"


class _Axis(NamedTuple):
    low: float
    high: float

    def percent(self, values: Array | float) -> Array:
        return np.asarray(100 * (values - self.low) / (self.high - self.low))

    @property
    def ticks(self) -> Array:
        least = (self.high - self.low) / MAX_TICKS
        step = next(step for step in 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10]) if step >= least)
        return np.asarray(step * np.arange(np.ceil(self.low / step), np.floor(self.high / step) + 1))


def over_time(title: str, lines: Sequence[Line], marks: Sequence[Mark], min_span: float) -> str:
    """Lines that share their times. Where one is doubtful it is dashed, and the plot is shaded."""
    times_s = lines[0].x
    validities = [np.ones(len(times_s)) if line.validity is None else line.validity for line in lines]
    trusted = [
        np.where(validity < MIN_VALIDITY, np.nan, line.y) for line, validity in zip(lines, validities, strict=True)
    ]
    values = np.concatenate([*trusted, [mark.y for mark in marks]])
    across = _axis(times_s, 0.1, 0)
    up = _axis(values if np.isfinite(values).any() else lines[0].y, min_span, 0.04)
    spans = [across.percent(np.array(span_s)) for span_s in doubtful_spans_s(times_s, np.min(validities, 0))]
    shades = [f'<rect x="{start:.2f}%" width="{end - start:.2f}%" height="100%"/>' for start, end in spans]
    paths = []
    for line, solid in zip(lines, trusted, strict=True):
        if np.isnan(solid).any():
            paths.append(_path(line.colour, across, up, *_thinned(times_s, line.y), "faint"))
        paths.append(_path(line.colour, across, up, *_thinned(times_s, solid)))
    legend = "".join(f'<span style="color: {line.colour}">&#9473; {line.name}</span>' for line in lines if line.name)
    parts = [*shades, *_grid(across, up, " s"), _stretched(paths), *_labels(across, up, _spaced(marks, across))]
    return _figure("plot", title, legend, parts)


def from_above(title: str, lines: Sequence[Line]) -> str:
    """Paths on the floor, to one scale, each named at its start. A line without a colour is dashed."""
    x, y = np.concatenate([line.x for line in lines]), np.concatenate([line.y for line in lines])
    span = max(np.nanmax(values) - np.nanmin(values) for values in (x, y))
    across, up = (_axis(values, max(span, 1), 0.06) for values in (x, y))
    paths = []
    for line in lines:
        kept = np.isnan(line.x) | (np.arange(len(line.x)) % (len(line.x) // MAX_POINTS + 1) == 0)
        kind = "" if line.colour else "faint"
        paths.append(_path(line.colour or "var(--ink)", across, up, line.x[kept], line.y[kept], kind))
    starts = [Mark(line.x[0], line.y[0], line.name, line.colour or "var(--ink)") for line in lines]
    return _figure("plot map", title, "", [*_grid(across, up, " m"), _stretched(paths), *_labels(across, up, starts)])


def with_gaps(times_s: Array, values: Array) -> Array:
    """With NaN in each absence, so that no line is drawn across it."""
    return np.insert(values.astype(float), np.flatnonzero(np.diff(times_s) > MAX_GAP_S) + 1, np.nan)


def _axis(values: Array, min_span: float, margin: float) -> _Axis:
    low, high = np.nanmin(values), np.nanmax(values)
    half = (0.5 + margin) * max(high - low, min_span)
    return _Axis((low + high) / 2 - half, (low + high) / 2 + half)


def _figure(kind: str, title: str, legend: str, parts: Sequence[str]) -> str:
    drawing = f'<svg role="img" aria-label="{title}">{"".join(parts)}</svg>'
    return f'<figure class="{kind}"><figcaption><b>{title}</b>{legend}</figcaption><div>{drawing}</div></figure>'


def _grid(across: _Axis, up: _Axis, unit: str) -> Iterator[str]:
    for tick in across.ticks:
        x = f"{across.percent(tick):.2f}%"
        yield f'<line x1="{x}" x2="{x}" y2="100%"/><text x="{x}" y="100%" dy="17">{tick:zg}{unit}</text>'
    for tick in up.ticks:
        y = f"{100 - up.percent(tick):.2f}%"
        yield f'<line y1="{y}" y2="{y}" x2="100%"/><text class="tick" y="{y}" dx="-6" dy="4">{tick:zg}</text>'


def _stretched(paths: Sequence[str]) -> str:
    return f'<svg viewBox="0 0 100 100" preserveAspectRatio="none">{"".join(paths)}</svg>'


def _path(colour: str, across: _Axis, up: _Axis, x: Array, y: Array, kind: str = "") -> str:
    points = np.column_stack([across.percent(x), 100 - up.percent(y)])
    is_known = np.isfinite(points).all(1)
    follows = np.append(False, is_known[:-1])[is_known]
    steps = (f"{'L' if joins else 'M'}{x:.2f} {y:.1f}" for joins, (x, y) in zip(follows, points[is_known], strict=True))
    return f'<path class="{kind}" style="color: {colour}" d="{"".join(steps)}"/>'


def _spaced(marks: Sequence[Mark], across: _Axis) -> list[Mark]:
    """Less those whose labels would run into an earlier one's."""
    kept: list[Mark] = []
    for mark in marks:
        if all(abs(mark.x - other.x) > LABEL_SPACING * (across.high - across.low) for other in kept):
            kept.append(mark)
    return kept


def _labels(across: _Axis, up: _Axis, marks: Sequence[Mark]) -> Iterator[str]:
    for mark in marks:
        x = f"{across.percent(mark.x):.2f}%"
        y = f"{100 - up.percent(mark.y):.2f}%"
        yield f'<circle cx="{x}" cy="{y}" r="3" style="color: {mark.colour}"/>'
        yield f'<text class="peak" x="{x}" y="{y}" dy="-7">{mark.label}</text>'


def _thinned(times_s: Array, values: Array) -> tuple[Array, Array]:
    times_s, values = with_gaps(times_s, times_s), with_gaps(times_s, values)
    if len(values) <= MAX_POINTS:
        return times_s, values
    starts = np.arange(0, len(values), 2 * len(values) // MAX_POINTS)
    extremes = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)])
    return times_s[starts].repeat(2), extremes.ravel()
