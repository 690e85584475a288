"""How long a fine-tuning runs, and in what batches."""

import math
from dataclasses import dataclass

from .settings import FinetuneSettings

BATCH_SIZES = (32, 16, 8)  # a smaller batch gives more steps for the same arithmetic, so it comes before more epochs


@dataclass(frozen=True)
class Schedule:
    examples: int
    epochs: int
    batch_size: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.examples / self.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def share_of_peak(self, step: int, warmup: float) -> float:
        """The rate at a step, counted from 1. It rises over the share `warmup` of the steps, and then falls."""
        rising = max(1, round(warmup * self.steps))
        return min(step / rising, (self.steps + 1 - step) / (self.steps + 1 - rising))


def schedule_for(settings: FinetuneSettings, examples: int, enough_steps: int) -> Schedule:
    """Follow the settings if they give `epochs`. Otherwise choose what they leave open, so as to take enough steps."""
    sizes = [settings.batch_size] if settings.batch_size else BATCH_SIZES
    if settings.epochs:
        return Schedule(examples, settings.epochs, sizes[0])
    usual = [Schedule(examples, settings.usual_epochs, size) for size in sizes]
    longer = Schedule(examples, math.ceil(enough_steps / usual[-1].steps_per_epoch), sizes[-1])
    return next((each for each in usual if each.steps >= enough_steps), longer)
