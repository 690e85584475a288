"""Real DeepSpeed processes against a separately written single-process reference."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import reference
from support import ENCODER, json_lines, largest_difference, merged, run_stage
from tuitbert.pretrain.settings import PretrainSettings

ARCHITECTURES = {"bert": {}, "albert": {"architecture": "albert", "embedding": 13}}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def case(built, architecture="bert", stage=1, precision="fp32", micro_batch=3, **changes):
    resources = {
        "zero_stage": stage,
        "micro_batch": micro_batch,
        "precision": precision,
        "checkpoint_every": 20,
    }
    values = merged(ENCODER, data=str(built.path("tokens")), model=ARCHITECTURES[architecture], resources=resources)
    del values["kind"]
    return merged(values, **changes)


def train(folder, ranks, cases):
    (folder / "cases.json").write_text(json.dumps(cases))
    command = [sys.executable, Path(__file__).with_name("train_cases.py"), folder]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    processes = [subprocess.Popen([*command, str(rank), str(ranks)], env=environment) for rank in range(ranks)]
    try:
        assert [process.wait(timeout=400) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
    return {name: load_file(folder / name / "output" / "model.safetensors") for name in cases}


def expected(folder, start, values):
    return reference.train(folder / start / "output", Path(values["data"]), PretrainSettings(**values))


@pytest.mark.parametrize("ranks", [2, 3, pytest.param(1, marks=[pytest.mark.gpu, needs_gpu], id="cuda")])
def test_lamb_under_zero_is_lamb(built, tmp_path, ranks):
    cases = {f"{name}-{stage}": case(built, name, stage) for name in ARCHITECTURES for stage in range(4)}
    starts = {name: case(built, name, steps=0) for name in ARCHITECTURES}
    trained = train(tmp_path, ranks, cases | starts)
    for name in ARCHITECTURES:
        weights, log = expected(tmp_path, name, cases[f"{name}-1"])
        assert largest_difference(trained[name], weights) > 1e-2, "training hardly moved the weights"
        assert max(step["grad_norm"] for step in log) > ENCODER["optimizer"]["clip"], "clipping never acted"
        for stage in range(4):
            assert largest_difference(trained[f"{name}-{stage}"], weights) < 1e-5, f"{name} at stage {stage}"
            lines = json_lines((tmp_path / f"{name}-{stage}" / "output" / "log.jsonl").read_text())
            for figure in ("loss", "grad_norm"):
                assert [line[figure] for line in lines] == pytest.approx([step[figure] for step in log], rel=1e-4)


def test_adamw_frozen_heads_and_ranks_without_a_sequence(built, tmp_path):
    # Three sequences in passes of one leave the second rank's second pass empty.
    small = {"micro_batch": 1, "batch_size": 3, "steps": 8}
    cases = {
        "start": case(built, **small | {"steps": 0}),
        "adamw": case(built, stage=2, optimizer={"name": "adamw", "lr": 1e-3}, **small),
        "no-pairs": case(built, stage=3, pair_objective="none", **small),
    }
    trained = train(tmp_path, 2, cases)
    assert largest_difference(trained["adamw"], expected(tmp_path, "start", cases["adamw"])[0]) < 1e-5
    head = {name: trained["no-pairs"].pop(name) for name in trained["start"] if "pooler" in name or "seq_rel" in name}
    assert largest_difference(head, trained["start"]) == 0
    assert largest_difference(trained["no-pairs"], expected(tmp_path, "start", cases["no-pairs"])[0]) < 1e-5


@pytest.mark.parametrize("ranks", [2, pytest.param(1, marks=[pytest.mark.gpu, needs_gpu], id="cuda")])
def test_bf16_follows_fp32(built, tmp_path, ranks):
    # Heads of a size that flash attention takes.
    common = {"precision": "bf16", "micro_batch": 6, "model": {"hidden": 32}, "steps": 10}
    cases = {f"stage-{stage}": case(built, stage=stage, **common) for stage in range(4)}
    trained = train(tmp_path, ranks, cases | {"start": case(built, **common | {"steps": 0})})
    exact, _ = expected(tmp_path, "start", cases["stage-0"])

    def distance(weights):
        return torch.cat([(tensor - exact[name]).flatten() for name, tensor in weights.items()]).norm()

    for name in cases:
        assert 1e-4 < distance(trained[name]) / distance(trained["start"]) < 0.05


def test_research_options_train_alike_at_every_stage_and_resume(built, tmp_path):
    memory = {"layers": [1], "keys": 7, "nearest": 3, "width": 6, "heads": 2}
    models = {
        "first": {
            "position_encoding": "relative",
            "attention": "entmax",
            "memory": memory,
            "share_layers": True,
            "layers": 3,
        },
        "second": {"position_encoding": "sinusoidal", "attention": "sparsemax", "embedding": 9},
        "third": {"position_encoding": "none"},
    }
    cases = {}
    for name, model in models.items():
        common = {"model": model, "steps": 4, "micro_batch": 6}
        cases |= {
            f"{name}-{stage}": case(built, stage=stage, resources={"checkpoint_every": 2}, **common) for stage in (2, 3)
        }
        cases[f"{name}-resumed"] = case(
            built, stage=2, resume_from=str(tmp_path / f"{name}-2/checkpoints/step2"), **common
        )
    weights = train(tmp_path, 2, cases)
    for name, model in models.items():
        metrics = run_stage(tmp_path / name, built, "pretrain", model=model, steps=4, resources={"zero_stage": 0})
        alone = load_file(tmp_path / name / "output" / "model.safetensors")
        assert largest_difference(weights[f"{name}-2"], alone) < 1e-5
        assert largest_difference(weights[f"{name}-3"], alone) < 1e-5
        assert largest_difference(weights[f"{name}-resumed"], weights[f"{name}-2"]) == 0
        assert largest_difference(load_file(tmp_path / f"{name}-2/checkpoints/step2/model.safetensors"), alone) > 1e-4
        last = json_lines((tmp_path / f"{name}-3" / "output" / "log.jsonl").read_text())[-1]
        assert last.get("heldout_memory_kl", 0) == pytest.approx(metrics.get("heldout_memory_kl", 0), rel=1e-3)
        assert (0 < last.get("heldout_memory_usage", 0) <= 100) == ("memory" in model)
