"""Writing a motion's exports into a folder. Only the standard library is imported until one is written."""

import importlib
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..scene.errors import LivemeshError
from .progress import OnProgress, begin_stage, unwatched
from .registry import FORMATS, PER_FRAME, USUAL, Export, Rigging, export_named, exports_of, format_names
from .results.folder import ResultFolder
from .results.listing import result_names_in

if TYPE_CHECKING:
    from ..scene.results.motion import Motion


def export(
    motion: "Motion",
    folder: str | PathLike[str],
    formats: str | Iterable[str] = USUAL,
    *,
    person: int | None = None,
    character: str | PathLike[str] | None = None,
    in_place: bool = False,
    overwrite: bool = False,
    overlay: str | PathLike[str] | None = None,
) -> list[Path]:
    """Write the files, and give their paths. The report takes its key frames from `overlay`, if there is one.

    `character` and `in_place` are the flags of those names.
    `overwrite` replaces earlier exports, but never a file that livemesh did not write.
    """
    wanted = exports_of(format_names(formats), person, checked_rigging(character, in_place))
    with ResultFolder(Path(folder)) as result:
        names = add_exports(result, motion, wanted, overwrite, None if overlay is None else Path(overlay))
    return [result.path / name for name in names]


def checked_rigging(character: str | PathLike[str] | None, in_place: bool) -> Rigging:
    """The character is read once now, so that a bad one is refused before any work is done."""
    if character is None:
        return Rigging(in_place=in_place)
    from .characters.character import Character

    Character.read(Path(character))
    return Rigging(str(Path(character).absolute()), in_place)


def add_exports(
    folder: ResultFolder,
    motion: "Motion",
    wanted: Iterable[Export],
    overwrite: bool,
    overlay: Path | None,
    on_progress: OnProgress = unwatched,
) -> list[str]:
    """Add exports to a folder, all or none, in place of earlier ones of the same kind. Gives the files' names."""
    wanted = list(wanted)
    earlier = [name for name in folder.replaceable() if any(_covers(one, name) for one in wanted)]
    if earlier and not overwrite:
        advice = "add --overwrite to replace it, or choose another --out"
        raise LivemeshError(f"{folder.path / min(earlier)} exists; {advice}")
    check_character_stays(folder, wanted, earlier)
    files = write_exports(folder.new_stage(), motion, wanted, overlay, on_progress)
    folder.add(files, superseded=earlier)
    return list(files)


def check_character_stays(folder: ResultFolder, wanted: Iterable[Export], replaced: Iterable[str]) -> None:
    """Refuse to write over the character itself, which may be a GLB that we wrote and the user has dressed."""
    for character in (Path(one.rigging.character) for one in wanted if one.rigging.character):
        if any(character.samefile(folder.path / name) for name in replaced):
            raise LivemeshError(f"the results would replace the character, {character}; choose another {folder.flag}")


def write_exports(
    stage: Path, motion: "Motion", wanted: Iterable[Export], overlay: Path | None, on_progress: OnProgress
) -> dict[str, Export | None]:
    """Write exports into a stage. Gives each file's name, with the export that it is of."""
    files: dict[str, Export | None] = {}
    for one in wanted:
        from .clip import Clip

        format = one.format
        clip = Clip(_only(motion, one.person), overlay, one.rigging)
        module, function = FORMATS[format].writer.split(":")
        write = getattr(importlib.import_module(f".formats.{module}", __package__), function)
        steps = len(clip.motion.rows) if format in PER_FRAME else 1
        advance = begin_stage(f"Exporting {format}", steps, on_progress)
        if format in PER_FRAME:
            (stage / format).mkdir(exist_ok=True)
            write(clip, stage / format, advance)
        else:
            write(clip, stage)
            advance()
        files |= {name: one for name in result_names_in(stage) if _covers(one, name)}
    return files


def _covers(wanted: Export, name: str) -> bool:
    """Whether a file of this name is one that the export may write."""
    named = export_named(name)
    if named is None or named.format != wanted.format:
        return False
    return wanted.person is None or named.person in (None, wanted.person)


def _only(motion: "Motion", person: int | None) -> "Motion":
    if person is None:
        return motion
    ids = motion.rows["track_id"]
    if person not in ids:
        found = ", ".join(map(str, sorted(set(ids.tolist()))))
        raise LivemeshError(f"there is no person {person} in the results, which have {found or 'nobody'}")
    return replace(motion, rows=motion.rows[ids == person])
