"""Aligned vectors, guided attention and zero-shot, through the classify stage."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from scipy.stats import ortho_group
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, GPT2Config

from answers import TEXTS, assert_stock_pipeline_agrees
from support import run_stage, trained
from tuitbert.core.errors import UserError
from tuitbert.core.files import write_json
from tuitbert.finetune.classify.methods.word_vectors import require_aligned
from tuitbert.finetune.classify.settings import ClassifySettings
from tuitbert.inference.loading import load_classifier
from tuitbert.inference.zero_shot import LanguageModel
from tuitbert.modeling.packing import Inspector
from tuitbert.tokenizer.serialization import load_tokenizer

WORDS = ["mango", "pera", *(first + second for first in "bcdfglmnpr" for second in "aeiou")]
PHRASES = {"N": "no me gusta", "NEU": ["hoy", "es así"], "P": "qué bien"}


def table_in(folder, built, words, vectors, **options):
    folder.mkdir()
    lines = (f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, vectors, strict=True))
    (folder / "table.txt").write_text("".join(lines))
    return run_stage(folder, built, "vectors", corpus=None, file=str(folder / "table.txt"), **options)


@pytest.fixture(scope="module")
def planted(built, tmp_path_factory):
    """The label is whether a text has `mango`. Every text has `pera`, which says nothing."""
    folder, draw = tmp_path_factory.mktemp("planted"), random.Random(0)
    texts = [draw.sample([*draw.sample(WORDS[2:], 4), "pera", "mango" if row % 2 else "ba"], 6) for row in range(120)]
    lines = [f"{' '.join(words)},{'yes' if row % 2 else 'no'},{words[0]}\n" for row, words in enumerate(texts)]
    (folder / "rows.csv").write_text("".join(["text,label,topic\n", *lines]))
    (folder / "lexicon.txt").write_text("pera")
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 12)) + 12 * np.eye(len(WORDS), 12) * (np.arange(12) < 2)
    table_in(folder / "words", built, WORDS, vectors)
    rows = {"train": [str(folder / "rows.csv")], "dev": [], "context": True, "dev_share": 0.2}
    data = trained(folder / "data", built, "dataset", **rows)
    options = {
        "data": str(data),
        "vectors": str(folder / "words/output"),
        "batch_size": 8,
        "epochs": 4,
        "lr": 0.005,
        "dropout": 0.0,
    }
    return folder, vectors, options


def test_a_classifier_reads_another_table_once_it_is_aligned(built, planted, tmp_path):
    _, vectors, options = planted
    # In the other variant the telling word is another, and the space is turned, shifted and stretched.
    words, turned = ["manga", *WORDS[1:]], 3 * vectors @ ortho_group.rvs(12, random_state=0) + 1
    metrics = table_in(tmp_path / "other", built, words, turned, align_to=options["vectors"])
    assert metrics == {"words": 52, "width": 12, "shared_words": 51, "words_found": 100}
    folder = trained(tmp_path, built, "classify", method="cnn", swap_vectors=str(tmp_path / "other/output"), **options)
    texts = ["de la manga pera", "de la mango pera", "de la pera"]
    assert load_classifier(folder).predict(texts, ["de"] * 3) == ["yes", "no", "no"]
    with pytest.raises(UserError, match="share 4 words"):
        table_in(tmp_path / "few", built, words[:5], turned[:5], align_to=options["vectors"])


def test_vectors_of_another_space_are_refused(built, planted, tmp_path):
    _, vectors, options = planted

    def swap_for(name, vectors, **alignment):
        table_in(tmp_path / name, built, WORDS, vectors, **alignment)
        other = tmp_path / name / "output"
        write_json(other / "manifest.json", {"settings": alignment})
        run_stage(
            other.parent / "model", built, "classify", method="cnn", swap_vectors=str(other), **options | {"epochs": 1}
        )

    with pytest.raises(UserError, match="set align_to"):
        swap_for("unaligned", vectors @ ortho_group.rvs(12, random_state=0))
    with pytest.raises(UserError, match="set align_to"):
        swap_for("aligned to a third", vectors, align_to=str(tmp_path / "unaligned/output"))
    swap_for("aligned elsewhere", vectors + np.random.default_rng(1).normal(size=vectors.shape))
    write_json(tmp_path / "aligned elsewhere/output/manifest.json", {"settings": {"corpus": "tweets"}})
    with pytest.raises(UserError, match="set align_to"):
        require_aligned(Path(options["vectors"]), tmp_path / "aligned elsewhere/output")


def test_a_lexicon_draws_the_attention_to_its_words(built, planted, tmp_path):
    folder, _, options = planted
    shares = []
    for lexicons in ({}, {"positive": str(folder / "lexicon.txt")}):
        guided = {"method": "att-lstm", "lexicons": lexicons, "select_by": "loss"}
        model = load_classifier(trained(tmp_path / str(len(shares)), built, "classify", **options | guided))
        model.network.logits(model.tokens(["de pera la mango bo"]), inspector := Inspector())
        shares.append(inspector.pooling[0, 2])
    assert shares[0] < 0.2 < 0.6 < shares[1]


def test_co_attention_learns_and_travels_with_its_model(built, planted, tmp_path):
    options = planted[2] | {"method": "lstm", "pooling": "co-attention", "compatibility": "bilinear"}
    assert run_stage(tmp_path, built, "classify", **options)["dev"]["all"]["macro_f1"] > 75
    assert_stock_pipeline_agrees(tmp_path / "output", "la pera")
    with pytest.raises(UserError, match="context: true"):
        run_stage(tmp_path / "alone", built, "classify", **options | {"data": str(built.path("labelled"))})


@pytest.mark.parametrize("masked", [True, False])
def test_a_phrase_s_likelihood_is_the_product_of_its_tokens(built, tmp_path, masked):
    tokenizer, folder = load_tokenizer(built.path("vocab")), built.path("encoder") if masked else tmp_path
    if not masked:
        tokenizer.bos_token = "[CLS]"
        config = GPT2Config(vocab_size=701, n_embd=16, n_layer=1, n_head=2, initializer_range=0.3)
        for each in (tokenizer, AutoModelForCausalLM.from_config(config)):
            each.save_pretrained(folder)
    stock = (AutoModelForMaskedLM if masked else AutoModelForCausalLM).from_pretrained(folder)
    start, phrase, expected = tokenizer(TEXTS[1])["input_ids"][:-1], tokenizer("no me gusta")["input_ids"][1:-1], 0
    for at, token in enumerate(phrase):
        rest = [tokenizer.mask_token_id] * (len(phrase) - at) + [tokenizer.sep_token_id]
        logits = stock(torch.tensor([start + phrase[:at] + rest * masked])).logits[0, len(start) + at - (not masked)]
        expected += logits.log_softmax(dim=0)[token].item()
    found, cut = LanguageModel(folder, "cpu", 48).likelihoods(["largo " * 60, TEXTS[1]], ["sí", "no me gusta"])
    assert (found[1, 1], cut) == (pytest.approx(expected, abs=1e-4), 1)


def test_zero_shot_answers_the_same_with_labels_or_without(built, tmp_path):
    options = {"method": "zero-shot", "encoder": str(built.path("encoder")), "phrases": PHRASES}
    scored, alone = (
        load_classifier(trained(tmp_path / name, built, "classify", **options | changes))
        for name, changes in (("scored", {}), ("alone", {"data": None}))
    )
    logits = alone.logits(["", *TEXTS[:8]])
    assert np.array_equal(logits, scored.logits(["", *TEXTS[:8]]))
    assert logits[0] == pytest.approx(0, abs=1e-5) and np.abs(logits[1:]).min() > 0
    with pytest.raises(UserError, match="'P' has none"):
        run_stage(tmp_path, built, "classify", **options | {"phrases": {"N": "mal", "NEU": "hoy"}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "cnn", "vectors": "v", "compatibility": "deep"}, "needs pooling: attention"),
        ({"method": "att-lstm", "vectors": "v", "lexicon_weight": 2}, "only applies with lexicons"),
        ({"method": "lstm", "vectors": "v", "swap_vectors": "w", "folds": 3}, "swap_vectors needs a dev split"),
        ({"method": "zero-shot", "encoder": "e"}, "phrases is required"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        ClassifySettings(data="d", **options)
