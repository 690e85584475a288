"""`export` to a folder: what the folder knows of its model, and what it may replace."""

import ast
import re
import shutil
import sys
import tomllib
from importlib.metadata import version

import openpyxl
import pytest

import tuitbert
from support import DEMO, label_script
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


def test_the_script_pins_all_that_it_imports_and_the_card_its_tokenizers(exported):
    script = (exported.path / "label.py").read_text()
    block = re.sub("(?m)^# ", "", re.match(r"# /// script\n(.*?)# ///\n", script, re.DOTALL)[1])
    imports = [node for node in ast.walk(ast.parse(script)) if isinstance(node, ast.Import | ast.ImportFrom)]
    packages = {getattr(node, "module", node.names[0].name).split(".")[0] for node in imports} - sys.stdlib_module_names
    assert set(tomllib.loads(block)["dependencies"]) == {f"{name}=={version(name)}" for name in packages}
    assert f"pip install onnxruntime tokenizers=={version('tokenizers')}" in (exported.path / "README.md").read_text()


def test_the_script_labels_a_copy_of_a_sheet_in_which_text_stays_text(exported, tmp_path):
    texts = ["=) qué día", "fatal; muy mal"]
    first, second = (answer.label for answer in tuitbert.load(exported).predict(texts))
    book = openpyxl.Workbook()
    for row in (["Marzo"], ["Tuit", "etiqueta"], [texts[0], "P"], [None, "N"], [texts[1]]):
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    label_script(exported.path, tmp_path / "in.xlsx", "-o", tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx", data_only=True).active.values)
    assert rows[1] == ("Tuit", "etiqueta", "predicted_label", "p_N", "p_NEU", "p_P")
    assert [row[:3] for row in rows[2:]] == [(texts[0], "P", first), (None, "N", None), (texts[1], None, second)]

    (tmp_path / "in.csv").write_bytes(f'n;opinión\n-1;{texts[0]}\n2;"{texts[1]}"\n'.encode("cp1252"))
    label_script(exported.path, tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--text", "opinion")
    assert (tmp_path / "out.csv").read_text("cp1252").splitlines()[1].startswith(f"-1;'=) qué día;{first};0,")


@pytest.mark.parametrize(
    ("table", "output", "cause"),
    [
        ("n,texto\n1,hola\n", "in.csv", "exists already"),
        ("n,opinión\n1,hola\n", "out.csv", "--text HEADING"),
        ("n,texto\n1,hola, qué tal\n", "out.csv", "row 2 does not fit"),
        ('n,texto\n1,"hola\n2,sí\n3,no\n4,adiós"\n', "out.csv", "row 2 does not fit"),
    ],
)
def test_the_script_refuses_what_it_would_misread_or_destroy(exported, tmp_path, capsys, table, output, cause):
    (sheet := tmp_path / "in.csv").write_text(table)
    with pytest.raises(SystemExit, match="2"):
        label_script(exported.path, sheet, "-o", tmp_path / output, "--force")
    assert cause in capsys.readouterr().err and [each.read_text() for each in tmp_path.iterdir()] == [table]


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
        ("classifier", tmp_path / "out", {"corpus": "tweets", "max_vocab": 99}, "give one"),
        ("classifier", tmp_path / "out", {"precision": "int4"}, "precision should be 'fp32' or 'int8'"),
    ]
    for model, folder, options, cause in cases:
        with pytest.raises(UserError, match=cause):
            tuitbert.export(model, folder, force=True, store=built.store.root, **options)
    assert list(tmp_path.iterdir()) == [copy]
