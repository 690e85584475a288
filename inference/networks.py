"""Any neural classifier or tagger behind one call: tokens in, logits out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import (
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    PreTrainedConfig,
    PreTrainedModel,
)

from ..core.keyed import below
from ..modeling.foreign import ForeignClassifier, ForeignModel, ForeignTagger
from ..modeling.heads import ClassificationModel, TaggingModel
from ..modeling.packing import Integers, Packed, Probe, offsets_within
from ..modeling.portable import TuitbertConfig, TuitbertForSequenceClassification
from ..modeling.shape import Shape
from ..modeling.stock import shape_of, stock_name, stock_pooling
from ..tokenizer.encoding import Tokens
from .folders import load_pretrained, own_weights

# On a CPU, few enough for a layer's activations to stay in the cache.
TOKENS_AT_ONCE = {"cpu": 1536, "cuda": 32_768}


def load_classifier_model(
    folder: str | Path, config: PreTrainedConfig, fresh_head: bool = False, per_token: bool = False
) -> PreTrainedModel:
    if isinstance(config, TuitbertConfig):
        with torch.device("meta") if not (config.classifier or {}).get("foreign") else torch.device("cpu"):
            ours = TuitbertForSequenceClassification(config)
        ours.model.load_state_dict(own_weights(Path(folder)), assign=True)
        return ours
    auto = AutoModelForTokenClassification if per_token else AutoModelForSequenceClassification
    return load_pretrained(auto, folder, fresh_head, config=config)


def longest_input(model: PreTrainedModel) -> int:
    if isinstance(model, TuitbertForSequenceClassification):
        body = model.model.shape.body
        return body.positions if body else longest_input(model.model.encoder.stock)
    # RoBERTa and its kin number positions from just after the padding id.
    padding_id = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    return getattr(model.config, "max_position_embeddings", 512) - (0 if padding_id is None else padding_id + 1)


def pack(sequences: Sequence[Tokens], device: torch.device, keys: Integers | None = None) -> Packed:
    """`keys` has one number for each sequence, which decides its dropout."""
    ids, segments = (np.fromiter(chain.from_iterable(column), np.int64) for column in zip(*sequences, strict=True))
    lengths = np.array([len(sequence.ids) for sequence in sequences])
    noise_keys = None if keys is None else below(2**31, np.repeat(keys, lengths), offsets_within(lengths))
    return Packed.build(ids, lengths, device, segments=segments, noise_keys=noise_keys)


def batches_by_length(sequences: Sequence[Tokens], device: torch.device) -> Iterator[Integers]:
    lengths = np.array([len(sequence.ids) for sequence in sequences], np.int64)
    order = np.argsort(-lengths, kind="stable")
    numbers = np.cumsum(lengths[order]) // TOKENS_AT_ONCE.get(device.type, TOKENS_AT_ONCE["cpu"])
    yield from filter(len, np.split(order, np.flatnonzero(np.diff(numbers)) + 1))


class Network(nn.Module):
    """Has the very parameters of the `transformers` model, so training it trains the model that is saved.

    `shape` is None for an architecture that runs through its own code, which a `Probe` cannot reach.
    """

    def __init__(self, pretrained: PreTrainedModel, dropout: float = 0.0) -> None:
        super().__init__()
        self.classes = len(pretrained.config.id2label or {})
        self.shape: Shape | None = shape_of(pretrained.config)
        self.per_token = type(pretrained).__name__.endswith("ForTokenClassification")
        if isinstance(pretrained, TuitbertForSequenceClassification):
            self.model, self.shape = pretrained.model, pretrained.model.shape.body
            self.per_token = pretrained.model.pooling == "none"
        elif self.shape:
            body = replace(self.shape, dropout=dropout)
            with torch.device("meta"):
                self.model = (
                    TaggingModel(body, self.classes)
                    if self.per_token
                    else ClassificationModel(body, self.classes, stock_pooling(pretrained.config))
                )
            theirs = pretrained.state_dict(keep_vars=True)
            shared = {name: theirs[stock_name(name, self.shape)] for name in self.model.state_dict()}
            self.model.load_state_dict(shared, assign=True)
        else:
            self.model = (ForeignTagger if self.per_token else ForeignClassifier)(pretrained, dropout)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def encoder(self) -> nn.Module:
        """The part that was pretrained."""
        return self.model.stock.base_model if isinstance(self.model, ForeignModel) else self.model.encoder

    def forward(self, sequences: Sequence[Tokens], keys: Integers | None = None, probe: Probe | None = None) -> Tensor:
        return self.model(replace(pack(sequences, self.device, keys), probe=probe or Probe()))

    @torch.no_grad()
    def logits(self, sequences: Sequence[Tokens], probe: Probe | None = None) -> Tensor:
        """On the CPU and in the order given."""
        self.eval()
        logits = torch.empty(len(sequences), self.classes, device=self.device)
        for rows in batches_by_length(sequences, self.device):
            logits[rows] = self([sequences[row] for row in rows], probe=probe).float()
        return logits.cpu()

    @torch.no_grad()
    def token_logits(self, ids: Sequence[list[int]]) -> list[np.ndarray]:
        """Of a tagger: [tokens, classes] for each sequence."""
        self.eval()
        sequences, logits = [Tokens(each, [0] * len(each)) for each in ids], {}
        for rows in batches_by_length(sequences, self.device):
            flat = self([sequences[row] for row in rows]).float().cpu()
            logits |= zip(rows.tolist(), flat.split([len(ids[row]) for row in rows]), strict=True)
        return [logits[row].numpy() for row in range(len(ids))]
