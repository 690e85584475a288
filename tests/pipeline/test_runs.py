"""The plan and the store, through the command line."""

import json
import os
import re
import shutil
import stat

from support import CLASSIFIER, DATA_STAGES, DEMO, ENCODER, Project, json_lines, merged, run_recipe
from tuitbert.core.files import read_json, write_json


def actions(project, *arguments):
    lines = project.run("--dry-run", *arguments).stdout.splitlines()
    return {name: " ".join(words) for name, *words in map(str.split, lines) if words[0] != "skip"}


def test_a_second_run_does_nothing(project):
    before = sorted(project.store.root.rglob("*"))
    assert "running" not in project.run().stderr
    assert sorted(project.store.root.rglob("*")) == before


def test_the_plan_says_what_a_change_rebuilds(project):
    assert actions(project, "--set", "encoder.resources.processes=3", "--set", "encoder.masking.rate=0.15") == {}
    assert actions(project, "--set", "encoder.optimizer.lr=0.02") == {
        "encoder": "run optimizer.lr changed from 0.01 to 0.02",
        "classifier": "pending waits for encoder",
    }
    assert actions(project, "classifier", "--force") == {"classifier": "run forced"}


def test_files_count_by_content_and_an_equal_result_spares_what_follows(project):
    train = shutil.copy(DEMO / "sentiment-train.tsv", project.folder / "moved.tsv")
    assert actions(project, "--set", "labelled.train=moved.tsv") == {}
    with train.open("a") as file:
        file.write("nuevo\tUn día más\tNEU\n")
    assert (
        actions(project, "--set", "labelled.train=moved.tsv")["labelled"] == "run input train.all changed (moved.tsv)"
    )

    # The corpus is read again and comes out the same, so nothing is pretrained again.
    project.run("encoder", "--set", "labelled.train=moved.tsv")
    assert [project.store.current(name).version for name in ("labelled", "tweets", "vocab", "encoder")] == [
        2,
        2,
        1,
        1,
    ]


def test_versions_are_reused_collected_and_never_renumbered(tmp_path):
    project = Project(tmp_path).write(data=DATA_STAGES["labelled"])
    project.run()
    project.run("--set", "data.seed=1")
    assert project("path", "data").stdout == f"{project.store.root}/data/v2\n"
    assert "up to date (data@v1)" in project.run().stderr
    assert "data@v1 *" in project("ls").stdout
    assert project("gc").stdout.split()[0] == "data@v2"
    assert project.path("data@v2").exists()
    project("gc", "--yes")
    assert "Choose from: data@v1" in project("show", "data@v2", status=2).stderr
    assert "built data@v3" in project.run("--force").stderr


def test_gc_keeps_what_current_versions_were_made_from(project):
    project.run("labelled", "--set", "labelled.seed=1")
    assert project("gc", "--yes").stdout == ""


def test_a_long_pretraining_is_not_redone_without_consent(project):
    manifest = project.path("encoder") / "manifest.json"
    write_json(manifest, read_json(manifest) | {"seconds": 7200})
    message = project.run("--set", "encoder.steps=0", status=2).stderr
    assert "encoder@v1 took 2h 00m: steps changed from 20 to 0" in message
    assert "--set classifier.encoder=encoder@v1" in message
    assert (
        "running"
        not in project.run("classifier", "--set", "encoder.steps=0", "--set", "classifier.encoder=encoder@v1").stderr
    )
    assert "--force was given" in project.run("encoder", "--force", status=2).stderr
    assert "input data changed (tokens@v2)" in project.run("--set", "tokens.heldout=9", status=2).stderr
    assert "built encoder@v2" in project.run("encoder", "--set", "encoder.steps=0", "--yes").stderr


def test_nor_is_a_half_done_one(project):
    project.write(run=ENCODER, tuned=merged(CLASSIFIER, encoder="run")).run("--stop-after", 1, status=75)
    record = project.work("run") / "run.json"
    write_json(record, read_json(record) | {"seconds": 7200})
    assert "--set tuned.encoder=run@step1" in project.run("--set", "run.seed=1", status=2).stderr
    assert actions(project)["run"] == "run it was interrupted"


def test_verify_finds_damage(project):
    assert "encoder@v1: ok" in project("verify").stdout
    os.truncate(project.path("encoder") / "model.safetensors", 100)
    (project.path("vocab") / "manifest.json").write_text("{")
    report = project("verify", status=1).stdout
    assert "model.safetensors has 100 bytes" in report
    assert "manifest.json is missing or damaged" in report
    project("verify", "encoder@step20")


def test_a_manifest_is_complete_and_a_group_can_read_everything(built):
    manifest = json.loads(built("show", "encoder", "--json").stdout)
    assert {
        "format_version",
        "name",
        "version",
        "kind",
        "fingerprint",
        "settings",
        "metrics",
        "environment",
    } < manifest.keys()
    assert manifest["inputs"]["data"][0]["artifact"] == "tokens@v1"
    assert {"model.safetensors", "log.jsonl", "checkpoints/step20/exp_avg.safetensors"} < manifest["files"].keys()
    assert str(built.store.root) not in json.dumps(manifest)
    assert all(path.stat().st_mode & stat.S_IRGRP for path in built.store.root.rglob("*"))


def test_init_writes_a_recipe_that_plans_and_overwrites_nothing(tmp_path):
    project = Project(tmp_path)
    project("init", "demo")
    assert "demo-encoder" in project("run", "demo.yaml", "--dry-run").stdout
    (tmp_path / "demo.yaml").write_text("# mine")
    assert "exists already" in project("init", "demo", status=2).stderr


def test_peek_shows_records_with_their_gold_labels(tmp_path):
    (tmp_path / "texts.txt").write_text("7\tel primero\n8\tel segundo\n")
    (tmp_path / "gold.tsv").write_text("8\tN\n")
    shown = json_lines(Project(tmp_path)("peek", "texts.txt", "--gold", "gold.tsv").stdout)
    assert shown == [{"id": "7", "text": "el primero"}, {"id": "8", "text": "el segundo", "label": "N"}]


def test_a_corpus_excludes_the_recipes_datasets_unless_told_otherwise(project):
    corpus = {"kind": "corpus", "files": [str(DEMO / "tweets.jsonl"), str(DEMO / "sentiment-dev.tsv")]}
    model = {"kind": "classify", "data": "labelled@v1", "method": "tfidf"}
    project.write(screened=corpus, whole=corpus | {"exclude": []}, model=model).run("screened", "whole")
    assert [project.metrics(name)["excluded"] for name in ("screened", "whole")] == [75, 0]


def test_gc_spares_what_was_published_or_what_a_recipe_names_or_describes(tmp_path):
    (elsewhere := tmp_path / "recipes").mkdir()
    project, data = Project(tmp_path), {"kind": "dataset", "train": str(DEMO / "sentiment-train.tsv")}
    for seed in (1, 2, 3, 0, 4):
        run_recipe(project.write(data=data | {"seed": seed}))
    project.write(data=data).folder.joinpath("recipe.yaml").rename(elsewhere / "study.yaml")
    project("run", elsewhere / "study.yaml", "--set", "data.seed=4")
    assert re.findall(r"data@v\d", project("gc").stdout) == ["data@v1", "data@v2", "data@v3"]

    project.store.resolve("data@v1").published_marker.touch()
    (tmp_path / "paper.yaml").write_text("stages: {model: {kind: classify, data: data@v2, metod: tfidf}}")
    project("gc", "--yes")
    assert [each.version for each in project.store.versions("data")] == [1, 2, 4, 5]
