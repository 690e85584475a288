"""What is chosen on held-out rows: the score that ranks epochs and trials, a bias for each class, and a scale."""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...inference.classifier import Floats
from ...scoring.calibration import fitted_calibration, fitted_scale
from ...tasks.task import Adjustment
from .examples import Examples
from .settings import ClassifySettings

SHIFTS = np.linspace(-1.5, 1.5, 61)


def fitted_adjustment(logits: Any, dev: Examples, settings: ClassifySettings) -> Adjustment:
    if not (settings.tune_bias or settings.calibrate):
        return at_thresholds(logits, dev)
    if not settings.tune_bias:
        return Adjustment(*fitted_calibration(logits, dev.targets))
    bias = tuned_bias(logits, dev, settings.select_by)
    return Adjustment(bias, fitted_scale(logits + bias, dev.targets) if settings.calibrate else 1.0)


def at_thresholds(logits: Any, dev: Examples) -> Adjustment:
    """It moves each label's best threshold to zero. Most tasks have none."""
    return Adjustment(0 - dev.task.thresholds(logits, dev.targets))


def dev_score(logits: Any, dev: Examples, metric: str | None = None) -> float:
    """Higher is better, so a loss or an error is negated. The default metric is the task's chief one."""
    return dev.task.merit(logits, dev.truths, metric or dev.task.metric)


def tuned_bias(logits: Floats, dev: Examples, metric: str | None) -> Floats:
    """One class at a time. The curve is smoothed first, since on a small dev split its sharpest peak is luck."""
    bias = np.zeros(len(dev.labels))
    for direction in np.tile(np.eye(len(bias)), (2, 1)):
        candidates = bias * (1 - direction) + SHIFTS[:, None] * direction
        curve = gaussian_filter1d(
            [dev_score(logits + each, dev, metric) for each in candidates], sigma=4, mode="nearest"
        )
        bias = candidates[np.argmax(curve - 1e-6 * np.abs(SHIFTS))]
    return bias if dev_score(logits + bias, dev, metric) > dev_score(logits, dev, metric) else np.zeros_like(bias)
