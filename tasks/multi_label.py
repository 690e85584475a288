"""Multi-label classification: each text has any number of labels, or none."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..scoring.scorers import ClassCounts, MultiLabelScorer
from . import MULTI_LABEL
from .task import Answer, Floats, LabelledTexts, LogitAdjustment, PredictionError, Task

if TYPE_CHECKING:
    from torch import Tensor

MIN_THRESHOLD_SUPPORT = 5  # A label with fewer held-out rows takes the threshold that is best for all labels.
THRESHOLD_CANDIDATES = 101
_GAUSSIAN_KERNEL = np.exp(-0.5 * (np.arange(-6, 7) / 2) ** 2)


class MultiLabel(Task):
    name = MULTI_LABEL
    field = "labels"
    has_thresholds = True

    @staticmethod
    def names_in(reference: list[str]) -> list[str]:
        return reference

    def targets(self, references: Sequence[list[str]]) -> NDArray:
        return self.scorer.encode(references)

    def sample_weights(self, targets: NDArray, balanced: bool) -> Floats:
        """Weigh a row by the root of its rarest label's inverse frequency. Tuned thresholds correct the rest."""
        if not balanced:
            return np.ones(len(targets))
        indicators = np.column_stack([targets, ~targets.any(axis=1)])  # Having no label counts as one more label.
        counts = indicators.sum(axis=0)
        return np.sqrt((indicators * counts.max() / np.maximum(1, counts)).max(axis=1))

    def initial_adjustment(self, targets: NDArray) -> LogitAdjustment:
        """Start each label at its smoothed prior."""
        return LogitAdjustment(self.to_logits((targets.sum(axis=0) + 1) / (len(targets) + 2)))

    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)

    def probabilities(self, logits: Floats) -> Floats:
        return np.exp(-np.logaddexp(0, -logits))  # A sigmoid that cannot overflow.

    def to_logits(self, probabilities: Floats) -> Floats:
        return np.log(probabilities + 1e-12) - np.log(1 - probabilities + 1e-12)

    def tune_thresholds(self, logits: Floats, targets: NDArray) -> Floats:
        thresholds = np.full(targets.shape[1], _best_threshold(logits, targets))
        for label in np.flatnonzero(targets.sum(axis=0) >= MIN_THRESHOLD_SUPPORT):
            thresholds[label] = _best_threshold(logits[:, [label]], targets[:, [label]])
        return thresholds

    def decode(self, logits: Floats) -> list[Answer]:
        """Predict the labels above one half. Our models' tuned thresholds are already folded into their biases."""
        rows = (dict(zip(self.labels, row, strict=True)) for row in self.probabilities(logits).tolist())
        return [{"labels": [label for label in scores if scores[label] > 0.5], "scores": scores} for scores in rows]

    @property
    def scorer(self) -> MultiLabelScorer:
        return MultiLabelScorer(self.labels)

    def dummy_baselines(self, train: LabelledTexts, test: LabelledTexts) -> dict[str, list]:
        return {"majority": [majority_labels([labels for _, labels in train])] * len(test)}

    def describe_error(self, text: str, reference: list[str], prediction: list[str]) -> PredictionError:
        wrong_labels = set(reference) ^ set(prediction)
        return PredictionError("; ".join(reference) or "–", "; ".join(prediction) or "–", len(wrong_labels))


def majority_labels(label_lists: Sequence[list[str]]) -> list[str]:
    """Return the labels that more than half of the lists contain."""
    counts = Counter(label for labels in label_lists for label in labels)
    return sorted(label for label, count in counts.items() if 2 * count > len(label_lists))


def _best_threshold(logits: Floats, targets: NDArray) -> float:
    """Return the one threshold that maximises the macro-F1 of these columns."""
    if not (present := targets.any(axis=0)).any():
        return 0.0
    logits, targets = logits[:, present], targets[:, present]
    candidates = np.linspace(max(logits.min(), -20) - 1e-3, max(logits.max(), -20), THRESHOLD_CANDIDATES)
    curve = [
        ClassCounts((predicted * targets).sum(axis=0), targets.sum(axis=0), predicted.sum(axis=0)).f1.mean()
        for predicted in (logits > threshold for threshold in candidates)
    ]
    # The curve is smoothed, because on few rows its sharpest peak is noise.
    smoothed = np.convolve(np.pad(curve, len(_GAUSSIAN_KERNEL) // 2, "edge"), _GAUSSIAN_KERNEL, "valid")
    best = np.flatnonzero(smoothed >= smoothed.max() - 1e-9)
    return float(candidates[best[len(best) // 2]])
