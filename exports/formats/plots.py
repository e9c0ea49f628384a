"""The report's plots."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ...scene.arrays import Array
from ...scene.skeleton import SIDES
from ..anatomy import ANGLES, angles_deg, points_m
from ..clip import Clip, Performer
from ..overlay.paint import colour_of

SPEED_WINDOW_S = 0.5
"""Speed is taken over this long, which evens out the steps of a walk and the noise in depth."""
MAX_POINTS = 1200
"""A longer line is drawn from the least and the greatest value of each stretch."""

_PLOTTED = ("hip_flexion", "knee_flexion", "ankle_dorsiflexion", "shoulder_flexion", "shoulder_abduction")
_PLOTTED_LINES = {
    **{angle: {side: f"{side}_{angle}" for side in SIDES} for angle in (*_PLOTTED, "elbow_flexion")},
    "trunk": {"flexion": "trunk_flexion", "lean": "trunk_lean"},
}


def speed_m_per_s(person: Performer) -> Array:
    """Of the pelvis, over the floor, for each row."""
    speeds = []
    for run in person.runs:
        times_s = person.rows["time_s"][run]
        path_m = person.pelvis_m[run, ::2]
        start_s, end_s = ((times_s + side * SPEED_WINDOW_S / 2).clip(times_s[0], times_s[-1]) for side in (-1, 1))
        moves_m = [np.interp(end_s, times_s, axis) - np.interp(start_s, times_s, axis) for axis in path_m.T]
        speeds.append(np.hypot(*moves_m) / (end_s - start_s).clip(1e-9))
    return np.concatenate(speeds)


def angles_and_speed(person: Performer) -> Figure:
    figure = Figure((11, 6.6))
    grid = figure.subplots(4, 2, gridspec_kw={"hspace": 0.55, "wspace": 0.12})
    figure.subplots_adjust(0.05, 0.07, 0.99, 0.95)
    angles = dict(zip(ANGLES, angles_deg(person, points_m(person)).T, strict=True))
    panels = {
        f"{title.replace('_', ' ').capitalize()}, degrees": {label: angles[name] for label, name in lines.items()}
        for title, lines in _PLOTTED_LINES.items()
    } | {"Speed over the floor, m/s": {"pelvis": speed_m_per_s(person)}}
    for axes, (title, lines) in zip(grid.T.flat, panels.items(), strict=True):
        for label, values in lines.items():
            times_s, values = _thinned(_with_gaps(person, person.rows["time_s"]), _with_gaps(person, values))
            axes.plot(times_s, values, "." if len(person.rows) < 3 else "-", label=label, linewidth=1)
        axes.set_title(title, loc="left", fontsize=10, y=1)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.95), ncols=2, frameon=False, fontsize=8)
        axes.locator_params(nbins=5)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Time, s", fontsize=10, y=0)
    return figure


def paths(clip: Clip, people: Sequence[Performer]) -> Figure:
    """From above, with the camera's start at the bottom. Each take has a world of its own."""
    figure = Figure((11, 4.5))
    axes = figure.subplots()
    figure.subplots_adjust(0.06, 0.11, 0.87, 0.98)
    for person in people:
        x_m, z_m = (_with_gaps(person, person.pelvis_m[:, axis]) for axis in (0, 2))
        colour = tuple(colour_of(person.id) / 320)
        axes.plot(x_m, -z_m, "-o", markevery=[0], color=colour, label=f"Person {person.id}")
    for n, (_, frames) in enumerate(clip.motion.cameras.takes()):
        x_m, _, z_m = clip.T_upright_camera[frames, :3, 3].T
        axes.plot(x_m, -z_m, "k--^", markevery=[0], linewidth=1, label=None if n else "Camera")
    axes.set(xlabel="X, m", ylabel="Ahead of the camera's start (-Z), m", aspect="equal", adjustable="datalim")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _with_gaps(person: Performer, values: Array) -> Array:
    return np.insert(values, [run[0] for run in person.runs[1:]], np.nan)


def _thinned(times_s: Array, values: Array) -> tuple[Array, Array]:
    if len(values) <= MAX_POINTS:
        return times_s, values
    starts = np.arange(0, len(values), 2 * len(values) // MAX_POINTS)
    extremes = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)])
    return times_s[starts].repeat(2), extremes.ravel()
