"""`export` to a folder: what the folder knows of its model, and what it may replace."""

import shutil

import pytest

import tuitbert
from support import DEMO
from tuitbert import Failure, UserError


@pytest.fixture(scope="module")
def exported(built, tmp_path_factory):
    return tuitbert.export("classifier", tmp_path_factory.mktemp("export") / "small", store=built.store.root)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_answers_as_its_source_and_is_not_scored_on_its_training_rows(built, exported):
    store, dev = built.store.root, DEMO / "sentiment-dev.tsv"
    assert exported.metrics["check"]["agreement"] == 100
    assert (
        tuitbert.score(exported, dev, store=store)["macro_f1"] == built.metrics("classifier")["dev"]["all"]["macro_f1"]
    )
    with pytest.raises(UserError, match="has learnt all of these texts"):
        tuitbert.score(exported, DEMO / "sentiment-train.tsv")  # It knows its store.
    with pytest.raises(UserError, match="has learnt all of these texts"):
        tuitbert.score(exported.path, DEMO / "sentiment-train.tsv", store=store)
    assert not built.store.versions("small")
    assert [name for name, content in contents(exported.path).items() if bytes(built.folder) in content] == []


def test_only_an_unchanged_export_is_replaced_and_a_failed_check_changes_nothing(built, tmp_path):
    def export(model="classifier", **options):
        return tuitbert.export(model, folder, store=built.store.root, **options)

    folder = tmp_path / "out"
    export("encoder")
    export()
    assert tuitbert.load(folder).labels == ["N", "NEU", "P"]
    for name in ("notes.txt", "domain.json"):
        (folder / name).write_text("mine")
    before = contents(folder)
    with pytest.raises(UserError, match="--force"):
        export()
    with pytest.raises(Failure, match="min_agreement"):
        export("encoder", precision="int8", min_agreement=100, force=True)
    assert contents(folder) == before
    export(force=True)
    assert (folder / "notes.txt").read_text() == "mine" and not (folder / "domain.json").exists()


def test_mistakes_are_refused_even_with_force(built, tmp_path):
    copy = shutil.copytree(built.path("classifier"), tmp_path / "copy")
    cases = [
        (copy, copy, {}, "also an input"),
        ("classifier", built.path("vocab") / "out", {}, "must not change"),
        ("classifier", copy / "config.json", {}, "is a file"),
        ("classifier", tmp_path / "no/out", {}, "no folder"),
        ("vocab", tmp_path / "out", {}, "cannot be exported"),
        ("classifier", tmp_path / "out", {"corpus": "labelled"}, "this takes corpus"),
        ("classifier", tmp_path / "out", {"precision": "int4"}, "precision should be 'fp32' or 'int8'"),
    ]
    for model, folder, options, cause in cases:
        with pytest.raises(UserError, match=cause):
            tuitbert.export(model, folder, force=True, store=built.store.root, **options)
    assert list(tmp_path.iterdir()) == [copy]
