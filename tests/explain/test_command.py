"""The `explain` command, run in this process to save importing torch again."""

import json
import re

import pytest
from typer.testing import CliRunner

from support import DEMO, json_lines, trained
from tuitbert.core.errors import UserError
from tuitbert.inference.loading import load_classifier
from tuitbert.inference.summarizers.loading import load_summarizer
from tuitbert.pipeline.cli import app

TWEET = "Qué [bold]horrible[/bold] :smile: \x1b]0;título\x07 \x9b2J \u202edía\r😡"
COLOUR = re.compile(r"\x1b\[[\d;]*m")
TERMINAL = {"FORCE_COLOR": "1", "NO_COLOR": None, "TERM": "xterm-256color", "COLORTERM": "truecolor"}


@pytest.fixture
def explain(built):
    def invoke(*arguments, **options):
        command = ["explain", *map(str, arguments), "--store", str(built.store.root)]
        return CliRunner().invoke(app, command, catch_exceptions=False, **options).stdout

    return invoke


def test_json_has_the_prediction_and_each_word_s_share(built, explain):
    output = explain("classifier", TWEET, "--json")
    explained = json.loads(output)
    assert explained["text"] == TWEET
    assert [explained["scores"]] == [pytest.approx(*load_classifier(built.path("classifier")).scores([TWEET]), 1e-5)]
    for method in ("attention", "gradient"):
        assert sum(word[method] for word in explained["words"]) == pytest.approx(1, abs=1e-4)
    assert len(explained["pairs"]) == 5
    assert output.strip().isprintable()


def test_the_terminal_gets_our_colours_and_none_of_the_text_s_escapes(explain):
    output = explain("classifier", TWEET, env=TERMINAL)
    plain = COLOUR.sub("", output)
    assert plain.replace("\n", "").isprintable()
    assert plain.count(r"Qué [bold]horrible[/bold] :smile: \u001b]0;título\u0007 \u009b2J \u202edía\u000d😡") == 2
    strongest = max(json.loads(explain("classifier", TWEET, "--json"))["words"], key=lambda word: word["gradient"])
    assert f"48;2;255;150;30m{strongest['word']}\x1b" in output
    assert explain("classifier", TWEET, env={"FORCE_COLOR": None}) == plain


def test_a_summarizer_scores_each_sentence(built, explain, tmp_path):
    data = trained(tmp_path / "data", built, "dataset", train=[str(DEMO / "news.jsonl")], dev=[], test=[])
    model = trained(
        tmp_path / "model", built, "summarize", data=str(data), encoder=str(built.path("encoder")), epochs=1
    )
    document = json_lines((DEMO / "news.jsonl").read_text("utf-8"))[0]["text"]
    sentences = json.loads(explain(model, "-", "--json", input=document))["sentences"]
    chosen = [each["sentence"] for each in sentences if each["chosen"]]
    assert [chosen] == load_summarizer(model).summarize([document])
    assert max(sentences, key=lambda each: each["score"])["chosen"]
    lines = explain(model, document).splitlines()
    assert [line.split(maxsplit=2)[2] for line in lines if line.startswith("*")] == chosen
    assert len(lines) == len(sentences) > len(chosen)


@pytest.mark.parametrize(
    ("model", "text", "cause"),
    [
        ("classifier", " \n", "is empty"),
        ("classifier", "\u200b", "reads no word"),
        ("classifier", "d\udceda", "not valid UTF-8"),
        ("encoder", "hola", "not a classifier"),
        ("lead", "hola", "scores none"),
    ],
)
def test_mistakes(explain, model, text, cause):
    with pytest.raises(UserError, match=cause):
        explain(model, text)
