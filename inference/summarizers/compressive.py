"""The `compressive` summarizer: a search, among sentences and their shorter forms, for the highest expected ROUGE."""

import math
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ...tokenizer.encoding import TextEncoder
from .base import Ranking, SummaryOptions
from .clauses import Compression, compressions
from .coverage import (
    BIGRAM_WEIGHT,
    CANDIDATE_SENTENCES,
    MAX_REPEATS,
    SCORER_WIDTH,
    WORD_FEATURES,
    CoverageSummarizer,
    SetRanking,
    WordStatistics,
    group_means,
)
from .features import PUNCTUATION, SURFACE_FEATURES, WordFeatures, punctuation_features
from .hierarchical import encode_sentences
from .networks import HierarchicalConfig, PretrainedSentenceEncoder

BEAM_WIDTH = 3
# Only a word that is in many training documents has an embedding, so the table holds nobody's name.
EMBEDDED_WORDS, MAX_EMBEDDED_RARITY = 4096, 0.45
SIMILARITY_FEATURES = 2


class SalienceInputs(NamedTuple):
    """One document as tensors. The first five are those of `ScorerInputs`, with punctuation among the features."""

    features: Tensor
    surface: Tensor
    sentence: Tensor
    word: Tensor
    bigram: Tensor
    embedding_ids: Tensor
    meaning: Tensor  # [sentences, features] from the encoder's vectors; it has no columns without an encoder


class SalienceScorer(WordStatistics):
    """Predicts the length of a document's summary, and which of its words and bigrams that contains.

    A softmax over the sentences says which the summary draws on, and gives each occurrence of a word its share.
    """

    mean_log_length: Tensor  # of the training summaries

    def __init__(self, config: HierarchicalConfig | None = None) -> None:
        super().__init__()
        self.config, width = config, SCORER_WIDTH
        self.words = nn.Linear(WORD_FEATURES + len(PUNCTUATION), width)
        self.embeddings = nn.Embedding(EMBEDDED_WORDS, width)
        nn.init.zeros_(self.embeddings.weight)
        self.sentences = _silu_mlp(SURFACE_FEATURES, 128, width)
        self.document = _silu_mlp(width + len(PUNCTUATION), width, width)
        self.near_words, self.near_sentences = nn.Linear(5 * width, width), nn.Linear(3 * width, width)
        self.salience, self.rates, self.length = _silu_mlp(width, width, 1), nn.Linear(width, 2), nn.Linear(width, 1)
        self.word_head, self.pair_head = _silu_mlp(width + 2, width, MAX_REPEATS), _silu_mlp(width + 2, width, 1)
        self.register_buffer("mean_log_length", torch.zeros(()))
        self.encoder = PretrainedSentenceEncoder(config).requires_grad_(False) if config else None
        if config:
            self.adapter = nn.Linear(SIMILARITY_FEATURES + config.encoder.hidden, width, bias=False)
            nn.init.zeros_(self.adapter.weight)

    def forward(self, inputs: SalienceInputs) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits that `WordScorer` does, and the logarithm of the summary's length in words."""
        of_sentence = inputs.sentence
        sentences = self.sentences(inputs.surface) + (self.adapter(inputs.meaning) if self.encoder else 0)
        states = self.words(inputs.features) + 0.3 * self.embeddings(inputs.embedding_ids)
        states = F.silu(states + sentences.index_select(0, of_sentence))
        # Punctuation gives away a publisher's style, and with it the length and the kind of its summaries.
        style = torch.log1p(300 * inputs.features[:, WORD_FEATURES:].mean(dim=0))
        document = self.document(torch.cat([states.mean(dim=0), style]))
        context = self.near_sentences(_with_neighbours(group_means(states, of_sentence), 1)) + document
        states = states + F.silu(self.near_words(_with_neighbours(states, 2)) + context.index_select(0, of_sentence))

        salience = self.salience(group_means(states, of_sentence)).log_softmax(dim=0)
        rates = (self.rates(states).clamp(max=8) + salience.index_select(0, of_sentence)).exp()
        words, bigrams = (_pooled(states, rates, groups) for groups in (inputs.word, inputs.bigram))
        # Few words reach a summary, so fixed offsets make the logits start low.
        offsets = 3.0 + 1.5 * torch.arange(MAX_REPEATS, device=states.device)
        return (
            self.word_head(words) + words[:, -2:-1] - offsets,
            self.pair_head(bigrams)[:, 0] + bigrams[:, -1] - 4.5,
            self.length(F.silu(document))[0] + self.mean_log_length,
        )


def _silu_mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def _with_neighbours(states: Tensor, reach: int) -> Tensor:
    """Join each state to those around it. On a CPU, a convolution would compile a kernel for each document's length."""
    padded = F.pad(states, (0, 0, reach, reach))
    return torch.cat([padded[shift : shift + len(states)] for shift in range(2 * reach + 1)], dim=1)


def _pooled(states: Tensor, rates: Tensor, groups: Tensor) -> Tensor:
    """Return each group's mean state, followed by the logarithms of its summed rates."""
    means = group_means(states, groups)
    sums = rates.new_zeros(len(means), rates.shape[1]).index_add(0, groups, rates)
    return torch.cat([means, ((sums + 1e-4).log() + 3) / 2], dim=1)


class CompressiveSummarizer(CoverageSummarizer):
    model: Any  # a `SalienceScorer`

    def __init__(self, model: SalienceScorer, tokenizer: Any, options: SummaryOptions) -> None:
        super().__init__(model, options)
        self.tokenizer, self.text_encoder = tokenizer, TextEncoder(tokenizer) if model.encoder else None

    def inputs(
        self, sentences: list[str], words: WordFeatures, own_counts: tuple[NDArray, NDArray] | None = None
    ) -> Any:
        features, *others = super().inputs(sentences, words, own_counts)
        features = torch.cat([features, torch.from_numpy(punctuation_features(sentences))], dim=1)
        is_common = self.model.word_rarity.cpu().numpy()[words.word_buckets] < MAX_EMBEDDED_RARITY
        ids = np.where(is_common, 1 + words.word_buckets % (EMBEDDED_WORDS - 1), 0)[words.word]
        return SalienceInputs._make([features, *others, torch.from_numpy(ids), self._meaning(sentences)])

    @torch.no_grad()
    def _meaning(self, sentences: list[str]) -> Tensor:
        """Return each sentence's similarity to the document and to its first sentence, and its centred vector."""
        if not self.text_encoder or not sentences:
            return torch.zeros(len(sentences), 0)
        tokens, cut = self.text_encoder.sequences(sentences, self.options.max_length)
        self.texts_cut += cut
        keys = np.zeros(len(tokens), np.int64)
        vectors = F.normalize(encode_sentences(self.model.encoder.eval(), [each.ids for each in tokens], keys).cpu())
        similarities = vectors @ torch.stack([vectors.mean(dim=0), vectors[0]], dim=1)
        standardised = (similarities - similarities.mean(dim=0)) / (similarities.std(dim=0, correction=0) + 1e-4)
        # A vector has hundreds of features, which a few thousand documents would overfit at full scale.
        return torch.cat([standardised / 2, 0.2 * F.normalize(vectors - vectors.mean(dim=0))], dim=1)

    def forward(self, documents: Sequence[Any]) -> list[Any]:
        # The scorer is too small to gain from half precision, and its rates need the range.
        with torch.autocast(self.model.word_rarity.device.type, enabled=False):
            return super().forward(documents)

    def _set_ranking(self, sentences: list[str], inputs: Any, outputs: Sequence[Tensor]) -> Ranking:
        *logits, log_length = (each.cpu() for each in outputs)
        words, bigrams = (each.sigmoid().numpy() for each in logits)
        return CompressedRanking(sentences, self.options, inputs, words, bigrams, math.exp(log_length))


class _Candidates:
    """The forms of some sentences, with the counts of their words and bigrams, to score many sets of them at once."""

    def __init__(self, ranking: SetRanking, sentences: list[int]) -> None:
        self.forms = [(index, form) for index in sentences for form in self._forms(ranking, index)]
        self.sentence = np.array([index for index, _ in self.forms])
        kept = [(index, np.array(form.words, np.int64)) for index, form in self.forms]
        words, self.words = _count_matrix([ranking.word_ids[index][at] for index, at in kept])
        # The bigram at a position starts there. One that a cut has joined is not in the document, and scores nothing.
        bigrams, self.bigrams = _count_matrix(
            [ranking.bigram_ids[index][at[:-1][np.diff(at) == 1]] for index, at in kept]
        )
        self.matches = np.pad(ranking.expected_matches[words], ((0, 0), (1, 0)))  # by word and by its count
        self.bigram_matches = BIGRAM_WEIGHT * ranking.bigram_probabilities[bigrams]
        self.reference_length = ranking.reference_length

    @staticmethod
    def _forms(ranking: SetRanking, index: int) -> list[Compression]:
        sentence, options = ranking.sentences[index], ranking.options
        shorter = compressions(unicodedata.normalize("NFC", sentence), options.language) if options.cut_clauses else []
        return [Compression(sentence, list(range(len(ranking.word_ids[index])))), *shorter]

    def scores_with(self, chosen: list[int], max_words: int) -> NDArray:
        """Return the expected ROUGE of the chosen forms with each other one added, or -1 if it cannot be."""
        words, bigrams = (each + each[chosen].sum(axis=0) for each in (self.words, self.bigrams))
        matches = self.matches[np.arange(words.shape[1]), np.minimum(words, MAX_REPEATS)].sum(axis=1)
        lengths = words.sum(axis=1)
        scores = 2 * (matches + (bigrams > 0) @ self.bigram_matches) / (lengths + self.reference_length)
        if max_words:  # a summary has at least one sentence, however long
            scores[lengths > (max_words if chosen else max(max_words, lengths.min()))] = -1
        return np.where(np.isin(self.sentence, self.sentence[chosen]), -1, scores)

    def search(self, k: int, max_words: int, exactly: bool) -> list[tuple[int, Compression]]:
        """Return the best set that a beam search finds. It stops when another sentence adds nothing."""
        beam, best = [()], 0.0
        for size in range(k):
            found: dict[tuple[int, ...], float] = {}
            for chosen in beam:
                scores: list[float] = self.scores_with(list(chosen), max_words).tolist()
                order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)[:BEAM_WIDTH]
                found |= {tuple(sorted([*chosen, form])): scores[form] for form in order if scores[form] >= 0}
            if not found or (size and not exactly and max(found.values()) <= best):
                break
            beam, best = sorted(found, key=found.__getitem__, reverse=True)[:BEAM_WIDTH], max(found.values())
        return [self.forms[form] for form in beam[0]]


def _count_matrix(rows: list[NDArray]) -> tuple[NDArray, NDArray]:
    """Return the ids that occur in any row, and how often each occurs in each row."""
    ids, columns = np.unique(np.concatenate(rows), return_inverse=True)
    cells = np.repeat(np.arange(len(rows)), list(map(len, rows))) * len(ids) + columns
    return ids, np.bincount(cells, minlength=len(rows) * len(ids)).reshape(len(rows), len(ids))


class CompressedRanking(SetRanking):
    """Selects a set of sentences, and one form of each, by their expected ROUGE."""

    def select(self, k: int, max_words: int = 0, exactly: bool = False) -> list[int]:
        return [index for index, _ in self._search(k, max_words, exactly)]

    def summary(self, k: int, max_words: int = 0, exactly: bool = False) -> list[str]:
        return [form.text for _, form in self._search(k, max_words, exactly)]

    def _search(self, k: int, max_words: int, exactly: bool) -> list[tuple[int, Compression]]:
        candidates = self._best_candidates if k <= CANDIDATE_SENTENCES else self._candidates(k)
        return candidates.search(k, max_words, exactly)

    @cached_property
    def _best_candidates(self) -> _Candidates:
        return self._candidates(CANDIDATE_SENTENCES)

    def _candidates(self, sentences: int) -> _Candidates:
        return _Candidates(self, sorted(islice(self.best_first(), sentences)))
