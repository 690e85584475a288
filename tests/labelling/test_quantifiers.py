"""The estimators of prevalence, on simulated classifiers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

from simulation import PRIOR, simulated_logits
from tuitbert.labelling.quantifiers import OUTSIDE, Survey, estimate

GROUPS, SAMPLE = np.arange(1500) % 5, np.arange(150)


def survey_of(logits, truth, rows=SAMPLE):
    probabilities = softmax(logits + np.array([1.5, 0, 0]), axis=1)
    return Survey(probabilities, probabilities[rows], np.eye(3)[truth[rows]], rows)


def group_means(values):
    return values.reshape(-1, 5, values.shape[1]).mean(axis=0)


@pytest.mark.parametrize(("skill", "relative_width"), [(0.0, 1.01), (1.0, 0.93), (3.0, 0.5)])
def test_intervals_hold_the_truth_however_biased_the_model(skill, relative_width):
    generator, covered, widths = np.random.default_rng(0), [], []
    for _ in range(300):
        logits, truth = simulated_logits(generator, 1500, skill)
        actual, ([share], [low], [high]) = np.bincount(truth) / len(truth), estimate(survey_of(logits, truth))[0]
        assert share.sum() == pytest.approx(1)
        covered.append((low <= actual) & (actual <= high))
        widths.append((high - low) / (2 * 1.96 * np.sqrt(actual * (1 - actual) * (1 / 150 - 1 / 1500))))
    assert np.mean(covered, axis=0).min() > 0.92
    assert np.mean(widths) < relative_width


def test_a_useless_model_leaves_wilsons_interval_and_a_census_none():
    targets, blank = np.eye(2)[np.repeat([0, 1], [160, 40])], np.full((10**5, 2), 0.5)
    _, [low], [high] = estimate(Survey(blank, blank[:200], targets, np.arange(200)))[0]
    assert (low[1], high[1]) == pytest.approx(binomtest(40, 200).proportion_ci(method="wilson"), abs=1e-3)
    np.testing.assert_allclose(
        estimate(Survey(blank[:200], blank[:200], targets, np.arange(200)))[0], [[[0.8, 0.2]]] * 3
    )


def test_folds_whose_level_is_not_the_final_models_leave_the_estimate_of_the_labels_alone():
    survey = survey_of(*simulated_logits(np.random.default_rng(0), 1500, 2.0))
    shifted = replace(
        survey, sample_predictions=survey.sample_predictions + np.array([0.2, -0.2, 0]), may_be_offset=True
    )
    blind = replace(survey, predictions=np.ones((1500, 3)), sample_predictions=np.ones((150, 3)))
    np.testing.assert_allclose(estimate(shifted)[0], estimate(blind)[0], atol=0.01)


def test_another_files_labels_leave_room_for_a_shift_that_the_model_understates():
    generator, other, covered = np.random.default_rng(0), np.array([0.35, 0.57, 0.08]), []
    for _ in range(100):
        sample, texts = (survey_of(*simulated_logits(generator, 1500, 1.0, each)) for each in (PRIOR, other))
        _, [low], [high] = estimate(replace(sample, predictions=texts.predictions, rows=np.full(150, OUTSIDE)))[0]
        covered.append((low < other) & (other < high))
    assert np.mean(covered, axis=0).min() > 0.9


def test_groups_that_are_alike_borrow_strength_and_are_not_said_to_differ():
    generator, errors, claims = np.random.default_rng(0), [], []
    for _ in range(40):
        logits, truth = simulated_logits(generator, 1500, 1.0)
        (shares, *_), differences = estimate(survey := survey_of(logits, truth), GROUPS)
        counted, actual = (group_means(np.eye(3)[each]) for each in (survey.predictions.argmax(axis=1), truth))
        errors.append([np.abs(each - actual).mean() for each in (shares, counted, group_means(survey.targets))])
        claims.append((differences.low > 0).any())
    ours, *others = np.mean(errors, axis=0)
    assert ours < 0.7 * min(others) and np.mean(claims) <= 0.05


def test_a_group_in_which_the_labeller_errs_differently_moves_to_its_own_labels():
    generator, covered, errors = np.random.default_rng(0), [], []
    for _ in range(20):
        logits, truth = simulated_logits(generator, 1500, 1.5)
        logits[GROUPS == 0, 0] -= 4
        actual = group_means(np.eye(3)[truth])
        few, many = (estimate(survey_of(logits, truth, np.arange(size)), GROUPS)[0] for size in (150, 750))
        covered.append((few.low <= actual) & (actual <= few.high))
        errors.append([abs(each.value - actual)[0, 0] for each in (few, many)])
    with_few, with_many = np.mean(errors, axis=0)
    assert np.mean(covered) > 0.9 and with_many < min(0.03, with_few / 2)


@pytest.mark.parametrize("skill", [0.0, 2.0])
def test_a_real_difference_is_found_whether_or_not_the_labeller_sees_it(skill):
    generator = np.random.default_rng(0)
    logits, truth = simulated_logits(generator, 1500, skill)
    logits[GROUPS == 3], truth[GROUPS == 3] = simulated_logits(generator, 300, skill, PRIOR[::-1])
    _, (other, _, low, high) = estimate(survey_of(logits, truth, np.arange(300)), GROUPS)
    actual = group_means(np.eye(3)[truth])[:, 2]
    assert 0 < low[3, 2] < actual[3] - actual[other[3, 2]] < high[3, 2]


def test_a_small_group_whose_labels_happen_to_agree_is_not_said_to_differ():
    sampled, in_favour = [33, 37, 35, 35, 10], [19, 15, 14, 14, 0]
    labels = [
        0 if row < count else 1 + row % 2 for size, count in zip(sampled, in_favour, strict=True) for row in range(size)
    ]
    groups, blank = np.tile(np.repeat(range(5), sampled), 10), np.full((1500, 3), 1 / 3)
    assert not (estimate(Survey(blank, blank[:150], np.eye(3)[labels], SAMPLE), groups)[1].low > 0).any()
