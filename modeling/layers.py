"""One layer of the encoder: BERT's, with its norms after each block, and ModernBERT's, with them before."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .attention import Attention
from .memory import ProductKeyMemory
from .packing import Layout, Packed, offsets_within, to_device
from .products import Linear, Norm, keyed_dropout
from .shape import Shape

ACTIVATIONS = {"gelu": nn.GELU, "gelu_new": partial(nn.GELU, approximate="tanh"), "relu": nn.ReLU}


class AnyLayer(nn.Module, ABC):
    """`project` and `update` treat each token alone, which makes them the parts worth compiling."""

    heads: int
    attend: Attention

    def forward(self, states: Tensor, batch: Packed, dropout: float, last: bool, on: Tensor | None = None) -> Tensor:
        """`on` multiplies the output of each head."""
        # In the last layer every token is still attended to, but only the wanted ones need a new state.
        wanted, queries = (batch.wanted, batch.wanted_layout) if last else (None, batch.layout)
        query, key, value = self.project(states, batch.positions, wanted)
        states, noise_keys, places = (_rows(each, wanted) for each in (states, batch.noise_keys, batch.positions))
        turns = None if batch.turns is None else (_rows(batch.turns, wanted), batch.turns)
        attended = self.attend(query, key, value, queries, batch.layout, places, turns)
        if batch.probe.head_outputs is not None:
            batch.probe.head_outputs.append(attended)
        if on is not None:
            attended = attended * on[:, None]
        return self.update(states, attended.flatten(1), noise_keys, dropout)

    def attention(self, states: Tensor, layout: Layout) -> Tensor:
        """The weights with which this layer would attend over `states`; see `Attention.weights`."""
        query, key, _ = self.project(states, to_device(offsets_within(layout.lengths), states.device), None)
        return self.attend.weights(query, key, layout)

    @abstractmethod
    def project(self, states: Tensor, positions: Tensor, wanted: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The queries of the `wanted` rows, and all keys and values, as [tokens, heads, head size]."""

    @abstractmethod
    def update(self, states: Tensor, attended: Tensor, noise_keys: Tensor, dropout: float) -> Tensor: ...


def _rows(tensor: Tensor, wanted: Tensor | None) -> Tensor:
    return tensor if wanted is None else tensor.index_select(0, wanted)


class Layer(AnyLayer):
    def __init__(self, shape: Shape, depth: int | None = None) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query = Linear(shape.hidden, shape.attention_width)
        self.key = Linear(shape.hidden, shape.attention_width)
        self.value = Linear(shape.hidden, shape.attention_width)
        self.attend = Attention(shape)
        self.mix = Linear(shape.attention_width, shape.hidden)
        self.attention_norm = Norm(shape.hidden, shape.norm_eps)
        has_memory = depth in shape.memory_layers
        self.memory = ProductKeyMemory(shape.hidden, shape.memory) if has_memory and shape.memory else None
        if self.memory is None:
            self.expand = Linear(shape.hidden, shape.feed_forward)
            self.activation = ACTIVATIONS[shape.activation]()
            self.contract = Linear(shape.feed_forward, shape.hidden)
        self.output_norm = Norm(shape.hidden, shape.norm_eps)

    def project(self, states: Tensor, positions: Tensor, wanted: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        by_head = (self.heads, -1)
        key, value = self.key(states).unflatten(1, by_head), self.value(states).unflatten(1, by_head)
        return self.query(_rows(states, wanted)).unflatten(1, by_head), key, value

    def update(self, states: Tensor, attended: Tensor, noise_keys: Tensor, dropout: float) -> Tensor:
        states = self.attention_norm(states + keyed_dropout(self.mix(attended), noise_keys, dropout))
        update = self.memory(states) if self.memory else self.contract(self.activation(self.expand(states)))
        return self.output_norm(states + keyed_dropout(update, noise_keys, dropout))


class ModernLayer(AnyLayer):
    """Warner et al., 2024."""

    def __init__(self, shape: Shape, depth: int) -> None:
        super().__init__()
        local, norm = depth in shape.local_layers, partial(Norm, shape.hidden, shape.norm_eps, bias=False)
        self.heads, self.rotary_base = shape.heads, shape.local_rotary_base if local else shape.rotary_base
        self.attention_norm = norm() if depth else nn.Identity()  # the embeddings have just had theirs
        self.projections = Linear(shape.hidden, 3 * shape.hidden, bias=False)
        self.attend = Attention(shape, shape.reach if local else None)
        self.mix = Linear(shape.hidden, shape.hidden, bias=False)
        self.output_norm = norm()
        self.expand = Linear(shape.hidden, 2 * shape.feed_forward, bias=False)
        self.activation = ACTIVATIONS[shape.activation]()
        self.contract = Linear(shape.feed_forward, shape.hidden, bias=False)

    def project(self, states: Tensor, positions: Tensor, wanted: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = self.projections(self.attention_norm(states)).unflatten(1, (3, self.heads, -1)).unbind(1)
        half = query.shape[2] // 2
        angles = positions[:, None, None] / self.rotary_base ** (torch.arange(half, device=states.device) / half)
        cos, sin = angles.cos().to(query.dtype), angles.sin().to(query.dtype)
        cos, sin = torch.cat([cos, cos], dim=2), torch.cat([-sin, sin], dim=2)
        return _rotated(_rows(query, wanted), _rows(cos, wanted), _rows(sin, wanted)), _rotated(key, cos, sin), value

    def update(self, states: Tensor, attended: Tensor, noise_keys: Tensor, dropout: float) -> Tensor:
        states = states + keyed_dropout(self.mix(attended), noise_keys, dropout)
        signal, gate = self.expand(self.output_norm(states)).chunk(2, dim=1)
        return states + keyed_dropout(self.contract(self.activation(signal) * gate), noise_keys, dropout)


def _rotated(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Each element of a head's first half turns with its partner in the second."""
    return torch.addcmul(vectors * cos, vectors.roll(vectors.shape[2] // 2, dims=2), sin)


class TwoWayLayer(nn.Module):
    """Two layers of half the width, side by side: one reads forward and one backward (Peters et al., 2018)."""

    def __init__(self, shape: Shape, depth: int) -> None:
        super().__init__()
        self.halves: Any = nn.ModuleList(layer_of(half, depth) for half in shape.halves)

    def forward(self, states: Tensor, batch: Packed, dropout: float, last: bool, on: Tensor | None = None) -> Tensor:
        parts = zip(self.halves, states.chunk(2, dim=1), (None, None) if on is None else on.chunk(2), strict=True)
        return torch.cat([layer(half, batch, dropout, last, heads) for layer, half, heads in parts], dim=1)

    def attention(self, states: Tensor, layout: Layout) -> Tensor:
        parts = zip(self.halves, states.chunk(2, dim=1), strict=True)
        return torch.cat([layer.attention(half, layout) for layer, half in parts], dim=1)


def layer_of(shape: Shape, depth: int) -> AnyLayer | TwoWayLayer:
    return (TwoWayLayer if shape.reading == "two-way" else ModernLayer if shape.modern else Layer)(shape, depth)
