"""MediaPipe's TensorFlow Lite networks as ONNX, with a dynamic batch.

Inputs and outputs keep their names, float32 and channels last. In between, pictures have their channels first.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tflite
from onnx import TensorProto, helper, numpy_helper

from ...scene.arrays import Array
from ...scene.errors import LivemeshError

_CHANNELS_FIRST = [0, 3, 1, 2]
_CHANNELS_LAST = [0, 2, 3, 1]
_TYPES = {tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.FLOAT16: "<f2", tflite.TensorType.INT32: "<i4"}
_INDEX_VECTORS = {1: tflite.Int32Vector, 2: tflite.Uint16Vector, 3: tflite.Uint8Vector}


def convert(path: Path, outputs: Sequence[str], *, half: bool) -> onnx.ModelProto:
    """A TensorFlow Lite network as ONNX, with only the layers that feed `outputs`."""
    return _Converter(path, half).model(outputs)


class _Converter:
    """Each operator has a method of its own name, which takes tensor numbers and gives the ONNX name of the result."""

    def __init__(self, path: Path, half: bool) -> None:
        self._path = path
        self._float = np.dtype(np.float16 if half else np.float32)
        self._file = tflite.Model.GetRootAs(path.read_bytes())
        self._graph = self._file.Subgraphs(0)
        self._makers = {op.Outputs(0): op for op in map(self._graph.Operators, range(self._graph.OperatorsLength()))}
        self._names: dict[int, str] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []

    def model(self, outputs: Sequence[str]) -> onnx.ModelProto:
        source = self._graph.Inputs(0)
        cast = self._node("Cast", self._label(source), to=helper.np_dtype_to_tensor_dtype(self._float))
        self._names[source] = self._transposed(cast, source, _CHANNELS_FIRST)
        labelled = {self._label(tensor): tensor for tensor in self._graph.OutputsAsNumpy()}
        wanted = [labelled[name] for name in outputs]
        needed = set(wanted)
        for tensor, op in reversed(self._makers.items()):
            if tensor in needed:
                needed.update(op.InputsAsNumpy())
        for tensor, op in self._makers.items():
            kind = tflite.opcode2name(self._file.OperatorCodes(op.OpcodeIndex()).BuiltinCode())
            if tensor in needed and kind not in ("DEQUANTIZE", "DENSIFY"):
                self._require(hasattr(self, kind.lower()), kind)
                self._names[tensor] = getattr(self, kind.lower())(op, *op.InputsAsNumpy())
        for name, tensor in zip(outputs, wanted, strict=True):
            last = self._transposed(self._names[tensor], tensor, _CHANNELS_LAST)
            self._nodes.append(helper.make_node("Cast", [last], [name], to=TensorProto.FLOAT))
        ports = [
            helper.make_tensor_value_info(self._label(tensor), TensorProto.FLOAT, ["batch", *self._shape(tensor)[1:]])
            for tensor in (source, *wanted)
        ]
        graph = helper.make_graph(self._nodes, self._path.stem, ports[:1], ports[1:], self._weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def conv_2d(self, op: Any, x: int, kernel: int, bias: int) -> str:
        weights = self._values(kernel).transpose(_CHANNELS_FIRST)
        return self._convolve(op, _options(op, tflite.Conv2DOptions), x, weights, bias)

    def depthwise_conv_2d(self, op: Any, x: int, kernel: int, bias: int) -> str:
        weights = self._values(kernel).transpose(3, 0, 1, 2)
        return self._convolve(op, _options(op, tflite.DepthwiseConv2DOptions), x, weights, bias)

    def max_pool_2d(self, op: Any, x: int) -> str:
        options = _options(op, tflite.Pool2DOptions)
        window = self._window(op, options, [options.FilterHeight(), options.FilterWidth()])
        return self._activated(self._node("MaxPool", self._names[x], **window), options)

    def fully_connected(self, op: Any, x: int, weights: int, bias: int) -> str:
        product = self._node("Gemm", self._names[x], self._values(weights), self._values(bias), transB=1)
        return self._activated(product, _options(op, tflite.FullyConnectedOptions))

    def add(self, op: Any, x: int, y: int) -> str:
        return self._activated(self._node("Add", self._names[x], self._names[y]), _options(op, tflite.AddOptions))

    def logistic(self, op: Any, x: int) -> str:
        return self._node("Sigmoid", self._names[x])

    def prelu(self, op: Any, x: int, slopes: int) -> str:
        return self._node("PRelu", self._names[x], self._values(slopes).reshape(-1, 1, 1))

    def pad(self, op: Any, x: int, amounts: int) -> str:
        return self._node("Pad", self._names[x], self._values(amounts)[_CHANNELS_FIRST].T.ravel())

    def mean(self, op: Any, x: int, axes: int) -> str:
        self._require(self._values(axes).tolist() == [1, 2], "MEAN over other axes than a picture's")
        keep = len(self._shape(op.Outputs(0))) == 4
        return self._node("ReduceMean", self._names[x], axes=[2, 3], keepdims=int(keep))

    def depth_to_space(self, op: Any, x: int) -> str:
        side = _options(op, tflite.DepthToSpaceOptions).BlockSize()
        return self._node("DepthToSpace", self._names[x], blocksize=side, mode="DCR")

    def resize_bilinear(self, op: Any, x: int, size: int) -> str:
        options = _options(op, tflite.ResizeBilinearOptions)
        grid = "half_pixel" if options.HalfPixelCenters() else "asymmetric"
        scales = np.array([1, 1, *self._values(size) / self._shape(x)[1:3]], np.float32)
        return self._node(
            "Resize", self._names[x], "", self._constant(scales), mode="linear",
            coordinate_transformation_mode="align_corners" if options.AlignCorners() else grid,
        )  # fmt: skip

    def reshape(self, op: Any, x: int, *_: int) -> str:
        last = self._transposed(self._names[x], x, _CHANNELS_LAST)
        reshaped = self._node("Reshape", last, np.array([-1, *self._shape(op.Outputs(0))[1:]]))
        return self._transposed(reshaped, op.Outputs(0), _CHANNELS_FIRST)

    def concatenation(self, op: Any, *parts: int) -> str:
        options = _options(op, tflite.ConcatenationOptions)
        axis = _CHANNELS_FIRST.index(options.Axis() % 4) if len(self._shape(parts[0])) == 4 else options.Axis()
        return self._activated(self._node("Concat", *(self._names[x] for x in parts), axis=axis), options)

    def _convolve(self, op: Any, options: Any, x: int, weights: Array, bias: int) -> str:
        self._require(options.DilationHFactor() == options.DilationWFactor() == 1, "dilation")
        window = self._window(op, options, weights.shape[2:])
        groups = self._shape(x)[3] // weights.shape[1]
        result = self._node("Conv", self._names[x], weights, self._values(bias), group=groups, **window)
        return self._activated(result, options)

    def _window(self, op: Any, options: Any, kernel: Sequence[int]) -> dict[str, list[int]]:
        """The padding is whatever gives the output its size, with any odd pixel at the end."""
        strides = np.array([options.StrideH(), options.StrideW()])
        before, after = (np.array(self._shape(tensor)[1:3]) for tensor in (op.Inputs(0), op.Outputs(0)))
        total = ((after - 1) * strides + kernel - before).clip(0)
        pads = np.concatenate([total // 2, total - total // 2])
        return {"kernel_shape": list(kernel), "strides": strides.tolist(), "pads": pads.tolist()}

    def _activated(self, name: str, options: Any) -> str:
        kind = options.FusedActivationFunction()
        kinds = tflite.ActivationFunctionType
        if kind == kinds.RELU6:
            return self._node("Clip", name, np.array(0.0), np.array(6.0))
        self._require(kind in (kinds.NONE, kinds.RELU), f"activation {kind}")
        return self._node("Relu", name) if kind == kinds.RELU else name

    def _transposed(self, name: str, tensor: int, order: list[int]) -> str:
        return self._node("Transpose", name, perm=order) if len(self._shape(tensor)) == 4 else name

    def _node(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [
            x if isinstance(x, str) else self._constant(x.astype(self._float if x.dtype.kind == "f" else np.int64))
            for x in inputs
        ]
        result = f"{kind}.{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def _constant(self, values: Array) -> str:
        self._weights.append(numpy_helper.from_array(values, f"weight.{len(self._weights)}"))
        return str(self._weights[-1].name)

    def _values(self, tensor: int) -> Array:
        while tensor in self._makers:  # Made only by widening a stored tensor, or by filling in its zeros.
            tensor = self._makers[tensor].Inputs(0)
        stored = self._graph.Tensors(tensor)
        shape = self._shape(tensor)
        self._require(stored.Type() in _TYPES, "quantised weights")
        values: Array = self._file.Buffers(stored.Buffer()).DataAsNumpy().view(_TYPES[stored.Type()])
        if (sparsity := stored.Sparsity()) is None:
            return values.reshape(shape)
        *outer, last = map(sparsity.DimMetadata, range(sparsity.DimMetadataLength()))
        self._require([axis.DenseSize() for axis in outer] == shape[:-1], "sparsity along more than the last axis")
        starts = _indices(last.ArraySegments(), last.ArraySegmentsType())
        dense = np.zeros((len(starts) - 1, shape[-1]), values.dtype)
        rows = np.arange(len(dense)).repeat(np.diff(starts))
        dense[rows, _indices(last.ArrayIndices(), last.ArrayIndicesType())] = values
        return dense.reshape(shape)

    def _shape(self, tensor: int) -> list[int]:
        return list(map(int, self._graph.Tensors(tensor).ShapeAsNumpy()))

    def _label(self, tensor: int) -> str:
        return str(self._graph.Tensors(tensor).Name().decode())

    def _require(self, supported: bool, what: str) -> None:
        if not supported:
            raise LivemeshError(f"{self._path.name} uses {what}, which livemesh cannot convert to ONNX")


def _options(op: Any, kind: Any) -> Any:
    return _table(op.BuiltinOptions(), kind)


def _indices(table: Any, kind: int) -> Array:
    return np.array(_table(table, _INDEX_VECTORS[kind]).ValuesAsNumpy(), np.int64)


def _table(table: Any, kind: Any) -> Any:
    typed = kind()
    typed.Init(table.Bytes, table.Pos)
    return typed
