"""One take's record. Its folder is a result folder, which also holds the footage and `take.json`."""

import json
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ....scene.files import atomic_path
from ....stream.settings import Settings

RECORD = "take.json"
PARTS = ("hands", "face")
"""The fields of `Settings` that the page has a switch for."""
MAX_NAME_CHARACTERS = 120

_MAX_STEM_BYTES = 60

State = Literal["receiving", "waiting", "ready", "stopped"]
"""Its footage is still coming; it is in the queue or being solved; it has a result; it was cancelled or has failed."""
Kind = Literal["file", "recording", "film"]
"""A visitor's file; a recording that the page makes and sends as it goes; one that the server makes of live frames."""


@dataclass(frozen=True)
class Choices:
    """What a visitor may choose about solving."""

    parts: tuple[str, ...] = ()
    heights_m: dict[int, float] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Settings) -> "Choices":
        return cls(tuple(part for part in PARTS if getattr(settings, part)))

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Choices":
        heights_m = {int(track_id): float(height_m) for track_id, height_m in values["heights_m"].items()}
        return cls(tuple(part for part in PARTS if part in values["parts"]), heights_m)

    def applied_to(self, settings: Settings) -> Settings:
        switches: dict[str, Any] = {part: part in self.parts for part in PARTS}
        return replace(settings, height_m=self.heights_m or settings.height_m, **switches)


@dataclass(eq=False, kw_only=True)
class Take:
    folder: Path
    id: str
    owner: str
    """A hash of the key that its browser holds."""
    name: str
    kind: Kind
    file_name: str
    created_s: float = field(default_factory=time.time)
    expires_s: float | None = None
    state: State = "receiving"
    wanted: Choices = field(default_factory=Choices)
    solved: Choices | None = None
    """The choices that its result was made with, once it has one."""
    revision: int = 0
    """It rises with each new result."""
    duration_s: float = 0.0
    frames: int = 0
    note: str = ""
    """Why its footage ends where it does, or what else is to be known of it."""
    problem: str = ""
    """Why the last thing that was asked of it has not been done."""

    @classmethod
    def load(cls, folder: Path) -> "Take":
        values = json.loads((folder / RECORD).read_bytes())
        values["wanted"] = Choices.from_json(values["wanted"])
        values["solved"] = values["solved"] and Choices.from_json(values["solved"])
        return cls(folder=folder, **values)

    def save(self) -> None:
        values = {name: value for name, value in asdict(self).items() if name != "folder"}
        with atomic_path(self.folder / RECORD) as partial:
            partial.write_text(json.dumps(values, indent=2), encoding="utf-8")

    @property
    def footage(self) -> Path:
        return self.folder / "footage" / self.file_name

    @property
    def received_bytes(self) -> int:
        return self.footage.stat().st_size if self.footage.exists() else 0

    @property
    def thumbnail(self) -> Path:
        return self.folder / "thumbnail.jpg"

    @property
    def preview(self) -> Path:
        """Its footage as any browser shows it."""
        return self.folder / ("preview.jpg" if self.frames == 1 else "preview.mp4")

    @property
    def is_busy(self) -> bool:
        return self.state in ("receiving", "waiting")

    def measure_bytes(self) -> int:
        total = 0
        for path in self.folder.rglob("*"):
            with suppress(OSError):  # A job's files come and go.
                total += path.stat().st_size
        return total

    def without_paths(self, message: str) -> str:
        """An error's words as a sentence for a visitor, who is not told the server's folders."""
        message = message.replace(str(self.footage), "This file").replace(str(self.folder), "the take")
        return f"{message[:1].upper()}{message[1:].rstrip('.')}."


def safe_file_name(name: str) -> str:
    """A visitor's name for a file, as one that every system takes, and that names nothing else."""
    suffix = "".join(re.findall(r"\.[A-Za-z0-9]{1,5}\Z", name))
    stem = name.removesuffix(suffix)
    stem = re.sub(r"[^\w-]+", "_", stem).encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip("_-")
    is_device = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", stem, re.IGNORECASE)  # On Windows.
    return f"{stem}{suffix}" if stem and not is_device else f"take{suffix}"
