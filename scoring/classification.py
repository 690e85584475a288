"""The metrics of single-label and multi-label classification."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .metrics import CLASSIFICATION_METRICS, MULTI_LABEL_METRICS
from .resampling import RowStatistics
from .scorer import Runs, Scorer


class ClassificationScorer(Scorer):
    """Scores one class for each row."""

    main_metrics = CLASSIFICATION_METRICS
    interval_decimals = 2

    def encode(self, labels: Sequence[str]) -> NDArray[np.int64]:
        """Return the id of each label."""
        ids = {label: index for index, label in enumerate(self.labels)}
        return np.array([ids[label] for label in labels], np.int64)

    def statistics(self, runs: Runs, references: Sequence[str]) -> RowStatistics:
        # Most rows repeat another's reference and predictions, so resampling the distinct ones is far quicker.
        ids = np.array([self.encode(labels) for labels in (references, *runs)])
        distinct, counts = np.unique(ids, axis=1, return_counts=True)
        return RowStatistics([self.row_statistics(run, distinct[0]) for run in distinct[1:]], counts)

    def row_statistics(self, predictions: Any, references: Any) -> Any:
        """Take arrays of class ids. The matrix is sparse, because there may be a thousand classes."""
        from scipy.sparse import csr_array  # Imported here, so that prediction needs only numpy.

        rows, classes = len(references), len(self.labels)
        values = np.concatenate([predictions == references, np.ones(2 * rows)])
        columns = np.concatenate([references, classes + references, 2 * classes + predictions])
        return csr_array((values, (np.tile(np.arange(rows), 3), columns)), (rows, 3 * classes))

    def score_ids(self, name: str, predictions: NDArray, references: NDArray) -> float:
        """Compute one metric from class ids. It is quick enough for the inner loop of a search."""
        blocks = (references[predictions == references], references, predictions)
        return float(
            self.metric(name, np.concatenate([np.bincount(ids, minlength=len(self.labels)) for ids in blocks]))
        )

    def metrics(self, sums: NDArray) -> dict[str, NDArray]:
        counts = self.class_counts(sums)
        precision, recall = counts.macro_average(counts.precision), counts.macro_average(counts.recall)
        return {
            "macro_f1": counts.macro_f1,
            # The official score of TASS is the harmonic mean of macro precision and macro recall.
            "harmonic_f1": 2 * precision * recall / np.maximum(1e-12, precision + recall),
            "macro_precision": precision,
            "macro_recall": recall,
            "accuracy": counts.pooled().recall,
        }


class MultiLabelScorer(Scorer):
    """Scores a list of labels for each row."""

    main_metrics = MULTI_LABEL_METRICS

    def encode(self, label_lists: Sequence[Sequence[str]]) -> NDArray:
        """Return the multi-hot matrix of shape [rows, labels]."""
        ids = {label: index for index, label in enumerate(self.labels)}
        matrix = np.zeros((len(label_lists), len(self.labels)))
        for row, labels in enumerate(label_lists):
            matrix[row, [ids[label] for label in labels]] = 1
        return matrix

    def row_statistics(self, predictions: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> NDArray:
        predicted, gold = self.encode(predictions), self.encode(references)
        exact_matches = (predicted == gold).all(axis=1)
        return np.column_stack([predicted * gold, gold, predicted, exact_matches, np.ones(len(gold))])

    def metrics(self, sums: NDArray) -> dict[str, NDArray]:
        counts, exact_matches, rows = self.class_counts(sums), sums[..., -2], sums[..., -1]
        return {"macro_f1": counts.macro_f1, "micro_f1": counts.pooled().f1, "exact_match": 100 * exact_matches / rows}


def classification_scores(predictions: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    """Return the full report of a classifier, with its confusion matrix, over the classes on either side."""
    scorer = ClassificationScorer(labels := sorted({*predictions, *references}))
    matrix = confusion_matrix(scorer.encode(references), scorer.encode(predictions), len(labels)).tolist()
    confusion = {label: dict(zip(labels, row, strict=True)) for label, row in zip(labels, matrix, strict=True)}
    return scorer.report(predictions, references) | {"confusion": confusion}


def confusion_matrix(references: NDArray, predictions: NDArray, classes: int) -> NDArray:
    """Count class ids into a matrix of shape [true class, predicted class]."""
    return np.bincount(references * classes + predictions, minlength=classes**2).reshape(classes, classes)


def most_probable(probabilities: Mapping[str, float]) -> str:
    return max(probabilities, key=probabilities.__getitem__)
