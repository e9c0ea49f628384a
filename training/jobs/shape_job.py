"""Training the shape regressor, on the rendered people whose silhouette widths were measured."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...engines.open.shape import shape_input
from ...engines.open.view import Rays, View
from ...engines.vision.silhouette import mirrored_silhouettes
from ...scene.arrays import Array
from ..body.bake import adult_body
from ..data.clips.render import Seen
from .loop import Job
from .networks import ResidualMlp, optimisers

BATCH = 512
LEARNING_RATE = 1e-3
WIDTH = 192
BLOCKS = 2
LANDMARK_NOISE = 0.008
EDGE_NOISE = 0.006
BULK_NOISE = 0.004
"""The noise on each landmark, each width and all widths together, in landmark spreads (about half a metre)."""

_HINT_GAINS = 0.7, 1.3
_HINT_DROPOUT = 0.1
"""The landmark network's own 3D is scaled within the gains, and in this share of examples withheld."""
_WIDTH_DROPOUT = 0.03
_VERTEX_STRIDE = 8
_BETAS_WEIGHT = 0.02


def build_job(people: Path) -> Job:
    """The job of `livemesh train build`. `people` is the folder of rendered people."""
    body = adult_body()
    (rays, widths, betas), held_out = (_measured(Seen.load(people, split)) for split in ("train", "val"))

    def batch(step: int, rng: np.random.Generator) -> tuple[Array, ...]:
        rows = rng.integers(len(betas), size=BATCH)
        some = rays.take(rows)
        edges = widths[rows]
        if step % 2:
            some = some.mirrored()
            edges = mirrored_silhouettes(edges)
        spread = some.xy.std(1).sum(1)[:, None, None]
        xy = some.xy + spread * rng.normal(0, LANDMARK_NOISE, some.xy.shape)
        hints = some.hints * rng.uniform(*_HINT_GAINS, (BATCH, 1, 1)) * (rng.random((BATCH, 1, 1)) > _HINT_DROPOUT)
        noise = rng.normal(0, EDGE_NOISE, edges.shape) + rng.normal(0, BULK_NOISE, (BATCH, 1, 1))
        edges = (edges + spread * noise) * (edges > 0) * (rng.random(edges.shape) > _WIDTH_DROPOUT)
        return shape_input(View.of(some._replace(xy=xy, hints=hints)), edges.clip(0)), betas[rows]

    sample = body.even_vertices[::_VERTEX_STRIDE]
    directions = torch.tensor(body.shape_dirs[:, sample] - body.shape_dirs[:, sample].mean(1, keepdims=True)).flatten(1)
    template = torch.tensor(body.template[sample] - body.template[sample].mean(0)).flatten()

    def loss(output: Tensor, true_betas: Tensor) -> tuple[Tensor, Tensor]:
        """The distance between the meshes at rest after the best scale, and a little for the betas, which have size."""
        ours, true = (template.to(output) + each @ directions.to(output) for each in (output, true_betas))
        scale = (ours * true).sum(1, keepdim=True) / ours.square().sum(1, keepdim=True)
        error_m = (scale * ours - true).view(len(output), -1, 3).norm(dim=2).mean()
        return error_m + _BETAS_WEIGHT * (output - true_betas).square().mean(), 1e3 * error_m

    inputs = shape_input(View.of(held_out[0]), held_out[1])
    network = ResidualMlp(inputs.shape[1], body.beta_count, WIDTH, BLOCKS)
    steppers = optimisers(network, [network.first.weight, *network.blocks.parameters()], LEARNING_RATE)
    return Job("build", network, steppers, batch, (inputs, held_out[2]), loss, "mm")


def _measured(seen: Seen) -> tuple[Rays, Array, Array]:
    """The rays, silhouette widths at depth 1 and true betas of the adults whose silhouette was measured."""
    seen = seen[np.isfinite(seen.outline[:, 0, 0]) & seen.is_seen & (seen.betas[:, -1] == 0)]
    return seen.rays(), seen.outline / seen.focal_px[:, None, None], seen.betas[:, :-1]
