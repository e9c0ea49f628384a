"""Networks that are defined in torch, and their export to ONNX."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

REVISION = 1
"""A part of the cache name of all that is compiled from a definition. Raise it when one, or a converter, changes."""


class TorchNetwork(nn.Module):
    """Takes float32 tensors and gives a tuple of them, all with the batch first."""

    input_shapes: dict[str, tuple[int, ...]]
    """The shape of each input, by name, without the batch."""
    output_names: tuple[str, ...]

    def halve(self) -> None:
        """Put the layers that gain from half precision, and are safe in it, into it."""

    def pick(self, names: tuple[str, ...], *inputs: Tensor) -> list[Tensor]:
        """Run the network, and give the outputs of these names."""
        outputs = dict(zip(self.output_names, self(*inputs), strict=True))
        return [outputs[name] for name in names]

    def export(self, path: Path) -> None:
        """Write the network as ONNX with a dynamic batch. Weights past 2 GB go in further files beside `path`."""
        device = next(self.parameters()).device
        example = tuple(torch.zeros(1, *shape, device=device) for shape in self.input_shapes.values())
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self, example, str(path), dynamo=False, opset_version=17,
                input_names=list(self.input_shapes), output_names=list(self.output_names),
                dynamic_axes={name: {0: "batch"} for name in (*self.input_shapes, *self.output_names)},
            )  # fmt: skip
