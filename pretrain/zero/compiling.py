"""`torch.compile` for the position-wise parts of each layer, and for the cross-entropy.

Attention stays outside, so the only size that varies is the number of tokens. That size is symbolic, so each graph
is compiled once, however the batches differ.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from torch import Tensor

from ...core.progress import warn
from ...modeling.layers import TransformerLayer
from ..data.loader import random_batch
from ..objectives import ModelWithLoss
from ..settings import PretrainSettings


def compile_parts(module: ModelWithLoss) -> list[tuple[Any, str]]:
    """Give the module compiled methods, and return their owners and names. They are compiled when first called."""
    layers = [layer for layer in module.modules() if isinstance(layer, TransformerLayer)]
    methods = [(module.objective, "cross_entropy"), *product(layers, ("project", "update"))]
    for owner, name in methods:
        setattr(owner, name, _compiled_for_training(getattr(owner, name)))
    return methods


def _compiled_for_training(method: Callable[..., Any]) -> Callable[..., Any]:
    """Evaluation is brief and stays eager, so that no graph is first compiled hours into a run, unchecked."""
    # `fallback_random` keeps the eager generator, so that dropout draws the same masks.
    compiled = torch.compile(method, dynamic=True, options={"fallback_random": True})
    return lambda *inputs: (compiled if torch.is_grad_enabled() else method)(*inputs)


def compile_checked(module: ModelWithLoss, settings: PretrainSettings, micro_batch: int) -> str | None:
    """Compile the module. Unless one batch then gives the same gradient as before, undo that, warn and return why."""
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

    expected, methods = scaled_gradient(), compile_parts(module)
    try:
        error = ((scaled_gradient() - expected).norm() / expected.norm()).item()
        problem = None if error < 0.05 else f"its gradient is off by {error:.0%}"
    except torch.OutOfMemoryError:
        raise  # the run starts again with a smaller micro-batch, and may compile then
    except Exception as failure:  # the compiler passes on the errors of whatever tools it calls
        problem = str(failure).strip().partition("\n")[0] or type(failure).__name__
    if problem:
        warn(f"torch.compile is not used: {problem}")
        for owner, name in methods:
            delattr(owner, name)
    return problem
