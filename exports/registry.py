"""The formats and the names of their files. Only the standard library is imported until one is written."""

import importlib
import re
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..scene.errors import LivemeshError

if TYPE_CHECKING:
    from ..scene.motion import Motion


class Format(NamedTuple):
    writer: str
    """`module:function`. It is given a `Clip` and an empty folder."""
    files: str
    """A regular expression for all that it writes, and for nothing else. `{id}` stands for a person's."""


FORMATS = {
    "glb": Format("glb:write_glb", r"motion\.glb"),
    "bvh": Format("bvh:write_bvh", r"person_{id}\.bvh"),
    "smpl": Format("smpl:write_smpl", r"person_{id}(_retargeted)?\.(npz|smpl)"),
    "csv": Format("tables:write_csv", r"(joints|angles)\.csv"),
    "trc": Format("opensim:write_trc", r"person_{id}\.(trc|mot)"),
    "report": Format("report:write_report", r"report\.html"),
    "obj": Format("meshes:write_obj", r"obj/person_{id}_\d+\.obj"),
    "ply": Format("meshes:write_ply", r"ply/person_{id}_\d+\.ply"),
}
PER_FRAME = ("obj", "ply")
"""These have a folder of their own name."""
USUAL = tuple(name for name in FORMATS if name not in PER_FRAME)


def format_names(formats: str | Iterable[str]) -> tuple[str, ...]:
    """From names, or from one string with commas between them."""
    names = [name.strip().lower() for name in (formats.split(",") if isinstance(formats, str) else formats)]
    if unknown := [name for name in names if name not in FORMATS]:
        raise LivemeshError(f"there is no format {unknown[0]!r}; choose from {', '.join(FORMATS)}")
    return tuple(dict.fromkeys(names))


def exported(folder: Path, formats: Iterable[str] = FORMATS, person: int | None = None) -> set[Path]:
    """The files of those formats that are in a folder."""
    pattern = "|".join(FORMATS[name].files.format(id=r"\d+" if person is None else person) for name in formats)
    paths = (path for place in ("", *PER_FRAME) for path in (folder / place).glob("*"))
    return {path for path in paths if re.fullmatch(pattern, path.relative_to(folder).as_posix())}


def export(
    motion: "Motion",
    folder: str | PathLike[str],
    formats: str | Iterable[str] = USUAL,
    *,
    person: int | None = None,
    overwrite: bool = False,
    overlay: str | PathLike[str] | None = None,
) -> list[Path]:
    """Write the files, and give their paths. The report takes its key frames from `overlay`, if there is one."""
    folder = Path(folder)
    names = format_names(formats)
    if person is not None:
        if person not in motion.rows["track_id"]:
            ids = ", ".join(map(str, sorted(set(motion.rows["track_id"].tolist()))))
            raise LivemeshError(f"there is no person {person} in the results, which have {ids or 'nobody'}")
        motion = replace(motion, rows=motion.rows[motion.rows["track_id"] == person])
    if (earlier := exported(folder, names, person)) and not overwrite:
        raise LivemeshError(f"{min(earlier)} exists; add --overwrite to replace it, or choose another --out")
    if not names:
        return []
    from .clip import Clip

    clip = Clip(motion, None if overlay is None else Path(overlay))
    written = []
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        module, function = FORMATS[name].writer.split(":")
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as partial:
            getattr(importlib.import_module(f".formats.{module}", __package__), function)(clip, Path(partial))
            (place := folder / name if name in PER_FRAME else folder).mkdir(exist_ok=True)
            written += [path.replace(place / path.name) for path in sorted(Path(partial).iterdir())]
    for stale in earlier.difference(written):
        stale.unlink()
    return written
