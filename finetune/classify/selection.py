"""Model selection on held-out rows: the selection score, the logit adjustment, and the hyperparameter search."""

import itertools
import math
import random
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...core import migrations
from ...core.stage import Metrics
from ...scoring.calibration import fit_calibration, fit_inverse_temperature
from ...tasks.task import Floats, LogitAdjustment
from .common_settings import Range
from .examples import Examples
from .settings import ClassifySettings

BIAS_GRID = np.linspace(-1.5, 1.5, 61)
INTEGER_KEYS = ("epochs", "batch_size", "max_length", "frozen_layers", "layers")


def selection_score(logits: Any, dev: Examples, metric: str | None = None) -> float:
    """Return the metric, by default the task's main one. A loss or an error is negated, so higher is better."""
    return dev.task.selection_score(logits, dev.references, metric or dev.task.metric)


def fit_adjustment(logits: Any, dev: Examples, settings: ClassifySettings) -> LogitAdjustment:
    """Return the bias and the scale that `tune_bias`, `calibrate` or the task's thresholds ask for."""
    if not (settings.tune_bias or settings.calibrate):
        return fit_thresholds(logits, dev)
    if not settings.tune_bias:
        return LogitAdjustment(*fit_calibration(logits, dev.targets))
    bias = _tune_bias(logits, dev, settings.select_by)
    return LogitAdjustment(bias, fit_inverse_temperature(logits + bias, dev.targets) if settings.calibrate else 1.0)


def fit_thresholds(logits: Any, dev: Examples) -> LogitAdjustment:
    """Return the bias that moves each label's best threshold to zero. It is zero for a task without thresholds."""
    return LogitAdjustment(0 - dev.task.tune_thresholds(logits, dev.targets))  # `0 -` avoids a stored -0.0


def _tune_bias(logits: Floats, dev: Examples, metric: str | None) -> Floats:
    """Find each class's bias by coordinate ascent. The curve is smoothed, since its sharpest peak may be luck."""
    bias = np.zeros(len(dev.labels))
    for direction in np.tile(np.eye(len(bias)), (2, 1)):
        candidates = bias * (1 - direction) + BIAS_GRID[:, None] * direction
        scores = [selection_score(logits + each, dev, metric) for each in candidates]
        curve = gaussian_filter1d(scores, sigma=4, mode="nearest")
        bias = candidates[np.argmax(curve - 1e-6 * np.abs(BIAS_GRID))]
    improves = selection_score(logits + bias, dev, metric) > selection_score(logits, dev, metric)
    return bias if improves else np.zeros_like(bias)


def sample_trials(settings: ClassifySettings) -> list[dict[str, Any]]:
    """Return the values of each trial: a grid of the lists, with the ranges sampled. No search gives one trial."""
    generator, space = random.Random(settings.seed), sorted(settings.search.items())
    lists = {key: values for key, values in space if isinstance(values, list)}
    grid = list(itertools.product(*lists.values()))
    if len(grid) > settings.trial_count:
        generator.shuffle(grid)
    return [
        dict(zip(lists, point, strict=True))
        | {key: _sample_range(key, values, generator) for key, values in space if isinstance(values, Range)}
        for point in itertools.islice(itertools.cycle(grid), settings.trial_count)
    ]


def trial_settings(settings: ClassifySettings, begun_with: str | None = None) -> list[ClassifySettings]:
    trials = (migrations.trial_values(begun_with, dict(settings), trial) for trial in sample_trials(settings))
    return [settings.changed(**values) for values in trials]


def _sample_range(key: str, bounds: Range, generator: random.Random) -> float:
    share, low, high = generator.random(), bounds.min, bounds.max
    value = low * (high / low) ** share if bounds.log else low + (high - low) * share
    return round(value) if key in INTEGER_KEYS else min(high, max(low, float(f"{value:.3g}")))


def search_report(settings: ClassifySettings, scores: list[float]) -> Metrics:
    """Return what a manifest says of a search, given each trial's selection score."""
    trials = sample_trials(settings)
    return {
        "bounds": settings.model_dump(mode="json")["search"],
        "trials": [{"settings": values, "dev_score": score} for values, score in zip(trials, scores, strict=True)],
        "chosen": trials[scores.index(max(scores))],
        "expected_best": expected_best(scores),
    }


def expected_best(scores: list[float]) -> list[float]:
    """Return the expected best score among n of these trials, for each n from 1 (after Dodge et al., 2019).

    The trials are drawn without replacement, which makes the estimate unbiased.
    """
    ranked = sorted(scores)
    return [
        round(sum(score * math.comb(below, n - 1) for below, score in enumerate(ranked)) / math.comb(len(ranked), n), 4)
        for n in range(1, len(ranked) + 1)
    ]
