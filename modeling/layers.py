"""The encoder's layers: BERT's post-norm layer and ModernBERT's pre-norm layer."""

from abc import ABC, abstractmethod
from functools import partial

import torch
from torch import Tensor, nn

from .attention import Attention
from .config import EncoderConfig
from .fused import fused_qkv, geglu, rotary_qkv
from .ops import LayerNorm, Linear, keyed_dropout, product_dtype
from .packing import PackedBatch, SequenceLayout, offsets_within, to_device

ACTIVATIONS = {"gelu": nn.GELU, "gelu_new": partial(nn.GELU, approximate="tanh"), "relu": nn.ReLU}


class TransformerLayer(nn.Module, ABC):
    """Self-attention between two position-wise parts, `project` and `update`, which are the ones worth compiling."""

    heads: int
    attend: Attention

    def forward(
        self, states: Tensor, batch: PackedBatch, dropout: float, last: bool, head_mask: Tensor | None = None
    ) -> Tensor:
        """Return the new states. The `last` layer attends to every token, but updates only `batch.output_rows`."""
        rows = batch.output_rows if last else None
        attended = self.attend(*self.project(states, self.positions_of(batch, states), rows), batch, rows)
        if head_mask is not None:
            attended = attended * head_mask[:, None]
        return self.update(
            select_rows(states, rows), attended.flatten(1), select_rows(batch.dropout_keys, rows), dropout
        )

    def attention_weights(self, states: Tensor, layout: SequenceLayout) -> Tensor:
        """Return the weights with which this layer attends over `states`, as [sequences, heads, queries, keys]."""
        positions = to_device(offsets_within(layout.lengths), states.device)
        query, key, _ = self.project(states, self.encode_positions(positions, states), None)
        return self.attend.weights(query, key, layout)

    def encode_positions(self, positions: Tensor, states: Tensor) -> Tensor:
        """Return the positions as `project` takes them. Inside it, the compiler would redo this for every head."""
        return positions

    def positions_of(self, batch: PackedBatch, states: Tensor) -> Tensor:
        """Return the batch's encoded positions."""
        return batch.positions

    @abstractmethod
    def project(self, states: Tensor, positions: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the queries of `rows` and every key and value, each as [tokens, heads, head size]."""

    @abstractmethod
    def update(self, states: Tensor, attended: Tensor, dropout_keys: Tensor, dropout: float) -> Tensor:
        """Add the attention's output to the states, and apply the feed-forward block."""


def select_rows(tensor: Tensor, rows: Tensor | None) -> Tensor:
    return tensor if rows is None else tensor.index_select(0, rows)


class BertLayer(TransformerLayer):
    """The layer of BERT and ALBERT, with a layer norm after each residual sum."""

    fused_layers = ("query", "key", "value")  # `forward` reads their weights without calling them

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query = Linear(config.hidden, config.attention_width)
        self.key = Linear(config.hidden, config.attention_width)
        self.value = Linear(config.hidden, config.attention_width)
        self.attend = Attention(config)
        self.out_proj = Linear(config.attention_width, config.hidden)
        self.attention_norm = LayerNorm(config.hidden, config.norm_eps)
        self.add_feed_forward(config)
        self.output_norm = LayerNorm(config.hidden, config.norm_eps)

    def add_feed_forward(self, config: EncoderConfig) -> None:
        self.up_proj = Linear(config.hidden, config.feed_forward)
        self.activation = ACTIVATIONS[config.activation]()
        self.down_proj = Linear(config.feed_forward, config.hidden)

    def feed_forward(self, states: Tensor) -> Tensor:
        return self.down_proj(self.activation(self.up_proj(states)))

    def project(self, states: Tensor, positions: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        layers = self.query, self.key, self.value
        # Joining the weights pays only in training, and would bypass an adapter that has wrapped one of the layers.
        if self.training and all(type(each) is Linear for each in layers):
            query, key, value = fused_qkv(states, layers)
            query = select_rows(query, rows)
        else:
            query, key, value = self.query(select_rows(states, rows)), self.key(states), self.value(states)
        by_head = (self.heads, -1)
        return query.unflatten(-1, by_head), key.unflatten(-1, by_head), value.unflatten(-1, by_head)

    def update(self, states: Tensor, attended: Tensor, dropout_keys: Tensor, dropout: float) -> Tensor:
        states = self.attention_norm(states + keyed_dropout(self.out_proj(attended), dropout_keys, dropout))
        return self.output_norm(states + keyed_dropout(self.feed_forward(states), dropout_keys, dropout))


class ModernBertLayer(TransformerLayer):
    """ModernBERT's layer, with rotary positions, a norm before each block and a GeGLU (Warner et al., 2024)."""

    def __init__(self, config: EncoderConfig, depth: int) -> None:
        super().__init__()
        local, norm = depth in config.local_layers, partial(LayerNorm, config.hidden, config.norm_eps, bias=False)
        self.heads, self.rotary_base = config.heads, config.local_rotary_base if local else config.rotary_base
        self.attention_norm = norm() if depth else nn.Identity()  # the embeddings end in a norm of their own
        self.projections = Linear(config.hidden, 3 * config.hidden, bias=False)
        self.attend = Attention(config, config.reach if local else None)
        self.out_proj = Linear(config.hidden, config.hidden, bias=False)
        self.output_norm = norm()
        self.up_proj = Linear(config.hidden, 2 * config.feed_forward, bias=False)
        self.down_proj = Linear(config.feed_forward, config.hidden, bias=False)

    def encode_positions(self, positions: Tensor, states: Tensor) -> Tensor:
        """Return the cosines and the sines that `rotary_qkv` takes, stacked."""
        half = self.out_proj.in_features // self.heads // 2
        angles = positions[..., None, None] / self.rotary_base ** (torch.arange(half, device=states.device) / half)
        cos, sin = (each.to(product_dtype(states)) for each in (angles.cos(), angles.sin()))
        return torch.cat([cos, cos, -sin, sin], dim=-1).unflatten(-1, (2, -1))

    def positions_of(self, batch: PackedBatch, states: Tensor) -> Tensor:
        key = self.rotary_base, self.out_proj.in_features // self.heads, product_dtype(states)
        if key not in batch.shared:
            batch.shared[key] = self.encode_positions(batch.positions, states)
        return batch.shared[key]

    def project(self, states: Tensor, positions: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = rotary_qkv(self.attention_norm(states), self.projections, self.heads, *positions.unbind(-2))
        return select_rows(query, rows), key, value

    def update(self, states: Tensor, attended: Tensor, dropout_keys: Tensor, dropout: float) -> Tensor:
        states = states + keyed_dropout(self.out_proj(attended), dropout_keys, dropout)
        gated = geglu(self.up_proj(self.output_norm(states)))
        return states + keyed_dropout(self.down_proj(gated), dropout_keys, dropout)
