"""The interface between networks and whatever runs them."""

import hashlib
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.files import sha256_of
from ...scene.region import Crops

if TYPE_CHECKING:
    from .torch_network import TorchNetwork


@dataclass(frozen=True)
class Graph:
    """A network: an ONNX or TensorFlow Lite file, or weights and their definition in torch."""

    path: Path
    outputs: tuple[str, ...]
    """The outputs that are wanted. Layers that feed none of them are never run."""
    pixel_range: tuple[float, float] | None = None
    """For a network that takes (n, height, width, 3) pictures: what it expects for levels 0 and 255."""
    define: "Callable[[Path], TorchNetwork] | None" = None
    """Makes the network from `path`, if that is what `torch.save` wrote."""
    exact_tail: bool = False
    """Whether the last, small layers, which give the flat outputs, are too delicate for bfloat16.
    In it, the landmark network's 3D is off by 4 cm."""
    is_seldom_run: bool = False
    """Whether calls may take turns, which saves loading it more than once."""

    def cache_name(self, *recipe: object) -> str:
        """A name for something made from this graph, which changes with the weights and with the `recipe`."""
        if self.define:  # Gigabytes, whose archive has their checksums already.
            if not zipfile.is_zipfile(self.path):
                raise damaged(self.path)
            with zipfile.ZipFile(self.path) as archive:
                digest = hashlib.sha256(repr([member.CRC for member in archive.infolist()]).encode())
        else:
            digest = sha256_of(self.path)
        digest.update(repr((self.outputs, self.pixel_range, *recipe)).encode())
        return f"{self.path.stem}-{digest.hexdigest()[:16]}"


def damaged(weights: Path) -> LivemeshError:
    return LivemeshError(f"{weights} is damaged; run `livemesh models import --overwrite` on its original")


class BackendError(LivemeshError):
    """One back end cannot run a network, which another may."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}; choose another --backend")
        self.cause = cause


class Network(Protocol):
    def __call__(self, batch: Array | Crops, /, *more: Array) -> Sequence[Array]:
        """The graph's outputs for crops, uint8 pictures or float32 rows, and the float32 rows of any further inputs.

        Several threads may call at once.
        """


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def load(self, graph: Graph) -> Network: ...
