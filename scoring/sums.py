"""Intervals and paired tests for any metric that is a function of sums over the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .comparison import ROUNDS, Standing, holm
from .confusion import in_portions, interval, resampled
from .metrics import LOWER_IS_BETTER, decimals_for

Measure = Callable[[NDArray], NDArray]  # from sums of [..., counts]
System = Mapping[str, NDArray]  # for each variant, [seeds, rows, counts]
DECIMALS = 4


def _decimals(metric: str, value: Any) -> int:
    return decimals_for(float(value), DECIMALS) if metric in LOWER_IS_BETTER else DECIMALS


def report(tallies: NDArray, metrics: Callable[[NDArray], dict[str, NDArray]], chief: Sequence[str]) -> dict[str, Any]:
    """From [rows, counts]. The `chief` metrics get an interval, and those named `figure:label` go under `classes`."""
    scores, classes = {}, {}
    for key, value in metrics(tallies.sum(axis=0)).items():
        name, _, label = key.partition(":")
        home = classes.setdefault(label, {}) if label else scores
        home[name] = int(value) if name == "rows" else round(float(value), _decimals(name, value))
    samples = metrics(_resampled_sums(tallies, np.random.default_rng(0)))
    intervals = {name: interval(samples[name], _decimals(name, scores[name])) for name in chief}
    scores |= {"rows": len(tallies), "intervals": intervals}
    return scores | ({"classes": classes} if classes else {})


def standings(systems: Sequence[System], measure: Measure) -> list[Standing]:
    """As `comparison.standings` does for classes."""
    rows, p_values = [], []
    for system in systems:
        generator = np.random.default_rng(0)
        scores = np.array([measure(table.sum(axis=1)) for table in system.values()])
        samples = np.mean([measure(_resampled_sums(table, generator)).mean(axis=0) for table in system.values()], 0)
        means = dict(zip(system, scores.mean(axis=1).tolist(), strict=True))
        rows.append(Standing(means, float(scores.mean()), interval(samples, DECIMALS), scores.mean(axis=0).tolist()))
        if len(rows) > 1:
            gaps = np.mean([_swapped_gaps(systems[0][name], system[name], measure, generator) for name in system], 0)
            p_values.append(((np.abs(gaps) >= abs(rows[-1].mean - rows[0].mean) - 1e-9).sum() + 1) / (ROUNDS + 1))
    return [replace(row, p_value=p_value) for row, p_value in zip(rows, [None, *holm(p_values)], strict=True)]


def _resampled_sums(tallies: NDArray, generator: np.random.Generator) -> NDArray:
    """From [..., rows, counts] to [..., samples, counts]."""
    draws = resampled(np.ones(tallies.shape[-2], np.int64), generator)
    return np.concatenate([each.astype(np.float64) @ tallies for each in draws], axis=-2)


def _swapped_gaps(one: NDArray, other: NDArray, measure: Measure, generator: np.random.Generator) -> NDArray:
    """Between two systems, after each row's predictions have changed sides on a coin's toss."""
    seeds = np.arange(lcm(len(one), len(other)))
    one, other = one[seeds % len(one)], other[seeds % len(other)]
    ours, theirs, difference, gaps = one.sum(axis=1, keepdims=True), other.sum(axis=1, keepdims=True), other - one, []
    for size in in_portions(ROUNDS):
        moved = generator.integers(0, 2, (size, one.shape[1])).astype(np.float64) @ difference
        gaps.append((measure(ours + moved) - measure(theirs - moved)).mean(axis=0))
    return np.concatenate(gaps)
