"""Helpers shared by the tests."""

import importlib
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import time
import zipfile
from functools import partial
from pathlib import Path

import pytest
import yaml
from safetensors.torch import load_file

import warm
from tuitbert.core.plugins import SourceImporter
from tuitbert.core.stage import Context
from tuitbert.pipeline.kinds import JOBS, KINDS
from tuitbert.pipeline.run import runner
from tuitbert.pipeline.run.plan import Plan
from tuitbert.pipeline.run.recipe import BUNDLED, Recipe
from tuitbert.pipeline.store.store import Store

ROOT = Path(__file__).parents[1]
DEMO = BUNDLED / "demo-data"
REAL_DATA = Path(os.environ.get("TUITBERT_DATA") or ROOT.parent / "shared" / "data")
COMMAND = [sys.executable, "-P", "-m", "tuitbert"]
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real data sets are not here")

# Odd sizes, so that no tensor divides evenly between ranks.
MODEL = {"layers": 2, "hidden": 34, "heads": 2, "feed_forward": 67}
ENCODER = {
    "kind": "pretrain",
    "data": "tokens",
    "model": MODEL,
    # This is BERT's own pretraining, which stock transformers can repeat. The demo has our additions to it.
    "embeddings": "random",
    "emoji_weight": 0,
    "max_length": 48,
    "batch_size": 12,
    "steps": 20,
    "optimizer": {"lr": 0.01, "clip": 0.5},
    "resources": {"log_every": 1, "checkpoint_every": 5},
}
CLASSIFIER = {"kind": "classify", "data": "labelled", "encoder": "encoder", "epochs": 10, "lr": 0.001, "batch_size": 12}
# These are in the modules that `write_manual_modules` writes.
PLUGINS = {
    "optimizer": {"name": "mylab.optim:RowSGD", "lr": 0.05, "momentum": 0.5},
    "losses": [{"name": "mylab.losses:BagOfWords", "weight": 0.5}],
}
DATA_STAGES = {
    "labelled": {
        "kind": "dataset",
        "train": [str(DEMO / "sentiment-train.tsv")],
        "dev": [str(DEMO / "sentiment-dev.tsv")],
        "test": {"blind": str(DEMO / "sentiment-test.tsv")},
    },
    "tweets": {"kind": "corpus", "files": [str(DEMO / "tweets.jsonl")], "exclude": ["labelled"]},
    "vocab": {"kind": "tokenizer", "corpus": "tweets", "vocab_size": 701},
    "tokens": {"kind": "encode", "corpus": "tweets", "tokenizer": "vocab"},
}


def merged(base, **changes):
    """`base` with changes, which for a block of settings are laid over the block."""
    return base | {
        key: base.get(key, {}) | value if isinstance(value, dict) else value for key, value in changes.items()
    }


class Project:
    """A folder with a recipe and a store, used through the command line as a person would."""

    def __init__(self, folder, prefix=(), python_path=None):
        self.folder, self.store = folder, Store(folder / "artifacts")
        self.prefix, self.python_path = prefix, python_path and str(python_path)

    def write(self, **stages):
        (self.folder / "recipe.yaml").write_text(yaml.safe_dump({"stages": stages}, sort_keys=False))
        return self

    def start(self, *arguments, environment=None, **options):
        """Given an `environment`, which libraries read as they are imported, it starts a new interpreter."""
        cold = environment is not None or self.prefix or "preexec_fn" in options
        variables = os.environ | {"TUITBERT_STORE": str(self.store.root)} | (environment or {})
        if "preexec_fn" in options:
            variables["PYTHONDONTWRITEBYTECODE"] = "1"  # under a limit on file sizes, Python would cache half a module
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.folder, "text": True} | options
        start = subprocess.Popen if cold else partial(warm.Process, warm.interpreter(self.python_path))
        return start([*self.prefix, *COMMAND, *map(str, arguments)], env=variables, **options)

    def __call__(self, *arguments, status=0, stdin="", **options):
        process = self.start(*arguments, stdin=subprocess.PIPE, **options)
        stdout, stderr = process.communicate(stdin, timeout=600)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def run(self, *arguments, **options):
        return self("run", "recipe.yaml", *arguments, **options)

    def path(self, ref):
        return self.store.resolve(ref).folder

    def metrics(self, ref):
        return self.store.resolve(ref).record["metrics"]

    def model_bytes(self, ref):
        return (self.path(ref) / "model.safetensors").read_bytes()

    def weights(self, ref):
        return load_file(self.path(ref) / "model.safetensors")

    def work(self, name):
        [work] = self.store.unfinished(name)
        return work.folder

    def steps_logged(self, name):
        logs = (self.store.root / name).glob("work/*/log.jsonl")
        return max((log.read_text().count("\n") for log in logs), default=0)


def install_wheel(folder):
    """Build the wheel from a copy of the source in `folder/source`, and unpack it in `folder/installed`."""
    source = folder / "source"
    for package in ROOT.glob("*/__init__.py"):
        shutil.copytree(package.parent, source / package.parent.name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("__init__.py", "__main__.py", "py.typed", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    building = shutil.copytree(source, folder / "building")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", building]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next(building.glob("dist/*.whl"))) as wheel:
        wheel.extractall(folder / "installed")


def write_manual_modules(folder):
    """Write the manual's plug-ins, each to the file that its first line names."""
    for code, name in re.findall(
        r"^```python\n(# (\S+\.py)\n.*?)^```", (ROOT / "docs/plugins.md").read_text(), re.M | re.S
    ):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(code)


def context_in(folder):
    (folder / "output").mkdir(parents=True)
    return Context("stage", folder, folder / "output")


def label_script(export, *arguments):
    """Run an export's label.py in this process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["label.py", *map(str, arguments)])
        runpy.run_path(str(export / "label.py"), run_name="__main__")


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def largest_difference(first, second):
    assert first
    return max((tensor - second[name]).abs().max().item() for name, tensor in first.items())


def wait_until(condition, seconds=180, pause=0.03):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def forget_process_groups():
    if groups := sys.modules.get("deepspeed.utils.groups"):
        groups._WORLD_GROUP = None  # DeepSpeed would keep the process group of an earlier run


def run_stage(folder, built, kind, **changes):
    """Run a stage in this process, on `built`'s artifacts unless told otherwise, and return its metrics."""
    usual = {
        "dataset": DATA_STAGES["labelled"],
        "vectors": {"corpus": str(built.path("tweets")), "width": 24, "min_count": 1, "epochs": 30},
        "pretrain": ENCODER | {"data": str(built.path("tokens"))},
        "classify": {"data": str(built.path("labelled"))},
    }
    values = merged(usual.get(kind, {}), **changes)
    values.pop("kind", None)
    shutil.rmtree(folder / "output", ignore_errors=True)
    forget_process_groups()
    module = importlib.import_module(f"tuitbert.{KINDS[kind].module}")
    return module.run(KINDS[kind].settings(**values), context_in(folder))


def trained(folder, built, kind, **changes):
    run_stage(folder, built, kind, **changes)
    return folder / "output"


def in_this_process(job, *_, signalled=False):
    """In place of `launch`, whose workers would each spend seconds on importing torch."""
    forget_process_groups()
    kind, context = (KINDS | JOBS)[job["kind"]], job["context"]
    module = importlib.import_module(f"tuitbert.{kind.module}")
    folders = Path(context["work"]), Path(context["output"])
    known = {key: context[key] for key in ("seen_data", "corpora", "input_names") if key in context}
    context = Context(context["name"], *folders, **known, trackers=Path(context["trackers"]), signalled=signalled)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "meta_path", [SourceImporter(job["modules"]), *sys.meta_path])
        try:
            return module.run(kind.settings(**job["settings"]), context)
        finally:
            for name in job["modules"]:
                sys.modules.pop(name, None)
                sys.modules.pop(name.partition(".")[0], None)


def run_recipe(project, launch=in_this_process):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "launch", launch)
        runner.run_plan(Plan(Recipe(project.folder / "recipe.yaml"), project.store))


# For `warm.PRELUDE`: the second rank's device holds the passes of at most two sequences.
SMALL_MEMORY = """
import torch, torch.distributed as dist
from tuitbert.modeling.encoder import Encoder
def forward(self, batch, real=Encoder.forward):
    if dist.get_rank() == 1 and len(batch.layout.lengths) > 2:
        raise torch.OutOfMemoryError
    return real(self, batch)
Encoder.forward = forward
"""
# For `warm.PRELUDE`: as under NCCL, a collective finds no memory if its first use comes after a forward pass.
LAZY_CONNECTIONS = """
import torch.distributed as dist
from tuitbert.pretrain.zero.engine import Engine
used = set()
def noting(owner, name):
    def call(*arguments, real=getattr(owner, name), **options):
        assert name in used or "train_step" not in used or name == "__init__", f"{name} is first used too late"
        used.clear() if name == "__init__" else used.add(name)
        return real(*arguments, **options)
    setattr(owner, name, call)
for each in [(dist, "all_to_all_single"), (dist, "reduce"), (Engine, "train_step"), (Engine, "__init__")]:
    noting(*each)
"""
