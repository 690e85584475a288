"""The parts of a bidirectional language model (biLM), as in ELMo (Peters et al., 2018).

Half of each state reads the text forward and half reads it backward. The two halves never meet inside the encoder,
because either would then see the word that it has to predict.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .ops import LayerNorm
from .packing import PackedBatch, SequenceLayout


class BiLMLayer(nn.Module):
    """A forward and a backward layer of half the width, side by side."""

    def __init__(self, halves: Iterable[nn.Module]) -> None:
        super().__init__()
        self.halves: Any = nn.ModuleList(halves)

    def forward(
        self, states: Tensor, batch: PackedBatch, dropout: float, last: bool, head_mask: Tensor | None = None
    ) -> Tensor:
        head_masks = (None, None) if head_mask is None else head_mask.chunk(2)
        parts = zip(self.halves, states.chunk(2, dim=1), head_masks, strict=True)
        return torch.cat([layer(half, batch, dropout, last, mask) for layer, half, mask in parts], dim=1)

    def attention_weights(self, states: Tensor, layout: SequenceLayout) -> Tensor:
        parts = zip(self.halves, states.chunk(2, dim=1), strict=True)
        return torch.cat([layer.attention_weights(half, layout) for layer, half in parts], dim=1)


class BiLMNorm(LayerNorm):
    """Normalises each half by itself, since one mean over both would tell each what the other has read."""

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, 2, self.weight, eps=self.eps)


def keep_direction(states: Tensor, directions: Tensor) -> Tensor:
    """Zero one half of each state. Direction 0 keeps the forward half, and direction 1 the backward half."""
    return (states.unflatten(-1, (2, -1)) * F.one_hot(directions, 2)[..., None]).flatten(-2)


def neighbour_states(states: Tensor) -> tuple[Tensor, Tensor]:
    """Return, for a padded batch, the forward state before each token and the backward state after it."""
    forward = states.new_zeros(states.shape[:2], dtype=torch.long)
    return keep_direction(states.roll(1, dims=1), forward), keep_direction(states.roll(-1, dims=1), forward + 1)
