"""The `coverage` summarizer: a word scorer, and a search for the set of sentences with the highest expected ROUGE."""

from collections.abc import Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from .base import ExtractiveSummarizer, Ranking, SummaryOptions
from .features import SURFACE_FEATURES, WORD_BUCKETS, WordFeatures, surface_features, word_features

WORD_FEATURES, SCORER_WIDTH = 25, 48
MAX_REPEATS = 4  # of one word in a summary
CANDIDATE_SENTENCES = 8  # every subset of this many best sentences is tried
# Chosen by cross-validation on Spanish news: the weight of a bigram against a word, and a reference's length as a
# multiple of the words that it is expected to share with its document.
BIGRAM_WEIGHT, REFERENCE_LENGTH = 1.5, 2.0
# A word's own rate in training weighs as much as the prior once it has been seen in this many documents.
WORD_SMOOTHING, BIGRAM_SMOOTHING = 8, 30


class ScorerInputs(NamedTuple):
    """One document as tensors. The last three are the indices that `WordFeatures` describes."""

    features: Tensor  # [words, WORD_FEATURES]
    surface: Tensor  # [sentences, SURFACE_FEATURES]
    sentence: Tensor
    word: Tensor
    bigram: Tensor


class WordStatistics(nn.Module):
    """What a scorer counts in its training documents, before any gradient step."""

    word_rarity: Tensor  # see `hashed_idf`
    # For each hashed word or bigram: how many training documents contain it, and how many of their summaries do too.
    word_counts: Tensor
    pair_counts: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("word_rarity", torch.zeros(WORD_BUCKETS))
        self.register_buffer("word_counts", torch.zeros(WORD_BUCKETS, 2))
        self.register_buffer("pair_counts", torch.zeros(WORD_BUCKETS, 2))


class WordScorer(WordStatistics):
    """Predicts which of a document's words and bigrams its summary contains."""

    def __init__(self) -> None:
        super().__init__()
        width = SCORER_WIDTH
        self.words, self.sentences = nn.Linear(WORD_FEATURES, width), _mlp(SURFACE_FEATURES, 128, width)
        self.neighbours, self.context = nn.Conv1d(width, width, 5, padding=2), nn.Linear(width, width)
        self.word_head, self.pair_head = _mlp(width, width, MAX_REPEATS), _mlp(width, width, 1)

    def forward(self, inputs: ScorerInputs) -> tuple[Tensor, Tensor]:
        """Return logits that each distinct word occurs at least 1, 2, ... times, and that each bigram occurs."""
        states = F.gelu(self.words(inputs.features) + self.sentences(inputs.surface).index_select(0, inputs.sentence))
        context = self.context(group_means(states, inputs.sentence)).index_select(0, inputs.sentence)
        states = states + F.gelu(self.neighbours(states.T).T + context)
        word_logits = self.word_head(group_means(states, inputs.word))
        bigram_logits = self.pair_head(group_means(states, inputs.bigram))[:, 0]
        # Few words reach a summary, so fixed offsets make the logits start low.
        return word_logits - (3.0 + 1.5 * torch.arange(MAX_REPEATS, device=states.device)), bigram_logits - 4.5


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def group_means(states: Tensor, groups: Tensor) -> Tensor:
    sizes = torch.bincount(groups).clamp(min=1)
    return states.new_zeros(len(sizes), states.shape[1]).index_add(0, groups, states) / sizes[:, None]


class CoverageSummarizer(ExtractiveSummarizer, nn.Module):
    def __init__(self, model: WordStatistics, options: SummaryOptions) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, documents: Sequence[ScorerInputs]) -> list[tuple[Tensor, Tensor]]:
        device = self.model.word_rarity.device
        return [self.model(each._make(tensor.to(device) for tensor in each)) for each in documents]

    def rankings(self, documents: Sequence[list[str]]) -> list[Ranking]:
        return [self.ranking(each, self.inputs(each, self.features(each))) for each in documents]

    @torch.no_grad()
    def ranking(self, sentences: list[str], inputs: ScorerInputs) -> Ranking:
        if not len(inputs.word):
            return Ranking(sentences, [0.0] * len(sentences), self.options)
        return self._set_ranking(sentences, inputs, self([inputs])[0])

    def _set_ranking(self, sentences: list[str], inputs: ScorerInputs, outputs: Sequence[Tensor]) -> Ranking:
        words, bigrams = (each.float().sigmoid().cpu().numpy() for each in outputs)
        return SetRanking(sentences, self.options, inputs, words, bigrams, REFERENCE_LENGTH * float(words.sum()))

    def features(self, sentences: list[str]) -> WordFeatures:
        return word_features(sentences, self.model.word_rarity.cpu().numpy())

    def inputs(
        self, sentences: list[str], words: WordFeatures, own_counts: tuple[NDArray, NDArray] | None = None
    ) -> ScorerInputs:
        """Return the scorer's inputs. A training document's `own_counts` are left out, or they would leak its label."""
        word_counts, bigram_counts = self.model.word_counts.cpu().numpy(), self.model.pair_counts.cpu().numpy()
        own_words, own_bigrams = own_counts or (0, 0)
        features = [
            words.features,
            _target_encoding(word_counts[words.word_buckets] - own_words, WORD_SMOOTHING, 0.05)[words.word],
            _target_encoding(bigram_counts[words.bigram_buckets] - own_bigrams, BIGRAM_SMOOTHING, 0.015)[words.bigram],
        ]
        surface = surface_features(sentences, self.model.word_rarity.cpu().numpy())
        arrays = np.hstack(features), surface, words.sentence, words.word, words.bigram
        return ScorerInputs(*map(torch.from_numpy, arrays))


def _target_encoding(counts: NDArray, smoothing: int, prior: float) -> NDArray:
    """Return two columns: the smoothed rate at which each reached a summary, and how often it was seen."""
    seen, summarized = counts.T
    rate = (summarized + smoothing * prior) / (seen + smoothing)
    return np.stack([np.log(rate / prior), np.log1p(seen) / 3 - 1], axis=1).astype(np.float32)


class SetRanking(Ranking):
    """Selects a set of sentences by its expected ROUGE, so that a redundant sentence adds little.

    The score of one sentence is its expected ROUGE alone.
    """

    def __init__(
        self,
        sentences: list[str],
        options: SummaryOptions,
        inputs: ScorerInputs,
        word_probabilities: NDArray,
        bigram_probabilities: NDArray,
        reference_length: float,
    ) -> None:
        starts = np.searchsorted(inputs.sentence.numpy(), np.arange(1, len(sentences)))
        self.word_ids = np.split(inputs.word.numpy(), starts)
        self.bigram_ids = [bigrams[1:] for bigrams in np.split(inputs.bigram.numpy(), starts)]
        self.expected_matches, self.bigram_probabilities = word_probabilities.cumsum(axis=1), bigram_probabilities
        self.reference_length = reference_length
        self._cache: dict[tuple[int, ...], float] = {}
        super().__init__(sentences, [self.expected_rouge((index,)) for index in range(len(sentences))], options)

    def expected_rouge(self, chosen: tuple[int, ...]) -> float:
        if chosen not in self._cache:
            words, counts = np.unique(np.concatenate([self.word_ids[index] for index in chosen]), return_counts=True)
            bigrams = np.unique(np.concatenate([self.bigram_ids[index] for index in chosen]))
            word_matches = self.expected_matches[words, np.minimum(counts, MAX_REPEATS) - 1].sum()
            matches = word_matches + BIGRAM_WEIGHT * self.bigram_probabilities[bigrams].sum()
            self._cache[chosen] = float(2 * matches / (counts.sum() + self.reference_length))
        return self._cache[chosen]

    def select(self, k: int, max_words: int = 0, exactly: bool = False) -> list[int]:
        pool = sorted(islice(self.best_first(), max(k, CANDIDATE_SENTENCES) if exactly else CANDIDATE_SENTENCES))
        sizes = [min(k, len(pool))] if exactly else range(1, min(k, len(pool)) + 1)
        sets = (
            chosen
            for size in sizes
            for chosen in combinations(pool, size)
            if size == 1 or not 0 < max_words < sum(len(self.word_ids[index]) for index in chosen)
        )
        return list(max(sets, key=self.expected_rouge))
