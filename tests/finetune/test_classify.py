"""The classify stage through the command line and its worker processes."""

import json
import shutil
import signal

import pytest
import torch
from sklearn.metrics import f1_score
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModel, RobertaConfig, RobertaTokenizer, pipeline

import warm
from support import CLASSIFIER, DEMO, ENCODER, Project, json_lines, largest_difference, merged, run_recipe
from tuitbert.corpus.readers import read_records
from tuitbert.inference.loading import load_classifier

DEV = list(read_records(DEMO / "sentiment-dev.tsv"))
AWKWARD = ["jajaja qué día 😂 @ana", "[MASK] y [SEP]", "", "largo " * 300]
SHORT = merged(CLASSIFIER, epochs=3, batch_size=30, lr=0.003, select_by="loss")  # 10 steps an epoch
# For `warm.PRELUDE`: the worker stops in its third epoch, and waits to be killed.
HANG = """
import signal, sys
from tuitbert.finetune import loop
def step(*arguments, real=loop._optimizer_step):
    if arguments[-1] == 23:
        print("hanging", file=sys.stderr, flush=True)
        signal.pause()
    return real(*arguments)
loop._optimizer_step = step
"""


@pytest.fixture(scope="module")
def reference(built, tmp_path_factory):
    """A project whose stage `short` was trained by one process, without interruption."""
    project = Project(shutil.copytree(built.folder, tmp_path_factory.mktemp("reference") / "project"))
    run_recipe(project.write(short=SHORT))
    return project


def assert_stock_pipeline_agrees(folder):
    texts = [*AWKWARD, *(record.text for record in DEV[:10])]
    stock = pipeline("text-classification", str(folder), top_k=None, truncation=True, device="cpu")(texts)
    for theirs, ours in zip(stock, load_classifier(folder, "cpu").scores(texts), strict=True):
        assert {each["label"]: each["score"] for each in theirs} == pytest.approx(ours, abs=1e-5)


def test_the_export_is_a_stock_model(built):
    assert_stock_pipeline_agrees(built.path("classifier"))


def test_manifest_score_and_predict_agree_on_the_best_epoch(built):
    dev = built.metrics("classifier")["dev"]["all"]
    scored = json.loads(built("score", "classifier", DEMO / "sentiment-dev.tsv", "--json").stdout)
    predicted = json_lines(built("predict", "classifier", stdin="".join(record.text + "\n" for record in DEV)).stdout)
    truth = [record.label for record in DEV]
    assert scored == dev
    assert dev["macro_f1"] == pytest.approx(
        100 * f1_score(truth, [each["label"] for each in predicted], average="macro"), abs=1e-3
    )
    assert {label: sum(row.values()) for label, row in dev["confusion"].items()} == {
        "N": 30,
        "NEU": 15,
        "P": 30,
    }
    epochs = json_lines((built.path("classifier") / "log.jsonl").read_text())
    assert dev["macro_f1"] == max(epoch["dev_score"] for epoch in epochs) > 45


def test_unlabelled_test_files_get_predictions_and_no_scores(built):
    lines = (built.path("classifier") / "predictions/test.blind.tsv").read_text().splitlines()
    assert [line.split("\t")[0] for line in lines] == [
        record.id for record in read_records(DEMO / "sentiment-test.tsv")
    ]
    assert {line.split("\t")[1] for line in lines} <= {"N", "NEU", "P"}
    assert "test" not in built.metrics("classifier")


def test_texts_that_were_pretrained_on_are_counted(project, capsys):
    seen = {"kind": "dataset", "train": [str(DEMO / "sentiment-train.tsv")], "test": [str(DEMO / "tweets.jsonl")]}
    run_recipe(project.write(seen=seen, leaky=merged(CLASSIFIER, data="seen", epochs=1, batch_size=300)))
    assert "test texts are also in the pretraining corpus" in capsys.readouterr().err
    assert project.metrics("leaky")["leaks"]["test"]["pretraining"] >= project.metrics("tweets")["tweets"]
    assert project.metrics("classifier")["leaks"]["dev"] == {"train": 0, "pretraining": 0}


def test_two_processes_give_the_result_of_one(project, reference):
    project.write(two=merged(SHORT, resources={"processes": 2, "micro_batch": 8})).run()
    assert largest_difference(project.weights("two"), reference.weights("short")) < 1e-4
    assert project.metrics("two")["dev"] == reference.metrics("short")["dev"]


def test_an_interrupted_run_ends_as_an_uninterrupted_one(project, reference, monkeypatch):
    assert reference.metrics("short")["best_epoch"] > 2, "the interruptions would not reach the saved weights"
    project.write(run=SHORT)
    project.run("--set", "run.resources.time_limit=0s", status=75)
    with monkeypatch.context() as patch:
        patch.setenv(warm.PRELUDE, HANG)
        command = project.start("run", "recipe.yaml")
    assert any("resuming from step 1\n" in line for line in command.stderr)
    assert any("hanging" in line for line in command.stderr)
    command.send_signal(signal.SIGKILL)
    command.communicate()
    assert "resuming from step 20" in project.run().stderr
    assert project.model_bytes("run") == reference.model_bytes("short")


def test_a_modernbert_with_mean_pooling_is_a_stock_model_and_serves_every_later_stage(project):
    modern = merged(ENCODER, model={"architecture": "modernbert", "hidden": 32}, optimizer={"name": "muon"}, steps=5)
    tuned = merged(SHORT, encoder="modern", epochs=1, batch_size=100)
    project.write(modern=modern).run()
    run_recipe(project.write(first=merged(tuned, pooling="first"), mean=merged(tuned, layer_decay=0.8)))
    for name, pooling in (("first", "cls"), ("mean", "mean")):
        config = json.loads((project.path(name) / "config.json").read_text())
        assert config["architectures"] == ["ModernBertForSequenceClassification"]
        assert config["classifier_pooling"] == pooling
        assert_stock_pipeline_agrees(project.path(name))
    assert "bueno" in project("explain", "mean", "qué día tan bueno").stdout
    project("publish", "modern", "lab/modern", "--dry-run")


def test_fp16_follows_fp32_and_resumes_with_its_scale(project):
    plain = merged(SHORT, epochs=1, batch_size=60, max_length=16)
    half = merged(plain, resources={"precision": "fp16"})
    project.write(plain=plain, whole=half, stopped=half)
    project.run("stopped", "--set", "stopped.resources.time_limit=0s", status=75)
    run_recipe(project)
    assert project.model_bytes("stopped") == project.model_bytes("whole")
    losses = [json_lines((project.path(name) / "log.jsonl").read_text())[0]["loss"] for name in ("whole", "plain")]
    assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], rel=0.02)


def test_a_roberta_is_fine_tuned_by_the_same_code(project):
    folder, pieces = project.folder / "roberta", ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        [record.text for record in DEV], 500, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    )
    model = json.loads(pieces.to_str())["model"]
    RobertaTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"]))).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    torch.manual_seed(0)
    start = AutoModel.from_config(RobertaConfig(vocab_size=500, max_position_embeddings=42, **sizes))
    start.save_pretrained(folder)

    stage = merged(CLASSIFIER, encoder="./roberta", epochs=1, batch_size=30)
    run_recipe(project.write(one=stage))
    project.write(two=merged(stage, resources={"processes": 2, "micro_batch": 8})).run()
    assert_stock_pipeline_agrees(project.path("one"))
    assert project.metrics("one")["texts_cut"] > 0
    assert largest_difference(project.weights("two"), project.weights("one")) < 1e-4
    query = "encoder.layer.0.attention.self.query.weight"
    assert 1e-3 < (project.weights("one")[f"roberta.{query}"] - start.state_dict()[query]).abs().max() < 0.03


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("predict", "encoder"), "not a classifier"),
        (("predict", "clasifier"), "Did you mean 'classifier'"),
        (("score", "classifier", DEMO / "sentiment-test.tsv"), "--gold"),
        (("predict", "classifier", "recipe.yaml", "-o", "recipe.yaml"), "would be overwritten"),
    ],
)
def test_mistakes_in_using_a_model(built, arguments, cause):
    assert cause in built(*arguments, status=2).stderr
