"""What is measured of the model as it trains: the held-out losses, the probes, and the use of its memories."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from transformers import PreTrainedTokenizerFast

from ..core.stage import Metrics
from ..modeling.memory import ProductKeyMemory
from ..tokenizer.encoding import TextEncoder
from .data.batches import NO_LABEL, Stream
from .probes import Probe
from .zero.engine import Engine


class Measures:
    """Every rank must take each measure."""

    def __init__(self, stream: Stream, tokenizer: PreTrainedTokenizerFast) -> None:
        self._heldout, settings, encoder = stream.heldout(), stream.settings, TextEncoder(tokenizer)
        self._probes = [Probe(Path(folder), encoder, settings.max_length) for folder in settings.probes]

    def heldout(self, engine: Engine) -> Metrics:
        if not (size := len(self._heldout.examples)):
            return {}
        batches = self._heldout.share(0, size, dist.get_rank(), engine.ranks, engine.passes_for(size))
        untaught = (replace(batch, examples=np.full_like(batch.examples, NO_LABEL)) for batch in batches)
        with _memory_usage(engine.objective) as usage:
            figures = engine.evaluate(list(map(engine.objective.inputs, untaught)))
        pairs = {"heldout_pair_accuracy": 100 * figures["pair_accuracy"]} if figures["pairs"] else {}
        return {"heldout_masked_loss": figures["masked_loss"], **pairs, **usage}

    def probes(self, engine: Engine) -> Metrics:
        scores = {probe.name: {"macro_f1": probe.macro_f1(engine)} for probe in self._probes}
        return {"probes": scores} if scores else {}


@contextmanager
def _memory_usage(model: nn.Module) -> Iterator[Metrics]:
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
