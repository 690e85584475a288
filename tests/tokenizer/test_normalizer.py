from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitbert.core.privacy import strip_personal
from tuitbert.inference.tfidf import to_documents
from tuitbert.tokenizer.normalizer import build_normalizer, build_pre_tokenizer
from tuitbert.tokenizer.wordpiece import count_words

NORMALIZER, PRE_TOKENIZER = build_normalizer(lowercase=True), build_pre_tokenizer()
PIECES = [
    "ja",
    "JE",
    "aaaa",
    "@ana",
    "https://t.co/x",
    "&amp;",
    "&lt;",
    " ",
    "\n",
    "ñ",
    "\u0301",
    "👍🏽",
    "\u200d",
    "7",
]
TWEETS = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=8).map("".join)


def words(text):
    return [word for word, _ in PRE_TOKENIZER.pre_tokenize_str(NORMALIZER.normalize_str(text))]


@given(TWEETS)
def test_splitting_loses_nothing_but_spaces(text):
    assert "".join("".join(words(text)).split()) == "".join(NORMALIZER.normalize_str(text).split())


@given(TWEETS, TWEETS)
def test_a_text_does_not_change_its_neighbour(first, second):
    assert words(f"{first} y {second}") == [*words(f"{first} y"), *words(second)]


@given(st.lists(TWEETS, max_size=3))
def test_the_counted_words_are_those_that_the_tokenizer_sees(texts):
    expected = Counter(word for text in texts for word in words(strip_personal(text)))
    assert count_words([texts], lowercase=True).words == expected


@pytest.mark.parametrize(("unit", "expected"), [("a", "aaa"), ("ja", "jaja")])
def test_a_megabyte_of_one_sound(unit, expected):
    # In quadratic time this would take hours.
    assert words(unit * (2**20 // len(unit))) == [expected]


def test_a_megabyte_of_flags():
    assert words("🇪🇸🇲🇽" * 2**16) == ["🇪🇸", "🇲🇽"] * 2**16


@pytest.mark.parametrize("link", ["https://t.co/aB1", "www.ejemplo.es/a?b=1&c=ñ", "http://ejemplo.es/a,b/"])
@pytest.mark.parametrize("after", ["!!!", ", ¿sí?", ").", '"'])
def test_punctuation_after_a_link_survives(link, after):
    assert words(f"ver {link}{after}") == ["ver", "url", *words(after)]


@pytest.mark.parametrize(
    "handle",
    ["@eva.bsky.social", "@Eva-Paz.bsky.social", "@diario.es", "@eva@red.example", "@eva.paz@mi-red.example.es"],
)
def test_a_handle_with_a_domain_is_one_mention(handle):
    assert words(f"hola {handle}. Ven") == ["hola", "@usuario", ".", "ven"]


@pytest.mark.parametrize("handle", ["@{0}", "@{0}@{0}", "@eva.bsky.{0}9", "@{0}.{0}.{0}X"])
def test_a_long_handle_takes_no_backtracking(handle):
    assert words(handle.format("abcdefghij" * 5))[0] == "@usuario"


@pytest.mark.parametrize("rest", [".Es verdad", ".como no", "...ya", "-sí", ".Ya.Voy"])
def test_what_follows_a_plain_handle_stays(rest):
    assert words(f"@eva{rest}") == ["@usuario", *words(rest)]


def test_a_stored_tfidf_model_splits_a_handle_as_it_did():
    assert to_documents(["@eva.bsky.social"], None)[0].words == ["@usuario", ".", "bsky", ".", "social"]
