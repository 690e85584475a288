"""Any folder's encoder, under a fresh pooling head."""

from pathlib import Path
from typing import Any

from transformers import AutoModel, PreTrainedConfig

from ..core.errors import UserError
from ..modeling.classifiers import ClassifierShape
from ..modeling.portable import TuitbertConfig, TuitbertForSequenceClassification
from ..modeling.stock import shape_of
from .folders import encoder_config, encoder_weights, load_pretrained, own_weights


def label_names(labels: list[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {label: index for index, label in enumerate(labels)}}


def without_attention_dropout(config: PreTrainedConfig) -> PreTrainedConfig:
    """It cannot be keyed by example, so it would tie the result to the number of processes."""
    for key in ("attention_probs_dropout_prob", "attention_dropout"):
        if hasattr(config, key):
            setattr(config, key, 0.0)
    return config


def classifier_on(folder: str | Path, labels: list[str], **options: Any) -> TuitbertForSequenceClassification:
    """`options` are those of `ClassifierShape`."""
    config = encoder_config(folder)
    earlier = (config.classifier if isinstance(config, TuitbertConfig) else None) or {}
    if earlier.get("method", "encoder") != "encoder":
        raise UserError(f"{folder} is a classifier on word vectors, and has no encoder.")
    if body := shape_of(config):
        foreign, weights = None, encoder_weights(folder, body)
    elif earlier:
        stored = own_weights(Path(folder)).items()
        foreign = earlier["foreign"]
        weights = {name.removeprefix("encoder."): tensor for name, tensor in stored if name.startswith("encoder.")}
    else:
        foreign = without_attention_dropout(config).to_diff_dict()
        stock = load_pretrained(AutoModel, folder, fresh_head=True, config=config).state_dict().items()
        weights = {f"stock.{name}": tensor for name, tensor in stock if not name.startswith("pooler.")}
    shape = ClassifierShape("encoder", body, foreign, **options)
    model = TuitbertForSequenceClassification(TuitbertConfig.of(shape, **label_names(labels)))
    model.model.encoder.load_state_dict(weights)
    return model
