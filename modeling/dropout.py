"""Dropout whose masks do not depend on how a batch is divided between processes or forward passes."""

import torch
from torch import Tensor

# Two tokens share a mask at one layer once in this many, and the table is redrawn at every layer and step.
MASKS = 509


def keyed_dropout(states: Tensor, keys: Tensor, rate: float) -> Tensor:
    """Draw a table of masks from torch's generator; each row of `states` takes the one that its key picks.

    The caller seeds the generator by the step and derives the keys from the example, not its place in a batch.
    """
    if rate == 0:
        return states
    kept = torch.rand(MASKS, states.shape[-1], device=states.device) >= rate
    return states * (kept / (1 - rate))[keys % MASKS].to(states.dtype)
