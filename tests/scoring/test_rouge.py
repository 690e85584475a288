import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from tuitbert.finetune.summarize.data import Reference
from tuitbert.inference.summarizers.base import Ranking, SummaryOptions
from tuitbert.scoring.overlap import density, words_of
from tuitbert.scoring.rouge import KINDS, SummaryScores, rouge

TEXTS = st.lists(st.sampled_from(["The", "cat's", "café", "año", "sat.", "3", "\n", "x_y"]), max_size=15).map(" ".join)


@pytest.mark.parametrize(("one", "other", "score"), [("sí", "sé", 0), ("niño", "ni o", 0), ("AN\u0303O", "año", 100)])
def test_spanish_letters_count(one, other, score):
    assert rouge(one, other, "es")["rouge1"] == score


@given(TEXTS, TEXTS)
def test_english_mode_is_rouge_score_and_the_quick_rouge_is_the_spanish_mode(prediction, reference):
    theirs = RougeScorer(KINDS).score(reference, prediction)
    assert rouge(prediction, reference, "en") == {kind: 100 * score.fmeasure for kind, score in theirs.items()}
    full, quick = rouge(prediction, reference, "es"), Reference(reference).rouge([words_of(prediction)])
    assert (full["rouge1"] / 100, full["rouge2"] / 100) == pytest.approx(quick)


def test_stemming_is_that_of_rouge_score_in_english_and_snowball_in_spanish():
    prediction, reference = "The cats were running as it was\nskies", "A cat runs.\nThe sky is dying"
    theirs = RougeScorer(KINDS, use_stemmer=True).score(reference, prediction)
    stemmed = rouge(prediction, reference, "en", stem=True)
    assert stemmed == {kind: 100 * each.fmeasure for kind, each in theirs.items()} != rouge(prediction, reference, "en")
    assert [rouge("gatos corren", "gato corría", "es", stem)["rouge1"] for stem in (False, True)] == [0, 100]


def test_recall_at_a_length_reads_only_the_first_words():
    assert rouge("uno dos\ntres cuatro", "uno tres cuatro cinco", "es", recall_at=3)["rouge1"] == 50


def test_the_oracle_stops_when_nothing_helps():
    sentences = [words_of(text) for text in ("nada que ver", "sube el pan", "otra cosa", "baja la luz")]
    assert Reference("Sube el pan y baja la luz").oracle(sentences) == [1, 3]


def test_density_is_the_mean_length_of_the_fragment_around_a_word():
    assert density(list("abcabd"), list("abdxc")) == (3**2 + 1) / 5


def test_the_report_has_intervals_subsets_and_lengths():
    document = "uno dos tres cuatro cinco seis siete ocho nueve diez"
    report = SummaryScores([[document]] * 20, [[document], ["nada igual"]] * 10, [document] * 20, "es").report()
    low, high = report["intervals"]["rouge1"]
    assert 20 < low < report["rouge1"] == 50 < high < 80
    assert {name: subset["rouge1"] for name, subset in report["by_density"].items()} == {
        "abstractive": 0,
        "extractive": 100,
    }
    assert report["word_quartiles"] == {"summaries": [10, 10, 10], "references": [2, 6, 10]}


def test_selection_keeps_document_order_and_can_block_repeats():
    sentences, scores = ["Otra cosa.", "Sube el pan hoy.", "Y sube el pan."], [0.1, 0.5, 0.9]
    plain, blocking = (Ranking(sentences, scores, SummaryOptions("es", block_trigrams=each)) for each in (False, True))
    assert plain.select(2) == [1, 2]
    assert blocking.select(2) == [0, 2]
    assert [plain.select(3, max_words=limit) for limit in (1, 8, 10)] == [[2], [1, 2], [0, 1, 2]]
