"""ROUGE as an `evaluate` module, and the report that is built on it."""

from collections.abc import Sequence
from typing import Any

import evaluate
import numpy as np
from datasets import Features, Value
from rouge_score.rouge_scorer import RougeScorer

from ..tokenizer.documents import Language, split_sentences
from .overlap import density, words_of

KINDS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
RESAMPLES = 1000
# The upper bounds that the Newsroom corpus uses.
DENSITIES = {"abstractive": 1.5, "mixed": 8.1875, "extractive": np.inf}


class SpanishWords:
    tokenize = staticmethod(words_of)


class Rouge(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="The F1 of each pair, from 0 to 100. For rougeLsum, put each sentence on its own line. "
            "With language='en' this is rouge-score unchanged; otherwise ñ and accents count as letters.",
            citation="",
            features=Features({"predictions": Value("string"), "references": Value("string")}),
        )

    def _compute(
        self, *, predictions: Any = None, references: Any = None, language: Language = "es", **_: Any
    ) -> dict[str, Any]:
        scorer = RougeScorer(KINDS, tokenizer=None if language == "en" else SpanishWords())
        scores = [
            scorer.score(reference, prediction) for prediction, reference in zip(predictions, references, strict=True)
        ]
        return {kind: [100 * score[kind].fmeasure for score in scores] for kind in KINDS}


class SummaryScores:
    """Each document's scores, to be averaged over any group of them."""

    def __init__(
        self, chosen: Sequence[list[str]], references: Sequence[str], documents: Sequence[str], language: Language
    ) -> None:
        predictions = ["\n".join(sentences) for sentences in chosen]
        by_line = ["\n".join(split_sentences(reference, language)) for reference in references]
        scores: Any = Rouge(keep_in_memory=True).compute(predictions=predictions, references=by_line, language=language)
        self.scores = np.array([scores[kind] for kind in KINDS]).T
        self.words = np.array(
            [[len(words_of(text)) for text in pair] for pair in zip(predictions, references, strict=True)]
        )
        densities = [density(*map(words_of, pair)) for pair in zip(documents, references, strict=True)]
        self.subsets = np.searchsorted(list(DENSITIES.values()), densities)

    def report(self, rows: Sequence[int] | None = None) -> dict[str, Any]:
        chosen = np.arange(len(self.scores)) if rows is None else np.array(rows)
        generator = np.random.default_rng(0)
        means = [self.scores[generator.choice(chosen, len(chosen))].mean(axis=0) for _ in range(RESAMPLES)]
        subsets = {name: chosen[self.subsets[chosen] == index] for index, name in enumerate(DENSITIES)}
        quartiles = np.percentile(self.words[chosen], [25, 50, 75], axis=0).T.tolist()
        return self._means(chosen) | {
            "intervals": dict(zip(KINDS, np.percentile(means, [2.5, 97.5], axis=0).T.round(2).tolist(), strict=True)),
            "by_density": {name: self._means(members) for name, members in subsets.items() if len(members)},
            "word_quartiles": dict(zip(("summaries", "references"), quartiles, strict=True)),
        }

    def _means(self, rows: np.ndarray) -> dict[str, Any]:
        return dict(zip(KINDS, self.scores[rows].mean(axis=0).round(4).tolist(), strict=True)) | {"rows": len(rows)}
