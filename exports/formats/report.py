"""`report.html`: what people did, in figures, pictures and plots, on one page that has no script and loads nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from html import escape
from pathlib import Path

import numpy as np

from ...scene.results.rows import height_m
from ..clip import Clip
from ..overlay.footage import Footage
from ..report import angles, events, markup, plots
from ..report.markup import NO_VALUE, counted, number
from ..report.pictures import Pictures
from ..report.subject import SPEED_WINDOW_S, Subject

MAX_FEATURED = 4
"""So many people get a section of their own: those with repetitions or jumps first, then those seen longest."""
MAX_PORTRAITS = 100
MAX_PATHS = 12


def write_report(clip: Clip, folder: Path) -> None:
    with closing(Footage(clip.motion, clip.overlay)) as footage:
        page = "\n".join(_page(clip, Pictures(clip, footage)))
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")


def _page(clip: Clip, pictures: Pictures) -> Iterator[str]:
    name = escape(clip.motion.source)
    yield f"{markup.HEAD}\n<title>{name}</title>\n<h1>{name}</h1>\n<p>{escape(_contents(clip))}</p>"
    subjects = [Subject.of(clip, track) for track in clip.tracks]
    subjects.sort(key=lambda one: (-one.totals["reps"] - one.totals["jumps"], -len(one.track)))
    portraits = pictures.portraits([subject.track for subject in subjects[:MAX_PORTRAITS]])
    if len(clip.motion) == 1:
        yield pictures.key_frames()
        subjects.sort(key=lambda one: one.id)
        tables = (f"<section>{_heading(one, portraits)}{angles.angle_table(one)}</section>" for one in subjects)
        yield markup.group("plots", tables)
    elif len(subjects) == 1:
        yield events.headline(subjects[0]) if subjects[0].events else pictures.key_frames()
        yield from _person(subjects[0], pictures)
        yield from _people(clip, subjects, portraits)
    else:
        yield _group_headline(subjects) + pictures.key_frames()
        yield from _people(clip, subjects, portraits)
        if len(subjects) > MAX_FEATURED:
            yield f"<p>{MAX_FEATURED} of them follow in detail. --person chooses another.</p>"
        for subject in subjects[:MAX_FEATURED]:
            yield _heading(subject, portraits) + events.headline(subject)
            yield from _person(subject, pictures)
    yield f"<h2>About these figures</h2><p>{escape(' '.join(_caveats(clip)))}</p>"


def _contents(clip: Clip) -> str:
    motion = clip.motion
    people = {0: "Nobody", 1: "1 person"}.get(len(clip.tracks), f"{len(clip.tracks)} people")
    frames = f"{np.ptp(clip.times_s):.1f} s of video" if len(motion) > 1 else "one picture"
    return f"{people} in {frames}." + f" Incomplete: {motion.stopped_early}." * bool(motion.stopped_early)


def _caveats(clip: Clip) -> Iterator[str]:
    shot = clip.motion.shots[-1]
    yield f"All are estimates from one camera, on the body model {clip.body.name}."
    if len(clip.motion) > 1:
        yield "Where a limb was unseen or doubtful, its plot is shaded and its line is dashed."
    yield "Angles are zero when standing straight with the arms down."
    guessed = ", which is not calibrated" if shot.lens_source in ("estimate", "prior") else ""
    yield f"Distances rest on the lens ({shot.camera.vfov_deg:.0f} degrees vertically{guessed}) and on body heights."
    if not clip.has_floor:
        yield "Where no floor was found, its height and slope are guesses, and so are lean and heights above it."
    if any(each.camera_moves for each in clip.motion.shots):
        yield "The camera moves. Paths and speeds are over the ground, and rest on the estimate of its own path."


def _heading(subject: Subject, portraits: Mapping[int, str]) -> str:
    return f"<h2>{portraits.get(subject.id, '')}Person {subject.id}</h2>"


def _group_headline(subjects: Sequence[Subject]) -> str:
    nouns = {"reps": "repetition", "jumps": "jump", "steps": "step"}
    counts = {noun: int(sum(subject.totals[key] for subject in subjects)) for key, noun in nouns.items()}
    return markup.tiles({f"{counted(count, noun)} in all": str(count) for noun, count in counts.items() if count})


def _person(subject: Subject, pictures: Pictures) -> Iterator[str]:
    yield from events.sections(subject, pictures)
    yield from angles.angle_plots(subject)
    if subject.travels:
        speeds = subject.speeds_m_per_s
        top = plots.Mark(subject.times_s[speeds.argmax()], speeds.max(), number(speeds.max(), 1))
        line = plots.Line("", "var(--ink)", subject.times_s, speeds)
        yield plots.over_time(f"Speed of the pelvis over the floor, across {SPEED_WINDOW_S} s, m/s", [line], [top], 0.5)


def _people(clip: Clip, subjects: Sequence[Subject], portraits: Mapping[int, str]) -> Iterator[str]:
    if subjects:
        rows = [_row(clip, one, portraits.get(one.id, "")) for one in sorted(subjects, key=lambda one: one.id)]
        yield f"<h2>{'People' if subjects[1:] else 'Person'}</h2>" + markup.table(rows)
    if travellers := [subject for subject in subjects if subject.travels][:MAX_PATHS]:
        yield "<h2>Paths on the floor</h2>"
        title = "From above, in metres. A dot marks each start"
        yield plots.from_above(title, list(floor_paths(clip, travellers)))


def _row(clip: Clip, subject: Subject, portrait: str) -> dict[str, str]:
    totals = subject.totals
    betas = np.median(clip.motion.rows["betas"][subject.track], 0)
    return {
        "Id": portrait + markup.badge(subject.id),
        "Seen, s": f"{subject.times_s[0]:.1f}&ndash;{subject.times_s[-1]:.1f}",
        **{key.capitalize(): number(totals[key] or None) for key in ("reps", "jumps", "steps")},
        "Height, m": number(height_m(clip.body, betas), 2 if subject.id in clip.motion.sized_ids else 1),
        "Path, m": number(subject.distance_m, 1) if subject.travels else NO_VALUE,
        f"Top speed over {SPEED_WINDOW_S} s, m/s": number(subject.speeds_m_per_s.max(), 1)
        if subject.travels
        else NO_VALUE,
    }


def floor_paths(clip: Clip, subjects: Sequence[Subject]) -> Iterator[plots.Line]:
    """X against -Z, for the people and then the camera. Each take has a world of its own."""
    for subject in subjects:
        x_m, z_m = (plots.with_gaps(subject.times_s, axis) for axis in subject.path_m.T)
        yield plots.Line(str(subject.id), markup.colour(subject.id), x_m, -z_m)
    for n, (_, frames) in enumerate(clip.motion.cameras.takes()):
        x_m, _, z_m = clip.T_upright_camera[frames, :3, 3].T
        yield plots.Line("" if n else "Camera", "", x_m, -z_m)
