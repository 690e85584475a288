"""The command line is a thin shell: each public function gives what its command prints."""

import ast
import csv
import importlib.util
import inspect
import io
import json
from dataclasses import asdict

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import tuitbert
from support import DEMO, ROOT, in_this_process, json_lines
from tuitbert.pipeline.api.arguments import ReaderOptions
from tuitbert.pipeline.cli import EXAMPLES, app
from tuitbert.pipeline.run.recipe import BUNDLED

DEV, UNLABELLED, NEWS = (DEMO / name for name in ("sentiment-dev.tsv", "sentiment-test.tsv", "news.jsonl"))
PUBLIC_COMMANDS = "run submit train predict summarize digest score compare sample shares suggest export publish".split()  # noqa: SIM905


@pytest.fixture
def command(project, monkeypatch):
    """Return a function that runs a command in this process, in a copy of `built`, and returns its output."""
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("TUITBERT_STORE", raising=False)
    monkeypatch.setattr("tuitbert.pipeline.run.runner.launch", in_this_process)

    def command(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return command


@pytest.fixture(autouse=True)
def functions_print_nothing(capsys):
    yield
    assert capsys.readouterr().out == ""


def cells(table):
    return [[cell.strip() for cell in line.split("  ") if cell] for line in table.splitlines()]


def test_the_command_line_imports_only_the_api_and_core():
    allowed = ("tuitbert.pipeline.api", "tuitbert.pipeline.cli", "tuitbert.core", "tuitbert.__version__")
    imported = set()
    for path in (ROOT / "pipeline/cli").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), "tuitbert.pipeline.cli")
                imported.update(f"{module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
    ours = {name for name in imported if name.startswith("tuitbert")}
    assert "tuitbert.pipeline.api.predicting" in ours
    assert {name for name in ours if not name.startswith(allowed)} == set()


@pytest.mark.parametrize("name", PUBLIC_COMMANDS)
def test_every_flag_is_a_keyword_of_the_function(name):
    parameters = inspect.signature(getattr(tuitbert, name)).parameters
    keywords = {*parameters, *(ReaderOptions.__annotations__ if "reader" in parameters else ())}
    plurals = {"set": "overrides", "column": "columns", "phrase": "phrases"}
    options = [each for each in get_command(app).commands[name].params if each.param_type_name == "option"]
    flags = {max(each.opts, key=len).lstrip("-").replace("-", "_") for each in options}
    # These two only choose how a result is printed.
    flags -= {"json", "format"} if name == "compare" else {"json"}
    assert {plurals.get(flag, flag) for flag in flags} - keywords == set()


def test_the_help_opens_with_examples_that_parse():
    for name, examples in EXAMPLES.items():
        command = get_command(app).commands[name]
        for example in examples:
            assert not command.make_parser(command.context_class(command)).parse_args(example.split())[1]
    page = CliRunner().invoke(app, ["--help"]).stdout
    assert page.index("tuitbert train sample.xlsx") < page.index("Label texts") < page.index("SLURM")


def test_run(command):
    plan = tuitbert.run("recipe.yaml", "encoder", overrides={"tokens.heldout": 9}, dry_run=True)
    assert [stage.action for stage in plan.values()] == ["skip", "skip", "skip", "run", "pending"]
    assert "parameters" in plan["encoder"].forecast
    printed = command("run", "recipe.yaml", "encoder", "--set", "tokens.heldout=9", "--dry-run")
    assert cells(printed) == [[name, stage.action, stage.reason] for name, stage in plan.items()]
    results = tuitbert.run("recipe.yaml")
    assert "macro-F1" in results["classifier"].headline
    assert cells(command("run", "recipe.yaml")) == [[each.ref, each.headline] for each in results.values()]


def test_submit(command):
    site, changes = BUNDLED / "site.yaml", {"encoder.steps": 30}
    submission = tuitbert.submit("recipe.yaml", "encoder", site=site, overrides=changes, dry_run=True)
    assert submission.jobs["tokens"] == tuitbert.SubmittedJob("up to date (tokens@v1)")
    assert "#SBATCH" in submission.jobs["encoder"].script.read_text()
    assert list(submission.costs) == ["encoder"] and submission.costs["encoder"].disk > 0
    printed = command("submit", "recipe.yaml", "encoder", "--site", site, "--set", "encoder.steps=30", "--dry-run")
    assert printed == f"{submission}\n"


def test_predict(command, project):
    (sheet := project.folder / "in.csv").write_text("mes,opinión\nmayo,qué buen día 😍\njunio,fatal,mal\njulio,odio\n")
    options = {"columns": {"text": "opinión"}, "keep": "mes"}
    predictions = tuitbert.predict("classifier", sheet, **options)
    printed = command("predict", "classifier", sheet, "--column", "text=opinión", "--keep", "mes")
    assert [(each.id, each.kept) for each in predictions] == [("1", {"mes": "mayo"}), ("3", {"mes": "julio"})]
    assert json_lines(printed) == [
        {"id": each.id, "text": each.text, "label": each.label, "scores": each.scores, **each.kept}
        for each in predictions
    ]
    written = tuitbert.predict("classifier", "in.csv", output="out.jsonl", **options)
    assert (written.path.read_text(), written.rows, written.skipped) == (printed, 2, 1)
    tuitbert.predict("classifier", [DEV], output=(stream := io.StringIO()), format="csv")
    assert stream.getvalue().splitlines() == command("predict", "classifier", DEV, "--format", "csv").splitlines()


def test_summarize(command):
    summaries = tuitbert.summarize("lead", NEWS, k=2)
    assert {len(each.sentences) for each in summaries} == {2}
    assert json_lines(command("summarize", "lead", NEWS, "-k", 2)) == list(map(asdict, summaries))
    assert tuitbert.summarize("lead", NEWS, output="out.jsonl").rows == len(summaries)


@pytest.mark.parametrize(
    ("model", "file", "flags", "metric"),
    [
        ("classifier", DEV, [], "macro_f1"),
        ("classifier", UNLABELLED, ["--estimate"], "estimated_accuracy"),
        ("lead", NEWS, [], "rouge1"),
    ],
)
def test_score(command, model, file, flags, metric):
    scores = tuitbert.score(model, file, estimate=bool(flags))
    assert json.loads(command("score", model, file, *flags, "--json")) == dict(scores)
    assert [metric, f"{scores[metric]:.2f}"] in [row[:2] for row in cells(str(scores))]
    if not flags and model == "classifier":
        assert command("score", model, file) == f"{scores}\n"


def test_compare(command):
    table = tuitbert.compare("classifier", metric="accuracy")
    assert (table.metric, table.split) == ("accuracy", "dev")
    assert [row.model for row in table.rows] == ["classifier@v1", "TF-IDF baseline", "Majority baseline"]
    assert command("compare", "classifier", "--metric", "accuracy") == f"{table}\n"
    assert command("compare", "classifier", "--metric", "accuracy", "--format", "latex") == f"{table.to_latex()}\n"
    assert command("compare", "classifier", "--metric", "accuracy", "--format", "csv") == table.to_csv()
    assert float(next(csv.DictReader(io.StringIO(table.to_csv())))["mean"]) == round(table.rows[0].mean, 4)


def test_train_shares_and_suggest(command):
    model = tuitbert.train(DEV, name="mine", encoder="encoder")
    assert command("train", DEV, "--name", "mine", "--encoder", "encoder").startswith(model.verdict)
    shares = tuitbert.shares(model, UNLABELLED)
    assert json_lines(command("shares", "mine", UNLABELLED, "--json")) == list(map(asdict, shares))
    suggestions = tuitbert.suggest(model, UNLABELLED, n=3)
    assert json_lines(command("suggest", "mine", UNLABELLED, "-n", 3)) == suggestions.rows()


def test_export(command, project):
    exported = tuitbert.export("classifier", "a", precision="int8", corpus="tweets", max_loss=100, min_agreement=0)
    flags = ("--precision", "int8", "--corpus", "tweets", "--max-loss", 100, "--min-agreement", 0)
    assert cells(command("export", "classifier", "-o", "b", *flags)) == [["b", exported.headline]]
    assert "in int8" in exported.headline and exported.metrics["check"]["max_loss"] == 100
    assert exported.metrics["vocab_size"] < exported.metrics["source_vocab_size"]
    assert (exported.path / "onnx/model.onnx").read_bytes() == (project.folder / "b/onnx/model.onnx").read_bytes()


def test_publish(command, hub, monkeypatch):
    # The check takes a new interpreter, and the tests of publishing hold it.
    monkeypatch.setattr("tuitbert.publishing.check.check_usage", lambda *_: 0.0)
    done = tuitbert.publish(tuitbert.load("classifier"), "lab/a", license="mit", tag="paper")
    assert "license: mit" in done.card and done.tags[:2] == ["paper", "v1"]
    printed = command("publish", "classifier", "lab/a", "--license", "mit", "--tag", "paper")
    assert cells(printed) == [["lab/a", done.commit, *done.tags]]
