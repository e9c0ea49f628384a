"""A glTF document as its JSON and one buffer. Plain dictionaries carry a character's extensions through untouched."""

import base64
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
from scipy.spatial.transform import Rotation

from ..scene.arrays import Array
from ..scene.errors import LivemeshError

Json = dict[str, Any]

MAX_BYTES = 1_000_000_000
"""The most that is read for one document, with its buffers and images."""
VERTICES = 34962
INDICES = 34963
"""The targets of buffer views."""

_COMPONENTS = {"uint8": 5121, "uint32": 5125, "float32": 5126}
_TYPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}
_IMAGE_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8": "image/jpeg", b"RIFF": "image/webp", b"\xabKTX": "image/ktx2"}
_HEADER = struct.Struct("<4sII")
_CHUNK = struct.Struct("<I4s")


class Document:
    """All that is animated goes into one animation, `motion`."""

    def __init__(self, contents: Json | None = None) -> None:
        self.json = contents or {"scene": 0, "scenes": [{"name": "livemesh", "nodes": []}], "nodes": []}
        self.json["asset"] = self.json.get("asset", {}) | {"version": "2.0", "generator": "livemesh"}
        self.json.setdefault("buffers", [{}])
        self.animations: list[Json] = self.json.pop("animations", [])
        """Those that it came with, which are not saved again."""
        self.data = bytearray()

    @classmethod
    def read(cls, path: Path) -> "Document":
        """A GLB, VRM or glTF file, with the files that it names taken in."""
        contents, chunk = _unpacked(_limited(path, MAX_BYTES))
        if not contents["asset"]["version"].startswith("2."):
            raise LivemeshError(f"{path} is glTF {contents['asset']['version']}; save it as glTF 2.0")
        buffers = contents.pop("buffers", [])
        document = cls(contents)
        places = []
        for buffer in buffers:
            if "uri" not in buffer and buffer.get("extensions"):  # It stands for what compressed views unpack to.
                places.append((document.add("buffers", buffer), 0))
                continue
            data = document._linked(path, buffer["uri"]) if "uri" in buffer else chunk
            chunk = b""  # Only the first buffer may be that.
            if len(data) < buffer["byteLength"]:
                raise LivemeshError(f"{path} is cut short: a buffer lacks some of its {buffer['byteLength']} bytes")
            places.append((0, document._append(data)))
        for view in contents.get("bufferViews", ()):
            for span in (view, *(each for each in view.get("extensions", {}).values() if "buffer" in each)):
                span["buffer"], start = places[span["buffer"]]
                span["byteOffset"] = start + span.get("byteOffset", 0)
        for image in contents.get("images", ()):
            if "uri" in image:
                data = document._linked(path, image.pop("uri"))
                if not (kinds := [kind for magic, kind in _IMAGE_TYPES.items() if data.startswith(magic)]):
                    raise LivemeshError(f"{path} has a texture that is not PNG, JPEG, WebP or KTX2")
                image |= {"bufferView": document._view(data), "mimeType": kinds[0]}
        return document

    def save(self, path: Path) -> None:
        self._append(b"")
        self.json["buffers"][0] = {"byteLength": len(self.data)}
        text = json.dumps(self.json, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        with path.open("wb") as file:
            file.write(_HEADER.pack(b"glTF", 2, _HEADER.size + 2 * _CHUNK.size + len(text) + len(self.data)))
            file.writelines([_CHUNK.pack(len(text), b"JSON"), text, _CHUNK.pack(len(self.data), b"BIN\0"), self.data])

    @property
    def nodes(self) -> list[Json]:
        nodes: list[Json] = self.json["nodes"]
        return nodes

    @property
    def roots(self) -> list[int]:
        """The nodes at the top of the scene."""
        roots: list[int] = self.json["scenes"][self.json.get("scene", 0)]["nodes"]
        return roots

    def add(self, kind: str, item: Json) -> int:
        """Append to one of the document's lists, and give the item's index."""
        items = self.json.setdefault(kind, [])
        items.append(item)
        return len(items) - 1

    def add_root(self, **node: Any) -> int:
        self.roots.append(self.add("nodes", node))
        return self.roots[-1]

    def add_skeleton(self, names: list[str], parents: Array, offsets_m: Array) -> list[int]:
        """Unturned nodes, the root first. It is not yet in the scene."""
        bones = len(self.nodes) + np.arange(len(names))
        for n, name in enumerate(names):
            children = {"children": bones[parents == n].tolist()} if n in parents else {}
            self.add("nodes", {"name": name, "translation": offsets_m[n].tolist(), **children})
        return [int(bone) for bone in bones]

    def accessor(self, values: Array, component: type = np.float32, target: int | None = None) -> int:
        values = np.ascontiguousarray(values, component)
        return self.add("accessors", {"bufferView": self._view(values.tobytes(), target), **_described(values)})

    def floats(self, index: int) -> Array:
        """(count, components) the values of a tightly packed accessor of floats."""
        accessor = self.json["accessors"][index]
        if accessor["componentType"] != _COMPONENTS["float32"]:
            raise ValueError("the values are not floats")
        (shape,) = (shape for shape, name in _TYPES.items() if name == accessor["type"])
        start = self.json["bufferViews"][accessor["bufferView"]]["byteOffset"] + accessor.get("byteOffset", 0)
        values = np.frombuffer(self.data, "<f4", accessor["count"] * int(np.prod(shape)), start)
        return values.reshape(accessor["count"], -1).copy()

    def sparse_accessor(self, values: Array) -> int:
        """For (n, 3) values, most of which are zero."""
        values = values.astype(np.float32)
        kept = np.union1d(0, np.flatnonzero(values.any(1))).astype(np.uint32)  # It may not be empty.
        sparse = {
            "count": len(kept),
            "indices": {"bufferView": self._view(kept.tobytes()), "componentType": _COMPONENTS["uint32"]},
            "values": {"bufferView": self._view(values[kept].tobytes())},
        }
        return self.add("accessors", {"sparse": sparse, **_described(values)})

    def keys(self, times_s: Array) -> int:
        """Times must still rise once they are single floats, whose bits count upwards as they do."""
        bits = times_s.astype(np.float32).view(np.int32)
        steps = np.arange(len(times_s), dtype=np.int32)
        return self.accessor((np.maximum.accumulate(bits - steps) + steps).view(np.float32))

    def animate(self, node: int, path: str, keys: int, values: Array, interpolation: str = "LINEAR") -> None:
        (animation,) = self.json.setdefault("animations", [{"name": "motion", "samplers": [], "channels": []}])
        animation["channels"].append({"sampler": len(animation["samplers"]), "target": {"node": node, "path": path}})
        animation["samplers"].append({"input": keys, "output": self.accessor(values), "interpolation": interpolation})

    def turn(self, node: int, keys: int, rotations: Rotation) -> None:
        """A quaternion and its negative are one rotation, but a reader that blends them turns the long way round."""
        xyzw = rotations.as_quat()
        xyzw[1:] *= np.cumprod(np.where((xyzw[1:] * xyzw[:-1]).sum(1, keepdims=True) < 0, -1, 1), 0)
        self.animate(node, "rotation", keys, xyzw)

    def _linked(self, path: Path, uri: str) -> bytes:
        """What a URI holds. Only files in the document's own folder, or below it, are ever read."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        folder = path.resolve().parent
        name = unquote(uri).replace("\\", "/")
        is_relative = not urlsplit(uri).scheme and not name.startswith("/") and ":" not in name
        if not is_relative or not (linked := (folder / name).resolve()).is_relative_to(folder):
            raise LivemeshError(f"{path} needs {uri!r:.200}, which is outside its folder; save it as one GLB")
        if not linked.is_file():
            raise LivemeshError(f"{path} needs {name!r:.200}, which is not beside it")
        return _limited(linked, MAX_BYTES - len(self.data))

    def _view(self, data: bytes, target: int | None = None) -> int:
        view = {"buffer": 0, "byteOffset": self._append(data), "byteLength": len(data)}
        return self.add("bufferViews", view | {"target": target} if target else view)

    def _append(self, data: bytes) -> int:
        """Gives where the data starts, which is on a multiple of four."""
        self.data += bytes(-len(self.data) % 4)
        self.data += data
        return len(self.data) - len(data)


def _described(values: Array) -> Json:
    return {
        "componentType": _COMPONENTS[values.dtype.name],
        "type": _TYPES[values.shape[1:]],
        "count": len(values),
        "min": values.min(0).ravel().tolist(),
        "max": values.max(0).ravel().tolist(),
    }


def _limited(path: Path, max_bytes: int) -> bytes:
    if path.stat().st_size > max_bytes:
        raise LivemeshError(f"{path} is too large: a character may have {MAX_BYTES // 10**6} MB in all")
    if not path.is_file():
        raise LivemeshError(f"{path} is not a file")
    return path.read_bytes()


def _unpacked(data: bytes) -> tuple[Json, bytes]:
    """The JSON of a file in either form, and its binary chunk."""
    if not data.startswith(b"glTF"):
        return json.loads(data), b""
    start = _HEADER.size + _CHUNK.size
    end = start + int.from_bytes(data[_HEADER.size :][:4], "little")
    return json.loads(data[start:end].rstrip(b"\0")), data[end + _CHUNK.size :]
