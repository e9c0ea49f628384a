"""Recognising the official files by their content, and keeping only what is needed from them."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.files import atomic_path
from ..store import ModelStore
from . import files, networks, smpl
from .files import Official
from .framing import DENSE_POINTS
from .pickles import MALFORMED, MAX_PICKLE_BYTES, Record, entries, read_checkpoint, read_pickle, to_array
from .transformer import BLOCKS
from .unpacked import well_formed

_SUFFIXES = (".npz", ".pkl", ".zip", ".ckpt")
"""What is looked at in a folder, in this order, since a checkpoint may need the means."""
_BY_PREFIX = {
    "smpl_head": files.CAMERAHMR,
    "smplx_head": files.CAMERAHMR_SMPLX,
    "head": files.DENSEKP,
    "fc3": files.HUMANFOV,
}
_MEANS = {"pose": "init_body_pose", "shape": "init_betas", "cam": "init_cam"}
_NONE = "none of the official files; `livemesh models` lists them"
_GENDERED = re.compile(r"male|_[mf]_", re.IGNORECASE)


class _Unknown(LivemeshError):
    """A file that is none of the official ones. In a folder or an archive it is passed over."""


class _Unreadable(LivemeshError):
    """A file that cannot be parsed. It is passed over in an archive, whose checksums show that it came whole."""


class _Found(NamedTuple):
    file: Official
    write: Callable[[Path], object]


class Importer:
    def __init__(self, store: ModelStore, *, overwrite: bool = False, blocks: int = BLOCKS) -> None:
        """`blocks` is the depth that a backbone must have."""
        self._store = store
        self._overwrite = overwrite
        self._blocks = blocks
        self._written: set[Official] = set()

    def take(self, paths: Sequence[Path]) -> Iterator[str]:
        """Imports files, folders and archives, and gives a line about each official file in them."""
        for path in sorted(paths, key=_turn):
            lines = 0
            for line in self._take(path, str(path)):
                lines += 1
                yield line
            if not lines:
                raise LivemeshError(f"{path} holds {_NONE}")

    def _take(self, path: Path, label: str, *, in_archive: bool = False) -> Iterator[str]:
        if path.is_dir():
            for inner in sorted((p for p in path.rglob("*") if p.suffix in _SUFFIXES and p.is_file()), key=_turn):
                with suppress(_Unknown):
                    yield from self._take(inner, str(inner))
            return
        try:
            found = self._recognise(path, label)
            if found is not None:
                yield self._keep(found, label)
            elif not in_archive:
                yield from self._take_members(path, label)
        except MALFORMED as error:
            raise _Unreadable(f"{label} is damaged, or not an official file ({error!s:.200})") from error

    def _take_members(self, path: Path, label: str) -> Iterator[str]:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as scratch:
            for member in archive.infolist():
                if member.filename.endswith((".npz", ".pkl")) and member.file_size <= MAX_PICKLE_BYTES:
                    if member.flag_bits & 1:
                        raise LivemeshError(f"{label} needs a password; unpack it first")
                    copy = Path(scratch, Path(member.filename).name)
                    with archive.open(member) as source, copy.open("wb") as target:
                        shutil.copyfileobj(source, target)
                    with suppress(_Unknown, _Unreadable):
                        yield from self._take(copy, f"{label}/{member.filename}", in_archive=True)
                    copy.unlink()

    def _keep(self, found: _Found, label: str) -> str:
        kept = found.file.path(self._store)
        if found.file in self._written or (kept.exists() and not self._overwrite):
            return (
                f"{label}: {found.file.purpose}, left out as the store has it (--overwrite replaces an earlier import)"
            )
        kept.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(kept) as unfinished:
            found.write(unfinished)
        self._written.add(found.file)
        for stale in (self._store.folder / "compiled").glob(f"{kept.stem}-*"):
            shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        return f"{label}: {found.file.purpose}, imported"

    def _recognise(self, path: Path, label: str) -> _Found | None:
        """None for an archive of other files."""
        with path.open("rb") as file:
            start = file.read(512)
        if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            raise LivemeshError(f"{label} is a web page, as a failed login leaves; log in and download it again")
        if not start.startswith(b"PK\3\4"):
            if path.stat().st_size > MAX_PICKLE_BYTES or not start.startswith((b"\x80", b"(", b"}", b"c")):
                raise _Unknown(f"{label} is {_NONE}")
            with path.open("rb") as file:
                return _small_file(read_pickle(file), path, label)
        if not zipfile.is_zipfile(path):
            raise LivemeshError(f"{label} is cut short; download it again")
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if index := next((member for member in members if member.filename.endswith("/data.pkl")), None):
                _refuse_large([index], label)
                return self._checkpoint(read_checkpoint(path, archive, index), label)
            if not all(member.filename.endswith(".npy") for member in members):
                return None
            wanted = [member for member in members if member.filename[:-4] in (*smpl.PARTS, *_MEANS)]
        if {member.filename[:-4] for member in wanted} not in (set(smpl.PARTS), set(_MEANS)):
            raise _Unknown(f"{label} is {_NONE}")
        _refuse_large(wanted, label)
        with np.load(path) as arrays:
            return _small_file({member.filename[:-4]: arrays[member.filename] for member in wanted}, path, label)

    def _checkpoint(self, content: Any, label: str) -> _Found:
        tensors = entries(entries(content).get("state_dict"))
        prefixes = {str(key).partition(".")[0] for key in tensors}
        file = next((file for prefix, file in _BY_PREFIX.items() if {prefix, "backbone"} <= prefixes), None)
        if file is None:
            raise _Unknown(f"{label} is a checkpoint, but not of CameraHMR, HumanFoV or DenseKP")
        return _Found(file, partial(self._write_weights, file, tensors, label))

    def _write_weights(self, file: Official, tensors: Mapping[str, Any], label: str, path: Path) -> None:
        if file is files.CAMERAHMR and files.MEANS.path(self._store).exists():
            with np.load(files.MEANS.path(self._store)) as means:
                tensors = {f"smpl_head.{name}": means[key][None] for key, name in _MEANS.items()} | dict(tensors)
        weights = {}
        for key, like in networks.unfilled(Path(file.kept_as).stem, self._blocks).state_dict().items():
            if key not in tensors:
                hint = f"; import {files.MEANS.original} with it" if key.startswith("smpl_head.init_") else ""
                raise LivemeshError(f"{label} is not the official {file.purpose}: it lacks {key}{hint}")
            values = to_array(tensors[key])
            if values.shape != like.shape:
                raise LivemeshError(
                    f"{label} is not the official {file.purpose}: {key} is {values.shape}, not {tuple(like.shape)}"
                )
            weights[key] = torch.from_numpy(_finite(values, key)).to(like.dtype)
        try:
            torch.save(weights, path)
        except RuntimeError as error:
            raise LivemeshError(f"{path.parent} could not take the weights; is its disk full?") from error


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """All the tensors of a checkpoint, to go on training from."""
    with well_formed(path, "a checkpoint"), zipfile.ZipFile(path) as archive:
        (index,) = (member for member in archive.infolist() if member.filename.endswith("/data.pkl"))
        _refuse_large([index], str(path))
        content = entries(read_checkpoint(path, archive, index))
        tensors = entries(content.get("state_dict", content))
        return {key: torch.from_numpy(to_array(value)) for key, value in tensors.items()}


def _small_file(content: Any, path: Path, label: str) -> _Found:
    parts = entries(content)
    if set(smpl.PARTS) <= set(parts):
        arrays = {name: _finite(to_array(parts[name]), name) for name in smpl.PARTS}
        if (kind := smpl.KINDS.get(arrays["weights"].shape)) is None:
            raise _Unknown(f"{label} is a body model, but neither SMPL nor SMPL-X")
        if _GENDERED.search(path.name):  # Nothing in the content tells.
            raise _Unknown(f"{label} is a male or female body by its name; CameraHMR needs the neutral one")
        file = files.SMPL if kind == "smpl" else files.SMPLX
        return _Found(file, lambda kept: smpl.common_form(kind, arrays).save(kept, np.float32))
    if [getattr(parts.get(key), "shape", None) for key in _MEANS] == [(144,), (10,), (3,)]:
        return _Found(files.MEANS, lambda kept: np.savez(kept, **parts))
    if isinstance(content, Record) and content.name == "_rebuild_sparse_tensor":
        picks = to_array(content)
        if picks.shape == (DENSE_POINTS, 6890) and (np.count_nonzero(picks, 1) == 1).all():
            return _Found(files.DENSE_VERTICES, lambda kept: np.save(kept, picks.argmax(1)))
    raise _Unknown(f"{label} is {_NONE}")


def _finite(values: Array, name: str) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} has values that are not numbers")
    return values


def _refuse_large(members: Sequence[zipfile.ZipInfo], label: str) -> None:
    if sum(member.file_size for member in members) > MAX_PICKLE_BYTES:
        raise _Unknown(f"{label} unpacks to more than {MAX_PICKLE_BYTES // 10**9} GB, which no official file does")


def _turn(path: Path) -> tuple[int, Path]:
    return _SUFFIXES.index(path.suffix) if path.suffix in _SUFFIXES else 1, path
