"""Networks on a CPU, through OpenVINO."""

import os
import queue
import tempfile
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...scene.arrays import Array
from ...scene.files import atomic_path
from ...scene.region import Crops, pixels_of
from .interface import Graph, Network

TAIL_CELLS = 8
"""A graph's tail is its layers that are fewer cells across than this."""

_EXACT = {"INFERENCE_PRECISION_HINT": "f32"}
_CHECKSUM_BYTES = 4

_Copy = Callable[..., Sequence[Array]]
"""A loaded network, which takes arrays, and one call at a time."""


def import_openvino() -> Any:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    return openvino


class OpenVinoBackend:
    name = "openvino"

    def __init__(self, compiled_folder: Path, parallel_calls: int, *, exact: bool = False) -> None:
        """`exact` keeps even the open image networks in full precision."""
        openvino = import_openvino()
        # The bindings set up their numpy tables on first use, and deadlock if two threads get there at once.
        openvino.Type.f32.to_dtype()
        openvino.Tensor(np.zeros(1, np.float32), shared_memory=True)
        self._openvino = openvino
        self._core = openvino.Core()
        self._compiled_folder = compiled_folder
        # oneDNN can be held to an older processor's instructions. OpenVINO would still ask it for bfloat16, and fail.
        self._instructions = os.environ.get("ONEDNN_MAX_CPU_ISA", "")
        self._parallel_calls = parallel_calls
        # These networks are too small to share well between cores, so each call runs on its caller's own thread.
        self._config: dict[str, object] = {
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": 1,
            "ENABLE_CPU_PINNING": False,
            **(_EXACT if exact or self._instructions else {}),
        }

    def load(self, graph: Graph) -> Network:
        is_busy = graph.pixel_range and not (graph.define or graph.is_seldom_run)
        return _Copies(lambda: self._copy(graph), self._parallel_calls if is_busy else 1)

    def _copy(self, graph: Graph) -> _Copy:
        if graph.define:  # Large enough for every core at once, and too large to keep a compiled copy of as well.
            model = self._read(graph, _kept_onnx(graph, self._compiled_folder))
            return _Network(self._core.compile_model(model, "CPU", {"ENABLE_CPU_PINNING": False, **_EXACT}))
        # Image networks take the precision that the CPU is fastest at; the others give metres, and need all of it.
        config = self._config if graph.pixel_range else self._config | _EXACT
        if not graph.exact_tail or config == config | _EXACT:
            return self._cached(graph, config, "whole", lambda: self._read(graph, graph.path))
        trunk = self._cached(graph, config, "trunk", lambda: self._split(graph)[0])
        return _Joined(
            trunk, self._cached(graph, config | _EXACT, "tail", lambda: self._split(graph)[1]), graph.outputs
        )

    def _cached(self, graph: Graph, config: dict[str, object], part: str, read: Callable[[], Any]) -> "_Network":
        cpu = self._core.get_property("CPU", "FULL_DEVICE_NAME") + self._instructions
        kept = self._compiled_folder / f"{graph.cache_name(config, self._openvino.__version__, cpu, part)}.checked"
        with suppress(OSError, RuntimeError, ValueError):  # A missing or damaged file is made again.
            content, checksum = np.split(np.asarray(np.memmap(kept, mode="c")), [-_CHECKSUM_BYTES])
            if _checksum(content.data) == checksum.tobytes():  # OpenVINO would run damaged weights without a word.
                blob = self._openvino.Tensor(content, shared_memory=True)
                return _Network(self._core.import_model(blob, "CPU", config), blob)
        compiled = self._core.compile_model(read(), "CPU", config)
        with suppress(OSError):  # A store may be read-only.
            kept.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(kept) as partial:
                exported = compiled.export_model().getvalue()
                partial.write_bytes(exported + _checksum(exported))
        return _Network(compiled)

    def _split(self, graph: Graph) -> tuple[Any, Any]:
        """The trunk, whose first outputs are the tail's inputs, and the tail, which gives the flat outputs."""
        import openvino.opset13 as operations

        model = self._read(graph, graph.path)
        from_picture = {model.get_parameters()[0].get_instance_id()}
        for op in model.get_ordered_ops():
            if any(value.get_node().get_instance_id() in from_picture for value in op.input_values()):
                from_picture.add(op.get_instance_id())
        flat = [result for result in model.get_results() if _is_flat(result)]
        maps = [result for result in model.get_results() if not _is_flat(result)]
        cuts: dict[int, tuple[Any, Any]] = {}
        waiting = list(flat)
        while waiting:
            for port in waiting.pop().inputs():
                source = port.get_source_output()
                shape = port.get_shape()
                key = source.get_node().get_instance_id()
                if key in cuts or (key in from_picture and len(shape) == 4 and shape[2] >= TAIL_CELLS):
                    cuts.setdefault(key, (operations.result(source), operations.parameter(shape, np.float32)))
                    port.replace_source_output(cuts[key][1].output(0))
                elif key in from_picture:
                    from_picture.remove(key)
                    waiting.append(source.get_node())
        exits, entries = zip(*cuts.values(), strict=True)
        return self._openvino.Model([*exits, *maps], model.get_parameters()), self._openvino.Model(flat, list(entries))

    def _read(self, graph: Graph, path: Path) -> Any:
        whole = self._core.read_model(path)
        model = self._openvino.Model([whole.output(name).get_node() for name in graph.outputs], whole.get_parameters())
        if graph.pixel_range is None:
            return model
        black, white = graph.pixel_range
        scale = 255 / (white - black)
        steps = self._openvino.preprocess.PrePostProcessor(model)
        steps.input(0).tensor().set_element_type(self._openvino.Type.u8)
        steps.input(0).preprocess().convert_element_type(self._openvino.Type.f32).mean(-black * scale).scale(scale)
        return steps.build()


def _is_flat(result: Any) -> bool:
    """Whether an output is one row of numbers, rather than a map."""
    return all(size == 1 for size in list(result.output(0).get_partial_shape())[1:-1])


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def _kept_onnx(graph: Graph, folder: Path) -> Path:
    """The ONNX file, in full precision, of a graph that is defined in torch. It is exported on first use."""
    from .torch_network import REVISION

    assert graph.define
    kept = folder / graph.cache_name(REVISION) / "model.onnx"
    if not kept.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
            (partial := Path(scratch, "onnx")).mkdir()
            graph.define(graph.path).export(partial / kept.name)
            with suppress(OSError):  # Another process was quicker.
                partial.rename(kept.parent)
    return kept


class _Network:
    def __init__(self, compiled: Any, blob: object = None) -> None:
        """A model that was imported from a `blob` reads its weights there, so that has to last as long."""
        self._blob = blob
        self._request = compiled.create_infer_request()
        self.output_names = [output.get_names() for output in compiled.outputs]
        self._takes_batches = compiled.input(0).get_partial_shape().is_dynamic

    def __call__(self, *inputs: Array) -> Sequence[Array]:
        parts = (
            [list(inputs)]
            if self._takes_batches
            else [[one[None] for one in item] for item in zip(*inputs, strict=True)]
        )
        results = [self._request.infer(part, share_inputs=True).to_tuple() for part in parts]
        return results[0] if len(results) == 1 else [np.concatenate(output) for output in zip(*results, strict=True)]


class _Copies:
    """Up to `most` copies of a network, for calls that come at once. One more is begun whenever a call has to wait."""

    def __init__(self, make: Callable[[], _Copy], most: int) -> None:
        self._make = make
        self._unmade = threading.Semaphore(most - 1)
        self._free = queue.LifoQueue[_Copy]()
        self._add()

    def __call__(self, batch: Array | Crops, /, *more: Array) -> Sequence[Array]:
        pixels = pixels_of(batch)
        if self._free.empty() and self._unmade.acquire(blocking=False):
            threading.Thread(target=self._add, name="livemesh-load").start()
        copy = self._free.get()
        try:
            return copy(pixels, *more)
        finally:
            self._free.put(copy)

    def _add(self) -> None:
        self._free.put(self._make())


class _Joined:
    def __init__(self, trunk: _Network, tail: _Network, outputs: Sequence[str]) -> None:
        self._trunk = trunk
        self._tail = tail
        self._cuts = len(trunk.output_names) + len(tail.output_names) - len(outputs)
        names = trunk.output_names[self._cuts :] + tail.output_names
        self._order = [next(n for n, each in enumerate(names) if output in each) for output in outputs]

    def __call__(self, *inputs: Array) -> Sequence[Array]:
        features = self._trunk(*inputs)
        found = *features[self._cuts :], *self._tail(*features[: self._cuts])
        return [found[n] for n in self._order]
