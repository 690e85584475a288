"""LexRank (Erkan and Radev, 2004), a summarizer that needs no training."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from ...scoring.overlap import words_of
from ...tokenizer.documents import Language
from .base import ExtractiveSummarizer, Ranking, SummaryOptions

RESTART_PROBABILITY, ITERATIONS = 0.15, 30


class LexRank(ExtractiveSummarizer):
    """Ranks sentences by a random walk over their TF-IDF similarities, which restarts more often at the early ones."""

    def __init__(self, language: Language, k: int = 3) -> None:
        self.options = SummaryOptions(language, k=k)

    def rankings(self, documents: Sequence[list[str]]) -> list[Ranking]:
        return [Ranking(each, _centrality(each), self.options) for each in documents]


def _centrality(sentences: list[str]) -> list[float]:
    prior = 1 / np.sqrt(np.arange(1, len(sentences) + 1))
    if not any(map(words_of, sentences)):
        return prior.tolist()
    vectors = TfidfVectorizer(analyzer=words_of, binary=True).fit_transform(sentences)  # pyright: ignore[reportArgumentType]
    has_words = np.diff(vectors.indptr) > 0  # pyright: ignore[reportAttributeAccessIssue]

    def spread(weights: np.ndarray) -> np.ndarray:
        # This multiplies by the similarities without forming them, which keeps a long document linear.
        return vectors @ (vectors.T @ weights) - has_words * weights  # pyright: ignore

    degrees, scores = np.maximum(1e-9, spread(np.ones(len(sentences)))), prior
    for _ in range(ITERATIONS):
        scores = RESTART_PROBABILITY * prior + (1 - RESTART_PROBABILITY) * spread(scores / degrees)
    return scores.tolist()
