"""The fine-tuning objectives of sequence and token classification: tokenized examples, losses and a dev score."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ....core.errors import UserError
from ....corpus.lexicon import Lexicon
from ....inference.networks import Network
from ....modeling.packing import Inspector, Integers
from ....tasks.tagging import IGNORE_INDEX, Tagging
from ....tasks.words import split_into_windows, word_logits
from ....tokenizer.encoding import TextEncoder, Tokens
from ....tokenizer.words import align_words
from ...loop import FinetuneObjective
from ..examples import Examples
from ..selection import fit_thresholds, selection_score
from ..settings import AttentionSettings, NetworkSettings


@dataclass
class SupervisedObjective(FinetuneObjective):
    settings: NetworkSettings
    train: Examples
    dev: Examples | None
    encoder: TextEncoder
    max_length: int

    texts_cut = 0
    min_steps = 300  # with far fewer, a small encoder often predicts one class for everything

    def __post_init__(self) -> None:
        self.task = self.train.task
        self.initial = self.task.initial_adjustment(self.train.targets)
        self.sequences, self.weights = self.prepare_examples()
        self.lengths = np.array([len(sequence.ids) for sequence in self.sequences])

    @abstractmethod
    def prepare_examples(self) -> tuple[list[Tokens], np.ndarray]:
        """Make the targets, and return the training sequences with their sample weights."""

    @abstractmethod
    def logits(self, network: Network, examples: Examples) -> Any: ...

    def dev_score(self, network: nn.Module) -> float | None:
        assert isinstance(network, Network)
        if self.dev is None:
            return None
        logits = self.logits(network, self.dev)
        return selection_score(fit_thresholds(logits, self.dev)(logits), self.dev, self.settings.select_by)


class SequenceObjective(SupervisedObjective):
    """Each text is one example."""

    def prepare_examples(self) -> tuple[list[Tokens], np.ndarray]:
        train = self.train
        sequences, self.texts_cut = self.encoder.sequences(train.texts, self.max_length, train.contexts)
        co_attends = getattr(self.settings, "pooling", None) == "co-attention"
        if co_attends and not any(any(each.segments) for each in sequences):
            has_contexts = any(train.contexts or [])
            missing = "a tokenizer that marks the second text" if has_contexts else "context: true in the dataset"
            raise UserError(f"pooling: co-attention is between a text and its context, and needs {missing}.")
        targets = torch.from_numpy(train.targets if train.soft_targets is None else train.soft_targets)
        self.targets = (targets / self.initial.scale).float() if targets.is_floating_point() else targets
        return sequences, train.sample_weights(self.settings.class_weights)

    def losses(self, network: nn.Module, rows: Integers, epoch: int, inspector: Inspector | None = None) -> Tensor:
        logits = network([self.sequences[row] for row in rows], rows, inspector).float()
        return self.task.losses(logits + logits.new_tensor(self.initial.bias), self.targets[rows].to(logits.device))

    def logits(self, network: Network, examples: Examples) -> Any:
        sequences, _ = self.encoder.sequences(examples.texts, self.max_length, examples.contexts)
        return self.initial(network.logits(sequences).double().numpy())


class LexiconObjective(SequenceObjective):
    """Adds a loss that draws the pooling's attention to the words of a lexicon (Bao et al., 2018)."""

    settings: AttentionSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        lexicon = Lexicon(self.settings.lexicons)
        self.lexicon_positions: list[list[int]] = []
        for text, context in self.train.pairs:
            words = align_words(text, self.encoder.backend.encode(text, context or None))
            grouped = zip(words, lexicon.groups([word.form for word in words]), strict=True)
            self.lexicon_positions.append([piece for word, groups in grouped if groups for piece in word.pieces])
        if not any(self.lexicon_positions):
            raise UserError("lexicons: none of their words occurs in train.")

    def losses(self, network: nn.Module, rows: Integers, epoch: int, inspector: Inspector | None = None) -> Tensor:
        """Add to each loss the negative log of the attention's share on lexicon words, if the text has any."""
        losses = super().losses(network, rows, epoch, inspector := Inspector())
        assert inspector.pooling is not None
        attention, positions = inspector.pooling + 1e-9, np.arange(inspector.pooling.shape[1])
        mask = attention.new_tensor(np.array([np.isin(positions, self.lexicon_positions[row]) for row in rows]))
        shares = ((attention * mask).sum(dim=1) / attention.sum(dim=1)).where(mask.any(dim=1), 1)
        return losses - self.settings.lexicon_weight * shares.log()


class TokenObjective(SupervisedObjective):
    """Each window of a text is one example, whose sample weight is its number of labelled tokens."""

    min_steps = 1000  # entities are rare, so it takes hundreds of steps before any word is tagged as one

    def prepare_examples(self) -> tuple[list[Tokens], np.ndarray]:
        assert isinstance(self.task, Tagging)
        sequences, self.targets = [], []
        texts = split_into_windows(self.encoder.backend, self.train.texts, self.max_length)
        for reference, text in zip(self.train.references, texts, strict=True):
            tags = self.task.token_targets(reference, text.offsets)
            for window in text.windows:
                targets = np.full(len(window.sequence.ids), IGNORE_INDEX)
                targets[window.positions] = tags[window.tokens]
                sequences.append(window.sequence)
                self.targets.append(targets)
        return sequences, np.array([max(1.0, np.sum(each != IGNORE_INDEX)) for each in self.targets])

    def log_priors(self) -> Tensor:
        """Return the log of each tag's smoothed share of the tokens."""
        tags = np.concatenate(self.targets)
        counts = np.bincount(tags[tags != IGNORE_INDEX], minlength=len(self.task.labels)) + 1
        return torch.from_numpy(np.log(counts / counts.sum()))

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        logits = network([self.sequences[row] for row in rows], rows).float()
        targets = torch.from_numpy(np.concatenate([self.targets[row] for row in rows])).to(logits.device)
        by_window = self.task.losses(logits, targets).split(self.lengths[rows].tolist())
        return torch.stack([each.sum() for each in by_window]) / logits.new_tensor(self.weights[rows])

    def logits(self, network: Network, examples: Examples) -> Any:
        return word_logits(self.encoder.backend, examples.texts, self.max_length, network.token_logits)
