"""What pretraining minimises: a sum of loss terms, of which the first is the objective that predicts tokens.

This module has the two base classes and the default losses. The tables in `settings.py` name every built-in one.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.distributed import Hardware
from ..core.errors import UserError
from ..core.stage import Context
from ..modeling.config import EncoderConfig
from ..modeling.heads import PretrainingModel
from ..modeling.ops import spare_rows
from ..modeling.packing import Integers, PackedBatch, starts_of, to_device
from ..modeling.stock import TRAINING_ONLY, stock_parameters
from .data.emoji import CLASSES
from .data.loader import IGNORE_INDEX, TokenBatch
from .data.masking import Vocabulary, choose_targets, corrupt
from .data.mixture import piece_frequencies
from .planning import softmax_columns
from .sampled_softmax import NegativeSampler, sampled_logits
from .settings import PretrainSettings


@dataclass(frozen=True)
class MicroBatch:
    """A collated batch on the device. The data loader's thread builds it one step ahead."""

    packed: PackedBatch
    # These two index the encoder's output.
    prediction_rows: Tensor
    first_rows: Tensor
    targets: dict[str, dict[str, Tensor]]  # by the name of each loss term
    counts: Tensor  # the number of tokens, followed by each term's number of targets


class LossTerm(nn.Module, ABC):
    """One term of the loss, which is logged as `NAME_loss`. Its own parameters are trained and checkpointed.

    A term is summed over its targets, and then divided by their number in the whole step on all ranks. That makes it
    independent of the number of ranks and of gradient accumulation.
    """

    name: ClassVar[str]  # a plug-in's default is that of its class, in lower case
    weight: float = 1.0

    def __init__(self, settings: PretrainSettings, config: EncoderConfig, context: Context) -> None:
        super().__init__()

    @classmethod
    def prepare(cls, settings: PretrainSettings, context: Context, hardware: Hardware, offset: float) -> None:
        """Compute whatever the term keeps in the work folder. Every rank calls this once, before any training.

        The tasks of a job array share that folder, and `offset` is the share of the work after which each should start.
        """

    @classmethod
    def collate(cls, batch: TokenBatch, vocabulary: Vocabulary, settings: PretrainSettings) -> TokenBatch:
        """Return the batch as the model should see it. Anything random must derive from `batch.random_keys`."""
        return batch

    @abstractmethod
    def targets(self, batch: TokenBatch) -> tuple[int, Mapping[str, NDArray]]:
        """Return the number of targets in a collated batch, and the arrays that `loss` needs on the device."""

    def output_rows(self, batch: TokenBatch) -> Integers:
        """Return the tokens whose final states `loss` reads. The last layer computes only these and the first ones."""
        return np.zeros(0, np.int64)

    def observe(self, model: PretrainingModel) -> AbstractContextManager:
        """Return a context that encloses the forward pass, for a term that needs more than the final states."""
        return nullcontext()

    @abstractmethod
    def loss(self, model: PretrainingModel, states: Tensor, batch: MicroBatch) -> dict[str, Tensor]:
        """Return `loss` and any other metric, each summed over the targets in `batch.targets[self.name]`.

        It must use all its parameters even if there is no target, because ZeRO hangs if ranks use different ones.
        """


class Objective(LossTerm):
    """The term that predicts tokens. Its `collate` decides which, by setting `prediction_rows` and `labels`."""

    name = "masked"  # the log has `masked_loss` whatever the objective is

    def __init__(self, settings: PretrainSettings, config: EncoderConfig, context: Context) -> None:
        super().__init__(settings, config, context)
        self.sampler = None
        if (columns := softmax_columns(settings, config)) < config.vocab_size:
            self.sampler = NegativeSampler(piece_frequencies(settings), columns, settings.seed)

    def output_rows(self, batch: TokenBatch) -> Integers:
        return batch.prediction_rows

    def encode(self, model: PretrainingModel, batch: MicroBatch) -> Tensor:
        """Run the encoder, and return the final states that every term reads."""
        return model.encoder(batch.packed)

    def predicting_states(self, states: Tensor, batch: MicroBatch) -> Tensor:
        """Return the input of the prediction head, with one row for each label."""
        return states.index_select(0, batch.prediction_rows)

    def targets(self, batch: TokenBatch) -> tuple[int, Mapping[str, NDArray]]:
        sample = self.sampler.draw(batch.labels, batch.step_key) if self.sampler else {}
        return len(batch.labels), {"labels": batch.labels, **sample, **batch.extras}

    def loss(self, model: PretrainingModel, states: Tensor, batch: MicroBatch) -> dict[str, Tensor]:
        targets, sampled = batch.targets[self.name], self.sampler is not None and self.training
        labels = targets["columns" if sampled else "labels"]
        spare = spare_rows(len(labels), states.device)
        predicting = self.predicting_states(states, batch)
        if spare:
            predicting, labels = F.pad(predicting, (0, 0, 0, spare)), F.pad(labels, (0, spare), value=IGNORE_INDEX)
        logits = sampled_logits(model, predicting, targets) if sampled else model.word_logits(predicting)
        return {"loss": self.cross_entropy(logits, labels)}

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        # The logits are the largest tensor of a forward pass, so they keep their dtype. The kernel sums in fp32.
        with torch.autocast(logits.device.type, enabled=False):
            return F.cross_entropy(logits, labels, reduction="none", ignore_index=IGNORE_INDEX).sum(dtype=torch.float32)


class MaskedLM(Objective):
    """BERT's masked language modelling, as `DataCollatorForLanguageModeling` sets it up."""

    @classmethod
    def collate(cls, batch: TokenBatch, vocabulary: Vocabulary, settings: PretrainSettings) -> TokenBatch:
        rows = choose_targets(batch.ids, batch.lengths, batch.random_keys, vocabulary, settings.masking)
        ids = batch.ids.copy()
        ids[rows] = corrupt(ids[rows], batch.random_keys[rows], vocabulary)
        return replace(batch, ids=ids, prediction_rows=rows, labels=batch.ids[rows])


class SentencePairLoss(LossTerm):
    """Next-sentence or sentence-order prediction. The data loader draws the pairs and labels them."""

    name = "pair"

    def targets(self, batch: TokenBatch) -> tuple[int, Mapping[str, NDArray]]:
        return int((batch.pair_labels != IGNORE_INDEX).sum()), {"labels": batch.pair_labels}

    def loss(self, model: PretrainingModel, states: Tensor, batch: MicroBatch) -> dict[str, Tensor]:
        logits = model.pair_logits(states.index_select(0, batch.first_rows)).float()
        labels = batch.targets[self.name]["labels"]
        return {
            "loss": F.cross_entropy(logits, labels, reduction="sum", ignore_index=IGNORE_INDEX),
            "accuracy": (logits.argmax(dim=1) == labels).sum(),
        }


class EmojiLoss(LossTerm):
    """Predicts a tweet's emoji and emoticons from its mean state. The data loader draws the tweets and hides them."""

    name = "emoji"

    def __init__(self, settings: PretrainSettings, config: EncoderConfig, context: Context) -> None:
        super().__init__(settings, config, context)
        self.weight, self.head = settings.emoji_weight, nn.Linear(config.hidden, CLASSES)

    def output_rows(self, batch: TokenBatch) -> Integers:
        return np.flatnonzero(np.repeat(batch.emoji.any(axis=1), batch.lengths))

    def targets(self, batch: TokenBatch) -> tuple[int, Mapping[str, NDArray]]:
        counts = batch.emoji.sum(axis=1, keepdims=True)
        return int(np.count_nonzero(counts)), {"shares": (batch.emoji / np.maximum(counts, 1)).astype(np.float32)}

    def loss(self, model: PretrainingModel, states: Tensor, batch: MicroBatch) -> dict[str, Tensor]:
        buckets = batch.packed.output_layout.buckets
        padded = zip(buckets.split(states), buckets.masks, strict=True)
        means = torch.cat(
            [(each * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True) for each, mask in padded]
        )
        # A sequence with nothing hidden has a row of zeros, and so no loss.
        return {"loss": F.cross_entropy(self.head(means).float(), batch.targets[self.name]["shares"], reduction="sum")}


class ModelWithLoss(nn.Module):
    """The model and its loss terms, as the one module that DeepSpeed trains."""

    def __init__(
        self, model: PretrainingModel, settings: PretrainSettings, context: Context, hardware: Hardware
    ) -> None:
        super().__init__()
        self.model, self.hardware = model, hardware
        self.terms: Sequence[LossTerm] = [term(settings, model.config, context) for term in settings.loss_terms()]
        self.heads = nn.ModuleDict({term.name: term for term in self.terms})  # which registers their parameters
        if twins := [term.name for term in self.terms if self.heads[term.name] is not term]:
            raise UserError(f"losses: two loss terms are called '{twins[0]}'. Give one class another `name`.")

    @property
    def objective(self) -> Objective:
        assert isinstance(self.terms[0], Objective)
        return self.terms[0]

    def stored_parameters(self) -> dict[str, Tensor]:
        """Return every parameter under the name that it has in a checkpoint."""
        heads = {TRAINING_ONLY + name: parameter for name, parameter in self.heads.named_parameters()}
        return stock_parameters(self.model, self.model.config) | heads

    def to_device(self, batch: TokenBatch) -> MicroBatch:
        device, firsts = self.hardware.device, starts_of(batch.lengths)
        rows = np.unique(np.concatenate([firsts, *(term.output_rows(batch) for term in self.terms)]))
        by_token = {"segments": batch.segments, "dropout_keys": batch.dropout_keys, "positions": batch.positions}
        counts, targets = [batch.tokens], {}
        for term in self.terms:
            count, arrays = term.targets(batch)
            counts.append(count)
            targets[term.name] = {name: to_device(array, device) for name, array in arrays.items()}
        return MicroBatch(
            packed=PackedBatch.build(batch.ids, batch.lengths, device, output_rows=rows, **by_token),
            prediction_rows=to_device(np.searchsorted(rows, batch.prediction_rows), device),
            first_rows=to_device(np.searchsorted(rows, firsts), device),
            targets=targets,
            counts=to_device(np.array(counts), device),
        )

    def forward(self, batch: MicroBatch | PackedBatch, counts: Tensor | None = None) -> dict[str, Tensor]:
        """Return this micro-batch's share of each metric of a step whose `counts` are given.

        For a bare `PackedBatch` it returns every token's state. Every use of the weights has to go through this
        method, because ZeRO gathers them around it.
        """
        with self.hardware.autocast(), ExitStack() as observers:
            if isinstance(batch, PackedBatch):
                return {"states": self.model.encoder(batch.with_all_outputs())}
            assert counts is not None
            for term in self.terms:
                observers.enter_context(term.observe(self.model))
            states, metrics = self.objective.encode(self.model, batch), {}
            for term, count in zip(self.terms, counts[1:].clamp(min=1), strict=True):
                sums = term.loss(self.model, states, batch)
                metrics |= {f"{term.name}_{name}": total / count for name, total in sums.items()}
            first, *others = (term.weight * metrics[f"{term.name}_loss"] for term in self.terms)
            return {"loss": sum(others, first), **metrics}
