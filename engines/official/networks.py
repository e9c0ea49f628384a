"""CameraHMR, its SMPL-X variant, DenseKP and HumanFoV. Each takes RGB from 0 to 1, channels last."""

import pickle
from collections.abc import Collection
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..backends.interface import Graph, damaged
from ..backends.torch_network import TorchNetwork
from .framing import CROP_PX, DENSE_POINTS, SEEN_WIDTH_PX
from .hrnet import WIDTHS, HrNet
from .transformer import BLOCKS, PUBLISHED, Backbone, Decoder, DecoderSize, halve_projections

_MEAN = (0.485, 0.456, 0.406)
_DEVIATION = (0.229, 0.224, 0.225)
_CROP_SHAPE = CROP_PX, SEEN_WIDTH_PX, 3


class _Normalise(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(_MEAN, device="cpu"), persistent=False)
        self.deviation = nn.Buffer(torch.tensor(_DEVIATION, device="cpu"), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        return ((pictures - self.mean) / self.deviation).permute(0, 3, 1, 2)


class _Head(nn.Module):
    """A decoder, a linear readout for each name in `readouts`, and the stored means that the readouts correct."""

    def __init__(self, inputs: int, size: DecoderSize, readouts: dict[str, int], **means: tuple[int, ...]) -> None:
        super().__init__()
        self.transformer = Decoder(inputs, size)
        for name, width in readouts.items():
            self.add_module(name, nn.Linear(size.query_width, width))
        for name, shape in means.items():
            self.register_buffer(name, torch.empty(shape))

    def read(self, query: Tensor, readout: str, mean: str) -> Tensor:
        return torch.add(self.get_submodule(readout)(query), self.get_buffer(mean))

    def shape_and_camera(self, query: Tensor) -> tuple[Tensor, Tensor]:
        return self.read(query, "decshape", "init_betas"), self.read(query, "deccam", "init_cam")


def _rotations(values: Tensor) -> Tensor:
    """(n, 6 x joints), two columns of each matrix in turn, to (n, joints, 3, 3)."""
    first, second = values.reshape(-1, int(values.shape[1]) // 6, 6).chunk(2, 2)
    x = functional.normalize(first, dim=2)
    y = functional.normalize(second - (x * second).sum(2, keepdim=True) * x, dim=2)
    return torch.stack([x, y, torch.linalg.cross(x, y, dim=2)], 3)


class _CropNetwork(TorchNetwork):
    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.normalise = _Normalise()
        self.backbone = backbone

    def halve(self) -> None:
        halve_projections(self)


class CameraHmr(_CropNetwork):
    input_shapes = {"crops": _CROP_SHAPE, "box_token": (3,)}  # noqa: RUF012
    output_names = ("rotations", "betas", "weak_camera")

    def __init__(self, backbone: nn.Module, size: DecoderSize = PUBLISHED) -> None:
        super().__init__(backbone)
        readouts = {"decpose": 144, "decshape": 10, "deccam": 3}
        self.smpl_head = _Head(160, size, readouts, init_body_pose=(1, 144), init_betas=(1, 10), init_cam=(1, 3))

    def forward(self, crops: Tensor, box_token: Tensor) -> tuple[Tensor, ...]:
        head = self.smpl_head
        means = torch.cat([head.get_buffer(name) for name in ("init_body_pose", "init_betas", "init_cam")], 1)
        vector = torch.cat([box_token, means + torch.zeros_like(box_token[:, :1])], 1)
        query = head.transformer(vector, self.backbone(self.normalise(crops)))
        return _rotations(head.read(query, "decpose", "init_body_pose")), *head.shape_and_camera(query)


class CameraHmrSmplX(_CropNetwork):
    """Gives the 52 rotations of body and hands; the jaw and eyes stay at rest."""

    input_shapes = CameraHmr.input_shapes
    output_names = CameraHmr.output_names

    def __init__(self, backbone: nn.Module, size: DecoderSize = PUBLISHED) -> None:
        super().__init__(backbone)
        readouts = {"decpose": 150, "dechandpose": 180, "decshape": 16, "deccam": 3}
        self.smplx_head = _Head(
            3, size, readouts, init_hand_pose=(180,), init_body_pose=(1, 150), init_betas=(1, 16), init_cam=(1, 3)
        )

    def forward(self, crops: Tensor, box_token: Tensor) -> tuple[Tensor, ...]:
        head = self.smplx_head
        query = head.transformer(box_token, self.backbone(self.normalise(crops)))
        body = head.read(query, "decpose", "init_body_pose")
        hands = head.read(query, "dechandpose", "init_hand_pose")
        return _rotations(torch.cat([body[:, : 6 * 22], hands], 1)), *head.shape_and_camera(query)


class DenseKp(_CropNetwork):
    """Gives x and y from the box's centre, in sides of the box, and the log of their standard deviation."""

    input_shapes = {"crops": _CROP_SHAPE}  # noqa: RUF012
    output_names = ("points",)

    def __init__(self, backbone: nn.Module, size: DecoderSize = PUBLISHED) -> None:
        super().__init__(backbone)
        self.head = _Head(1, size, {"dec_kp": 3 * DENSE_POINTS})

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        query = self.head.transformer(torch.zeros_like(crops[:, 0, 0, :1]), self.backbone(self.normalise(crops)))
        return (self.head.get_submodule("dec_kp")(query).reshape(-1, DENSE_POINTS, 3),)


class HumanFov(TorchNetwork):
    """Gives the horizontal and vertical fields of view in radians. It runs seldom, so always in full precision."""

    input_shapes = {"pictures": (CROP_PX, CROP_PX, 3)}  # noqa: RUF012
    output_names = ("fov",)

    def __init__(self) -> None:
        super().__init__()
        self.normalise = _Normalise()
        self.backbone = HrNet()
        self.fc1 = nn.Linear(sum(WIDTHS), 1024)
        self.fc3 = nn.Linear(1024, 2)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return (self.fc3(self.fc1(self.backbone(self.normalise(pictures)))),)


_ON_CROPS: dict[str, type[_CropNetwork]] = {
    "camerahmr": CameraHmr,
    "camerahmr_smplx": CameraHmrSmplX,
    "densekp": DenseKp,
}


def unfilled(name: str, blocks: int = BLOCKS) -> TorchNetwork:
    """The network with weights that have shapes but take no memory."""
    with torch.device("meta"):
        return (HumanFov() if name == "humanfov" else _ON_CROPS[name](Backbone(blocks))).eval().requires_grad_(False)


def graph(path: Path) -> Graph:
    """The graph of weights that are stored under their network's name: official ones, or a small network's ONNX."""
    return Graph(
        path, _ON_CROPS.get(path.stem, HumanFov).output_names, (0, 1), None if path.suffix == ".onnx" else load
    )


def load(path: Path) -> TorchNetwork:
    try:
        weights = torch.load(path, mmap=True, weights_only=True)
        network = unfilled(path.stem, count_blocks(weights))
        network.load_state_dict(weights, assign=True)
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise damaged(path) from error
    return network


def count_blocks(keys: Collection[str]) -> int:
    return sum(key.endswith(".attn.qkv.weight") for key in keys)
