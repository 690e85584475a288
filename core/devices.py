"""Choosing and seeding a rank's device, and explaining why a GPU cannot be used."""

import os
import socket

import torch

from .errors import UserError

# PyPI's torch is built for CUDA 13, which needs a recent driver and has no kernels for cards before Turing.
CUDA_12_INDEX = "--index-url https://download.pytorch.org/whl/cu126"
MIN_CAPABILITY_FOR_CUDA_13 = (7, 5)


def select_device(local_rank: int, needs_gpu: bool = False) -> torch.device:
    """Make this rank's GPU the current one, check that it runs a kernel, and return it.

    Without a GPU, return the CPU, or raise `UserError` if `needs_gpu` is set.
    """
    if not (gpus := torch.cuda.device_count()):
        if needs_gpu:
            raise UserError(
                f"GPUs were asked for, and torch sees none on {socket.gethostname()}. {_explain_missing_gpus()}"
            )
        return torch.device("cpu")
    # Where a site binds one GPU to each of srun's tasks, every task knows its own as the first.
    bound = gpus == 1 and os.environ.get("SLURM_LOCALID") == str(local_rank)
    if local_rank >= gpus and not bound:
        raise UserError(
            f"There are more processes than the {gpus} visible GPUs. Lower resources.processes, "
            "or set CUDA_VISIBLE_DEVICES to nothing to train on the CPU."
        )
    device = torch.device("cuda", 0 if bound else local_rank)
    if device.index != local_rank:
        os.environ["LOCAL_RANK"] = str(device.index)  # accelerate reads the GPU's index from here
    try:
        torch.cuda.set_device(device)
        torch.ones(1, device=device).add_(1)
        torch.cuda.synchronize(device)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(
            f"torch {torch.__version__} cannot compute on GPU {device.index} of {socket.gethostname()}: {cause}. "
            f"{_suggest_remedy(cause, device)}"
        ) from None
    return device


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the generators of the CPU and of this rank's GPU.

    `torch.manual_seed` is too slow for every step, since it records a stack trace for each kind of absent accelerator.
    """
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def _explain_missing_gpus() -> str:
    if not torch.version.cuda:
        return f"torch {torch.__version__} is built without CUDA: {_reinstall_command()}"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides them all. See that the site file's setup does not set it."
    return (
        "See whether nvidia-smi lists them in such a job. If not, check the site file's partitions and gpu_option, "
        "and that a container is given the driver, as by `apptainer exec --nv`."
    )


def _suggest_remedy(cause: str, device: torch.device) -> str:
    if "driver" in cause:
        return f"Install a build for older drivers: {_reinstall_command(CUDA_12_INDEX)}"
    if "kernel image" not in cause:
        return "If other nodes work, name this one under --exclude in the site file's sbatch, and tell the site."
    old = torch.cuda.get_device_capability(device) < MIN_CAPABILITY_FOR_CUDA_13
    name = torch.cuda.get_device_name(device)
    return f"Install a build with kernels for the {name}: {_reinstall_command(CUDA_12_INDEX if old else '')}"


def _reinstall_command(index: str = "") -> str:
    return f"pip install --force-reinstall torch=={torch.__version__.partition('+')[0]} {index}".strip()
