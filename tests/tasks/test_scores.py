"""Each task's arithmetic against a plain way of doing the same."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr
from sklearn.metrics import accuracy_score, f1_score
from tokenizers import Tokenizer, models, processors

from tuitbert.scoring.agreement import agreement
from tuitbert.scoring.metrics import figure
from tuitbert.tasks.multi_label import MultiLabel
from tuitbert.tasks.regression import Regression
from tuitbert.tasks.tagging import Tagging, entities_in
from tuitbert.tasks.words import readings, tagged
from tuitbert.tokenizer.normalise import normaliser, word_splitter

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def test_multi_label_scores_equal_scikit_learns():
    truth, predicted = np.random.default_rng(0).random((2, 60, 3)) < [0.1, 0.3, 0.6]
    task = MultiLabel([*"abc"])
    scores = task.scores(*([[*np.array(task.labels)[row]] for row in each] for each in (predicted, truth)))
    for average in ("macro", "micro"):
        assert scores[f"{average}_f1"] == pytest.approx(100 * f1_score(truth, predicted, average=average), abs=1e-3)
    assert scores["exact_match"] == pytest.approx(100 * accuracy_score(truth, predicted), abs=1e-3)


def test_thresholds_find_labels_that_never_reach_one_half():
    truth = np.random.default_rng(0).random((200, 2)) < 0.2
    logits = 2.0 * truth + [-6, 1]
    assert np.array_equal(logits > MultiLabel([*"ab"]).thresholds(logits, truth), truth)


def test_regression_scores_intervals_and_the_paired_test():
    generator, task = np.random.default_rng(0), Regression(["value"])
    truth = 1e6 + generator.normal(size=10)
    one, other = truth + generator.normal(size=(2, 10)) * [[0.5], [1]]

    def rmse(errors):
        return np.sqrt((errors**2).mean(axis=-1))

    scores = task.scores(one, truth)
    assert [scores["rmse"], scores["pearson"]] == pytest.approx(
        [rmse(one - truth), 100 * pearsonr(one, truth)[0]], abs=1e-3
    )
    samples = rmse((one - truth)[generator.integers(0, 10, (5000, 10))])
    assert scores["intervals"]["rmse"] == pytest.approx(np.percentile(samples, [2.5, 97.5]), rel=0.1)
    assert task.scores([3.3] * 10, truth)["pearson"] == 0

    swaps = np.array(list(product((False, True), repeat=10)))
    gaps = np.abs(rmse(np.where(swaps, other, one) - truth) - rmse(np.where(swaps, one, other) - truth))
    _, second = task.standings(truth, {"all": list(range(10))}, [[one], [other]], "rmse")
    assert second.p_value == pytest.approx(np.mean(gaps >= gaps[0] - 1e-9), abs=0.015)


def chunks(tags):
    """conlleval's rule, by brute force."""
    kinds = [tag[2:] for tag in tags]
    goes_on = [at > 0 and tag.startswith("I-") and kinds[at] == kinds[at - 1] for at, tag in enumerate(tags)] + [False]
    return {
        (first, end, kinds[first])
        for first, end in product(range(len(tags) + 1), repeat=2)
        if first < end and kinds[first] and not goes_on[first] and all(goes_on[first + 1 : end]) and not goes_on[end]
    }


@given(st.lists(st.tuples(st.sampled_from(TAGS), st.sampled_from(TAGS)), min_size=1, max_size=8))
def test_entities_are_scored_whole(pairs):
    gold, said = zip(*pairs, strict=True)
    truth = [{"start": 2 * at, "end": 2 * at + 1, "tag": tag} for at, tag in enumerate(gold)]
    spans = [{"start": 2 * first, "end": 2 * end - 1, "label": kind} for first, end, kind in entities_in(said)]
    task, actual, claimed = Tagging(TAGS), chunks(gold), chunks(said)
    f1 = task.metrics(task.tallies([spans], [truth]).sum(axis=0))["entity_f1"]
    assert f1 == pytest.approx(200 * len(actual & claimed) / max(1, len(actual) + len(claimed)))


@pytest.mark.parametrize("max_length", [3, 6, 11, 500])
def test_spans_point_into_the_raw_text_to_its_end(max_length):
    tags = {"[UNK]": 0, "[CLS]": 0, "[SEP]": 0, "@usuario": 1, "josé": 1, "maríaaa": 2, "url": 3, "lugo": 3}
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(tags)}, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normaliser(lowercase=True), word_splitter()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    text = "@Ana_B: 👩‍👩‍👧 &amp; JOSE\u0301  Maríaaaaaa…\nhttps://t.co/x1 jajajaja (Ｌugo). " * 3

    def logits_of(sequences):
        assert max(map(len, sequences)) <= max_length
        return [np.eye(len(TAGS))[np.array([*tags.values()])[ids]] for ids in sequences]

    texts = [text, "", " "]
    answers = Tagging(TAGS).predictions(tagged(texts, readings(tokenizer, texts, max_length), logits_of))
    expected = ["@Ana_B", "JOSE\u0301  Maríaaaaaa", "https://t.co/x1", "Ｌugo"] * 3
    assert [text[span["start"] : span["end"]] for span in answers[0]] == expected
    assert answers[1:] == [[], []]


def test_alpha_is_that_of_krippendorffs_own_example():
    """Computing Krippendorff's alpha-reliability (2011), part C."""
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"]
    assert agreement(units)["alpha"] == pytest.approx(74.3, abs=0.05)
    assert agreement([list(map(float, each)) for each in units])["alpha"] == pytest.approx(84.9, abs=0.05)


def test_a_small_error_keeps_its_digits():
    scores = Regression(["value"]).scores([1e-5, 2e-5, 4e-5], [2e-5, 3e-5, 5e-5])
    assert figure(scores["rmse"], "rmse") == "0.0000100"
    assert scores["intervals"]["rmse"] == [1e-5, 1e-5]
