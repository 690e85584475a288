from collections import Counter

import pytest

from support import REAL_DATA, needs_real_data
from tuitbert.core.errors import UserError
from tuitbert.corpus.lexicon import Lexicon, read_lexicon
from tuitbert.tokenizer.words import split_words

SENTICON = """<?xml version="1.0" encoding="UTF-8" ?>
<senticon lang="es"><layer level="1">
<positive><lemma pos="n" pol="0.5"> alegría </lemma><lemma pos="a" pol="0.5"> positivo </lemma></positive>
<negative><lemma pos="n" pol="-0.5"> mala_señal </lemma></negative>
</layer></senticon>"""
SAME_LEXICON = [
    "# A comment\n\nalegría\tpositive\npositivo   positive\nmala_señal\tnegative\n",
    "Mi léxico;\npalabra;polaridad\nAlegría;Positiva\npositivo;P\nmesa;neutra\nmala señal;N\n;\n",
    '"1","alegria","0.5"\n"2","positivo","1"\n"3","mesa","0"\n"4","mala señal","-.25"',
    "alegría\t0,5\t\r\npositivo\t+1\r\nmala_señal\t−0,25\t\r\n",
    "alegría\t0,5\npositivo  1,0\nmala_señal\t-0,25\n",
    "pos|alegría\npos|positivo\nneg|mala_señal\n",
    "alegría,n,0.5\npositivo,a,0.5\nmala señal,n,-0.5\n",
    SENTICON,
]


def lexicon_of(folder, encoding="utf-8", **texts):
    for kind, text in texts.items():
        (folder / kind).write_bytes(text.encode(encoding))
    return Lexicon({kind: [folder / kind] for kind in texts})


def tagged(lexicon, text):
    words = split_words(text)
    groups = lexicon.groups([word.form for word in words])
    return [(word.text, *sorted(own)) for word, own in zip(words, groups, strict=True) if own]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", SAME_LEXICON)
def test_a_lexicon_is_read_however_it_was_saved(tmp_path, text, encoding):
    terms = lexicon_of(tmp_path, encoding, polarity=text).terms
    assert terms == {"alegria": {"positive"}, "positivo": {"positive"}, "mala señal": {"negative"}}


def test_plain_lists_take_the_group_of_their_key(tmp_path):
    lists = {"positive": "palabra\r\nañorado \r\npensamiento positivo\r\nfácil\r\n", "negative": "fácil\r\naño\r\n"}
    assert tagged(lexicon_of(tmp_path, "latin-1", **lists), "AÑORADO pensamiento: fácil palabra, ano y año") == [
        ("AÑORADO", "positive"),
        ("año", "negative"),
    ]


def test_a_file_with_both_polarities_is_believed_under_any_key(tmp_path):
    assert lexicon_of(tmp_path, positive=SAME_LEXICON[0]).terms == lexicon_of(tmp_path, polarity=SENTICON).terms


def test_phrases_downtoners_and_lost_accents(tmp_path):
    lexicon = lexicon_of(tmp_path, intensifiers="m\ufffds\t0.5\t\r\nun_poco\t-0.5\r\n", shifters="no\t-3\n")
    assert tagged(lexicon, "No es poco: un mes más, un poco") == [
        ("No", "shifters"),
        ("más", "intensifiers"),
        ("un", "shifters"),
        ("poco", "shifters"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no words"),
        ("bueno\nmalo\n", "line 1: 'bueno' has no polarity"),
        ("bueno\t8\nmalo\t2\n", "line 1: 'bueno' has no polarity"),
        ("palabra,peso\nfeo,n/a\nbueno,1\nmalo,-1\n", "line 2: 'feo' has no polarity"),
        (SENTICON.replace("</positive>", ""), "broken XML"),
    ],
)
def test_mistakes_in_a_lexicon(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        lexicon_of(tmp_path, polarity=text)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("elhpolar/ElhPolar_esV1.lex", {"negative": 3302, "positive": 1897}),
        ("ml-senticon/senticon.es.xml", {"negative": 5976, "positive": 5567}),
        ("isol/positivas_mejorada.csv", {"bare": 2509}),
        ("isol/negativas_mejorada.csv", {"bare": 5626}),
        ("shifters/booster_es.txt", {"weighted": 142}),
        ("shifters/int_dict_spa.txt", {"weighted": 165}),
        ("shifters/negators_es.txt", {"weighted": 70}),
    ],
)
def test_published_lexicons_lose_no_entry(name, counts):
    entries = read_lexicon(REAL_DATA / "lexicons" / name)
    assert Counter(each.polarity or ("bare" if each.weight is None else "weighted") for each in entries) == counts
