"""Classification scores as an `evaluate` module. Defined here, because the stock ones are downloads."""

from collections.abc import Sequence
from typing import Any

import evaluate
import numpy as np
from datasets import Features, Value
from sklearn.metrics import accuracy_score, confusion_matrix, precision_recall_fscore_support

from .confusion import interval, resampled, score


class ClassificationScores(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Scores from 0 to 100, averaged over the classes that occur or are predicted.",
            citation="",
            features=Features({"predictions": Value("string"), "references": Value("string")}),
        )

    def _compute(self, *, predictions: Any = None, references: Any = None, **_: Any) -> dict[str, Any]:
        predictions, references = list(predictions), list(references)
        labels = sorted({*predictions, *references})
        table: Any = precision_recall_fscore_support(references, predictions, labels=labels, zero_division=0)  # pyright: ignore[reportArgumentType]
        precision, recall, f1, support = table
        matrix = confusion_matrix(references, predictions, labels=labels)
        samples = resampled(matrix, np.random.default_rng(0))
        return {
            "macro_f1": _percent(f1.mean()),
            # TASS's official figure: the F1 of macro precision and macro recall.
            "harmonic_f1": _percent(score(matrix, "harmonic_f1", labels) / 100),
            "macro_precision": _percent(precision.mean()),
            "macro_recall": _percent(recall.mean()),
            "accuracy": _percent(accuracy_score(references, predictions)),
            "rows": len(references),
            "intervals": {name: interval(score(samples, name, labels)) for name in ("macro_f1", "accuracy")},
            "classes": {
                label: {
                    "f1": _percent(f1[index]),
                    "precision": _percent(precision[index]),
                    "recall": _percent(recall[index]),
                    "rows": int(support[index]),
                }
                for index, label in enumerate(labels)
            },
            # From the true label to the count of each predicted one.
            "confusion": {
                label: dict(zip(labels, row, strict=True)) for label, row in zip(labels, matrix.tolist(), strict=True)
            },
        }


def classification_scores(predictions: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    scores = ClassificationScores(keep_in_memory=True).compute(predictions=predictions, references=references)
    assert scores is not None
    return scores


def _percent(share: Any) -> float:
    return round(100 * float(share), 4)
