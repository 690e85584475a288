"""From a partly labelled sheet to shares and a second round, through the command line."""

import csv
import shutil
from collections import Counter

import openpyxl
import pytest

from support import DEMO, Project, json_lines
from tuitbert.corpus.readers import read_records

ROWS = list({each.text: each for each in read_records(DEMO / "sentiment-train.tsv")}.values())
TRUTH = {each.text: each.label for each in ROWS}
LABELLED = ROWS[::3][:80]
COLUMNS = ("--column", "text=opinión")


def write_sheet(path, rows, labelled):
    with path.open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["opinión", "etiqueta", "fecha", "zona"])
        for at, row in enumerate(rows):
            sheet.writerow([row.text, row.label * (row in labelled), f"{1 + at % 28}/{3 + at % 2}/2020", f"={at % 5}"])


@pytest.fixture(scope="module")
def encoder(built, tmp_path_factory):
    """It stands in for a good sentence encoder. With its manifest it would be refused, for having learnt the sheet."""
    folder = tmp_path_factory.mktemp("outside") / "encoder"
    return shutil.copytree(built.path("classifier"), folder, ignore=shutil.ignore_patterns("manifest.json"))


@pytest.fixture(scope="module")
def first_round(encoder, tmp_path_factory):
    user = Project(tmp_path_factory.mktemp("few"))
    write_sheet(user.folder / "sheet.csv", ROWS, LABELLED)
    return user, user("train", "sheet.csv", "--name", "mine", "--encoder", encoder, *COLUMNS).stdout


@pytest.fixture
def user(first_round, tmp_path):
    return Project(shutil.copytree(first_round[0].folder, tmp_path / "user"))


def test_train_says_what_the_manifest_holds_and_its_recipe_is_the_same_work(first_round, user):
    scores = user.metrics("mine")["cross_validation"]
    assert scores["rows"] == len(LABELLED)
    assert (
        "score of {:.0f} ({:.0f} to {:.0f})".format(scores["macro_f1"], *scores["intervals"]["macro_f1"])
        in first_round[1]
    )
    again = user("run", "mine.yaml")
    assert "mine: up to date" in again.stderr and "cross-validation" in again.stdout and "95%" in again.stdout
    assert [line["in_domain"] for line in json_lines(user("predict", "mine", stdin="@ana\n").stdout)] == [False]
    assert user("predict", "mine", "--format", "csv", stdin="@ana\n").stdout.split()[1].endswith(",false")
    assert "warning" not in user("report").stderr
    assert "Reliability" in (user.folder / "report.html").read_text()
    assert "cross_validation split" in user("compare", "mine").stderr
    assert "estimated_accuracy" in user("score", "mine", "sheet.csv", "--estimate", *COLUMNS).stdout


def test_train_leaves_an_edited_recipe_alone_and_says_what_is_missing(user):
    recipe = user.folder / "mine.yaml"
    recipe.write_text(edited := recipe.read_text() + "# mine\n")
    assert "has been edited" in user("train", "sheet.csv", "--name", "mine", *COLUMNS, status=2).stderr
    assert recipe.read_text() == edited
    for labelled, cause in (([], "has no labels"), (ROWS[:4], "Label some more")):
        write_sheet(user.folder / "few.csv", ROWS, labelled)
        assert cause in user("train", "few.csv", "--name", "other", *COLUMNS, status=2).stderr
    assert (
        "no such column" in user("train", "sheet.csv", "--name", "other", *COLUMNS, "--group-by", "x", status=2).stderr
    )
    assert not (user.folder / "other.yaml").exists()


def test_shares_by_month_and_by_column_hold_the_truth(user):
    done = user("shares", "mine", "sheet.csv", *COLUMNS, "--by", "month", "--json", "-o", "chart.svg")
    lines, counts = json_lines(done.stdout), Counter(TRUTH.values())
    assert "warning" not in done.stderr
    assert [line["group"] for line in lines[::3]] == ["all", "2020-03", "2020-04"]
    assert all(line["low"] < 100 * counts[line["label"]] / len(ROWS) < line["high"] for line in lines[:3])
    assert (user.folder / "chart.svg").read_text().count("<path") > 10

    write_sheet(user.folder / "all.csv", ROWS, ROWS)
    user("shares", "mine", "sheet.csv", *COLUMNS, "--by", "zona", "--labelled", "all.csv", "-o", "shares.xlsx")
    cells = list(openpyxl.load_workbook(user.folder / "shares.xlsx").active)
    assert [cell.value for cell in cells[1][2:5]] == [round(100 * counts["N"] / len(ROWS), 2)] * 3
    assert (cells[4][0].value, cells[4][0].data_type) == ("=0", "s")


def test_shares_warns_of_another_files_labels_and_refuses_a_biased_sample_of_this_one(user):
    write_sheet(user.folder / "sad.csv", [row for row in ROWS if row.label == "N"], [])
    done = user("shares", "mine", "sad.csv", *COLUMNS, "--json")
    assert "no random sample" in done.stderr
    assert json_lines(done.stdout)[0]["share"] > 80
    write_sheet(user.folder / "march.csv", ROWS, ROWS[::2])
    done = user("shares", "mine", "sheet.csv", *COLUMNS, "--labelled", "march.csv", "--by", "month", status=2)
    assert "mostly from some of the groups" in done.stderr


def test_a_suggested_sheet_goes_back_into_train_and_never_counts_as_random(encoder, user):
    suggesting = ("suggest", "mine", "sheet.csv", *COLUMNS, "-n", 12, "-o", "round.xlsx")
    user(*suggesting)
    book = openpyxl.load_workbook(user.folder / "round.xlsx")
    rows = list(book.active)[1:]
    assert len({row[1].value for row in rows} - {each.text for each in LABELLED}) == 12
    for row in rows:
        row[2].value = TRUTH[row[1].value]
    book.save(user.folder / "round.xlsx")
    assert "has been edited" in user(*suggesting, status=2).stderr

    said = user("train", "sheet.csv", "round.xlsx", "--name", "mine", "--encoder", encoder, *COLUMNS)
    scores = user.metrics("mine")["cross_validation"]
    assert (scores["rows"], scores["rounds"]["1"]["rows"]) == (len(LABELLED), 12)
    assert "round 1 of suggest" in said.stdout
    assert json_lines(user("shares", "mine", "sheet.csv", *COLUMNS, "--json").stdout)[0]["labelled"] == len(LABELLED)
    assert "has 0 that can be used" in user("shares", "mine", "round.xlsx", "--labelled", "round.xlsx", status=2).stderr


def test_an_average_is_cross_validated_by_its_members_held_out_answers(project):
    member = {"kind": "classify", "data": "labelled", "method": "tfidf", "folds": 2}
    average = {"kind": "classify", "data": "labelled", "method": "average", "folds": 2}
    stages = {"both": average | {"members": ["a", "a"]}, "leaky": average | {"members": ["a", "classifier"]}}
    project.write(a=member | {"cost": 1e-4}, **stages).run("both")
    assert (
        project.metrics("both")["cross_validation"]["confusion"]
        == project.metrics("a")["cross_validation"]["confusion"]
    )
    assert "classifier has learnt these rows" in project.run("leaky", status=2).stderr


def test_a_class_that_only_phrases_make_is_never_left_to_a_method_that_reads_none(encoder, user):
    write_sheet(user.folder / "many.csv", ROWS, ROWS[:110])
    user("train", "many.csv", "--name", "many", "--encoder", encoder, *COLUMNS, "--phrase", "queja=me cobran dos veces")
    assert user.metrics("many")["search"]["bounds"]["method"] == ["prototypes", "frozen"]
    refused = user("run", "many.yaml", "--set", "many.search.method=[frozen,tfidf]", status=2)
    assert "tfidf reads no phrases" in refused.stderr


def test_phrases_alone_make_a_model_that_says_it_is_unscored(encoder, user):
    write_sheet(user.folder / "bare.csv", ROWS[:30], [])
    phrases = ("--phrase", "N=qué horror", "--phrase", "P=me encanta", "--encoder", encoder)
    assert "nothing says how good" in user("train", "bare.csv", "--name", "bare", *COLUMNS, *phrases).stdout
    assert "warning" not in user("report").stderr
    assert "--labelled FILE" in user("shares", "bare", "bare.csv", *COLUMNS, status=2).stderr
    assert len(json_lines(user("suggest", "bare", "bare.csv", *COLUMNS, "-n", 3).stdout)) == 3


def test_a_model_with_one_answer_is_not_called_ready(encoder, tmp_path):
    rows = (f"{row.text.replace(',', '')},{'raro' if at % 12 == 0 else 'usual'}\n" for at, row in enumerate(ROWS[:96]))
    (tmp_path / "rare.csv").write_text("text,label\n" + "".join(rows))
    said = Project(tmp_path)("train", "rare.csv", "--name", "rare", "--encoder", encoder).stdout
    assert "one answer to everything" in said and "is ready" not in said
