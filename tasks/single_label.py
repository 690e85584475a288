"""Single-label classification: each text has one of several classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..scoring.scorers import ClassificationScorer, Runs, SystemScores, classification_scores, most_probable
from . import SINGLE_LABEL
from .task import Answer, Floats, LabelledTexts, Task

if TYPE_CHECKING:
    from torch import Tensor


class SingleLabel(Task):
    name = SINGLE_LABEL
    field = "label"

    @staticmethod
    def names_in(reference: str) -> list[str]:
        return [reference]

    def targets(self, references: Sequence[str]) -> NDArray:
        return self.scorer.encode(references)

    def soft_targets(self, votes: Sequence[str]) -> Floats:
        # A vote for a class that wins on no text has no logit, so the other votes are normalised again.
        shares = super().soft_targets(votes)
        return shares / shares.sum()

    def sample_weights(self, targets: NDArray, balanced: bool) -> Floats:
        counts = np.bincount(targets)
        return counts.max() / counts[targets] if balanced else np.ones(len(targets))

    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the cross-entropy against class ids or soft targets."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, reduction="none")

    def probabilities(self, logits: Floats) -> Floats:
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def to_logits(self, probabilities: Floats) -> Floats:
        return np.log(probabilities + 1e-30)

    def decode(self, logits: Floats) -> list[Answer]:
        rows = (dict(zip(self.labels, row, strict=True)) for row in self.probabilities(logits).tolist())
        return [{"label": most_probable(scores), "scores": scores} for scores in rows]

    @property
    def scorer(self) -> ClassificationScorer:
        return ClassificationScorer(self.labels)

    def scores(
        self, predictions: Sequence[str], references: Sequence[str], intervals: Sequence[str] = ()
    ) -> dict[str, Any]:
        return classification_scores(predictions, references, intervals)

    def selection_score(self, logits: Floats, references: Sequence[str], metric: str) -> float:
        """Also accept the metric `loss`, which is the class-balanced cross-entropy."""
        targets = self.targets(references)
        if metric != "loss":
            return round(self.scorer.score_ids(metric, logits.argmax(axis=1), targets), 4)
        log_likelihoods = logits[np.arange(len(logits)), targets] - np.logaddexp.reduce(logits, axis=1)
        return round(float(np.average(log_likelihoods, weights=self.sample_weights(targets, balanced=True))), 6)

    def compare(
        self, references: Sequence[str | None], variants: Mapping[str, list[int]], systems: Sequence[Runs], metric: str
    ) -> list[SystemScores]:
        # The systems may predict classes that this task lacks.
        predicted = {label for runs in systems for run in runs for label in run}
        labels = sorted(filter(None, predicted.union(references)))
        return ClassificationScorer(labels).compare(references, variants, systems, metric)

    def dummy_baselines(self, train: LabelledTexts, test: LabelledTexts) -> dict[str, list]:
        [(majority, _)] = Counter(label for _, label in train).most_common(1)
        return {"majority": [majority] * len(test)}
