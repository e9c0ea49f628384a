"""Seeded weights, for which the reference outputs are known. They serve checks and benchmarks, and mean nothing."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ...scene.arrays import Array
from ..backends.interface import Graph
from . import networks

_IDENTITY_6D = (1, 0, 0, 0, 1, 0)
_BY_ENDING: dict[tuple[str, ...], tuple[Sequence[float], float]] = {
    ("running_var",): ((1,), 0.5),
    ("running_mean", "init_betas"): ((0,), 0.1),
    ("init_cam",): ((0.9, 0, 0), 0.05),
    ("init_body_pose", "init_hand_pose"): (_IDENTITY_6D, 0.2),
    ("pos_embed", "pos_embedding"): ((0,), 0.02),
    ("fc3.bias",): ((1,), 0.1),
}
"""Mean and amplitude."""
_HUMANFOV_GAINS = {(".branches.", ".fuse_layers.", ".layer1."): 0.5, ("fc3.",): 0.125, ("",): 1.25}
_TRANSFORMER_GAINS = {
    ("patch_embed.", "to_token_embedding."): 0.03,
    (".attn.proj.", ".mlp.fc2.", ".to_out.", ".net.3."): 0.01,
    ("qkv.", ".to_q.", ".to_kv."): 1.5,
    (".deccam.",): 2,
    ("head.dec",): 6,
    ("",): 1,
}


def seeded_tensor(network: str, key: str, shape: Sequence[int]) -> Array:
    if key.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    mean, amplitude = _spread(network, key, shape)
    raw = np.random.PCG64(zlib.crc32(f"{network}:{key}".encode())).random_raw(math.prod(shape))
    uniform = (raw >> 40).astype(np.float32) * np.float32(2**-23) - 1
    return np.reshape((uniform * np.float32(amplitude)).reshape(-1, len(mean)) + np.array(mean, np.float32), shape)


def _spread(network: str, key: str, shape: Sequence[int]) -> tuple[Sequence[float], float]:
    for endings, spread in _BY_ENDING.items():
        if key.endswith(endings):
            return spread
    gains = _HUMANFOV_GAINS if network == "humanfov" else _TRANSFORMER_GAINS
    gain = (
        1
        if network == "extrapose"
        else next(gain for parts, gain in gains.items() if any(part in key for part in parts))
    )
    if key.endswith(".bias"):
        return (0,), 0.1 * min(gain, 1)
    return ((1,), 0.2) if len(shape) == 1 else ((0,), gain * math.sqrt(3 / math.prod(shape[1:])))


def seeded_graph(network: str, blocks: int, folder: Path) -> Graph:
    """Writes the weights into `folder`."""
    shapes = networks.unfilled(network, blocks).state_dict()
    weights = {key: torch.from_numpy(seeded_tensor(network, key, tuple(like.shape))) for key, like in shapes.items()}
    torch.save(weights, path := folder / f"{network}.pt")
    return networks.graph(path)
