"""The shape of the code base, and of what is installed from it."""

import ast
import importlib.util
from graphlib import TopologicalSorter

import pytest

from support import ROOT, Project
from tuitbert.core.files import files_under

FLOORS = {
    **{"core": 0, "modeling": 1, "scoring": 1, "tokenizer": 1, "tasks": 2, "corpus": 3, "inference": 3},
    **{"pretrain": 4, "vectors": 4, "finetune": 5},
    **{"explain": 6, "labelling": 6, "publishing": 6, "slurm": 6, "pipeline": 7},
}


def imports_of(path):
    package = ".".join(["tuitbert", *path.relative_to(ROOT).parent.parts])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from [module] if node.module else (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_a_folder_imports_only_from_lower_floors():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == FLOORS.keys()
    for folder, floor in FLOORS.items():
        for path in (ROOT / folder).rglob("*.py"):
            others = {name.split(".")[1] for name in imports_of(path) if name.startswith("tuitbert.")} - {
                folder,
                "__version__",
            }
            allowed = set() if folder == "modeling" else {other for other in FLOORS if FLOORS[other] < floor}
            assert others <= allowed, path


def test_no_modules_form_a_circle():
    paths = [path for folder in FLOORS for path in (ROOT / folder).rglob("*.py")]
    names = (".".join(["tuitbert", *path.relative_to(ROOT).with_suffix("").parts]) for path in paths)
    TopologicalSorter(
        {name.removesuffix(".__init__"): imports_of(path) for name, path in zip(names, paths, strict=True)}
    ).prepare()


@pytest.mark.parametrize(
    "command",
    ["--help", "ls", "status", "run recipe.yaml --dry-run", "submit demo --site site.yaml --dry-run"],
)
def test_login_node_commands_import_nothing_heavy(project, command):
    project("init", "site")
    imports = project(*command.split(), environment={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "datasets", "numpy", "pyarrow"}


def test_the_wheel_is_complete_and_runs_outside_the_checkout(wheel, demo, tmp_path):
    def files_in(folder):
        return {name for name in files_under(folder) if "__pycache__" not in name}

    assert files_in(wheel / "installed/tuitbert") == files_in(wheel / "source") - {"pyproject.toml", "README.md"}
    assert demo.metrics("demo-irony")["dev"]["all"]["macro_f1"] > 60
    # The error names the folder of the bundled recipe, and so shows which installation the path selects.
    selected = {"PYTHONPATH": str(wheel / "installed")}
    error = Project(tmp_path)("run", "demo", "--set", "demo-tweets.files=x", status=2, environment=selected).stderr
    assert str(wheel / "installed") in error
