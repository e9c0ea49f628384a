"""A result folder's list of its own files."""

import hashlib
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..registry import MOTION, PER_FRAME, Export, is_result_name


class Entry(NamedTuple):
    sha256: str
    """The file's digest as it was written, by which a later edit is noticed."""
    person: int | None
    """The id that the file's export was limited to."""
    character: str = ""
    in_place: bool = False
    """These two are that export's `Rigging`."""

    @classmethod
    def of(cls, path: Path, export: Export | None) -> "Entry":
        return cls(digest(path), export.person, *export.rigging) if export else cls(digest(path), None)


@dataclass(frozen=True)
class Listing:
    """Names are relative to the folder, with forward slashes."""

    files: dict[str, Entry] = field(default_factory=dict)
    inherited: list[str] = field(default_factory=list)
    """Files with livemesh's names beside a result that had no list. They may be replaced, but are never deleted."""
    fingerprint: str = ""
    """The fingerprint of the file that the result was made from, if that is known."""
    is_whole: bool = True
    """False for what a run has saved before its end."""

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Listing":
        """A folder may come from anyone, so only livemesh's own names are believed."""
        files = {name: Entry(*entry) for name, entry in dict(values["files"]).items() if is_result_name(name)}
        inherited = list(filter(is_result_name, values["inherited"]))
        return cls(files, inherited, values["fingerprint"], values["is_whole"])

    @classmethod
    def inferred(cls, folder: Path) -> "Listing":
        """The listing of a folder that has none: version 1's, or one that livemesh has not written in."""
        return cls(inherited=result_names_in(folder) if is_motion_file(folder / MOTION) else [])


def result_names_in(folder: Path) -> list[str]:
    """The files in a folder that have livemesh's names, whoever wrote them."""
    paths = (path for place in ("", *PER_FRAME) for path in (folder / place).glob("*") if path.is_file())
    return sorted(filter(is_result_name, (path.relative_to(folder).as_posix() for path in paths)))


def is_motion_file(path: Path) -> bool:
    """Whether livemesh wrote it, as `Motion.save` does without any list."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {"format_version.npy", "body_hash.npy"} <= set(archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
