"""The base class that turns a task's metrics into reports with intervals and comparisons with p-values."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, did_you_mean
from .metrics import LOWER_IS_BETTER, decimals_for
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
        """Return every metric, the scores of each class, and bootstrap intervals, by default of the main metrics."""
        statistics = self.statistics([predictions], references)
        [sums] = statistics.sums()
        report: dict[str, Any] = {
            name: round(float(value), _decimals(name, float(value), DECIMALS))
            for name, value in self.metrics(sums).items()
        }
        samples = self.metrics(bootstrap_sums(statistics, np.random.default_rng(0))[0])
        report["rows"] = len(references)
        report["intervals"] = {
            name: percentile_interval(samples[name], _decimals(name, report[name], self.interval_decimals))
            for name in intervals or self.main_metrics
        }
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


def _decimals(metric: str, value: float, usual: int) -> int:
    return decimals_for(value, usual) if metric in LOWER_IS_BETTER else usual
