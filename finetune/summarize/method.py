"""The base classes of the summarization methods, and the choice of a summary's length on dev."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ...core.stage import Metrics
from ...inference.summarizers.base import Lead, Ranking
from ...inference.summarizers.loading import save_summarizer
from ..loop import FinetuneObjective
from ..splits import Columns
from .data import SummaryDataset
from .settings import SummarizeSettings

CANDIDATE_KS = range(1, 6)
CANDIDATE_LENGTHS = (1.5, 2, 2.5, 3, 3.5, 4)  # word limits, as multiples of the median length of a reference


class SummarizationMethod(FinetuneObjective):
    """Builds an untrained summarizer, gives the fine-tuning loop its loss and dev score, and saves the result.

    A subclass is constructed from `(settings, splits, device)`, and is named by a row of `settings.METHODS`.
    """

    min_steps = 50  # a document holds many labels, and hundreds of steps on a few documents only overfit
    peak_lr: float

    def __init__(self, settings: SummarizeSettings, splits: dict[str, Columns], summarizer: Any) -> None:
        self.settings, self.summarizer = settings, summarizer
        self.train, self.dev = (SummaryDataset(splits[name], summarizer) for name in ("train", "dev"))
        self.weights = np.ones(len(self.train.texts))

    @abstractmethod
    def save(self, folder: Path) -> Metrics:
        """Save the summarizer, and return the metrics that are particular to the method."""

    def best_lead(self) -> Lead:
        """Return the best lead baseline among the lengths open to a model, so that length alone gives it no edge."""
        rankings = Lead(self.settings.language).rankings(self.dev.sentences)
        scores = self._scores_by_length(rankings, None, None)
        scores |= self._scores_by_length(rankings, self.settings.k, self.settings.max_words or 0)
        return Lead(self.settings.language, *max(scores, key=scores.__getitem__))

    def _scores_by_length(
        self, rankings: Sequence[Ranking], k: int | None, max_words: int | None
    ) -> dict[tuple[int, int], float]:
        """Return the dev score for each `(k, max_words)`, trying the candidates for whichever is None."""
        median = np.median([reference.unigrams.total() for reference in self.train.references])
        limits = [0, *(round(median * each) for each in CANDIDATE_LENGTHS)] if max_words is None else [max_words]
        lengths = product([k] if k else CANDIDATE_KS, limits)
        return {length: self.dev.selection_score([each.summary(*length) for each in rankings]) for length in lengths}


class ExtractiveMethod(SummarizationMethod):
    @abstractmethod
    def dev_rankings(self) -> Sequence[Ranking]: ...

    def dev_score(self, network: nn.Module) -> float:
        return max(self._scores_by_length(self.dev_rankings(), self.settings.k, self.settings.max_words or 0).values())

    def save(self, folder: Path) -> Metrics:
        """Save it with the `k` and `max_words` that do best on dev, where the settings leave them open."""
        k, max_words = self.settings.k, self.settings.max_words
        scores = self._scores_by_length(self.dev_rankings(), k, (max_words or 0) if k else max_words)
        k, max_words = max(scores, key=scores.__getitem__)
        self.summarizer.options = replace(self.summarizer.options, k=k, max_words=max_words)
        save_summarizer(self.summarizer, self.settings.method, folder)
        return {"k": k, "max_words": max_words, "sentences_cut": self.summarizer.texts_cut}
