"""How evenly a model uses the rows of its product-key memories (Lample et al., 2019)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import nn

from ...core.stage import Metrics
from ...modeling.memory import ProductKeyMemory


@contextmanager
def memory_usage(model: nn.Module) -> Iterator[Metrics]:
    """Yield a dict that is filled on exit, if the model has a memory. Every rank must enter this.

    The metrics are the percentage of rows that were read, and the KL divergence of the reads from uniform, in nats.
    """
    memories, metrics = [module for module in model.modules() if isinstance(module, ProductKeyMemory)], {}
    counters = [torch.zeros(memory.config.keys**2, device=memory.keys.device) for memory in memories]
    for memory, counter in zip(memories, counters, strict=True):
        memory.usage = counter
    yield metrics
    for memory in memories:
        memory.usage = None
    if memories:
        dist.all_reduce(totals := torch.stack(counters))
        shares = totals / totals.sum(dim=1, keepdim=True)
        metrics["heldout_memory_usage"] = 100 * (totals > 0).float().mean().item()
        metrics["heldout_memory_kl"] = torch.xlogy(shares, shares * shares.shape[1]).sum(dim=1).mean().item()
