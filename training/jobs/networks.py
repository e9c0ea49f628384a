"""The residual MLP that the lifter, the head and the shape regressor all are, and the export of any network."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import helper, numpy_helper
from torch import Tensor, nn

from ...scene.errors import LivemeshError
from ...scene.files import atomic_path

_WEIGHT_DECAY = 0.05
_NEWTON_SCHULZ_STEPS = 4


class _GatedBlock(nn.Module):
    """A SwiGLU block. Products of features suit geometry: at one cost it errs 4 % less than a plain block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.wide = nn.Linear(width, 2 * width)
        self.back = nn.Linear(width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        gate, value = torch.split(self.wide(self.norm(hidden)), self.back.in_features, 1)
        change: Tensor = self.back(nn.functional.silu(gate) * value)
        return change


class ResidualMlp(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int = 320, blocks: int = 6) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(_GatedBlock(width) for _ in range(blocks))
        self.last = nn.Linear(width, outputs)

    def forward(self, features: Tensor) -> Tensor:
        hidden: Tensor = self.first(features).float()
        for block in self.blocks:
            hidden = hidden + block(hidden)
        with torch.autocast(hidden.device.type, enabled=False):  # Metres need more digits than bfloat16 has.
            output: Tensor = self.last(hidden)
        return output

    def take_weights(self, path: Path) -> None:
        """Go on from an exported network of this shape."""
        try:
            stored = onnx.load(path, load_external_data=False).graph.initializer
            self.load_state_dict(
                {one.name.removesuffix(".half"): torch.tensor(numpy_helper.to_array(one)) for one in stored}
            )
        except (DecodeError, KeyError, RuntimeError) as error:
            raise LivemeshError(f"{path} is damaged, or not a network of the kind that is being trained") from error


def optimisers(network: nn.Module, inner: Sequence[Tensor], rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the matrices among the `inner` weights, and AdamW for all the rest."""
    matrices = [weight for weight in inner if weight.ndim == 2]
    outer = [weight for weight in network.parameters() if all(weight is not other for other in matrices)]
    return [
        torch.optim.Muon(
            matrices, rate, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw", ns_steps=_NEWTON_SCHULZ_STEPS
        ),
        torch.optim.AdamW(outer, rate, weight_decay=0),
    ]


def export(
    network: nn.Module, examples: Sequence[Tensor], stem: Path, inputs: Sequence[str] = ("input",),
    outputs: Sequence[str] = ("output",), half: bool = True,
) -> None:  # fmt: skip
    """Write ONNX with a dynamic batch. With `half`, weights are stored in half precision, and widened when run."""
    with atomic_path(stem.with_suffix(".onnx")) as partial, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(), tuple(examples), partial, dynamo=False, opset_version=17, input_names=inputs,
            output_names=outputs, dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
        )  # fmt: skip
        model = onnx.load(partial)
        for weight in model.graph.initializer if half else ():
            name = weight.name
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))
        onnx.save(model, partial)
