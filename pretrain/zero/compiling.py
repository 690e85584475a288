"""`torch.compile` for the parts that treat each token alone.

Attention stays outside, so the only size that varies is the number of tokens. It is symbolic, and a graph is
compiled once however the batches differ.
"""

from itertools import product

import torch
from torch import Tensor

from ...core.progress import warn
from ...modeling.layers import AnyLayer
from ..data.batches import random_batch
from ..objective import Objective


def compile_checked(objective: Objective, micro_batch: int) -> None:
    """Compile, and undo that with a warning unless one batch then gives the gradient that it gave before."""
    shape = objective.model.shape
    # The compiler tunes its kernels on the first sizes that it sees, so on a GPU they are those of a real pass.
    sequences = micro_batch if objective.hardware.device.type == "cuda" else 5
    inputs = objective.inputs(random_batch(shape.vocab_size, max(sequences, 2), length=min(shape.positions, 23)))
    # One gradient from the bottom of the network has passed through all of it.
    deepest = objective.model.encoder.embeddings.norm.weight

    def figures() -> Tensor:
        torch.manual_seed(0)
        loss = objective(inputs, inputs.counts)["loss"]
        return torch.autograd.grad(loss, deepest)[0] * loss.detach()

    expected = figures()
    layers = [module for module in objective.modules() if isinstance(module, AnyLayer)]
    parts = [(objective, "masked_loss"), *product(layers, ("project", "update"))]
    for module, method in parts:
        # With the eager generator, so that dropout draws the same masks.
        setattr(module, method, torch.compile(getattr(module, method), dynamic=True, options={"fallback_random": True}))
    try:
        error = ((figures() - expected).norm() / expected.norm()).item()
        problem = None if error < 0.05 else f"its gradient is off by {error:.0%}"
    except Exception as failure:  # the compiler passes on the errors of whatever tools it calls
        problem = str(failure).strip().splitlines()[0]
    if problem:
        warn(f"torch.compile is not used: {problem}")
        for module, method in parts:
            delattr(module, method)
