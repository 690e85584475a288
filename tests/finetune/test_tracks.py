"""A shared task's entry: tracks, refitted ensembles, submissions, and files of answers beside them."""

import csv
import json
import shutil
import zipfile
from statistics import fmean

import numpy as np
import pandas
import pytest

import tuitbert
from support import DEMO, Project, run_recipe, run_stage
from tuitbert import UserError
from tuitbert.corpus.readers import read_records
from tuitbert.finetune.classify.methods import linear
from tuitbert.inference.loading import load_classifier
from tuitbert.pipeline.report.headlines import headline
from tuitbert.pipeline.run.recipe import BUNDLED, Recipe

VARIANTS = ("es", "mx")
TRACK = {"kind": "classify", "data": "irony", "method": "tfidf", "per_variant": "own", "select_by": "harmonic_f1"}
STAGES = {
    "irony": {
        "kind": "dataset",
        **{split: {each: f"{split}.{each}.csv" for each in VARIANTS} for split in ("train", "dev", "test")},
        "gold": "truth.csv",
        "label_names": ["plain", "ironic"],
    },
    "other": {
        "kind": "dataset",
        "train": "train.mx.csv",
        "dev": {"es": "dev.es.csv"},
        "label_names": ["plain", "ironic"],
    },
    "mono": TRACK | {"refit": True},
    "cross": TRACK | {"per_variant": "others"},
    "only-es": TRACK | {"per_variant": None, "train_on": "es"},
    "final": TRACK | {"method": "average", "members": ["cross", "cross"], "per_variant": "others", "refit": True},
}


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def entry(build_once):
    """A project with IroSvA's layout, in which only `es` has test labels."""

    def build(project):
        for variant in VARIANTS:
            records = read_records(DEMO / f"irony-{variant}.csv")
            rows = [
                (f"{variant}{each.id}", "AB"[at % 2], int(each.label == "ironic"), each.text)
                for at, each in enumerate(records)
            ]
            header, test = ("ID", "TOPIC", "IS_IRONIC", "MESSAGE"), rows[2::3]
            blind = [(id, topic, "?", text) for id, topic, _, text in test]
            for split, part in {"train": rows[::3], "dev": rows[1::3], "test": blind}.items():
                write_csv(project.folder / f"{split}.{variant}.csv", [header, *part])
            if variant == "es":
                write_csv(project.folder / "truth.csv", [row[:3] for row in [header, *reversed(test)]])
        run_recipe(project.write(**STAGES))

    return build_once("entry", build)


@pytest.fixture
def inside(entry, monkeypatch):
    monkeypatch.chdir(entry.folder)
    monkeypatch.delenv("TUITBERT_STORE", raising=False)
    return entry


def test_a_track_is_its_variants_models_and_is_shown_by_their_mean_in_the_metric_that_chose(inside):
    mono, cross, only_es = (inside.metrics(name) for name in ("mono", "cross", "only-es"))
    assert (mono["dev"]["es"], cross["dev"]["mx"]) == (only_es["dev"]["es"], only_es["dev"]["mx"])
    assert (inside.path("cross") / "variants/mx/model.safetensors").read_bytes() == inside.model_bytes("only-es")
    mean = fmean(mono["dev"][each]["harmonic_f1"] for each in VARIANTS)
    assert headline(inside.store.resolve("mono")).startswith(f"harmonic F1: dev {mean:.1f} over es/mx")
    assert f"dev {only_es['dev']['es']['harmonic_f1']:.1f} on es" in headline(inside.store.resolve("only-es"))
    table = tuitbert.compare("mono", "cross", split="dev")
    assert (table.metric, table.rows[0].mean) == ("harmonic_f1", pytest.approx(mean, abs=1e-3))


def test_an_ensemble_is_scored_before_its_members_learn_dev_and_submitted_after(inside):
    assert inside.metrics("final")["dev"] == inside.metrics("cross")["dev"]
    final, refitted, before = (
        np.load(inside.path(name) / "predictions/test.probabilities.npy") for name in ("final", "cross-refit", "cross")
    )
    assert np.allclose(final, refitted, atol=1e-6) and not np.allclose(final, before, atol=1e-3)
    [on_other_data] = tuitbert.compare("final", data="other").rows  # each variant's model gets its own rows
    assert on_other_data.mean == pytest.approx(tuitbert.score("final/es", "dev.es.csv")["macro_f1"], abs=1e-3)
    with pytest.raises(UserError, match="has learnt all"):
        tuitbert.score("final/es", "dev.mx.csv")


def test_the_submission_has_the_truth_files_layout_and_the_models_answers(inside):
    folder = inside.path("mono")
    answers = tuitbert.predict("mono/mx", "test.mx.csv")
    assert read_csv(folder / "submission/mx.csv") == [
        {"ID": row["ID"], "TOPIC": row["TOPIC"], "IS_IRONIC": {"plain": "0", "ironic": "1"}[answer.label]}
        for row, answer in zip(read_csv(inside.folder / "test.mx.csv"), answers, strict=True)
    ]
    with zipfile.ZipFile(folder / "submission.zip") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {
            file.name: file.read_bytes() for file in (folder / "submission").iterdir()
        }
    with pytest.raises(UserError, match="NAME/es"):
        tuitbert.predict("mono", "test.mx.csv")


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        (TRACK | {"per_variant": None, "train_on": "cl"}, "no variant 'cl'"),
        (TRACK | {"train_on": "es"}, "remove train_on"),
        (TRACK | {"data": "whole"}, "has no variants"),
    ],
)
def test_a_dry_run_refuses_variants_that_do_not_suit_the_dataset(inside, tmp_path, stage, cause):
    whole = {"kind": "dataset", "train": str(DEMO / "irony-es.csv")}
    Project(tmp_path).write(whole=whole, wrong=stage)
    with pytest.raises(UserError, match=cause):
        tuitbert.run(tmp_path / "recipe.yaml", dry_run=True)


def test_a_track_refuses_a_member_that_learnt_what_it_forbids(entry, tmp_path):
    project = Project(shutil.copytree(entry.folder, tmp_path / "copy"))
    with pytest.raises(UserError, match="has learnt es, which this track keeps from its model for es"):
        run_recipe(project.write(leaky=STAGES["final"] | {"members": ["cross", "mono"], "refit": False}))


def test_a_stage_waits_for_the_track_of_which_it_takes_one_model(entry, tmp_path):
    project = Project(shutil.copytree(entry.folder, tmp_path / "copy"))
    mixed = {"kind": "classify", "data": "irony", "method": "average", "members": ["new/mx", "new/mx"]}
    run_recipe(project.write(mixed=mixed, new=STAGES["cross"]))
    assert project.metrics("mixed")["dev"]["es"]["confusion"] == entry.metrics("only-es")["dev"]["es"]["confusion"]


def test_a_refit_that_collapses_is_not_kept(built, entry, tmp_path, monkeypatch, capsys):
    def fit(self, train, dev, real=linear.TfidfEstimator.fit):
        real(self, train, dev)
        self.classifier.weight *= dev is not None
        return {}

    monkeypatch.setattr(linear.TfidfEstimator, "fit", fit)
    keys = {"data": str(entry.path("irony")), "method": "tfidf", "train_on": "es", "refit": True}
    assert run_stage(tmp_path, built, "classify", **keys)["refit_discarded"]
    assert "a refit did far worse" in capsys.readouterr().err
    assert (tmp_path / "output/model.safetensors").read_bytes() == entry.model_bytes("only-es")


def test_the_mean_of_seeds_is_scored_on_dev_and_every_seed_is_refitted(built, tmp_path):
    keys = {"encoder": str(built.path("encoder")), "epochs": 1, "batch_size": 100, "max_length": 16, "lr": 0.003}
    metrics = run_stage(tmp_path, built, "classify", **keys, seeds=2, average_seeds=True, refit=True)
    stored = tmp_path / "output/predictions"
    by_seed = [np.load(stored / f"seed-{seed}/dev.probabilities.npy") for seed in (0, 1)]
    assert np.allclose(np.load(stored / "dev.probabilities.npy"), np.mean(by_seed, axis=0), atol=1e-6)
    assert metrics["dev_is_before_refit"] and "chosen" not in metrics["seeds"]
    texts = [record.text for record in read_records(DEMO / "sentiment-test.tsv")]
    refits = [load_classifier(tmp_path / f"refit-seed-{seed}/model") for seed in (0, 1)]
    expected = np.mean([each.task.probabilities(each.logits(texts)) for each in refits], axis=0)
    assert np.allclose(np.load(stored / "test.probabilities.npy"), expected, atol=1e-6)


def test_answers_score_as_the_model_that_gave_them_in_any_form(inside, tmp_path):
    expected = tuitbert.score("only-es", "test.es.csv", gold="truth.csv")  # the model knows its labels' numbers
    assert expected == inside.metrics("only-es")["test"]["es"] and expected["accuracy"] < 100
    labelled = pandas.read_csv("truth.csv").merge(pandas.read_csv("test.es.csv")[["ID", "MESSAGE"]])
    labelled.to_csv(sheet := tmp_path / "labelled.csv", index=False)  # its labelled copy has the truth too
    forms = [inside.path("only-es") / "submission.zip", inside.path("only-es") / "submission"]
    forms += [
        tuitbert.predict("only-es", sheet, output=tmp_path / f"a.{each}").path for each in ("jsonl", "tsv", "csv")
    ]
    for answers in [*forms, pandas.read_csv(forms[1] / "es.csv")]:
        scores = tuitbert.score(answers, "truth.csv", label_names="plain,ironic")
        assert (scores["harmonic_f1"], scores["confusion"]) == (expected["harmonic_f1"], expected["confusion"])


def test_answers_stand_in_the_table_for_the_variants_that_they_cover(inside, tmp_path):
    stored = inside.path("cross") / "predictions"
    table = tuitbert.compare("cross", stored / "dev.mx.tsv", split="dev")
    assert [(row.variants, row.p_value) for row in table.rows[:2]] == [
        (table.rows[0].variants, None),
        (table.rows[0].variants, 1),
    ]
    assert list(table.rows[0].variants) == ["mx"]
    with pytest.raises(UserError, match=r"answers none of these ids.*--split"):
        tuitbert.compare("cross", stored / "dev.mx.tsv")
    own, other = tuitbert.compare(
        *(inside.path(each) / "submission.zip" for each in ("mono", "cross")), data="truth.csv"
    ).rows
    assert [own.mean, other.mean] == pytest.approx(
        [inside.metrics(each)["test"]["es"]["macro_f1"] for each in ("mono", "cross")], abs=1e-3
    )


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("1 P,2 N", "no answer for 1 of 3 ids: 3"),
        ("1 P,2 N,3 N,2 N", "line 4: id 2 is answered already"),
        ("1 P,2 N,3 N,4 N", "line 4: no text has the id 4"),
        ("1 P,2 n,3 N", "line 2: the label 'n' is not among"),
        ("1 P,2 not_sure,3 N", "line 2: the label 'not sure' is not among"),
        ("1 P,2 ?,3 N", "line 2: there is no answer"),
        ("P,N", "2 lines without ids, for 3 texts"),
    ],
)
def test_a_submission_is_checked_with_or_without_the_true_labels(tmp_path, lines, cause):
    texts = write_csv(tmp_path / "texts.csv", [("id", "text"), (1, "qué bien"), (2, "qué mal"), (3, "fatal")])
    gold = write_csv(tmp_path / "gold.csv", [("id", "label"), (3, "N"), (2, "P"), (1, "P")])
    (answers := tmp_path / "run.txt").write_text(lines.replace(" ", "\t").replace(",", "\n").replace("_", " "))
    for reference, labels in ((gold, None), (texts, ["N", "P"])):
        with pytest.raises(UserError, match=cause):
            tuitbert.score(answers, reference, labels=labels)
    answers.write_text("2\tN\n1\tP\n3\tN\n")
    assert tuitbert.score(answers, texts, labels=["N", "P"]) == {"rows": 3, "answers": {"N": 2, "P": 1}}


def test_ids_that_start_again_in_each_file_are_not_mixed_up(tmp_path):
    golds = [write_csv(tmp_path / f"{name}.csv", [("id", "label"), (1, name), (2, "P")]) for name in ("N", "NEU")]
    answers = write_csv(tmp_path / "run.csv", [("id", "label"), (1, "NEU"), (2, "P"), (1, "N"), (2, "P")])
    with pytest.raises(UserError, match="id 1 is in each of"):
        tuitbert.score(answers, golds)


@pytest.mark.parametrize(
    ("task", "heading", "truth", "answers", "expected"),
    [
        ("regression", "value", [1, 2, 3], [1, 2, 4.5], {"mae": 0.5}),
        ("multi-label", "labels", ["a;b", "b", "a"], ["b;a", "", "a"], {"exact_match": 200 / 3}),
    ],
)
def test_answers_to_other_tasks(tmp_path, task, heading, truth, answers, expected):
    gold = write_csv(tmp_path / "gold.csv", [("id", "label"), *enumerate(truth, 1)])
    run = write_csv(tmp_path / "run.csv", [("id", heading), *enumerate(answers, 1)])
    scores = tuitbert.score(run, gold, task=task)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_a_file_of_summaries_scores_as_the_summarizer_that_wrote_it(tmp_path):
    written = tuitbert.summarize("lead", DEMO / "news.jsonl", k=1, output=tmp_path / "lead.jsonl").path
    written.write_text("".join(reversed(written.read_text().splitlines(keepends=True))))
    assert tuitbert.score(written, DEMO / "news.jsonl") == tuitbert.score("lead", DEMO / "news.jsonl", k=1)


def test_every_error_goes_to_the_sheet_and_each_topic_gets_its_scores(inside, tmp_path):
    scores = tuitbert.score("cross/es", "dev.es.csv", by="TOPIC", errors=tmp_path / "one.csv")
    errors, truth = read_csv(tmp_path / "one.csv"), read_csv(inside.folder / "dev.es.csv")
    answers = tuitbert.predict("cross/es", "dev.es.csv")
    wrong = [row for row, each in zip(truth, answers, strict=True) if (each.label == "ironic") != int(row["IS_IRONIC"])]
    assert wrong and sorted((row["id"], row["text"]) for row in errors) == sorted(
        (row["ID"], row["MESSAGE"]) for row in wrong
    )
    assert (confidences := [float(row["confidence"]) for row in errors]) == sorted(confidences, reverse=True)
    for topic, each in scores["groups"].items():
        assert round(each["rows"] * (1 - each["accuracy"] / 100)) == sum(row["TOPIC"] == topic for row in wrong)

    tuitbert.compare("cross", "mono", split="dev", errors=tmp_path / "both.jsonl")
    both = [json.loads(line) for line in (tmp_path / "both.jsonl").read_text().splitlines()]
    for name in ("cross", "mono"):
        dev = inside.metrics(name)["dev"]["all"]
        mistakes = sum(row[f"predicted: {name}@v1"] != row["label"] for row in both)
        assert mistakes == round(dev["rows"] * (1 - dev["accuracy"] / 100))
    with pytest.raises(UserError, match="also an input"):
        tuitbert.score("cross/es", "dev.es.csv", errors="dev.es.csv", force=True)


def test_the_bundled_entries_refit_every_member_of_their_tracks(tmp_path):
    for country in ("cr", "es", "mx", "pe", "uy", "cu"):
        names = [f"tass2019/{country}/intertass_{country}_{split}.xml" for split in ("train", "dev", "test")]
        for name in [
            *names,
            *(f"irosva2019/irosva.{country}.{each}.csv" for each in ("training", "test", "test.truth")),
        ]:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("hola")
    for name, tracks in (("tass", {"own", "others"}), ("irosva", {"own"})):
        data, *models = Recipe(BUNDLED / f"{name}.yaml", data_folder=str(tmp_path)).stages.values()
        assert {each.settings.per_variant for each in models} == tracks
        assert all(each.settings.refit and not each.copy_of for each in models)
        variants = {split: getattr(data.settings, split) or data.settings.train for split in ("train", "dev", "test")}
        assert not any(each.settings.variant_conflict(variants) for each in models)
