"""The checks of a GPU, run here on the CPU so that only the device is new there."""

import re

import pytest
import torch
import torch.distributed as dist

import warm
from support import Project
from tuitbert.core.stage import Context
from tuitbert.pipeline.checkup import CHECKS
from tuitbert.pipeline.run.worker import _describe_error
from tuitbert.pretrain.checkup import against_the_counts

NOT_FOR_TRAINING = ("datasets", "duckdb", "evaluate", "gensim", "lxml", "matplotlib", "onnx", "onnxruntime", "pytest")
# For `warm.PRELUDE`.
BARE_MACHINE = f"""
import socket, sys
sys.modules.update(dict.fromkeys({NOT_FOR_TRAINING}))
socket.socket.connect = None
# Two architectures have two variants of a graph each, however many batches and runs there are.
import torch
from tuitbert.pretrain.zero import compiling
compiling.MAX_VARIANTS, torch._dynamo.config.fail_on_recompile_limit_hit = 4, True
"""
FAULTY_MACHINE = """
import os
import torch.distributed as dist
from tuitbert.pretrain import checkup
from tuitbert.pretrain.zero import engine
def crash(*_):
    if dist.get_rank() == 1:
        raise RuntimeError("CUDA error: misaligned address\\nCompile with TORCH_USE_CUDA_DSA")
checkup.all_reduce = crash
checkup.attention = lambda *_: os.environ["TORCH_CUDNN_SDPA_DEPRIORITIZED"]
configured = engine._deepspeed_config
def careless(stage, *others):
    config = configured(stage, *others)
    return config | {"gradient_accumulation_steps": 1} if stage == 3 else config
engine._deepspeed_config = careless
"""


def table_of(result):
    rows = re.findall(r"^\| (\S+) *\| (passed|FAILED) \| (.*) \|$", result.stdout, re.MULTILINE)
    return {check: (outcome, finding) for check, outcome, finding in rows}


def test_every_check_passes_without_a_network_or_the_other_libraries(tmp_path, monkeypatch):
    monkeypatch.setenv(warm.PRELUDE, BARE_MACHINE)
    result = Project(tmp_path)("doctor")
    assert list(table_of(result)) == ["versions", "store", *CHECKS]
    assert result.stdout.endswith("All checks passed.\n") and not list((tmp_path / "artifacts").iterdir())


def test_a_failure_is_reported_and_the_rest_go_on(tmp_path, monkeypatch):
    monkeypatch.setenv(warm.PRELUDE, FAULTY_MACHINE)
    process = Project(tmp_path).start("doctor", "all-reduce", "attention", "muon-zero3", "fp16", "--processes", 2)
    process.stdout, _ = process.communicate(timeout=600)
    table = table_of(process)
    assert table["all-reduce"] == ("FAILED", "RuntimeError: CUDA error: misaligned address")
    assert table["attention"] == ("passed", "1")
    assert table["muon-zero3"][0] == "FAILED" and "of plain fp32" in table["muon-zero3"][1]
    assert (table["fp16"][0], process.returncode) == ("passed", 1)


def test_an_unknown_check_is_refused(tmp_path):
    assert "Did you mean" in Project(tmp_path)("doctor", "sped", status=2).stderr


@pytest.mark.parametrize(("share", "is_slow"), [(0.4, False), (0.2, True)])
def test_a_speed_is_set_against_what_the_counts_allow(share, is_slow):
    finding = against_the_counts(0.15, share, "NVIDIA H100 80GB HBM3", compiled=True)
    assert re.search(r"15% of the peak; a pass alone reaches \d+%, and the counts allow [56]\d%", finding)
    assert ("slow" in finding) == is_slow


@pytest.mark.parametrize(
    ("error", "is_full"),
    [
        (torch.OutOfMemoryError(), True),
        (dist.DistBackendError("ncclUnhandledCudaError: failed.\nLast error:\nCuda failure 2 'out of memory'"), True),
        (dist.DistBackendError("Last error:\nFailed to CUDA calloc 10485760 bytes"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), True),
        (dist.DistBackendError("Last error:\nCuda failure 217 'peer access is not supported'"), False),
    ],
)
def test_a_full_gpu_halves_the_micro_batch_whoever_reports_it(tmp_path, error, is_full):
    context = Context("stage", tmp_path, tmp_path, micro_batch=8)
    assert _describe_error(error, context).get("again", False) == is_full
    assert context.micro_batch_limits == ({"CPU": 4} if is_full else {})
