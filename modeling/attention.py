"""Attention over packed sequences. Tensors are [tokens, heads, head size]; no token sees another sequence."""

import torch
from torch import Tensor, nn

from .kernels import fastest_kernel
from .packing import Layout
from .shape import Shape

# Relative positions tell distances apart up to this one (Shaw et al., 2018).
FARTHEST = 16
# Not minus infinity, which makes the sums inside entmax undefined.
UNREACHABLE = -1e4


class Attention(nn.Module):
    """Softmax over a whole sequence runs on a fused kernel. The other options, and analysis, use the plain one."""

    def __init__(self, shape: Shape, reach: int | None = None) -> None:
        """With `reach`, a token sees only that many others on each side."""
        super().__init__()
        self.kind, self.distances, self.reach, self.reading = (
            shape.attention,
            None,
            shape.window or reach,
            shape.reading,
        )
        if shape.position_encoding == "relative":
            self.distances = nn.Parameter(0.02 * torch.randn(2 * FARTHEST + 1, shape.attention_width // shape.heads))

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        queries: Layout,
        keys: Layout,
        places: Tensor,
        turns: tuple[Tensor, Tensor] | None = None,
    ) -> Tensor:
        """`places` holds each query's position in its sequence, and `turns` the queries' and the keys' turns."""
        sees_all = turns is None and self.reading == "whole" and keys.longest <= (self.reach or keys.longest) + 1
        fusible = sees_all and self.kind == "softmax" and self.distances is None
        if fusible and (kernel := fastest_kernel(query.device, query.dtype, query.shape[-1])):
            return kernel(query, key, value, queries, keys)
        asking = map(queries.padding.by_head, (query, places[:, None, None]))
        parts = zip(*asking, *map(keys.padding.by_head, (key, value)), _visible(queries, keys, turns), strict=True)
        return queries.padding.flat([self._weigh(q, k, seen, at).to(v.dtype) @ v for q, at, k, v, seen in parts])

    def weights(self, query: Tensor, key: Tensor, layout: Layout) -> Tensor:
        """[sequences, heads, queries, keys], with zeros wherever there is padding."""
        padding = layout.rectangle
        [queries], [keys], [real] = padding.by_head(query), padding.by_head(key), padding.real
        places = torch.arange(layout.longest, device=query.device)[:, None]
        return self._weigh(queries, keys, real[:, None, None], places) * real[:, None, :, None]

    def _weigh(self, queries: Tensor, keys: Tensor, visible: Tensor, places: Tensor) -> Tensor:
        scores, ahead = queries @ keys.transpose(2, 3), torch.arange(keys.shape[2], device=keys.device) - places
        if self.distances is not None:
            apart = ahead.clamp(-FARTHEST, FARTHEST) + FARTHEST
            scores = scores + (queries @ self.distances.T).gather(3, apart.expand_as(scores))
        if self.reach is not None:
            visible = visible & (ahead.abs() <= self.reach)
        if self.reading != "whole":
            visible = visible & (ahead <= 0 if self.reading == "forward" else ahead >= 0)
        scores = (scores.float() / queries.shape[-1] ** 0.5).masked_fill(~visible, UNREACHABLE)
        weights = scores.softmax(dim=-1) if self.kind == "softmax" else _sparse(scores, self.kind)
        return weights * visible  # or a query that may see nothing would see everything


def _visible(queries: Layout, keys: Layout, turns: tuple[Tensor, Tensor] | None) -> list[Tensor]:
    """For each rectangle, the keys that its queries may see, to broadcast over [sequences, heads, queries, keys]."""
    real = [each[:, None, None] for each in keys.padding.real]
    if turns is None:
        return real
    asking, shown = queries.padding.by_head(turns[0][:, None, None]), keys.padding.by_head(turns[1][:, None, None])
    return [r & (k.mT <= q) & (k.mT % 2 == 0) for r, q, k in zip(real, asking, shown, strict=True)]


def _sparse(scores: Tensor, kind: str) -> Tensor:
    # Inside `try`, or transformers would demand the package of everyone who loads any model with this code.
    try:
        from entmax import entmax15, sparsemax
    except ImportError as error:
        raise ImportError(f"This model attends with {kind}. Run `pip install entmax`.") from error
    weights = (sparsemax if kind == "sparsemax" else entmax15)(scores, dim=-1)
    assert isinstance(weights, Tensor)
    return weights
