"""Parsing and validating the labels of every task, in every form in which files hold them."""

import json

import numpy as np
import openpyxl
import pytest
from datasets import load_from_disk

from support import context_in
from tuitbert.core.errors import UserError
from tuitbert.corpus import dataset
from tuitbert.corpus.settings import DatasetSettings
from tuitbert.tasks.multi_label import MultiLabel


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "hold_out", lambda rows, *_: np.zeros(len(rows), bool))  # Train keeps every row.

    def build(content, name="a.csv", **settings):
        if content is not None:
            (tmp_path / name).write_text(content, newline="")
        context, files = context_in(tmp_path / str(len([*tmp_path.iterdir()]))), [str(tmp_path / name)]
        build.metrics = dataset.run(DatasetSettings(train=files, **settings), context)
        build.rows = load_from_disk(context.output)["train"].to_dict()
        assert dataset.stored_task(context.output) == settings.get("task", "single-label")
        return build.rows["label"]

    return build


def table(cells, header="label"):
    return f"text,{header}\n" + "".join(f"texto {number},{cell}\n" for number, cell in enumerate(cells))


def lines(labels):
    return "".join(json.dumps({"text": f"texto {at}", "labels": each}) + "\n" for at, each in enumerate(labels))


SETS = [["ira"], ["ira", "mal humor"], [], ["mal humor"]]
MULTI = {"task": "multi-label"}
FLAGS = MULTI | {"label_columns": ["ira", "mal humor"]}


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (table(["ira", "mal humor; ira", "", "mal humor"]), MULTI),
        (table(["ira", "ira|mal humor", "", "mal humor"]), MULTI),
        (table(["ira", '"ira, mal humor"', "", "mal humor"]), MULTI),
        (table(["ira", "ira+mal humor", "", "mal humor"]), MULTI),
        (table(["['ira']", "\"['ira', 'mal humor']\"", "[]", "['mal humor']"]), MULTI),
        (lines(SETS), MULTI),
        (table(["1,0", "1,1", "0,0", "0.0,1.0"], "IRA,mal humor"), FLAGS),
        (table(["x,", "x,x", ",", ",x"], "ira,mal humor"), FLAGS),
        (table(["1,0", "1,1", ",", "0,0", "0,1"], "ira,mal humor"), FLAGS | {"unlabelled": "skip"}),
        (table(["ira,", "ira,mal humor", ",", "mal humor,"], "a,b"), MULTI | {"columns": {"label": ["a", "b"]}}),
        (
            table(["ira,ira,", "ira;mal humor,ira,mal humor", "ira,,", "mal humor,mal humor,ira"], "a,b,c"),
            MULTI | {"annotators": [*"abc"]},
        ),
        (
            table(["ira,sí", "ira;mal humor,sí", ",", ",sí", "mal humor,sí"], "label,visto"),
            MULTI | {"columns": {"annotated": "visto"}, "unlabelled": "skip"},
        ),
    ],
    ids=range(12),
)
def test_every_spelling_of_several_labels(read, content, settings):
    assert read(content, **settings) == SETS


def test_a_mistyped_annotated_column_is_refused_unless_another_file_has_it(read, tmp_path):
    marked = table(["ira,sí", "ira;mal humor,sí", ",", ",sí", "mal humor,sí"], "label,visto")
    settings = MULTI | {"unlabelled": "skip"}
    with pytest.raises(UserError, match="No file has the column vsto"):
        read(marked, columns={"annotated": "vsto"}, **settings)
    (tmp_path / "dev.csv").write_text("text,label\nuna frase muy distinta,ira\n")
    assert read(marked, columns={"annotated": "visto"}, dev=[str(tmp_path / "dev.csv")], **settings) == SETS


def test_an_empty_cell_of_a_workbook_is_no_label(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [["text", "label"], *([f"texto {at}", "; ".join(each) or None] for at, each in enumerate(SETS))]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(None, "a.xlsx", **MULTI) == SETS


def test_a_name_keeps_its_comma_where_a_stronger_separator_joins_labels(read):
    assert read(table(['"ciencia, salud; ocio"', '"ciencia, salud"']), **MULTI)[1] == ["ciencia, salud"]


def test_numbers_in_any_spelling_and_their_gaps(read):
    cells = ['"2,5"', "NULL", "-1.25", "NA", "", "0", '"1,234"', "1e3"]
    assert read(table(cells), task="regression", unlabelled="skip") == [2.5, -1.25, 0, 1.234, 1000]
    assert read(table(['"1.234,5"', "2.000", '"0,5"']), task="regression") == [1234.5, 2000, 0.5]
    assert read(table(["1,2,NA", "4,,5"], "a,b,c"), task="regression", annotators=[*"abc"]) == [1.5, 4.5]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("Ana B-PER\nPaz I-PER\n# O\nLugo B-LOC\n\n#sí O\n", "a.txt"),
        ("-DOCSTART- x O\r\n\r\nAna NP I-PER\r\nPaz NP I-PER\r\n# F O\r\nLugo NP I-LOC\r\n\r\n\r\n#sí RG O", "a"),
        ("# id = 1\nAna\tPER\nPaz\tPER\n#\tO\nLugo\tLOC\n\n#sí\tO\n", "a.tsv"),
        (
            '{"tokens": ["Ana", "Paz", "#", "Lugo"], "ner_tags": ["B-PER", "E-PER", "O", "S-LOC"]}\n'
            '{"tokens": ["#sí"], "ner_tags": ["O"]}\n',
            "a.jsonl",
        ),
        (
            '{"text": "Ana Paz # Lugo", "label": [[10, 14, "LOC"], [0, 7, "PER"]]}\n{"text": "#sí", "label": []}',
            "a.jsonl",
        ),
    ],
    ids=range(5),
)
def test_every_spelling_of_entities(read, content, name):
    first, second = read(content, name, task="tagging")
    assert read.rows["text"] == ["Ana Paz # Lugo", "#sí"]
    words = [(0, 3, "B-PER"), (4, 7, "I-PER"), (8, 9, "O"), (10, 14, "B-LOC")]
    assert [(word["start"], word["end"], word["tag"]) for word in first] == words
    assert {word["tag"] for word in second} == {"O"}


def test_parts_of_speech_stay_bare(read):
    [words] = read("#sí #\nyo O\ngran ADJ\nbuen ADJ\n? ?\n", "a.txt", task="tagging")
    assert [word["tag"] for word in words] == ["#", "O", "ADJ", "ADJ", "?"]
    row = "{}\t{}\t_\t{}\t_\t_\t0\troot\t_\t_\n".format
    contraction = row("1-2", "del", "_") + row(1, "de", "ADP") + row(2, "el", "DET")
    [words] = read(f"# text = del mar\n{contraction}" + row(3, "mar", "NOUN"), "b", task="tagging")
    assert ([word["tag"] for word in words], read.rows["text"]) == (["ADP", "NOUN"], ["del mar"])


def test_the_integers_of_a_file_show_whether_a_separator_groups_thousands(read):
    assert read(table(["800", "990", '"1,000"', '"1,390"']), task="regression") == [800, 990, 1000, 1390]
    assert read(table(["1", '"1,333"', "5"]), task="regression") == [1, 1.333, 5]
    assert read(table(["800", "1.125", "2.5"]), task="regression") == [800, 1.125, 2.5]


def test_a_known_decimal_mark_settles_a_number(read):
    assert read(table(['"1,000"', '"1,390"']), task="regression", decimal=".") == [1000, 1390]
    assert read(table(['"1,000"', '"1,390"']), task="regression", decimal=",") == [1, 1.39]
    assert read(lines([500, 1.125]), task="regression") == read(table(["500.0", "1.125"]), task="regression")
    assert read.rows["label"] == [500, 1.125]
    assert read(table(["800.5", '"1,200"']), task="regression") == [800.5, 1200]


def test_a_text_that_merely_starts_like_a_total_is_an_example(read):
    assert read(table([1, 5]) + "total,2\nTotal que no voy,3\n", task="regression") == [1, 5, 2, 3]


def test_a_file_for_each_annotator_gives_one_row_and_their_agreement(read, tmp_path):
    (tmp_path / "users").mkdir()
    for name, kind in {"a": "PER", "b": "PER", "c": "LOC"}.items():
        (tmp_path / "users" / name).write_text(with_spans([7, 10, kind]))
    [words] = read(None, "users", task="tagging")
    assert {word["tag"] for word in words} == {"O", "B-PER"}
    assert read.metrics["train"]["all"]["agreement"]["pairwise"] == pytest.approx(100 / 3, abs=1e-3)


def with_spans(*spans, text="😂😂 hoy Eva viaja a Cali"):
    return json.dumps({"text": text, "label": list(spans)})


@pytest.mark.parametrize("shift", [0, 2])
def test_offsets_may_count_an_emoji_once_or_twice(read, shift):
    start, end = 7 + shift, 10 + shift
    for span in ([start, end, "PER"], {"start": start, "end": end, "text": "Eva", "labels": ["PER"]}):
        [words] = read(with_spans(span), "a.jsonl", task="tagging")
        assert [(word["start"], word["end"]) for word in words if word["tag"] != "O"] == [(7, 10)]


TAGS, VALUES = {"task": "tagging"}, {"task": "regression"}


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        (table([1, 2, 3]) + ",6\n", VALUES, "line 5: 6 is not the value of a text"),
        (table([1, 2, 3]) + "Total,6\n", VALUES, "line 5: 6 is not the value of a text"),
        (table(["a", "a;b"]) + ",2\n", MULTI, "no row labelled '2' has a text"),
        (table(["positivo", "positivo;b", "positivo."]), MULTI, "mistyped 'positivo'"),
        (table([1, 2]) + "Total marzo,3\notro,1\n", VALUES, "line 4: 3 is not the value of a text"),
        (table([1, 2, 3, 2, 1]) + "5 respuestas,9\n", VALUES, "line 7: 9 is not the value of a text"),
        (table(["a", "a;b"]) + "Total,\n", MULTI, "line 4: 'Total' is not a text"),
        (table([0, 1, 1]) + "TOTAL:,2\n", {}, "line 5: 2 is not the value of a text"),
        (table(['"1,000"', '"1,390"']), VALUES, "line 2: '1,000' may have thousands.*--decimal"),
        (table(["0.5", '"1,234"']), VALUES, "line 3: '1,234' may have thousands"),
        (table(['"0,5"', '"1,234.5"', '"1,234"']), VALUES, "line 4: '1,234' may have thousands"),
        (table(["0.5", "40%"]), VALUES, "line 3: 40% is a percentage"),
        (table([*range(18, 40)] * 3), {}, "look like scores or ids.*label_names"),
        (table([*range(0, 100, 5)] * 3), {}, "look like scores or ids"),
        ("text,id,label\nuno,1,a\nuno,1,b\n", MULTI, "line 3: id 1 is labelled.*annotator=NAME"),
        (table(["P,P", "N,N"], "ana,luis"), {"annotators": ["ana", "luis", "eva"]}, "No file has the column eva"),
        (table(["P,P", "N,N"], "ana,luís 2"), {"annotators": ["ana", "luis"]}, "no column luis, but it has luís 2"),
        (table([5, 40, '"1,200"']), VALUES, "line 4: '1,200' may have thousands or decimals"),
        (table(range(1600000000, 1600000060)), VALUES, "Subtract a constant"),
        (table([1, 1e200]), VALUES, "line 3.*past the limit"),
        (with_spans({"start": 3, "end": 6, "text": "Eva", "labels": ["PER"]}), TAGS, "covers 'hoy', though"),
        *((with_spans([7, 10, kind]), TAGS, "has no type") for kind in (None, "", "O")),
        (with_spans([4, 4, "PER"]), TAGS, "covers no word"),
        (with_spans([3, 4, "PER"], text="hoy Eva"), TAGS, "covers no word"),
        (with_spans([-4, -1, "PER"]), TAGS, "outside the text"),
        (with_spans([7, 10, "PER"], [7, 16, "PER"]), TAGS, "overlaps another"),
        *(
            ('{"text": "a", "label": ' + "[" * 900 + "1" + "]" * 900 + "}", settings, "nested deeper")
            for settings in (MULTI, VALUES, TAGS)
        ),
    ],
    ids=range(31),
)
def test_labels_that_would_train_a_wrong_model_are_refused(read, content, settings, cause):
    with pytest.raises(UserError, match=cause):
        read(content, "a.csv" if content.startswith("text") else "a.jsonl", **settings)


SCORES = [f"0.{number}" for number in range(10, 30)]
CONLL = "Ana B-PER\nvive O\n\nSí O\n"


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        (table(SCORES), {}, "task: regression"),
        (table([*SCORES, "NULL", "NA"]), {}, "task: regression"),
        (table(SCORES), MULTI, "task: regression"),
        (table(["a", "b", "a;b"]), {}, "task: multi-label"),
        (lines(SETS), {}, "task: multi-label"),
        (table(["1,0", "1,1"], "a,b"), {"columns": {"label": ["a", "b"]}}, r"label_columns: \[a, b\].*annotators"),
        (table(["1,0", "1,1"], "ira,miedo"), FLAGS, "no column mal humor"),
        (table(["1,0", "1,3"], "ira,mal humor"), FLAGS, "line 3: mal humor is '3'"),
        (table(["P", "N"]), {"task": "regression"}, "line 2: 'P' is not a number.*task: single-label"),
        (table(["1", "NULL", "2"]), {"task": "regression"}, "line 3.*unlabelled: skip"),
        (table(["P", "N"]), {"task": "tagging"}, "task: single-label"),
        (CONLL, {}, "task: tagging"),
        (CONLL, {"task": "regression"}, "task: tagging"),
        (CONLL + "no O\nsin\n" + "y O\n" * 30, {"task": "tagging"}, "line 6: found 1 columns"),
        ('{"text": "Ana", "label": [[0, 3, "PER"]]}', MULTI, "task: tagging"),
        ('{"text": "Ana", "label": [[0, 9, "PER"]]}', {"task": "tagging"}, "outside the text"),
    ],
    ids=range(16),
)
def test_data_of_another_task_names_the_key_to_set(read, content, settings, cause):
    with pytest.raises(UserError, match=cause):
        read(content, "a", **settings)


VOTES = [["P", "N", "NEU"], ["P", "P", "N"], ["N", "N", "N"], ["N", "", "N"]]


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (table(map(",".join, VOTES), "a,b,c"), {"annotators": [*"abc"]}),
        (table(map(",".join, VOTES), "a,b,c"), {"columns": {"label": [*"abc"]}}),
        (table(map(";".join, VOTES), "votos"), {"annotators": "votos"}),
        (lines(VOTES), {}),
    ],
    ids=range(4),
)
def test_annotators_give_their_majority_and_their_agreement(read, content, settings):
    assert read(content, **settings) == ["P", "N", "N"]
    assert read.rows["votes"] == [["P", "P", "N"], ["N", "N", "N"], ["N", "N"]]
    agreement = read.metrics["train"]["all"]["agreement"]
    assert (agreement["texts"], agreement["ties"], agreement["unanimous"]) == (4, 1, 50)


def test_votes_on_sets_and_on_numbers_have_an_agreement_too(read):
    assert read(table(["a;b,b;a,a", ",,", "b,b,"], "x,y,z"), annotators=[*"xyz"], **MULTI) == [["a", "b"], [], ["b"]]
    assert read.metrics["train"]["all"]["agreement"]["pairwise"] == pytest.approx(500 / 9, abs=1e-3)
    assert MultiLabel([*"ab"]).soft_targets(read.rows["votes"][0]) == pytest.approx([1, 2 / 3])
    assert read(table(["0,0", "1,2", "5,NA"], "x,y"), annotators=[*"xy"], task="regression") == [0, 1.5, 5]
    assert read.metrics["train"]["all"]["agreement"]["unanimous"] == 50
