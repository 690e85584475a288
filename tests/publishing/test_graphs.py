"""Every architecture's graph computes what its source does, alone or in any batch."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from tokenizers import ByteLevelBPETokenizer, SentencePieceUnigramTokenizer, Tokenizer, processors
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoModelForTokenClassification

from answers import TEXTS
from support import run_stage
from tuitbert.core.errors import UserError
from tuitbert.inference.folders import save_classifier
from tuitbert.inference.formats import GRAPH
from tuitbert.inference.loading import load_classifier
from tuitbert.inference.networks import label_maps
from tuitbert.modeling.classifiers import ClassifierConfig
from tuitbert.modeling.config import EncoderConfig
from tuitbert.modeling.portable import TuitbertConfig, TuitbertForSequenceClassification
from tuitbert.tokenizer import trimming
from tuitbert.tokenizer.encoding import TextEncoder
from tuitbert.tokenizer.serialization import load_tokenizer
from tuitbert.tokenizer.trimming import commonest_tokens, tokens_to_keep, trim_tokenizer

LABELS = label_maps(["a", "b", "c"])
SIZES = {"vocab_size": 701, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 0}
MODERN = {"local_attention": 4, "classifier_pooling": "mean"} | dict.fromkeys(
    ("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id")
)
BODY = EncoderConfig("bert", 701, 64, layers=2, hidden=32, heads=2, feed_forward=24, embedding=32)
AWKWARD = [*TEXTS[:12], "", "un [SEP] escrito", "muy largo " * 100]
CONTEXTS = [None, "el clima", "otro tema más"] * 5


def stock(kind, auto=AutoModelForSequenceClassification, **options):
    config = AutoConfig.for_model(kind, **SIZES | LABELS | options, intermediate_size=24)
    return auto.from_config(config)


def ours(method="encoder", body=BODY, **options):
    return TuitbertForSequenceClassification(TuitbertConfig.of(ClassifierConfig(method, body, **options), **LABELS))


MODELS = {
    "bert": lambda: stock("bert"),
    "albert": lambda: stock("albert", embedding_size=8),
    "xlm-roberta": lambda: stock("xlm-roberta", type_vocab_size=2),
    "modernbert": lambda: stock("modernbert", **MODERN),
    # The padding id is past the end of the trimmed table, and our encoder does not compute this activation.
    "modernbert, by its own code": lambda: stock(
        "modernbert", **MODERN, pad_token_id=700, classifier_activation="linear"
    ),
    "distilbert": lambda: stock("distilbert", hidden_dim=24),
    "deberta-v2": lambda: stock("deberta-v2", relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]),
    "electra, under our head": lambda: ours(
        body=None, foreign=SIZES | {"model_type": "electra", "intermediate_size": 24}, layer_mix=True
    ),
    "mean": lambda: ours(normalised=True),
    "relative, max": lambda: ours(body=replace(BODY, position_encoding="relative", head_size=5), pooling="max"),
    "sinusoidal, in a window, by label": lambda: ours(
        body=replace(BODY, position_encoding="sinusoidal", window=2), pooling="label"
    ),
    "te": lambda: ours("te", replace(BODY, position_encoding="sinusoidal", activation="relu")),
    "dan": lambda: ours("dan"),
    "att-lstm": lambda: ours("att-lstm"),
    "lstm": lambda: ours("lstm", pooling="max"),
    "cnn": lambda: ours("cnn", replace(BODY, hidden=30), pooling="max"),
}


def exported(make, built, folder, **settings):
    """Return a source and its export. The weights are large, so that every part of the model affects the logits."""
    torch.manual_seed(0)
    model, source = make(), folder / "source"
    for parameter in model.parameters():
        parameter.data += 0.15 * torch.randn_like(parameter)
    save_classifier(model, load_tokenizer(built.path("vocab")), 48, True, source)
    run_stage(folder, built, "export", model=str(source), min_agreement=0, **settings)
    return load_classifier(source), load_classifier(folder / "output")


def padded_logits(export, texts, contexts, spare=0):
    """Return the logits of one padded batch, as the card's snippet would compute them."""
    sequences, _ = export.encoder.sequences(texts, export.max_length, contexts)
    width = max(len(each.ids) for each in sequences) + spare
    ids = np.array([each.ids + [0] * (width - len(each.ids)) for each in sequences])
    mask = np.array([np.arange(width) < len(each.ids) for each in sequences], np.int64)
    return export.session.run(None, {"input_ids": ids, "attention_mask": mask})[0]


@pytest.mark.parametrize("name", MODELS)
def test_fp32_gives_the_source_s_logits(built, tmp_path, name):
    source, export = exported(MODELS[name], built, tmp_path, corpus=str(built.path("tweets")))
    onnx.checker.check_model(tmp_path / "output" / GRAPH, full_check=True)
    assert export.encoder.backend.get_vocab_size() < 701
    corpus = [text for text in AWKWARD if pieces(source, text) == pieces(export, text)]
    contexts = [None, corpus[0]] * len(corpus)
    expected = source.logits(corpus, contexts := contexts[: len(corpus)])
    assert len(corpus) > 10 and expected.std(axis=0).min() > 0.005
    assert export.logits(corpus, contexts) == pytest.approx(expected, abs=2e-5)
    assert padded_logits(export, corpus, contexts) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: stock("modernbert", AutoModelForTokenClassification, **MODERN),
        lambda: stock("distilbert", AutoModelForTokenClassification, hidden_dim=24),
        lambda: ours(pooling="none", layer_mix=True),
    ],
)
def test_a_tagger_gives_its_source_s_logits_for_every_word_to_the_end(built, tmp_path, make):
    source, export = exported(make, built, tmp_path)
    for theirs, ours in zip(source.logits(AWKWARD), export.logits(AWKWARD), strict=True):
        assert (ours.offsets, ours.logits) == (theirs.offsets, pytest.approx(theirs.logits, abs=2e-5))


def test_other_attention_is_refused_and_not_exported_as_the_default(built, tmp_path):
    with pytest.raises(UserError, match="poolings by attention"):
        exported(lambda: ours("att-lstm", compatibility="cosine"), built, tmp_path)


def pieces(classifier, text):
    return classifier.encoder.backend.encode(text).tokens[:40]


@pytest.mark.parametrize("name", ["bert", "modernbert", "distilbert"])
def test_int8_is_close_and_no_answer_depends_on_the_batch_or_its_padding(built, tmp_path, name):
    source, export = exported(MODELS[name], built, tmp_path, precision="int8")
    expected = source.logits(AWKWARD, CONTEXTS)
    alone = np.vstack([export.logits([text], [context]) for text, context in zip(AWKWARD, CONTEXTS, strict=True)])
    assert 1e-4 < np.abs(alone - expected).max() < 0.1
    for spare in (0, 13):
        assert padded_logits(export, AWKWARD, CONTEXTS, spare) == pytest.approx(alone, abs=1e-5)


def test_no_weight_passes_through_torch_s_file_which_holds_at_most_2_gb(built, tmp_path, monkeypatch):
    traces, real = [], onnx.load_from_string
    monkeypatch.setattr(onnx, "load_from_string", lambda trace: traces.append(trace) or real(trace))
    exported(lambda: stock("xlm-roberta", type_vocab_size=2, vocab_size=10_000), built, tmp_path, precision="int8")
    assert len(traces[0]) < 10_000 * SIZES["hidden_size"]  # a quarter of the table's bytes


def test_shared_layers_are_stored_once_and_quantized_at_every_depth(built, tmp_path):
    exported(MODELS["albert"], built, tmp_path, precision="int8")
    nodes = onnx.load(tmp_path / "output" / GRAPH).graph.node
    matrices = [node.input[1] for node in nodes if node.op_type == "MatMulInteger"]
    assert (len(matrices), len(set(matrices))) == (1 + 2 * 6, 1 + 6)


def test_no_product_can_saturate_without_vnni_and_no_matrix_is_left_in_fp32(built, tmp_path):
    exported(MODELS["modernbert"], built, tmp_path, precision="int8")
    graph = onnx.load(tmp_path / "output" / GRAPH).graph
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    weights = [constants[node.input[1]] for node in graph.node if node.op_type == "MatMulInteger"]
    assert len(weights) == 2 * 4
    # VPMADDUBSW adds the products of two neighbours along the sum in 16 bits.
    assert (
        max(255 * np.abs(each.astype(int)).reshape(-1, 2, each.shape[1]).sum(axis=1).max() for each in weights) < 2**15
    )
    head = {name for node in graph.node if node.op_type == "Gemm" for name in node.input}
    assert all(each.size <= 701 for name, each in constants.items() if each.dtype == np.float32 and name not in head)


@pytest.mark.parametrize("key, option", [("attention", "entmax"), ("reading", "two-way")])
def test_an_option_that_has_no_graph_is_refused(built, tmp_path, key, option):
    with pytest.raises(UserError, match=f"{option} cannot be exported"):
        exported(lambda: ours(body=replace(BODY, **{key: option})), built, tmp_path)


@pytest.mark.parametrize("kind", [ByteLevelBPETokenizer, SentencePieceUnigramTokenizer])
def test_a_trimmed_vocabulary_splits_its_corpus_as_before_and_still_spells_other_words(kind, monkeypatch):
    trainer, options = kind(), {"unk_token": "<unk>"} if kind is SentencePieceUnigramTokenizer else {}
    trainer.train_from_iterator(TEXTS, vocab_size=500, special_tokens=["<unk>"], show_progress=False, **options)
    whole = Tokenizer.from_str(trainer.to_str())
    whole.add_special_tokens(["<s>", "</s>"])  # last, so that their ids change
    whole.post_processor = processors.RobertaProcessing(*((mark, whole.token_to_id(mark)) for mark in ("</s>", "<s>")))
    corpus = TEXTS[:8]
    kept = tokens_to_keep(TextEncoder(whole), [corpus], [])
    smaller = trim_tokenizer(whole, kept)
    assert smaller.get_vocab_size() == len(kept) < whole.get_vocab_size() - 20
    for text in corpus:
        assert [kept[each] for each in smaller.encode(text).ids] == whole.encode(text).ids
    assert 0 not in smaller.encode(corpus[0][::-1]).ids

    monkeypatch.setattr(trimming, "LANGUAGES", {"es": (300, 1.0)})
    common = commonest_tokens(TextEncoder(whole), 100, [])
    assert len(common) < whole.get_vocab_size() - 20
    assert [common[each] for each in trim_tokenizer(whole, common).encode(" de que").ids] == whole.encode(" de que").ids
