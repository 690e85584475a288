"""Whatever makes a run faster or smaller must leave its result alone."""

import pytest
import torch
from safetensors.torch import load_file
from torch.utils._pytree import tree_map

from support import largest_difference, trained
from tuitbert.modeling import kernels, ops
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.pretrain.zero import compiling

SHORT = {"steps": 4, "model": {"dropout": 0.1}}


@pytest.fixture(scope="module")
def plain(built, tmp_path_factory):
    folder = trained(tmp_path_factory.mktemp("plain"), built, "pretrain", **SHORT, resources={"precision": "fp32"})
    return load_file(folder / "model.safetensors")


def weights_with(built, folder, **resources):
    return load_file(
        trained(folder, built, "pretrain", **SHORT, resources=resources | {"precision": "fp32"}) / "model.safetensors"
    )


@pytest.mark.parametrize("stage", [2, 3])
def test_gradient_checkpointing_and_offloading_change_nothing(built, plain, tmp_path, stage):
    saving = {"zero_stage": stage, "activation_checkpointing": True, "offload_optimizer": True, "micro_batch": 5}
    assert largest_difference(weights_with(built, tmp_path, **saving), plain) < 1e-5


@pytest.mark.parametrize("checkpointing", [False, True])
def test_the_parts_that_are_compiled_change_nothing(built, plain, tmp_path, monkeypatch, checkpointing):
    """`doctor`'s tests trace them. Here they only take the compiler's branches, with dropout and spare rows."""
    monkeypatch.setattr(compiling.torch, "compile", lambda part, **_: part)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    monkeypatch.setattr(ops, "prefers_onednn", lambda: True)
    found = weights_with(built, tmp_path, compile=True, activation_checkpointing=checkpointing, micro_batch=5)
    assert 0 < largest_difference(found, plain) < 1e-5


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
    def sdpa(query, key, value, *layouts):
        if fault == "missing":
            raise ImportError("no such kernel")
        return kernels.reference(query, key.flip(0), value, *layouts)

    monkeypatch.setattr(kernels, "sdpa", sdpa)
    kernels.fastest_kernel.cache_clear()
    request.addfinalizer(kernels.fastest_kernel.cache_clear)
    with pytest.warns(UserWarning, match=warning):
        assert 0 < largest_difference(weights_with(built, tmp_path), plain) < 1e-5


@pytest.mark.parametrize(
    ("device", "resources", "compiles"),
    [("cuda", {}, True), ("cpu", {}, False), ("cuda", {"zero_stage": 3}, False), ("cuda", {"compile": False}, False)],
)
def test_compiling_is_the_default_on_a_gpu(device, resources, compiles):
    assert PretrainSettings(data="", steps=1, resources=resources).compiles_on(device) == compiles
