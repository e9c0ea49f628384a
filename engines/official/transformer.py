"""The ViT-H backbone and the one-query decoder that CameraHMR and DenseKP both have. Names follow the checkpoints."""

from collections import OrderedDict
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCKS = 32
WIDTH = 1280
TOKENS = 16 * 12
_HEAD_WIDTH = 64


class DecoderSize(NamedTuple):
    token_width: int
    query_width: int
    inner_width: int
    layers: int


PUBLISHED = DecoderSize(WIDTH, 1024, 512, 6)


def named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


class _Projection(nn.Linear):
    """A linear layer that works in the precision of its weights, whatever comes in."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.to(self.weight.dtype))


def _attend(query: Tensor, key_value: Tensor, heads: int, head_width: int) -> Tensor:
    """(n, queries, width) and (n, tokens, 2 x width) to (n, queries, width)."""
    q, k, v = (
        x.reshape(-1, int(x.shape[1]), heads, head_width).transpose(1, 2) for x in (query, *key_value.chunk(2, 2))
    )
    mixed = functional.scaled_dot_product_attention(q, k, v, scale=head_width**-0.5)
    return mixed.transpose(1, 2).reshape(-1, int(query.shape[1]), heads * head_width)


class _Block(nn.Module):
    """A transformer block. The residual stream and the norms stay in float32."""

    def __init__(self, skip_chance: float) -> None:
        super().__init__()
        self._skip_chance = skip_chance
        self.norm1 = nn.LayerNorm(WIDTH, 1e-6)
        self.norm2 = nn.LayerNorm(WIDTH, 1e-6)
        self.attn = nn.ModuleDict({"qkv": _Projection(WIDTH, 3 * WIDTH), "proj": _Projection(WIDTH, WIDTH)})
        self.mlp = named(fc1=_Projection(WIDTH, 4 * WIDTH), act=nn.GELU(), fc2=_Projection(4 * WIDTH, WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key_value = self.attn["qkv"](self.norm1(tokens)).split([WIDTH, 2 * WIDTH], 2)
        tokens = tokens + self._thinned(self.attn["proj"](_attend(query, key_value, 16, 80)))
        return torch.add(tokens, self._thinned(self.mlp(self.norm2(tokens))))

    def _thinned(self, change: Tensor) -> Tensor:
        """Stochastic depth: in training, some pictures skip the part."""
        if not self.training:
            return change
        return change * functional.dropout(torch.ones_like(change[:, :1, :1]), self._skip_chance)


class Backbone(nn.Module):
    def __init__(self, blocks: int) -> None:
        super().__init__()
        self.pos_embed = nn.Parameter(torch.empty(1, 1 + TOKENS, WIDTH))
        self.patch_embed = named(proj=nn.Conv2d(3, WIDTH, 16, 16, padding=2))
        self.blocks = nn.Sequential(*(_Block(0.55 * block / (BLOCKS - 1)) for block in range(blocks)))
        self.last_norm = nn.LayerNorm(WIDTH, 1e-6)

    def forward(self, pictures: Tensor) -> Tensor:
        """(n, 3, 256, 192), normalised, to (n, 192, 1280)."""
        patches = self.patch_embed(pictures).reshape(-1, WIDTH, TOKENS).transpose(1, 2).contiguous()
        tokens: Tensor = self.last_norm(self.blocks(patches + (self.pos_embed[:, 1:] + self.pos_embed[:, :1])))
        return tokens


class _SelfAttention(nn.Module):
    def __init__(self, size: DecoderSize) -> None:
        super().__init__()
        self.to_qkv = nn.Linear(size.query_width, 3 * size.inner_width, bias=False)
        self.to_out = nn.Sequential(nn.Linear(size.inner_width, size.query_width))

    def forward(self, query: Tensor, tokens: Tensor) -> Tensor:
        """A lone query attends only to itself, which leaves its value."""
        result: Tensor = self.to_out(functional.linear(query, self.to_qkv.weight[2 * self.to_qkv.out_features // 3 :]))
        return result


class _CrossAttention(nn.Module):
    def __init__(self, size: DecoderSize) -> None:
        super().__init__()
        self.to_kv = _Projection(size.token_width, 2 * size.inner_width, bias=False)
        self.to_q = nn.Linear(size.query_width, size.inner_width, bias=False)
        self.to_out = nn.Sequential(nn.Linear(size.inner_width, size.query_width))

    def forward(self, query: Tensor, tokens: Tensor) -> Tensor:
        heads = self.to_q.out_features // _HEAD_WIDTH
        result: Tensor = self.to_out(_attend(self.to_q(query), self.to_kv(tokens).float(), heads, _HEAD_WIDTH))
        return result


class _FeedForward(nn.Module):
    def __init__(self, size: DecoderSize) -> None:
        super().__init__()
        first, second = (nn.Linear(size.query_width, size.query_width) for _ in range(2))
        self.net = nn.Sequential(first, nn.GELU(), nn.Identity(), second)

    def forward(self, query: Tensor, tokens: Tensor) -> Tensor:
        result: Tensor = self.net(query)
        return result


class _Residual(nn.Module):
    def __init__(self, part: nn.Module, size: DecoderSize) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size.query_width, 1e-5)
        self.fn = part

    def forward(self, query: Tensor, tokens: Tensor) -> Tensor:
        return torch.add(query, self.fn(self.norm(query), tokens))


class Decoder(nn.Module):
    def __init__(self, inputs: int, size: DecoderSize) -> None:
        super().__init__()
        self.pos_embedding = nn.Parameter(torch.zeros(1, 1, size.query_width))
        self.to_token_embedding = nn.Linear(inputs, size.query_width)
        kinds = _SelfAttention, _CrossAttention, _FeedForward
        layers = [[_Residual(part(size), size) for part in kinds] for _ in range(size.layers)]
        self.transformer = nn.ModuleDict({"layers": nn.ModuleList(map(nn.ModuleList, layers))})
        self._parts = [part for layer in layers for part in layer]

    def forward(self, vector: Tensor, tokens: Tensor) -> Tensor:
        """(n, inputs) and the backbone's tokens to (n, query width)."""
        query: Tensor = self.to_token_embedding(vector)[:, None] + self.pos_embedding
        for part in self._parts:
            query = part(query, tokens)
        return query[:, 0]


def halve_projections(network: nn.Module) -> None:
    """Put the projections, which are over 99 % of the arithmetic, into half precision."""
    for module in network.modules():
        if isinstance(module, _Projection):
            module.half()
