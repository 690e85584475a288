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
from .shallow import AveragedWords, LstmWords, TransformerWords
from .shape import Shape

Pooling = Literal["first", "mean", "max", "label", "none"]  # with none, every token has logits


@dataclass(frozen=True)
class ClassifierShape:
    method: Literal["encoder", "te", "dan", "att-lstm"]
    body: Shape | None  # None for another architecture's encoder, which `foreign` then configures
    foreign: dict[str, Any] | None = None
    pooling: Pooling = "mean"
    layer_mix: bool = False
    dropout: float = 0.0
    normalised: bool = False  # a layer norm follows the pooling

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
        self.shape, self.pooling = shape, shape.pooling
        if shape.body:
            bodies = {"encoder": Encoder, "te": TransformerWords, "dan": AveragedWords, "att-lstm": LstmWords}
            self.encoder: Any = bodies[shape.method](replace(shape.body, dropout=shape.dropout))
            width, layers = shape.body.hidden, shape.body.layers
        else:
            self.encoder = ForeignEncoder(shape.foreign or {}, shape.dropout)
            width, layers = self.encoder.stock.config.hidden_size, self.encoder.stock.config.num_hidden_layers
        if shape.layer_mix:
            self.mixture = nn.Parameter(torch.zeros(layers + 1))
        if shape.pooling == "label":
            self.label_queries = nn.Linear(width, classes, bias=False)
        self.norm = nn.LayerNorm(width) if shape.normalised or shape.method == "te" else nn.Identity()
        self.classifier = nn.Linear(width, classes)
        nn.init.normal_(self.classifier.weight, std=0.02)
        nn.init.zeros_(self.classifier.bias)

    def forward(self, batch: Packed) -> Tensor:
        if self.shape.method in ("dan", "att-lstm"):  # these pool in their own way
            return self.classifier(self.encoder(batch))
        # The shallow Transformer drops channels of its input instead.
        dropout = self.shape.dropout if self.training and self.shape.method == "encoder" else 0.0
        if self.pooling == "none":
            return self.classifier(keyed_dropout(self._states(batch), batch.noise_keys, dropout))
        pooled = self._pool(*batch.layout.padded(self._states(batch)))
        pooled = keyed_dropout(self.norm(pooled), batch.noise_keys[batch.wanted, None], dropout)
        return (pooled * self.classifier.weight).sum(dim=2) + self.classifier.bias

    def _states(self, batch: Packed) -> Tensor:
        if not self.shape.layer_mix:
            return self.encoder(batch.wanting_all())
        return torch.stack(self.encoder.every_depth(batch), dim=2) @ self.mixture.softmax(dim=0)

    def _pool(self, states: Tensor, real: Tensor) -> Tensor:
        """[sequences, 1, width], or with label-wise attention one vector for each class."""
        match self.pooling:
            case "first":
                return states[:, :1]
            case "max":
                return states.amax(dim=1, keepdim=True)
            case "mean":
                return (real / real.sum(dim=1, keepdim=True))[:, None] @ states
            case _:
                return self.label_queries(states).masked_fill(~real[..., None], -torch.inf).softmax(dim=1).mT @ states
