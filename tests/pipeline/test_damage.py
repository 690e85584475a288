"""A damaged artifact is never used, and never stops the rest of the store."""

import os

import pytest

from support import DEMO
from tuitbert.pipeline.run.plan import Plan
from tuitbert.pipeline.run.recipe import Recipe
from tuitbert.pipeline.store import integrity

DEV = DEMO / "sentiment-dev.tsv"


def zeroed(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


HARMS = {"zeroed": zeroed, "cut": lambda path: os.truncate(path, 100), "missing": os.unlink}


@pytest.mark.parametrize(
    ("name", "file", "harm", "command"),
    [
        ("classifier", "model.safetensors", "zeroed", ("predict", "classifier", DEV)),
        ("classifier", "model.safetensors", "zeroed", ("predict", "artifacts/classifier/v1", DEV)),
        ("classifier", "tokenizer_config.json", "missing", ("score", "classifier", DEV)),
        ("classifier", "config.json", "missing", ("explain", "classifier", "hola")),
        ("classifier", "model.safetensors", "cut", ("run", "recipe.yaml", "--dry-run")),
        ("classifier", "predictions/dev.all.tsv", "cut", ("compare", "classifier")),
        ("labelled", "dev/*.arrow", "zeroed", ("compare", "classifier")),
        ("tokens", "train/*.tokens.npy", "zeroed", ("run", "recipe.yaml", "--set", "encoder.steps=3")),
        ("tweets", "*.arrow", "cut", ("run", "recipe.yaml", "vocab", "--force")),
    ],
)
def test_a_damaged_artifact_is_named_with_its_file(project, name, file, harm, command):
    HARMS[harm](path := next(project.path(name).glob(file)))
    assert f"{name}@v1 is damaged: {path.relative_to(project.path(name))}" in project(*command, status=1).stderr


def test_a_large_input_is_hashed_by_no_plan_and_again_only_once_it_is_touched(project, monkeypatch):
    hashed, checksum, tokens = [], integrity.checksum, project.store.resolve("tokens")
    monkeypatch.setattr(integrity, "checksum", lambda path: hashed.append(path) or checksum(path))
    monkeypatch.setattr(integrity, "MIN_CACHED_BYTES", 0)
    monkeypatch.setattr(integrity, "MAX_PLANNING_BYTES", 0)
    Plan(Recipe(project.folder / "recipe.yaml"), project.store).preview(fetch=False)
    assert not [path for path in hashed if path.is_relative_to(project.store.root)]

    hashed.clear()
    integrity.remember_hashes(project.store, tokens)
    integrity.require_intact(project.store, tokens, thoroughly=True)
    zeroed(shard := next(tokens.folder.glob("train/*.tokens.npy")))
    with pytest.raises(integrity.Failure, match="does not match its checksum"):
        integrity.require_intact(project.store, tokens, thoroughly=True)
    assert hashed == [shard]


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 1}'])
def test_a_damaged_manifest_stops_only_its_stage_and_force_mends_it(project, content):
    (project.path("vocab") / "manifest.json").write_text(content)
    assert "damaged" in next(line for line in project("ls").stdout.splitlines() if line.startswith("vocab@v1"))
    assert project("gc").stdout == ""
    assert "run RECIPE vocab --force" in project.run(status=1).stderr
    project.run("vocab", "--force")
    assert "running" not in project.run().stderr


def test_a_damaged_record_of_unfinished_work_is_named_and_loses_nothing(project):
    longer = ("encoder", "--set", "encoder.steps=8")
    project.run(*longer, "--stop-after", 3, status=75)
    (record := project.work("encoder") / "run.json").write_text("")
    for command in (["ls"], ["gc"], ["run", "recipe.yaml", "--dry-run"], ["show", "encoder@step20"]):
        assert f"{record} is missing or damaged" in project(*command).stderr
    assert "resuming from step 3" in project.run(*longer).stderr


def test_gc_keeps_the_spare_of_a_damaged_version(project):
    project.write(spare={"kind": "dataset", "train": str(DEV)}).run()
    project.run("--force")
    assert project("gc").stdout.startswith("spare@v1")
    (project.path("spare") / "dataset_dict.json").unlink()
    assert project("gc", "--yes").stdout == ""
