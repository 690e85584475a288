"""Recipes out of artifacts, stores without their raw files, and deleting on request."""

import shutil

import pytest
import yaml

import tuitbert
from support import DEMO, ENCODER, Project, merged, run_recipe
from tuitbert.pipeline.api.artifacts import gc, recipe_of, verify
from tuitbert.pipeline.rebuilding import rebuilding_recipe


def plan_of(project, *stages, **overrides):
    recipe = project.folder / "recipe.yaml"
    return tuitbert.run(recipe, *stages, overrides=overrides, dry_run=True, store=project.store.root)


def actions(project):
    return {name: stage.action for name, stage in plan_of(project).items()}


def test_the_recipe_of_an_artifact_describes_exactly_its_lineage(project):
    (project.folder / "recipe.yaml").write_text(text := recipe_of("classifier", store=project.store.root))
    lineage = dict.fromkeys(["labelled", "tweets", "vocab", "tokens", "encoder", "classifier"], "skip")
    assert actions(project) == lineage
    assert yaml.safe_load(text)["stages"]["encoder"]["masking"] == {"strategy": "span", "rate": 0.15}

    public = rebuilding_recipe(project.store.resolve("classifier"), project.store, public=True)
    (project.folder / "recipe.yaml").write_text(public)
    assert str(DEMO) not in public and "sentiment-" not in public
    folders = {"train.all": "sentiment-train.tsv", "dev.all": "sentiment-dev.tsv", "test.blind": "sentiment-test.tsv"}
    for folder, name in [
        *((f"labelled/{key}", name) for key, name in folders.items()),
        ("tweets/files", "tweets.jsonl"),
    ]:
        (target := project.folder / "data" / folder).mkdir(parents=True)
        shutil.copy(DEMO / name, target)
    assert actions(project) == lineage


def test_a_recipe_keeps_to_the_files_and_the_versions_that_were_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DEMO / "sentiment-train.tsv", "a.tsv")
    project, data = Project(tmp_path), {"kind": "dataset", "train": "*.tsv"}
    run_recipe(project.write(data=data))
    shutil.copy(DEMO / "sentiment-dev.tsv", "b.tsv")
    corpus = {"kind": "corpus", "files": str(DEMO / "tweets.jsonl"), "exclude": ["data@v1", "data"]}
    run_recipe(project.write(data=data, tweets=corpus))
    stages = yaml.safe_load(recipe_of("tweets", store=project.store.root))["stages"]
    assert stages["tweets"]["exclude"] == ["data-v1", "data-v2"]
    assert [stages[name]["train"]["all"] for name in ("data-v1", "data-v2")] == [["a.tsv"], ["*.tsv"]]


def test_a_store_does_without_the_files_that_it_has_read(tmp_path, monkeypatch):
    (dumps := tmp_path / "dumps").mkdir()
    shutil.copy(DEMO / "sentiment-train.tsv", dumps)
    monkeypatch.setenv("DUMPS", str(dumps))
    project, data = Project(tmp_path), {"kind": "dataset", "train": "$DUMPS/*.tsv"}
    run_recipe(project.write(data=data))
    shutil.rmtree(dumps)
    monkeypatch.delenv("DUMPS")
    project.write(data=data, model={"kind": "classify", "data": "data", "method": "tfidf"})
    assert actions(project) == {"data": "skip", "model": "run"}
    assert "files are not here" in plan_of(project)["data"].reason
    for change in ({"data.seed": 1}, {"data.train": "$DUMPS/*.csv"}):
        with pytest.raises(tuitbert.UserError, match="set DUMPS"):
            plan_of(project, **change)
        assert plan_of(project, "model", **change, **{"model.data": "data@v1"}).keys() == {"model"}


def test_gc_deletes_a_named_version_only_if_nothing_was_made_from_it(project):
    store = project.store.root
    for ref, message in {"encoder@v1": "an input of classifier@v1", "classifier": "such as classifier@v1"}.items():
        with pytest.raises(tuitbert.UserError, match=message):
            gc(ref, yes=True, store=store)
    assert gc("classifier@v1", store=store).sizes.keys() == {"classifier@v1"} and "classifier" in project.store.names()
    gc("encoder@v1", "classifier@v1", yes=True, store=store)
    assert project.store.names() == ["labelled", "tokens", "tweets", "vocab"]


def test_without_its_optimizer_state_a_run_is_whole_but_cannot_be_resumed(project):
    store, folder = project.store.root, project.path("encoder")
    moments = list(folder.rglob("exp_avg*"))
    size = sum(path.stat().st_size for path in moments)
    assert gc(optimizer_state=True, store=store).sizes == {"encoder@v1": size} and moments[0].exists()
    gc("encoder", optimizer_state=True, yes=True, store=store)
    assert not list(folder.rglob("exp_avg*")) and not gc(optimizer_state=True, store=store).sizes
    assert not any(problems for ref in (None, "encoder@step15") for _, problems in verify(ref, store=store))
    assert set(actions(project).values()) == {"skip"}
    assert tuitbert.load("encoder@step15", store=store).embed("hola").shape == (1, 34)
    project.write(branch=merged(ENCODER, resume_from="encoder@step15"))
    with pytest.raises(tuitbert.UserError, match="gc has dropped the optimizer's state"):
        plan_of(project)
    (folder / "checkpoints/step15/model.safetensors").unlink()
    assert dict(verify("encoder", store=store))["encoder@v1"]
