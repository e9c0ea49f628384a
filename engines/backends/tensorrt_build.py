"""From a graph to a TensorRT plan. Given the `tensorrt_rtx` package, this needs no GPU."""

import tempfile
from pathlib import Path
from typing import Any

from .device import Device, batch_sizes
from .interface import BackendError, Graph


def build_plan(trt: Any, logger: Any, graph: Graph, device: Device) -> memoryview:
    """The graph as a serialised TensorRT engine. It is strongly typed: layers keep the ONNX file's precision."""
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    with tempfile.TemporaryDirectory() as scratch:
        if not parser.parse_from_file(str(_as_onnx(graph, device, Path(scratch, "model.onnx")))):
            raise BackendError(f"TensorRT cannot read {graph.path.name}: {parser.get_error(0).desc()}")
        for output in [network.get_output(n) for n in range(network.num_outputs)]:
            if output.name not in graph.outputs:
                network.unmark_output(output)
        sizes = batch_sizes(graph)
        profile = builder.create_optimization_profile()
        for tensor in map(network.get_input, range(network.num_inputs)):
            batch, *rest = tensor.shape
            counts = (1, sizes[len(sizes) // 2], sizes[-1]) if batch == -1 else (batch,) * 3
            profile.set_shape(tensor.name, *((count, *rest) for count in counts))
        config = builder.create_builder_config()
        config.add_optimization_profile(profile)
        config.clear_flag(trt.BuilderFlag.TF32)  # What is left in float32 needs its digits.
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise BackendError(f"TensorRT could not build {graph.path.name}")
    return memoryview(plan)


def _as_onnx(graph: Graph, device: Device, path: Path) -> Path:
    if graph.define:
        with device.turn():
            module = graph.define(graph.path).to(device.torch)
            module.halve()
            module.export(path)
    elif graph.path.suffix == ".tflite":
        from .tflite_onnx import convert

        path.write_bytes(convert(graph.path, graph.outputs, half=True).SerializeToString())
    else:
        return graph.path
    return path
