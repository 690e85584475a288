"""A method that does not train its encoder saves it unchanged."""

import copy

import numpy as np
import pytest
import torch
import transformers

import tuitbert
from answers import TEXTS, assert_stock_pipeline_agrees
from support import context_in, trained
from tuitbert.core.errors import Stopped, UserError
from tuitbert.finetune.classify import stage
from tuitbert.finetune.classify.methods.encoder import EncoderEstimator
from tuitbert.finetune.classify.settings import ClassifySettings
from tuitbert.inference.folders import save_tokenizer, stored_weights
from tuitbert.publishing.files import prepare_upload
from tuitbert.tokenizer.serialization import load_tokenizer

QUICK = {"epochs": 1, "batch_size": 100, "max_length": 64}


def encoder_in(folder, built, family, auto=transformers.AutoModel):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 0)
    torch.manual_seed(0)
    model = auto.from_config(transformers.AutoConfig.for_model(family, vocab_size=701, **sizes, **tokens))
    model.save_pretrained(folder)
    load_tokenizer(built.path("vocab")).save_pretrained(folder)
    return model


def embeddings(folder):
    return tuitbert.load(folder).embed(TEXTS[:4])


@pytest.mark.parametrize("family", ["bert", "xlm-roberta"])
def test_prototypes_serve_as_the_encoder_that_they_were_made_from(built, tmp_path, family):
    encoder_in(encoder := tmp_path / "encoder", built, family)
    model = trained(tmp_path, built, "classify", method="prototypes", encoder=str(encoder))
    assert np.array_equal(embeddings(model), embeddings(encoder))
    (staged := tmp_path / "staged").mkdir()
    prepare_upload(model, staged)
    ours, theirs = stored_weights(model), stored_weights(staged)
    assert ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in ours)
    assert np.array_equal(embeddings(staged), embeddings(encoder))
    with pytest.raises(UserError, match="cannot be pretrained"):
        trained(tmp_path / "init", built, "pretrain", init=str(model))
    start, end = (
        tuitbert.load(trained(tmp_path / name, built, "classify", method="frozen", encoder=str(each))).predict(TEXTS)
        for name, each in (("start", encoder), ("end", model))
    )
    assert start == end


@pytest.mark.parametrize("family", ["bert", "xlm-roberta"])
def test_a_pooling_layer_that_is_not_recorded_predicts_but_is_not_part_of_the_encoder(built, tmp_path, family):
    model = encoder_in(encoder := tmp_path / "encoder", built, family, transformers.AutoModelForSequenceClassification)
    layers = model.base_model.encoder.layer
    layers.append(copy.deepcopy(layers[-1]))
    layers[-1].attention.self.value.weight.data = 32 * torch.eye(16)
    model.config.num_hidden_layers += 1
    model.save_pretrained(old := tmp_path / "old")
    save_tokenizer(load_tokenizer(built.path("vocab")), 64, old)

    assert_stock_pipeline_agrees(old)
    assert np.array_equal(embeddings(old), embeddings(encoder))
    tuned = trained(tmp_path, built, "classify", encoder=str(old), lr=1e-9, **QUICK)
    np.testing.assert_allclose(embeddings(tuned), embeddings(encoder), atol=1e-5)
    sizes = dict.fromkeys(("layers", "hidden", "heads", "feed_forward"))
    with pytest.raises(UserError, match="Name the encoder that it was made from"):
        trained(tmp_path / "init", built, "pretrain", init=str(old), model=sizes)


@pytest.mark.parametrize("family", ["modernbert", "gpt2"])
def test_layer_mix_trains_nothing_of_the_encoder(built, tmp_path, family):
    encoder_in(encoder := tmp_path / "encoder", built, family)
    model = trained(tmp_path, built, "classify", encoder=str(encoder), layer_mix=True, pooling="mean", **QUICK)
    assert np.array_equal(embeddings(model), embeddings(encoder))


def test_a_run_that_began_with_less_frozen_ends_as_it_began(built, tmp_path, monkeypatch):
    def with_final_norm(self, real=EncoderEstimator.configure_training):
        rates = real(self)
        self.network.encoder.norm.requires_grad_(True)
        return rates

    encoder_in(encoder := tmp_path / "encoder", built, "modernbert")
    values = QUICK | {"encoder": str(encoder), "layer_mix": True, "weight_averaging": 0.9}
    with monkeypatch.context() as patch:
        patch.setattr(EncoderEstimator, "configure_training", with_final_norm)
        whole = trained(tmp_path / "whole", built, "classify", **values)
        (context := context_in(tmp_path / "cut")).signalled = True
        with pytest.raises(Stopped):
            stage.run(ClassifySettings(data=str(built.path("labelled")), **values), context)
    resumed = trained(tmp_path / "cut", built, "classify", **values)
    assert (resumed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
