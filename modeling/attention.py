"""Attention over packed sequences. Tensors are [tokens, heads, head size]; no token sees another sequence."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention.varlen import varlen_attn

from .packing import Layout, Padding


def attend(query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout) -> Tensor:
    if _suits_flash(query):
        attended = varlen_attn(query, key, value, queries.boundaries, keys.boundaries, queries.longest, keys.longest)
        assert isinstance(attended, Tensor)
        return attended
    return _attend_in_rectangles(query, key, value, queries.padding, keys.padding)


def attention_weights(query: Tensor, key: Tensor, layout: Layout) -> Tensor:
    """The plain kernel, for analysis: [sequences, heads, queries, keys], with zeros wherever there is padding."""
    padding = layout.rectangle
    [queries], [keys], [real] = _pad(query, padding), _pad(key, padding), padding.real
    scores = queries @ keys.transpose(2, 3) / query.shape[-1] ** 0.5
    return scores.masked_fill(~real[:, None, None, :], -torch.inf).softmax(dim=-1) * real[:, None, :, None]


def _suits_flash(query: Tensor) -> bool:
    return (
        query.is_cuda
        and query.dtype == torch.bfloat16
        and query.shape[-1] % 8 == 0
        and query.shape[-1] <= 256
        and torch.cuda.get_device_capability(query.device) >= (8, 0)
    )


def _attend_in_rectangles(query: Tensor, key: Tensor, value: Tensor, queries: Padding, keys: Padding) -> Tensor:
    rectangles = zip(_pad(query, queries), _pad(key, keys), _pad(value, keys), keys.real, strict=True)
    attended = [
        F.scaled_dot_product_attention(q, k, v, attn_mask=real[:, None, None]).transpose(1, 2).flatten(0, 1)
        for q, k, v, real in rectangles
    ]
    return torch.cat(attended).index_select(0, queries.unpad)


def _pad(flat: Tensor, padding: Padding) -> list[Tensor]:
    cells = flat.index_select(0, padding.pad).split([real.numel() for real in padding.real])
    return [part.unflatten(0, real.shape).transpose(1, 2) for part, real in zip(cells, padding.real, strict=True)]
