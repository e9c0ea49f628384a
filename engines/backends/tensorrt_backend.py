"""Networks on an NVIDIA GPU, through TensorRT. Engines are built on first use, checked, and kept."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from ...scene.arrays import Array
from ...scene.files import atomic_path
from .device import Device, DeviceNetwork, Step, batch_sizes
from .interface import BackendError, Graph, Network
from .openvino_backend import OpenVinoBackend
from .tensorrt_build import build_plan
from .torch_backend import run_eagerly
from .torch_network import REVISION
from .verify import probe, verify


@cache
def _logger(trt: Any) -> Any:
    """The one logger of the process: TensorRT keeps the first that it is given."""
    return trt.Logger(trt.Logger.ERROR)


class TensorRtBackend:
    name = "tensorrt"

    def __init__(self, trt: Any, device: Device, compiled_folder: Path) -> None:
        """`trt` is the `tensorrt` module."""
        self._trt = trt
        self._device = device
        self._compiled_folder = compiled_folder
        self._logger = _logger(trt)
        with device.turn():  # torch makes CUDA's context first, and TensorRT shares it.
            self._runtime = trt.Runtime(self._logger)

    def load(self, graph: Graph) -> Network:
        recipe = REVISION, batch_sizes(graph), self._trt.__version__, self._device.description, sys.platform
        kept = self._compiled_folder / f"{graph.cache_name(*recipe)}.plan"
        with ExitStack() as turn:  # Of processes that start together, one builds and the others wait for its plan.
            with suppress(OSError):  # A store may be read-only.
                kept.parent.mkdir(parents=True, exist_ok=True)
                turn.enter_context(FileLock(kept.with_suffix(".lock")))
            if not kept.exists() or (engine := self._engine(kept.read_bytes())) is None:  # It may be damaged.
                return self._build(graph, kept)
        return self._network(graph, engine)

    def _build(self, graph: Graph, kept: Path) -> Network:
        print(f"Building {graph.path.stem} for this GPU, once; it may take minutes.", file=sys.stderr)
        with self._device.turn():
            plan = build_plan(self._trt, self._logger, graph, self._device)
        if (engine := self._engine(plan)) is None:
            raise BackendError(f"TensorRT could not load its engine for {graph.path.name}")
        network = self._network(graph, engine)
        inputs = probe(graph, [tuple(engine.get_tensor_shape(name))[1:] for name in self._input_names(engine)])
        verify(graph, self.name, network(*inputs), self._reference(graph, inputs))
        with suppress(OSError), atomic_path(kept) as unfinished:
            unfinished.write_bytes(plan)
        return network

    def _engine(self, plan: bytes | memoryview) -> Any:
        with self._device.turn():
            return self._runtime.deserialize_cuda_engine(plan)

    def _reference(self, graph: Graph, inputs: Sequence[Array]) -> Sequence[Array]:
        """The outputs in full precision, from the original file and by another library."""
        if graph.define is None:
            return OpenVinoBackend(self._compiled_folder, 1, exact=True).load(graph)(*inputs)
        with self._device.turn():
            return run_eagerly(self._device, graph, graph.define(graph.path).to(self._device.torch), inputs)

    def _input_names(self, engine: Any) -> list[str]:
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        return [name for name in names if engine.get_tensor_mode(name) == self._trt.TensorIOMode.INPUT]

    def _network(self, graph: Graph, engine: Any) -> Network:
        batch = engine.get_tensor_shape(self._input_names(engine)[0])[0]
        sizes = batch_sizes(graph) if batch == -1 else (batch,)
        return DeviceNetwork(self._device, graph, partial(self._bind, graph, engine), sizes)

    def _bind(self, graph: Graph, engine: Any, inputs: Sequence[Tensor]) -> Step:
        """A CUDA graph holds its context's shapes and addresses, so each batch size has a context of its own."""

        def expect(succeeded: bool, what: str) -> None:
            if not succeeded:
                raise BackendError(f"TensorRT could not {what} for {graph.path.name}")

        context = engine.create_execution_context()
        expect(context is not None, "find GPU memory")
        tensors = dict(zip(self._input_names(engine), inputs, strict=True))
        for name, tensor in tensors.items():
            expect(context.set_input_shape(name, tuple(tensor.shape)), f"take the shape of {name}")
        for name in graph.outputs:
            expect(engine.get_tensor_dtype(name) == self._trt.float32, f"give {name} in float32")
            tensors[name] = torch.empty(tuple(context.get_tensor_shape(name)), device=self._device.torch)
        for name, tensor in tensors.items():
            expect(context.set_tensor_address(name, tensor.data_ptr()), f"take the address of {name}")

        def step() -> Sequence[Tensor]:
            expect(context.execute_async_v3(self._device.stream_handle), "start a run")
            return [tensors[name] for name in graph.outputs]

        return step
