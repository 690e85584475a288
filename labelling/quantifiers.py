"""Estimators of class prevalence, from a classifier's probabilities for many texts and the labels of a few."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..scoring.confusion import RESAMPLES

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
    share, residuals = _regression_estimate(sample, probabilities.mean(axis=0))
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
    generator, mean = np.random.default_rng(0), probabilities.mean(axis=0)

    def estimate(rows: LabelledSample, noise: NDArray | float) -> NDArray:
        one_hot = rows.one_hot
        centre = rows.probabilities.mean(axis=0) if source_mean is None else source_mean
        class_means = one_hot.T @ (rows.probabilities - centre) / np.maximum(1, one_hot.sum(axis=0))[:, None]
        source_share, _ = _regression_estimate(rows, centre)
        # This is the change of mixture that explains the change of probabilities and sums to zero.
        shift = (mean + noise - centre) @ np.linalg.pinv(class_means - class_means.mean(axis=0), rcond=1e-6)
        return _clip_to_simplex(source_share + shift)

    # Even at the true mixture, the mean probabilities of a finite population have sampling noise.
    within_class = sample.probabilities - sample.one_hot @ np.linalg.lstsq(sample.one_hot, sample.probabilities)[0]
    noises = generator.normal(size=(RESAMPLES, len(sample))) @ within_class / np.sqrt(len(sample) * len(probabilities))
    draws = [estimate(sample[generator.integers(len(sample), size=len(sample))], noise) for noise in noises]
    share, (low, high) = estimate(sample, 0), np.percentile(draws, [2.5, 97.5], axis=0)
    # The shift may instead be a covariate shift, under which the probabilities hold. The interval covers that too.
    other = prediction_powered(replace(sample, in_population=np.zeros(len(sample), bool)), probabilities)
    return Prevalence(share, np.min([low, share, other.low], axis=0), np.max([high, share, other.high], axis=0))


def _regression_estimate(sample: LabelledSample, mean: NDArray) -> tuple[NDArray, NDArray]:
    """Regress the labels on the probabilities, and return the shares predicted at `mean` and the residuals."""
    label_mean, sample_mean = sample.one_hot.mean(axis=0), sample.probabilities.mean(axis=0)
    x, y = sample.probabilities - sample_mean, sample.one_hot - label_mean
    # All classes have one slope, so that the shares sum to one.
    slope = max(0, (x * y).sum()) / max(1e-12, (x**2).sum())
    return _clip_to_simplex(label_mean + slope * (mean - sample_mean)), y - slope * x


def _clip_to_simplex(shares: NDArray) -> NDArray:
    return shares.clip(0) / shares.clip(0).sum()


def _wilson_interval(share: NDArray, inverse_size: NDArray) -> Prevalence:
    """Return Wilson's score interval, which holds for a rare class, given one over the effective sample size."""
    weight = Z**2 * inverse_size
    centre = (share + weight / 2) / (1 + weight)
    margin = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Prevalence(share, (centre - margin).clip(0, share), (centre + margin).clip(share, 1))
