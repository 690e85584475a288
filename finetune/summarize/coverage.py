"""What the method `coverage` is trained on: which of a document's words and pairs of words its summary has."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ...inference.coverage import CoverageSummarizer
from ...inference.selection import Ranking
from ...modeling.packing import Integers
from ...modeling.word_chances import MOST_REPEATS
from .objectives import Pairs, Summarization
from .settings import SummarizeSettings

TYPICAL_WORDS = 50  # keeps the loss of the order of 1


class WordLabelling(Summarization):
    enough_steps = 12  # on 60 documents more steps gave no better summaries

    def __init__(self, summarizer: CoverageSummarizer, train: Pairs, dev: Pairs, settings: SummarizeSettings) -> None:
        self.summarizer = summarizer
        texts = list(map(summarizer.counted, train.sentences))
        self.targets = [
            (_times(text.distinct_words, reference.unigrams), _times(text.distinct_pairs, reference.bigrams))
            for text, reference in zip(texts, train.references, strict=True)
        ]
        parts = [(_part(words), _part(pairs)) for words, pairs in self.targets]
        for text, (of_words, of_pairs) in zip(texts, parts, strict=True):
            _add(summarizer.model.word_counts, text.word_buckets, of_words)
            _add(summarizer.model.pair_counts, text.pair_buckets, of_pairs)
        self.documents = [summarizer.words(*each) for each in zip(train.sentences, texts, parts, strict=True)]
        self.dev_words = [summarizer.words(each, summarizer.counted(each)) for each in dev.sentences]
        super().__init__(train, dev, settings, np.array([len(each.word) for each in self.documents]))
        # In F1 a word of a long reference counts for less.
        lengths = np.array([reference.unigrams.total() for reference in train.references])
        self.weights = 1 / (lengths + np.mean(lengths))

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        losses = []
        for row, (words, pairs) in zip(rows, network([self.documents[row] for row in rows]), strict=True):
            word_times, pair_times = self.targets[row]
            truth = np.concatenate([(word_times[:, None] > np.arange(MOST_REPEATS)).ravel(), pair_times > 0])
            logits = torch.cat([words.flatten(), pairs]).float()
            losses.append(
                F.binary_cross_entropy_with_logits(logits, torch.from_numpy(truth).to(logits), reduction="sum")
            )
        return torch.stack(losses) / TYPICAL_WORDS

    def dev_rankings(self) -> list[Ranking]:
        return list(map(self.summarizer.ranking, self.dev.sentences, self.dev_words))


def _times(distinct: Sequence[object], in_summary: Counter) -> Integers:
    return np.array([in_summary[each] for each in distinct])


def _part(times: Integers) -> NDArray[np.float32]:
    """What one document adds to the counts."""
    return np.stack([np.ones(len(times)), times > 0], axis=1).astype(np.float32)


def _add(counts: Tensor, buckets: Integers, part: NDArray[np.float32]) -> None:
    counts.index_add_(0, torch.from_numpy(buckets).to(counts.device), torch.from_numpy(part).to(counts.device))
