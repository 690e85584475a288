"""The export stage, and the use of an export in our commands."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from ast import literal_eval

import numpy as np
import pandas
import pytest

import tuitbert
from answers import TEXTS, probabilities
from support import DEMO, Project, json_lines, label_script, run_recipe, run_stage, trained, wait_until
from tuitbert import publish
from tuitbert.core.errors import Failure, UserError
from tuitbert.core.files import read_json
from tuitbert.pipeline.store.lineage import ancestors
from tuitbert.publishing.card import Card
from tuitbert.publishing.usage import TWEET

HEAVY = {"torch", "transformers", "scipy", "sklearn", "onnx"}


@pytest.fixture(scope="module")
def shipped(built, tmp_path_factory):
    project = Project(shutil.copytree(built.folder, tmp_path_factory.mktemp("shipped") / "project"))
    run_recipe(project.write(small={"kind": "export", "model": "classifier", "precision": "int8", "corpus": "tweets"}))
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


def test_what_is_not_one_network_is_refused_with_a_remedy(built, shipped, tmp_path):
    linear = trained(tmp_path / "linear", built, "classify", method="tfidf")
    for model, reason in [(linear, "teacher"), (shipped.path("small"), "already")]:
        with pytest.raises(UserError, match=reason):
            run_stage(tmp_path, built, "export", model=str(model))


def printed_by_card(folder):
    """Run the card's snippet where neither tuitbert nor a heavy library can be imported."""
    lines = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    prelude = f"import sys; sys.modules.update(dict.fromkeys({[*HEAVY, 'tuitbert']}))\n"
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    done = subprocess.run([sys.executable, "-Pc", prelude + lines], capture_output=True, cwd=folder, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    return literal_eval(done.stdout.decode())


@pytest.mark.parametrize("task", ["multi-label", "regression", "tagging"])
def test_every_task_is_scored_as_its_source_and_its_card_s_lines_give_our_answers(
    built, task_models, tmp_path, hub, task
):
    settings = {
        "model": str(task_models[task]),
        "data": str(task_models[task].parent / "data/output"),
        "precision": "int8",
    }
    metrics, folder = run_stage(tmp_path, built, "export", **settings), tmp_path / "output"
    check, [ours], printed = metrics["check"], tuitbert.load(folder).predict(TWEET), printed_by_card(folder)
    assert check["metric"] == {"multi-label": "macro_f1", "regression": "rmse", "tagging": "entity_f1"}[task]
    assert check["export"] == metrics["dev"]["all"][check["metric"]] == pytest.approx(check["source"], rel=0.03)
    assert check["agreement"] > 95
    if task == "tagging":
        assert printed == [vars(span) for span in ours.spans] != []
    else:
        assert printed == [pytest.approx(ours.value) if task == "regression" else ours.labels]
    (sheet := tmp_path / "in.csv").write_text(f"id,texto\n1,{TWEET}\n")
    label_script(folder, sheet, "-o", tmp_path / "theirs.csv")
    tuitbert.predict(folder, sheet, output=tmp_path / "ours.csv")
    pandas.testing.assert_frame_equal(
        *(pandas.read_csv(tmp_path / each) for each in ("ours.csv", "theirs.csv")), atol=1e-5
    )
    publish(str(folder), "lab/model", dry_run=True)


def test_an_export_goes_to_the_hub_and_comes_back(shipped, hub, tmp_path):
    publish("small", "lab/small", store=shipped.store.root)
    files = hub.repositories["lab/small"].files()
    model = {"config.json", "onnx/model.onnx", "tokenizer.json", "tokenizer_config.json"}
    assert files.keys() == model | {"README.md", "recipe.yaml", "tuitbert.json"}
    assert f"{shipped.metrics('small')['check']['source']:.1f} for the source" in files["README.md"].decode()
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    [line] = json_lines(shipped("predict", "hub:lab/small", stdin=TWEET, environment={}).stdout)
    assert printed_by_card(tmp_path) == [line["label"]]


def test_predict_score_and_load_import_nothing_heavy(shipped):
    script = f"""
import sys, tuitbert
from tuitbert.pipeline.cli import app
tuitbert.load("small").predict("hola")
for command in ("predict", "score"):
    app([command, "small", {str(DEMO / "sentiment-dev.tsv")!r}], standalone_mode=False)
    print("modules:", *sys.modules)"""
    done = subprocess.run(
        [sys.executable, "-Pc", script],
        capture_output=True,
        text=True,
        cwd=shipped.folder,
        env=os.environ | {"TUITBERT_STORE": str(shipped.store.root)},
    )
    predicted, scored = (set(line.split()) for line in done.stdout.splitlines() if line.startswith("modules:"))
    assert "onnxruntime" in predicted and not predicted & HEAVY
    assert scored & HEAVY == {"scipy"}  # for the intervals


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_each_line_of_an_open_pipe_is_answered_at_once(shipped, form):
    command = shipped.start("predict", "small", "--format", form, stdin=subprocess.PIPE, text=False)
    for written in (b"hola\n", b"ca\xf1a\nadios\nme", b"dia\n"):
        command.stdin.write(written)
        command.stdin.flush()
        if form == "csv" and written == b"hola\n":
            assert command.stdout.readline().startswith(b"id,text,label")
        assert re.search(b"hola|adios|media", command.stdout.readline())
    output, messages = command.communicate()
    assert (command.returncode, output) == (0, b"")
    assert b"line 2: not UTF-8" in messages


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_ended_resumes_where_it_stopped(shipped, tmp_path, number):
    (texts := tmp_path / "many.txt").write_text("\n".join(TEXTS * 3))
    output, journal = tmp_path / "out.jsonl", tmp_path / "out.jsonl.partial"
    command = shipped.start("predict", "small", "-o", output, stdin=subprocess.PIPE)
    command.stdin.write("\n".join(TEXTS) + "\n")
    command.stdin.flush()
    wait_until(lambda: journal.exists() and journal.read_text().count("\n") == len(TEXTS))
    assert "Another predict" in shipped("predict", "small", texts, "-o", output, status=2).stderr
    command.send_signal(number)
    assert command.wait() == (75 if number == signal.SIGINT else -number)
    assert f"after the {len(TEXTS)} answers" in shipped("predict", "small", texts, "-o", output).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"many.txt", "out.jsonl"}
    whole = json_lines(shipped("predict", "small", texts).stdout)
    assert json_lines(output.read_text()) == [
        each | {"scores": pytest.approx(each["scores"], abs=1e-6)} for each in whole
    ]


def test_an_export_teaches_and_is_averaged_and_a_student_s_card_names_its_teacher(shipped, tmp_path):
    project = Project(shutil.copytree(shipped.folder, tmp_path / "project"))
    classify = {"kind": "classify", "data": "labelled"}
    project.write(
        both=classify | {"method": "average", "members": ["small", "classifier"]},
        student=classify | {"encoder": "encoder", "epochs": 1, "teacher": "both", "corpus": "tweets"},
    )
    run_recipe(project)
    both, *members = (probabilities(project.path(name)) for name in ("both", "small", "classifier"))
    assert both == pytest.approx(np.mean(members, axis=0), abs=1e-6)
    student = project.store.resolve("student").record
    lineage = [student, *(each.record for each in ancestors(project.store, student["inputs"]))]
    next(each for each in lineage if each["name"] == "classifier")["inputs"]["encoder"] = [{"hub": "org/big"}]
    card = Card(project.path("student"), "classifier", "lab/student", lineage, "mit", "")
    assert card.teacher == "both, an average of small (trained from org/big) and classifier (trained from org/big)"
    assert card.base_model is None
    assert "distilled, on unlabelled tweets, from both" in str(card)
