"""Our models as `transformers` classes. A model that is not a stock BERT or ALBERT carries this code with it."""

from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import (
    BaseModelOutput,
    MaskedLMOutput,
    SequenceClassifierOutput,
    TokenClassifierOutput,
)

from .classifiers import ClassifierShape, PooledClassifier
from .heads import PretrainingModel
from .packing import Packed
from .shape import Shape


class TuitbertConfig(PretrainedConfig):
    model_type = "tuitbert"

    def __init__(self, encoder: dict | None = None, classifier: dict | None = None, **others: Any) -> None:
        self.encoder, self.classifier = encoder, classifier
        super().__init__(**others)

    @classmethod
    def of(cls, shape: Shape | ClassifierShape, **others: Any) -> "TuitbertConfig":
        if isinstance(shape, Shape):
            config = cls(encoder=asdict(shape), **others)
            classes = {"AutoModelForMaskedLM": TuitbertForMaskedLM, "AutoModel": TuitbertModel}
        elif shape.pooling == "none":
            config = cls(classifier=asdict(shape), **others)
            classes = {"AutoModelForTokenClassification": TuitbertForTokenClassification}
        else:
            config = cls(classifier=asdict(shape), **others)
            classes = {"AutoModelForSequenceClassification": TuitbertForSequenceClassification}
        config.architectures = [next(iter(classes.values())).__name__]
        config.auto_map = {auto: f"portable.{each.__name__}" for auto, each in {"AutoConfig": cls, **classes}.items()}
        return config


class Portable(PreTrainedModel):
    config_class = TuitbertConfig
    base_model_prefix = "model"
    _no_split_modules: ClassVar = []

    def _init_weights(self, module: torch.nn.Module) -> None:
        """The modules set their own starting weights."""


class TuitbertModel(Portable):
    def __init__(self, config: TuitbertConfig) -> None:
        super().__init__(config)
        self.model = PretrainingModel(Shape.from_dict(config.encoder or {}))
        self.post_init()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None, **_: Any
    ) -> Any:
        batch, real = packed(input_ids, attention_mask, token_type_ids)
        flat = self.model.encoder(batch.wanting_all())
        return BaseModelOutput(flat.new_zeros(*real.shape, flat.shape[1]).index_put((real,), flat))


class TuitbertForMaskedLM(TuitbertModel):
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        **_: Any,
    ) -> Any:
        states, words = super().forward(input_ids, attention_mask, token_type_ids)[0], self.model.word_logits
        if self.model.shape.reading == "two-way":  # a word's two neighbours foretell it
            before, after = torch.zeros_like(input_ids), torch.ones_like(input_ids)
            logits: Any = (words(states.roll(1, dims=1), before) + words(states.roll(-1, dims=1), after)) / 2
        else:
            logits = words(states)
        loss: Any = None if labels is None else F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return MaskedLMOutput(loss, logits)


class TuitbertForSequenceClassification(Portable):
    def __init__(self, config: TuitbertConfig) -> None:
        super().__init__(config)
        self.model = PooledClassifier(ClassifierShape.from_dict(config.classifier or {}), len(config.id2label or {}))
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        **_: Any,
    ) -> Any:
        logits = self.model(packed(input_ids, attention_mask, token_type_ids)[0])
        loss: Any = None if labels is None else self.loss_function(labels, logits, self.config)
        return SequenceClassifierOutput(loss, logits)


class TuitbertForTokenClassification(TuitbertForSequenceClassification):
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        **_: Any,
    ) -> Any:
        batch, real = packed(input_ids, attention_mask, token_type_ids)
        flat = self.model(batch)
        logits: Any = flat.new_zeros(*real.shape, flat.shape[1]).index_put((real,), flat)
        loss: Any = None if labels is None else F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return TokenClassifierOutput(loss, logits)


def packed(ids: Tensor, mask: Tensor | None, segments: Tensor | None) -> tuple[Packed, Tensor]:
    """A padded batch without its padding, and which of its cells were real."""
    real = torch.ones_like(ids, dtype=torch.bool) if mask is None else mask.bool()

    def on_host(tensor: Tensor) -> np.ndarray:
        return tensor.long().cpu().numpy()

    flat_segments = None if segments is None else on_host(segments[real])
    return Packed.build(on_host(ids[real]), on_host(real.sum(dim=1)), ids.device, segments=flat_segments), real
