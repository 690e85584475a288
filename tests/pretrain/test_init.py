"""`init` from a model of another family, with its own vocabulary or with its embeddings transferred to ours."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file

import reference
from foreign import OPTIONS, foreign_model, started_from
from support import ENCODER, json_lines, trained
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.tokenizer.serialization import load_tokenizer

FAST = {"name": "muon", "lr": 0.02}
TEXT = "que día tan bueno hace hoy en la playa"


@pytest.mark.parametrize("family", OPTIONS)
def test_with_its_own_vocabulary_a_model_computes_what_it_did_and_trains_on(built, tmp_path, family):
    theirs, tokenizer = foreign_model(tmp_path / "theirs", family)
    sources = {"corpus": str(built.path("tweets")), "tokenizer": str(tmp_path / "theirs")}
    data = str(trained(tmp_path / "tokens", built, "encode", **sources))
    output = started_from(tmp_path, built, data=data, steps=0)
    inputs = load_tokenizer(output)(TEXT, return_tensors="pt")
    assert inputs.input_ids.tolist() == [tokenizer(TEXT).input_ids]
    torch.testing.assert_close(reference.stock_model(output)(**inputs)[0], theirs(inputs.input_ids)[0])

    (tmp_path / "run").rename(tmp_path / "start")
    log = json_lines((started_from(tmp_path, built, data=data, steps=12, optimizer=FAST) / "log.jsonl").read_text())
    assert log[-1]["masked_loss"] < log[0]["masked_loss"] - 0.3


@pytest.mark.parametrize("family", OPTIONS)
def test_on_our_vocabulary_a_word_starts_as_the_mean_of_its_old_pieces(built, tmp_path, family):
    theirs, tokenizer = foreign_model(tmp_path / "theirs", family)
    output, old = started_from(tmp_path, built, steps=0), theirs.get_input_embeddings().weight
    new, ours = reference.stock_model(output).get_input_embeddings().weight, load_tokenizer(output).get_vocab()
    words = [piece for piece in ours if piece.isalpha() and len(piece) > 2]
    assert len(words) > 100
    for word in words:
        spelling = tokenizer(f" {word}", add_special_tokens=False).input_ids
        spelling = [index for index in spelling if tokenizer.decode(index, skip_special_tokens=True).strip()]
        torch.testing.assert_close(new[ours[word]], old[spelling].mean(dim=0))
    assert torch.equal(new[ours["[MASK]"]], old[tokenizer.mask_token_id])
    assert torch.equal(new[ours["##s"]], old[tokenizer.get_vocab()["s"]])


def test_a_model_without_a_word_head_starts_from_the_frequencies(built, tmp_path):
    foreign_model(tmp_path / "theirs", "roberta", transformers.AutoModel)
    bias = load_file(started_from(tmp_path, built, steps=0) / "model.safetensors")["cls.predictions.bias"]
    assert bias.exp().sum().item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("name", ["lamb", "adamw", "muon"])
def test_with_init_the_default_rate_barely_moves_the_weights_in_a_step(built, tmp_path, monkeypatch, name):
    monkeypatch.setitem(ENCODER, "optimizer", {"name": name})

    def movement(folder, **optimizer):
        changes = {"init": str(built.path("encoder")), "steps": 1, "optimizer": optimizer}
        after = load_file(trained(tmp_path / folder, built, "pretrain", **changes) / "model.safetensors")
        before, matrix = built.weights("encoder"), "bert.encoder.layer.0.output.dense.weight"
        return (after[matrix] - before[matrix]).norm() / before[matrix].norm()

    assert 0 < movement("default") < 0.003 < movement("as from scratch", lr=None)


def test_with_init_a_given_rate_or_a_sweep_is_left_alone():
    usual = {"data": "", "init": "other", "steps": 10}
    assert PretrainSettings(**usual, optimizer={"lr": 0.1}).optimizer.lr == 0.1
    assert PretrainSettings(**usual, sweep={"lr": [0.1, 0.2]}).optimizer.lr is None
    assert PretrainSettings(**usual | {"init": None}).optimizer.peak_lr == 0.005


def test_a_dry_run_refuses_a_model_that_cannot_be_pretrained(project, tmp_path):
    foreign_model(folder := tmp_path / "theirs", "roberta")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "deberta-v2"}))
    later = {"kind": "encode", "corpus": "tweets", "tokenizer": "vocab", "heldout": 5}
    project.write(later=later, run={"kind": "pretrain", "data": "later", "init": str(folder), "steps": 1})
    assert "it is a 'deberta-v2' model, and not one of bert" in project.run("--dry-run", status=2).stderr
