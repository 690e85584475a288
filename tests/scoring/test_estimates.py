"""Calibration, shares, the domain and the choice of texts, on simulated classifiers."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

from support import DEMO
from tuitbert.corpus.readers import read_records
from tuitbert.scoring.calibration import expected_accuracy, fitted_calibration, fitted_scale, reliability
from tuitbert.scoring.domain import Domain
from tuitbert.scoring.doubts import disbelieved, least_sure, varied
from tuitbert.scoring.resemblance import strangeness
from tuitbert.scoring.shares import Sample, from_error_rates, from_random_sample

MIX = np.array([0.5, 0.42, 0.08])


def simulated(generator, size, skill, mix=MIX):
    """Logits that are exactly calibrated, with the true classes."""
    truth = generator.choice(len(mix), size, p=mix)
    return skill * (skill * np.eye(len(mix))[truth] + generator.normal(size=(size, len(mix)))) + np.log(MIX), truth


def test_the_fitted_scale_undoes_overconfidence():
    logits, truth = simulated(np.random.default_rng(0), 3000, 1.2)
    scale = fitted_scale(4 * logits, truth)
    assert scale == pytest.approx(0.25, rel=0.1)
    before, after = (reliability(softmax(each * logits, axis=1), truth)["error"] for each in (4, 4 * scale))
    assert after < 0.03 and before > 0.15


def test_a_few_rows_without_a_mistake_do_not_give_certainty():
    logits = np.array([[1.0, 0, -1e4], [0, 1, -1e4]] * 5)
    assert softmax(fitted_scale(logits, np.arange(10) % 2) * logits[0])[0] == pytest.approx(34 / 35, abs=0.003)


def test_the_expected_accuracy_falls_where_texts_are_harder():
    generator = np.random.default_rng(0)
    (home, truth), (away, hidden) = (simulated(generator, 3000, skill) for skill in (2.0, 0.7))
    actual = 100 * (away.argmax(axis=1) == hidden).mean()
    assert 100 * (home.argmax(axis=1) == truth).mean() > actual + 15
    best, _ = expected_accuracy(truth, 3 * home, 3 * away, strange=0)
    assert best == pytest.approx(actual, abs=3)
    middle, leeway = expected_accuracy(truth, 3 * home, 3 * away, strange=1)
    assert (middle - leeway, middle + leeway) == pytest.approx((100 / 3, best))


def test_texts_are_strange_only_if_they_can_be_told_apart():
    own, others = ([each.text for each in read_records(DEMO / name)] for name in ("sentiment-train.tsv", "news.jsonl"))
    assert strangeness(own[::2], own[1::2]) < 0.15 < 0.6 < strangeness(own, others)


@pytest.mark.parametrize(("skill", "relative_width"), [(0.0, 1.01), (1.0, 0.93), (3.0, 0.5)])
def test_intervals_hold_the_truth_however_biased_the_model(skill, relative_width):
    generator, held, widths = np.random.default_rng(0), [], []
    for _ in range(300):
        logits, truth = simulated(generator, 1500, skill)
        probabilities, actual = softmax(logits + np.array([1.5, 0, 0]), axis=1), np.bincount(truth) / len(truth)
        sample = Sample(probabilities, truth, np.ones(len(truth), bool))[np.arange(150)]
        share, low, high = from_random_sample(sample, probabilities)
        assert share.sum() == pytest.approx(1)
        held.append((low <= actual) & (actual <= high))
        widths.append((high - low) / (2 * 1.96 * np.sqrt(actual * (1 - actual) * (1 / 150 - 1 / 1500))))
    assert np.mean(held, axis=0).min() > 0.92
    assert np.mean(widths) < relative_width


def test_a_useless_model_leaves_wilsons_interval_and_a_census_none():
    truth, blank = np.repeat([0, 1], [160, 40]), np.full((10**6, 2), 0.5)
    sample = Sample(blank[:200], truth, np.ones(200, bool))
    _, low, high = from_random_sample(sample, blank)
    assert (low[1], high[1]) == pytest.approx(binomtest(40, 200).proportion_ci(method="wilson"), abs=1e-3)
    np.testing.assert_allclose(from_random_sample(sample, blank[:200]), [[0.8, 0.2]] * 3)


def test_error_rates_find_a_mix_that_the_labelled_rows_do_not_have():
    generator, other = np.random.default_rng(0), np.array([0.15, 0.25, 0.6])
    (logits, truth), (new, _) = simulated(generator, 600, 1.5), simulated(generator, 5000, 1.5, other)
    sample, probabilities = Sample(softmax(logits, axis=1), truth, np.zeros(600, bool)), softmax(new, axis=1)
    (share, low, high), trusting = from_error_rates(sample, probabilities), from_random_sample(sample, probabilities)
    np.testing.assert_allclose(share, other, atol=0.1)
    assert (low < other).all() and (other < high).all()
    assert low[2] == trusting.low[2] < trusting.high[2] < other[2]


def test_the_domain_keeps_its_own_texts_and_rejects_others():
    train, new = ([each.text for each in read_records(DEMO / f"sentiment-{name}.tsv")] for name in ("train", "dev"))
    generator, centre = np.random.default_rng(0), np.linspace(-2, 2, 16)
    domain = Domain.of(train, centre + generator.normal(size=(len(train), 16)), np.arange(len(train)) % 3)
    noise = generator.normal(size=(len(new), 16))
    assert domain.holds(new, centre + noise).mean() > 0.88 > 0.1 > domain.holds(new, noise).mean()
    assert not domain.readable(
        ["", " ", "@ana_b", "https://t.co/x1 123", "qwrt zxcv kjhg", "what a wonderful day"]
    ).any()


def test_doubts():
    probabilities = np.array([[0.9, 0.1], [0.45, 0.55], [0.3, 0.7], [0.02, 0.98]])
    assert least_sure(probabilities).tolist() == [1, 2, 0, 3]
    assert disbelieved(probabilities, np.array([1, 0, 0, 0])) == [3, 0]
    assert varied(np.array([[0.0], [0.1], [5], [5.1], [9]]), 3) == [0, 2, 4]
    assert varied(np.zeros((4, 1)), 3) == [0, 1, 2]


def test_calibration_undoes_class_weights():
    generator = np.random.default_rng(0)
    truth = (generator.random(100_000) < 0.05).astype(int)
    evidence = generator.normal(truth - 0.5, 1)  # its log likelihood ratio, which a balanced model learns
    logits = 2 * np.stack([-evidence / 2, evidence / 2], axis=1)
    bias, scale = fitted_calibration(logits[:20_000], truth[:20_000])
    rare = softmax((logits[20_000:] + bias) * scale, axis=1)[:, 1]
    assert rare.mean() == pytest.approx(0.05, abs=0.01)
    assert rare[rare > 0.2].mean() == pytest.approx(truth[20_000:][rare > 0.2].mean(), abs=0.05)
