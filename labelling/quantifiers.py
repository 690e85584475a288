"""Estimators of class prevalence, from a classifier's probabilities for many texts and the labels of a few."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..scoring.resampling import RESAMPLES

Z = 1.96  # the normal quantile of a 95% interval


class Prevalence(NamedTuple):
    """The share of each class, from 0 to 1, with its 95% confidence interval."""

    share: NDArray
    low: NDArray
    high: NDArray

    @property
    def width(self) -> float:
        """The width of the widest interval."""
        return float((self.high - self.low).max())


@dataclass(frozen=True)
class LabelledSample:
    """The true classes of some texts, with a classifier's out-of-sample probabilities for them."""

    probabilities: NDArray
    targets: NDArray
    in_population: NDArray  # whether each is one of the texts whose prevalence is wanted

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: NDArray) -> Self:
        return type(self)(self.probabilities[rows], self.targets[rows], self.in_population[rows])

    @property
    def one_hot(self) -> NDArray:
        return np.eye(self.probabilities.shape[1])[self.targets]


def prediction_powered(sample: LabelledSample, probabilities: NDArray) -> Prevalence:
    """Estimate prevalence from a random sample by prediction-powered inference (Angelopoulos et al., 2023).

    The sample's shares are corrected by how its probabilities differ from the population's. They move only as far as
    the probabilities explain the labels, so a useless classifier leaves the interval that the labels alone give.
    """
    size, total = len(sample), len(probabilities)
    overlap = min(total, int(sample.in_population.sum()))
    [share], [slope] = _regression_estimate(sample, np.ones((1, size)), probabilities.mean(axis=0))
    residuals = sample.one_hot - slope * sample.probabilities
    # With the finite population correction, this is zero once every text is labelled.
    variance_factor = 1 / size + 1 / total - 2 * overlap / (size * total)
    if variance_factor < 1e-12:
        return Prevalence(*[sample.one_hot.mean(axis=0)] * 3)
    # A good model may happen to make no mistake on the sample, above all in a rare class, so two are assumed.
    unexplained = np.maximum(residuals.var(axis=0), 2 / size) / np.maximum(sample.one_hot.var(axis=0), 2 / size)
    degrees_of_freedom = max(1, size - 2)
    return _wilson_interval(share, variance_factor * unexplained * size / degrees_of_freedom)


def adjusted_count(sample: LabelledSample, probabilities: NDArray, source_mean: NDArray | None = None) -> Prevalence:
    """Estimate prevalence under label shift, by probabilistic adjusted classify and count, with a bootstrap interval.

    The estimate is the mixture of classes that would give these mean probabilities, if each class gets the same
    probabilities as in the sample. If the sample was drawn at random from other texts, pass their mean probabilities
    as `source_mean`, which narrows the interval.
    """
    generator, size, classes = np.random.default_rng(0), len(sample), range(probabilities.shape[1])
    # Even at the true mixture, the mean probabilities of a finite population have sampling noise.
    within_class = sample.probabilities - sample.one_hot @ np.linalg.lstsq(sample.one_hot, sample.probabilities)[0]
    noise = generator.normal(size=(RESAMPLES, size)) @ within_class / np.sqrt(size * len(probabilities))
    resamples = [np.bincount(generator.integers(size, size=size), minlength=size) for _ in range(RESAMPLES)]
    # All resamples are computed at once, each as the number of times that it holds each row. The first is the sample.
    counts = np.vstack([np.ones(size), *resamples])
    means = probabilities.mean(axis=0) + np.vstack([np.zeros(len(classes)), noise])
    centres = counts @ sample.probabilities / size if source_mean is None else np.tile(source_mean, (len(counts), 1))
    support = (counts @ sample.one_hot)[..., None]
    class_sums = np.stack([counts @ (sample.probabilities * sample.one_hot[:, [each]]) for each in classes], axis=1)
    class_means = (class_sums - support * centres[:, None]) / np.maximum(1, support)
    contrasts = class_means - class_means.mean(axis=1, keepdims=True)
    contrasts[np.abs(contrasts) < 1e-12] = 0  # where the classes do not differ, rounding errors must not be inverted
    # This is the change of mixture that explains the change of probabilities and sums to zero.
    shifts = np.einsum("rp,rpc->rc", means - centres, np.linalg.pinv(contrasts, rcond=1e-6))
    estimates = _clip_to_simplex(_regression_estimate(sample, counts, centres)[0] + shifts)
    share, (low, high) = estimates[0], np.percentile(estimates[1:], [2.5, 97.5], axis=0)
    # The shift may instead be a covariate shift, under which the probabilities hold. The interval covers that too.
    other = prediction_powered(replace(sample, in_population=np.zeros(len(sample), bool)), probabilities)
    return Prevalence(share, np.min([low, share, other.low], axis=0), np.max([high, share, other.high], axis=0))


def _regression_estimate(sample: LabelledSample, counts: NDArray, mean: NDArray) -> tuple[NDArray, NDArray]:
    """Regress the labels on the probabilities, and return the shares predicted at `mean` and the slope.

    There is one regression for each row of `counts`, which weights the rows of the sample.
    """
    origin, size = sample.probabilities.mean(axis=0), len(sample)
    x, y = sample.probabilities - origin, sample.one_hot
    x_mean, y_mean = counts @ x / size, counts @ y / size
    covariance = counts @ (x * y).sum(axis=1) - size * (x_mean * y_mean).sum(axis=1)
    variance = counts @ (x * x).sum(axis=1) - size * (x_mean * x_mean).sum(axis=1)
    # All classes have one slope, so that the shares sum to one.
    slope = covariance.clip(0) / variance.clip(1e-12)
    return _clip_to_simplex(y_mean + slope[:, None] * (mean - origin - x_mean)), slope


def _clip_to_simplex(shares: NDArray) -> NDArray:
    return shares.clip(0) / shares.clip(0).sum(axis=-1, keepdims=True)


def _wilson_interval(share: NDArray, inverse_size: NDArray) -> Prevalence:
    """Return Wilson's score interval, which holds for a rare class, given one over the effective sample size."""
    weight = Z**2 * inverse_size
    centre = (share + weight / 2) / (1 + weight)
    margin = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Prevalence(share, (centre - margin).clip(0, share), (centre + margin).clip(share, 1))
