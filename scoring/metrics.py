"""What the metrics are called, and how they are printed."""

import math

TITLES = {
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "exact_match": "exact match",
    "entity_f1": "entity F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "pearson": "Pearson",
}
LOWER_IS_BETTER = {"rmse", "mae"}  # these are in the labels' own scale, and all others run to 100


def title(metric: str) -> str:
    return TITLES.get(metric, metric)


def heading(metric: str) -> str:
    return title(metric)[0].upper() + title(metric)[1:]


def figure(value: float, metric: str, sign: str = "") -> str:
    return f"{value:{sign}.{decimals_for(value, 3) if metric in LOWER_IS_BETTER else 1}f}"


def decimals_for(value: float, usual: int) -> int:
    """Errors are in the labels' own scale, so a small one takes more decimals to keep three digits."""
    return max(usual, 2 - math.floor(math.log10(abs(value)))) if 1e-30 < abs(value) < 1 else usual
