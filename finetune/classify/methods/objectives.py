"""What the loop needs of a network's task: the examples as tokens, their losses, and a score on dev."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ....core.errors import UserError
from ....corpus.lexicon import Lexicon
from ....inference.networks import Network
from ....modeling.packing import Integers, Probe
from ....tasks.tagging import IGNORED, Tagging
from ....tasks.words import readings, tagged
from ....tokenizer.encoding import TextEncoder, Tokens
from ....tokenizer.words import words_with_pieces
from ..selection import at_thresholds, dev_score
from .training import Run


class Supervised(ABC):
    texts_cut = 0
    enough_steps = 300  # with far fewer, a small encoder often gives one answer to everything

    def __init__(self, run: Run, sequences: list[Tokens]) -> None:
        self.run, self.task, self.sequences = run, run.train.task, sequences
        self.lengths = np.array([len(sequence.ids) for sequence in sequences])
        self.start = self.task.start(run.train.targets)

    @abstractmethod
    def dev_logits(self, network: Network) -> Any: ...

    def dev_score(self, network: nn.Module) -> float | None:
        assert isinstance(network, Network)
        if not self.run.dev.texts:
            return None
        logits, dev = self.dev_logits(network), self.run.dev
        return dev_score(at_thresholds(logits, dev)(logits), dev, self.run.settings.select_by)


class WholeTexts(Supervised):
    def __init__(self, run: Run, encoder: TextEncoder, max_length: int) -> None:
        sequences, self.texts_cut = encoder.sequences(run.train.texts, max_length, run.train.contexts)
        super().__init__(run, sequences)
        if run.settings.pooling == "co-attention" and not any(any(each.segments) for each in sequences):
            lacking = (
                "a tokenizer that marks the second text"
                if any(run.train.contexts or [])
                else "context: true in the dataset"
            )
            raise UserError(f"pooling: co-attention is between a text and its context, and needs {lacking}.")
        self.dev_sequences, _ = encoder.sequences(run.dev.texts, max_length, run.dev.contexts)
        targets = torch.from_numpy(run.train.targets if run.train.spreads is None else run.train.spreads)
        self.targets = (targets / self.start.scale).float() if targets.is_floating_point() else targets
        self.weights = run.train.weights(run.settings.class_weights)

    def losses(self, network: nn.Module, rows: Integers, epoch: int, probe: Probe | None = None) -> Tensor:
        logits = network([self.sequences[row] for row in rows], rows, probe).float()
        return self.task.losses(logits + logits.new_tensor(self.start.bias), self.targets[rows].to(logits.device))

    def dev_logits(self, network: Network) -> Any:
        return self.start(network.logits(self.dev_sequences).double().numpy())


class LexiconGuided(WholeTexts):
    """Also draws the pooling's attention to the words that a lexicon lists (Bao et al., 2018)."""

    def __init__(self, run: Run, encoder: TextEncoder, max_length: int) -> None:
        super().__init__(run, encoder, max_length)
        lexicon, self.listed = Lexicon(run.settings.lexicons), []
        for text, context in run.train.pairs:
            words = words_with_pieces(text, encoder.backend.encode(text, context or None))
            grouped = zip(words, lexicon.groups([word.form for word in words]), strict=True)
            self.listed.append([piece for word, groups in grouped if groups for piece in word.pieces])
        if not any(self.listed):
            raise UserError("lexicons: none of their words occurs in train.")

    def losses(self, network: nn.Module, rows: Integers, epoch: int, probe: Probe | None = None) -> Tensor:
        losses = super().losses(network, rows, epoch, probe := Probe())
        assert probe.pooling is not None
        listed = np.array([np.isin(np.arange(probe.pooling.shape[1]), self.listed[row]) for row in rows])
        weights, listed = probe.pooling + 1e-9, probe.pooling.new_tensor(listed)
        shares = ((weights * listed).sum(dim=1) / weights.sum(dim=1)).where(listed.any(dim=1), 1)
        return losses - self.run.settings.lexicon_weight * shares.log()


class EveryToken(Supervised):
    """Each window of a text is an example, and weighs as many tokens as it answers for."""

    enough_steps = 1000  # entities are rare, so it takes hundreds to tag any word as one

    def __init__(self, run: Run, encoder: TextEncoder, max_length: int) -> None:
        task = run.train.task
        assert isinstance(task, Tagging)
        sequences, self.targets = [], []
        for truth, reading in zip(
            run.train.truths, readings(encoder.backend, run.train.texts, max_length), strict=True
        ):
            tags = task.token_targets(truth, reading.offsets)
            for window in reading.windows:
                targets = np.full(len(window.ids), IGNORED)
                targets[window.places] = tags[window.tokens]
                sequences.append(Tokens(window.ids, [0] * len(window.ids)))
                self.targets.append(targets)
        super().__init__(run, sequences)
        self.weights = np.array([max(1.0, np.sum(each != IGNORED)) for each in self.targets])
        self.dev_readings = readings(encoder.backend, run.dev.texts, max_length)

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        logits = network([self.sequences[row] for row in rows], rows).float()
        targets = torch.from_numpy(np.concatenate([self.targets[row] for row in rows])).to(logits.device)
        by_window = self.task.losses(logits, targets).split(self.lengths[rows].tolist())
        return torch.stack([each.sum() for each in by_window]) / logits.new_tensor(self.weights[rows])

    def dev_logits(self, network: Network) -> Any:
        return tagged(self.run.dev.texts, self.dev_readings, network.token_logits)
