"""The metrics, intervals and paired tests, checked against scikit-learn, SciPy and brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from tuitbert import UserError
from tuitbert.scoring.agreement import annotator_agreement
from tuitbert.scoring.entities import EntityScorer
from tuitbert.scoring.metrics import format_score
from tuitbert.scoring.resampling import holm
from tuitbert.scoring.scorers import ClassificationScorer, MultiLabelScorer, RegressionScorer, classification_scores
from tuitbert.tasks.tagging import Tagging

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
ABC = ClassificationScorer([*"abc"])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_classification_metrics_equal_scikit_learns(pairs):
    gold, predicted = np.array(pairs).T
    precision, recall, f1, _ = precision_recall_fscore_support(gold, predicted, average="macro", zero_division=0)
    scorer = ClassificationScorer(range(4))
    for score in (scorer.score, scorer.score_ids):
        assert score("macro_f1", predicted, gold) == pytest.approx(100 * f1)
        assert score("harmonic_f1", predicted, gold) == pytest.approx(
            200 * precision * recall / (precision + recall or 1)
        )


def test_a_report_has_each_class_and_the_confusion_matrix():
    report = classification_scores("aabbc", "abbbb")
    assert report["classes"]["b"] == {"f1": 66.6667, "precision": 100, "recall": 50, "rows": 4}
    assert report["confusion"]["b"] == {"a": 1, "b": 2, "c": 1}
    assert ABC.score("f1:b", "aabbc", "abbbb") == pytest.approx(200 / 3)
    with pytest.raises(UserError, match=r"no metric 'f1:d'.*Did you mean"):
        ABC.score("f1:d", "aabbc", "abbbb")


def test_a_faultless_score_allows_for_errors_not_yet_seen():
    labels = "ab" * 60
    assert ABC.report(labels, labels)["intervals"] == {"macro_f1": [96.97, 100], "accuracy": [96.97, 100]}


def test_the_paired_test_matches_every_possible_swap_and_the_interval_a_plain_bootstrap():
    gold = "aaaaaabbbbbbcccc" * 2
    first, second = "aaaaabbbbbbacccc" + gold[16:], "abbaaabccbbbcaca" + gold[16:]
    ours, theirs = ABC.compare(gold, {"all": list(range(32))}, [[first], [second]], "macro_f1")
    gold, first, second = map(ABC.encode, (gold, first, second))

    def f1(predicted, rows=slice(None)):
        return ABC.score_ids("macro_f1", np.array(predicted)[rows], gold[rows])

    swaps = product(*({(a, b), (b, a)} for a, b in zip(first, second, strict=True)))
    differences = np.array([abs(np.subtract(*map(f1, zip(*swap, strict=True)))) for swap in swaps])
    assert theirs.p_value == pytest.approx(np.mean(differences >= ours.mean - theirs.mean - 1e-9), abs=0.015)
    samples = [f1(second, rows) for rows in np.random.default_rng(1).integers(0, 32, (2000, 32))]
    assert theirs.interval == pytest.approx(np.percentile(samples, [2.5, 97.5]), abs=2)
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_systems_are_tested_by_their_mean_over_seeds_which_swap_together():
    gold, first, second = "aaaabbbbcc", ["aaaabbbbcc", "aaabbbbbcc"], ["abaabcbbca", "aaaabbabcc", "bbaabbbbac"]
    ours, theirs = ABC.compare(gold, {"all": list(range(10))}, [first, second], "accuracy")
    correct = [np.mean([np.array([*seed]) == [*gold] for seed in system], axis=0) for system in (first, second)]
    assert [ours.mean, theirs.mean] == pytest.approx(100 * np.mean(correct, axis=1))
    differences = np.abs(np.array(list(product((1, -1), repeat=10))) @ np.subtract(*correct))
    assert theirs.p_value == pytest.approx(np.mean(differences >= differences[0] - 1e-9), abs=0.015)


def test_multi_label_metrics_equal_scikit_learns():
    gold, predicted = np.random.default_rng(0).random((2, 60, 3)) < [0.1, 0.3, 0.6]
    labels = np.array([*"abc"])
    report = MultiLabelScorer([*"abc"]).report(*([[*labels[row]] for row in side] for side in (predicted, gold)))
    for average in ("macro", "micro"):
        assert report[f"{average}_f1"] == pytest.approx(100 * f1_score(gold, predicted, average=average), abs=1e-3)
    assert report["exact_match"] == pytest.approx(100 * accuracy_score(gold, predicted), abs=1e-3)


def test_regression_metrics_intervals_and_the_paired_test():
    generator, scorer = np.random.default_rng(0), RegressionScorer()
    gold = 1e6 + generator.normal(size=10)
    first, second = gold + generator.normal(size=(2, 10)) * [[0.5], [1]]

    def rmse(errors):
        return np.sqrt((errors**2).mean(axis=-1))

    report = scorer.report(first, gold)
    assert report["rmse"] == pytest.approx(rmse(first - gold), abs=1e-3)
    assert report["pearson"] == pytest.approx(100 * pearsonr(first, gold)[0], abs=1e-3)
    samples = rmse((first - gold)[generator.integers(0, 10, (5000, 10))])
    assert report["intervals"]["rmse"] == pytest.approx(np.percentile(samples, [2.5, 97.5]), rel=0.1)
    assert scorer.report([3.3] * 10, gold)["pearson"] == 0

    swaps = np.array(list(product((False, True), repeat=10)))
    differences = np.abs(rmse(np.where(swaps, second, first) - gold) - rmse(np.where(swaps, first, second) - gold))
    _, theirs = scorer.compare(gold, {"all": list(range(10))}, [[first], [second]], "rmse")
    assert theirs.p_value == pytest.approx(np.mean(differences >= differences[0] - 1e-9), abs=0.015)


def test_a_small_error_keeps_its_digits():
    report = RegressionScorer().report([1e-5, 2e-5, 4e-5], [2e-5, 3e-5, 5e-5])
    assert format_score(report["rmse"], "rmse") == "0.0000100"
    assert report["intervals"]["rmse"] == [1e-5, 1e-5]


def conlleval_chunks(tags):
    """Find the entities by conlleval's rule, by brute force."""
    types = [tag[2:] for tag in tags]
    continues = [i > 0 and tag.startswith("I-") and types[i] == types[i - 1] for i, tag in enumerate(tags)] + [False]
    return {
        (start, end, types[start])
        for start, end in product(range(len(tags) + 1), repeat=2)
        if start < end and types[start] and not (continues[start] or continues[end]) and all(continues[start + 1 : end])
    }


@given(st.lists(st.tuples(st.sampled_from(TAGS), st.sampled_from(TAGS)), min_size=1, max_size=8))
def test_entities_are_scored_whole_from_tags_and_from_spans(pairs):
    gold_tags, predicted_tags = zip(*pairs, strict=True)
    gold, predicted = conlleval_chunks(gold_tags), conlleval_chunks(predicted_tags)
    expected = pytest.approx(200 * len(gold & predicted) / max(1, len(gold) + len(predicted)))
    assert EntityScorer(["LOC", "PER"]).score("entity_f1", [predicted_tags], [gold_tags]) == expected
    words = [{"start": 2 * index, "end": 2 * index + 1, "tag": tag} for index, tag in enumerate(gold_tags)]
    spans = [{"start": 2 * start, "end": 2 * end - 1, "label": label} for start, end, label in sorted(predicted)]
    assert Tagging(TAGS).scorer.score("entity_f1", [spans], [words]) == expected


def test_alpha_is_that_of_krippendorffs_own_example():
    """The example is part C of "Computing Krippendorff's alpha-reliability" (2011)."""
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"]
    assert annotator_agreement(units)["alpha"] == pytest.approx(74.3, abs=0.05)
    assert annotator_agreement([list(map(float, votes)) for votes in units])["alpha"] == pytest.approx(84.9, abs=0.05)
