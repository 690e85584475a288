"""`torch.compile` for the position-wise parts of each layer, and for the cross-entropy.

Attention stays outside, so the only size that varies is the number of tokens. That size is symbolic, so each graph
is compiled once, however the batches differ.
"""

from itertools import product

import torch
from torch import Tensor

from ...core.progress import warn
from ...modeling.layers import TransformerLayer
from ..data.loader import random_batch
from ..objectives import ModelWithLoss
from ..settings import PretrainSettings


def compile_checked(module: ModelWithLoss, settings: PretrainSettings, micro_batch: int) -> None:
    """Compile the module, and undo that with a warning unless one batch then gives the same gradient as before."""
    config = module.model.config
    # The compiler tunes its kernels on the first sizes that it sees, so on a GPU they are those of a real micro-batch.
    sequences = max(2, micro_batch) if module.hardware.device.type == "cuda" else 5
    batch = module.to_device(random_batch(settings, config.vocab_size, sequences, length=min(config.positions, 23)))
    # A gradient at the bottom of the network has passed through all of it.
    lowest = module.model.encoder.embeddings.norm.weight

    def scaled_gradient() -> Tensor:
        torch.manual_seed(0)
        loss = module(batch, batch.counts)["loss"]
        return torch.autograd.grad(loss, lowest)[0] * loss.detach()

    expected = scaled_gradient()
    layers = [layer for layer in module.modules() if isinstance(layer, TransformerLayer)]
    methods = [(module.objective, "cross_entropy"), *product(layers, ("project", "update"))]
    for owner, name in methods:
        # `fallback_random` keeps the eager generator, so that dropout draws the same masks.
        setattr(owner, name, torch.compile(getattr(owner, name), dynamic=True, options={"fallback_random": True}))
    try:
        error = ((scaled_gradient() - expected).norm() / expected.norm()).item()
        problem = None if error < 0.05 else f"its gradient is off by {error:.0%}"
    except Exception as failure:  # the compiler passes on the errors of whatever tools it calls
        problem = str(failure).strip().splitlines()[0]
    if problem:
        warn(f"torch.compile is not used: {problem}")
        for owner, name in methods:
            delattr(owner, name)
