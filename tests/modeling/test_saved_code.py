"""The one file of code that is saved with a model, and the weight names of earlier releases."""

import ast
import tarfile

import pytest
import torch
from safetensors.torch import load_file

from support import ROOT, trained
from tuitbert.core import migrations
from tuitbert.inference.folders import write_modeling_file


def top_level_bindings(source):
    """Yield each name that the source binds at its top level, with what it is bound to."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0)
            yield from ((each.asname or each.name, (getattr(node, "module", ""), each.name)) for each in node.names)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, ast.unparse(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            yield from ((each.id, ast.unparse(node)) for each in ast.walk(target) if isinstance(each, ast.Name))


@pytest.mark.parametrize("module", ["modeling/portable.py", "inference/summarizers/portable_summarizer.py"])
def test_the_saved_code_is_one_file_in_which_no_name_has_two_meanings(tmp_path, module):
    write_modeling_file(module, tmp_path)
    [file] = tmp_path.iterdir()
    meanings = {}
    for name, meaning in top_level_bindings(file.read_text("utf-8")):
        assert meanings.setdefault(name, meaning) == meaning, f"rename one of the two called {name}"
    assert {"Encoder", "TuitbertConfig"} <= meanings.keys()
    assert not any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(ast.parse(file.read_bytes())))


@pytest.mark.parametrize(
    ("stored", "today"),
    [
        ("encoder.layers.0.mix.weight", "encoder.layers.0.out_proj.weight"),
        (
            "exp_avg/model.encoder.layers.11.halves.1.expand.bias",
            "exp_avg/model.encoder.layers.11.halves.1.up_proj.bias",
        ),
        ("3.contract", "3.down_proj"),
        ("mixture", "mixture"),
        ("encoder.stock.blocks.0.expand.weight", "encoder.stock.blocks.0.expand.weight"),
    ],
)
def test_former_weight_names_are_migrated(stored, today):
    assert migrations.weight_name(stored) == today


def test_a_released_checkpoint_resumes_with_its_weights_and_moments_under_todays_names(tmp_path, built):
    with tarfile.open(ROOT / "tests/release/946bbbf.tar.xz") as archive:
        wanted = tuple(f"./artifacts/{name}/" for name in ("tokens", "bert", "research", "taught"))
        archive.extractall(tmp_path, [each for each in archive if each.name.startswith(wanted)], filter="data")
    store, sizes = tmp_path / "artifacts", dict.fromkeys(("layers", "hidden", "heads", "feed_forward"))
    # With these betas and this rate, one more step leaves the weights and the moments almost as they were.
    still = {"data": str(store / "tokens/v1"), "model": sizes, "optimizer": {"lr": 1e-9, "betas": [0.999999] * 2}}
    teacher = {"teacher": str(store / "bert/v1"), "pair_objective": "none"}
    for name, step, options in (("research", 10, {}), ("taught", 2, teacher)):
        old = store / f"{name}/v1/checkpoints/step{step}"
        output = trained(tmp_path / name, built, "pretrain", resume_from=str(old), steps=step + 1, **still, **options)
        files = {path.name: load_file(path) for path in old.glob("*.safetensors")}
        assert {"encoder.layers.0.mix.weight", "training.to_teacher.weight"} & files["exp_avg.safetensors"].keys()
        for file, tensors in files.items():
            resumed = load_file(output / f"checkpoints/step{step + 1}" / file)
            torch.testing.assert_close(resumed, migrations.renamed_weights(tensors), atol=1e-6, rtol=0)
