"""Networks that are defined in torch, run by torch: in half precision and as CUDA graphs where there is a GPU."""

from collections.abc import Sequence
from functools import partial

from ...scene.arrays import Array
from .device import Device, DeviceNetwork, batch_sizes
from .interface import Backend, Graph, Network
from .torch_network import TorchNetwork
from .verify import probe, verify


class TorchBackend:
    name = "torch"

    def __init__(self, device: Device, others: Backend | None = None) -> None:
        """`others` runs the networks that have no definition in torch."""
        self._device = device
        self._others = others

    def load(self, graph: Graph) -> Network:
        if graph.define is None:
            assert self._others
            return self._others.load(graph)
        with self._device.turn():
            module = graph.define(graph.path).to(self._device.torch)
        # Padding a batch pays only where it saves recording another graph.
        sizes = batch_sizes(graph) if self._device.is_gpu else range(1, batch_sizes(graph)[-1] + 1)
        network = DeviceNetwork(self._device, graph, lambda fixed: partial(module.pick, graph.outputs, *fixed), sizes)
        if self._device.is_gpu:
            inputs = probe(graph, module.input_shapes.values())
            expected = run_eagerly(self._device, graph, module, inputs)
            with self._device.turn():
                module.halve()
            verify(graph, self.name, network(*inputs), expected)
        return network


def run_eagerly(device: Device, graph: Graph, module: TorchNetwork, inputs: Sequence[Array]) -> list[Array]:
    with device.turn():
        return [output.cpu().numpy() for output in module.pick(graph.outputs, *device.inputs(graph, *inputs))]
