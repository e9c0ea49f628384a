"""ExtraPose as published: Martinez's residual network, given the camera and bone lengths, with a direction loss."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...scene.arrays import Array
from ..data.skeletons import PARENTS, Skeletons, bone_lengths
from .loop import Job, Run, predict, rise_and_fall, train
from .networks import export

HYPOTHESES = 5
EPOCHS = 400
_OUTPUTS = 48
_MAX_LOG_DEVIATION = 4
_POSES_FOR_STATISTICS = 20_000

_MIXTURE_GAIN = 0.1
_RATE_DECAY = 0.96
_DECAY_STEPS = 100_000
"""The paper's schedule: the learning rate is multiplied by `_RATE_DECAY` once in this many steps."""
_MAX_GRADIENT = 1.0


class Switches(NamedTuple):
    """Which of the paper's additions are on: intrinsics and bone lengths as inputs, direction loss, mixture density."""

    camera: bool = True
    bones: bool = True
    direction: bool = True
    mixture: bool = False
    fixed_bones: bool = False
    """Train on the data's own bone lengths, as the paper does. With few people that fails on anyone else."""


class Size(NamedTuple):
    width: int
    dropout: float
    batch: int
    rate: float


PUBLISHED = Size(1024, 0.5, 64, 1e-3)
SMALL = Size(256, 0.0, 256, 4e-3)
SMALL_STEPS = 8000

ABLATION = {
    "baseline": Switches(False, False, False),
    "+ camera": Switches(True, False, False),
    "+ bones": Switches(False, True, False),
    "+ both": Switches(True, True, False),
    "+ both, direction loss": Switches(),
    "mixture density, baseline": Switches(False, False, False, True),
    "mixture density, with the extras": Switches(mixture=True),
}


class _Stage(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.w1 = nn.Linear(size.width, size.width)
        self.w2 = nn.Linear(size.width, size.width)
        self.batch_norm1 = nn.BatchNorm1d(size.width)
        self.batch_norm2 = nn.BatchNorm1d(size.width)
        self.dropout = nn.Dropout(size.dropout)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.dropout(self.batch_norm1(self.w1(x)).relu())
        return torch.add(x, self.dropout(self.batch_norm2(self.w2(hidden)).relu()))


class ExtraPose(nn.Module):
    """From `features` to (n, hypotheses, 17, 3) millimetres, with each one's log weight and log deviation.

    Names follow the authors' checkpoint, which lacks the statistics that are kept here.
    """

    def __init__(self, inputs: int, size: Size = PUBLISHED, hypotheses: int = 1) -> None:
        super().__init__()
        self.w1 = nn.Linear(inputs, size.width)
        self.batch_norm1 = nn.BatchNorm1d(size.width)
        self.dropout = nn.Dropout(size.dropout)
        self.linear_stages = nn.Sequential(_Stage(size), _Stage(size))
        self.w2 = nn.Linear(size.width, hypotheses * _OUTPUTS)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
        self.mixture = nn.Linear(size.width, 2 * hypotheses) if hypotheses > 1 else None
        self.mean2d = nn.Buffer(torch.zeros(inputs))
        self.std2d = nn.Buffer(torch.ones(inputs))
        self.mean3d = nn.Buffer(torch.zeros(_OUTPUTS))
        self.std3d = nn.Buffer(torch.ones(_OUTPUTS))

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        exact = torch.autocast(features.device.type, enabled=False)  # Pixels and millimetres need all their digits.
        with exact:
            hidden = self.dropout(self.batch_norm1(self.w1((features - self.mean2d) / self.std2d)).relu())
        hidden = self.linear_stages(hidden)
        with exact:
            joints = self.w2(hidden).unflatten(1, (-1, _OUTPUTS)) * self.std3d + self.mean3d
            joints = nn.functional.pad(joints.unflatten(2, (16, 3)), (0, 0, 1, 0))
            if self.mixture is None:
                return (joints,)
            logits, spreads = (_MIXTURE_GAIN * self.mixture(hidden)).chunk(2, 1)
            return joints, logits.log_softmax(1), _MAX_LOG_DEVIATION * spreads.tanh()


def features(data: Skeletons, switches: Switches, bones_mm: Array | None = None) -> Array:
    """The network's input: 2D joints, and what `switches` adds. Bone lengths are the true ones unless given."""
    bones = [bone_lengths(data.joints_mm) if bones_mm is None else bones_mm] if switches.bones else []
    camera = [data.camera] if switches.camera else []
    return np.column_stack([data.joints_px.reshape(-1, 32), *bones, *camera]).astype(np.float32)


def published_steps(training: Skeletons) -> int:
    return max(EPOCHS * len(training.person) // PUBLISHED.batch, 1)


def extrapose_job(training: Skeletons, held_out: Skeletons, switches: Switches, size: Size) -> Job:
    def drawn(n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        some = training.take(rng.integers(len(training.person), size=n))
        some = some if switches.fixed_bones else some.on_other_bodies(rng)
        return features(some, switches), some.joints_mm

    inputs, joints_mm = drawn(_POSES_FOR_STATISTICS, np.random.default_rng(0))
    network = ExtraPose(inputs.shape[1], size, HYPOTHESES if switches.mixture else 1)
    for kind, values in (("2d", inputs), ("3d", joints_mm[:, 1:].reshape(-1, _OUTPUTS))):
        network.get_buffer(f"mean{kind}")[:] = torch.tensor(values.mean(0, dtype=float))
        network.get_buffer(f"std{kind}")[:] = torch.tensor(values.std(0, dtype=float).clip(1e-3))

    names = ("joints_mm", "log_weights", "log_deviations")[: 3 if switches.mixture else 1]
    return Job(
        "extrapose",
        network,
        [torch.optim.Adam(network.parameters(), size.rate, fused=True)],
        lambda step, rng: drawn(size.batch, rng),
        (features(held_out, switches), held_out.joints_mm),
        partial(_loss, network.std3d.view(16, 3).clone(), switches.direction),
        "mm",
        rate_factor=(lambda step, _: _RATE_DECAY ** (step // _DECAY_STEPS)) if size == PUBLISHED else rise_and_fall,
        max_gradient=_MAX_GRADIENT,
        write=partial(export, outputs=names, half=False),
        report=partial(_report, held_out),
    )


def ablation(
    training: Skeletons, held_out: Skeletons, size: Size, run: Run, fixed_bones: bool = False
) -> Iterator[tuple[str, str]]:
    """The paper's rows, then its full model given the bone lengths that a user could have."""
    networks = {}
    for row, (name, switches) in enumerate(ABLATION.items()):
        job = partial(extrapose_job, training, held_out, switches._replace(fixed_bones=fixed_bones), size)
        trained = train(job, run._replace(out=run.out / str(row)))
        networks[name] = trained.network
        if trained.report:
            yield name, trained.report
    if not trained.report:
        return

    found_mm = predict(networks["+ camera"], features(held_out, ABLATION["+ camera"]))[0][:, 0].numpy()
    estimated_mm = bone_lengths(found_mm)
    true_mm = bone_lengths(held_out.joints_mm)
    sized_mm = estimated_mm.copy()
    for person in np.unique(held_out.person):
        own = held_out.person == person
        estimated_mm[own] = np.median(estimated_mm[own], 0)
        sized_mm[own] = estimated_mm[own] * true_mm[own].sum() / estimated_mm[own].sum()
    for name, bones_mm in (("estimated bones", estimated_mm), ("estimated bones, known size", sized_mm)):
        outputs = predict(networks["+ both, direction loss"], features(held_out, Switches(), bones_mm))
        yield name, _report(held_out, *outputs)


def _loss(deviations_mm: Tensor, direction: bool, found_mm: Tensor, *rest: Tensor) -> tuple[Tensor, Tensor]:
    """Squared error in standard deviations; for a mixture, the likelihood of round Gaussians that have it."""
    *mixture, true_mm = rest
    error_mm = found_mm - true_mm[:, None]
    deviations_mm = deviations_mm.to(found_mm.device)
    squares = (error_mm[:, :, 1:] / deviations_mm).square().mean((2, 3))
    if direction:
        bones_mm = error_mm[:, :, 1:] - error_mm[:, :, PARENTS]
        squares = 0.5 * squares + 0.5 * bones_mm.square().mean((2, 3)) / deviations_mm.square().mean()
    distances_mm = error_mm.detach().norm(dim=3).mean(2)
    if not mixture:
        return squares.mean(), distances_mm.mean()
    log_weights, log_deviations = mixture
    log_likelihoods = log_weights - _OUTPUTS * (squares / (2 * (2 * log_deviations).exp()) + log_deviations)
    likeliest = log_weights.argmax(1, keepdim=True)
    log_prior = log_weights.sum(1)  # Dirichlet's, which keeps every hypothesis in use.
    return -(log_likelihoods.logsumexp(1) + log_prior).mean() / _OUTPUTS, distances_mm.gather(1, likeliest).mean()


def _report(held_out: Skeletons, found_mm: Tensor, *mixture: Tensor) -> str:
    likeliest = found_mm[torch.arange(len(found_mm)), mixture[0].argmax(1)] if mixture else found_mm
    text = "{:.1f} mm by protocol 1, {:.1f} by protocol 2".format(*held_out.errors_mm(likeliest.numpy()))
    return text + ("; best hypothesis {:.1f}, {:.1f}".format(*held_out.errors_mm(found_mm.numpy())) if mixture else "")
