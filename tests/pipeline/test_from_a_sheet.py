"""From a partly labelled sheet to shares and a second round: each command once, and the rest from Python."""

import csv
import shutil
from collections import Counter
from dataclasses import asdict

import openpyxl
import pytest

import tuitbert
from support import DEMO, Project, in_this_process, json_lines
from tuitbert import UserError
from tuitbert.corpus.readers import read_records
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
    assert "tuitbert suggest mine sheet.csv --column 'text=opinión' -n 50 -o round-1.xlsx" in printed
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
        ([], {}, "has no labels"),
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


def test_shares_warns_of_another_files_labels_and_refuses_a_biased_sample_of_this_one(user, capsys):
    sad = write_sheet(user.folder / "sad.csv", [row for row in ROWS if row.label == "N"], [])
    assert tuitbert.shares("mine", sad, columns=COLUMNS)[0].share > 80
    assert "no random sample" in capsys.readouterr().err
    march = write_sheet(user.folder / "march.csv", ROWS, ROWS[::2])
    with pytest.raises(UserError, match="mostly from some of the groups"):
        tuitbert.shares("mine", "sheet.csv", labelled=march, by="month", columns=COLUMNS)


def test_a_suggested_sheet_goes_back_into_train_and_never_counts_as_random(encoder, user):
    user("suggest", "mine", "sheet.csv", *COLUMN_FLAGS, "-n", 12, "-o", "round.xlsx")
    book = openpyxl.load_workbook("round.xlsx")
    rows = list(book.active)[1:]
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
    assert tuitbert.suggest(model, "sheet.csv", n=0, columns=COLUMNS).round == 2
    assert tuitbert.shares(model, "sheet.csv", columns=COLUMNS)[0].labelled == len(LABELLED)
    with pytest.raises(UserError, match="has 0 that can be used"):
        tuitbert.shares(model, "round.xlsx", labelled="round.xlsx")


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
