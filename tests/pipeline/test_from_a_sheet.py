"""From a partly labelled sheet to shares and a second round: each command once, and the rest from Python."""

import csv
import json
import shutil
from collections import Counter
from dataclasses import asdict

import numpy as np
import openpyxl
import pandas
import polars
import pytest

import tuitbert
from hub import Repository
from support import DEMO, ROOT, Project, in_this_process, json_lines
from tuitbert import UserError
from tuitbert.corpus.readers import read_records
from tuitbert.inference.formats import ENCODER_SHARD
from tuitbert.inference.neural import Embedder
from tuitbert.pipeline.api.labelling import DEFAULT_ENCODER
from tuitbert.pipeline.report.page import render
from tuitbert.pipeline.run import runner

ROWS = list({each.text: each for each in read_records(DEMO / "sentiment-train.tsv")}.values())
TRUTH = {each.text: each.label for each in ROWS}
LABELLED = ROWS[::3][:80]
COLUMNS, COLUMN_FLAGS = {"text": "opinión"}, ("--column", "text=opinión")


def write_sheet(path, rows, labelled):
    with path.open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["opinión", "etiqueta", "fecha", "zona"])
        for index, row in enumerate(rows):
            label = row.label if row in labelled else ""
            sheet.writerow([row.text, label, f"{1 + index % 28}/{3 + index % 2}/2020", f"={index % 5}"])
    return path


@pytest.fixture(scope="module")
def encoder(built, tmp_path_factory):
    """A stand-in for a good sentence encoder. With its manifest it would be refused, for having learnt the sheet."""
    folder = tmp_path_factory.mktemp("outside") / "encoder"
    return shutil.copytree(built.path("classifier"), folder, ignore=shutil.ignore_patterns("manifest.json"))


@pytest.fixture(scope="module")
def first_round(encoder, tmp_path_factory):
    """A project in which the train command has made the model `mine`, and what it printed."""
    user = Project(tmp_path_factory.mktemp("few"))
    write_sheet(user.folder / "sheet.csv", ROWS, LABELLED)
    return user, user("train", "sheet.csv", "--name", "mine", "--encoder", encoder, *COLUMN_FLAGS).stdout


@pytest.fixture
def user(first_round, tmp_path, monkeypatch):
    """A copy of that project, as the current folder. Stages that Python starts run in this process."""
    project = Project(shutil.copytree(first_round[0].folder, tmp_path / "user"))
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("TUITBERT_STORE", raising=False)
    monkeypatch.setattr(runner, "launch", in_this_process)
    return project


def test_train_says_what_the_manifest_holds_and_its_recipe_is_the_same_work(first_round, user):
    scores, printed = user.metrics("mine")["cross_validation"], first_round[1]
    assert scores["rows"] == len(LABELLED)
    assert "score of {:.0f} ({:.0f} to {:.0f})".format(scores["macro_f1"], *scores["intervals"]["macro_f1"]) in printed
    assert "is ready" in printed and "tuitbert predict mine sheet.csv --column 'text=opinión' -o" in printed
    assert ("-n 50 -o round-1.xlsx" in printed) == ("More labels would probably help" in printed)
    again = user("run", "mine.yaml")
    assert "mine: up to date" in again.stderr and "cross-validation" in again.stdout and "95%" in again.stdout


def test_train_from_python_returns_the_same_model_and_prints_nothing(encoder, first_round, user, capsys):
    model = tuitbert.train("sheet.csv", name="mine", encoder=encoder, columns=COLUMNS)
    assert isinstance(model, tuitbert.Model) and model.labels == ["N", "NEU", "P"]
    assert (model.ref, model.path, model.recipe) == ("mine@v1", user.path("mine"), user.folder / "mine.yaml")
    assert model.metrics == user.metrics("mine") and first_round[1].startswith(model.verdict)
    assert model.predict("@ana")[0].in_domain is False
    assert tuitbert.shares(model, "sheet.csv", columns=COLUMNS) == tuitbert.shares("mine", "sheet.csv", columns=COLUMNS)
    assert not capsys.readouterr().out


def test_train_in_another_store_takes_the_encoder_that_it_is_given_and_may_be_repeated(built, user):
    encoder, options = tuitbert.load("encoder", store=built.store.root), {"name": "mine", "columns": COLUMNS}
    sheet = write_sheet(user.folder / "few.csv", ROWS, LABELLED[:25])
    first, again = (tuitbert.train(sheet, encoder=encoder, store="other", **options) for _ in range(2))
    assert first.path == again.path == user.folder / "other/mine/v1"
    assert str(built.path("encoder")) in first.recipe.read_text()
    assert [each.ref for each in user.store.versions("mine")] == ["mine@v1"]
    assert tuitbert.compare(first, store=user.store.root).rows[0].mean == pytest.approx(
        first.metrics["cross_validation"]["macro_f1"], abs=0.01
    )


def test_the_other_commands_take_the_model(user, capsys):
    assert [line["in_domain"] for line in json_lines(user("predict", "mine", stdin="@ana\n").stdout)] == [False]
    assert user("predict", "mine", "--format", "csv", stdin="@ana\n").stdout.split()[1].endswith(",false")
    assert "Reliability" in render(user.store) and "warning" not in capsys.readouterr().err
    assert "cross_validation split" in user("compare", "mine").stderr
    assert "estimated_accuracy" in user("score", "mine", "sheet.csv", "--estimate", *COLUMN_FLAGS).stdout


def test_train_leaves_an_edited_recipe_alone(user):
    recipe = user.folder / "mine.yaml"
    recipe.write_text(edited := recipe.read_text() + "# mine\n")
    with pytest.raises(UserError, match="has been edited"):
        tuitbert.train("sheet.csv", name="mine", columns=COLUMNS)
    assert recipe.read_text() == edited


@pytest.mark.parametrize(
    ("labelled", "options", "cause"),
    [
        ([], {}, "has no labels. Its columns are opinión, etiqueta, fecha"),
        (ROWS[:4], {}, "Label some more"),
        (LABELLED, {"group_by": "x"}, "no such column"),
        (LABELLED, {"name": "a/b"}, "use only letters"),
        (LABELLED, {"name": "mine-data"}, "is something else"),
        (LABELLED, {"task": "regresion"}, "Did you mean 'regression'"),
        (LABELLED, {"phrases": ["qué mal"]}, "phrases must map"),
        (LABELLED, {"phrases": {"N": []}}, "phrases must map"),
    ],
)
def test_train_says_what_is_wrong_and_writes_no_recipe(user, labelled, options, cause):
    sheet = write_sheet(user.folder / "few.csv", ROWS, labelled)
    with pytest.raises(UserError, match=cause):
        tuitbert.train(sheet, columns=COLUMNS, **{"name": "other"} | options)
    assert [path.name for path in user.folder.glob("*.yaml")] == ["mine.yaml"]


def test_shares_by_month_and_by_column_hold_the_truth(user):
    done = user("shares", "mine", "sheet.csv", *COLUMN_FLAGS, "--by", "month", "--json", "-o", "chart.svg")
    lines, counts = json_lines(done.stdout), Counter(TRUTH.values())
    assert "warning" not in done.stderr
    assert lines == list(map(asdict, tuitbert.shares("mine", "sheet.csv", by="month", columns=COLUMNS)))
    assert [line["group"] for line in lines[::3]] == ["all", "2020-03", "2020-04"]
    assert all(line["low"] < 100 * counts[line["label"]] / len(ROWS) < line["high"] for line in lines[:3])
    assert (user.folder / "chart.svg").read_text().count("<path") > 10

    labelled = write_sheet(user.folder / "all.csv", ROWS, ROWS)
    tuitbert.shares("mine", "sheet.csv", by="zona", labelled=labelled, output="shares.xlsx", columns=COLUMNS)
    cells = list(openpyxl.load_workbook("shares.xlsx").active)
    assert [cell.value for cell in cells[1][2:6]] == [*[round(100 * counts["N"] / len(ROWS), 2)] * 3, len(ROWS)]
    assert (cells[4][0].value, cells[4][0].data_type) == ("=0", "s")


def test_shares_refuses_the_labels_of_an_unlike_file_and_a_biased_sample_of_this_one(user):
    sad = write_sheet(user.folder / "sad.csv", [row for row in ROWS if row.label == "N"], [])
    with pytest.raises(UserError, match=r"no random sample.*tuitbert sample"):
        tuitbert.shares("mine", sad, columns=COLUMNS)
    march = write_sheet(user.folder / "march.csv", ROWS, ROWS[::2])
    with pytest.raises(UserError, match="mostly from some of the groups"):
        tuitbert.shares("mine", "sheet.csv", labelled=march, by="month", columns=COLUMNS)


def test_a_suggested_sheet_goes_back_into_train_and_never_counts_as_random(encoder, user):
    user("suggest", "mine", "sheet.csv", *COLUMN_FLAGS, "-n", 12, "-o", "round.xlsx")
    book = openpyxl.load_workbook("round.xlsx")
    header, *rows = book.active
    assert [cell.value for cell in header] == ["id", "opinión", "etiqueta", "fecha", "zona", "suggested_round"]
    assert book.active.data_validations.dataValidation[0].formula1 == '"N,NEU,P"'
    assert len({row[1].value for row in rows} - {each.text for each in LABELLED}) == 12
    for row in rows:
        row[2].value = TRUTH[row[1].value]
    book.save("round.xlsx")
    with pytest.raises(UserError, match="has been edited"):
        tuitbert.suggest("mine", "sheet.csv", output="round.xlsx", columns=COLUMNS)

    model = tuitbert.train(["sheet.csv", "round.xlsx"], name="mine", encoder=encoder, columns=COLUMNS)
    scores = model.metrics["cross_validation"]
    assert (scores["rows"], scores["rounds"]["1"]["rows"]) == (len(LABELLED), 12)
    assert "round 1 of suggest" in model.verdict
    assert f"On the {len(LABELLED)} texts that both were scored on, mine@v1 has" in model.verdict
    assert (model.path / ENCODER_SHARD).samefile(user.path("mine@v1") / ENCODER_SHARD)
    shutil.rmtree(user.path("mine@v1"))
    assert user("verify", "mine@v2").stdout == "mine@v2: ok\n"
    assert tuitbert.suggest(model, "sheet.csv", n=0, columns=COLUMNS).round == 2
    assert tuitbert.shares(model, "sheet.csv", columns=COLUMNS)[0].labelled == len(LABELLED)
    with pytest.raises(UserError, match="has 0 that can be used"):
        tuitbert.shares(model, "round.xlsx", labelled="round.xlsx", columns=COLUMNS)


def test_each_text_is_embedded_once_and_gets_the_whole_models_answer(user, monkeypatch):
    first, texts = tuitbert.shares("mine", "sheet.csv", columns=COLUMNS), [*TRUTH, "largo " * 999]
    whole = tuitbert.load(shutil.copytree(user.path("mine"), user.folder / "copy")).predict(texts)
    tuitbert.load("mine").predict(texts[-1])
    monkeypatch.delattr(Embedder, "__init__")
    assert tuitbert.shares("mine", "sheet.csv", columns=COLUMNS) == first
    assert len(tuitbert.suggest("mine", "sheet.csv", n=5, columns=COLUMNS).texts) == 5
    kept = (model := tuitbert.load("mine")).predict(texts)
    np.testing.assert_allclose(*([[*each.scores.values()] for each in side] for side in (kept, whole)), atol=1e-4)
    assert np.mean([one.in_domain == other.in_domain for one, other in zip(kept, whole, strict=True)]) > 0.99
    assert model._handle.classifier.texts_cut == 1


@pytest.mark.parametrize("library", [pandas, polars])
def test_a_frame_gives_a_frame_and_its_missing_texts_are_passed_over(user, library):
    rows = [row for row in ROWS if row not in LABELLED][:40]
    frame = library.DataFrame(
        {"texto": [None, *(row.text for row in rows)], "label": ["P", *(row.label for row in rows)]}
    )
    answers, scores = tuitbert.predict("mine", frame), tuitbert.score("mine", frame)
    assert list(answers.columns) == ["texto", "label", "predicted_label", "p_N", "p_NEU", "p_P", "in_domain"]
    first, *labels = answers["predicted_label"]
    assert pandas.isna(first) and labels == [each.label for each in tuitbert.load("mine").predict(frame["texto"][1:])]
    figures = dict(zip(scores["metric"], scores["value"], strict=True))
    assert isinstance(scores, library.DataFrame) and figures["rows"] <= 40 and figures["accuracy"] > 50
    more = tuitbert.suggest("mine", frame, n=3)
    assert list(more["suggested_round"]) == ["1"] * 3 and all(map(pandas.isna, more["label"]))


def test_the_example_notebook_runs(encoder, user, hub):
    hub.repositories[name := DEFAULT_ENCODER.removeprefix("hub:")] = Repository(private=False)
    hub.repositories[name].commit({file.name: file.read_bytes() for file in encoder.iterdir() if file.is_file()})
    labels = [row.label if row in LABELLED[:29] else None for row in ROWS[:90]]
    sheet = {"text": [row.text for row in ROWS[:90]], "label": labels, "date": ["2024-01-15", "2024-02-15"] * 45}
    pandas.DataFrame(sheet).to_excel("tweets.xlsx", index=False)
    names = {}
    for cell in json.loads((ROOT / "docs/opinion.ipynb").read_text())["cells"]:
        exec("".join(cell["source"]) if cell["cell_type"] == "code" else "", names)
    assert "29 labelled texts" in names["model"]._repr_html_() and len(names["more"]) == 10


def test_blank_rows_are_not_learnt_as_having_no_label(encoder, user):
    cells = {"N": "queja; fuerte", "P": "fuerte", "NEU": "-"}
    labels = [cells[row.label] if row in LABELLED[:29] else "" for row in ROWS[:90]]
    frame = pandas.DataFrame({"texto": [row.text for row in ROWS[:90]], "etiqueta": labels})
    with pytest.raises(UserError, match="--task multi-label"):
        tuitbert.train(frame.replace("-", "queja"), name="topics", encoder=encoder)
    assert not user.store.unfinished("topics-data")
    model = tuitbert.train(frame, name="topics", task="multi-label", encoder=encoder)
    assert model.metrics["cross_validation"]["rows"] == 29
    marked = tuitbert.shares(model, frame, labelled=frame, columns={"annotated": "etiqueta"})
    assert list(marked.label) == ["fuerte", "queja"] and marked.equals(tuitbert.shares(model, frame))
    assert len(tuitbert.suggest(model, frame, n=4)) == 4
    plan = tuitbert.run(model.recipe, overrides={"topics-data.columns": {"text": "texto"}}, dry_run=True)
    assert plan["topics-data"].reason.startswith("columns changed")


def test_an_export_gives_the_cross_validated_score(user):
    exported, score = tuitbert.export("mine", "small"), user.metrics("mine")["cross_validation"]["macro_f1"]
    assert exported.metrics["check"]["rows"] == len(LABELLED) and f"cross-validation {score:.1f}" in exported.headline
    assert f"cross-validated macro-F1 is {score:.1f}" in (exported.path / "README.md").read_text()


def test_an_average_is_cross_validated_by_its_members_out_of_fold_predictions(project, monkeypatch):
    monkeypatch.setattr(runner, "launch", in_this_process)
    member = {"kind": "classify", "data": "labelled", "method": "tfidf", "folds": 2}
    average = {"kind": "classify", "data": "labelled", "method": "average", "folds": 2}
    stages = {"both": average | {"members": ["a", "a"]}, "leaky": average | {"members": ["a", "classifier"]}}
    recipe = project.write(a=member | {"cost": 1e-4}, **stages).folder / "recipe.yaml"
    results = tuitbert.run(recipe, "both", store=project.store.root)
    alone, both = (results[name].metrics["cross_validation"]["confusion"] for name in ("a", "both"))
    assert both == alone
    with pytest.raises(UserError, match="classifier has learnt these rows"):
        tuitbert.run(recipe, "leaky", store=project.store.root)


def test_a_class_that_only_phrases_make_is_never_left_to_a_method_that_reads_none(encoder, user):
    sheet = write_sheet(user.folder / "many.csv", ROWS, ROWS[:110])
    model = tuitbert.train(
        sheet, name="many", encoder=encoder, phrases={"queja": "me cobran dos veces"}, columns=COLUMNS
    )
    assert model.metrics["search"]["bounds"]["method"] == ["prototypes", "frozen"]
    with pytest.raises(UserError, match="tfidf reads no phrases"):
        tuitbert.run(model.recipe, overrides={"many.search.method": ["frozen", "tfidf"]})


def test_phrases_alone_make_a_model_that_says_it_is_unscored(encoder, user, capsys):
    sheet = write_sheet(user.folder / "bare.csv", ROWS[:30], [])
    phrases = ("--phrase", "N=qué horror", "--phrase", "P=me encanta", "--encoder", encoder)
    assert "nothing says how good" in user("train", sheet, "--name", "bare", *COLUMN_FLAGS, *phrases).stdout
    assert "Made from phrases alone" in render(user.store) and "warning" not in capsys.readouterr().err
    with pytest.raises(UserError, match="--labelled FILE"):
        tuitbert.shares("bare", sheet, columns=COLUMNS)
    rows = json_lines(user("suggest", "bare", sheet, *COLUMN_FLAGS, "-n", 3).stdout)
    assert len(rows) == 3 and rows == tuitbert.suggest("bare", sheet, n=3, columns=COLUMNS).rows()


def test_a_model_with_one_answer_is_not_called_ready(encoder, user):
    rows = (f"{row.text.replace(',', '')},{'usual' if index % 12 else 'raro'}\n" for index, row in enumerate(ROWS[:96]))
    (user.folder / "rare.csv").write_text("text,label\n" + "".join(rows))
    verdict = tuitbert.train("rare.csv", name="rare", encoder=encoder).verdict
    assert "one answer to everything" in verdict and "is ready" not in verdict
