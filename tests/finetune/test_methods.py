"""Each method and option of the classify stage, run in this process."""

import json
from dataclasses import replace
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from safetensors.torch import load_file
from transformers import AutoModel, DistilBertConfig

import tuitbert
from answers import DEV, TEXTS, assert_stock_pipeline_agrees, probabilities
from support import DEMO, context_in, json_lines, run_recipe, run_stage, trained
from tuitbert.core.errors import Stopped, UserError
from tuitbert.corpus import dataset
from tuitbert.corpus.readers import read_records
from tuitbert.corpus.settings import DatasetSettings
from tuitbert.finetune.classify import stage
from tuitbert.finetune.classify.selection import expected_best, sample_trials, trial_settings
from tuitbert.finetune.classify.settings import ClassifySettings
from tuitbert.scoring.scorers import classification_scores
from tuitbert.tokenizer.serialization import load_tokenizer


@pytest.fixture(scope="module")
def vectors(built, tmp_path_factory):
    return str(trained(tmp_path_factory.mktemp("vectors"), built, "vectors"))


@pytest.fixture
def tuning(built):
    return {"encoder": str(built.path("encoder")), "epochs": 1, "batch_size": 60, "lr": 0.003}


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize("method", ["te", "dan", "att-lstm", "tfidf"])
def test_each_method_learns_and_its_scores_are_those_of_predict(built, vectors, tmp_path, method):
    options = {"vectors": vectors, "epochs": 6, "dropout": 0.05, "lr": 0.01} if method != "tfidf" else {}
    metrics = run_stage(tmp_path, built, "classify", method=method, **options)
    predictions = [each.label for each in tuitbert.load(tmp_path / "output").predict(TEXTS)]
    assert metrics["dev"]["all"] == classification_scores(predictions, [record.label for record in DEV])
    baselines = {name: scores["dev"]["all"]["macro_f1"] for name, scores in metrics["baselines"].items()}
    assert metrics["dev"]["all"]["macro_f1"] > 2 * baselines["majority"] == pytest.approx(2 * 19.0476)
    if method == "tfidf":
        assert metrics["dev"]["all"]["macro_f1"] == baselines["tfidf"]
    else:
        assert_stock_pipeline_agrees(tmp_path / "output")


@pytest.mark.parametrize("positions", [False, True])
def test_te_sees_word_order_only_with_positions(built, vectors, tmp_path, positions):
    folder = trained(tmp_path, built, "classify", method="te", vectors=vectors, positions=positions, layers=2, epochs=1)
    forwards, backwards = probabilities(folder, ["no me gusta el día", "día el gusta me no"])
    assert (np.abs(forwards - backwards).max() > 1e-5) == positions


@pytest.mark.parametrize("options", [{"pooling": "mean"}, {"pooling": "max"}, {"pooling": "label", "layer_mix": True}])
@pytest.mark.parametrize("architecture", ["ours", "distilbert"])
def test_pooling_heads_travel_with_any_encoder(built, tuning, tmp_path, architecture, options):
    if architecture == "distilbert":
        tuning["encoder"] = str(tmp_path / "encoder")
        AutoModel.from_config(
            DistilBertConfig(vocab_size=701, dim=16, hidden_dim=32, n_heads=2, n_layers=2)
        ).save_pretrained(tuning["encoder"])
        load_tokenizer(built.path("vocab")).save_pretrained(tuning["encoder"])
    folder = trained(tmp_path, built, "classify", **tuning, **options)
    assert_stock_pipeline_agrees(folder)
    before, after = (tuitbert.load(each).embed(TEXTS[:4]) for each in (tuning["encoder"], folder))
    assert np.array_equal(before, after) == ("layer_mix" in options)


def test_lower_layers_are_frozen_or_slowed(built, tuning, tmp_path):
    def movement(**options):
        start, end = (
            built.weights("encoder"),
            weights(trained(tmp_path / str(options), built, "classify", **tuning, **options)),
        )
        names = ["embeddings.position_embeddings", *(f"encoder.layer.{depth}.output.dense" for depth in (0, 1))]
        return np.array([(end[f"bert.{name}.weight"] - start[f"bert.{name}.weight"]).abs().mean() for name in names])

    assert (movement(frozen_layers=1) > 0).tolist() == [False, False, True]
    assert movement(layer_decay=0.1) / movement() == pytest.approx([0.01, 0.1, 1], rel=0.6)


def test_averaged_weights_ship_and_survive_an_interruption(built, tuning, tmp_path):
    plain = weights(trained(tmp_path / "plain", built, "classify", **tuning))
    settings = tuning | {"weight_averaging": 0.9}
    metrics, whole = run_stage(tmp_path / "whole", built, "classify", **settings), tmp_path / "whole" / "output"
    assert not torch.equal(weights(whole)["classifier.weight"], plain["classifier.weight"])
    assert metrics["dev"]["all"]["macro_f1"] == json_lines((whole / "log.jsonl").read_text())[0]["dev_score"]
    context = context_in(tmp_path / "cut")
    context.signalled = True
    for _ in range(3):
        with pytest.raises(Stopped):
            stage.run(ClassifySettings(data=str(built.path("labelled")), **settings), context)
    resumed = trained(tmp_path / "cut", built, "classify", **settings)
    assert (resumed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


def test_the_corpus_is_scanned_once_and_with_no_rank_waiting(built, tuning, tmp_path, monkeypatch):
    scans = []
    monkeypatch.setattr(stage, "count_leaks", lambda *_: scans.append(torch.distributed.is_initialized()))
    settings, context = ClassifySettings(data=str(built.path("labelled")), **tuning), context_in(tmp_path)
    with pytest.raises(Stopped):
        stage.run(settings, replace(context, signalled=True))
    stage.run(settings, context)
    assert scans == [False]


def test_a_tuned_bias_is_folded_into_a_stock_model(built, tuning, tmp_path):
    settings = tuning | {"batch_size": 20, "class_weights": False, "select_by": "f1:NEU"}
    plain, tuned = (run_stage(tmp_path / str(on), built, "classify", **settings, tune_bias=on) for on in (False, True))
    assert tuned["dev_score"] == tuned["dev"]["all"]["classes"]["NEU"]["f1"] > plain["dev_score"]
    assert not list((tmp_path / "True" / "output").glob("*.py"))


def test_a_run_ends_with_the_f1_of_the_class_that_chose_the_model(project):
    plain = {"kind": "classify", "data": "labelled", "method": "tfidf"}
    run_recipe(project.write(plain=plain, neutral=plain | {"select_by": "f1:NEU"}))
    printed = project.run("plain", "neutral").stdout
    assert f"F1 of NEU: dev {project.metrics('neutral')['dev']['all']['classes']['NEU']['f1']:.1f}" in printed
    assert printed.count("F1 of") == 1


@pytest.mark.parametrize("method", ["encoder", "tfidf"])
def test_the_second_text_is_read(built, tuning, tmp_path, method):
    rows = (
        f"{row},{('fiesta', 'lluvia')[row % 2]},{row % 2},{TEXTS[row // 2]!r}".replace("'", '"') for row in range(120)
    )
    (tmp_path / "topics.csv").write_text("id,topic,label,text\n" + "\n".join(rows))
    data = trained(
        tmp_path / "data", built, "dataset", train=[str(tmp_path / "topics.csv")], dev=[], test=[], context=True
    )
    options = tuning | {"epochs": 8, "batch_size": 12, "lr": 0.002} if method == "encoder" else {}
    metrics = run_stage(tmp_path, built, "classify", data=str(data), method=method, **options)
    assert metrics["dev"]["all"]["macro_f1"] > 90, "only the topic tells the labels apart"
    assert metrics["leaks"]["dev"]["train"] == 0, "a text's two topics stay on one side"
    with pytest.raises(UserError, match="these have none"):
        probabilities(tmp_path / "output", ["uno", "dos"])
    if method == "encoder":
        assert_stock_pipeline_agrees(tmp_path / "output", "lluvia")


def test_an_average_is_the_weighted_mean_of_its_members(built, tmp_path):
    members = [built.path("classifier"), trained(tmp_path / "linear", built, "classify", method="tfidf")]
    folder = trained(
        tmp_path, built, "classify", method="average", members=list(map(str, members)), member_weights=[1, 3]
    )
    np.testing.assert_allclose(
        probabilities(folder), np.average(list(map(probabilities, members)), 0, [1, 3]), atol=1e-9
    )


def test_a_search_in_parts_equals_a_whole_one_and_its_winner_trained_alone(built, vectors, tmp_path):
    tuning = {"method": "dan", "vectors": vectors, "epochs": 1, "batch_size": 30}
    search = {"lr": {"min": 1e-3, "max": 5e-2, "log": True}, "dropout": [0.0, 0.2]}
    values = tuning | {"search": search, "trials": 3, "seeds": 2}
    metrics, settings = (
        run_stage(tmp_path / "whole", built, "classify", **values),
        ClassifySettings(data=str(built.path("labelled")), **values),
    )
    context = context_in(tmp_path / "parts")
    for part in (4, 1):
        stage.run_part(settings, context, part, settings.parts)
    early = {path: path.stat().st_mtime_ns for path in context.work.glob("*/result.json")}
    assert stage.run(settings, context) == metrics
    assert len(early) == 2 and all(path.stat().st_mtime_ns == time for path, time in early.items())

    report, seeds = metrics["search"], metrics["seeds"]
    assert len({trial["dev_score"] for trial in report["trials"]}) > 1, "a tie would let any trial win"
    assert report["expected_best"][-1] == pytest.approx(seeds["dev"]["all"]["mean"], abs=1e-3)
    assert metrics["dev"]["all"]["macro_f1"] == max(seeds["dev"]["all"]["macro_f1"])
    alone = trained(tmp_path / "alone", built, "classify", **tuning | report["chosen"], seed=seeds["chosen"])
    assert (alone / "model.safetensors").read_bytes() == (context.output / "model.safetensors").read_bytes()


def test_trials_cover_a_small_grid_and_the_expected_best_is_exact():
    settings = ClassifySettings(data="", method="tfidf", search={"cost": [1, 2], "class_weights": [True, False]})
    assert len({json.dumps(trial) for trial in sample_trials(settings)}) == settings.parts == 4
    scores = [3.0, 9.0, 1.0, 4.0, 4.0]
    assert expected_best(scores) == pytest.approx([fmean(map(max, combinations(scores, n))) for n in range(1, 6)])


def test_variants_refit_and_transfer_and_test_labels_choose_nothing(built, tmp_path):
    def result(name, test=DEMO / "irony-mx.csv", **options):
        files = {variant: [str(DEMO / f"irony-{variant}.csv")] for variant in ("es", "mx")}
        settings = {"train": files, "dev": {}, "test": {"mx": [str(test)]}}
        data = tmp_path / name / "data"
        dataset.run(DatasetSettings(**settings), context_in(data))
        metrics = run_stage(tmp_path / name, built, "classify", data=str(data / "output"), method="tfidf", **options)
        return metrics, (tmp_path / name / "output" / "model.safetensors").read_bytes()

    chosen = {"search": {"cost": [0.001, 1]}, "tune_bias": True}
    flipped = tmp_path / "flipped.jsonl"
    records = list(read_records(DEMO / "irony-mx.csv"))
    labels = {each.label for each in records}
    flipped.write_text(
        "".join(json.dumps({"text": each.text, "label": min(labels - {each.label})}) + "\n" for each in records)
    )
    assert result("true", **chosen)[1] == result("flipped", flipped, **chosen)[1]

    (both, model), (refitted, other) = result("both", transfer=True), result("refit", refit=True)
    assert both["transfer"]["macro_f1"]["es"]["mx"] == result("es", train_on="es")[0]["test"]["mx"]["macro_f1"]
    assert refitted["dev"] == both["dev"] and model != other
    with pytest.raises(UserError, match="no variant 'ar'"):
        result("ar", train_on="ar")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "encoder is required"),
        ({"method": "te"}, "vectors is required"),
        ({"method": "tfidf", "lr": 0.1}, "lr applies to encoder"),
        ({"method": "tfidf", "search": {"lr": [0.1]}}, "lr applies to encoder"),
        ({"method": "average", "members": ["a", "b"], "train_on": "es"}, "train_on applies to encoder"),
        ({"encoder": "e", "average_seeds": True}, "at least 2 seeds"),
        ({"method": "average", "members": "one"}, "at least two"),
        ({"encoder": "e", "search": {"rl": [1]}}, "cannot vary 'rl'"),
        ({"encoder": "e", "search": {"dropout": {"min": 0, "max": 2}}}, "search.dropout cannot be 2"),
    ],
)
def test_settings_that_make_no_sense(values, cause):
    with pytest.raises(ValidationError, match=cause):
        ClassifySettings(data="", **values)


def test_a_key_of_another_method_is_ignored_at_its_default():
    plain = ClassifySettings(data="", method="tfidf")
    assert ClassifySettings(data="", method="tfidf", dropout="0.1", layer_mix="false", encoder=None) == plain


def test_each_trial_of_a_search_over_methods_has_its_own_keys_and_defaults():
    search = {"method": ["te", "dan", "tfidf"]}
    settings = ClassifySettings(data="", vectors="v", layers=2, cost=1, search=search)
    assert ClassifySettings.model_validate(settings.model_dump(mode="json")) == settings
    te, dan, tfidf = trial_settings(settings)
    assert [(each.dropout, each.layers) for each in (te, dan)] == [(0.7, 2), (0.3, 2)]
    assert tfidf == ClassifySettings(data="", method="tfidf", cost=1)
