"""ROUGE for Spanish and English, with bootstrap intervals and a breakdown by extractive density."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from nltk.stem import PorterStemmer, SnowballStemmer
from numpy.typing import NDArray
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenize import tokenize

from .overlap import density, words_of
from .resampling import RowStatistics, bootstrap_sums, percentile_interval
from .scorers import Scorer

TITLES = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L", "rougeLsum": "ROUGE-Lsum"}
KINDS = tuple(TITLES)
# The upper bound of the extractive density in each subset, as in the Newsroom corpus.
DENSITIES = {"abstractive": 1.5, "mixed": 8.1875, "extractive": np.inf}


class RougeTokenizer:
    """English is tokenized and stemmed as `rouge-score` does. Spanish keeps its accents, and has Snowball's stems."""

    def __init__(self, language: str, stem: bool) -> None:
        self.language, self.stems = language, stem
        self.stem = lru_cache(1 << 16)((PorterStemmer() if language == "en" else SnowballStemmer("spanish")).stem)

    def tokenize(self, text: str) -> list[str]:
        if self.language == "en":
            return tokenize(text, self if self.stems else None)
        # As in English, words of up to three letters are not stemmed.
        return [self.stem(word) if self.stems and len(word) > 3 else word for word in words_of(text)]


@cache
def _scorer(language: str, stem: bool) -> RougeScorer:
    return RougeScorer(KINDS, tokenizer=RougeTokenizer(language, stem))


def rouge(
    prediction: str, reference: str, language: str, stem: bool = False, recall_at: int | None = None
) -> dict[str, float]:
    """Return each ROUGE F1, from 0 to 100, for texts with one sentence a line.

    With `recall_at`, they are the recalls of the prediction's first so many words, as at DUC.
    """
    if recall_at:
        prediction = "".join(re.findall(r"\S+\s*", prediction)[:recall_at])
    scores = _scorer(language, stem).score(reference, prediction)
    return {kind: 100 * (score.recall if recall_at else score.fmeasure) for kind, score in scores.items()}


@dataclass(frozen=True)
class MeanRouge(Scorer):
    """Averages the rows of `SummaryScores.scores`, so that summarizers get the same paired test as classifiers."""

    main_metrics = KINDS
    interval_decimals = 2

    def row_statistics(self, predictions: Sequence[Any], references: Sequence[Any]) -> NDArray:
        return np.column_stack([predictions, np.ones(len(predictions))])

    def metrics(self, sums: NDArray) -> dict[str, NDArray]:
        return {kind: sums[..., column] / sums[..., -1] for column, kind in enumerate(KINDS)}


class SummaryScores:
    """The ROUGE scores of each document, which `report` averages over any subset."""

    def __init__(
        self,
        chosen: Sequence[list[str]],
        references: Sequence[list[str]],
        documents: Sequence[str],
        language: str,
        **options: Any,
    ) -> None:
        """Each summary in `chosen` and in `references` is a list of sentences. `options` are those of `rouge`."""
        pairs = [("\n".join(ours), "\n".join(theirs)) for ours, theirs in zip(chosen, references, strict=True)]
        self.scores = np.array([list(rouge(*pair, language, **options).values()) for pair in pairs])
        self.words = np.array([[len(words_of(text)) for text in pair] for pair in pairs])
        densities = [density(words_of(text), words_of(pair[1])) for text, pair in zip(documents, pairs, strict=True)]
        self.subsets = np.searchsorted(list(DENSITIES.values()), densities)

    def report(self, rows: Sequence[int] | None = None) -> dict[str, Any]:
        """Return the mean scores of these rows, with 95% intervals, scores by density, and length quartiles."""
        chosen = np.arange(len(self.scores)) if rows is None else np.array(rows)
        statistics = RowStatistics([self.scores[chosen]], np.ones(len(chosen), np.int64))
        [means] = bootstrap_sums(statistics, np.random.default_rng(0)) / len(chosen)
        subsets = {name: chosen[self.subsets[chosen] == index] for index, name in enumerate(DENSITIES)}
        quartiles = np.percentile(self.words[chosen], [25, 50, 75], axis=0).T.tolist()
        return self._means(chosen) | {
            "intervals": dict(zip(KINDS, map(percentile_interval, means.T), strict=True)),
            "by_density": {name: self._means(members) for name, members in subsets.items() if len(members)},
            "word_quartiles": dict(zip(("summaries", "references"), quartiles, strict=True)),
        }

    def _means(self, rows: np.ndarray) -> dict[str, Any]:
        return dict(zip(KINDS, self.scores[rows].mean(axis=0).round(4).tolist(), strict=True)) | {"rows": len(rows)}
