"""A command never overwrites the user's files, and its output has the format that its suffix names."""

import errno
import json
import os
import signal
import stat

import pytest
from typer.testing import CliRunner

import warm
from support import DEMO, Project, in_this_process, run_recipe, wait_until
from tuitbert.core.errors import UserError
from tuitbert.core.outputs import Output
from tuitbert.pipeline.api.recipes import init
from tuitbert.pipeline.cli import app

TABLE = "text,label\nUno va. Dos van.,P\n"


@pytest.fixture
def command(monkeypatch):
    """Return a function that runs a command in this process, in a project's folder, and returns its output."""
    monkeypatch.setattr("tuitbert.pipeline.run.runner.launch", in_this_process)
    monkeypatch.delenv("TUITBERT_STORE", raising=False)

    def command(project, *arguments):
        monkeypatch.chdir(project.folder)
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return command


@pytest.fixture
def user(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text(TABLE)
    (tmp_path / "link.txt").hardlink_to(tmp_path / "in/a.csv")
    return Project(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict lead in -o in/a.csv", "also an input"),
        ("summarize lead in -o link.txt", "also an input"),
        ("summarize lead in -o out.xlsx", "Name it .jsonl"),
        ("predict lead in -o out.parquet", "cannot be written in that format"),
        ("predict lead in -o out.csv.gz", "cannot be written in that format"),
        ("predict lead in -o out.xlsx --format jsonl", "cannot be written in that format"),
    ],
)
def test_a_destination_that_would_lose_or_mislead_is_refused(user, command, arguments, cause):
    with pytest.raises(UserError, match=cause):
        command(user, *arguments.split())
    assert (user.folder / "in/a.csv").read_text() == TABLE
    assert not list(user.folder.glob("*out*"))


def test_nor_are_a_redirected_input_or_an_artifact_written(user, built):
    with (user.folder / "link.txt").open() as read, (user.folder / "link.txt").open("a") as appended:
        assert user.start("summarize", "lead", "-o", "link.txt", stdin=read).wait() == 2
        assert user.start("summarize", "lead", "in", stdout=appended).wait() == 2
    assert (user.folder / "link.txt").read_text() == TABLE
    assert "must not change" in built("report", "-o", built.path("vocab") / "tokenizer.json", status=2).stderr


def test_appending_appends_and_a_private_file_stays_private(user):
    (file := user.folder / "all.jsonl").write_text("first\n")
    file.chmod(0o600)
    with file.open("a") as appended:
        assert user.start("summarize", "lead", "in", "-o", "/dev/stdout", stdout=appended).wait() == 0
    first, second = file.read_text().splitlines()
    assert (first, json.loads(second)["summary"]) == ("first", "Uno va. Dos van.")
    user("summarize", "lead", "in", "-o", file, "--force")
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == (f"{second}\n", 0o600)


@pytest.fixture(params=["attributes", "ledger"])
def write(request, tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "as on many cluster file systems")

    def write(path, text, force=False, meanwhile=lambda: None):
        (output := Output(path, force)).require_overwritable()
        with output.open() as file:
            file.write(text)
            meanwhile()

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    if request.param == "ledger":
        monkeypatch.setattr(os, "setxattr", unsupported)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return write


def test_only_our_own_unchanged_output_is_replaced(write, tmp_path):
    (path := tmp_path / "work/out").touch()
    write(path, "one")
    (link := tmp_path / "link").symlink_to(path)
    write(link, "two")
    path = path.parent.rename(tmp_path / "moved") / "out"
    write(path, "three")
    assert [each.read_text() for each in path.parent.iterdir()] == ["three"]
    (tmp_path / "kept").write_text("three")
    path.write_text("eerht")
    for theirs in (tmp_path / "kept", path):
        with pytest.raises(UserError, match="--force"):
            write(theirs, "four")
    assert path.read_text() == "eerht"
    write(path, "five", force=True)
    write(path, "six")


def test_an_edit_during_the_work_is_kept(write, tmp_path):
    path = tmp_path / "work/out"
    with pytest.raises(UserError, match="--force"):
        write(path, "ours", meanwhile=lambda: path.write_text("mine"))
    assert [each.read_text() for each in path.parent.iterdir()] == ["mine"]


def test_init_may_be_repeated_and_spares_what_was_edited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init("demo")
    init("demo")
    with pytest.raises(UserError, match="--force"):
        Output(rows := tmp_path / "demo-data/sentiment-train.tsv").require_overwritable()
    rows.write_text("mine")
    with pytest.raises(UserError, match=r"sentiment-train\.tsv exists already"):
        init("demo")
    assert rows.read_text() == "mine"
    init("demo", force=True)
    assert rows.read_bytes() == (DEMO / rows.name).read_bytes()


def test_every_command_keeps_the_rule(project, command):
    rows = DEMO / "sentiment-dev.tsv"
    commands = {
        "report.html": ("report",),
        "a.jsonl": ("summarize", "lead", rows, "-o", "a.jsonl"),
        "round.csv": ("suggest", "classifier", DEMO / "sentiment-test.tsv", "-n", 2, "-o", "round.csv"),
        "chart.svg": ("shares", "classifier", rows, "-o", "chart.svg"),
        "mine.yaml": ("train", rows, "--name", "mine", "--encoder", "encoder"),
    }
    theirs = "id,text,label,mi nota\n1.23457E+18,hola,,a\n"
    for name, arguments in commands.items():
        (project.folder / name).write_text(theirs)
        with pytest.raises(UserError, match="--force"):
            command(project, *arguments)
        assert (project.folder / name).read_text() == theirs
        command(project, *arguments, "--force")
        assert (project.folder / name).read_text() != theirs
    command(project, *commands["round.csv"])


def test_a_terminated_command_leaves_no_draft(user):
    (user.folder / "many.txt").write_text("Uno va.\n" * 500_000)
    command = user.start("summarize", "lead", "many.txt", "-o", "out.jsonl")
    wait_until(lambda: list(user.folder.glob(".out*")))
    command.terminate()
    assert command.wait() == 128 + signal.SIGTERM
    assert not list(user.folder.glob("*out*"))


def test_a_label_cannot_drive_the_terminal_and_a_workbook_without_room_gets_a_message(user, command, monkeypatch):
    rows = [{"text": "muy bien", "label": "\x1b[31m\x9b\u202e"}, {"text": "muy mal", "label": "azul"}]
    for name, end in (("odd", "!"), ("train", " ya"), ("dev", " hoy")):
        lines = (json.dumps(row | {"text": row["text"] + end}) for row in rows)
        (user.folder / f"{name}.jsonl").write_text("\n".join(lines))
    data = {"kind": "dataset", "train": "train.jsonl", "dev": "dev.jsonl"}
    run_recipe(user.write(data=data, model={"kind": "classify", "data": "data", "method": "tfidf"}))
    for line in ("score model odd.jsonl", "score model odd.jsonl --json", "predict model in", "peek odd.jsonl"):
        assert r"\u001b[31m\u009b\u202e" in command(user, *line.split())
    assert "\u202e" not in command(user, "show", "model")

    limit = "import resource as r, sys; sys.dont_write_bytecode = True; r.setrlimit(r.RLIMIT_FSIZE, (2000, 2000))"
    monkeypatch.setenv(warm.PRELUDE, limit)
    failed = user("predict", "model", "in", "-o", "out.xlsx", status=1)
    assert "Free some space" in failed.stderr
