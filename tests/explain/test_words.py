import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer, SentencePieceBPETokenizer

from tuitbert.core.markup import escape_controls
from tuitbert.explain.attribution import tokenize_texts
from tuitbert.inference.loading import load_classifier
from tuitbert.tokenizer.words import align_words, split_words

WORDS = ["@ana_1", "¡¡", "Holaaaaa", "!!", "jajajaj", "&amp;", "😂😂", "👍🏽", "#", "FelizDía", "https://t.co/x"]
TWEET = "@ana_1 ¡¡Holaaaaa!! jajajaj &amp; 😂😂👍🏽\n#FelizDía https://t.co/x"


@pytest.fixture(scope="module")
def classifier(built):
    return load_classifier(built.path("classifier"), "cpu")


def test_words_are_cut_from_the_raw_text_whatever_normalisation_does(classifier):
    [text] = tokenize_texts(classifier, [TWEET])
    assert [word.text for word in text.words] == WORDS
    for word in text.words:
        assert [[text.tokens.ids[piece] for piece in word.pieces]] == classifier.encoder.pieces([word.text])
    assert [text.without([0, 2])] == classifier.tokens([TWEET.replace("@ana_1", "").replace("Holaaaaa", "")])


@pytest.mark.parametrize("kind", [BertWordPieceTokenizer, ByteLevelBPETokenizer, SentencePieceBPETokenizer])
def test_other_vocabularies_give_the_same_words(kind):
    tokenizer, text = kind(), "Qué   buen día, hermosísima mañana 😂"
    tokenizer.train_from_iterator(["qué buen día", "Qué mañana , hermosísima 😂"] * 2, 300, show_progress=False)
    encoding = tokenizer.encode(text)
    words = align_words(text, encoding)
    assert [word.text for word in words] == ["Qué", "buen", "día", ",", "hermosísima", "mañana", "😂"]
    assert [piece for word in words for piece in word.pieces] == list(range(len(encoding)))


def test_words_that_share_a_piece_become_one():
    tokenizer = SentencePieceBPETokenizer()
    tokenizer.train_from_iterator(["en serio ?!"] * 2, 100, show_progress=False)
    assert [word.text for word in align_words("serio ?!", tokenizer.encode("serio ?!"))] == ["serio", "?!"]


def test_neither_the_context_nor_what_is_cut_off_has_words(built):
    classifier = load_classifier(built.path("classifier"), "cpu")
    classifier.reads_context = True
    short, long = tokenize_texts(classifier, ["de la", "de " * 500], ["en el que", None])
    assert [(word.text, word.pieces) for word in short.words] == [("de", (1,)), ("la", (2,))]
    assert len(short.tokens.ids) == 8
    assert len(long.words) == classifier.max_length - 2


@given(st.text(st.characters(codec="utf-8") | st.sampled_from(" a@j!😂\u200d\u0301&;")))
def test_every_piece_of_any_text_is_in_one_word(classifier, raw):
    [text] = tokenize_texts(classifier, [raw])
    assert all(raw[word.start : word.end] == word.text for word in [*text.words, *split_words(raw)])
    assert [piece for word in text.words for piece in word.pieces] == list(range(1, len(text.tokens.ids) - 1))


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("\x1b\x9b\u202e\u2066\r\n\\")))
def test_printable_json_keeps_its_value(text):
    line = escape_controls(json.dumps(text, ensure_ascii=False))
    assert json.loads(line) == text
    assert not set(line) & set("\x1b\x9b\u202e\u2066")
