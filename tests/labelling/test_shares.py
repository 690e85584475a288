"""`shares` with another labeller's answers, and `sample`. Neither needs a model."""

import csv
import json
from collections import Counter
from dataclasses import asdict
from datetime import datetime

import numpy as np
import openpyxl
import pandas
import polars
import pytest
from typer.testing import CliRunner

import tuitbert
from support import json_lines
from tuitbert import UserError
from tuitbert.labelling.sampling import draw_sample
from tuitbert.pipeline.cli import app

SIZE, WORDS = 600, ["sol", "tren", "casa", "hoy", "mar", "pan", "luz", "río", "flor", "gato", "té", "uva"]


def make_rows():
    """Opinion is worse in the north, and the labeller calls too much of it good."""
    generator = np.random.default_rng(0)
    for row in range(SIZE):
        zone = ["norte", "=sur", "<b>este"][row % 3]
        is_good = generator.random() < (0.1 if zone == "norte" else 0.7)
        yield {
            "texto": f"{' '.join(generator.choice(WORDS, 3))} {row}",
            "fecha": datetime(2020, 1 + row * 4 // SIZE, 5),
            "zona": zone,
            "llm": "Bueno" if is_good or generator.random() < 0.3 else "malo",
            "verdad": "bueno" if is_good else "malo",
        }


ROWS = list(make_rows())
AT_RANDOM = set(np.random.default_rng(1).choice(SIZE, 120, replace=False).tolist())
GOOD = 100 * sum(row["verdad"] == "bueno" for row in ROWS) / SIZE


def frame_of(labelled=AT_RANDOM):
    frame = pandas.DataFrame(ROWS)
    return frame.assign(etiqueta=frame.pop("verdad").where(frame.index.isin(labelled)))


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame_of().to_csv("tuits.csv", sep=";", index=False)
    return "tuits.csv"


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_a_biased_labeller_is_corrected_and_every_output_says_the_same(sheet):
    table = tuitbert.shares(sheet, predicted="llm", by="zona", output="shares.xlsx")
    assert table[0].low < GOOD < table[0].high < table[0].counted
    assert table[0].counted == pytest.approx(100 * sum(row["llm"] == "Bueno" for row in ROWS) / SIZE, abs=0.01)
    north = next(row for row in table if (row.group, row.label) == ("norte", "malo"))
    assert north.differs and north.difference_low < 60 < north.difference_high
    assert "'malo' is higher in norte" in "".join(table.findings)
    assert json_lines(command(f"shares {sheet} --predicted llm --by zona --json -o a.csv")) == list(map(asdict, table))
    assert command(f"shares {sheet} --predicted llm --by zona -o chart.svg") == f"{table}\n"

    figures, notes = openpyxl.load_workbook("shares.xlsx")
    assert [sentence for [sentence] in notes.values] == [*table.findings, *table.notes]
    assert [row[:3] for row in figures.values][1:] == [(row.group, row.label, row.share) for row in table]
    with open("chart.svg") as chart, open("a.csv") as copy:  # noqa: PTH123
        assert "higher in norte" in chart.read()
        assert f"all;bueno;{table[0].share};".replace(".", ",") in copy.read()
    assert "&lt;b&gt;este" in table._repr_html_() and "<b>" not in table._repr_html_()


def test_a_polars_frame_gives_one_and_months_that_are_alike_are_not_said_to_differ(capsys):
    frame = polars.from_dicts(
        json.loads(frame_of().to_json(orient="records", date_format="iso")), infer_schema_length=None
    )
    table = tuitbert.shares(
        frame.with_columns(llm=frame["llm"].replace({"Bueno": "5", "malo": "1"})), predicted="llm", by="month"
    )
    assert table["group"].unique(maintain_order=True).to_list() == ["all", *(f"2020-0{month}" for month in "1234")]
    assert table["low"][0] < GOOD < table["high"][0] and table["counted"].is_null().all() and not table["differs"].any()
    assert "No difference between the groups is shown" in capsys.readouterr().err


def test_ratings_get_a_mean_and_several_labels_a_share_each():
    frame, is_good = frame_of(), np.array([row["verdad"] == "bueno" for row in ROWS])
    said, known = frame.llm == "Bueno", frame.etiqueta.notna()
    ratings = frame.assign(llm=2.5 + 3 * said, etiqueta=pandas.Series(1.5 + 2 * is_good).where(known))
    [mean] = tuitbert.shares(ratings, predicted="llm", task="regression").itertuples()
    assert mean.label == "mean" and mean.low < 1.5 + 2 * is_good.mean() < mean.high < mean.counted
    both = pandas.Series(np.where(is_good, "elogio; ruido", "-")).where(known, "")
    table = tuitbert.shares(
        frame.assign(llm=np.where(said, "elogio", ""), etiqueta=both), predicted="llm", task="multi-label"
    )
    assert list(table.label) == ["elogio", "ruido"] and set(table.labelled) == {len(AT_RANDOM)}
    assert (table.low < GOOD).all() and (table.high > GOOD).all()


@pytest.mark.parametrize(
    ("labelled", "sign"),
    [
        (range(120), "some of the dates"),
        ([at for at, row in enumerate(ROWS) if "gato" in row["texto"]], "worded differently"),
        ([at for at, row in enumerate(ROWS) if row["llm"] == "Bueno"][::3], "predictions for them differ"),
        (range(0, SIZE, 99), "at least 10 labelled rows"),
    ],
)
def test_labels_that_are_no_random_sample_are_refused_with_a_pointer_to_sample(labelled, sign):
    with pytest.raises(UserError, match=f"{sign}.*tuitbert sample"):
        tuitbert.shares(frame_of(labelled), predicted="llm")


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ([], {"predicted": "gpt"}, "no such column"),
        ([], {}, "Name a model"),
        (["opinion"], {"predicted": "llm"}, "takes the place of a model"),
        ([], {"predicted": "etiqueta"}, "has 0 that can be used"),
        ([], {"predicted": "llm", "columns": {"label": "llm"}}, "two different columns"),
        ([], {"predicted": "llm", "task": "regression"}, "the frame, row 0: .* is not a number"),
    ],
)
def test_a_mistake_names_its_cause(arguments, options, cause):
    with pytest.raises(UserError, match=cause):
        tuitbert.shares(*arguments, frame_of(), **options)


def test_a_sample_keeps_the_users_columns_offers_the_labels_and_goes_back_into_shares(sheet):
    command(f"sample {sheet} -n 90 --by zona -o sample.xlsx")
    book = openpyxl.load_workbook("sample.xlsx")
    header, *rows = book.active
    assert [cell.value for cell in header] == ["id", "texto", "fecha", "zona", "llm", "etiqueta"]
    assert Counter(row[3].value for row in rows) == dict.fromkeys(["norte", "=sur", "<b>este"], 30)
    assert {row[3].data_type for row in rows} == {"s"} and rows[0][1].alignment.wrap_text
    [rule] = book.active.data_validations.dataValidation
    assert (rule.formula1, str(rule.sqref), book.active.freeze_panes) == ('"bueno,malo"', "F2:F91", "A2")
    for row in rows:
        row[5].value = ROWS[int(row[0].value) - 1]["verdad"]
    book.save("sample.xlsx")
    [good, _] = tuitbert.shares(sheet, predicted="llm", labelled="sample.xlsx")
    assert good.labelled == 90 and good.low < GOOD < good.high

    tuitbert.sample(sheet, n=5, labels=["=1", "a,b"], output="odd.xlsx")
    assert list(openpyxl.load_workbook("odd.xlsx").worksheets[1].values) == [("=1",), ("a,b",)]
    larger = tuitbert.sample(sheet, n=200, by="zona", output="more.csv")
    assert [row["texto"] for row in larger[:90]] == [row[1].value for row in rows]
    with open("more.csv", encoding="utf-8-sig") as file:  # noqa: PTH123
        assert {row["zona"] for row in csv.DictReader(file, delimiter=";")} == {"norte", "'=sur", "<b>este"}


def test_every_row_is_as_likely_to_be_drawn_whatever_the_size_of_its_group():
    groups = np.repeat([0, 1, 2], [2, 9, 49])
    drawn = np.bincount(np.concatenate([draw_sample(groups, 12, seed) for seed in range(1000)])) / 1000
    assert np.abs(drawn - 0.2).max() < 0.05


def test_a_sample_of_a_frame_is_its_own_rows_without_the_missing_texts():
    frame = pandas.DataFrame({"texto": ["uno", None, "tres", np.nan, " "], 7: range(5)}, index=list("abcde"))
    drawn = tuitbert.sample(frame, n=3).sort_index()
    assert drawn.drop(columns="label").equals(frame.loc[["a", "c"]]) and drawn.label.isna().all()
    with pytest.raises(UserError, match="no column of text among opinión"):
        tuitbert.sample(polars.DataFrame({"opinión": ["uno"]}))
