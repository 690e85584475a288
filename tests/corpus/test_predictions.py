"""What `predict` reads and writes, around a classifier that needs no torch."""

import csv
import io
import json
import zipfile
from datetime import datetime
from types import SimpleNamespace

import openpyxl
import pytest
import xlsxwriter

from support import json_lines
from tuitbert.core.errors import Stopped, UserError
from tuitbert.corpus.gold import GoldReader
from tuitbert.corpus.readers import limits, read_records
from tuitbert.corpus.readers.layout import FileLayout
from tuitbert.labelling import predictor
from tuitbert.pipeline.api import predicting
from tuitbert.pipeline.cli.texts import predict as predict_command
from tuitbert.tasks.regression import Regression
from tuitbert.tasks.single_label import SingleLabel

LONG_ID = 1193197616206667776
FORMULAS = ["=1+1", "+34 600", "-hola", "@ana hola"]


class Classifier:
    """Finds a text positive if it, or its context, has an exclamation mark."""

    task = SingleLabel(["=N", "P"])
    texts_cut, domain, reads_context = 0, None, False

    def answers(self, texts, contexts):
        shares = [0.75 if "!" in f"{text}{context}" else 0.25 for text, context in zip(texts, contexts, strict=True)]
        return [{"label": "P" if each > 0.5 else "=N", "scores": {"=N": 1 - each, "P": each}} for each in shares]


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.setattr(
        predicting, "resolve_model", lambda name, _: SimpleNamespace(classifier=Classifier(), content=name)
    )
    monkeypatch.setattr(predictor, "BATCH_SIZE", 2)

    def run(name, output, content=None, model="model", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        predict_command(model, [tmp_path / name], output and tmp_path / output, **options)
        return output and tmp_path / output

    return run


def values(path, sheet=0):
    return [list(row) for row in openpyxl.load_workbook(path, data_only=True).worksheets[sheet].values]


def test_each_input_gets_one_output_in_order_with_its_context(predict, capsys):
    table = "id,text,topic,label\n9,uno,sí!,x\n3,,,x\n5,tres,no,x\n"
    lines = predict("in.csv", "out.jsonl", table).read_text().splitlines()
    assert json.loads(lines[0]) == {"id": "9", "text": "uno", "label": "P", "scores": {"=N": 0.25, "P": 0.75}}
    predict("in.csv", None, format="tsv")
    assert capsys.readouterr().out == predict("in.csv", "out.tsv").read_text() == "9\tP\n3\t=N\n5\t=N\n"


def test_a_workbook_keeps_all_that_it_had(predict, tmp_path):
    day = datetime(2020, 3, 14, 9, 30)
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        book.add_worksheet("Notas").write_row(0, 0, ["no tocar", 7])
        sheet, dated = book.add_worksheet("Tuits"), book.add_format({"num_format": "dd/mm/yy"})
        sheet.write(0, 0, "Tuits de marzo")
        sheet.write_row(2, 0, ["id", "fecha", "Texto", "etiqueta"])
        for row, text in zip((3, 4, 6, 7, 8), [*FORMULAS, "bien & <b>!"], strict=True):
            sheet.write_string(row, 0, str(LONG_ID + row))
            sheet.write_datetime(row, 1, day, dated)
            sheet.write_string(row, 2, text)
            sheet.write_blank(row, 6, None, dated)
        sheet.write(3, 3, "NEU")
        sheet.write(4, 4, "una nota al margen")
        sheet.write_formula(9, 0, "=COUNTA(A4:A9)", None, 5)
    before, output = values(tmp_path / "in.xlsx", 1), predict("in.xlsx", "out.xlsx")

    after = values(output, 1)
    assert [row[:5] for row in after] == [row[:5] for row in before]
    blank, negative = [None] * 3, ["=N", 0.75, 0.25]
    assert [row[5:] for row in after] == [
        *(blank, blank, ["predicted_label", "p_=N", "p_P"]),
        *(negative, negative, blank, negative, negative, ["P", 0.25, 0.75], blank),
    ]
    cells = [cell for row in openpyxl.load_workbook(output)["Tuits"] for cell in row]
    assert [cell.value for cell in cells if cell.data_type == "f"] == ["=COUNTA(A4:A9)"]
    assert openpyxl.load_workbook(output, read_only=True)["Tuits"].max_column == 8
    old, new = zipfile.ZipFile(tmp_path / "in.xlsx"), zipfile.ZipFile(output)
    assert [name for name in old.namelist() if old.read(name) != new.read(name)] == ["xl/worksheets/sheet2.xml"]

    with predict("in.xlsx", "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.reader(file))
    assert rows[3] == [str(LONG_ID + 3), str(day), "'=1+1", "NEU", "", "'=N", "0.750000", "0.250000"]
    assert len(rows) == len(before)


def test_a_tweet_that_a_library_stored_as_a_formula_becomes_text(predict, tmp_path):
    book = openpyxl.Workbook()
    for text in ("tweet", "=) hola!"):
        book.active.append([text])
    book.save(tmp_path / "in.xlsx")
    assert values(predict("in.xlsx", "out.xlsx"))[1] == ["=) hola!", "P", 0.25, 0.75]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_a_csv_keeps_its_dialect(predict, encoding):
    before = 'Año 2020\r\n\r\nid;texto;nota\r\n7,6E+17;"sí;\nya!";-1,5\r\n;;\r\n2; -no ;@eva\r\n'
    after = (
        'Año 2020\r\n\r\nid;texto;nota;label;p_=N;p_P\r\n7,6E+17;"sí;\nya!";-1,5;P;0,250000;0,750000\r\n;;\r\n'
        "2;' -no ;@eva;'=N;0,750000;0,250000\r\n"
    )
    assert predict("in.csv", "out.csv", before.encode(encoding)).read_bytes() == after.encode(encoding)


def test_a_semicolon_alone_decides_for_decimal_commas_and_an_added_apostrophe_is_reported(predict, capsys):
    output = predict("in.csv", "out.csv", "texto;municipio\n@ana qué bien!;Cádiz\n")
    assert output.read_text().splitlines()[1] == "'@ana qué bien!;Cádiz;P;0,250000;0,750000"
    assert "1 cells got a leading '" in capsys.readouterr().err


def test_a_bare_list_of_texts_becomes_a_real_csv(predict):
    output = predict("in.csv", "out.csv", "text\nsí, ya; voy!\n")
    assert output.read_text() == 'text,label,p_=N,p_P\n"sí, ya; voy!",P,0.250000,0.750000\n'


def test_labelling_twice_overwrites_no_column(predict):
    predict("in.csv", "once.csv", "text,label\nhola,NEU\n")
    header = predict("once.csv", "twice.csv").read_text().splitlines()[0]
    assert header == "text,label,predicted_label,p_=N,p_P,predicted_label_2,p_=N_2,p_P_2"


def labels_in(path, **named):
    return [record.label for record in read_records(path, FileLayout(named))]


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx", "out.jsonl"])
def test_predictions_are_the_truth_only_when_named_so(predict, capsys, output):
    path = predict("in.csv", output, "id,text\n1,sí!\n2,ya!\n")
    assert labels_in(path) == [None, None]
    assert capsys.readouterr().err.count("label holds a model's predictions") == 1
    assert labels_in(path, label=["label"]) == ["P", "P"]
    with pytest.raises(UserError, match="needs an id and a label"):
        GoldReader([path], FileLayout({"label": ["mine"]}))


@pytest.mark.parametrize(
    ("header", "column", "said"),
    [
        ("label,p_N,p_P,sentimiento", "sentimiento", "read from sentimiento"),
        ("label,Etiqueta,p_N,p_P", "Etiqueta", "read from Etiqueta"),
        ("label,p_N,p_P,label_2", None, "not read as the truth"),
        ("label,p_N,p_P,predicted_label,p_0,p_1", None, "not read as the truth"),
        ("label,p_N,p_P,predicted_label_2,p_N_2,p_P_2", None, "not read as the truth"),
        ("label,predicted_label,p_N,p_P", "label", ""),
        ("label,p_value", "label", ""),
        ("sentimiento,label", "label", "could be in any of label, sentimiento"),
    ],
)
def test_a_second_round_of_labels_is_never_confused_in_silence(tmp_path, capsys, header, column, said):
    (tmp_path / "a.csv").write_text(f"text,{header}\nhola,{header}\n")
    assert labels_in(tmp_path / "a.csv") == [column]
    warned = capsys.readouterr().err
    assert said in warned if said else not warned


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl"])
def test_a_new_workbook_holds_ids_and_tweets_as_text(predict, name):
    rows = [[str(LONG_ID), text] for text in FORMULAS]
    table = ["id,text", *map(",".join, rows)]
    objects = [json.dumps({"id": LONG_ID, "text": text}) for text in FORMULAS]
    output = predict(name, "out.xlsx", "\n".join(table if name == "in.csv" else objects))
    assert values(output) == [["id", "text", "label", "p_=N", "p_P"], *([*row, "=N", 0.75, 0.25] for row in rows)]


@pytest.mark.parametrize(
    ("content", "output", "cause"),
    [
        ("id,text\n2,dos,tres\n3,tres,cuatro\n", "out.jsonl", "in.csv, line 2: found 3 columns"),
        ("id,text\n2,dos,tres\n3,tres,cuatro\n", "out.csv", "in.csv, line 2: found 3 columns"),
        ("id,label\n1,P\n", "out.jsonl", "there is no text"),
        ("id,label\n1,P\n", "out.csv", "no column of text"),
        ("text\n" + "a" * 40_000, "out.xlsx", "does not fit in a workbook"),
        ("text\nuno\n", "out.xls", "Name it .xlsx"),
    ],
    ids=range(6),
)
def test_a_failure_leaves_no_output(predict, tmp_path, content, output, cause):
    with pytest.raises(UserError, match=cause):
        predict("in.csv", output, content)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_broken_line_is_reported_and_passed_over(predict, capsys):
    records = read_records(predict("in.jsonl", "out.jsonl", '{"text": "uno"}\n{"text": "do\n{"text": "tres"}\n'))
    assert [(record.id, record.text) for record in records] == [("1", "uno"), ("3", "tres")]
    messages = capsys.readouterr().err
    assert "in.jsonl, line 2: " in messages and "have no answer: 1." in messages


def test_a_copy_keeps_its_broken_rows_without_an_answer(predict, capsys):
    content = 'n,text\n1,dos,y más\n2,ñandú allá\n3,"abre" mal\n'.encode() + b"4,\x81\xff\n"
    rows = [
        ["n", "text", "", "label"],
        ["1", "dos", "y más"],
        ["2", "ñandú allá", "", "=N"],
        ["3", '"abre" mal'],
        ["4", "??"],
    ]
    with predict("in.csv", "out.csv", content).open() as file:
        assert [[cell.lstrip("'") for cell in row[:4]] for row in csv.reader(file)] == rows
    messages = capsys.readouterr().err
    assert "in.csv, line 2: " in messages and "have no answer: 3." in messages
    assert [[cell or "" for cell in row[:4]] for row in values(predict("in.csv", "out.xlsx"))] == [
        [*row, "", ""][:4] for row in rows
    ]


def test_the_ids_given_to_several_files_are_unique(predict, tmp_path, capsys):
    files = {"a.csv": "text\nuno\ndos\n", "b.csv": "id,text\n1,tres\n", "mx/a.csv": "text\ncuatro\n"}
    (tmp_path / "mx").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    predict_command("model", [tmp_path / name for name in files], format="tsv")
    assert capsys.readouterr().out.split()[::2] == ["a.csv:1", "a.csv:2", "1", "a.csv:3"]


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_a_model_that_reads_contexts_refuses_texts_without(predict, tmp_path, monkeypatch, output):
    monkeypatch.setattr(Classifier, "reads_context", True)
    for content in ("text\nuno\n", "text,topic\nuno,\n"):
        with pytest.raises(UserError, match=r"in\.csv has no contexts.*--column context="):
            predict("in.csv", output, content)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"uno\n")))
    with pytest.raises(UserError, match="Standard input has no contexts"):
        predict_command("model", None, tmp_path / output)
    assert not (tmp_path / output).exists()
    assert len(list(read_records(predict("in.csv", output, "text,topic\n" + "uno,\n" * 40 + "dos,sí\n")))) == 41


@pytest.mark.parametrize("output", ["out.jsonl", "out.tsv", "out.csv", "out.xlsx"])
def test_an_output_is_replaced_only_while_it_is_unchanged(predict, monkeypatch, output):
    predict("in.csv", output, "text\nuno\n")
    path = predict("in.csv", output, "text\ndos\n")
    path.write_bytes(edited := path.read_bytes() + b"mine")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="--force"):
        patch.delattr(Classifier, "answers")  # the refusal comes before any work
        predict("in.csv", output)
    assert path.read_bytes() == edited != predict("in.csv", output, force=True).read_bytes()
    with pytest.raises(UserError, match="also an input"):
        predict(output, output, force=True)


@pytest.mark.parametrize("content", ["notes\n", "notes", '{"id": "1", "text": "mine"}'])
def test_the_neighbours_of_an_output_are_left_alone(predict, tmp_path, content):
    theirs = [tmp_path / name for name in ("out.jsonl.partial", ".out.jsonl.20240131", "notes")]
    for path in theirs:
        path.write_text(content)
    (tmp_path / "out.jsonl.partial-2").symlink_to("notes")
    (tmp_path / "out.jsonl.partial-3").symlink_to("nowhere")
    before = set(tmp_path.iterdir())
    (tmp_path / ".out.jsonl.0123abcd.tuitbert-draft").write_text("of a killed run")
    output = predict("in.csv", "out.jsonl", "text\nuno\n")
    assert [path.read_text() for path in theirs] == [content] * 3
    assert set(tmp_path.iterdir()) == before | {output, tmp_path / "in.csv"}


def test_a_line_of_standard_input_has_a_limit(predict, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_SIZE", 100)
    for stream in (SimpleNamespace(read1=lambda size: b"sin fin " * 9), io.BytesIO(b"a" * 101 + b"\n")):
        monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=stream, fileno=io.BytesIO().fileno))
        with pytest.raises(UserError, match="line 1: a record is longer"):
            predict_command("model")


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_a_closed_stream_gets_a_message(predict, monkeypatch, stream):
    monkeypatch.setattr(f"sys.{stream}", None)
    with pytest.raises(UserError, match="is closed"):
        predict_command("model")


def test_a_small_value_keeps_its_digits_in_a_sheet(predict, monkeypatch):
    monkeypatch.setattr(Classifier, "task", Regression(["value"]))
    monkeypatch.setattr(Classifier, "answers", lambda _, texts, __: [{"value": float(text) / 3} for text in texts])
    lines = predict("in.csv", "out.csv", "text\n1e-7\n1000\n").read_text().split()
    assert lines[1:] == ["1e-7,0.0000000333333", "1000,333.333333"]


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_an_interrupted_run_goes_on_unless_the_model_or_a_text_changed(predict, tmp_path, monkeypatch, output):
    table = "text\n" + "".join(f"tuit {number}{'!' * (number % 3)}\n" for number in range(9))
    whole, asked, answers = predict("in.csv", f"whole-{output}", table).read_bytes(), [], Classifier.answers

    def interrupted(self, texts, contexts):
        if stops and "tuit 7!" in texts:
            raise KeyboardInterrupt
        asked.extend(texts)
        return answers(self, texts, contexts)

    monkeypatch.setattr(Classifier, "answers", interrupted)
    for changes, again in [({}, 0), ({"model": "another"}, 9), ({"content": table.replace("tuit 4", "otro")}, 5)]:
        stops = True
        with pytest.raises(Stopped, match="same command"):
            predict("in.csv", output, table)
        assert not (tmp_path / output).exists()
        with (tmp_path / f"{output}.partial").open("a") as journal:
            journal.write('{"id": "cut')
        stops, done = False, len(asked)
        asked.clear()
        result = predict("in.csv", output, **changes)
        assert len(asked) == max(again, 9 - done) and done >= 6
        assert "content" in changes or result.read_bytes() == whole
        assert [path.name for path in tmp_path.glob(f"*{output}*") if path != result] == [f"whole-{output}"]
        result.unlink()
        asked.clear()


def test_other_columns_are_carried_along(predict):
    objects = [{"text": "uno!", "label": "oro", "user": {"name": "=eva"}}, {"text": "dos", "likes": float("nan")}]
    content, keep = "\n".join(map(json.dumps, objects)), ["label", "user.name", "likes"]
    first, second = json_lines(predict("in.jsonl", "out.jsonl", content, keep=keep).read_text())
    assert (first["label"], first["input_label"], first["user.name"], second["likes"]) == ("P", "oro", "=eva", None)
    assert predict("in.jsonl", "out.csv", keep=keep).read_text("utf-8-sig").splitlines()[:2] == [
        "id,text,input_label,user.name,likes,label,p_=N,p_P",
        "1,uno!,oro,'=eva,,P,0.250000,0.750000",
    ]
    assert predict("in.csv", "out.tsv", "mes,text\nmayo,hola\n", keep=["mes"]).read_text() == "1\t=N\tmayo\n"
    assert predict("up.csv", "out.tsv", "MES ,text\nmayo,hola\n", keep=["mes"]).read_text() == "1\t=N\tmayo\n"
    assert predict("none.csv", "out.tsv", "mes,text\n", keep=["mes"]).read_text() == ""
    with pytest.raises(UserError, match=r"no column 'mez'\. Did you mean 'mes'"):
        predict("in.csv", "out.tsv", keep=["mez"])


@pytest.fixture
def slow_model(monkeypatch):
    """Make each text take one second of a clock that stands still otherwise."""
    clock, answers = SimpleNamespace(now=0.0), Classifier.answers

    def slowly(self, texts, contexts):
        clock.now += len(texts)
        return answers(self, texts, contexts)

    monkeypatch.setattr(Classifier, "answers", slowly)
    monkeypatch.setattr("rich.console.monotonic", lambda: clock.now)
    monkeypatch.delenv("FORCE_COLOR", raising=False)


def test_progress_counts_the_texts_and_tells_the_time_left(predict, capsys, slow_model):
    predict("in.txt", "out.jsonl", "hola\n" * 50)
    assert capsys.readouterr().err.splitlines()[:2] == [
        "2 of at least 40 texts, 1 a second, at least 38s left",
        "4 of 50 texts, 1 a second, 46s left",
    ]


def test_a_terminal_gets_a_bar_unless_the_answers_are_printed(predict, capsys, monkeypatch, slow_model):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    predict("in.txt", "out.jsonl", "hola\n" * 10)
    assert "━" in capsys.readouterr().err
    predict("in.txt", None)
    assert capsys.readouterr().err.startswith("2 of 10 texts")
