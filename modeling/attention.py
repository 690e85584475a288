"""Attention over packed sequences. Tensors are [tokens, heads, head size]; no token sees another sequence."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .packing import Layout, Padding
from .shape import Shape

# Relative positions tell distances apart up to this one (Shaw et al., 2018).
FARTHEST = 16
# Not minus infinity, which makes the sums inside entmax undefined.
UNREACHABLE = -1e4


class Attention(nn.Module):
    """Softmax with absolute positions runs on a fused kernel. The other options, and analysis, use the plain one."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.kind, self.distances = shape.attention, None
        if shape.position_encoding == "relative":
            self.distances = nn.Parameter(0.02 * torch.randn(2 * FARTHEST + 1, shape.attention_width // shape.heads))

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout, places: Tensor
    ) -> Tensor:
        """`places` holds each query's position in its sequence."""
        fused = self.kind == "softmax" and self.distances is None
        if fused and _suits_flash(query):
            return _flash(query, key, value, queries, keys)
        rectangles = zip(
            _pad(query, queries.padding), *(_pad(each, keys.padding) for each in (key, value)), strict=True
        )
        if fused:
            attended = [
                F.scaled_dot_product_attention(q, k, v, attn_mask=real[:, None, None])
                for (q, k, v), real in zip(rectangles, keys.padding.real, strict=True)
            ]
        else:
            extras = zip(keys.padding.real, _pad(places[:, None, None], queries.padding), strict=True)
            attended = [
                self._weigh(q, k, *extra).to(v.dtype) @ v for (q, k, v), extra in zip(rectangles, extras, strict=True)
            ]
        return torch.cat([each.transpose(1, 2).flatten(0, 1) for each in attended]).index_select(
            0, queries.padding.unpad
        )

    def weights(self, query: Tensor, key: Tensor, layout: Layout) -> Tensor:
        """[sequences, heads, queries, keys], with zeros wherever there is padding."""
        padding = layout.rectangle
        [queries], [keys], [real] = _pad(query, padding), _pad(key, padding), padding.real
        places = torch.arange(layout.longest, device=query.device)[:, None]
        return self._weigh(queries, keys, real, places) * real[:, None, :, None]

    def _weigh(self, queries: Tensor, keys: Tensor, real: Tensor, places: Tensor) -> Tensor:
        scores = queries @ keys.transpose(2, 3)
        if self.distances is not None:
            apart = (torch.arange(keys.shape[2], device=keys.device) - places).clamp(-FARTHEST, FARTHEST)
            scores = scores + (queries @ self.distances.T).gather(3, (apart + FARTHEST).expand_as(scores))
        scores = (scores.float() / queries.shape[-1] ** 0.5).masked_fill(~real[:, None, None, :], UNREACHABLE)
        return scores.softmax(dim=-1) if self.kind == "softmax" else _sparse(scores, self.kind)


def _sparse(scores: Tensor, kind: str) -> Tensor:
    # Inside `try`, or transformers would demand the package of everyone who loads any model with this code.
    try:
        from entmax import entmax15, sparsemax
    except ImportError as error:
        raise ImportError(f"This model attends with {kind}. Run `pip install entmax`.") from error
    weights = (sparsemax if kind == "sparsemax" else entmax15)(scores, dim=-1)
    assert isinstance(weights, Tensor)
    return weights


def _suits_flash(query: Tensor) -> bool:
    return (
        query.is_cuda
        and query.dtype == torch.bfloat16
        and query.shape[-1] % 8 == 0
        and query.shape[-1] <= 256
        and torch.cuda.get_device_capability(query.device) >= (8, 0)
    )


def _flash(query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    attended = varlen_attn(query, key, value, queries.boundaries, keys.boundaries, queries.longest, keys.longest)
    assert isinstance(attended, Tensor)
    return attended


def _pad(flat: Tensor, padding: Padding) -> list[Tensor]:
    cells = flat.index_select(0, padding.pad).split([real.numel() for real in padding.real])
    return [part.unflatten(0, real.shape).transpose(1, 2) for part, real in zip(cells, padding.real, strict=True)]
