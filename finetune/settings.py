"""The settings of the fine-tuning loop, and the schedule that follows from them."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from ..core.settings import Count, Seed, Share, StageSettings, TrainingResources

# A smaller batch gives more steps for the same arithmetic, so it is tried before more epochs are.
BATCH_SIZES = (32, 16, 8)


@dataclass(frozen=True)
class Schedule:
    """The length of a fine-tuning, its batch size, and its linear learning-rate schedule."""

    examples: int
    epochs: int
    batch_size: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.examples / self.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def lr_factor(self, step: int, warmup: float) -> float:
        """Return the share of the peak learning rate at a step, counted from 1. `warmup` is a share of the steps."""
        warmup_steps = max(1, round(warmup * self.steps))
        return min(step / warmup_steps, (self.steps + 1 - step) / (self.steps + 1 - warmup_steps))


class FinetuneSettings(StageSettings):
    """The keys of the fine-tuning loop: AdamW with linear warm-up and decay, keeping the best epoch on dev."""

    default_epochs: ClassVar[int]  # the default of `epochs` for a dataset that is large enough
    epochs: Count | None = None
    """The number of passes over train. Default: 3, or 15 to 30 on word vectors, or more if those are too few steps."""
    batch_size: Count | None = None
    """Examples per step, over all processes. Default: 32; without `epochs`, 16 or 8 if that gives too few steps."""
    lr: Annotated[float, Field(gt=0)] | None = None
    """The peak learning rate. Default: 0.0002 for an encoder 256 wide, and less for a wider one (0.00004 at 768). Up to
    that width a classifier takes twice as much, and a tagger four times, but at most 0.001."""
    warmup: Share = 0.1
    """The share of the steps over which the learning rate rises."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    """The weight decay of matrices. Biases and norms have none."""
    dropout: Share = 0.1
    """The dropout on hidden states. Attention weights are never dropped."""
    seed: Seed = 0
    """The seed of the new head's weights, the order of the examples and the dropout."""
    resources: TrainingResources = TrainingResources()
    """How the result is computed. Changing it never causes a rebuild."""

    def peak_lr(self, hidden: int) -> float:
        """Return `lr`, or the default for an encoder of this hidden size."""
        return self.lr or min(1e-3, 2e-4 * (256 / hidden) ** 1.5)

    def schedule(self, examples: int, min_steps: int) -> Schedule:
        """Follow `epochs` if it is set. Otherwise choose the keys that are unset so as to take `min_steps`."""
        sizes = [self.batch_size] if self.batch_size else BATCH_SIZES
        if self.epochs:
            return Schedule(examples, self.epochs, sizes[0])
        usual = [Schedule(examples, self.default_epochs, size) for size in sizes]
        longer = Schedule(examples, math.ceil(min_steps / usual[-1].steps_per_epoch), sizes[-1])
        return next((each for each in usual if each.steps >= min_steps), longer)
