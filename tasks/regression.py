"""Regression: each text has a number."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..scoring.scorers import RegressionScorer
from . import REGRESSION, labels_in
from .task import Answer, Floats, LabelledTexts, LogitAdjustment, PredictionError, Task

if TYPE_CHECKING:
    from torch import Tensor


class Regression(Task):
    name = REGRESSION
    field = "value"

    @classmethod
    def from_references(cls, references: Sequence[float]) -> Self:
        return cls([cls.field])

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        if len(labels := labels_in(config)) > 1:
            raise UserError(f"This regression model gives {len(labels)} values for a text, and only one is supported.")
        return cls(labels)

    @property
    def names(self) -> list[str]:
        return []

    @staticmethod
    def names_in(reference: float) -> list[str]:
        return []

    def targets(self, references: Sequence[float]) -> NDArray:
        return np.array(references, np.float64).reshape(-1, 1)

    def initial_adjustment(self, targets: NDArray) -> LogitAdjustment:
        """Let the head predict standardised targets, so that one learning rate suits any scale."""
        std = float(targets.std()) or 1.0
        return LogitAdjustment(targets.mean(axis=0) / std, std)

    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits - targets).square().sum(dim=1)

    def decode(self, logits: Floats) -> list[Answer]:
        return [{"value": value} for value in logits[:, 0].tolist()]

    @property
    def scorer(self) -> RegressionScorer:
        return RegressionScorer()

    def agreement(self, first: Sequence[float], second: Sequence[float]) -> float:
        """Return the share of the first model's variance that the second explains."""
        return float(1 - np.square(np.subtract(first, second)).mean() / (np.var(first) or 1))

    def dummy_baselines(self, train: LabelledTexts, test: LabelledTexts) -> dict[str, list]:
        return {"mean": [fmean(value for _, value in train)] * len(test)}

    def describe_error(self, text: str, reference: float, prediction: float) -> PredictionError:
        return PredictionError(f"{reference:.4g}", f"{prediction:.4g}", abs(reference - prediction))
