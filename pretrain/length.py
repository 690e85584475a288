"""Turning a run's length in epochs or in tokens into steps."""

import math
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.files import read_json
from .checkpoint_index import STATE, last_checkpoint
from .data.loader import DataLoader

MAX_SAMPLE = 1 << 15  # sequences, whose mean length then has a standard error of about 0.3%


def count_steps(loader: DataLoader) -> int:
    """Return the last step of a run whose settings give `epochs` or `tokens`. It is the same on any resources."""
    settings = loader.settings
    if settings.epochs:
        return settings.in_steps(loader.epoch_size).last_step
    assert settings.tokens
    start = {"step": 0, "position": 0, "tokens": 0}
    if settings.resume_from:  # its steps may have been of another size
        start = read_json(last_checkpoint(Path(settings.resume_from)) / STATE)
    if (tokens := settings.tokens - start["tokens"]) <= 0:
        raise UserError(f"resume_from has read {start['tokens']:,} tokens, and tokens counts from the very start.")
    # The sample is the run's own first sequences. Their number follows from the estimate, which is thus repeated.
    steps, first = 1, start["position"] + settings.skip_batches * settings.batch_size
    for _ in range(3):
        sample = first + np.arange(min(steps * settings.batch_size, MAX_SAMPLE))
        mean_length = loader.build(loader.plan(sample)).tokens / len(sample)
        steps = math.ceil(tokens / mean_length / settings.batch_size)
    return start["step"] + steps
