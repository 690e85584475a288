"""Whatever makes a run faster or smaller must leave its result alone."""

import pytest
import torch
from safetensors.torch import load_file
from torch.utils._pytree import tree_map

from support import forget_process_groups, largest_difference, trained
from tuitbert.core.distributed import init_distributed
from tuitbert.core.stage import Context
from tuitbert.modeling import kernels, ops
from tuitbert.modeling.heads import PretrainingModel
from tuitbert.pretrain.data.loader import random_batch
from tuitbert.pretrain.objectives import ModelWithLoss
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.pretrain.zero import compiling
from tuitbert.pretrain.zero.engine import Engine

SHORT = {"steps": 4, "model": {"dropout": 0.1}}
on_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]


@pytest.fixture(scope="module")
def plain(built, tmp_path_factory):
    folder = trained(tmp_path_factory.mktemp("plain"), built, "pretrain", **SHORT, resources={"precision": "fp32"})
    return load_file(folder / "model.safetensors")


def weights_with(built, folder, **resources):
    return load_file(
        trained(folder, built, "pretrain", **SHORT, resources=resources | {"precision": "fp32"}) / "model.safetensors"
    )


@pytest.mark.parametrize("stage", [2, 3])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_gpu)])
def test_gradient_checkpointing_and_offloading_change_nothing(built, plain, tmp_path, stage, device):
    saving = {"zero_stage": stage, "activation_checkpointing": True, "offload_optimizer": True, "micro_batch": 5}
    assert largest_difference(weights_with(built, tmp_path, **saving), plain) < 1e-5


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_gpu)])
def test_compiling_changes_nothing_and_happens_once(built, plain, tmp_path, capsys, monkeypatch, device):
    if device == "cpu":  # generating C++ takes minutes; tracing is what depends on our code
        real = torch.compile
        monkeypatch.setattr(
            torch, "compile", lambda part, dynamic, options: real(part, dynamic=dynamic, backend="aot_eager")
        )
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    assert largest_difference(weights_with(built, tmp_path, compile=True, micro_batch=5), plain) < 1e-5
    assert "compile is not used" not in capsys.readouterr().err
    # The projections of the last layer and of the others, the update and the loss; for training and for measuring.
    assert 4 <= torch._dynamo.utils.counters["stats"]["unique_graphs"] <= 8


@pytest.mark.parametrize("stage", [0, 3])
def test_onednn_and_its_spare_rows_change_nothing(built, plain, tmp_path, monkeypatch, stage):
    monkeypatch.setattr(ops, "prefers_onednn", lambda: True)
    assert 0 < largest_difference(weights_with(built, tmp_path, zero_stage=stage), plain) < 1e-5


def test_a_compiler_that_errs_is_dropped(built, plain, tmp_path, capsys, monkeypatch):
    def wrong(part, **_):
        return lambda *inputs: tree_map(lambda each: 1.5 * each, part(*inputs))

    monkeypatch.setattr(compiling.torch, "compile", wrong)
    assert largest_difference(weights_with(built, tmp_path, compile=True), plain) == 0
    assert "torch.compile is not used: its gradient is off" in capsys.readouterr().err


@pytest.mark.parametrize(("fault", "warning"), [("wrong", "disagrees"), ("missing", "does not run")])
def test_a_kernel_that_errs_gives_way_to_the_plain_one(built, plain, tmp_path, monkeypatch, request, fault, warning):
    def sdpa(query, key, value, queries, keys):
        if fault == "missing":
            raise ImportError("no such kernel")
        return kernels.reference(query, key.flip(0), value, queries, keys)

    monkeypatch.setattr(kernels, "sdpa", sdpa)
    kernels.fastest_kernel.cache_clear()
    request.addfinalizer(kernels.fastest_kernel.cache_clear)
    with pytest.warns(UserWarning, match=warning):
        assert 0 < largest_difference(weights_with(built, tmp_path), plain) < 1e-5


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=on_gpu)])
def test_flash_attention_is_chosen_and_our_part_of_a_step_never_waits_for_the_gpu(tmp_path, device):
    forget_process_groups()
    settings = PretrainSettings(data="", steps=1, batch_size=8, model={"preset": "tiny"}, resources={"zero_stage": 0})
    with init_distributed(context := Context("step", tmp_path, tmp_path), settings.resources) as hardware:
        model = PretrainingModel(settings.encoder_config(64, 16))
        engine = Engine(ModelWithLoss(model, settings, context, hardware), settings)
        inputs = engine.module.to_device(random_batch(settings, 64, 8, 16))
        engine.train_step([inputs], 0.01, 0)
        assert kernels.fastest_kernel(hardware.device, torch.bfloat16, 64) is kernels.flash
        torch.cuda.set_sync_debug_mode("error")
        try:
            engine.module(inputs, inputs.counts)["loss"].backward()
            engine.optimizer.step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
