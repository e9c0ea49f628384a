"""Image backbones that are small enough to train on a CPU."""

import torch
from torch import Tensor, nn

TOKEN_WIDTH = 256

_IMAGENET_MEAN_AND_SD = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        shortcut = nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else ()))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.bn2(self.conv2(torch.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet18(nn.Module):
    """ResNet-18's first three stages: 256 channels at a sixteenth of the size, from RGB in [0, 1]."""

    channels = 256

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(_Block(inputs, width), _Block(width, width))
            for inputs, width in ((64, 64), (64, 128), (128, 256))
        )

    @classmethod
    def pretrained(cls) -> "ResNet18":
        """The backbone with ImageNet weights, and its first stage frozen."""
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        network = cls()
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        network.load_state_dict({key: weights[key] for key in network.state_dict()})
        for frozen in (network.conv1, network.bn1, network.layer1):
            frozen.requires_grad_(False)
        return network

    def forward(self, rgb: Tensor) -> Tensor:
        mean, deviation = rgb.new_tensor(_IMAGENET_MEAN_AND_SD)[..., None, None]
        return self.features((rgb - mean) / deviation)

    def features(self, normalised: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(torch.relu(self.bn1(self.conv1(normalised))), 3, 2, 1)
        features: Tensor = self.layer3(self.layer2(self.layer1(x)))
        return features


class SmallBackbone(nn.Module):
    """Takes the place of ViT-H: from normalised (n, 3, 256, 192) crops, which it shrinks, to (n, tokens, 256)."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.resnet = ResNet18.pretrained() if name == "resnet18" else None
        self.tiny = nn.Sequential() if self.resnet else _tiny()
        self.project = nn.Linear(ResNet18.channels, TOKEN_WIDTH)
        self.norm = nn.LayerNorm(TOKEN_WIDTH)
        self.place = nn.Parameter(0.5 * torch.randn(1, 8 * 6, TOKEN_WIDTH))

    def forward(self, crops: Tensor) -> Tensor:
        halved = nn.functional.avg_pool2d(crops, 2)
        features = self.resnet.features(halved) if self.resnet else self.tiny(halved)
        tokens: Tensor = self.norm(nn.functional.gelu(self.project(features.flatten(2).transpose(1, 2)) + self.place))
        return tokens


def _tiny() -> nn.Sequential:
    stem = nn.Conv2d(3, 32, 4, 4), nn.BatchNorm2d(32), nn.ReLU()
    return nn.Sequential(*stem, _Block(32, 64), _Block(64, 128), nn.Conv2d(128, ResNet18.channels, 1))
