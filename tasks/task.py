"""The base class of tasks. A task defines its training targets, its loss, how logits are decoded, and its metrics."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..scoring.metrics import LOWER_IS_BETTER, round_significant
from ..scoring.scorers import Runs, Scorer, SystemScores
from . import TASKS, labels_in

if TYPE_CHECKING:
    from torch import Tensor

Floats = NDArray[np.float64]
GoldLabel = Any  # One text's label as a dataset stores it: a class, a list of labels, a number or tagged words.
Answer = dict[str, Any]  # The decoded output for one text, as `predict` prints it.
Prediction = Any  # The field of an `Answer` that is scored.
LabelledTexts = Sequence[tuple[str, GoldLabel]]


class LogitAdjustment(NamedTuple):
    """A bias and a scale for a model's logits, which are folded into its saved weights."""

    bias: Floats
    scale: float = 1.0

    def __call__(self, logits: Any) -> Any:
        return (logits + self.bias) * self.scale if self.bias.any() or self.scale != 1 else logits


class PredictionError(NamedTuple):
    """A gold label and a prediction in words, with the size of the error, which is 0 for a correct prediction."""

    expected: str
    predicted: str
    size: float


@dataclass(frozen=True)
class Task(ABC):
    labels: list[str]  # One for each logit.

    name: ClassVar[str]
    field: ClassVar[str]  # The key of the `Prediction` in an `Answer`.
    has_thresholds: ClassVar[bool] = False

    @classmethod
    def from_references(cls, references: Sequence[GoldLabel]) -> Self:
        """Return the task of a model that will be trained on these gold labels."""
        return cls(sorted({name for reference in references for name in cls.names_in(reference)}))

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(labels_in(config))

    def config(self) -> dict[str, Any]:
        """Return the entries of config.json that `from_config` needs besides the labels."""
        return {"problem_type": TASKS[self.name].problem_type}

    @property
    def names(self) -> list[str]:
        """The label names that a prediction can contain. For a tagger these are entity types, not tags."""
        return self.labels

    @staticmethod
    @abstractmethod
    def names_in(reference: GoldLabel) -> list[str]:
        """Return the label names that a gold label contains."""

    @classmethod
    def strata(cls, references: Sequence[GoldLabel]) -> list[Hashable]:
        """Return the key by which each row is stratified between splits, which is its rarest label."""
        rows = list(map(cls.names_in, references))
        counts = Counter(name for names in rows for name in names)
        return [min(names, key=counts.__getitem__, default="") for names in rows]

    # Targets and loss

    @abstractmethod
    def targets(self, references: Sequence[GoldLabel]) -> NDArray:
        """Encode gold labels as training targets, with a row for each."""

    def soft_targets(self, votes: Sequence[GoldLabel]) -> Floats:
        """Return the share of one text's annotators who gave each label."""
        return np.array([sum(label in self.names_in(vote) for vote in votes) for label in self.labels]) / len(votes)

    def sample_weights(self, targets: NDArray, balanced: bool) -> Floats:
        """Return each row's weight in the loss. With `balanced`, rows with rare labels weigh more."""
        return np.ones(len(targets))

    def initial_adjustment(self, targets: NDArray) -> LogitAdjustment:
        """Return the adjustment that moves a new head's logits, which are near zero, to the range of the targets."""
        return LogitAdjustment(np.zeros(len(self.labels)))

    @abstractmethod
    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the loss of each row, without reduction."""

    # Decoding

    def probabilities(self, logits: Floats) -> Floats:
        """Convert logits to what an ensemble averages: probabilities or, in regression, the values themselves."""
        return logits

    def to_logits(self, probabilities: Floats) -> Floats:
        """Invert `probabilities`."""
        return probabilities

    def tune_thresholds(self, logits: Any, targets: NDArray) -> Floats:
        """Return each label's best decision threshold on these held-out rows, as a logit."""
        return np.zeros(len(self.labels))

    @abstractmethod
    def decode(self, logits: Any) -> list[Answer]:
        """Decode logits of shape [texts, labels] or, for a per-token task, each text's `WordLogits`."""

    def predictions(self, logits: Any) -> list[Prediction]:
        return [answer[self.field] for answer in self.decode(logits)]

    # Metrics

    @property
    @abstractmethod
    def scorer(self) -> Scorer:
        """The task's metrics."""

    @property
    def metric(self) -> str:
        """The name of the primary metric."""
        return TASKS[self.name].metrics[0]

    def scores(
        self, predictions: Sequence[Prediction], references: Sequence[GoldLabel], intervals: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Return every metric and each class's scores, with confidence intervals for the main ones and `intervals`."""
        return self.scorer.report(predictions, references, intervals)

    def selection_score(self, logits: Any, references: Sequence[GoldLabel], metric: str) -> float:
        """Return the score by which models are selected. Higher is better, so an error is negated."""
        score = self.scorer.score(metric, self.predictions(logits), references)
        return round_significant(-score, 6) if metric in LOWER_IS_BETTER else round(score, 4)

    def require_metric(self, metric: str, references: Sequence[GoldLabel]) -> None:
        """Raise a `UserError` unless models can be selected by `metric` on these gold labels."""
        self.selection_score(np.zeros((len(references), len(self.labels))), references, metric)

    def compare(
        self, references: Sequence[GoldLabel], variants: Mapping[str, list[int]], systems: Sequence[Runs], metric: str
    ) -> list[SystemScores]:
        """Score systems on the same rows, and test each against the first. See `Scorer.compare`."""
        return self.scorer.compare(references, variants, systems, metric)

    def agreement(self, first: Sequence[Prediction], second: Sequence[Prediction]) -> float:
        """Return how far two models agree on the same texts, up to 1. By default it is the share of equal answers."""
        return sum(one == other for one, other in zip(first, second, strict=True)) / len(first)

    @abstractmethod
    def dummy_baselines(self, train: LabelledTexts, test: LabelledTexts) -> dict[str, list[Prediction]]:
        """Return the predictions of trivial baselines for `test`, by name. Its labels give only word boundaries."""

    def describe_error(self, text: str, reference: GoldLabel, prediction: Prediction) -> PredictionError:
        return PredictionError(str(reference), str(prediction), float(reference != prediction))
