"""The encoder: BERT, ALBERT or ModernBERT arithmetic and the research options, on real tokens only."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from .layers import AnyLayer, TwoWayLayer, layer_of
from .packing import Packed
from .products import Linear, Norm, in_working_type, keyed_dropout
from .shape import Shape

# At full amplitude the waves would drown word embeddings that start at 0.02.
SINUSOID_SCALE = 0.03


def sinusoids(positions: Tensor, width: int) -> Tensor:
    angles = positions[:, None] / 10_000 ** (torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]


class Embeddings(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.encoding, self.modern = shape.position_encoding, shape.modern
        self.words = nn.Embedding(shape.vocab_size, shape.embedding)
        if self.encoding == "learned":
            self.positions = nn.Embedding(shape.positions, shape.embedding)
        self.segments = nn.Embedding(shape.segments, shape.embedding) if shape.segments else None
        self.norm = Norm(shape.embedding, shape.norm_eps, bias=not shape.modern)
        self.widen = Linear(shape.embedding, shape.hidden) if shape.factorised else nn.Identity()

    def forward(self, batch: Packed, dropout: float) -> Tensor:
        summed = self.words(batch.ids)
        if self.segments:
            summed = summed + self.segments(batch.segments)
        if self.encoding == "learned":
            summed = summed + self.positions(batch.positions)
        elif self.encoding == "sinusoidal":
            summed = summed + SINUSOID_SCALE * sinusoids(batch.positions, summed.shape[1])
        # No norm bounds a ModernBERT's residual sum, which in 16 bits would swallow what each layer adds.
        summed = summed if self.modern else in_working_type(summed)
        return self.widen(keyed_dropout(self.norm(summed), batch.noise_keys, dropout))


class Layers(nn.ModuleList):
    def __init__(self, shape: Shape) -> None:
        self.at_depth = shape.layer_at_depth
        self.recomputes = False  # keep only each layer's input, and redo the layer in the backward pass
        first_depths = [self.at_depth.index(layer) for layer in sorted(set(self.at_depth))]
        super().__init__(layer_of(shape, depth) for depth in first_depths)

    def through(self, states: Tensor, batch: Packed, dropout: float) -> Iterator[Tensor]:
        """The states after each depth; after the last, only those of `batch.wanted`."""
        probe = batch.probe
        if probe.records:
            states = probe.embedded = states.detach().requires_grad_()
        for depth, index in enumerate(self.at_depth):
            layer, last = self[index], depth == len(self.at_depth) - 1
            assert isinstance(layer, AnyLayer | TwoWayLayer)
            if probe.records:
                probe.attention.append(layer.attention(states, batch.layout).detach())
            if depth not in probe.layers_off:
                run: Any = (
                    partial(checkpoint, layer, use_reentrant=False) if self.recomputes and self.training else layer
                )
                states = run(states, batch, dropout, last, None if probe.heads_on is None else probe.heads_on[depth])
            elif last:
                states = states.index_select(0, batch.wanted)
            yield states

    def last(self, states: Tensor, batch: Packed, dropout: float) -> Tensor:
        return deque(self.through(states, batch, dropout), maxlen=1).pop()


class NormOfHalves(Norm):
    """One mean over both halves of a two-way state would tell each what the other has read."""

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, 2, self.weight, eps=self.eps)


class Encoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embeddings = Embeddings(shape)
        self.layers = Layers(shape)
        norm = NormOfHalves if shape.reading == "two-way" else Norm
        self.norm = norm(shape.hidden, shape.norm_eps, bias=False) if shape.modern else nn.Identity()

    def forward(self, batch: Packed) -> Tensor:
        """The final states of `batch.wanted`."""
        rounded = batch.rounded()
        states = self.norm(self.layers.last(self.embeddings(rounded, self.dropout), rounded, self.dropout))
        return states[: len(batch.wanted)]

    def every_depth(self, batch: Packed) -> list[Tensor]:
        """Every token's embedding, and its state after each layer."""
        embedded = self.embeddings(batch, self.dropout)
        *lower, top = self.layers.through(embedded, batch.wanting_all(), self.dropout)
        return [embedded, *lower, self.norm(top)]

    @property
    def dropout(self) -> float:
        return self.shape.dropout if self.training else 0.0
