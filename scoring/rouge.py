"""ROUGE for Spanish and English, with bootstrap intervals and a breakdown by extractive density."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

from .overlap import density, words_of
from .resampling import RowStatistics, bootstrap_sums, percentile_interval

KINDS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
# The upper bound of the extractive density in each subset, as in the Newsroom corpus.
DENSITIES = {"abstractive": 1.5, "mixed": 8.1875, "extractive": np.inf}


class SpanishTokenizer:
    tokenize = staticmethod(words_of)


def rouge(prediction: str, reference: str, language: str) -> dict[str, float]:
    """Return each ROUGE F1, from 0 to 100, for texts with one sentence a line. English uses rouge-score unchanged."""
    scorer = RougeScorer(KINDS, tokenizer=None if language == "en" else SpanishTokenizer())
    return {kind: 100 * score.fmeasure for kind, score in scorer.score(reference, prediction).items()}


class SummaryScores:
    """The ROUGE scores of each document, which `report` averages over any subset."""

    def __init__(
        self, chosen: Sequence[list[str]], references: Sequence[list[str]], documents: Sequence[str], language: str
    ) -> None:
        """Each summary in `chosen` and in `references` is a list of sentences."""
        pairs = [("\n".join(ours), "\n".join(theirs)) for ours, theirs in zip(chosen, references, strict=True)]
        self.scores = np.array([list(rouge(*pair, language).values()) for pair in pairs])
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
