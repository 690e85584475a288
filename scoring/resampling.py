"""The bootstrap and the paired permutation test, for any metric that is a function of sums over the rows.

A resample is a weight for each row, so that hundreds of them take one matrix product.
"""

from collections.abc import Callable, Iterator, Sequence
from math import lcm
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .metrics import LOWER_IS_BETTER, decimals_for

RESAMPLES = 1000
PERMUTATIONS = 9_999
BATCH_SIZE = 250  # The resamples are drawn in batches to bound the memory.


class RowStatistics(NamedTuple):
    """The sufficient statistics of each row, for one or more runs on the same rows."""

    runs: Sequence[Any]  # For each run, a dense or sparse matrix of shape [rows, statistics].
    counts: NDArray[np.int64]  # Identical rows may be stored once, with how often they occur.

    def sums(self, weights: NDArray | None = None) -> NDArray:
        """Return the sums over the rows as [runs, ..., statistics], given weights of shape [..., rows]."""
        weights = (self.counts if weights is None else weights).astype(np.float64)
        return np.array([weights @ run for run in self.runs])


def bootstrap_sums(statistics: RowStatistics, generator: np.random.Generator) -> NDArray:
    """Resample the rows with replacement, and return the sums as [runs, resamples, statistics]."""
    rows = statistics.counts.sum()
    weights = (generator.multinomial(rows, statistics.counts / rows, size) for size in _batch_sizes(RESAMPLES))
    return np.concatenate([statistics.sums(batch) for batch in weights], axis=1)


def percentile_interval(samples: NDArray, decimals: int = 2) -> list[float]:
    """Return the 95% confidence interval of a metric from its bootstrap samples."""
    return np.percentile(samples, [2.5, 97.5]).round(decimals).tolist()


def permuted_differences(
    statistics: RowStatistics, first_runs: int, metric: Callable[[NDArray], NDArray], generator: np.random.Generator
) -> NDArray:
    """Return the null distribution of the difference between two systems, by approximate randomisation.

    The first `first_runs` runs are one system's seeds, and the rest are the other's. In each permutation, the two
    systems swap their predictions for a row with probability one half, in all their seeds together.
    """
    runs, counts = statistics
    second_runs = len(runs) - first_runs
    # Seeds are repeated until both systems have as many, which leaves each system's mean unchanged.
    pairs = range(lcm(first_runs, second_runs))
    first, second = [pair % first_runs for pair in pairs], [first_runs + pair % second_runs for pair in pairs]
    change_per_swap = RowStatistics([runs[b] - runs[a] for a, b in zip(first, second, strict=True)], counts)
    sums, differences = statistics.sums()[:, None], []
    for size in _batch_sizes(PERMUTATIONS):
        shape = (size, len(counts))
        swaps = generator.binomial(counts, 0.5, shape) if counts.max() > 1 else generator.integers(0, 2, shape)
        change = change_per_swap.sums(swaps)
        differences.append((metric(sums[first] + change) - metric(sums[second] - change)).mean(axis=0))
    return np.concatenate(differences)


def two_sided_p_value(observed: float, permuted: NDArray) -> float:
    """Return the share of permutations, counting the observed one, whose difference is at least as large."""
    return float(((np.abs(permuted) >= abs(observed) - 1e-9).sum() + 1) / (len(permuted) + 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for multiple comparisons with the Holm-Bonferroni method."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(1, adjusted)[np.argsort(order)].tolist()


def design_effect(values: NDArray, groups: NDArray) -> float:
    """Return the factor, at least 1, by which clustering inflates the variance of the values' mean (Kish, 1965)."""
    deviations = values - values.mean()
    return max(1.0, float((np.bincount(groups, deviations) ** 2).sum() / max(1e-12, (deviations**2).sum())))


def widen_interval(score: float, interval: list[float], factor: float, metric: str) -> list[float]:
    """Stretch a confidence interval around its score, within the range of the metric."""
    bounds = (0, np.inf) if metric in LOWER_IS_BETTER else (-100 if metric == "pearson" else 0, 100)
    return np.clip(score + factor * (np.array(interval) - score), *bounds).round(decimals_for(score, 4)).tolist()


def _batch_sizes(total: int) -> Iterator[int]:
    return (min(BATCH_SIZE, total - done) for done in range(0, total, BATCH_SIZE))
