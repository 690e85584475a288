"""The learning rate as a function of the step."""

import math

from .settings import ScheduleSettings


def share_of_peak(schedule: ScheduleSettings, step: int, steps: int) -> float:
    """For `step` from 1 to `steps`. Decay reaches zero just after the last step, so that none is wasted."""
    warmup = max(1, round(schedule.warmup * steps if schedule.warmup < 1 else schedule.warmup))
    if step <= warmup:
        return step / warmup
    progress = (step - warmup) / (steps + 1 - warmup)
    match schedule.name:
        case "linear":
            return 1 - progress
        case "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
        case "noam":
            return math.sqrt(warmup / step)
        case "warmup-stable-decay":
            return min(1.0, (steps + 1 - step) / (round(schedule.decay * steps) + 1))
