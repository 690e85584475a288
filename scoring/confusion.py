"""Scores from counts by class, thousands at a time, for selection, intervals and paired tests."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..core.errors import UserError, suggest

RESAMPLES = 1000
DRAWS_AT_ONCE = 250  # which bounds the memory
MEANS = ("macro_f1", "harmonic_f1", "macro_precision", "macro_recall", "accuracy")


class Tally(NamedTuple):
    """All that a score needs of a confusion matrix, in memory that grows with the classes and not their square."""

    right: NDArray  # each is [..., classes]
    actual: NDArray
    claimed: NDArray

    @classmethod
    def of(cls, truth: NDArray, predicted: NDArray, classes: int, weights: NDArray) -> Self:
        """From class numbers, with each row counted as often as the last axis of `weights` says."""
        rows, shape = np.arange(len(truth)), (len(truth), classes)
        marks = ((truth == predicted, truth), (np.ones(len(rows)), truth), (np.ones(len(rows)), predicted))
        return cls(*(weights @ csr_array((values, (rows, columns)), shape, float) for values, columns in marks))

    @classmethod
    def of_matrix(cls, matrix: NDArray) -> Self:
        return cls(np.diagonal(matrix), matrix.sum(axis=1), matrix.sum(axis=0))

    def by_class(self) -> dict[str, NDArray]:
        """From 0 to 100."""
        totals = {"f1": (self.actual + self.claimed) / 2, "precision": self.claimed, "recall": self.actual}
        return {name: 100 * self.right / np.maximum(0.5, total) for name, total in totals.items()}

    def score(self, metric: str, labels: Sequence[str]) -> NDArray:
        """A class counts in a mean if it occurs or is predicted."""
        classes, present = self.by_class(), (self.actual + self.claimed > 0).sum(axis=-1)
        f1, precision, recall = (each.sum(axis=-1) / np.maximum(1, present) for each in classes.values())
        # TASS's official figure is the harmonic one.
        harmonic = 2 * precision * recall / np.maximum(1e-12, precision + recall)
        accuracy = 100 * self.right.sum(axis=-1) / np.maximum(1, self.actual.sum(axis=-1))
        scores = dict(zip(MEANS, (f1, harmonic, precision, recall, accuracy), strict=True))
        scores |= {f"f1:{label}": classes["f1"][..., index] for index, label in enumerate(labels)}
        if metric not in scores:
            raise UserError(f"There is no metric '{metric}' for these labels. {suggest(metric, scores)}")
        return scores[metric]


def confusion(truth: NDArray, predicted: NDArray, classes: int) -> NDArray:
    """[true class, predicted class], from class numbers."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def score(matrix: NDArray, metric: str, labels: Sequence[str]) -> float:
    return float(Tally.of_matrix(matrix).score(metric, labels))


def in_portions(draws: int) -> Iterator[int]:
    return (min(DRAWS_AT_ONCE, draws - done) for done in range(0, draws, DRAWS_AT_ONCE))


def resampled(counts: NDArray, generator: np.random.Generator) -> Iterator[NDArray]:
    """How often each kind of row occurs in each bootstrap sample, given how often it does in the data."""
    return (generator.multinomial(counts.sum(), counts / counts.sum(), size) for size in in_portions(RESAMPLES))


def interval(samples: NDArray, decimals: int = 2) -> list[float]:
    """The central 95%."""
    return np.percentile(samples, [2.5, 97.5]).round(decimals).tolist()


def bootstrap_interval(matrix: NDArray, metric: str, labels: Sequence[str]) -> list[float]:
    truth, predicted = np.nonzero(matrix)
    draws = resampled(matrix[truth, predicted], np.random.default_rng(0))
    return interval(
        np.concatenate([Tally.of(truth, predicted, len(labels), each).score(metric, labels) for each in draws])
    )
