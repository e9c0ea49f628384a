"""Training CameraHMR and DenseKP: the published networks on ViT-H, or narrower ones on a small backbone."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...engines.backends.torch_network import TorchNetwork
from ...engines.official.camsmplify import SMPL_VERTICES
from ...engines.official.framing import CROP_PX, person_crops
from ...engines.official.importer import read_weights
from ...engines.official.networks import CameraHmr, DenseKp, count_blocks
from ...engines.official.transformer import PUBLISHED, Backbone, DecoderSize
from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.files import atomic_path
from ..body.rig import PELVIS, Rig, vertex_rows
from ..data.augment import varied_box, varied_crop
from ..data.labels import Labels, in_box, tokens_of
from .backbones import TOKEN_WIDTH, SmallBackbone
from .crop_losses import WEIGHTS, PosedPoints, camerahmr_terms, densekp_loss
from .loop import Job, read_checkpoint
from .networks import export, optimisers

HELD_OUT_ROWS = 200
SMALL = DecoderSize(TOKEN_WIDTH, 256, 256, 2)
SMALL_RATE = 2e-3

_START_SCALE = 0.9
"""The weak-perspective scale that a new network begins by giving."""
_READOUT_GAIN = 0.01
_LEARNING_RATE = 1e-5
_WEIGHT_DECAY = 1e-4
_MIN_SCALE = 0.01
_MIN_DEPTH_M = 0.1


class Choices(NamedTuple):
    backbone: str
    batch: int
    start: Path | None = None
    """A checkpoint to take weights from: ours, an official one, or ViTPose's backbone."""


def camerahmr_job(rig: Rig, training: Labels, held_out: Labels, choices: Choices) -> Job:
    for labels in (training, held_out):
        labels.require(rig, pose_cam=labels.pose, shape=labels.betas, cam_int=labels.K)
    rotations, betas = training.mean_body(rig)
    means = {
        "smpl_head.init_body_pose": rotations.mT[:, :2].reshape(1, -1),
        "smpl_head.init_betas": betas[None],
        "smpl_head.init_cam": np.array([[_START_SCALE, 0, 0]]),
    }
    network = _network(CameraHmr, means, choices)
    # A small network's vertex term has only the dense points, weighted to stand for the whole mesh.
    vertices = np.arange(len(rig.body.template)) if choices.backbone == "vit-h" else rig.dense_vertices
    surface = rig.body.point_set(vertex_rows(rig.body, vertices))
    joints, mesh = (PosedPoints(rig.body, points, rig.turning) for points in (rig.joints, surface))
    weights = torch.tensor(WEIGHTS) * torch.tensor([1, 1, SMPL_VERTICES / len(vertices), 1, 1, 1])

    def arrays(labels: Labels, crops: Array, box_px: Array) -> tuple[Array, ...]:
        tokens = tokens_of(box_px, labels.K)
        seen = labels.joints_px.copy()
        seen[..., :2] = in_box(seen[..., :2], box_px)
        return crops, tokens, tokens, seen, labels.rotations(rig), labels.betas

    loss = partial(_camerahmr_loss, joints, mesh, weights)
    return _job("camerahmr", network, rig, (training, held_out), choices, arrays, loss, "mm")


def densekp_job(rig: Rig, training: Labels, held_out: Labels, choices: Choices) -> Job:
    for labels in (training, held_out):
        labels.require(rig, proj_verts=labels.dense_px)
    means = np.insert(training.mean_dense(), 2, 1, axis=1)
    network = _network(DenseKp, {"head.dec_kp.bias": means.ravel()}, choices)

    def arrays(labels: Labels, crops: Array, box_px: Array) -> tuple[Array, ...]:
        return crops, in_box(labels.dense_px, box_px)

    def loss(found: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
        return densekp_loss(found.float(), true), CROP_PX * (found[..., :2] - true).norm(dim=2).mean()

    return _job("densekp", network, rig, (training, held_out), choices, arrays, loss, "crop pixels")


def _network(kind: type[CameraHmr | DenseKp], means: dict[str, Array], choices: Choices) -> TorchNetwork:
    """A network that begins by giving the mean of the labels, unless `choices.start` has a head."""
    weights: dict[str, Tensor] = {}
    if start := choices.start:
        weights = read_checkpoint(start)["parts"][0] if start.suffix == ".checkpoint" else read_weights(start)
        weights = {f"backbone.{key}": value for key, value in weights.items()} if "pos_embed" in weights else weights
    if choices.backbone == "vit-h":
        network = kind(Backbone(count_blocks(weights)), PUBLISHED)
    else:
        network = kind(SmallBackbone(choices.backbone), SMALL)
    state = network.state_dict()
    for key, values in state.items():
        if "head.dec" in key:
            values *= _READOUT_GAIN
    state |= {key: torch.tensor(values) for key, values in means.items()}
    fitting = {key: weights[key] for key in state if key in weights and weights[key].shape == state[key].shape}
    if start and (lacking := [key for key in state if key.startswith("backbone.") and key not in fitting]):
        raise LivemeshError(f"{start} has no {choices.backbone} backbone: it lacks {lacking[0]}")
    network.load_state_dict(state | fitting)
    return network


def _job(
    name: str, network: TorchNetwork, rig: Rig, labels: tuple[Labels, Labels], choices: Choices,
    arrays: Callable[[Labels, Array, Array], Sequence[Array]], loss: Callable[..., tuple[Tensor, Tensor]], unit: str,
) -> Job:  # fmt: skip
    training = labels[0]
    held_out = labels[1].sample(HELD_OUT_ROWS)

    def crops(some: Labels, box_px: Array) -> list[Array]:
        return [person_crops(some.image(row), box[None]).pixels()[0] for row, box in enumerate(box_px)]

    def batch(step: int, rng: np.random.Generator) -> Sequence[Array]:
        some = training[rng.integers(len(training), size=choices.batch)]
        box_px = np.array(
            [varied_box(box, joints, rng) for box, joints in zip(some.box_px, some.joints_px, strict=True)]
        )
        return arrays(some, np.array([varied_crop(crop, rng) for crop in crops(some, box_px)]), box_px)

    checks = arrays(held_out, np.array(crops(held_out, held_out.box_px)), held_out.box_px)
    job = Job(name, network, [], batch, checks, loss, unit, len(network.input_shapes))
    if choices.backbone == "vit-h":
        optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
        return job._replace(optimisers=[optimiser], rate_factor=lambda *_: 1.0, write=_write_official)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    inner = [weight for key, weight in network.named_parameters() if ".layers." in key or ".project." in key]
    return job._replace(
        name=name if rig.body.name != "smpl" else f"{name}-smpl",
        optimisers=optimisers(network, inner, SMALL_RATE),
        write=partial(export, inputs=tuple(network.input_shapes), outputs=network.output_names),
    )


def _write_official(network: nn.Module, examples: Sequence[Tensor], stem: Path) -> None:
    with atomic_path(stem.with_suffix(".ckpt")) as unfinished:
        torch.save({"state_dict": network.state_dict()}, unfinished)


def _camerahmr_loss(
    joints: PosedPoints, vertices: PosedPoints, weights: Tensor, rotations: Tensor, betas: Tensor, weak: Tensor,
    tokens: Tensor, true_2d: Tensor, *true_body: Tensor,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    joints = joints.to(betas.device)
    vertices = vertices.to(betas.device)
    body = rotations[:, : true_body[0].shape[1]].float(), betas
    found_3d = joints(*body)
    true_3d = joints(*true_body)
    depth = 2 / (weak[:, :1].clamp(_MIN_SCALE) * tokens[:, 2:])
    placed = found_3d + torch.cat([weak[:, 1:] + tokens[:, :2] * depth, depth], 1)[:, None]
    found_2d = (placed[..., :2] / placed[..., 2:].clamp(_MIN_DEPTH_M) - tokens[:, None, :2]) / tokens[:, None, 2:]
    terms = camerahmr_terms(
        (found_3d, found_2d, vertices(*body), *body), (true_3d, true_2d, vertices(*true_body), *true_body)
    )
    misses = (found_3d - true_3d).detach()
    return terms @ weights.to(terms), 1e3 * (misses - misses[:, PELVIS, None]).norm(dim=2).mean()
