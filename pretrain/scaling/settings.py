"""The settings of the ladder stage. This module does not import torch."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from ...core.settings import Count, Settings
from ..model_settings import ModelSettings
from ..settings import PretrainSettings


def transferred_lr(lr: float, tuned_hidden: int, hidden: int) -> float:
    """Return the rate for another width, to which the best rate is inversely proportional (Yang et al., 2022)."""
    return lr * (tuned_hidden / hidden)


class Size(Settings):
    layers: Count
    hidden: Count


class LadderSettings(PretrainSettings):
    """Pretrains a pilot of each size for each length, and keeps their results but no weights. It takes the keys of
    `pretrain`, except `init`, `resume_from`, `teacher` and `sweep`. They give the longest pilot's length and the widest
    pilot's rate."""

    sizes: Annotated[list[Size], Field(min_length=1)]
    """The `layers` and `hidden` of each model. The other keys of `model` apply to all."""
    lengths: Annotated[list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1)] = [0.125, 0.25, 0.5, 1.0]
    """The pilots' lengths, as shares of the stage's. The whole schedule is compressed into each."""

    @model_validator(mode="after")
    def _check_pilots(self) -> Self:
        for key in ("init", "resume_from", "teacher"):
            if getattr(self, key):
                raise ValueError(f"the pilots of a ladder learn from the tweets alone; remove {key}")
        if self.sweep.lr:
            raise ValueError("a ladder takes one optimizer.lr; sweep it in a pretrain stage")
        if self.steps == 0:
            raise ValueError("steps is the length of the longest pilot, and cannot be 0")
        if len(set(self.sizes)) < len(self.sizes) or len(set(self.lengths)) < len(self.lengths):
            raise ValueError("a size or a length is given twice")
        for size in self.sizes:
            self._model_of(size)
        return self

    @property
    def parts(self) -> int:
        return len(self.sizes) * len(self.lengths)

    def pilots(self) -> list[PretrainSettings]:
        """Return the settings of each pilot, with the largest last. The stage's length must be in steps."""
        sizes = sorted(self.sizes, key=lambda size: size.layers * size.hidden**2)
        lengths = [math.ceil(share * self.last_step) for share in sorted(self.lengths)]
        return [self._run_of(size).as_pilot(steps) for size in sizes for steps in lengths]

    def _run_of(self, size: Size) -> PretrainSettings:
        shared = {key: getattr(self, key) for key in PretrainSettings.model_fields}
        lr = transferred_lr(self.optimizer.peak_lr, max(each.hidden for each in self.sizes), size.hidden)
        return PretrainSettings.model_construct(None, **shared | {"model": self._model_of(size)}).with_lr(lr)

    def _model_of(self, size: Size) -> ModelSettings:
        return ModelSettings.model_validate(self.model.model_dump() | size.model_dump())
