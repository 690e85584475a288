"""Calibration, domain shift and out-of-distribution detection, on simulated classifiers."""

import numpy as np
import pytest
from scipy.special import softmax

from simulation import simulated_logits
from support import DEMO
from tuitbert.corpus.readers import read_records
from tuitbert.scoring.calibration import (
    expected_accuracy,
    fit_calibration,
    fit_inverse_temperature,
    reliability_diagram,
)
from tuitbert.scoring.domain import Domain
from tuitbert.scoring.domain_shift import domain_shift


def test_the_fitted_scale_undoes_overconfidence():
    logits, truth = simulated_logits(np.random.default_rng(0), 3000, 1.2)
    scale = fit_inverse_temperature(4 * logits, truth)
    assert scale == pytest.approx(0.25, rel=0.1)
    before, after = (reliability_diagram(softmax(each * logits, axis=1), truth)["error"] for each in (4, 4 * scale))
    assert after < 0.03 and before > 0.15


def test_a_few_rows_without_a_mistake_do_not_give_certainty():
    logits = np.array([[1.0, 0, -1e4], [0, 1, -1e4]] * 5)
    scale = fit_inverse_temperature(logits, np.arange(10) % 2)
    assert softmax(scale * logits[0])[0] == pytest.approx(34 / 35, abs=0.003)


def test_the_expected_accuracy_falls_where_texts_are_harder():
    generator = np.random.default_rng(0)
    (home, truth), (away, hidden) = (simulated_logits(generator, 3000, skill) for skill in (2.0, 0.7))
    actual = 100 * (away.argmax(axis=1) == hidden).mean()
    assert 100 * (home.argmax(axis=1) == truth).mean() > actual + 15
    best, _ = expected_accuracy(truth, 3 * home, 3 * away, shift=0)
    assert best == pytest.approx(actual, abs=3)
    middle, margin = expected_accuracy(truth, 3 * home, 3 * away, shift=1)
    assert (middle - margin, middle + margin) == pytest.approx((100 / 3, best))


def test_there_is_domain_shift_only_if_the_texts_can_be_told_apart():
    own, others = ([each.text for each in read_records(DEMO / name)] for name in ("sentiment-train.tsv", "news.jsonl"))
    assert domain_shift(own[::2], own[1::2]) < 0.15 < 0.6 < domain_shift(own, others)


def test_the_domain_keeps_its_own_texts_and_rejects_others():
    train, new = ([each.text for each in read_records(DEMO / f"sentiment-{name}.tsv")] for name in ("train", "dev"))
    generator, centre = np.random.default_rng(0), np.linspace(-2, 2, 16)
    domain = Domain.fit(train, centre + generator.normal(size=(len(train), 16)), np.arange(len(train)) % 3)
    noise = generator.normal(size=(len(new), 16))
    assert domain.contains(new, centre + noise).mean() > 0.88 > 0.1 > domain.contains(new, noise).mean()
    assert not domain.has_known_spelling(
        ["", " ", "@ana_b", "https://t.co/x1 123", "qwrt zxcv kjhg", "what a wonderful day"]
    ).any()


def test_calibration_undoes_class_weights():
    generator = np.random.default_rng(0)
    truth = (generator.random(100_000) < 0.05).astype(int)
    evidence = generator.normal(truth - 0.5, 1)  # its log likelihood ratio, which a balanced model learns
    logits = 2 * np.stack([-evidence / 2, evidence / 2], axis=1)
    bias, scale = fit_calibration(logits[:5000], truth[:5000])
    rare = softmax((logits[5000:] + bias) * scale, axis=1)[:, 1]
    assert rare.mean() == pytest.approx(0.05, abs=0.01)
    assert rare[rare > 0.2].mean() == pytest.approx(truth[5000:][rare > 0.2].mean(), abs=0.05)
