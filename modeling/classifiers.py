"""Classifiers that no stock class computes: any body that gives each token a state, under a pooling head."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from .encoder import Encoder
from .foreign import ForeignModel
from .packing import Packed
from .products import keyed_dropout
from .shallow.on_words import AveragedWords, ConvolvedWords, LstmWords, TransformerWords, TwoWayLstmWords, WordVectors
from .shallow.pooling import ATTENTIVE
from .shape import Shape

Pooling = Literal["first", "mean", "max", "label", "attention", "co-attention", "none"]  # none: every token has logits
BODIES = {
    "encoder": Encoder,
    "te": TransformerWords,
    "dan": AveragedWords,
    "lstm": TwoWayLstmWords,
    "cnn": ConvolvedWords,
}


@dataclass(frozen=True)
class ClassifierShape:
    method: str
    body: Shape | None  # None for another architecture's encoder, which `foreign` then configures
    foreign: dict[str, Any] | None = None
    pooling: Pooling = "mean"
    layer_mix: bool = False
    dropout: float = 0.0
    normalised: bool = False  # a layer norm follows the pooling
    norm_eps: float = 1e-5  # of that norm
    compatibility: str = "dot"  # these two for pooling by attention
    distribution: str = "softmax"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return replace(cls(**values), body=values["body"] and Shape.from_dict(values["body"]))


class ForeignEncoder(ForeignModel):
    def __init__(self, config: dict[str, Any], dropout: float) -> None:
        stock = AutoModel.from_config(AutoConfig.for_model(**config), dtype=torch.float32)
        if hasattr(stock, "pooler"):
            stock.pooler = None
        super().__init__(stock, dropout)

    def forward(self, batch: Packed) -> Tensor:
        return self.outputs(batch).last_hidden_state.flatten(0, 1)[batch.layout.rectangle.unpad[batch.wanted]]

    def every_depth(self, batch: Packed) -> list[Tensor]:
        depths = self.outputs(batch, output_hidden_states=True).hidden_states
        return [states.flatten(0, 1)[batch.layout.rectangle.unpad] for states in depths]


class PooledClassifier(nn.Module):
    def __init__(self, shape: ClassifierShape, classes: int) -> None:
        super().__init__()
        self.shape, self.pooling = shape, "attention" if shape.method == "att-lstm" else shape.pooling
        attention = shape.compatibility, shape.distribution
        if shape.body:
            body = replace(shape.body, dropout=shape.dropout)
            self.encoder: Any = (
                LstmWords(body, *attention) if shape.method == "att-lstm" else BODIES[shape.method](body)
            )
            width, layers = shape.body.hidden, shape.body.layers
        else:
            self.encoder = ForeignEncoder(shape.foreign or {}, shape.dropout)
            width, layers = self.encoder.stock.config.hidden_size, self.encoder.stock.config.num_hidden_layers
        if shape.layer_mix:
            self.mixture = nn.Parameter(torch.zeros(layers + 1))
        if shape.pooling == "label":
            self.label_queries = nn.Linear(width, classes, bias=False)
        if shape.pooling in ATTENTIVE:
            self.attention = ATTENTIVE[shape.pooling](width, *attention)
        self.norm = nn.LayerNorm(width, shape.norm_eps) if shape.normalised or shape.method == "te" else nn.Identity()
        self.classifier = nn.Linear(width, classes)
        nn.init.normal_(self.classifier.weight, std=0.02)
        nn.init.zeros_(self.classifier.bias)

    def forward(self, batch: Packed) -> Tensor:
        on_words = isinstance(self.encoder, WordVectors)  # whose networks have their own places for dropout
        dropout = self.shape.dropout if self.training and not on_words else 0.0
        if self.pooling == "none":
            return self.classifier(keyed_dropout(self._states(batch), batch.noise_keys, dropout))
        pooled, noise_keys = self._pool(self._states(batch), batch), batch.noise_keys[batch.wanted, None]
        pooled = self.encoder.after_pooling(pooled, noise_keys) if on_words else pooled
        pooled = keyed_dropout(self.norm(pooled), noise_keys, dropout)
        return (pooled * self.classifier.weight).sum(dim=2) + self.classifier.bias

    def _states(self, batch: Packed) -> Tensor:
        if not self.shape.layer_mix:
            return self.encoder(batch.wanting_all())
        return torch.stack(self.encoder.every_depth(batch), dim=2) @ self.mixture.softmax(dim=0)

    def _pool(self, states: Tensor, batch: Packed) -> Tensor:
        """[sequences, 1, width], or with label-wise attention one vector for each class."""
        states, real = batch.layout.padded(states)
        match self.pooling:
            case "first":
                return states[:, :1]
            case "max":
                return states.amax(dim=1, keepdim=True)
            case "mean":
                return (real / real.sum(dim=1, keepdim=True))[:, None] @ states
            case "label":
                return self.label_queries(states).masked_fill(~real[..., None], -torch.inf).softmax(dim=1).mT @ states
            case _:
                attention = self.encoder.level.scorer if self.shape.method == "att-lstm" else self.attention
                pooled, batch.probe.pooling = attention.pool(states, real, batch.layout.padded(batch.segments)[0])
                return pooled[:, None]
