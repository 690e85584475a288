"""Estimates a mean or a share, in a file and in its groups, from predictions for all texts and the labels of a few.

For the file this is the regression estimator, or prediction-powered inference (Angelopoulos et al., 2023): the labels
are regressed on the predictions, so a useless labeller leaves the interval that the labels alone give. For groups it is
the nested error model of small area estimation (Battese, Harter and Fuller, 1988). Each group has an error of its own,
which is shrunk towards zero until the group's labels show it.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)
OUTSIDE = -1  # the row, or the group, of a labelled text that is not in the file
MAX_COMPARED_GROUPS = 1000
FEW_GROUP_LABELS = 10  # with fewer, a group's labels say too little by themselves

# These priors were chosen on simulated labellers and on IroSvA's topics.
# The spread of the groups' own errors, relative to that of one text's error, is exponential with this mean.
GROUP_SPREADS, MEAN_GROUP_SPREAD = np.geomspace(0.01, 3, 24), 0.15
# A weak labeller understates the gaps between groups. These are the mean and deviation of how much of the most that it
# can understate them is put back: all of it under label shift, and none under covariate shift.
LABEL_SHIFT, MAX_UNDERSTATEMENT = (0.35, 0.45), 5
# The prior variance of the standardised coefficients of all other labels' predictions, beside a label's own.
OTHER_PREDICTIONS = 0.1


@dataclass(frozen=True)
class Survey:
    """Predictions for all the texts of a file, and the true values of a random sample."""

    predictions: NDArray  # [texts, columns]; the first columns are for those of `targets`, and others may follow
    sample_predictions: NDArray  # [sample, columns], by a labeller that has not learnt these texts
    targets: NDArray  # [sample, labels]: 0 or 1 for a label, or one column of ratings
    rows: NDArray  # the row of each sampled text among `predictions`, or OUTSIDE
    are_shares: bool = True
    are_exclusive: bool = True  # whether a text has exactly one label
    # Whether the sample was predicted by the folds' uncalibrated models, whose level may not be the final one's.
    may_be_offset: bool = False


class Estimates(NamedTuple):
    """Estimates of shape [groups, labels], with their 95% intervals. Shares run from 0 to 1."""

    value: NDArray
    low: NDArray
    high: NDArray


class Differences(NamedTuple):
    """For each group and label, the other group from which it differs most clearly, or OUTSIDE if none is compared.

    The intervals hold together, for all the pairs and labels, 95 times in 100.
    """

    other: NDArray
    value: NDArray
    low: NDArray
    high: NDArray


class _Posterior(NamedTuple):
    """One label's mean in each group. Its covariance is `loadings @ loadings.T + diag(noise)`."""

    mean: NDArray
    loadings: NDArray
    noise: NDArray
    text_variance: float  # of the label, from one text to another

    @property
    def variance(self) -> NDArray:
        return np.square(self.loadings).sum(axis=1) + self.noise


def estimate(survey: Survey, groups: NDArray | None = None) -> tuple[Estimates, Differences]:
    """Return the estimates for each group, numbered from 0, or without `groups` for the whole file as one."""
    groups = np.zeros(len(survey.predictions), np.int64) if groups is None else groups
    sizes = np.bincount(groups)
    sampled = np.where(survey.rows == OUTSIDE, OUTSIDE, groups[survey.rows])
    regressors = _standardised(survey)
    posteriors = [_posterior(survey, regressors, label, groups, sampled) for label in range(survey.targets.shape[1])]
    mean, variance = np.array([(each.mean, each.variance) for each in posteriors]).transpose(1, 2, 0)
    if survey.are_shares:
        mean = mean.clip(1e-9, 1 - 1e-9)
        mean = mean / mean.sum(axis=1, keepdims=True) if survey.are_exclusive else mean
    low, high = mean - Z * np.sqrt(variance), mean + Z * np.sqrt(variance)
    if survey.are_shares:
        wilson = _wilson_interval(mean, variance / [each.text_variance for each in posteriors])
        # Wilson's interval never reaches a group that has none of a label, or nothing else, so there both are covered.
        both = np.minimum(low, wilson.low).clip(0), np.maximum(high, wilson.high).clip(max=1)
        low, high = both if len(sizes) > 1 else wilson[1:]
    # The labelled texts are known, so only the rest of each group is estimated.
    sums, labelled = _sums(survey.targets, sampled, len(sizes)), _sums(np.ones((len(sampled), 1)), sampled, len(sizes))
    unknown = 1 - labelled / sizes[:, None]
    estimates = Estimates(*(sums / sizes[:, None] + unknown * each for each in (mean, low, high)))

    alone, alone_variance = _from_labels_alone(survey, sums, labelled)
    alpha = ALPHA / (1 if survey.are_exclusive and len(posteriors) == 2 else len(posteriors))
    compared = []
    for label, each in enumerate(posteriors):
        # Even groups that were drawn by lot would differ a little, so that much is never called a difference.
        noise = each.noise * unknown[:, 0] ** 2 + each.text_variance / sizes
        pooled = _Posterior(estimates.value[:, label], each.loadings * unknown, noise, each.text_variance)
        direct = _Posterior(alone[:, label], np.zeros((len(sizes), 0)), alone_variance[:, label], each.text_variance)
        compared.append(_clearest_differences(pooled, direct, sizes, alpha))
    other, *figures = map(np.column_stack, zip(*compared, strict=True))
    return estimates, Differences(other, *(np.clip(figures, -1, 1) if survey.are_shares else figures))


def _standardised(survey: Survey) -> tuple[NDArray, NDArray]:
    """Return the regressors of all the texts and of the sample: a constant, and the standardised predictions."""
    centre, scale = survey.predictions.mean(axis=0), survey.predictions.std(axis=0)
    sample_centre = survey.sample_predictions.mean(axis=0) if survey.may_be_offset else centre
    scale = np.where(scale > 1e-9 * np.abs(centre), scale, np.inf)  # A constant prediction becomes zero.
    everywhere, sample = (survey.predictions - centre) / scale, (survey.sample_predictions - sample_centre) / scale
    return np.insert(everywhere, 0, 1, axis=1), np.insert(sample, 0, 1, axis=1)


def _ridge(x: NDArray, y: NDArray, label: int, are_shares: bool) -> tuple[NDArray, NDArray, float, float]:
    """Regress one label on the predictions. Return the slopes, and the variances of their prior, the errors and `y`."""
    size = len(y)
    # A good labeller may happen to make no mistake on the sample, above all in a rare class, so two are assumed.
    text_variance = max(float(y.var()), 2 / size if are_shares else 1e-30)
    least_squares = 2 * (1 if are_shares else text_variance)
    prior = np.full(x.shape[1], text_variance * (OTHER_PREDICTIONS if x[:, 1 + label].any() else 1) / (x.shape[1] - 1))
    prior[[0, 1 + label]] = np.inf, text_variance
    inverse = np.linalg.inv(x.T @ x + np.diag(text_variance / prior))
    slopes, parameters = inverse @ x.T @ y, np.trace(inverse @ x.T @ x)
    # The divisor also widens the normal interval to about Student's.
    variance = max(np.square(y - x @ slopes).sum(), least_squares) / max(1, size - parameters - 2)
    return slopes, prior, min(variance, text_variance * size / max(1, size - 3)), text_variance


def _posterior(
    survey: Survey, regressors: tuple[NDArray, NDArray], label: int, groups: NDArray, sampled: NDArray
) -> _Posterior:
    """Estimate one label among each group's unlabelled texts, averaging over how far the groups' own errors spread."""
    (everywhere, x), sizes, origin = regressors, np.bincount(groups), survey.targets[:, label].mean()
    y, count = (
        survey.targets[:, label] - origin,
        len(sizes),
    )  # The squares of large ratings would lose their differences.
    slopes, prior, variance, text_variance = _ridge(x, y, label, survey.are_shares)

    # One more regressor is the gap between a group's mean prediction and the file's. Labelled texts from elsewhere
    # have their gap too, which OUTSIDE finds in the last place.
    fitted, outside = everywhere @ slopes, x[sampled == OUTSIDE] @ slopes
    gaps = np.append(_reliable_gaps(fitted, groups), outside.mean() - fitted.mean() if len(outside) else 0)
    understatement = variance / max(fitted.var(), variance / MAX_UNDERSTATEMENT)
    shift, shift_deviation = understatement * np.array(LABEL_SHIFT)
    x, y = np.column_stack([x, gaps[sampled]]), y - shift * gaps[sampled]
    precision = np.diag(variance / np.append(prior, shift_deviation**2))

    labelled = np.bincount(sampled[sampled != OUTSIDE], minlength=count)
    x_sums, y_sums = _sums(x, sampled, count), _sums(y[:, None], sampled, count)[:, 0]
    rest = np.maximum(1, sizes - labelled)
    unlabelled = np.where(np.isin(np.arange(len(groups)), survey.rows), OUTSIDE, groups)
    rest_x = np.column_stack([_sums(everywhere, unlabelled, count) / rest[:, None], gaps[:-1]])

    spreads = GROUP_SPREADS if count > 1 else np.zeros(1)
    log_weights, fits = [], []
    for spread in spreads:
        pull = spread**2 / (1 + labelled * spread**2)  # how far one labelled row moves its group's own error
        inverse = np.linalg.inv(x.T @ x - (x_sums.T * pull) @ x_sums + precision)
        moments = x.T @ y - (x_sums.T * pull) @ y_sums
        misfit = (y @ y - pull @ y_sums**2 - moments @ inverse @ moments) / variance
        log_weights.append((np.linalg.slogdet(inverse)[1] - np.log1p(labelled * spread**2).sum() - misfit) / 2)
        design = rest_x - pull[:, None] * x_sums
        mean = design @ inverse @ moments + pull * y_sums + shift * gaps[:-1]
        # One group may err far more than the rest. The more its labels were overruled, the less sure its estimate is.
        overruled = (y_sums - x_sums @ inverse @ moments) / np.maximum(1, labelled) * (1 - labelled * pull)
        noise = variance * (pull + 1 / rest) + labelled * pull * overruled**2
        fits.append((mean, design @ np.linalg.cholesky(inverse) * variance**0.5, noise))
    # The spreads are evenly spaced in their logarithm, so each stands for a stretch as long as itself.
    weights = np.exp(np.array(log_weights) - max(log_weights) - spreads / MEAN_GROUP_SPREAD) * (spreads + 1e-30)
    weights /= weights.sum()
    means, loadings, noises = map(np.array, zip(*fits, strict=True))
    mean = weights @ means
    loadings = np.concatenate([loadings, (means - mean)[..., None]], axis=2) * np.sqrt(weights)[:, None, None]
    # With an offset, the predictions say nothing of the file's level, which only the labels then show.
    level = survey.may_be_offset * max(0, text_variance - variance) * (1 / len(y) + 1 / rest.sum())
    # Labels from elsewhere may also hide a shift in their own noise, which grows as the labeller understates it.
    level += len(outside) / len(y) * understatement * variance / len(y)
    loadings = np.hstack([*loadings, np.full((count, 1), level**0.5)])
    return _Posterior(origin + mean, loadings, weights @ noises, text_variance)


def _reliable_gaps(values: NDArray, groups: NDArray) -> NDArray:
    """Return how far each group's mean is from that of all, shrunk by the part of it that chance would give."""
    sizes = np.bincount(groups)
    gaps, noise = np.bincount(groups, values) / sizes - values.mean(), values.var() / sizes
    between = max(0, np.average(gaps**2 - noise, weights=sizes))
    return gaps * between / (between + noise + 1e-300)


def _sums(values: NDArray, groups: NDArray, count: int) -> NDArray:
    """Sum the rows of each group."""
    sums = np.zeros((count + 1, values.shape[1]))  # OUTSIDE takes the last
    np.add.at(sums, groups, values)
    return sums[:-1]


def _wilson_interval(share: NDArray, inverse_size: NDArray) -> Estimates:
    """Return Wilson's score interval, which holds for a rare class, given one over the effective sample size."""
    weight = Z**2 * inverse_size
    centre = (share + weight / 2) / (1 + weight)
    margin = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Estimates(share, (centre - margin).clip(0, share), (centre + margin).clip(share, 1))


def _from_labels_alone(survey: Survey, sums: NDArray, labelled: NDArray) -> tuple[NDArray, NDArray]:
    """Return each group's mean label and its variance. Shares get a yes and a no added (Agresti and Caffo, 2000)."""
    size = labelled + 2 if survey.are_shares else np.maximum(1, labelled)
    mean = (sums + survey.are_shares) / size
    # A small group whose labels happen to agree must not look certain, so the whole sample's variance is the least.
    variance = np.maximum(survey.targets.var(axis=0, ddof=1), mean * (1 - mean) if survey.are_shares else 0)
    return mean, np.where(labelled < FEW_GROUP_LABELS, np.inf, variance / size)


def _clearest_differences(pooled: _Posterior, direct: _Posterior, sizes: NDArray, alpha: float) -> Differences:
    """Compare every pair of groups on one label, with Bonferroni's correction.

    Shrinking hides a gap that the labeller does not see, and the labels alone miss one that it does. So each estimator
    gets half of `alpha`, and the interval is what both of theirs allow.
    """
    other, figures = np.full(len(sizes), OUTSIDE), np.zeros((3, len(sizes)))
    if (count := len(chosen := np.argsort(-sizes, kind="stable")[:MAX_COMPARED_GROUPS])) > 1:
        z, gaps, margins = NormalDist().inv_cdf(1 - alpha / 2 / (count * (count - 1))), [], []
        for each in (pooled, direct):
            mean, variance, loadings = each.mean[chosen], each.variance[chosen], each.loadings[chosen]
            gaps.append(mean[:, None] - mean)
            margins.append(z * np.sqrt(variance[:, None] + variance - 2 * loadings @ loadings.T))
        low = np.minimum(gaps[0], np.subtract(gaps, margins).max(axis=0))
        high = np.maximum(gaps[0], np.add(gaps, margins).min(axis=0))
        pairs = np.arange(count), np.where(np.eye(count), -1, np.abs(low + high) / (high - low + 1e-300)).argmax(axis=1)
        other[chosen], figures[:, chosen] = chosen[pairs[1]], [each[pairs] for each in (gaps[0], low, high)]
    return Differences(other, *figures)
