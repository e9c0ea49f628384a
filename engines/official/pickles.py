"""Reading pickles and checkpoints without calling anything that they name.

Every class and function in a pickle becomes a `Record` of how it was asked for. `to_array` then knows the records
that numpy, torch, chumpy and scipy leave, and rebuilds their numbers itself.
"""

import io
import math
import pickle
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from ...scene.arrays import Array

MAX_PICKLE_BYTES = 2 * 10**9
MAX_VALUES = 3 * 10**8
"""The most values that one array may hold."""
MALFORMED = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, struct.error, EOFError, MemoryError, OverflowError),
    *(LookupError, ValueError, TypeError, AttributeError, RecursionError, NotImplementedError),
)
"""What reading a damaged or foreign file may raise."""
_STORAGES = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "Long": "<i8", "Int": "<i4", "Byte": "u1", "Bool": "?"}


class Record:
    name = ""
    arguments: tuple[Any, ...]
    state: Any
    entries: dict[Any, Any]

    def __new__(cls, *arguments: Any, **_: Any) -> Self:
        record = super().__new__(cls)
        record.arguments = arguments
        record.state = None
        record.entries = {}
        return record

    def __call__(self, *arguments: Any) -> "Record":
        return Record(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def extend(self, items: Iterable[Any]) -> None:
        """Lists of a class of their own hold nothing that is wanted."""


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], storage_bytes: Callable[[str], Array] | None) -> None:
        super().__init__(file, encoding="latin1")
        self._storage_bytes = storage_bytes

    def find_class(self, module: str, name: str) -> type[Record]:
        return type("Record", (Record,), {"name": name})

    def persistent_load(self, identity: Any) -> Any:
        _, kind, key, *_ = identity
        return kind.name, self._storage_bytes and self._storage_bytes(key)


def read_pickle(file: IO[bytes], storage_bytes: Callable[[str], Array] | None = None) -> Any:
    return _Unpickler(file, storage_bytes).load()


def read_checkpoint(path: Path, archive: zipfile.ZipFile, index: zipfile.ZipInfo) -> Any:
    """What `torch.save` wrote; `index` is its `data.pkl`. Tensors stay in the file until they are used."""
    content = np.memmap(path, np.uint8, "c")

    def storage_bytes(key: str) -> Array:
        member = archive.getinfo(f"{index.filename.removesuffix('.pkl')}/{key}")
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError("its tensors have been compressed")
        start = member.header_offset + 30 + sum(struct.unpack_from("<HH", content.data, member.header_offset + 26))
        return content[start : start + member.file_size]

    with archive.open(index) as file:
        return read_pickle(file, storage_bytes)


def entries(value: Any) -> dict[Any, Any]:
    """The entries of a pickled dictionary of any class; none for anything else."""
    return value.entries if isinstance(value, Record) else value if isinstance(value, dict) else {}


def to_array(value: Any) -> Array:
    match value:
        case np.ndarray():
            return value
        case Record(name="_rebuild_parameter", arguments=(tensor, *_)) | Record(state={"x": tensor}):  # Or chumpy's.
            return to_array(tensor)
        case Record(name="_rebuild_tensor_v2", arguments=(storage, offset, shape, strides, *_)):
            kind, content = _storage(storage)
            steps = [stride * kind.itemsize for stride in strides]
            return np.ndarray(_bounded(shape), kind, content, offset * kind.itemsize, steps)
        case Record(name="_reconstruct", state=(_, shape, kind, by_columns, content)):
            return np.frombuffer(_bytes(content), _number_type(kind)).reshape(shape, order="F" if by_columns else "C")
        case Record(name="_frombuffer", arguments=(content, kind, shape, order)):
            return np.frombuffer(content, _number_type(kind)).reshape(shape, order=order)
        case Record(name="_rebuild_sparse_tensor", arguments=(_, (where, values, Record(arguments=(shape,)), *_))):
            return _dense(shape, tuple(to_array(where)), to_array(values))
        case Record(state={"indptr": starts, "indices": minor, "data": values, "_shape": shape}):
            counts = np.diff(to_array(starts))
            _bounded([counts.sum()])
            where = np.arange(len(counts)).repeat(counts), to_array(minor)
            kind_name = value.arguments[0].name if value.name == "_reconstructor" else value.name
            return _dense(shape, where[::-1] if kind_name.startswith("csc") else where, to_array(values))
    raise ValueError(f"it has {getattr(value, 'name', type(value).__name__)} where an array should be")


def _storage(storage: Any) -> tuple[np.dtype[Any], memoryview]:
    if isinstance(storage, Record):  # In a plain pickle: five pickles in a row, a count, and the bytes.
        file = io.BytesIO(_bytes(storage.arguments[0]))
        name, _ = [read_pickle(file) for _ in range(5)][3]
        storage = name, file.read()[8:]
    return np.dtype(_STORAGES[storage[0].removesuffix("Storage")]), memoryview(storage[1])


def _number_type(record: Record) -> np.dtype[Any]:
    kind = np.dtype(str(record.arguments[0])).newbyteorder(record.state[1])
    if kind.kind not in "fiub":
        raise ValueError("it has an array of other things than numbers")
    return kind


def _bytes(content: Any) -> bytes:
    """Python 2 wrote bytes as text, and Python 3 may write them as a call that encodes text."""
    content = content.arguments[0] if isinstance(content, Record) else content
    return content if isinstance(content, bytes) else str.encode(content, "latin1")


def _bounded(shape: Iterable[int]) -> tuple[int, ...]:
    sides = tuple(map(int, shape))
    if math.prod(sides) > MAX_VALUES:
        raise ValueError(f"it has an array of more than {MAX_VALUES:,} values")
    return sides


def _dense(shape: Iterable[int], where: tuple[Array, ...], values: Array) -> Array:
    dense = np.zeros(_bounded(shape))
    np.add.at(dense, where, values)
    return dense
