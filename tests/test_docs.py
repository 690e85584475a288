"""The manual's snippets run as pasted, its commands and links exist, and its reference is current."""

import csv
import inspect
import json
import re
import runpy
import shlex
import shutil

import pytest
import yaml
from openpyxl import Workbook
from typer.main import get_command

import tuitbert
from hub import Repository
from support import DEMO, ROOT, in_this_process, write_manual_modules
from tuitbert.pipeline.cli import app
from tuitbert.pipeline.run import runner

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ROOT_COMMAND = get_command(app)
COMMANDS = {name: ROOT_COMMAND.get_command(None, name) for name in ROOT_COMMAND.list_commands(None)}
# The hub models that the snippets name, and the demo's models that stand in for them.
HUB_MODELS = {
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "demo-encoder",
    "my-lab/sentiment": "demo-sentiment",
}


def snippets(page, *languages):
    return [(language, code) for language, code in FENCE.findall(page.read_text()) if language in languages]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def write_example_files(folder):
    """Write the files that the snippets name, from the demo's sentiment tweets."""
    with (DEMO / "sentiment-train.tsv").open() as file:
        rows = [(row["text"], row["label"]) for row in csv.DictReader(file, delimiter="\t")][:90]
    tables = {
        "opinions.csv": [("opinion", "nota final"), *rows],
        "hateval.tsv": [
            ("text", "HS", "TR", "AG"),
            *((text, *(int(label == each) for each in ("N", "NEU", "P"))) for text, label in rows),
        ],
        "haha.csv": [
            ("text", "humor_rating"),
            *((text, len(text) / 20 if label != "N" else "") for text, label in rows),
        ],
        "votes.csv": [("text", "ana", "luis", "eva"), *((text, label, label, "NEU") for text, label in rows)],
    }
    for name, table in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file, delimiter="\t" if name.endswith(".tsv") else ",").writerows(table)
    (folder / "march.jsonl").write_text("\n".join(json.dumps({"text": f"En marzo, {text}"}) for text, _ in rows))
    tagged = ("".join(f"{word}\t{'B-NAME' if word.istitle() else 'O'}\n" for word in text.split()) for text, _ in rows)
    (folder / "entities.conll").write_text("\n".join(tagged))
    workbook = Workbook()
    workbook.active.append(["text", "label", "date"])
    for number, (text, label) in enumerate(rows):
        workbook.active.append([text, label if number % 3 == 0 else None, f"2024-0{1 + number % 2}-15"])
    workbook.save(folder / "tweets.xlsx")


@pytest.fixture
def after_the_demo(demo, hub, tmp_path, monkeypatch):
    """The working folder of a reader who has run the demo. Stages run in this process."""
    folder = shutil.copytree(demo.folder, tmp_path / "reader")
    shutil.copytree(DEMO, folder / "demo-data", dirs_exist_ok=True)
    shutil.copy(DEMO.parent / "site.yaml", folder)
    write_example_files(folder)
    write_manual_modules(folder)
    for name, stage in HUB_MODELS.items():
        files = [*demo.path(stage).glob("*.json"), demo.path(stage) / "model.safetensors"]
        hub.repositories[name] = Repository(private=False)
        hub.repositories[name].commit({file.name: file.read_bytes() for file in files if file.stem != "manifest"})
    monkeypatch.chdir(folder)
    monkeypatch.delenv("TUITBERT_STORE", raising=False)
    monkeypatch.setattr(runner, "launch", in_this_process)
    return folder


def run_yaml(code, folder):
    """Run a recipe. A site file, or a recipe that asks for GPUs, is submitted as a dry run."""
    stages = yaml.safe_load(code).get("stages")
    (folder / ("recipe.yaml" if stages else "site.yaml")).write_text(code)
    if not stages:
        jobs = tuitbert.submit("demo", site="site.yaml", dry_run=True, store=folder / "empty").jobs
        assert jobs["demo-encoder"].script.is_file()
    elif any(stage.get("resources", {}).get("gpus") for stage in stages.values()):
        jobs = tuitbert.submit("recipe.yaml", site="site.yaml", dry_run=True).jobs
        assert all(jobs[name].script.is_file() for name in stages)
    else:
        assert tuitbert.run("recipe.yaml").keys() == stages.keys()


@each_page([page for page in PAGES if snippets(page, "yaml", "python")])
def test_yaml_and_python_snippets_run_as_pasted(page, after_the_demo):
    for language, code in snippets(page, "yaml", "python"):
        if language == "yaml":
            run_yaml(code, after_the_demo)
        else:
            exec(compile(code, str(page), "exec"), {"__name__": "__main__"})


def test_no_snippet_escapes_the_tests_by_its_fence():
    for page in PAGES:
        text = page.read_text()
        assert text.count("```") == 2 * len(snippets(page, "yaml", "python", "sh")), page


def test_the_modern_demo_runs_on_the_demos_data(after_the_demo):
    short = {"modern-encoder.steps": 2, "modern-encoder.probes": [], "modern-irony.epochs": 1}
    plan = tuitbert.run("demo-modern", overrides=short, dry_run=True)
    assert {stage.action for name, stage in plan.items() if name.startswith("demo-")} == {"skip"}
    assert tuitbert.run("demo-modern", "modern-irony", overrides=short)["modern-irony"].metrics["dev"]


@each_page([page for page in PAGES if snippets(page, "sh")])
def test_shell_snippets_use_real_commands_and_options(page):
    for _, code in snippets(page, "sh"):
        for line in re.findall(r"(?<![\w/-])tuitbert ([^)\n]+)", code):
            name, *arguments = shlex.split(line, comments=True)
            command = COMMANDS[name]
            _, extra, _ = command.make_parser(command.context_class(command)).parse_args(arguments)
            assert not extra, line
        for target in re.findall(r"^make (\S+)", code, re.MULTILINE):
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        for path in re.findall(r"\b(?:benchmarks|docs)/[\w.-]+", code):
            assert (ROOT / path).is_file()


@pytest.mark.parametrize(("name", "command"), COMMANDS.items())
def test_every_command_has_a_row_and_every_option_a_mention(name, command):
    page = (ROOT / "docs/commands.md").read_text()
    usages = [usage for row in re.findall(r"^\| (`.*?) \|", page, re.MULTILINE) for usage in re.findall("`(.*?)`", row)]
    [usage] = [each for each in usages if each.split()[0] == name]
    options = [each.opts for each in command.params if each.param_type_name == "option"]
    # An option of several commands is explained once, outside their rows.
    known = {*re.findall(r"--?[\w-]+", usage), *re.findall(r"`(--[\w-]+)", page)}
    assert [spellings for spellings in options if known.isdisjoint(spellings)] == []
    assert set(re.findall(r"(?<![\w-])--?[\w-]+", usage)) <= {each for spellings in options for each in spellings}


@pytest.mark.parametrize("name", [name for name in tuitbert.__all__ if name.islower()])
def test_the_python_page_has_each_functions_parameters(name):
    signature = re.search(rf"`{name}\((.*?)\)`", (ROOT / "docs/python.md").read_text())[1]
    explained_once = {"store", "reader", "columns", "sheet", "encoding", "quotes", "repair"}
    explained_once |= {"documents", "label_names", "decimal", "day_first"}
    parameters = inspect.signature(getattr(tuitbert, name)).parameters.keys() - explained_once
    assert set(re.findall(r"\w+", signature)) == parameters


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page(PAGES)
def test_links_and_anchors_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in readme] == []


def test_the_reference_is_current():
    generator = runpy.run_path(ROOT / "docs/generate_reference.py")
    assert generator["PAGE"].read_text() == generator["page"](), "run python docs/generate_reference.py"


def test_the_development_page_names_real_files_and_tables():
    page = (ROOT / "docs/development.md").read_text()
    assert [path for path in re.findall(r"`(\w+/[\w/]+\.py)`", page) if not (ROOT / path).is_file()] == []
    for table, path in re.findall(r"`([A-Z_]+)` in `([\w/]+\.py)`", page):
        assert re.search(rf"^{table}\b", (ROOT / path).read_text(), re.MULTILINE), table


def test_the_demo_is_the_default_pipeline_and_learns(demo):
    settings = demo.store.resolve("demo-encoder").record["settings"]
    assert (settings["model"]["architecture"], settings["optimizer"]["name"]) == ("bert", "lamb")
    assert (settings["objective"], settings["pair_objective"]) == ("masked", "next-sentence")
    assert demo.metrics("demo-sentiment")["dev"]["all"]["macro_f1"] > 50  # three classes
    summaries = demo.metrics("demo-news")["dev"]["all"]
    assert summaries["rouge1"] > summaries["lead"]["rouge1"]
