"""The names of the metrics, and how their values are printed. This module imports nothing heavy."""

import math

# The metrics that are shown for each task and have a confidence interval. The first is the primary one.
CLASSIFICATION_METRICS = ("macro_f1", "accuracy")
MULTI_LABEL_METRICS = ("macro_f1", "micro_f1", "exact_match")
REGRESSION_METRICS = ("rmse", "pearson")
TAGGING_METRICS = ("entity_f1", "accuracy")

LOWER_IS_BETTER = {"rmse", "mae"}  # These errors are on the scale of the labels. Every other metric runs to 100.
TITLES = {
    "macro_f1": "macro-F1",
    "harmonic_f1": "harmonic F1",
    "micro_f1": "micro-F1",
    "exact_match": "exact match",
    "entity_f1": "entity F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "pearson": "Pearson",
}


def title(metric: str) -> str:
    """Return the metric's name as it is written in a sentence."""
    return f"F1 of {metric.removeprefix('f1:')}" if metric.startswith("f1:") else TITLES.get(metric, metric)


def heading(metric: str) -> str:
    """Return the metric's name as it is written above a column."""
    return title(metric)[0].upper() + title(metric)[1:]


def format_score(value: float, metric: str, sign: str = "") -> str:
    """Format a score with one decimal, or an error with at least three. With `sign="+"` the sign always shows."""
    decimals = decimals_for(value, 3) if metric in LOWER_IS_BETTER else 1
    return f"{value:{sign}.{decimals}f}"


def decimals_for(value: float, usual: int) -> int:
    """Return `usual`, or more decimals if a small value needs them to keep three significant digits."""
    return max(usual, 2 - math.floor(math.log10(abs(value)))) if 1e-30 < abs(value) < 1 else usual


def round_significant(value: float, digits: int) -> float:
    """Round to `digits` decimals or, below 0.1, to that many significant digits."""
    return round(value, digits) if abs(value) >= 0.1 else float(f"{value:.{digits}g}")
