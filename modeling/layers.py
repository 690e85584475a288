"""The encoder's layers: BERT's post-norm layer and ModernBERT's pre-norm layer."""

from abc import ABC, abstractmethod
from functools import partial

import torch
from torch import Tensor, nn

from .attention import Attention
from .config import EncoderConfig
from .ops import LayerNorm, Linear, keyed_dropout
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
        attended = self.attend(*self.project(states, batch.positions, rows), batch, rows)
        if head_mask is not None:
            attended = attended * head_mask[:, None]
        return self.update(_select(states, rows), attended.flatten(1), _select(batch.dropout_keys, rows), dropout)

    def attention_weights(self, states: Tensor, layout: SequenceLayout) -> Tensor:
        """Return the weights with which this layer attends over `states`, as [sequences, heads, queries, keys]."""
        query, key, _ = self.project(states, to_device(offsets_within(layout.lengths), states.device), None)
        return self.attend.weights(query, key, layout)

    @abstractmethod
    def project(self, states: Tensor, positions: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the queries of `rows` and every key and value, each as [tokens, heads, head size]."""

    @abstractmethod
    def update(self, states: Tensor, attended: Tensor, dropout_keys: Tensor, dropout: float) -> Tensor:
        """Add the attention's output to the states, and apply the feed-forward block."""


def _select(tensor: Tensor, rows: Tensor | None) -> Tensor:
    return tensor if rows is None else tensor.index_select(0, rows)


class BertLayer(TransformerLayer):
    """The layer of BERT and ALBERT, with a layer norm after each residual sum."""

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
        by_head = (self.heads, -1)
        key, value = self.key(states).unflatten(-1, by_head), self.value(states).unflatten(-1, by_head)
        return self.query(_select(states, rows)).unflatten(-1, by_head), key, value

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
        self.activation = ACTIVATIONS[config.activation]()
        self.down_proj = Linear(config.feed_forward, config.hidden, bias=False)

    def project(self, states: Tensor, positions: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = self.projections(self.attention_norm(states)).unflatten(-1, (3, self.heads, -1)).unbind(-3)
        half = int(query.shape[-1]) // 2  # `int` makes it a constant in a traced graph
        angles = positions[..., None, None] / self.rotary_base ** (torch.arange(half, device=states.device) / half)
        cos, sin = angles.cos().to(query.dtype), angles.sin().to(query.dtype)
        cos, sin = torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
        query = _apply_rotary(_select(query, rows), _select(cos, rows), _select(sin, rows))
        return query, _apply_rotary(key, cos, sin), value

    def update(self, states: Tensor, attended: Tensor, dropout_keys: Tensor, dropout: float) -> Tensor:
        states = states + keyed_dropout(self.out_proj(attended), dropout_keys, dropout)
        signal, gate = self.up_proj(self.output_norm(states)).chunk(2, dim=-1)
        return states + keyed_dropout(self.down_proj(self.activation(signal) * gate), dropout_keys, dropout)


def _apply_rotary(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate each element of a head's first half with its partner in the second half."""
    return torch.addcmul(vectors * cos, vectors.roll(int(vectors.shape[-1]) // 2, dims=-1), sin)
