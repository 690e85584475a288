"""Models that tuitbert did not make are either used correctly or refused."""

import logging
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoModelForSequenceClassification, BertConfig, ModernBertConfig
from transformers.utils import logging as transformers_logging

import tuitbert
from support import trained
from tuitbert.core.files import read_json, write_json
from tuitbert.inference.networks import label_maps, pack
from tuitbert.modeling.foreign import ForeignClassifier
from tuitbert.tokenizer.encoding import Tokens
from tuitbert.tokenizer.serialization import load_tokenizer

SIZES = {"vocab_size": 701, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def saved(folder, built, **options):
    AutoModelForSequenceClassification.from_config(BertConfig(**SIZES, **options)).save_pretrained(folder)
    load_tokenizer(built.path("vocab")).save_pretrained(folder)
    return folder


def test_a_regression_model_with_several_outputs_gives_no_softmax(built, tmp_path):
    with pytest.raises(tuitbert.UserError, match="3 values"):
        tuitbert.load(saved(tmp_path, built, problem_type="regression", num_labels=3)).predict("hola")


def test_a_head_that_does_not_fit_or_is_missing_is_never_made_up(built, tmp_path):
    config = read_json(saved(tmp_path, built) / "config.json")
    write_json(tmp_path / "config.json", config | label_maps(["a", "b", "c"]))
    with pytest.raises(tuitbert.UserError, match=r"classifier\.bias"):
        tuitbert.load(tmp_path).predict("hola")

    write_json(tmp_path / "config.json", config)
    weights = load_file(tmp_path / "model.safetensors")
    save_file(
        {name: each for name, each in weights.items() if "classifier" not in name}, tmp_path / "model.safetensors"
    )
    with pytest.raises(tuitbert.UserError, match=r"classifier\.bias"):
        tuitbert.load(tmp_path).predict("hola")


def test_an_encoder_whose_weights_do_not_fit_is_not_fine_tuned(built, tmp_path):
    folder = saved(tmp_path / "encoder", built)
    write_json(folder / "config.json", read_json(folder / "config.json") | {"intermediate_size": 16})
    with pytest.raises(tuitbert.UserError, match="intermediate"):
        trained(tmp_path, built, "classify", encoder=str(folder), epochs=1)


def test_dropout_acts_whatever_the_configuration_says():
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 0)
    stock = AutoModelForSequenceClassification.from_config(ModernBertConfig(**SIZES, **tokens))
    model, batch = ForeignClassifier(stock, dropout=0.5), pack([Tokens([2, 9, 8, 3], [0] * 4)], torch.device("cpu"))
    assert not torch.equal(model.train()(batch), model.eval()(batch))


def test_the_api_prints_none_of_the_library_s_reports(built, capsys, caplog, monkeypatch):
    # These are the library's defaults, which an earlier test may have changed.
    caplog.set_level(logging.WARNING, "transformers")
    monkeypatch.setattr(transformers_logging, "_tqdm_active", True)
    monkeypatch.setattr(logging.getLogger("transformers"), "handlers", [logging.StreamHandler(sys.stderr)])
    AutoModel.from_pretrained(built.path("classifier"))
    assert "classifier.weight" in capsys.readouterr().err, "the library reports the unused head"
    tuitbert.load("classifier", store=built.store.root).embed("hola")
    assert capsys.readouterr().err == "Using classifier@v1\n"
