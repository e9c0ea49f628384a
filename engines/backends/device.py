"""What the torch and TensorRT back ends share: uploads, crops made on the device, and a CUDA graph for each batch size.

All of it runs on a CPU as well, without the graphs.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...scene.arrays import Array, Image
from ...scene.region import Crops
from .interface import Graph

PICTURE_BATCHES = (1, 2, 3, 4, 6, 8)
ROW_BATCHES = (1, 8, 256)
"""A batch is padded to the next of these sizes, and split if it is larger than the last."""
FRAMES_KEPT = 6
"""How many uploaded frames stay on the device. A file's frames overlap in the pipeline."""

Step = Callable[[], Sequence[Tensor]]
"""Queues one run of a network on the current stream, and gives the tensors that will hold its outputs."""
Bind = Callable[[Sequence[Tensor]], Step]
"""Makes the step that reads the given tensors."""


def batch_sizes(graph: Graph) -> tuple[int, ...]:
    return PICTURE_BATCHES if graph.pixel_range else ROW_BATCHES


@contextmanager
def _without_tf32() -> Iterator[None]:
    """On a GPU, torch cuts float32 convolutions to 10 bits of mantissa by default. The caller's choice is put back."""
    convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    callers = convolutions.fp32_precision
    convolutions.fp32_precision = "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = callers


class Device:
    """A torch device with one stream, on which callers take turns."""

    def __init__(self, name: str) -> None:
        self.torch = torch.device(name)
        self.is_gpu = self.torch.type == "cuda"
        # CUDA's default stream cannot be captured.
        self._stream = torch.cuda.Stream(self.torch) if self.is_gpu else None  # type: ignore[no-untyped-call]
        self._lock = threading.RLock()
        self._frames: deque[tuple[Image, Tensor]] = deque(maxlen=FRAMES_KEPT)

    @property
    def description(self) -> str:
        return torch.cuda.get_device_name(self.torch) if self.is_gpu else "CPU"

    @property
    def stream_handle(self) -> int:
        return self._stream.cuda_stream if self._stream is not None else 0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """All work on the device goes inside this, and is finished when it ends."""
        with self._lock, torch.no_grad(), _without_tf32():
            if self._stream is None:
                yield
            else:
                with torch.cuda.stream(self._stream):
                    yield
                self._stream.synchronize()

    def upload(self, array: Array) -> Tensor:
        """A copy of the array on the device, sent through pinned memory, which torch reuses once that is done."""
        kind = torch.uint8 if array.dtype == np.uint8 else torch.float32
        staged = torch.empty(array.shape, dtype=kind, pin_memory=self.is_gpu)
        staged.numpy()[...] = array
        return staged.to(self.torch, non_blocking=True)

    def download(self, tensors: Sequence[Tensor]) -> list[Array]:
        """Copies of the tensors on the host, once the stream has made them.

        No pinned memory outlives the turn. When it is freed, torch records an event on the stream, which would
        become a part of any CUDA graph that another thread was then recording.
        """
        staged = [torch.empty(one.shape, pin_memory=self.is_gpu).copy_(one, non_blocking=True) for one in tensors]
        if self._stream is not None:
            self._stream.synchronize()
        return [one.numpy().copy() for one in staged]

    def crop(self, crops: Crops) -> Tensor:
        """`Crops.pixels`, as whole numbers in float32."""
        frame = next((tensor for image, tensor in self._frames if image is crops.image), None)
        if frame is None:
            frame = self.upload(crops.image).permute(2, 0, 1)[None].float()
            self._frames.append((crops.image, frame))
        # The sampler counts from -1 to 1 between the picture's outer edges.
        size_px = np.array(crops.image.shape[1::-1])[:, None]
        affines = self.upload((2 * crops.affines + (0, 0, 1)) / size_px - (0, 0, 1))[:, None, None]
        u, v = (torch.arange(side, dtype=torch.float32, device=self.torch) for side in crops.size_px)
        grid = (affines[..., 0] * u[:, None] + affines[..., 2]) + affines[..., 1] * v[:, None, None]
        beyond = "border" if crops.extend_edges else "zeros"
        sampled = functional.grid_sample(frame, grid.flatten(0, 1)[None], padding_mode=beyond, align_corners=False)
        return sampled[0].permute(1, 2, 0).reshape(*grid.shape[:3], 3).round()

    def inputs(self, graph: Graph, batch: Array | Crops, *more: Array) -> list[Tensor]:
        first = self.crop(batch) if isinstance(batch, Crops) else self.upload(batch).float()
        if graph.pixel_range:
            black, white = graph.pixel_range
            first = first * ((white - black) / 255) + black
        return [first, *map(self.upload, more)]

    def recorded(self, step: Step) -> Step:
        """The step as a CUDA graph, which is launched in one call."""
        if self._stream is None:
            return step
        for _ in range(2):  # Libraries set themselves up, and TensorRT takes in new shapes, outside the capture.
            step()
        cuda_graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(cuda_graph, stream=self._stream, capture_error_mode="thread_local"):
            outputs = step()

        def replay() -> Sequence[Tensor]:
            cuda_graph.replay()
            return outputs

        return replay


class _Slot(NamedTuple):
    inputs: list[Tensor]
    step: Step
    """The recorded step, which is kept because it owns memory that the recording uses."""
    replay: Step


@dataclass(eq=False)
class _Call:
    batch: Array | Crops
    more: Sequence[Array]
    outputs: Sequence[Array] | None = None


class DeviceNetwork:
    """Calls that are waiting for their turn, such as one for each person in a frame, are run as one batch."""

    def __init__(self, device: Device, graph: Graph, bind: Bind, sizes: Sequence[int]) -> None:
        self._device = device
        self._graph = graph
        self._bind = bind
        self._sizes = sizes
        self._slots: dict[int, _Slot] = {}
        self._waiting: deque[_Call] = deque()

    def __call__(self, batch: Array | Crops, /, *more: Array) -> Sequence[Array]:
        self._waiting.append(own := _Call(batch, more))
        with self._device.turn():
            if own.outputs is None:  # It may have left the queue in a batch that failed.
                waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
                self._answer([own, *(call for call in waiting if call is not own)])
        assert own.outputs is not None
        return own.outputs

    def _answer(self, calls: Sequence[_Call]) -> None:
        each = [self._device.inputs(self._graph, call.batch, *call.more) for call in calls]
        inputs = each[0] if len(calls) == 1 else [torch.cat(ones) for ones in zip(*each, strict=True)]
        parts = [self._run(part) for part in zip(*(torch.split(one, self._sizes[-1]) for one in inputs), strict=True)]
        outputs = parts[0] if len(parts) == 1 else [np.concatenate(output) for output in zip(*parts, strict=True)]
        start = 0
        for call, (first, *_) in zip(calls, each, strict=True):
            call.outputs = [output[start : start + len(first)] for output in outputs]
            start += len(first)

    def _run(self, inputs: Sequence[Tensor]) -> list[Array]:
        count = len(inputs[0])
        size = next(size for size in self._sizes if size >= count)
        if size not in self._slots:
            fixed = [one.new_zeros((size, *one.shape[1:])) for one in inputs]
            step = self._bind(fixed)
            self._slots[size] = _Slot(fixed, step, self._device.recorded(step))
        slot = self._slots[size]
        for target, one in zip(slot.inputs, inputs, strict=True):
            target[:count] = one
        return self._device.download([output[:count] for output in slot.replay()])
