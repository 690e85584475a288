"""The export stage, and its result in our commands."""

import json
import shutil

import numpy as np
import pytest

import tuitbert
from answers import TEXTS
from support import DEMO, Project, json_lines, run_stage, trained
from tuitbert.core.errors import Failure, UserError
from tuitbert.core.files import read_json

HEAVY = {"torch", "transformers", "scipy", "sklearn", "onnx", "pydantic"}


@pytest.fixture(scope="module")
def shipped(built, tmp_path_factory):
    project = Project(shutil.copytree(built.folder, tmp_path_factory.mktemp("shipped") / "project"))
    project.write(small={"kind": "export", "model": "classifier", "precision": "int8", "corpus": "tweets"}).run()
    return project


def test_it_finds_its_source_s_dev_split_and_records_both_scores(shipped):
    metrics, source = shipped.metrics("small"), shipped.metrics("classifier")
    scored = json.loads(shipped("score", "small", DEMO / "sentiment-dev.tsv", "--json").stdout)
    assert metrics["check"]["source"] == source["dev"]["all"]["macro_f1"]
    assert metrics["check"]["export"] == metrics["dev"]["all"]["macro_f1"] == scored["macro_f1"]
    labels = [[line["label"] for line in predictions(shipped, model)] for model in ("small", "classifier")]
    assert metrics["check"]["agreement"] == pytest.approx(100 * np.equal(*labels).mean(), abs=1e-3)
    assert list(read_json(shipped.path("small") / "config.json")["id2label"].values()) == source["labels"]
    assert "up to date" in shipped.run("--dry-run").stdout
    assert "small@v1" in shipped("compare", "small", "classifier").stdout


def predictions(project, model):
    return json_lines(project("predict", model, DEMO / "sentiment-dev.tsv").stdout)


def test_a_loss_past_the_limit_fails_the_stage(built, tmp_path):
    (tmp_path / "other.txt").write_text("".join(f"the quick brown fox number {each} jumps\n" for each in "abcd"))
    corpus = trained(tmp_path / "corpus", built, "corpus", files=[str(tmp_path / "other.txt")])
    settings = {"model": str(built.path("classifier")), "data": str(built.path("labelled")), "corpus": str(corpus)}
    with pytest.raises(Failure, match="min_agreement is 85"):
        run_stage(tmp_path, built, "export", **settings)
    with pytest.raises(Failure, match=r"past max_loss, 2\. Try a larger corpus"):
        run_stage(tmp_path, built, "export", **settings, min_agreement=0, max_loss=2)


def test_an_encoder_gives_its_mean_state(built, tmp_path):
    metrics = run_stage(tmp_path, built, "export", model=str(built.path("encoder")), data=str(built.path("tweets")))
    export = tuitbert.load(tmp_path / "output")
    assert export.embed(TEXTS) == pytest.approx(tuitbert.load(built.path("encoder")).embed(TEXTS), abs=1e-5)
    assert export.embed([]).shape == (0, 34)
    assert metrics["check"]["agreement"] == pytest.approx(100, abs=1e-3)
    with pytest.raises(UserError, match="not a classifier"):
        export.predict("hola")


def test_a_calibrated_model_still_tells_its_domain(built, tmp_path):
    source = trained(
        tmp_path / "source", built, "classify", method="frozen", encoder=str(built.path("encoder")), calibrate=True
    )
    texts = [*TEXTS, "the quick brown fox", "xqzt"]
    before, after = (
        tuitbert.load(each).predict(texts) for each in (source, trained(tmp_path, built, "export", model=str(source)))
    )
    assert [each.in_domain for each in after] == [each.in_domain for each in before]
    assert {each.in_domain for each in after} == {True, False}


def test_what_is_no_network_is_refused_with_the_way_round(built, shipped, tmp_path):
    linear = trained(tmp_path / "linear", built, "classify", method="tfidf")
    for model, reason in [(linear, "teacher"), (shipped.path("small"), "already")]:
        with pytest.raises(UserError, match=reason):
            run_stage(tmp_path, built, "export", model=str(model))
