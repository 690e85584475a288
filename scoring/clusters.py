"""Intervals for rows that come in groups, such as one author's, and so tell less than as many separate rows."""

import numpy as np
from numpy.typing import NDArray

from .metrics import LOWER_IS_BETTER, decimals_for


def design_effect(values: NDArray, groups: NDArray) -> float:
    """How many times the variance of the values' mean exceeds that of independent rows (Kish, 1965). At least 1."""
    deviations = values - values.mean()
    return max(1.0, float((np.bincount(groups, deviations) ** 2).sum() / max(1e-12, (deviations**2).sum())))


def widened(score: float, interval: list[float], factor: float, metric: str) -> list[float]:
    bounds = (0, np.inf) if metric in LOWER_IS_BETTER else (-100 if metric == "pearson" else 0, 100)
    return np.clip(score + factor * (np.array(interval) - score), *bounds).round(decimals_for(score, 4)).tolist()
