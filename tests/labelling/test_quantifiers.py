"""The estimators of prevalence, on simulated classifiers."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

from simulation import simulated_logits
from tuitbert.labelling.quantifiers import LabelledSample, adjusted_count, prediction_powered


@pytest.mark.parametrize(("skill", "relative_width"), [(0.0, 1.01), (1.0, 0.93), (3.0, 0.5)])
def test_intervals_hold_the_truth_however_biased_the_model(skill, relative_width):
    generator, covered, widths = np.random.default_rng(0), [], []
    for _ in range(300):
        logits, truth = simulated_logits(generator, 1500, skill)
        probabilities, actual = softmax(logits + np.array([1.5, 0, 0]), axis=1), np.bincount(truth) / len(truth)
        sample = LabelledSample(probabilities, truth, np.ones(len(truth), bool))[np.arange(150)]
        share, low, high = prediction_powered(sample, probabilities)
        assert share.sum() == pytest.approx(1)
        covered.append((low <= actual) & (actual <= high))
        widths.append((high - low) / (2 * 1.96 * np.sqrt(actual * (1 - actual) * (1 / 150 - 1 / 1500))))
    assert np.mean(covered, axis=0).min() > 0.92
    assert np.mean(widths) < relative_width


def test_a_useless_model_leaves_wilsons_interval_and_a_census_none():
    truth, blank = np.repeat([0, 1], [160, 40]), np.full((10**6, 2), 0.5)
    sample = LabelledSample(blank[:200], truth, np.ones(200, bool))
    _, low, high = prediction_powered(sample, blank)
    assert (low[1], high[1]) == pytest.approx(binomtest(40, 200).proportion_ci(method="wilson"), abs=1e-3)
    np.testing.assert_allclose(prediction_powered(sample, blank[:200]), [[0.8, 0.2]] * 3)


def test_the_adjusted_count_finds_a_prevalence_that_the_labelled_rows_do_not_have():
    generator, other = np.random.default_rng(0), np.array([0.15, 0.25, 0.6])
    (logits, truth), (new, _) = simulated_logits(generator, 600, 1.5), simulated_logits(generator, 5000, 1.5, other)
    sample, probabilities = LabelledSample(softmax(logits, axis=1), truth, np.zeros(600, bool)), softmax(new, axis=1)
    (share, low, high), unadjusted = adjusted_count(sample, probabilities), prediction_powered(sample, probabilities)
    np.testing.assert_allclose(share, other, atol=0.1)
    assert (low < other).all() and (other < high).all()
    assert low[2] == unadjusted.low[2] < unadjusted.high[2] < other[2]


def test_the_adjusted_count_of_a_constant_model_is_the_sample_s_own_share():
    targets, constant = np.repeat([0, 1, 2], [11, 8, 1]), np.tile([0.5, 0.42, 0.08], (300, 1))
    share, low, high = adjusted_count(LabelledSample(constant[:20], targets, np.zeros(20, bool)), constant)
    np.testing.assert_allclose(share, [0.55, 0.4, 0.05])
    assert (low < share).all() and (share < high).all() and (high - low).max() < 0.5
