"""The methods that train a hierarchical network, on the oracle's labels or by matching documents with summaries."""

from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.errors import UserError
from ...core.stage import Metrics
from ...core.stateless_random import randint
from ...inference.networks import classifier_from_encoder, max_input_length
from ...inference.summarizers.base import Ranking, SummaryOptions
from ...inference.summarizers.features import hashed_idf
from ...inference.summarizers.hierarchical import WINDOWS_PER_BATCH, HierarchicalSummarizer, Window
from ...inference.summarizers.networks import NETWORKS, HierarchicalConfig, PretrainedSentenceEncoder, TransformerLevel
from ...modeling.config import EncoderConfig
from ...modeling.foreign import ForeignEncoder
from ...modeling.packing import Integers
from ...tokenizer.documents import split_reference
from ...tokenizer.serialization import load_tokenizer
from ..splits import Columns
from .data import SummaryDataset
from .method import ExtractiveMethod
from .settings import SummarizeSettings

NEW_LAYERS_LR = 1e-3


def load_encoder(settings: SummarizeSettings) -> tuple[HierarchicalConfig, nn.Module]:
    """Return the summarizer's configuration, and the encoder that a classifier would take from the same model."""
    with torch.random.fork_rng(devices=[]):  # the head is not used, so it must not move the seed
        classifier = classifier_from_encoder(settings.encoder or "", labels=["", " "])
    stored, encoder = classifier.model.config, classifier.model.encoder
    if not (sizes := stored.body):
        stock, (pieces, width) = encoder.stock.config, _word_embeddings(encoder).shape
        layers, hidden, heads = stock.num_hidden_layers, stock.hidden_size, stock.num_attention_heads
        sizes = EncoderConfig("bert", pieces, max_input_length(classifier), layers, hidden, heads, 4 * hidden, width)
    options = settings.positions, settings.head, settings.dropout, stored.foreign
    return HierarchicalConfig(settings.method, sizes, *options), encoder


def _word_embeddings(encoder: Any) -> Tensor:
    is_foreign = isinstance(encoder, ForeignEncoder)
    table: Any = encoder.stock.get_input_embeddings() if is_foreign else encoder.embeddings.words
    return table.weight


class HierarchicalMethod(ExtractiveMethod):
    summarizer: HierarchicalSummarizer

    def __init__(self, settings: SummarizeSettings, splits: dict[str, Columns], device: torch.device) -> None:
        config, pretrained = load_encoder(settings)
        model = NETWORKS[settings.method](config)
        if isinstance(level := model.sentences, TransformerLevel) and (settings.head or 0) >= level.layer_config.heads:
            raise UserError(f"head: the heads are numbered from 0 to {level.layer_config.heads - 1}.")
        self.frozen, self.peak_lr = False, settings.lr or NEW_LAYERS_LR
        if isinstance(model.words, PretrainedSentenceEncoder):
            model.words.encoder.load_state_dict(pretrained.state_dict())
            if settings.freeze_encoder:
                self.frozen = True
                model.words.requires_grad_(False)
            else:
                self.peak_lr = settings.peak_lr(config.encoder.hidden)
        self.initialise(model, pretrained, splits["train"]["text"])
        max_length = min(settings.max_length, config.encoder.positions)
        options = SummaryOptions(settings.language, settings.window, max_length, settings.block_trigrams)
        tokenizer = load_tokenizer(settings.encoder or "")
        super().__init__(settings, splits, HierarchicalSummarizer(model, tokenizer, options).to(device))
        self.documents = [first for [first] in self.windows(self.train.sentences, limit=1)]
        self.dev_windows = self.windows(self.dev.sentences)
        self.lengths = np.array([len(window.ids) for window in self.documents])

    def initialise(self, model: Any, encoder: nn.Module, documents: list[str]) -> None:
        """Fill in what a subclass's network takes from the pretrained encoder or from the training documents."""

    def windows(self, texts: Sequence[list[str]], limit: int | None = None) -> list[list[Window]]:
        """Return the first `limit` windows of each text, with their sentence vectors if the encoder is frozen."""
        windows = [self.summarizer.windows(sentences)[:limit] for sentences in texts]
        if not self.frozen:
            return windows
        encoded = iter(self.summarizer.with_vectors(list(chain.from_iterable(windows))))
        return [list(islice(encoded, len(each))) for each in windows]

    def dev_rankings(self) -> list[Ranking]:
        scored = zip(self.dev.sentences, self.summarizer.scores(self.dev_windows), strict=True)
        return [Ranking(*each, self.summarizer.options) for each in scored]

    def save(self, folder: Path) -> Metrics:
        longer = sum(len(each) > self.settings.window for each in self.train.sentences)
        return super().save(folder) | {"train_documents_beyond_window": longer}


class SupervisedMethod(HierarchicalMethod):
    """Learns whether the oracle picks a sentence and, as a denser signal, the ROUGE of that sentence alone."""

    def __init__(self, settings: SummarizeSettings, splits: dict[str, Columns], device: torch.device) -> None:
        super().__init__(settings, splits, device)
        self.targets = []
        for reference, words, length in zip(self.train.references, self.train.words, self.lengths, strict=True):
            rouge1, rouge2 = np.array([reference.rouge([sentence]) for sentence in words[:length]]).T
            # These weights make the two count about equally, and bring the sum to the scale of a logit.
            gain = 4 * rouge1 + 12 * rouge2
            labels = np.isin(np.arange(length), reference.oracle(words[:length]))
            self.targets.append(torch.tensor(np.stack([labels, gain], axis=1), dtype=torch.float32))

    def initialise(self, model: Any, encoder: nn.Module, documents: list[str]) -> None:
        model.word_rarity.copy_(torch.from_numpy(hashed_idf(documents)))

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        logits, gains = network([self.documents[row] for row in rows], keys=rows).float().T
        labels, true_gains = torch.cat([self.targets[row] for row in rows]).to(logits.device).T
        losses = F.binary_cross_entropy_with_logits(logits, labels, reduction="none") + (gains - true_gains) ** 2
        return torch.stack([part.mean() for part in losses.split(self.lengths[rows].tolist())])


class PairMatchingMethod(HierarchicalMethod):
    """Learns to tell a document's summary from a hard negative, which is drawn again each epoch."""

    match_targets = (1.0, 0.0)  # for the true summary and for the negative

    def __init__(self, settings: SummarizeSettings, splits: dict[str, Columns], device: torch.device) -> None:
        super().__init__(settings, splits, device)
        self.summaries, self.negatives = self._summary_windows(self.train), self.train.hard_negatives()

    def _summary_windows(self, data: SummaryDataset) -> list[Window]:
        sentences = [split_reference(summary, self.settings.language) or [summary] for summary in data.summaries]
        return [first for [first] in self.windows(sentences, limit=1)]

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        negatives = self.negatives[rows, randint(self.negatives.shape[1], self.settings.seed, epoch, rows)]
        candidates = ([self.summaries[row] for row in each] for each in (rows, negatives))
        return self.match_loss(network([self.documents[row] for row in rows], *candidates, keys=rows).float())

    def match_loss(self, logits: Tensor) -> Tensor:
        """Return each document's loss, from the logits of its true summary and of its negative."""
        targets = logits.new_tensor(self.match_targets).expand_as(logits)
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(dim=1)

    def save(self, folder: Path) -> Metrics:
        return super().save(folder) | {"pair_accuracy": self.pair_accuracy()}

    @torch.no_grad()
    def pair_accuracy(self) -> float:
        """Return the percentage of dev documents whose summary outscores a hard negative. Chance is 50."""
        self.summarizer.eval()
        summaries, neighbours = self._summary_windows(self.dev), self.dev.hard_negatives()
        every = np.arange(len(summaries))
        negatives, correct = neighbours[every, randint(neighbours.shape[1], every)], 0
        for rows in np.split(every, range(WINDOWS_PER_BATCH, len(every), WINDOWS_PER_BATCH)):
            candidates = ([summaries[row] for row in each] for each in (rows, negatives[rows]))
            logits = self.summarizer([self.dev_windows[row][0] for row in rows], *candidates)
            correct += int((logits[:, 0] > logits[:, 1]).sum())
        return round(100 * correct / len(every), 2)


class SiameseMethod(PairMatchingMethod):
    def match_loss(self, logits: Tensor) -> Tensor:
        return F.softplus(logits[:, 1] - logits[:, 0])


class ShteMethod(PairMatchingMethod):
    match_targets = (0.9, 0.1)  # label smoothing


class ShaNnMethod(PairMatchingMethod):
    def initialise(self, model: Any, encoder: nn.Module, documents: list[str]) -> None:
        vectors = _word_embeddings(encoder).detach()
        model.words.embeddings.requires_grad_(False).weight.copy_((vectors - vectors.mean(dim=0)) / vectors.std())
