"""Networks that are defined in torch, and their export to ONNX."""

import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor, nn

from .interface import Graph

REVISION = 1
"""Part of the name of all that is built from a definition. Raise it when a definition or a converter changes."""


class TorchNetwork(nn.Module):
    """Takes float32 tensors and gives a tuple of them, all with the batch first."""

    input_shapes: dict[str, tuple[int, ...]]
    """Without the batch."""
    output_names: tuple[str, ...]

    def halve(self) -> None:
        """Put the layers that gain from half precision, and are safe in it, into it."""

    def pick(self, names: tuple[str, ...], *inputs: Tensor) -> list[Tensor]:
        outputs = dict(zip(self.output_names, self(*inputs), strict=True))
        return [outputs[name] for name in names]

    def export(self, path: Path) -> None:
        """As ONNX with a dynamic batch. Weights past 2 GB go in further files beside `path`."""
        device = next(self.parameters()).device
        example = tuple(torch.zeros(1, *shape, device=device) for shape in self.input_shapes.values())
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self, example, str(path), dynamo=False, opset_version=17,
                input_names=list(self.input_shapes), output_names=list(self.output_names),
                dynamic_axes={name: {0: "batch"} for name in (*self.input_shapes, *self.output_names)},
            )  # fmt: skip


def kept_onnx(graph: Graph, folder: Path) -> Path:
    """The graph in full precision, exported into `folder` on first use."""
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
