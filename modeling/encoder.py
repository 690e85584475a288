"""The encoder: BERT or ALBERT arithmetic and its research options, on real tokens only."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from .attention import Attention
from .dropout import keyed_dropout
from .memory import ProductKeyMemory
from .packing import Layout, Packed
from .shape import Shape

ACTIVATIONS = {"gelu": nn.GELU, "gelu_new": partial(nn.GELU, approximate="tanh"), "relu": nn.ReLU}
# At full amplitude the waves would drown word embeddings that start at 0.02.
SINUSOID_SCALE = 0.03


def sinusoids(positions: Tensor, width: int) -> Tensor:
    angles = positions[:, None] / 10_000 ** (torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]


class Embeddings(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.encoding = shape.position_encoding
        self.words = nn.Embedding(shape.vocab_size, shape.embedding)
        if self.encoding == "learned":
            self.positions = nn.Embedding(shape.positions, shape.embedding)
        self.segments = nn.Embedding(shape.segments, shape.embedding)
        self.norm = nn.LayerNorm(shape.embedding, shape.norm_eps)
        self.widen = nn.Linear(shape.embedding, shape.hidden) if shape.factorised else nn.Identity()

    def forward(self, batch: Packed, dropout: float) -> Tensor:
        summed = self.words(batch.ids) + self.segments(batch.segments)
        if self.encoding == "learned":
            summed = summed + self.positions(batch.positions)
        elif self.encoding == "sinusoidal":
            summed = summed + SINUSOID_SCALE * sinusoids(batch.positions, summed.shape[1])
        return self.widen(keyed_dropout(self.norm(summed), batch.noise_keys, dropout))


class Layer(nn.Module):
    def __init__(self, shape: Shape, with_memory: bool = False) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query = nn.Linear(shape.hidden, shape.attention_width)
        self.key = nn.Linear(shape.hidden, shape.attention_width)
        self.value = nn.Linear(shape.hidden, shape.attention_width)
        self.attend = Attention(shape)
        self.mix = nn.Linear(shape.attention_width, shape.hidden)
        self.attention_norm = nn.LayerNorm(shape.hidden, shape.norm_eps)
        self.memory = ProductKeyMemory(shape.hidden, shape.memory) if with_memory and shape.memory else None
        if self.memory is None:
            self.expand = nn.Linear(shape.hidden, shape.feed_forward)
            self.activation = ACTIVATIONS[shape.activation]()
            self.contract = nn.Linear(shape.feed_forward, shape.hidden)
        self.output_norm = nn.LayerNorm(shape.hidden, shape.norm_eps)

    def forward(self, states: Tensor, batch: Packed, dropout: float, last: bool, on: Tensor | None = None) -> Tensor:
        """`on` multiplies the output of each head."""
        by_head = (self.heads, -1)
        key, value = self.key(states).unflatten(1, by_head), self.value(states).unflatten(1, by_head)
        queries, noise_keys, positions = batch.layout, batch.noise_keys, batch.positions
        if last:
            # Every token is still attended to, but only the wanted ones need a new state.
            states, noise_keys, positions = (
                each.index_select(0, batch.wanted) for each in (states, noise_keys, positions)
            )
            queries = batch.wanted_layout
        attended = self.attend(self.query(states).unflatten(1, by_head), key, value, queries, batch.layout, positions)
        if on is not None:
            attended = attended * on[:, None]
        return self.update(states, attended.flatten(1), noise_keys, dropout)

    def update(self, states: Tensor, attended: Tensor, noise_keys: Tensor, dropout: float) -> Tensor:
        """All that treats each token alone, which is the part worth compiling."""
        states = self.attention_norm(states + keyed_dropout(self.mix(attended), noise_keys, dropout))
        update = self.memory(states) if self.memory else self.contract(self.activation(self.expand(states)))
        return self.output_norm(states + keyed_dropout(update, noise_keys, dropout))

    def attention(self, states: Tensor, layout: Layout) -> Tensor:
        """The weights with which this layer would attend over `states`; see `Attention.weights`."""
        query, key = (project(states).unflatten(1, (self.heads, -1)) for project in (self.query, self.key))
        return self.attend.weights(query, key, layout)


class Layers(nn.ModuleList):
    def __init__(self, shape: Shape) -> None:
        self.at_depth = shape.layer_at_depth
        self.recomputes = False  # keep only each layer's input, and redo the layer in the backward pass
        first_depths = [self.at_depth.index(layer) for layer in sorted(set(self.at_depth))]
        super().__init__(Layer(shape, depth in shape.memory_layers) for depth in first_depths)

    def through(self, states: Tensor, batch: Packed, dropout: float) -> Iterator[Tensor]:
        """The states after each depth; after the last, only those of `batch.wanted`."""
        probe = batch.probe
        if probe.records:
            states = probe.embedded = states.detach().requires_grad_()
        for depth, index in enumerate(self.at_depth):
            layer, last = self[index], depth == len(self.at_depth) - 1
            assert isinstance(layer, Layer)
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


class Encoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embeddings = Embeddings(shape)
        self.layers = Layers(shape)

    def forward(self, batch: Packed) -> Tensor:
        """The final states of `batch.wanted`."""
        return self.layers.last(self.embeddings(batch, self.dropout), batch, self.dropout)

    def every_depth(self, batch: Packed) -> list[Tensor]:
        """Every token's embedding, and its state after each layer."""
        embedded = self.embeddings(batch, self.dropout)
        return [embedded, *self.layers.through(embedded, batch.wanting_all(), self.dropout)]

    @property
    def dropout(self) -> float:
        return self.shape.dropout if self.training else 0.0
