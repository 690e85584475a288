"""How much of a product-key memory is in use. One that reads few of its rows is wasted."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import nn

from ..core.stage import Metrics
from ..modeling.memory import ProductKeyMemory


@contextmanager
def memory_usage(model: nn.Module) -> Iterator[Metrics]:
    """Filled on leaving: the percentage of rows that were read, and how far the reads are from even, in nats."""
    memories, usage = [module for module in model.modules() if isinstance(module, ProductKeyMemory)], {}
    reads = [torch.zeros(memory.shape.keys**2, device=memory.keys.device) for memory in memories]
    for memory, counter in zip(memories, reads, strict=True):
        memory.reads = counter
    yield usage
    for memory in memories:
        memory.reads = None
    if memories:
        dist.all_reduce(totals := torch.stack(reads))
        shares = totals / totals.sum(dim=1, keepdim=True)
        usage["heldout_memory_usage"] = 100 * (totals > 0).float().mean().item()
        usage["heldout_memory_kl"] = torch.xlogy(shares, shares * shares.shape[1]).sum(dim=1).mean().item()
