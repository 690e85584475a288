"""The check that `doctor` runs: a few training steps on random tokens, which exercise every rank and library."""

import time

import torch
import torch.distributed as dist

from ..core.distributed import init_distributed
from ..core.errors import Failure
from ..core.stage import Context, Metrics
from ..modeling.heads import PretrainingModel
from .data.loader import random_batch
from .objectives import ModelWithLoss
from .settings import PretrainSettings
from .zero.engine import Engine

SEQUENCES, LENGTH, VOCABULARY = 8, 16, 64
REDUCED_ELEMENTS = 1 << 22


def run(settings: PretrainSettings, context: Context) -> Metrics:
    with init_distributed(context, settings.resources) as hardware:
        device = hardware.device
        all_reduce = _check_all_reduce(device, context)
        torch.manual_seed(settings.seed)
        settings = settings.model_copy(update={"batch_size": SEQUENCES * context.ranks})
        model = PretrainingModel(settings.encoder_config(VOCABULARY, LENGTH))
        engine = Engine(ModelWithLoss(model, settings, context, hardware), settings)
        batches = [engine.module.to_device(random_batch(settings, VOCABULARY, SEQUENCES, LENGTH))]
        first, *_, last = (engine.train_step(batches, lr=0.01, dropout_seed=0).loss for _ in range(settings.last_step))
    if not last < first:
        raise Failure(f"Training does not learn here: the loss went from {first:.3f} to {last:.3f}.")
    if device.type == "cuda":
        properties = torch.cuda.get_device_properties(device)
        name = f"{properties.name} with {properties.total_memory / 2**30:.0f} GiB"
    else:
        name = f"CPU, {torch.get_num_threads()} threads; torch sees no GPU"
    bf16 = "supported, and the default"
    if hardware.precision != "bf16":
        bf16 = f"not native here; the default is {hardware.precision}"
    return {
        "devices": f"{context.ranks} x {name}",
        "bf16": bf16,
        "all-reduce": all_reduce,
        "training": f"{settings.steps} steps of LAMB under ZeRO: loss {first:.2f} to {last:.2f}",
    }


def _check_all_reduce(device: torch.device, context: Context) -> str:
    dist.all_reduce(torch.zeros(1, device=device))  # the first call connects the ranks, so it is not timed
    values, began = torch.full((REDUCED_ELEMENTS,), context.rank + 1.0, device=device), time.perf_counter()
    dist.all_reduce(values)
    if not (values == sum(range(context.ranks + 1))).all():
        raise Failure("An all-reduce gave a wrong sum.")
    took = 1000 * (time.perf_counter() - began)
    return f"correct across {context.ranks} ranks; {values.nbytes >> 20} MiB in {took:.0f} ms"
