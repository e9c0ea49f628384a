"""Which back end to use, and going on to the next when one fails."""

import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...scene.errors import LivemeshError, LivemeshWarning, describe
from .interface import Backend, BackendError, Graph, Network
from .openvino_backend import OpenVinoBackend
from .requirements import backend_lacks, gpu_lacks, missing_packages, needs, refuse

if TYPE_CHECKING:
    from .device import Device

BACKENDS = ("tensorrt", "torch", "openvino")
"""The back ends' names, the fastest on a GPU first."""


def _usable_backends(*, for_torch_networks: bool) -> list[str]:
    """What `auto` tries, in order. The driver takes a while to start, so it is asked only if a package could use it."""
    usable = {
        "tensorrt": _has_tensorrt() and not backend_lacks("tensorrt"),
        "torch": for_torch_networks and not gpu_lacks(),
        "openvino": True,
    }
    return [name for name in BACKENDS if usable[name]]


def fastest_backend(*, for_torch_networks: bool) -> str:
    return _usable_backends(for_torch_networks=for_torch_networks)[0]


def open_fastest(compiled_folder: Path, parallel_calls: int, *, for_torch_networks: bool) -> Backend:
    """`--backend auto`. Whoever has installed TensorRT is told why, if it is not used."""
    names = _usable_backends(for_torch_networks=for_torch_networks)
    if names[0] != "tensorrt" and _has_tensorrt():
        _warn(f"Using {names[0]}, since {needs('tensorrt', backend_lacks('tensorrt'))}")
    opener = partial(open_backend, compiled_folder=compiled_folder, parallel_calls=parallel_calls)
    return FirstThatWorks(names, opener) if len(names) > 1 else opener(names[0])


def open_backend(name: str, compiled_folder: Path, parallel_calls: int) -> Backend:
    if name not in BACKENDS:
        raise LivemeshError(f"there is no back end {name!r}; choose from auto, {', '.join(BACKENDS)}")
    refuse(f"--backend {name}", backend_lacks(name))
    if name == "openvino":
        return OpenVinoBackend(compiled_folder, parallel_calls)
    if name == "torch":
        from .device import Device
        from .torch_backend import TorchBackend

        device = Device("cpu") if gpu_lacks() else _the_gpu()
        return TorchBackend(device, OpenVinoBackend(compiled_folder, parallel_calls))
    from .tensorrt_backend import TensorRtBackend

    try:
        import tensorrt

        return TensorRtBackend(tensorrt, _the_gpu(), compiled_folder)
    except (ImportError, OSError, TypeError) as error:  # The last is how its bindings report that CUDA did not start.
        raise BackendError(f"TensorRT does not start ({describe(error)})") from error


class FirstThatWorks:
    """Loads each network on the first of several back ends that manages it."""

    def __init__(self, names: Sequence[str], opener: Callable[[str], Backend]) -> None:
        self._names = names
        self._open = cache(opener)
        self._used: set[str] = set()
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        """Those that are in use, such as `tensorrt+openvino`."""
        return "+".join(name for name in self._names if name in self._used) or self._names[0]

    def load(self, graph: Graph) -> Network:
        *preferred, last = (name for name in self._names if name != "torch" or graph.define)
        for name in preferred:
            try:
                return self._load_on(name, graph)
            except (BackendError, RuntimeError) as error:  # torch's are RuntimeErrors, as when GPU memory runs out.
                cause = error.cause if isinstance(error, BackendError) else describe(error)
                _warn(f"Using the next back end for {graph.path.stem}, since {name} failed: {cause}")
        return self._load_on(last, graph)

    def _load_on(self, name: str, graph: Graph) -> Network:
        with self._lock:
            backend = self._open(name)
        network = backend.load(graph)
        self._used.add(name)
        return network


@cache
def _the_gpu() -> "Device":
    """One for the process, so that all take turns: recording a CUDA graph begins by waiting for the whole GPU."""
    from .device import Device

    return Device("cuda")


def _has_tensorrt() -> bool:
    return not missing_packages("gpu", "tensorrt")


def _warn(message: str) -> None:
    warnings.warn(message, LivemeshWarning, stacklevel=3)
