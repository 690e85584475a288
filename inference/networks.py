"""Building and loading neural classifiers and taggers, and running any of them on token ids."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from itertools import chain
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    PreTrainedConfig,
    PreTrainedModel,
)

from ..core.errors import UserError
from ..core.stateless_random import randint
from ..modeling.classifiers import ClassifierConfig
from ..modeling.config import EncoderConfig
from ..modeling.foreign import ForeignClassifier, ForeignModel, ForeignTagger
from ..modeling.heads import ClassificationModel, TaggingModel
from ..modeling.packing import Inspector, Integers, PackedBatch, offsets_within
from ..modeling.portable import TuitbertConfig, TuitbertForMaskedLM, TuitbertForSequenceClassification
from ..modeling.stock import native_config, stock_name, stock_pooling
from ..tokenizer.encoding import Tokens
from .folders import backbone_config, encoder_weights, load_pretrained, native_weights

# The tokens in one batch for inference. On a CPU they are few enough for a layer's activations to stay in the cache.
BATCH_TOKENS = {"cpu": 1536, "cuda": 32_768}
MIN_BATCH_TOKENS = 128

P = ParamSpec("P")
T = TypeVar("T")


def label_maps(labels: list[str]) -> dict[str, Any]:
    """Return `id2label` and `label2id` for a configuration."""
    return {"id2label": dict(enumerate(labels)), "label2id": {label: index for index, label in enumerate(labels)}}


def without_attention_dropout(config: PreTrainedConfig) -> PreTrainedConfig:
    """Turn attention dropout off. It cannot be keyed by example, so results would depend on the number of processes."""
    for key in ("attention_probs_dropout_prob", "attention_dropout"):
        if hasattr(config, key):
            setattr(config, key, 0.0)
    return config


def classifier_from_encoder(folder: str | Path, labels: list[str], **options: Any) -> TuitbertForSequenceClassification:
    """Put a new pooling head on the encoder of any model. `options` are fields of `ClassifierConfig`."""
    stored = backbone_config(folder)
    earlier = (stored.classifier if isinstance(stored, TuitbertConfig) else None) or {}
    if earlier.get("method", "encoder") != "encoder":
        raise UserError(f"{folder} is a classifier on word vectors, and has no encoder.")
    if body := native_config(stored):
        foreign, weights = None, encoder_weights(folder, body)
    elif earlier:
        foreign, saved = earlier["foreign"], native_weights(Path(folder)).items()
        weights = {name.removeprefix("encoder."): tensor for name, tensor in saved if name.startswith("encoder.")}
    else:
        foreign = without_attention_dropout(stored).to_diff_dict()
        saved = load_pretrained(AutoModel, folder, fresh_head=True, config=stored).state_dict().items()
        weights = {f"stock.{name}": tensor for name, tensor in saved if not name.startswith("pooler.")}
    config = ClassifierConfig("encoder", body, foreign, **options)
    model = TuitbertForSequenceClassification(TuitbertConfig.of(config, **label_maps(labels)))
    model.model.encoder.load_state_dict(weights)
    return model


def load_classifier_model(
    folder: str | Path, config: PreTrainedConfig, fresh_head: bool = False, per_token: bool = False
) -> PreTrainedModel:
    """Load a sequence classifier, or with `per_token` a token classifier."""
    if isinstance(config, TuitbertConfig):
        # Another architecture may have buffers that are not stored, so it cannot be built on the meta device.
        with torch.device("cpu" if (config.classifier or {}).get("foreign") else "meta"):
            ours = TuitbertForSequenceClassification(config)
        ours.model.load_state_dict(native_weights(Path(folder)), assign=True)
        return ours
    auto = AutoModelForTokenClassification if per_token else AutoModelForSequenceClassification
    return load_pretrained(auto, folder, fresh_head, config=config)


def max_input_length(model: PreTrainedModel) -> int:
    """Return the most tokens that the model has positions for."""
    if isinstance(model, TuitbertForSequenceClassification):
        body = model.model.config.body
        return body.positions if body else max_input_length(model.model.encoder.stock)
    if isinstance(model, TuitbertForMaskedLM):
        return model.model.config.positions
    # RoBERTa and its relatives number their positions from just after the padding id.
    padding_id = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    return getattr(model.config, "max_position_embeddings", 512) - (0 if padding_id is None else padding_id + 1)


def pack(sequences: Sequence[Tokens], device: torch.device, keys: Integers | None = None) -> PackedBatch:
    """Collate sequences into a packed batch. `keys` has one number for each, which decides its dropout masks."""
    ids, segments = (np.fromiter(chain.from_iterable(column), np.int64) for column in zip(*sequences, strict=True))
    lengths = np.array([len(sequence.ids) for sequence in sequences])
    dropout_keys = None if keys is None else randint(2**31, np.repeat(keys, lengths), offsets_within(lengths))
    return PackedBatch.build(ids, lengths, device, segments=segments, dropout_keys=dropout_keys)


def batches_by_length(sequences: Sequence[Tokens], device: torch.device) -> Iterator[Integers]:
    """Yield the indices of each batch, with the sequences sorted by length and a bounded number of tokens."""
    lengths = np.array([len(sequence.ids) for sequence in sequences], np.int64)
    order = np.argsort(-lengths, kind="stable")
    numbers = np.cumsum(lengths[order]) // BATCH_TOKENS.get(device.type, BATCH_TOKENS["cpu"])
    yield from filter(len, np.split(order, np.flatnonzero(np.diff(numbers)) + 1))


def with_smaller_batches_if_needed(score: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function that uses `batches_by_length`. If the GPU fills, it starts again with half the tokens."""

    @wraps(score)
    def repeated(*arguments: P.args, **options: P.kwargs) -> T:
        while BATCH_TOKENS["cuda"] > MIN_BATCH_TOKENS:
            with suppress(torch.OutOfMemoryError):
                return score(*arguments, **options)
            BATCH_TOKENS["cuda"] //= 2
        return score(*arguments, **options)

    return repeated


class Network(nn.Module):
    """Runs a `transformers` classifier on packed batches, with our encoder wherever that computes the same.

    It shares the model's parameters, so training it trains the model that is saved. `encoder_config` is None for an
    architecture that runs through its own code, which an `Inspector` cannot reach.
    """

    def __init__(self, pretrained: PreTrainedModel, dropout: float = 0.0) -> None:
        super().__init__()
        self.classes = len(pretrained.config.id2label or {})
        self.encoder_config: EncoderConfig | None = native_config(pretrained.config)
        self.per_token = type(pretrained).__name__.endswith("ForTokenClassification")
        if isinstance(pretrained, TuitbertForSequenceClassification):
            self.model, self.encoder_config = pretrained.model, pretrained.model.config.body
            self.per_token = pretrained.model.pooling == "none"
        elif self.encoder_config:
            body = replace(self.encoder_config, dropout=dropout)
            with torch.device("meta"):
                self.model = (
                    TaggingModel(body, self.classes)
                    if self.per_token
                    else ClassificationModel(body, self.classes, stock_pooling(pretrained.config))
                )
            theirs = pretrained.state_dict(keep_vars=True)
            shared = {name: theirs[stock_name(name, self.encoder_config)] for name in self.model.state_dict()}
            self.model.load_state_dict(shared, assign=True)
        else:
            self.model = (ForeignTagger if self.per_token else ForeignClassifier)(pretrained, dropout)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def encoder(self) -> nn.Module:
        """The backbone, without the classification head."""
        return self.model.stock.base_model if isinstance(self.model, ForeignModel) else self.model.encoder

    def forward(
        self, sequences: Sequence[Tokens], keys: Integers | None = None, inspector: Inspector | None = None
    ) -> Tensor:
        return self.model(replace(pack(sequences, self.device, keys), inspector=inspector or Inspector()))

    @with_smaller_batches_if_needed
    @torch.no_grad()
    def logits(self, sequences: Sequence[Tokens], inspector: Inspector | None = None) -> Tensor:
        """Return each sequence's logits, on the CPU and in the order given."""
        self.eval()
        logits = torch.empty(len(sequences), self.classes, device=self.device)
        for rows in batches_by_length(sequences, self.device):
            logits[rows] = self([sequences[row] for row in rows], inspector=inspector).float()
        return logits.cpu()

    @with_smaller_batches_if_needed
    @torch.no_grad()
    def token_logits(self, sequences: Sequence[Tokens]) -> list[np.ndarray]:
        """Return a tagger's logits as one array of [tokens, classes] for each sequence."""
        self.eval()
        logits = {}
        for rows in batches_by_length(sequences, self.device):
            flat = self([sequences[row] for row in rows]).float().cpu()
            logits |= zip(rows.tolist(), flat.split([len(sequences[row].ids) for row in rows]), strict=True)
        return [logits[row].numpy() for row in range(len(sequences))]
