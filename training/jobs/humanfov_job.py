"""Training our HumanFoV."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ...engines.vision.humanfov import SIZE_PX, letterbox
from ...scene.arrays import Array
from ..data.mocap import Mocap
from ..data.panoramas import Panoramas
from ..data.photographs import Photograph, labelled_photographs
from .backbones import ResNet18
from .loop import Job

BATCH = 32
HELD_OUT = 400
OVERESTIMATE_FACTOR = 3
"""The paper's extra weight on overestimates: too wide a lens distorts a body more than too narrow a one."""

_OUTPUT_GAIN = 0.3
_USUAL_VFOV_RAD = 0.8
_LEARNING_RATE = 2e-3
_WEIGHT_DECAY = 0.05
_LOG_GAMMA_SD = 0.25
_MEAN_GAIN = 1.05
_GAIN_SD = 0.12
_CHANNEL_GAIN_SD = 0.05
_BLUR_SIGMAS_PX = 0.8, 2


class FovNetwork(nn.Module):
    """Letterboxes in [0, 1] to the vertical field of view in radians, and the x and z of the up vector.

    It first halves the picture. Panoramas hold so few pixels that at full size blur would give narrow views away.
    """

    def __init__(self, backbone: ResNet18) -> None:
        super().__init__()
        self.backbone = backbone
        self.place = nn.Parameter(0.5 * torch.randn(128, SIZE_PX // 32, SIZE_PX // 32))
        self.reduce = nn.Conv2d(backbone.channels, 128, 1)
        self.mix = nn.Sequential(
            *(nn.ReLU(), nn.Conv2d(128, 128, 3, 2, 1), nn.BatchNorm2d(128), nn.ReLU()),
            *(nn.Conv2d(128, 256, 4), nn.Flatten(), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 3)),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        features = self.backbone(nn.functional.avg_pool2d(pictures.permute(0, 3, 1, 2), 2))
        output: Tensor = _OUTPUT_GAIN * self.mix(self.reduce(features) + self.place).float()
        return torch.cat([_USUAL_VFOV_RAD + output[:, :1], output[:, 1:]], 1)


def on_panoramas(folder: Path, mocap_folder: Path) -> Job:
    mocap = Mocap.load(mocap_folder, "val")
    panoramas = {split: Panoramas(folder, split, mocap) for split in ("train", "val")}

    def batch(split: str, n: int, rng: np.random.Generator) -> tuple[Array, ...]:
        views = [panoramas[split].view(SIZE_PX, rng) for _ in range(n)]
        pictures = np.array([letterbox(_photographed(view.image, rng)) for view in views])
        return pictures, np.array([[np.radians(view.camera.vfov_deg), *view.up_camera[::2]] for view in views])

    return _job(lambda _, rng: batch("train", BATCH, rng), batch("val", HELD_OUT, np.random.default_rng(0)))


def on_photographs(folder: Path) -> Job:
    photographs = labelled_photographs(folder)

    def arrays(some: Sequence[Photograph], rng: np.random.Generator | None) -> tuple[Array, ...]:
        views = [photograph.view(SIZE_PX, rng) for photograph in some]
        return np.array([letterbox(image) for image, _ in views]), np.array([[vfov_rad] for _, vfov_rad in views])

    def batch(step: int, rng: np.random.Generator) -> tuple[Array, ...]:
        return arrays([photographs["train"][row] for row in rng.integers(len(photographs["train"]), size=BATCH)], rng)

    return _job(batch, arrays(photographs["val"][:HELD_OUT], None))


def _job(batch: Callable[[int, np.random.Generator], Sequence[Array]], held_out: Sequence[Array]) -> Job:
    network = FovNetwork(ResNet18.pretrained()).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    return Job("humanfov", network, [optimiser], batch, held_out, _loss, "degrees")


def _loss(output: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The asymmetric loss on the field of view, plus one on any known tilt, which teaches perspective."""
    error = output[:, : truth.shape[1]] - truth
    fov = (error[:, 0].square() * torch.where(error[:, 0] > 0, OVERESTIMATE_FACTOR, 1)).mean()
    return fov + error[:, 1:].square().sum(1).mean(), error[:, 0].abs().mean().rad2deg()


def _photographed(image: Array, rng: np.random.Generator) -> Array:
    """The picture with a random exposure, colour and sharpness, which have nothing to do with the lens."""
    levels = (np.arange(256)[:, None] / 255) ** np.exp(rng.normal(0, _LOG_GAMMA_SD)) * rng.normal(
        rng.normal(_MEAN_GAIN, _GAIN_SD), _CHANNEL_GAIN_SD, 3
    )
    image = cv2.LUT(image, (255 * levels.clip(0, 1)).astype(np.uint8)[None])
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(*_BLUR_SIGMAS_PX))
    sharpness = rng.uniform(0, 2)
    return cv2.addWeighted(image, sharpness, blurred, 1 - sharpness, 0)
