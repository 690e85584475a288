"""The CUDA branches and a step among 64 ranks, on devices and ranks that are not there."""

import json
import shutil
import subprocess
import sys

import pytest
import torch

from support import ROOT
from tuitbert.pretrain.estimate import bytes_per_token, sequences_that_fit, state_bytes
from tuitbert.pretrain.settings import PretrainSettings


@pytest.mark.skipif(not shutil.which("c++") or torch.backends.cuda.is_built(), reason="needs c++ and torch for CPUs")
def test_a_pass_never_waits_and_a_step_has_no_collective_on_the_host():
    command = [sys.executable, ROOT / "benchmarks/counts.py", "--presets", "mini", "modern-mini"]
    counts = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    passes = [each for name, each in counts.items() if name.startswith("pass")]
    assert [(each["waits"], each["flash_attention_calls"]) for each in passes] == [(0, 4)] * 4
    # One wait is ours. DeepSpeed adds one whenever it has overlapped a reduction with the backward pass.
    steps = [counts[f"step, ZeRO {stage}"] for stage in (1, 2)]
    assert [(each["waits"], each["host_collectives"]) for each in steps] == [(2, 0), (3, 0)]


@pytest.mark.parametrize("gigabytes", [12, 16, 40])
def test_the_micro_batch_fills_most_of_a_card_and_no_more(gigabytes):
    settings = PretrainSettings(data="", steps=1, model={"preset": "bert-large"})
    shape = settings.model.shape(30_000, 128)
    sequences = sequences_that_fit(settings, shape, 1, "fp16", gigabytes * 10**9)
    used = state_bytes(settings, shape, 1) + sequences * 128 * bytes_per_token(settings, shape, "fp16", on_gpu=True)
    assert 0.7 < used / (gigabytes * 10**9) < 0.9
