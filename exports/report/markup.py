"""The report's style, and its tiles and tables. Arguments are HTML: users' text is escaped before it comes here."""

from collections.abc import Iterable, Mapping, Sequence

from ..overlay.paint import colour_of

NO_VALUE = "&ndash;"
_LUMA = 0.3, 0.59, 0.11

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2230; --faint: #5a6478; --rule: #dde1ea; --tile: #f2f4f8;
  --left: #1565c0; --right: #d2500a; --doubt: #8a93a633; }
@media screen and (prefers-color-scheme: dark) {
  :root { --paper: #14171f; --ink: #e8ebf2; --faint: #a0a9bc; --rule: #323949; --tile: #1f2430;
    --left: #6eb4ff; --right: #ffa05c; }
}
body { max-width: 1100px; margin: 28px auto; padding: 0 16px; background: var(--paper); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; print-color-adjust: exact; }
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere; }
h2 { display: flex; align-items: center; gap: 12px; margin: 36px 0 12px; font-size: 21px; break-after: avoid; }
h3 { margin: 28px 0 10px; font-size: 17px; break-after: avoid; }
p, figcaption { color: var(--faint); font-size: 14px; }
figure, tr, .tile { margin: 0; break-inside: avoid; }
.tiles, .frames, .plots { display: grid; gap: 10px; margin: 12px 0; }
.tiles { grid-template-columns: repeat(auto-fill, minmax(150px, 1fr)); }
.tile { padding: 10px 14px; border-radius: 10px; background: var(--tile); color: var(--faint); font-size: 14px; }
.tile b { display: block; color: var(--ink); font-size: 28px; line-height: 1.2; }
.frames { grid-template-columns: repeat(auto-fill, minmax(min(var(--width), 100%), 1fr)); }
.frames.close { --width: clamp(100px, 14vw, 160px); }
.frames div { position: relative; }
.frames img { display: block; width: 100%; border-radius: 8px; }
.frames .id { position: absolute; transform: translate(-50%, -100%); }
.id { padding: 0 5px; border-radius: 9px; font-size: 12px; font-weight: 700; line-height: 17px; }
.portrait { width: 48px; height: 64px; border: 3px solid; border-radius: 8px; vertical-align: middle; }
td .portrait { width: 36px; height: 48px; margin-right: 6px; }
.plots { grid-template-columns: repeat(auto-fit, minmax(min(330px, 100%), 1fr)); gap: 18px 28px; }
.plot figcaption { display: flex; flex-wrap: wrap; gap: 0 12px; }
.plot figcaption b { margin-right: auto; color: var(--ink); }
.plot > div { padding: 20px 12px 24px 34px; }
.plot > div > svg { display: block; width: 100%; height: 140px; overflow: visible; }
.map { max-width: 520px; }
.map > div > svg { height: auto; aspect-ratio: 1; }
text { fill: var(--faint); font-size: 12px; text-anchor: middle; }
text.tick { text-anchor: end; }
text.peak { fill: var(--ink); font-weight: 700; stroke: var(--paper); stroke-width: 3px; paint-order: stroke; }
line { stroke: var(--rule); }
rect { fill: var(--doubt); }
circle { fill: currentColor; }
path { fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round; vector-effect: non-scaling-stroke; }
path.faint { stroke-width: 1; stroke-dasharray: 3 3; }
.table { margin-top: 12px; overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 4px clamp(4px, 1.3vw, 16px); border-bottom: 1px solid var(--rule); text-align: right; }
th { color: var(--faint); font-size: 13px; font-weight: 600; vertical-align: bottom; }
td { white-space: nowrap; }
th:first-child, td:first-child { padding-left: 0; text-align: left; }
@media print { body { margin: 0 auto; } .table { overflow: visible; } }
</style>"""


def colour(track_id: int) -> str:
    return "#" + bytes(colour_of(track_id).astype("u1")).hex()


def badge(track_id: int, style: str = "") -> str:
    ink = "#10131a" if colour_of(track_id) @ _LUMA > 120 else "#fff"
    return f'<span class="id" style="background: {colour(track_id)}; color: {ink}; {style}">{track_id}</span>'


def tiles(figures: Mapping[str, str]) -> str:
    """Large figures, by what each is."""
    return group("tiles", (f'<div class="tile"><b>{figure}</b>{name}</div>' for name, figure in figures.items()))


def group(kind: str, parts: Iterable[str], style: str = "") -> str:
    content = "".join(parts)
    return f'<div class="{kind}" style="{style}">{content}</div>' if content else ""


def table(rows: Sequence[Mapping[str, str]]) -> str:
    """Each row has all the columns, by their headings. A column in which no row has a value is left out."""
    headings = [heading for heading in rows[0] if any(row[heading] != NO_VALUE for row in rows)]
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    lines = ("".join(f"<td>{row[heading]}</td>" for heading in headings) for row in rows)
    return f'<div class="table"><table><tr>{head}</tr>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


def number(value: float | None, decimals: int = 0, scale: float = 1) -> str:
    return NO_VALUE if value is None else f"{value * scale:z.{decimals}f}"


def counted(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"


def in_words(angle: str) -> str:
    return angle.replace("_", " ")
