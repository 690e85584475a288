"""The encoder, which computes BERT, ALBERT or ModernBERT on a packed batch without any padding."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from .bilm import BiLMLayer, BiLMNorm
from .config import EncoderConfig
from .layers import BertLayer, ModernBertLayer
from .memory import MemoryLayer
from .ops import LayerNorm, Linear, keyed_dropout, product_dtype, to_autocast_dtype
from .packing import PackedBatch

# At full amplitude the sinusoids would drown word embeddings that start with a deviation of 0.02.
SINUSOID_SCALE = 0.03


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Return the sinusoidal position encodings of Vaswani et al. (2017)."""
    angles = positions[..., None] / 10_000 ** (torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)[..., :width]


class Embeddings(nn.Module):
    """The sum of the word, segment and position embeddings, normalised and projected to the hidden size."""

    fused_layers = ("segments", "positions")  # `forward` reads their weights without calling them

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.position_encoding, self.modern = config.position_encoding, config.modern
        self.words = nn.Embedding(config.vocab_size, config.embedding)
        if self.position_encoding == "learned":
            self.positions = nn.Embedding(config.positions, config.embedding)
        self.segments = nn.Embedding(config.segments, config.embedding) if config.segments else None
        self.norm = LayerNorm(config.embedding, config.norm_eps, bias=not config.modern)
        self.widen = Linear(config.embedding, config.hidden) if config.factorised else nn.Identity()

    def forward(self, batch: PackedBatch, dropout: float) -> Tensor:
        summed = self.words(batch.ids)
        if self.training and self.segments and self.position_encoding == "learned":
            # A training batch has far more rows than these two tables have pairs of rows, so the tables are added.
            pairs = self.segments.weight[:, None] + self.positions.weight
            summed = summed + F.embedding(batch.segments * pairs.shape[1] + batch.positions, pairs.flatten(0, 1))
        else:
            summed = summed + self.segments(batch.segments) if self.segments else summed
            summed = summed + self.positions(batch.positions) if self.position_encoding == "learned" else summed
        if self.position_encoding == "sinusoidal":
            summed = summed + SINUSOID_SCALE * sinusoids(batch.positions, summed.shape[-1])
        # No norm bounds ModernBERT's residual stream, so it could overflow fp16. bf16 has the range.
        if not (self.modern and product_dtype(summed) == torch.float16):
            summed = to_autocast_dtype(summed)
        return self.widen(keyed_dropout(self.norm(summed), batch.dropout_keys, dropout))


def build_layer(config: EncoderConfig, depth: int) -> nn.Module:
    if config.bilm_directions:
        return BiLMLayer(build_layer(direction, depth) for direction in config.bilm_directions)
    if config.modern:
        return ModernBertLayer(config, depth)
    return MemoryLayer(config) if depth in config.memory_layers else BertLayer(config)


class LayerStack(nn.ModuleList):
    """The encoder's layers. With shared weights it holds fewer layers than it has depths."""

    def __init__(self, config: EncoderConfig) -> None:
        self.at_depth = config.layer_at_depth
        self.gradient_checkpointing = False
        first_depths = [self.at_depth.index(layer) for layer in sorted(set(self.at_depth))]
        super().__init__(build_layer(config, depth) for depth in first_depths)

    def states_by_depth(self, states: Tensor, batch: PackedBatch, dropout: float) -> Iterator[Tensor]:
        """Yield the states after each depth. The last depth gives only those of `batch.output_rows`."""
        inspector = batch.inspector
        if inspector.records:
            states = inspector.embedded = states.detach().requires_grad_()
        for depth, index in enumerate(self.at_depth):
            layer: Any = self[index]
            last = depth == len(self.at_depth) - 1
            head_mask = None if inspector.head_mask is None else inspector.head_mask[depth]
            if inspector.records:
                inspector.attention.append(layer.attention_weights(states, batch.layout).detach())
            if depth in inspector.skipped_layers:
                states = states.index_select(0, batch.output_rows) if last else states
            elif self.gradient_checkpointing and self.training:
                recomputed: Any = checkpoint(layer, states, batch, dropout, last, head_mask, use_reentrant=False)
                states = recomputed
            else:
                states = layer(states, batch, dropout, last, head_mask)
            yield states

    def final_states(self, states: Tensor, batch: PackedBatch, dropout: float) -> Tensor:
        return deque(self.states_by_depth(states, batch, dropout), maxlen=1).pop()


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.embeddings = Embeddings(config)
        self.layers = LayerStack(config)
        norm = BiLMNorm if config.bilm_directions else LayerNorm
        self.norm = norm(config.hidden, config.norm_eps, bias=False) if config.modern else nn.Identity()

    def forward(self, batch: PackedBatch) -> Tensor:
        """Return the final states of `batch.output_rows`."""
        rounded = batch.with_spare_rows()
        states = self.layers.final_states(self.embeddings(rounded, self.dropout), rounded, self.dropout)
        return self.norm(states)[: len(batch.output_rows)]

    def all_hidden_states(self, batch: PackedBatch) -> list[Tensor]:
        """Return every token's embedding and its state after each layer, as `output_hidden_states` does."""
        embedded = self.embeddings(batch, self.dropout)
        *lower, top = self.layers.states_by_depth(embedded, batch.with_all_outputs(), self.dropout)
        return [embedded, *lower, self.norm(top)]

    @property
    def dropout(self) -> float:
        return self.config.dropout if self.training else 0.0
