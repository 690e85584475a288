"""Our models as `transformers` classes. A model that no stock class computes is saved with this code."""

from dataclasses import asdict
from typing import Any, ClassVar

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
from .packing import Integers, PackedBatch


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


class PaddedBatchModel(TuitbertPreTrainedModel):
    """A model that takes a tokenizer's padded batch."""

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        **_: Any,
    ) -> Any:
        mask = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        ids, lengths = _on_host(input_ids[mask]), _on_host(mask.sum(dim=1))
        segments = None if token_type_ids is None else _on_host(token_type_ids[mask])
        return self.packed_forward(PackedBatch.build(ids, lengths, input_ids.device, segments=segments), mask, labels)

    def packed_forward(self, batch: PackedBatch, mask: Tensor, labels: Tensor | None) -> Any:
        """Return the model's output for a batch whose padding has been removed. `mask` tells where it was."""
        raise NotImplementedError


class TuitbertModel(PaddedBatchModel):
    def __init__(self, config: TuitbertConfig) -> None:
        super().__init__(config)
        self.model = PretrainingModel(EncoderConfig.from_dict(config.encoder or {}))
        self.post_init()

    def packed_forward(self, batch: PackedBatch, mask: Tensor, labels: Tensor | None) -> Any:
        return BaseModelOutput(_pad_outputs(self.model.encoder(batch.with_all_outputs()), mask))


class TuitbertForMaskedLM(TuitbertModel):
    def packed_forward(self, batch: PackedBatch, mask: Tensor, labels: Tensor | None) -> Any:
        states = super().packed_forward(batch, mask, labels).last_hidden_state
        if self.model.config.bilm_directions:
            before, after = map(self.model.word_logits, neighbour_states(states))
            logits: Any = (before + after) / 2
        else:
            logits = self.model.word_logits(states)
        return MaskedLMOutput(_token_loss(logits, labels), logits)


class TuitbertForSequenceClassification(PaddedBatchModel):
    def __init__(self, config: TuitbertConfig) -> None:
        super().__init__(config)
        self.model = PooledClassifier(ClassifierConfig.from_dict(config.classifier or {}), len(config.id2label or {}))
        self.post_init()

    def packed_forward(self, batch: PackedBatch, mask: Tensor, labels: Tensor | None) -> Any:
        logits = self.model(batch)
        loss: Any = None if labels is None else self.loss_function(labels, logits, self.config)
        return SequenceClassifierOutput(loss, logits)


class TuitbertForTokenClassification(TuitbertForSequenceClassification):
    def packed_forward(self, batch: PackedBatch, mask: Tensor, labels: Tensor | None) -> Any:
        logits = _pad_outputs(self.model(batch), mask)
        return TokenClassifierOutput(_token_loss(logits, labels), logits)


def _on_host(tensor: Tensor) -> Integers:
    return tensor.long().cpu().numpy()


def _pad_outputs(flat: Tensor, mask: Tensor) -> Any:
    return flat.new_zeros(*mask.shape, flat.shape[1]).index_put((mask,), flat)


def _token_loss(logits: Tensor, labels: Tensor | None) -> Any:
    return None if labels is None else F.cross_entropy(logits.flatten(0, 1), labels.flatten())
