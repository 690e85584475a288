"""Our models as `transformers` classes. A model that no stock class computes is saved with this code."""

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

from .bilm import neighbour_states
from .classifiers import ClassifierConfig, PooledClassifier
from .config import EncoderConfig
from .heads import PretrainingModel
from .packing import PackedBatch


class TuitbertConfig(PretrainedConfig):
    """Holds the fields of an `EncoderConfig` or of a `ClassifierConfig`."""

    model_type = "tuitbert"

    def __init__(self, encoder: dict | None = None, classifier: dict | None = None, **others: Any) -> None:
        self.encoder, self.classifier = encoder, classifier
        super().__init__(**others)

    @classmethod
    def of(cls, ours: EncoderConfig | ClassifierConfig, **others: Any) -> "TuitbertConfig":
        """Wrap one of our configurations, and name the classes that the `Auto*` classes should load."""
        if isinstance(ours, EncoderConfig):
            config = cls(encoder=asdict(ours), **others)
            classes = {"AutoModelForMaskedLM": TuitbertForMaskedLM, "AutoModel": TuitbertModel}
        elif ours.pooling == "none":
            config = cls(classifier=asdict(ours), **others)
            classes = {"AutoModelForTokenClassification": TuitbertForTokenClassification}
        else:
            config = cls(classifier=asdict(ours), **others)
            classes = {"AutoModelForSequenceClassification": TuitbertForSequenceClassification}
        config.architectures = [next(iter(classes.values())).__name__]
        config.auto_map = {auto: f"portable.{each.__name__}" for auto, each in {"AutoConfig": cls, **classes}.items()}
        return config


class TuitbertPreTrainedModel(PreTrainedModel):
    config_class = TuitbertConfig
    base_model_prefix = "model"
    _no_split_modules: ClassVar = []

    def _init_weights(self, module: torch.nn.Module) -> None:
        """Do nothing, because our modules initialise themselves."""


class TuitbertModel(TuitbertPreTrainedModel):
    def __init__(self, config: TuitbertConfig) -> None:
        super().__init__(config)
        self.model = PretrainingModel(EncoderConfig.from_dict(config.encoder or {}))
        self.post_init()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None, **_: Any
    ) -> Any:
        batch, mask = _unpad_inputs(input_ids, attention_mask, token_type_ids)
        return BaseModelOutput(_pad_outputs(self.model.encoder(batch.with_all_outputs()), mask))


class TuitbertForMaskedLM(TuitbertModel):
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        **_: Any,
    ) -> Any:
        states = super().forward(input_ids, attention_mask, token_type_ids)[0]
        if self.model.config.bilm_directions:
            before, after = map(self.model.word_logits, neighbour_states(states))
            logits: Any = (before + after) / 2
        else:
            logits = self.model.word_logits(states)
        loss: Any = None if labels is None else F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return MaskedLMOutput(loss, logits)


class TuitbertForSequenceClassification(TuitbertPreTrainedModel):
    def __init__(self, config: TuitbertConfig) -> None:
        super().__init__(config)
        self.model = PooledClassifier(ClassifierConfig.from_dict(config.classifier or {}), len(config.id2label or {}))
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        **_: Any,
    ) -> Any:
        logits = self.model(_unpad_inputs(input_ids, attention_mask, token_type_ids)[0])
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
        batch, mask = _unpad_inputs(input_ids, attention_mask, token_type_ids)
        logits = _pad_outputs(self.model(batch), mask)
        loss: Any = None if labels is None else F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return TokenClassifierOutput(loss, logits)


def _unpad_inputs(ids: Tensor, attention_mask: Tensor | None, segments: Tensor | None) -> tuple[PackedBatch, Tensor]:
    """Return a padded batch as a packed one, and its attention mask as booleans."""
    mask = torch.ones_like(ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()

    def on_host(tensor: Tensor) -> np.ndarray:
        return tensor.long().cpu().numpy()

    flat_segments = None if segments is None else on_host(segments[mask])
    return PackedBatch.build(on_host(ids[mask]), on_host(mask.sum(dim=1)), ids.device, segments=flat_segments), mask


def _pad_outputs(flat: Tensor, mask: Tensor) -> Any:
    return flat.new_zeros(*mask.shape, flat.shape[1]).index_put((mask,), flat)
