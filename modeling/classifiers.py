"""Classifiers that no stock class computes: any backbone that gives each token a state, under a pooling head."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from .config import EncoderConfig
from .encoder import Encoder
from .foreign import ForeignEncoder
from .ops import keyed_dropout
from .packing import PackedBatch
from .pooling import ATTENTION_POOLINGS
from .word_networks import (
    AttentionLstmEncoder,
    BiLstmEncoder,
    CnnEncoder,
    DanEncoder,
    WordTransformerEncoder,
    WordVectorEncoder,
)

# With `none`, every token gets logits of its own.
Pooling = Literal["first", "mean", "max", "label", "attention", "co-attention", "none"]
BACKBONES = {
    "encoder": Encoder,
    "te": WordTransformerEncoder,
    "dan": DanEncoder,
    "lstm": BiLstmEncoder,
    "cnn": CnnEncoder,
}


@dataclass(frozen=True)
class ClassifierConfig:
    """The configuration of a `PooledClassifier`, which is stored in its config.json."""

    method: str
    body: EncoderConfig | None  # None for the encoder of another architecture
    foreign: dict[str, Any] | None = None  # that encoder's `transformers` configuration
    pooling: Pooling = "mean"
    layer_mix: bool = False  # whether to pool a learnt mixture of all the layers, as ELMo does
    dropout: float = 0.0
    normalised: bool = False  # whether a layer norm follows the pooling
    norm_eps: float = 1e-5
    # The score function and the distribution function of attention pooling.
    compatibility: str = "dot"
    distribution: str = "softmax"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return replace(cls(**values), body=values["body"] and EncoderConfig.from_dict(values["body"]))


class PooledClassifier(nn.Module):
    """A backbone, a pooling over its token states, and a linear classifier."""

    def __init__(self, config: ClassifierConfig, classes: int) -> None:
        super().__init__()
        self.config, self.pooling = config, "attention" if config.method == "att-lstm" else config.pooling
        attention = config.compatibility, config.distribution
        self.encoder: Any
        if config.body:
            body = replace(config.body, dropout=config.dropout)
            if config.method == "att-lstm":
                self.encoder = AttentionLstmEncoder(body, *attention)
            else:
                self.encoder = BACKBONES[config.method](body)
            width, layers = body.hidden, body.layers
        else:
            self.encoder = ForeignEncoder(config.foreign or {}, config.dropout)
            width, layers = self.encoder.stock.config.hidden_size, self.encoder.stock.config.num_hidden_layers
        if config.layer_mix:
            self.mixture = nn.Parameter(torch.zeros(layers + 1))
        if config.pooling == "label":
            self.label_queries = nn.Linear(width, classes, bias=False)
        if config.pooling in ATTENTION_POOLINGS:
            self.attention = ATTENTION_POOLINGS[config.pooling](width, *attention)
        has_norm = config.normalised or config.method == "te"
        self.norm = nn.LayerNorm(width, config.norm_eps) if has_norm else nn.Identity()
        self.classifier = nn.Linear(width, classes)
        nn.init.normal_(self.classifier.weight, std=0.02)
        nn.init.zeros_(self.classifier.bias)

    def forward(self, batch: PackedBatch) -> Tensor:
        # The networks on word vectors apply dropout in places of their own.
        on_words = isinstance(self.encoder, WordVectorEncoder)
        dropout = self.config.dropout if self.training and not on_words else 0.0
        if self.pooling == "none":
            return self.classifier(keyed_dropout(self._token_states(batch), batch.dropout_keys, dropout))
        pooled, dropout_keys = self._pool(self._token_states(batch), batch), batch.dropout_keys[batch.output_rows, None]
        pooled = self.encoder.after_pooling(pooled, dropout_keys) if on_words else pooled
        pooled = keyed_dropout(self.norm(pooled), dropout_keys, dropout)
        return (pooled * self.classifier.weight).sum(dim=2) + self.classifier.bias

    def _token_states(self, batch: PackedBatch) -> Tensor:
        if not self.config.layer_mix:
            return self.encoder(batch.with_all_outputs())
        return torch.stack(self.encoder.all_hidden_states(batch), dim=2) @ self.mixture.softmax(dim=0)

    def _pool(self, states: Tensor, batch: PackedBatch) -> Tensor:
        """Return [sequences, 1, width], or with label-wise attention [sequences, classes, width]."""
        states, mask = batch.layout.padded(states)
        match self.pooling:
            case "first":
                return states[:, :1]
            case "max":
                return states.amax(dim=1, keepdim=True)
            case "mean":
                return (mask / mask.sum(dim=1, keepdim=True))[:, None] @ states
            case "label":
                return self.label_queries(states).masked_fill(~mask[..., None], -torch.inf).softmax(dim=1).mT @ states
            case _:
                attention = self.encoder.level.scorer if self.config.method == "att-lstm" else self.attention
                pooled, batch.inspector.pooling = attention.pool(states, mask, batch.layout.padded(batch.segments)[0])
                return pooled[:, None]
