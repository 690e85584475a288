import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from support import DEMO
from tuitbert.corpus.readers import read_records
from tuitbert.tokenizer.encoding import TextEncoder
from tuitbert.tokenizer.sentence_pairs import split_sentence_pair
from tuitbert.tokenizer.serialization import load_tokenizer
from tuitbert.tokenizer.wordpiece import count_words, train_wordpiece

TWEETS = [record.text for record in read_records(DEMO / "tweets.jsonl")]


def trained(texts, lowercase=True):
    return train_wordpiece(count_words([texts], lowercase), 900, lowercase)


@pytest.fixture(scope="module")
def stock(built):
    return AutoTokenizer.from_pretrained(built.path("vocab"))


@pytest.fixture(scope="module")
def ours(built):
    return TextEncoder(load_tokenizer(built.path("vocab")))


def test_training_is_repeatable_and_fills_the_vocabulary():
    tokenizers = [trained(TWEETS) for _ in range(4)]
    assert len({tokenizer.to_str() for tokenizer in tokenizers}) == 1
    assert sorted(tokenizers[0].get_vocab().values()) == list(range(900))


@pytest.mark.parametrize(
    ("raw", "plain"),
    [
        ("@Ana_99: hola", "@usuario : hola"),
        ("mira HTTPS://t.co/Ab?c=1 www.example.com", "mira url url"),
        ("tú &amp; yo &amp;lt;3 &quot;sí&quot;", 'tú & yo <3 "sí"'),
        ("Holaaaaaaaa!!!!!!", "holaaa!!!"),
        ("JAJAJAJAJ ajajja jajsjajs hahaha jejeje", "jaja jaja jaja jaja jeje"),
        ("an\u0303o ｈｏｌａ\u200b❤️", "año hola ❤"),
    ],
)
def test_normalisation_travels_in_the_saved_tokenizer(stock, raw, plain):
    assert stock(raw).input_ids == stock(plain).input_ids


@pytest.mark.parametrize(
    ("one", "other"),
    [("año", "ano"), ("hacia", "hacía"), ("10000", "1000"), ("hija", "jaja"), ("a@b.es", "a @usuario.es")],
)
def test_what_differs_stays_different(stock, one, other):
    assert stock(one).input_ids != stock(other).input_ids
    assert stock.unk_token_id not in stock(one).input_ids


def test_an_emoji_is_its_own_token():
    tokenizer = trained([*TWEETS, *["👨‍👩‍👧 🇺🇾 👍🏽 😂 feliz día"] * 30])
    tokens = tokenizer.encode("feliz😂🇺🇾👍🏽👨‍👩‍👧día🦤feliz", add_special_tokens=False).tokens
    assert tokens == ["feliz", "😂", "🇺🇾", "👍🏽", "👨‍👩‍👧", "día", "[UNK]", "feliz"]


def test_a_piece_needs_several_different_tweets():
    copied = "Zutanita nos debe el alquiler desde hace tres meses"
    copies = [*[copied] * 40, *(f"RT @ana: {copied} #tag{n} {word}" for n, word in enumerate(TWEETS[0].split()))]
    different = [f"{tweet} Menganita" for tweet in TWEETS[:3]]
    pieces = train_wordpiece(
        count_words([[*TWEETS, *copies, *different, "Fulanita " * 50]], True), 30_000, True
    ).get_vocab()
    assert "menganita" in pieces
    assert not [piece for piece in pieces if "zutan" in piece or "fulan" in piece]


def test_personal_values_leave_no_piece_however_many_tweets_have_them():
    values = "zqkana.zqkruiz@zqkmail.com, gracias@zqkeva, twitter.com/zqkluz, @zqk.zqksol, 0412-987 65 43, X9876543L"
    tokenizer = train_wordpiece(count_words([[f"{tweet} {values}" for tweet in TWEETS]], True), 30_000, True)
    assert not [piece for piece in tokenizer.get_vocab() if re.search("zq|qk|98|87|65|43|41", piece)]
    assert "[UNK]" not in tokenizer.encode(values).tokens


def test_case_can_be_kept():
    tokenizer = trained(TWEETS, lowercase=False)
    assert tokenizer.encode("Ñu").ids != tokenizer.encode("ñu").ids
    assert tokenizer.encode("JAJAJA @Ana").tokens == ["[CLS]", "jaja", "@usuario", "[SEP]"]


def test_stock_transformers_gives_the_training_ids(stock, ours):
    assert stock(TWEETS).input_ids == [tokens.ids for tokens in ours.sequences(TWEETS, 512)[0]]
    assert stock("sí", "no").token_type_ids == [0, 0, 0, 1, 1]


def test_of_a_very_long_text_only_the_start_is_split(stock, ours):
    long, start = "qué día tan bueno, " * 1_000_000, "qué día tan bueno, " * 99
    assert ours.sequences([long], 512, [long]) == ours.sequences([start], 512, [start])
    assert ours.sequences([" " * 20_000 + "fin"], 64)[1] == 1


@given(st.lists(st.sampled_from(["[MASK]", "[SEP]", "[CLS]", "[PAD]"]) | st.text(max_size=8)).map("".join))
def test_typed_special_tokens_are_only_text(stock, ours, text):
    [ids] = ours.pieces([text])
    assert set(ids) & set(stock.all_special_ids) <= {stock.unk_token_id}


@pytest.mark.parametrize(
    ("tweet", "halves"),
    [
        ("@ana @eva Ya llegué. Qué frío hace", ("Ya llegué.", "Qué frío hace")),
        ("¿Vienes hoy o no? Avisa con tiempo. Un beso", ("¿Vienes hoy o no?", "Avisa con tiempo. Un beso")),
        ("Lista de hoy\npan y leche", ("Lista de hoy", "pan y leche")),
        ("Habló el Sr. Pérez de EE. UU. por 3.5 horas", None),
        ("Mira qué bonito. https://t.co/x #foto #hoy", None),
    ],
)
def test_a_tweet_splits_between_sentences(tweet, halves):
    assert split_sentence_pair(tweet) == halves
