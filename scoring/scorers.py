"""The scorers of classification and regression, which give reports with intervals and comparisons with p-values."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, did_you_mean
from .metrics import CLASSIFICATION_METRICS, LOWER_IS_BETTER, MULTI_LABEL_METRICS, REGRESSION_METRICS, decimals_for
from .resampling import (
    RowStatistics,
    bootstrap_sums,
    holm,
    percentile_interval,
    permuted_differences,
    two_sided_p_value,
)

DECIMALS = 4
Runs = Sequence[Sequence[Any]]  # For each run, such as each seed of a system, its prediction for every row.


class ClassCounts(NamedTuple):
    """The counts that precision, recall and F1 need, each of shape [..., classes]. The scores run from 0 to 100."""

    true_positives: NDArray
    support: NDArray
    predicted: NDArray

    @classmethod
    def from_confusion_matrix(cls, matrix: NDArray) -> Self:
        return cls(np.diagonal(matrix), matrix.sum(axis=1), matrix.sum(axis=0))

    @property
    def precision(self) -> NDArray:
        return self._percentage_of(self.predicted)

    @property
    def recall(self) -> NDArray:
        return self._percentage_of(self.support)

    @property
    def f1(self) -> NDArray:
        return self._percentage_of((self.support + self.predicted) / 2)

    @property
    def macro_f1(self) -> NDArray:
        return self.macro_average(self.f1)

    def scores(self) -> dict[str, NDArray]:
        return {"f1": self.f1, "precision": self.precision, "recall": self.recall}

    def macro_average(self, scores: NDArray) -> NDArray:
        """Average scores over the classes that occur or are predicted."""
        return scores.sum(axis=-1) / np.maximum(1, (self.support + self.predicted > 0).sum(axis=-1))

    def pooled(self) -> "ClassCounts":
        """Sum the counts over the classes, so that their scores are micro averages."""
        return ClassCounts(*(counts.sum(axis=-1) for counts in self))

    def _percentage_of(self, total: NDArray) -> NDArray:
        return 100 * self.true_positives / np.maximum(0.5, total)


@dataclass(frozen=True)
class SystemScores:
    """One system's row in a comparison. The scores are means over its seeds."""

    by_variant: dict[str, float]
    mean: float  # The mean over the variants.
    interval: list[float]
    seeds: list[float]  # Each seed's mean over the variants.
    p_value: float | None = None  # The paired test against the first system.


@dataclass(frozen=True)
class Scorer(ABC):
    """A set of metrics that are functions of statistics summed over the rows.

    The statistics begin with the three blocks of `ClassCounts`, each with a column for every one of `labels`.
    """

    labels: Sequence[str] = ()

    main_metrics: ClassVar[tuple[str, ...]]
    interval_decimals: ClassVar[int] = DECIMALS

    @abstractmethod
    def row_statistics(self, predictions: Sequence[Any], references: Sequence[Any]) -> Any:
        """Return a dense or sparse matrix of shape [rows, statistics]."""

    @abstractmethod
    def metrics(self, sums: NDArray) -> dict[str, NDArray]:
        """Compute every overall metric from sums of shape [..., statistics]."""

    def statistics(self, runs: Runs, references: Sequence[Any]) -> RowStatistics:
        return RowStatistics([self.row_statistics(run, references) for run in runs], np.ones(len(references), np.int64))

    def class_counts(self, sums: NDArray) -> ClassCounts:
        return ClassCounts(*np.split(sums[..., : 3 * len(self.labels)], 3, axis=-1))

    def metric(self, name: str, sums: NDArray) -> NDArray:
        """Compute one metric: an overall one, or one class's, which is named as in `f1:P`."""
        metrics = self.metrics(sums)
        if name not in metrics:
            for kind, scores in self.class_counts(sums).scores().items():
                metrics |= {f"{kind}:{label}": scores[..., index] for index, label in enumerate(self.labels)}
        if name not in metrics:
            raise UserError(f"There is no metric '{name}' for these labels. {did_you_mean(name, metrics)}")
        return metrics[name]

    def score(self, name: str, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        return float(self.metric(name, self.statistics([predictions], references).sums()[0]))

    def report(self, predictions: Sequence[Any], references: Sequence[Any], intervals: Sequence[str] = ()) -> dict:
        """Return every metric, the scores of each class, and bootstrap intervals.

        The main metrics have one, and so have those in `intervals`, which may be a class's, as in `f1:P`.
        """
        statistics = self.statistics([predictions], references)
        [sums] = statistics.sums()
        values = self.metrics(sums) | {name: self.metric(name, sums) for name in intervals}
        report: dict[str, Any] = {
            name: round(float(value), _decimals(name, float(value), DECIMALS)) for name, value in values.items()
        }
        [samples] = bootstrap_sums(statistics, np.random.default_rng(0))
        report["rows"] = len(references)
        report["intervals"] = {
            name: percentile_interval(self.metric(name, samples), _decimals(name, report[name], self.interval_decimals))
            for name in dict.fromkeys([*self.main_metrics, *intervals])
        }
        for name, interval in report["intervals"].items():
            # No resample of faultless rows has an error, so the bound is Clopper and Pearson's for none in so many.
            if interval[0] == 100 and name not in REGRESSION_METRICS:
                interval[0] = round(100 * 0.025 ** (1 / len(references)), self.interval_decimals)
        if self.labels:
            counts = self.class_counts(sums)
            by_class = counts.scores()
            report["classes"] = {
                label: {kind: round(float(scores[index]), DECIMALS) for kind, scores in by_class.items()}
                | {"rows": int(counts.support[index])}
                for index, label in enumerate(self.labels)
            }
        return report

    def compare(
        self, references: Sequence[Any], variants: Mapping[str, list[int]], systems: Sequence[Runs], name: str
    ) -> list[SystemScores]:
        """Score each system by its mean over the variants, and test it against the first system.

        `variants` gives the rows of each variant, within which the rows are resampled and permuted. The p-values are
        two-sided, with Holm's correction.
        """
        metric = partial(self.metric, name)

        def statistics_by_variant(runs: Runs) -> list[RowStatistics]:
            return [
                self.statistics([[run[row] for row in rows] for run in runs], [references[row] for row in rows])
                for rows in variants.values()
            ]

        results, p_values = [], []
        for system in systems:
            generator, statistics = np.random.default_rng(0), statistics_by_variant(system)
            scores = np.array([metric(variant.sums()) for variant in statistics])  # [variants, seeds]
            samples = [metric(bootstrap_sums(variant, generator)).mean(axis=0) for variant in statistics]
            interval = percentile_interval(np.mean(samples, axis=0), self.interval_decimals)
            means = dict(zip(variants, scores.mean(axis=1).tolist(), strict=True))
            results.append(SystemScores(means, float(scores.mean()), interval, scores.mean(axis=0).tolist()))
            if len(results) > 1:
                paired = statistics_by_variant([*systems[0], *system])
                permuted = [permuted_differences(variant, len(systems[0]), metric, generator) for variant in paired]
                p_values.append(two_sided_p_value(results[-1].mean - results[0].mean, np.mean(permuted, axis=0)))
        return [replace(result, p_value=p) for result, p in zip(results, [None, *holm(p_values)], strict=True)]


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


class RegressionScorer(Scorer):
    """Scores a number for each row by RMSE, MAE and Pearson's correlation."""

    main_metrics = REGRESSION_METRICS

    def row_statistics(self, predictions: Sequence[float], references: Sequence[float]) -> NDArray:
        # The values are centred, because the sums of squares of large values would lose their differences.
        x, y = np.array([predictions, references], np.float64) - fmean(references)
        return np.column_stack([(x - y) ** 2, np.abs(x - y), x, y, x * x, y * y, x * y, np.ones(len(x))])

    def metrics(self, sums: NDArray) -> dict[str, NDArray]:
        squared_error, absolute_error, x, y, xx, yy, xy, _ = np.moveaxis(sums / sums[..., -1:], -1, 0)
        x_variance, y_variance = xx - x * x, yy - y * y
        # A constant has a correlation of 0 with anything.
        both_vary = (x_variance > 1e-9 * xx) & (y_variance > 1e-9 * yy)
        pearson = 100 * (xy - x * y) / np.sqrt(np.where(both_vary, x_variance * y_variance, np.inf))
        # Adding 0 turns -0.0 into 0.0.
        return {"rmse": np.sqrt(np.maximum(0, squared_error)), "mae": absolute_error, "pearson": pearson + 0}


def classification_scores(
    predictions: Sequence[str], references: Sequence[str], intervals: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the full report of a classifier, with its confusion matrix, over the classes that occur or are named."""
    named = (name.partition(":")[2] for name in intervals if ":" in name)
    scorer = ClassificationScorer(labels := sorted({*predictions, *references, *named}))
    matrix = confusion_matrix(scorer.encode(references), scorer.encode(predictions), len(labels)).tolist()
    confusion = {label: dict(zip(labels, row, strict=True)) for label, row in zip(labels, matrix, strict=True)}
    return scorer.report(predictions, references, intervals) | {"confusion": confusion}


def confusion_matrix(references: NDArray, predictions: NDArray, classes: int) -> NDArray:
    """Count class ids into a matrix of shape [true class, predicted class]."""
    return np.bincount(references * classes + predictions, minlength=classes**2).reshape(classes, classes)


def most_probable(probabilities: Mapping[str, float]) -> str:
    return max(probabilities, key=probabilities.__getitem__)


def _decimals(metric: str, value: float, usual: int) -> int:
    return decimals_for(value, usual) if metric in LOWER_IS_BETTER else usual
