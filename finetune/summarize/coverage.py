"""The `coverage` method: train the word scorer on which of a document's words and bigrams its summary contains."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.progress import batches_with_progress
from ...inference.summarizers.base import Ranking, SummaryOptions
from ...inference.summarizers.coverage import MAX_REPEATS, CoverageSummarizer, WordScorer
from ...inference.summarizers.features import hashed_idf
from ...modeling.packing import Integers
from ..splits import Columns
from .method import ExtractiveMethod
from .settings import SummarizeSettings

DEFAULT_LR = 5e-3
TYPICAL_WORDS = 50  # dividing by it keeps the loss of the order of 1


class CoverageMethod(ExtractiveMethod):
    min_steps = 12  # on 60 documents more steps gave no better summaries

    def __init__(self, settings: SummarizeSettings, splits: dict[str, Columns], device: torch.device) -> None:
        summarizer = self.initial_summarizer(settings)
        model = summarizer.model
        model.word_rarity.copy_(torch.from_numpy(hashed_idf(splits["train"]["text"])))
        super().__init__(settings, splits, summarizer)
        features = list(map(summarizer.features, self.train.sentences))
        self.targets = [
            (
                _occurrences(each.distinct_words, reference.unigrams),
                _occurrences(each.distinct_bigrams, reference.bigrams),
            )
            for each, reference in zip(features, self.train.references, strict=True)
        ]
        counts = [(_document_counts(words), _document_counts(bigrams)) for words, bigrams in self.targets]
        for each, (of_words, of_bigrams) in zip(features, counts, strict=True):
            model.word_counts.index_add_(0, torch.from_numpy(each.word_buckets), torch.from_numpy(of_words))
            model.pair_counts.index_add_(0, torch.from_numpy(each.bigram_buckets), torch.from_numpy(of_bigrams))
        summarizer.to(device)
        rows = list(zip(self.train.sentences, features, counts, strict=True))
        self.documents = [
            summarizer.inputs(*row) for part in batches_with_progress(rows, "Reading", 16) for row in part
        ]
        self.dev_documents = [summarizer.inputs(each, summarizer.features(each)) for each in self.dev.sentences]
        self.lengths, self.peak_lr = np.array([len(each.word) for each in self.documents]), settings.lr or DEFAULT_LR
        # In ROUGE F1, each word of a long reference counts for less.
        reference_lengths = np.array([reference.unigrams.total() for reference in self.train.references])
        self.weights = 1 / (reference_lengths + np.mean(reference_lengths))

    @staticmethod
    def initial_summarizer(settings: SummarizeSettings) -> CoverageSummarizer:
        options = SummaryOptions(settings.language, block_trigrams=settings.block_trigrams)
        return CoverageSummarizer(WordScorer(), options)

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        return torch.stack(list(map(self.document_loss, rows, network([self.documents[row] for row in rows]))))

    def document_loss(self, row: int, outputs: tuple[Tensor, ...]) -> Tensor:
        word_counts, bigram_counts = self.targets[row]
        labels = np.concatenate([(word_counts[:, None] > np.arange(MAX_REPEATS)).ravel(), bigram_counts > 0])
        logits = torch.cat([outputs[0].flatten(), outputs[1]]).float()
        targets = torch.from_numpy(labels).to(logits)
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / TYPICAL_WORDS

    def dev_rankings(self) -> list[Ranking]:
        return list(map(self.summarizer.ranking, self.dev.sentences, self.dev_documents))


def _occurrences(ngrams: Sequence[object], in_summary: Counter) -> Integers:
    return np.array([in_summary[each] for each in ngrams])


def _document_counts(occurrences: Integers) -> NDArray[np.float32]:
    """Return what one document adds to the scorer's counts: 1 for each n-gram, and 1 if its summary has it too."""
    return np.stack([np.ones(len(occurrences)), occurrences > 0], axis=1).astype(np.float32)
