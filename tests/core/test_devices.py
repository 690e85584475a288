"""Choosing a GPU, with torch's answers about the hardware replaced by those of the machine in question."""

import os

import pytest
import torch

from tuitbert.core.devices import select_device
from tuitbert.core.errors import UserError


@pytest.fixture
def machine(monkeypatch):
    def install(gpus, fault=None, capability=(8, 0)):
        def launch(size, device):
            if fault:
                raise RuntimeError(fault)
            kernels.append(device)
            return torch.zeros(size)

        answers = {"device_count": gpus, "get_device_capability": capability, "get_device_name": "Tesla V100"}
        for name, answer in (answers | {"set_device": None, "synchronize": None}).items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        monkeypatch.setattr(torch, "ones", launch)
        monkeypatch.setenv("LOCAL_RANK", "3")
        monkeypatch.setenv("SLURM_LOCALID", "3")
        return kernels

    kernels = []
    return install


@pytest.mark.parametrize(("visible", "index"), [(4, 3), (1, 0)])
def test_a_task_finds_its_gpu_whether_or_not_the_site_binds_it(machine, visible, index):
    kernels = machine(visible)
    assert [select_device(local_rank=3)] == kernels == [torch.device("cuda", index)]
    assert os.environ["LOCAL_RANK"] == str(index)


def test_processes_of_one_task_do_not_share_a_gpu(machine):
    machine(1)
    with pytest.raises(UserError, match="more processes than the 1 visible"):
        select_device(local_rank=1)


@pytest.mark.parametrize(
    ("fault", "capability", "remedy"),
    [
        ("CUDA error: no kernel image is available for execution on the device\nSearch…", (7, 0), "V100: pip .*cu126$"),
        ("CUDA error: no kernel image is available for execution on the device", (12, 0), r"torch==[\d.]+$"),
        ("The NVIDIA driver on your system is too old (found version 12040).", (8, 0), "older drivers: pip .*cu126$"),
        ("CUDA error: uncorrectable ECC error encountered", (8, 0), "--exclude"),
    ],
)
def test_a_gpu_that_cannot_run_a_kernel_gets_its_remedy(machine, fault, capability, remedy):
    machine(4, fault, capability)
    with pytest.raises(UserError, match=remedy):
        select_device(local_rank=0)


@pytest.mark.parametrize(
    ("cuda", "visible", "remedy"),
    [(None, "0", "built without CUDA"), ("13.0", "", "CUDA_VISIBLE_DEVICES hides"), ("13.0", "0", "nvidia-smi")],
)
def test_without_a_gpu_only_a_job_that_asked_for_one_fails(machine, monkeypatch, cuda, visible, remedy):
    machine(0)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert select_device(local_rank=1).type == "cpu"
    with pytest.raises(UserError, match=remedy):
        select_device(local_rank=0, needs_gpu=True)
