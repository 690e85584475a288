"""Decoding logits: tuned thresholds, and spans over sliding windows."""

import numpy as np
import pytest
from tokenizers import Tokenizer, models, processors

from tuitbert import UserError
from tuitbert.tasks import TASKS
from tuitbert.tasks.multi_label import MultiLabel
from tuitbert.tasks.tagging import Tagging
from tuitbert.tasks.words import word_logits
from tuitbert.tokenizer.normalizer import build_normalizer, build_pre_tokenizer

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def test_thresholds_find_labels_that_never_reach_one_half():
    targets = np.random.default_rng(0).random((200, 2)) < 0.2
    logits = 2.0 * targets + [-6, 1]
    assert np.array_equal(logits > MultiLabel([*"ab"]).tune_thresholds(logits, targets), targets)


@pytest.mark.parametrize("max_length", [3, 6, 11, 500])
def test_spans_point_into_the_raw_text_to_its_end(max_length, monkeypatch):
    tags = {"[UNK]": 0, "[CLS]": 0, "[SEP]": 0, "@usuario": 1, "josé": 1, "maríaaa": 2, "url": 3, "lugo": 3}
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(tags)}, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = build_normalizer(lowercase=True), build_pre_tokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    text = "@Ana_B: 👩‍👩‍👧 &amp; JOSE\u0301  Maríaaaaaa…\nhttps://t.co/x1 jajajaja (Ｌugo). " * 3

    def forward(sequences):
        assert max(len(ids) for ids, _ in sequences) <= max_length
        return [np.eye(len(TAGS))[np.array([*tags.values()])[ids]] for ids, _ in sequences]

    texts = [text, "", " "]
    answers = Tagging(TAGS).predictions(word_logits(tokenizer, texts, max_length, forward))
    expected = ["@Ana_B", "JOSE\u0301  Maríaaaaaa", "https://t.co/x1", "Ｌugo"] * 3
    assert [text[span["start"] : span["end"]] for span in answers[0]] == expected
    assert answers[1:] == [[], []]
    monkeypatch.setattr("tuitbert.tasks.words.MAX_CHARACTERS", 100)
    assert len(text) > 200 and Tagging(TAGS).predictions(word_logits(tokenizer, texts, max_length, forward)) == answers


@pytest.mark.parametrize(
    ("name", "references"),
    [
        ("single-label", ["a", "b"]),
        ("multi-label", [["a"], []]),
        ("regression", [1.0, 2.0]),
        ("tagging", [[{"start": 0, "end": 1, "tag": "B-PER"}]]),
    ],
)
def test_a_selection_metric_is_checked_without_a_model(name, references):
    task = TASKS[name].task.from_references(references)
    task.require_metric(task.metric, references)
    with pytest.raises(UserError, match="no metric 'rouge'"):
        task.require_metric("rouge", references)
