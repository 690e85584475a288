"""Real DeepSpeed processes against a separately written single-process reference."""

from itertools import pairwise
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import reference
import warm
from reference import pretraining_values, train_on_ranks
from support import ENCODER, LAZY_CONNECTIONS, json_lines, largest_difference, merged, run_stage
from tuitbert.pretrain.optimizers import orthogonalise
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.pretrain.zero.whole_tensors import assign_owners

ARCHITECTURES = {"bert": {}, "albert": {"architecture": "albert", "embedding": 13}}
MUON = {"model": {"architecture": "modernbert", "hidden": 36}, "optimizer": {"name": "muon", "lr": 0.003}, "steps": 8}


def case(built, architecture="bert", stage=1, precision="fp32", micro_batch=3, **changes):
    resources = {"zero_stage": stage, "micro_batch": micro_batch, "precision": precision, "checkpoint_every": 20}
    return merged(pretraining_values(built, model=ARCHITECTURES[architecture], resources=resources), **changes)


def log_of(folder, name):
    return json_lines((folder / name / "output" / "log.jsonl").read_text())


def expected(folder, start, values):
    return reference.train(folder / start / "output", Path(values["data"]), PretrainSettings(**values))


@pytest.mark.parametrize("ranks", [2, 3])
def test_lamb_under_zero_is_lamb(built, tmp_path, ranks):
    short = {"steps": 5, "optimizer": {"lr": 0.05}}
    cases = {f"{name}-{stage}": case(built, name, stage, **short) for name in ARCHITECTURES for stage in range(4)}
    starts = {name: case(built, name, steps=0) for name in ARCHITECTURES}
    trained = train_on_ranks(tmp_path, ranks, cases | starts)
    for name in ARCHITECTURES:
        weights, log = expected(tmp_path, name, cases[f"{name}-1"])
        assert largest_difference(trained[name], weights) > 1e-2, "training hardly moved the weights"
        assert max(step["grad_norm"] for step in log) > ENCODER["optimizer"]["clip"], "clipping never acted"
        for stage in range(4):
            assert largest_difference(trained[f"{name}-{stage}"], weights) < 1e-5, f"{name} at stage {stage}"
            lines = log_of(tmp_path, f"{name}-{stage}")
            for metric in ("loss", "grad_norm"):
                assert [line[metric] for line in lines] == pytest.approx([step[metric] for step in log], rel=1e-4)


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_muon_under_zero_is_muon_and_resumes_on_other_ranks(built, tmp_path, monkeypatch, ranks):
    monkeypatch.setenv(warm.PRELUDE, LAZY_CONNECTIONS)
    common = MUON | {"pair_objective": "none", "micro_batch": 12, "resources": {"checkpoint_every": 4}}
    cases = {f"stage-{stage}": case(built, stage=stage, **common) for stage in range(4)}
    trained = train_on_ranks(tmp_path, ranks, cases | {"start": case(built, **common | {"steps": 0})})
    weights, log = expected(tmp_path, "start", cases["stage-1"])
    assert largest_difference(trained["start"], weights) > 1e-2, "training hardly moved the weights"
    for name in cases:
        assert largest_difference(trained[name], weights) < 1e-5, name
        assert [line["loss"] for line in log_of(tmp_path, name)] == pytest.approx([step["loss"] for step in log], 1e-4)
    alone = cases["stage-0"] | {"resume_from": str(tmp_path / "stage-3/checkpoints/step4")}
    run_stage(tmp_path / "alone", built, "pretrain", **alone)
    assert largest_difference(load_file(tmp_path / "alone/output/model.safetensors"), weights) < 1e-5


def test_muon_is_that_of_torch_and_its_work_is_shared():
    torch.manual_seed(0)
    weight = torch.zeros(96, 40, requires_grad=True)
    weight.grad = torch.randn_like(weight)
    torch.optim.Muon([weight], lr=1, weight_decay=0, adjust_lr_fn="match_rms_adamw").step()
    # torch iterates in bf16.
    assert (weight + orthogonalise(weight.grad, torch.float32)).norm() < 0.03 * weight.norm()
    owners = assign_owners(dict(enumerate([(96, 32), (32, 32), (170, 32), (32, 85)] * 3)), ranks=3)
    assert sorted(owners.values()) == [0] * 4 + [1] * 4 + [2] * 4


def test_fp16_finds_its_scale_skips_alike_at_every_stage_and_keeps_it(built, tmp_path):
    # There are so few targets that the first scales overflow.
    few = {"batch_size": 2, "masking": {"rate": 0.05}, "model": {"hidden": 32}, "steps": 12}
    half = few | {"precision": "fp16", "resources": {"checkpoint_every": 6}}
    cases = {f"stage-{stage}": case(built, stage=stage, **half) for stage in range(4)}
    resumed = case(built, stage=2, resume_from=str(tmp_path / "stage-2/checkpoints/step6"), **half)
    # A rate of next to nothing leaves the weights alone, so each step's gradient can be compared.
    still = {kind: case(built, precision=kind, optimizer={"lr": 1e-9}, **few) for kind in ("fp16", "fp32")}
    trained = train_on_ranks(tmp_path, 2, cases | still | {"resumed": resumed})

    log = log_of(tmp_path, "stage-0")
    assert log[0]["overflow"] and not log[-1].get("overflow") and not any("skipped" in line for line in log)
    for before, after in pairwise(log):
        assert after["loss_scale"] == before["loss_scale"] / (2 if before.get("overflow") else 1)
    for name in cases:
        assert [line["loss_scale"] for line in log_of(tmp_path, name)] == [line["loss_scale"] for line in log]
        assert largest_difference(trained[name], trained["stage-0"]) < 1e-3
    assert largest_difference(trained["resumed"], trained["stage-2"]) == 0
    pairs = [(a["grad_norm"], b["grad_norm"]) for a, b in zip(*(log_of(tmp_path, kind) for kind in still), strict=True)]
    assert len(finite := [pair for pair in pairs if pair[0] is not None]) > 3
    assert [ours for ours, _ in finite] == pytest.approx([exact for _, exact in finite], rel=0.01)


def test_a_teacher_and_probes_do_not_depend_on_the_ranks(built, tmp_path):
    common = MUON | {"teacher": str(built.path("encoder")), "probes": [str(built.path("labelled"))], "micro_batch": 50}
    cases = {"two": case(built, stage=3, resources={"checkpoint_every": 4}, **common)}
    cases["resumed"] = cases["two"] | {"resume_from": str(tmp_path / "two/checkpoints/step4")}
    trained = train_on_ranks(tmp_path, 2, cases)
    metrics = run_stage(tmp_path / "one", built, "pretrain", **cases["two"] | {"resources": {"zero_stage": 0}})
    assert largest_difference(trained["two"], load_file(tmp_path / "one/output/model.safetensors")) < 1e-4
    assert largest_difference(trained["resumed"], trained["two"]) < 1e-4
    log = log_of(tmp_path, "two")
    assert [line["step"] for line in log if "probes" in line] == [4, 8]
    assert log[-1]["probes"] == metrics["probes"]
    assert metrics["probes"]["labelled"]["macro_f1"] > 40


def test_adamw_frozen_heads_and_ranks_without_a_sequence(built, tmp_path):
    # Three sequences in passes of one leave the second rank's second pass empty.
    small = {"micro_batch": 1, "batch_size": 3, "steps": 4}
    cases = {
        "start": case(built, **small | {"steps": 0}),
        "adamw": case(built, stage=2, optimizer={"name": "adamw", "lr": 1e-3}, **small),
        "no-pairs": case(built, stage=3, pair_objective="none", **small),
    }
    trained = train_on_ranks(tmp_path, 2, cases)
    assert largest_difference(trained["adamw"], expected(tmp_path, "start", cases["adamw"])[0]) < 1e-5
    head = {name: trained["no-pairs"].pop(name) for name in trained["start"] if "pooler" in name or "seq_rel" in name}
    assert largest_difference(head, trained["start"]) == 0
    assert largest_difference(trained["no-pairs"], expected(tmp_path, "start", cases["no-pairs"])[0]) < 1e-5


def test_bf16_follows_fp32(built, tmp_path):
    common = {"precision": "bf16", "micro_batch": 6, "model": {"hidden": 32}, "steps": 5}
    cases = {f"stage-{stage}": case(built, stage=stage, **common) for stage in range(4)}
    trained = train_on_ranks(tmp_path, 2, cases | {"start": case(built, **common | {"steps": 0})})
    exact, _ = expected(tmp_path, "start", cases["stage-0"])

    def distance(weights):
        return torch.cat([(tensor - exact[name]).flatten() for name, tensor in weights.items()]).norm()

    for name in cases:
        assert 1e-4 < distance(trained[name]) / distance(trained["start"]) < 0.05


def test_research_options_train_alike_at_every_stage_and_resume(built, tmp_path):
    memory = {"layers": [1], "keys": 7, "nearest": 3, "width": 6, "heads": 2}
    sparse = {"position_encoding": "relative", "attention": "entmax", "memory": memory, "share_layers": True}
    options = {
        "first": {"model": sparse | {"layers": 3}},
        "second": {
            "model": {"position_encoding": "sinusoidal", "attention": "sparsemax", "embedding": 9},
            "objective": "two-way",
        },
        "third": {"model": {"position_encoding": "none", "window": 5}, "objective": "permutation", "disagreement": 0.1},
    }
    cases = {}
    for name, chosen in options.items():
        common = chosen | {"steps": 4, "micro_batch": 6}
        cases |= {
            f"{name}-{stage}": case(built, stage=stage, resources={"checkpoint_every": 2}, **common) for stage in (2, 3)
        }
        cases[f"{name}-resumed"] = case(
            built, stage=2, resume_from=str(tmp_path / f"{name}-2/checkpoints/step2"), **common
        )
    weights = train_on_ranks(tmp_path, 2, cases)
    for name, chosen in options.items():
        metrics = run_stage(tmp_path / name, built, "pretrain", steps=4, resources={"zero_stage": 0}, **chosen)
        alone = load_file(tmp_path / name / "output" / "model.safetensors")
        assert largest_difference(weights[f"{name}-2"], alone) < 1e-5
        assert largest_difference(weights[f"{name}-3"], alone) < 1e-5
        assert largest_difference(weights[f"{name}-resumed"], weights[f"{name}-2"]) == 0
        assert largest_difference(load_file(tmp_path / f"{name}-2/checkpoints/step2/model.safetensors"), alone) > 1e-4
        last = log_of(tmp_path, f"{name}-3")[-1]
        assert last.get("heldout_memory_kl", 0) == pytest.approx(metrics.get("heldout_memory_kl", 0), rel=1e-3)
        assert (0 < last.get("heldout_memory_usage", 0) <= 100) == ("memory" in chosen["model"])
