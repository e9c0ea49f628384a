"""`report.html`: key frames, figures and plots on one page that has no script and loads nothing."""

import base64
import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from html import escape
from pathlib import Path

import numpy as np
import PIL.Image
from matplotlib.figure import Figure

from ...scene.raster import draw_meshes
from ...scene.results.frames import Person
from ...scene.results.rows import height_m
from ..clip import Clip, Performer
from ..overlay.footage import Footage
from ..overlay.paint import lit_mesh
from . import plots

KEY_FRAMES = 6
KEY_FRAME_PX = 480
MAX_PLOTTED = 8
"""Those who are seen longest get plots."""

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { max-width: 1100px; margin: 32px auto; padding: 0 16px; color: #1c2230; font: 15px/1.5 system-ui, sans-serif; }
h1 { overflow-wrap: anywhere; }
h2 { margin-top: 36px; break-after: avoid; }
img { width: 100%; }
.frames { display: grid; grid-template-columns: repeat(auto-fill, minmax(var(--width), 1fr)); gap: 12px; }
figure { margin: 0; color: #5a6478; font-size: 13px; }
figure img { display: block; border-radius: 8px; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 14px; border-bottom: 1px solid #dde1ea; text-align: right; }
</style>"""
_COLUMNS = ("Person", "From, s", "To, s", "Frames", "Height, m", "Path, m", "Mean speed, m/s", "Top speed, m/s")


def write_report(clip: Clip, folder: Path) -> None:
    (folder / "report.html").write_text("\n".join(_page(clip)), encoding="utf-8", errors="replace")


def _page(clip: Clip) -> Iterator[str]:
    name = escape(clip.motion.source)
    yield f"{_HEAD}\n<title>{name}</title>\n<h1>{name}</h1>"
    yield f"<p>{escape(' '.join(_facts(clip)))}</p>"
    width, height = clip.motion.shots[0].camera.size_px
    yield f'<h2>Key frames</h2><div class="frames" style="--width: {300 if width > height else 160}px">'
    yield from _key_frames(clip)
    yield "</div>"
    if not clip.tracks:
        return
    yield f"<h2>People</h2><table>{_row('th', _COLUMNS)}"
    yield from (_row("td", _figures(person)) for person in clip.people())
    yield "</table>"
    longest = sorted(clip.tracks, key=len, reverse=True)[:MAX_PLOTTED]
    people = sorted(map(clip.person, longest), key=lambda person: person.id)
    if len(people) < len(clip.tracks):
        yield f"<p>The plots show the {len(people)} people who are seen longest. --person chooses another.</p>"
    yield "<h2>Paths on the floor</h2>" + _plot(plots.paths(clip, people), "Paths from above; a dot marks each start")
    for person in people:
        yield f"<h2>Person {person.id}</h2>" + _plot(plots.angles_and_speed(person), "Joint angles and speed over time")


def _facts(clip: Clip) -> Iterator[str]:
    motion = clip.motion
    shot = clip.motion.shots[-1]
    people = {0: "Nobody", 1: "1 person"}.get(len(clip.tracks), f"{len(clip.tracks)} people")
    frames = f"{len(motion)} frames over {np.ptp(clip.times_s):.1f} s" if len(motion) > 1 else "one picture"
    yield f"{people} in {frames}, on the body model {clip.body.name}."
    guessed = ", which is not calibrated" if shot.lens_source in ("estimate", "prior") else ""
    yield f"Distances rest on the lens ({shot.camera.vfov_deg:.0f} degrees vertically{guessed}) and on body heights."
    if not clip.has_floor:
        yield "Where no floor was found, its height and slope are guesses, and so are lean and heights above it."
    if any(each.camera_moves for each in motion.shots):
        yield "The camera moves. Paths and speeds are over the ground, and rest on the estimate of its own path."
    if motion.stopped_early:
        yield f"Incomplete: {motion.stopped_early}."
    yield "All figures are estimates from one camera, and those of limbs that are out of view are guesses."


def _key_frames(clip: Clip) -> Iterator[str]:
    """Spread over the frames that have people. Without an overlay, the meshes are drawn alone."""
    motion = clip.motion
    frames = np.unique(motion.rows["frame"]) if clip.tracks else np.arange(len(motion))
    chosen = frames[((np.arange(KEY_FRAMES) + 0.5) * len(frames) / KEY_FRAMES).astype(int)]
    with closing(Footage(motion, clip.overlay)) as footage:
        for frame in np.unique(chosen).tolist():
            camera = motion.shots[motion.frame_shot[frame]].camera
            image = footage.picture(frame)
            width, height = (max(round(side * KEY_FRAME_PX / max(camera.size_px)), 1) for side in camera.size_px)
            if image is None:
                image = np.full((height, width, 3), 40, np.uint8)
                rows = motion.rows[motion.rows["frame"] == frame]
                meshes = [lit_mesh(Person.from_row(row, clip.body)) for row in rows]
                draw_meshes(image, camera.resized((width, height)), meshes)
            PIL.Image.fromarray(image).resize((width, height)).save(file := io.BytesIO(), "JPEG", quality=85)
            caption = f"{clip.times_s[frame]:.2f} s, frame {frame}"
            yield f"<figure>{_image(file, 'jpeg', 'A key frame')}<figcaption>{caption}</figcaption></figure>"


def _figures(person: Performer) -> list[object]:
    times_s = person.rows["time_s"]
    speeds = plots.speed_m_per_s(person)
    path_m = sum(np.trapezoid(speeds[run], times_s[run]) for run in person.runs)
    measures = height_m(person.body, person.betas), path_m, speeds.mean(), speeds.max()
    return [person.id, f"{times_s[0]:.2f}", f"{times_s[-1]:.2f}", len(times_s), *(f"{value:.2f}" for value in measures)]


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"


def _plot(figure: Figure, about: str) -> str:
    figure.savefig(file := io.BytesIO(), format="png", dpi=140, metadata={"Software": None})
    return _image(file, "png", about)


def _image(file: io.BytesIO, kind: str, about: str) -> str:
    return f'<img alt="{about}" src="data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}">'
