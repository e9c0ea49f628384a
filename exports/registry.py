"""The formats, and the names of all the files that livemesh writes. It imports only the standard library."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..scene.errors import LivemeshError

MOTION = "motion.npz"
SUMMARY = "summary.json"
OVERLAY_NAMES = ("overlay.mp4", "overlay.jpg")


class Format(NamedTuple):
    writer: str
    """`module:function` in `formats`. It is given a `Clip` and a folder; one of `PER_FRAME` also a callback."""
    files: str
    """A regular expression for all that it writes, and for nothing else. `{id}` stands for a person's."""


FORMATS = {
    "glb": Format("glb:write_glb", r"motion\.glb"),
    "bvh": Format("bvh:write_bvh", r"person_{id}\.bvh(\.json)?"),
    "vrma": Format("vrma:write_vrma", r"person_{id}\.vrma"),
    "smpl": Format("smpl:write_smpl", r"person_{id}(_retargeted)?\.(npz|smpl)"),
    "csv": Format("tables:write_csv", r"(joints|angles)\.csv"),
    "events": Format("tables:write_events", r"events\.csv"),
    "trc": Format("opensim:write_trc", r"person_{id}\.(trc|mot)"),
    "report": Format("report:write_report", r"report\.html"),
    "obj": Format("meshes:write_obj", r"obj/person_{id}_\d+\.obj"),
    "ply": Format("meshes:write_ply", r"ply/person_{id}_\d+\.ply"),
}
PER_FRAME = ("obj", "ply")
"""These have a folder of their own name."""
ANIMATIONS = ("glb", "bvh", "vrma")
"""These can be made to move in place."""
USUAL = tuple(name for name in FORMATS if name not in ("vrma", *PER_FRAME))

_PATTERNS = {name: re.compile(format.files.format(id=r"(?P<id>\d+)")) for name, format in FORMATS.items()}


class Rigging(NamedTuple):
    """What is asked of the formats for animation."""

    character: str = ""
    """The path of a rigged GLB, glTF or VRM file, which the GLB then holds in place of the mannequin."""
    in_place: bool = False
    """Whether the hips stay over the origin, as games want of a loop."""


AS_FILMED = Rigging()


class Export(NamedTuple):
    """One format, of one person or of everyone."""

    format: str
    person: int | None = None
    rigging: Rigging = AS_FILMED


def exports_of(formats: Iterable[str], person: int | None = None, rigging: Rigging = AS_FILMED) -> list[Export]:
    """Each format with the part of `rigging` that applies to it. The GLB is added if `rigging` would go unused."""
    names = list(formats)
    if (rigging.character and "glb" not in names) or (rigging.in_place and set(names).isdisjoint(ANIMATIONS)):
        names.append("glb")
    return [
        Export(
            name, person, Rigging(rigging.character if name == "glb" else "", rigging.in_place and name in ANIMATIONS)
        )
        for name in names
    ]


def format_names(formats: str | Iterable[str]) -> tuple[str, ...]:
    """The formats' names, checked, from names or from one string with commas between them."""
    names = [name.strip().lower() for name in (formats.split(",") if isinstance(formats, str) else formats)]
    names = [name for name in names if name] or names  # A comma at the end names nothing.
    if unknown := [name for name in names if name not in FORMATS]:
        raise LivemeshError(f"there is no format {unknown[0]!r}; choose from {', '.join(FORMATS)}")
    return tuple(dict.fromkeys(names))


def export_named(name: str) -> Export | None:
    """The format that writes a file of this name, and the person whom the name mentions."""
    for format, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(name):
            return Export(format, int(match["id"]) if "id" in pattern.groupindex else None)
    return None


def is_result_name(name: str) -> bool:
    """Whether livemesh ever writes a file of this name, which is relative to the result's folder."""
    return name in (MOTION, SUMMARY, *OVERLAY_NAMES) or export_named(name) is not None
