"""Self-attention over packed sequences, with a fused kernel where one applies and an eager one otherwise."""

import torch
from torch import Tensor, nn

from .config import MAX_RELATIVE_DISTANCE, EncoderConfig
from .kernels import fastest_kernel, join_heads, split_heads
from .packing import PackedBatch, SequenceLayout

# The score of a masked key. Minus infinity would make the sums inside entmax undefined.
MASKED_SCORE = -1e4


class Attention(nn.Module):
    """Attention within each sequence, on tensors of [tokens, heads, head size].

    The eager kernel serves analysis, and every option beyond a plain softmax: relative positions,
    sparse weights, causal attention and a batch's `mask_function`. It also serves a sliding window where only some
    tokens have a query, as in the last layer, because a fused kernel places the window by counting queries.
    """

    def __init__(self, config: EncoderConfig, window: int | None = None) -> None:
        """With a `window`, a token attends to only that many others on each side."""
        super().__init__()
        self.distribution, self.direction, self.window = config.attention, config.reading, config.window or window
        self.distances = None
        if config.position_encoding == "relative":
            head_size = config.attention_width // config.heads
            self.distances = nn.Parameter(0.02 * torch.randn(2 * MAX_RELATIVE_DISTANCE + 1, head_size))

    def forward(self, query: Tensor, key: Tensor, value: Tensor, batch: PackedBatch, rows: Tensor | None) -> Tensor:
        """Return each query's output. `rows` is `batch.output_rows` if only those have a query, and else None."""
        queries, keys = batch.layout if rows is None else batch.output_layout, batch.layout
        window = self.window if self.window is not None and keys.longest > self.window + 1 else None
        can_fuse = self._is_plain_softmax(batch) and (window is None or queries.lengths.sum() == keys.lengths.sum())
        if can_fuse and (kernel := fastest_kernel(query.device, query.dtype, query.shape[-1], window is not None)):
            return kernel(query, key, value, queries, keys, window)
        every_row = torch.arange(len(key), device=key.device)
        attended = []
        for q, k, v, key_mask, query_rows, key_rows in zip(
            split_heads(query, queries),
            split_heads(key, keys),
            split_heads(value, keys),
            keys.buckets.masks,
            queries.buckets.split(every_row if rows is None else rows),
            keys.buckets.split(every_row),
            strict=True,
        ):
            mask, query_rows = key_mask[:, None, None], query_rows[:, None, :, None]
            if batch.mask_function:
                mask = mask & batch.mask_function(query_rows, key_rows[:, None, None])
            attended.append(self._eager_weights(q, k, mask, batch.positions[query_rows]).to(v.dtype) @ v)
        return join_heads(attended, queries)

    def weights(self, query: Tensor, key: Tensor, layout: SequenceLayout) -> Tensor:
        """Return the attention weights as [sequences, heads, queries, keys], with zeros for the padding."""
        (queries, mask), (keys, _) = layout.padded(query), layout.padded(key)
        positions = torch.arange(layout.longest, device=query.device)[:, None]
        weights = self._eager_weights(queries.transpose(1, 2), keys.transpose(1, 2), mask[:, None, None], positions)
        return weights * mask[:, None, :, None]

    def scores(self, queries: Tensor, keys: Tensor, offsets: Tensor) -> Tensor:
        """Return the scaled scores of padded queries and keys. `offsets` is each key's position minus the query's."""
        scores = queries @ keys.transpose(2, 3)
        if self.distances is not None:
            clipped = offsets.clamp(-MAX_RELATIVE_DISTANCE, MAX_RELATIVE_DISTANCE) + MAX_RELATIVE_DISTANCE
            scores = scores + (queries @ self.distances.T).gather(3, clipped.expand_as(scores))
        return scores.float() / int(queries.shape[-1]) ** 0.5  # `int` makes it a constant in a traced graph

    def _is_plain_softmax(self, batch: PackedBatch) -> bool:
        unmasked = self.direction == "whole" and batch.mask_function is None
        return unmasked and self.distribution == "softmax" and self.distances is None

    def _eager_weights(self, queries: Tensor, keys: Tensor, mask: Tensor, query_positions: Tensor) -> Tensor:
        offsets = torch.arange(keys.shape[2], device=keys.device) - query_positions
        if self.window is not None:
            mask = mask & (offsets.abs() <= self.window)
        if self.direction != "whole":
            mask = mask & (offsets <= 0 if self.direction == "forward" else offsets >= 0)
        scores = self.scores(queries, keys, offsets).masked_fill(~mask, MASKED_SCORE)
        weights = scores.softmax(dim=-1) if self.distribution == "softmax" else _sparse(scores, self.distribution)
        # Without the second masking, a query whose keys are all masked would attend to all of them.
        return weights * mask


def _sparse(scores: Tensor, distribution: str) -> Tensor:
    # transformers demands every package that a model's code imports outside a `try`, whether it is used or not.
    try:
        from entmax import entmax15, sparsemax
    except ImportError as error:
        raise ImportError(f"This model attends with {distribution}. Run `pip install entmax`.") from error
    weights = (sparsemax if distribution == "sparsemax" else entmax15)(scores, dim=-1)
    assert isinstance(weights, Tensor)
    return weights
