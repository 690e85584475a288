"""What is published gives our answers under the last transformers 4 as under 5, whichever release stored it."""

import os
import sys
import tarfile
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

import tuitbert
from answers import TEXTS, probabilities
from support import ROOT, Project, trained
from tuitbert.core.files import read_json
from tuitbert.inference.formats import role_of
from tuitbert.publishing.card import Card
from tuitbert.publishing.check import TOLERANCE, run_isolated, usage_test_for
from tuitbert.publishing.files import prepare_upload
from tuitbert.publishing.usage import usage_of
from tuitbert.tokenizer.serialization import load_tokenizer

VERSION_4 = Path(sys.prefix) / "transformers-4"
RELEASED = [
    *("bert", "albert", "research", "on-bert", "on-albert", "on-research", "on-roberta", "pooled-roberta"),
    *("te", "dan", "att-lstm", "supervised", "siamese"),
]
NEED_CODE = {
    *("research", "on-research", "te", "dan", "att-lstm", "mixed-tagger"),
    *("supervised", "siamese", "coverage", "compressive"),
}


@pytest.fixture(scope="module")
def models(built, task_models, tmp_path_factory):
    """Each model's folder as it is stored, and as it is published."""
    folder = tmp_path_factory.mktemp("versions")
    with tarfile.open(ROOT / "tests/release/d571f54.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    stored = {name: Project(folder).path(name) for name in RELEASED} | task_models
    modern = {"architecture": "modernbert", "hidden": 32}
    stored["modern"] = trained(folder / "modern", built, "pretrain", steps=10, model=modern)
    tagged = str(task_models["tagging"].parent / "data/output")
    for name, settings in {
        "on-modern": {"encoder": stored["modern"], "epochs": 2, "lr": 0.01},
        "frozen": {"encoder": stored["modern"], "method": "frozen"},
        "mean": {"encoder": built.path("encoder"), "epochs": 4, "lr": 0.005, "pooling": "mean"},
        "mixed-tagger": {"encoder": built.path("encoder"), "data": tagged, "epochs": 1, "layer_mix": True},
    }.items():
        stored[name] = trained(folder / name, built, "classify", **settings | {"encoder": str(settings["encoder"])})
    for method, settings in {
        "coverage": {},
        "compressive": {"encoder": str(stored["modern"]), "epochs": 1},
        "abstractive": {"encoder": str(stored["modern"]), "epochs": 1, "beams": 1},
    }.items():
        articles = str(Project(folder).path("articles"))
        stored[method] = trained(folder / method, built, "summarize", data=articles, method=method, **settings)
    staged = {name: tmp_path_factory.mktemp(name) for name in stored}
    for name, source in stored.items():
        prepare_upload(source, staged[name])
    return {name: (source, staged[name]) for name, source in stored.items()}


def request_for(name, source, staged):
    return staged, usage_of(staged, role_of(source), name), usage_test_for(source, role_of(source))


@pytest.fixture(scope="module")
def requests(models):
    """Each repository name has a dot, which transformers must handle when it turns the name into a module's."""
    return {f"lab/{name}-1.0": request_for(f"lab/{name}-1.0", *folders) for name, folders in models.items()}


@pytest.mark.parametrize("version", [4, 5])
def test_stock_transformers_gives_our_answers(models, requests, monkeypatch, version):
    # These models also work straight from the store, without being published.
    for name in ("modern", "on-modern", "coverage"):
        requests = requests | {f"stored/{name}": request_for(f"stored/{name}", models[name][0], models[name][0])}
    if version == 4:
        if not VERSION_4.is_dir() and not os.environ.get("CI"):
            pytest.skip("`make install` adds transformers 4")
        assert [each.version[0] for each in distributions(name="transformers", path=[str(VERSION_4)])] == ["4"]
        monkeypatch.setenv("PYTHONPATH", str(VERSION_4))
    outputs = zip(requests.items(), run_isolated(requests), strict=True)
    gaps = {name: np.max(test.differences(each)) for (name, (*_, test)), each in outputs}
    assert {name: gap for name, gap in gaps.items() if not gap < TOLERANCE / 5} == {}


def test_only_what_no_stock_class_computes_carries_code(models):
    assert {name for name, (_, staged) in models.items() if any(staged.glob("*.py"))} == NEED_CODE
    assert read_json(models["mean"][0] / "config.json")["model_type"] == "tuitbert"
    assert "last layer only takes the mean" in str(Card(models["mean"][1], "classifier", "lab/x", [], "mit", ""))


def test_the_pooling_layer_holds_in_a_padded_batch_and_in_half_precision(models):
    source, staged = models["mean"]
    batch, ours = load_tokenizer(staged)(TEXTS, padding=True, return_tensors="pt"), probabilities(source)
    assert ours.std(axis=0).min() > 0.1
    for dtype, tolerance in [(torch.float32, 1e-5), (torch.float16, 0.02)]:
        logits = AutoModelForSequenceClassification.from_pretrained(staged, dtype=dtype)(**batch).logits
        assert logits.detach().float().softmax(dim=1).numpy() == pytest.approx(ours, abs=tolerance)


@pytest.mark.parametrize("name", ["mean", "pooled-roberta"])
def test_our_own_code_takes_the_pooling_layer_off_again(models, name):
    source, staged = map(tuitbert.load, models[name])
    assert staged.predict(TEXTS) == source.predict(TEXTS)
    assert (staged.embed(TEXTS) == source.embed(TEXTS)).all()
