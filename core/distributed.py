"""The process group of a training stage, and the collectives that stages use outside the engine."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist

from .devices import select_device
from .precision import DTYPES, fastest_precision
from .settings import Precision, TrainingResources
from .stage import Context

T = TypeVar("T")

# This is long enough for the other ranks to wait while one writes a large checkpoint to a busy file system.
COLLECTIVE_TIMEOUT = timedelta(minutes=30)


@dataclass(frozen=True)
class Hardware:
    """A rank's device, and the precision and micro-batch size on which all ranks have agreed."""

    device: torch.device
    precision: Precision
    micro_batch: int
    memory: int | None = None  # the bytes of the smallest GPU among the ranks

    @property
    def name(self) -> str:
        return _device_name(self.device)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, DTYPES[self.precision], enabled=self.precision != "fp32")


def _device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


@contextmanager
def init_distributed(context: Context, resources: TrainingResources) -> Iterator[Hardware]:
    """Initialise the stage's process group, unless it runs inside one, as under `doctor`.

    Tensors on the host go over gloo, and those on a GPU over NCCL.
    """
    device = select_device(context.local_rank)
    on_gpu = device.type == "cuda"
    # accelerate imports DeepSpeed too, which otherwise guesses the device and says so.
    os.environ["DS_ACCELERATOR"] = device.type
    if owns_group := not dist.is_initialized():
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if on_gpu else "gloo",
            init_method=context.rendezvous,
            store=None if context.rendezvous else dist.HashStore(),
            rank=context.rank,
            world_size=context.ranks,
            timeout=COLLECTIVE_TIMEOUT,
        )
    # Whatever autocast leaves in fp32 runs on the tensor cores too, unless fp32 was asked for.
    torch.backends.cuda.matmul.allow_tf32 = on_gpu and resources.precision != "fp32"
    context.device, requested = _device_name(device), resources.initial_micro_batch(on_gpu)
    memory = torch.cuda.get_device_properties(device).total_memory if on_gpu else 0
    micro_batch = min(requested, context.micro_batch_limits.get(context.device, requested))
    # Ranks must agree on the loss scale and the gradient accumulation steps, though their devices may differ.
    precision = list(DTYPES).index(resources.precision or fastest_precision(device))
    dist.all_reduce(agreed := torch.tensor([precision, micro_batch, memory]), dist.ReduceOp.MIN)
    precision, micro_batch, memory = agreed.tolist()
    try:
        yield Hardware(device, list(DTYPES)[precision], micro_batch, memory or None)
    except BaseException:
        # Only a lone rank cleans up: tearing down a group whose other ranks are mid-collective can hang.
        if owns_group and context.ranks == 1:
            dist.destroy_process_group()
        raise
    barrier()
    if owns_group:
        dist.destroy_process_group()


def all_reduce_sum(values: Sequence[float]) -> list[float]:
    """Return each value summed over all ranks, without touching the GPU."""
    totals = torch.tensor(values, dtype=torch.float64)
    dist.all_reduce(totals)
    return totals.tolist()


def barrier() -> None:
    """Wait until every rank has got here, without touching the GPU."""
    all_reduce_sum([0])


def all_gather(value: T) -> list[T]:
    """Return every rank's value, in their order."""
    return [broadcast(value, rank) for rank in range(dist.get_world_size())]


def broadcast(value: T, source: int = 0) -> T:
    """Return one rank's value on every rank."""
    box = [value]
    dist.broadcast_object_list(box, src=source, device=torch.device("cpu"))
    return box[0]
