"""Scores from confusion matrices, thousands at a time, for selection, intervals and paired tests."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, suggest

RESAMPLES = 1000


def confusion(truth: NDArray, predicted: NDArray, classes: int) -> NDArray:
    """[true class, predicted class], from class numbers."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def score(matrices: NDArray, metric: str, labels: Sequence[str]) -> NDArray:
    """From 0 to 100, for each matrix in the last two axes. A class counts if it occurs or is predicted."""
    right, actual, claimed = np.diagonal(matrices, axis1=-2, axis2=-1), matrices.sum(axis=-1), matrices.sum(axis=-2)
    present = np.maximum(1, (actual + claimed > 0).sum(axis=-1))
    f1 = 2 * right / np.maximum(1, actual + claimed)
    precision, recall = ((right / np.maximum(1, total)).sum(axis=-1) / present for total in (claimed, actual))
    scores = {
        "macro_f1": f1.sum(axis=-1) / present,
        "harmonic_f1": 2 * precision * recall / np.maximum(1e-12, precision + recall),
        "macro_precision": precision,
        "macro_recall": recall,
        "accuracy": right.sum(axis=-1) / np.maximum(1, actual.sum(axis=-1)),
        **{f"f1:{label}": f1[..., index] for index, label in enumerate(labels)},
    }
    if metric not in scores:
        raise UserError(f"There is no metric '{metric}' for these labels. {suggest(metric, scores)}")
    return 100 * scores[metric]


def resampled(matrix: NDArray, generator: np.random.Generator) -> NDArray:
    """The matrices of bootstrap samples. Drawing rows with replacement is drawing from the cells."""
    total = int(matrix.sum())
    return generator.multinomial(total, matrix.ravel() / total, RESAMPLES).reshape(-1, *matrix.shape)


def interval(samples: NDArray) -> list[float]:
    """The central 95%."""
    return np.percentile(samples, [2.5, 97.5]).round(2).tolist()


def swapped(
    truth: NDArray, first: NDArray, second: NDArray, classes: int, generator: np.random.Generator, rounds: int
) -> tuple[NDArray, NDArray]:
    """Two systems' matrices after each row's two predictions have changed places on a coin's toss, many times."""
    kinds, counts = np.unique(np.stack([truth, first, second])[:, first != second], axis=1, return_counts=True)
    shift = np.zeros((rounds, classes, classes), np.int64)
    for (true, ours, theirs), count in zip(kinds.T, counts, strict=True):
        moved = generator.binomial(count, 0.5, rounds)
        shift[:, true, ours] -= moved
        shift[:, true, theirs] += moved
    return confusion(truth, first, classes) + shift, confusion(truth, second, classes) - shift
