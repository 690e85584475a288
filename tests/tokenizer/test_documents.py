import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitbert.tokenizer.documents import split_sentences


@pytest.mark.parametrize(
    ("language", "sentences", "glue"),
    [
        ("es", ["Llegó a las costas.", "Ambos callaron.", "¿Por qué?", "¡Quién sabe!"], ""),
        ("es", ["El Sr. Ruiz viajó a EE. UU. en mayo.", "Ganó 3.500 euros en YouTube."], " "),
        ("es", ["Un título sin punto", "La noticia empieza aquí."], ""),
        ("en", ["Mr. Smith met Dr. Jones in the U.S. last week.", "Nobody came."], " "),
        ("en", ["A heading", "and a paragraph."], "\n\n"),
    ],
)
def test_sentences(language, sentences, glue):
    assert split_sentences(glue.join(sentences), language) == sentences


def test_a_dateline_is_not_part_of_the_first_sentence():
    assert split_sentences("VIGOActualizado:01/02/2020 10:30hLlueve.", "es") == ["Llueve."]


@given(
    st.lists(st.sampled_from(["Sr.", "año", "La ", ".", "¿", "?", "«", "»", '"', " ", "\n", "😂", "3"])).map("".join)
)
def test_sentences_are_verbatim_and_nothing_is_lost(document):
    sentences = split_sentences(document, "es")
    assert all(sentence in document for sentence in sentences)
    assert "".join("".join(sentences).split()) == "".join(document.split())
