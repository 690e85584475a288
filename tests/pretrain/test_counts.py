"""What can be known of a run on GPUs without one: where the host waits, and how much memory a step takes."""

import json
import subprocess
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import warm
from reference import cpu_module
from support import ROOT, context_in, forget_process_groups, json_lines, run_stage
from tuitbert.core.distributed import init_distributed
from tuitbert.modeling import attention, kernels
from tuitbert.modeling.heads import PretrainingModel
from tuitbert.modeling.packing import PackedBatch
from tuitbert.pretrain import peaks, planning
from tuitbert.pretrain.data.loader import random_batch
from tuitbert.pretrain.model_settings import ModelSettings
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.pretrain.zero.engine import Engine


@pytest.mark.parametrize("preset", ["mini", "modern-mini"])
def test_a_forward_and_backward_pass_never_reads_a_value_on_the_host(monkeypatch, preset):
    """A meta tensor has no values, so any operation that would make the host wait for a GPU raises an error."""
    settings, flash_calls = PretrainSettings(data="", steps=1, model={"preset": preset}), []
    monkeypatch.setattr(attention, "fastest_kernel", lambda *_: lambda *a: flash_calls.append(1) or kernels.flash(*a))
    # The meta device has no autocast.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)
    with torch.device("meta"):
        module = cpu_module(PretrainingModel(settings.encoder_config(100, 32)), settings, device="meta").bfloat16()
    batch = module.to_device(random_batch(settings, 100, 8, 20))
    module(batch, batch.counts)["loss"].backward()
    assert len(flash_calls) == 4 and all(parameter.grad is not None for parameter in module.parameters())
    with pytest.raises(RuntimeError, match="meta"):
        batch.counts[0].item()


def test_a_step_among_64_ranks_waits_once_and_has_no_collective_on_the_host():
    command = [*warm.MODULE, ROOT / "benchmarks/counts.py", "--presets"]
    counts = json.loads(warm.Process(warm.interpreter(None), command, stdout=subprocess.PIPE).communicate()[0])
    # One wait is ours. DeepSpeed adds one whenever it has overlapped a reduction with the backward pass.
    steps = [counts[f"step, ZeRO {stage}"] for stage in (1, 2)]
    assert [(each["waits"], each["host_collectives"]) for each in steps] == [(2, 0), (3, 0)]


def test_a_sliding_window_stays_in_flash_attention(monkeypatch):
    windows = []
    monkeypatch.setattr(attention, "fastest_kernel", lambda *_: lambda *a: windows.append(a[-1]) or kernels.sdpa(*a))
    config = ModelSettings(architecture="modernbert", layers=3, hidden=16).encoder_config(9, 32)
    batch = PackedBatch.build(np.zeros(23, np.int64), np.array([20, 3]), torch.device("cpu"))
    PretrainingModel(replace(config, local_layers=(1, 2), reach=4)).encoder(batch.with_all_outputs())
    assert windows == [None, 4, 4]

    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", lambda *_, window_size: torch.tensor(window_size))
    assert kernels.flash(*[batch.ids] * 3, batch.layout, batch.layout, 4).tolist() == [4, 4]


@pytest.mark.parametrize("preset", ["mini", "modern-mini"])
def test_the_logged_share_of_the_peak_counts_the_products_that_are_performed(preset):
    settings = PretrainSettings(data="", steps=1, model={"preset": preset}, emoji_weight=0, sampled_softmax=0)
    module = cpu_module(PretrainingModel(config := settings.encoder_config(500, 40)), settings)
    batch = module.to_device(random_batch(settings, 500, 4, 40))
    in_place = lambda _, left, right, **__: 2 * left.numel() * right[1]  # noqa: E731
    with FlopCounterMode(display=False, custom_mapping={torch.ops.aten.addmm_: in_place}) as counter:
        module(batch, batch.counts)["loss"].backward()
    assert 160 * peaks.useful_flops_per_token(settings, config) == pytest.approx(counter.get_total_flops(), rel=0.03)


def test_on_a_known_card_the_log_has_the_share_of_its_peak(built, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(peaks.CARDS, "CPU", peaks.Card(1e9, 1e9))
    metrics = run_stage(tmp_path, built, "pretrain", steps=2, resources={"precision": "bf16"})
    line = json_lines((tmp_path / "output/log.jsonl").read_text())[-1]
    # Most of this model's parameters meet each token in six FLOPs, and its table only those that are masked.
    assert 0.2 < 1e9 * line["mfu"] / line["tokens_per_second"] / (6 * metrics["parameters"]) < 0.6
    assert "% of the peak" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "teraflops"),
    [("NVIDIA H100 80GB HBM3", 989), ("NVIDIA H100 PCIe", 756), ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None)],
)
def test_a_card_is_known_by_its_name(name, teraflops):
    assert ((card := peaks.card_of(name)) and card.flops / 1e12) == teraflops


def saved_activation_bytes(module, batch):
    """Return the bytes that autograd keeps for the backward pass, apart from the weights."""
    saved = {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        module(batch, batch.counts)
    weights = {parameter.untyped_storage().data_ptr() for parameter in module.parameters()}
    return sum(tensor.untyped_storage().nbytes() for address, tensor in saved.items() if address not in weights)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("architecture", ["bert", "modernbert"])
def test_estimated_activations_are_near_what_autograd_keeps(precision, architecture):
    model, resources = {"architecture": architecture, "layers": 6, "hidden": 32}, {"precision": precision}
    settings = PretrainSettings(
        data="", steps=1, batch_size=32, model=model, masking={"rate": 0.25}, resources=resources
    )
    config = settings.encoder_config(100, 128)
    module = cpu_module(PretrainingModel(config), settings, precision)
    measured = saved_activation_bytes(module, module.to_device(random_batch(settings, 100, 32, 36)))
    assert planning.estimate(settings, config, 1, on_gpu=False).activation_bytes == pytest.approx(measured, rel=0.2)


@pytest.mark.parametrize("megabytes", [12, 30])
def test_the_largest_micro_batch_fills_most_of_the_memory_and_no_more(tmp_path, monkeypatch, megabytes):
    monkeypatch.setattr(planning, "LIBRARY_BYTES", 0)
    model, resources = {"layers": 4, "hidden": 64}, {"precision": "fp32"}
    settings = PretrainSettings(data="", steps=1, batch_size=1, max_length=32, model=model, resources=resources)
    config = settings.encoder_config(500, 32)
    sequences = planning.largest_micro_batch(settings, config, 1, "fp32", megabytes * 10**6)
    forget_process_groups()
    with init_distributed(context_in(tmp_path), settings.resources):
        engine = Engine(module := cpu_module(PretrainingModel(config), settings), settings)
        activations = saved_activation_bytes(module, module.to_device(random_batch(settings, 500, sequences, 32)))
    weights = sum(parameter.nbytes for parameter in module.parameters())
    state = sum(tensor.nbytes for tensors in engine.optimizer.states.values() for tensor in tensors.values())
    # The gradients and the update are each as large as the weights.
    assert 0.7 < (3 * weights + state + activations) / (megabytes * 10**6) < 1


@pytest.mark.parametrize(
    "model",
    [
        {"preset": "albert-base"},
        {"preset": "modern-mini"},
        {"preset": "mini", "position_encoding": "relative", "embedding": 70},
        {"preset": "mini", "share_layers": True, "memory": {"layers": [2]}, "position_encoding": "none"},
    ],
)
def test_parameters_are_counted_without_building_the_model(model):
    config = ModelSettings(**model).encoder_config(1000, 128)
    with torch.device("meta"):
        assert planning.count_parameters(config) == sum(each.numel() for each in PretrainingModel(config).parameters())


def test_a_dry_run_foretells_the_run(built, tmp_path):
    metrics = built.metrics("encoder")
    for store in (built.store.root, tmp_path):  # with the data stages built, and before them
        assert f"encoder: {metrics['parameters']:,} parameters" in built.run("--dry-run", "--store", store).stderr
    assert "1,920 tokens, at 8 a sequence" in built.run("--dry-run", "--set", "encoder.max_length=8").stderr
