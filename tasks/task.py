"""What a task is: how its labels are read, its loss, how logits become answers, and how those are scored."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, suggest
from ..scoring.metrics import LOWER_IS_BETTER
from . import DECIMALS, TASKS, labels_in

if TYPE_CHECKING:
    from torch import Tensor

    from ..scoring.comparison import Standing

Floats = NDArray[np.float64]
Answer = dict[str, Any]  # the fields of a line of `predict`
Truth = Any  # one text's label as a dataset stores it: a name, a list of names, a number or tagged words
Prediction = Any  # the chief field of an `Answer`
Cell = str | float


class Labelled(Protocol):
    """A record, whose `label` is as the file gave it until a task has read it."""

    id: str | None
    text: str | None
    label: Any
    votes: list[Truth] | None
    file: str
    line: int

    @property
    def place(self) -> str: ...


class Adjustment(NamedTuple):
    """Of a model's logits. It is folded into the saved weights."""

    bias: Floats
    scale: float = 1.0

    def __call__(self, logits: Any) -> Any:
        return (logits + self.bias) * self.scale if self.bias.any() or self.scale != 1 else logits


@dataclass(frozen=True)
class Task(ABC):
    labels: list[str]  # one for each logit

    name: ClassVar[str]
    field: ClassVar[str]  # of an `Answer`, the one that is scored
    has_thresholds: ClassVar[bool] = False

    @classmethod
    def of(cls, truths: Sequence[Truth]) -> Self:
        """For a model that is to learn these."""
        return cls(sorted({name for truth in truths for name in cls.names_in(truth)}))

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(labels_in(config))

    def config(self) -> dict[str, Any]:
        """What `from_config` needs besides the labels."""
        return {"problem_type": TASKS[self.name].problem_type}

    # Reading

    @classmethod
    @abstractmethod
    def read(cls, records: Sequence[Labelled], model: "Task | None" = None) -> None:
        """Make each label a `Truth`, or None where it is missing. `model` is the one to be scored on them."""

    @classmethod
    def check(cls, splits: Mapping[str, Sequence[Labelled]]) -> None:
        """Refuse what would train a wrong model without any sign of it."""
        cls.of([record.label for record in splits["train"]]).require_known(
            [record for records in splits.values() for record in records], "train's"
        )

    def require_known(self, records: Sequence[Labelled], whose: str) -> None:
        known = set(self.names)
        for record in (record for record in records if record.label is not None):
            for name in sorted(set(self.names_in(record.label)) - known):
                raise UserError(f"{record.place}: the label '{name}' is not among {whose} {self.names}.")

    @staticmethod
    @abstractmethod
    def names_in(truth: Truth) -> list[str]:
        """The labels that it has."""

    @property
    def names(self) -> list[str]:
        """Those that an answer can have."""
        return self.labels

    @classmethod
    def strata(cls, truths: Sequence[Truth]) -> list[Hashable]:
        """Rows of one stratum are shared out evenly between splits."""
        return [""] * len(truths)

    # Learning

    @abstractmethod
    def targets(self, truths: Sequence[Truth]) -> NDArray:
        """With a row for each."""

    def shares(self, votes: Sequence[Truth]) -> Floats:
        """Of the annotators who gave each label."""
        return np.array([sum(label in self.names_in(vote) for vote in votes) for label in self.labels]) / len(votes)

    def weights(self, targets: NDArray, balanced: bool) -> Floats:
        """Of each row in the loss."""
        return np.ones(len(targets))

    def start(self, targets: NDArray) -> Adjustment:
        """What takes a new head's logits, which lie around zero, to where the targets are."""
        return Adjustment(np.zeros(len(self.labels)))

    @abstractmethod
    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """One for each row."""

    def thresholds(self, logits: Any, targets: NDArray) -> Floats:
        """The logits from which each label is best given, on these held-out rows."""
        return np.zeros(len(self.labels))

    def linear(self, features: Any, targets: NDArray, penalty: float, balanced: bool) -> tuple[Floats, Floats]:
        """A weight and a bias for each label, for the methods that fit nothing more. Classes have their own ways."""
        raise NotImplementedError

    def opinions(self, logits: Floats) -> Floats:
        """What an average of models takes the mean of."""
        return logits

    def logits_of(self, opinions: Floats) -> Floats:
        return opinions

    @abstractmethod
    def guesses(
        self, learnt: Sequence[tuple[str, Truth]], asked: Sequence[tuple[str, Truth | None]]
    ) -> dict[str, list[Prediction]]:
        """The simplest baselines, by name. Each pair is a text and its truth, of which `asked` gives only the words."""

    # Answering

    @abstractmethod
    def answers(self, logits: Any) -> list[Answer]:
        """From [texts, labels], or for a task that is `per_token` from each text's `Words`."""

    def blank(self, texts: Sequence[str]) -> Any:
        """The logits of a model that knows nothing."""
        return np.zeros((len(texts), len(self.labels)))

    def predictions(self, logits: Any) -> list[Prediction]:
        return [answer[self.field] for answer in self.answers(logits)]

    @property
    def headings(self) -> list[str]:
        """Of the columns that a spreadsheet gains."""
        return [self.field]

    @abstractmethod
    def cells(self, answer: Answer) -> list[Cell]:
        """One for each heading."""

    def rounded(self, value: float) -> float:
        """Without the digits that say nothing."""
        return round(value, DECIMALS)

    def shown(self, text: str, truth: Truth, predicted: Prediction) -> tuple[str, str, float]:
        """Both in words, and how wrong the second is: 0 if it is right."""
        return str(truth), str(predicted), float(truth != predicted)

    def written(self, prediction: Prediction) -> str:
        """On one line, for `parsed` to read."""
        return json.dumps(prediction, ensure_ascii=False)

    def parsed(self, line: str) -> Prediction:
        return json.loads(line)

    # Scoring

    @property
    def metric(self) -> str:
        """The chief one."""
        return TASKS[self.name].metrics[0]

    def tallies(self, predictions: Sequence[Prediction], truths: Sequence[Truth]) -> Floats:
        """[rows, counts], such that every metric is a function of their sums over the rows."""
        raise NotImplementedError

    def metrics(self, sums: Floats) -> dict[str, Floats]:
        """From [..., counts]. The name of one label's figure is `figure:label`."""
        raise NotImplementedError

    def measured(self, sums: Floats, metric: str) -> Floats:
        if metric not in (metrics := self.metrics(sums)):
            raise UserError(f"There is no metric '{metric}' for this {self.name} task. {suggest(metric, metrics)}")
        return metrics[metric]

    def merit(self, logits: Any, truths: Sequence[Truth], metric: str) -> float:
        """To choose by, so higher is better."""
        value = float(self.measured(self.tallies(self.predictions(logits), truths).sum(axis=0), metric))
        return self.rounded(-value) if metric in LOWER_IS_BETTER else round(value, 4)

    def scores(self, predictions: Sequence[Prediction], truths: Sequence[Truth]) -> dict[str, Any]:
        """Everything that is reported."""
        from ..scoring.sums import report

        return report(self.tallies(predictions, truths), self.metrics, TASKS[self.name].metrics)

    def standings(
        self,
        truths: Sequence[Truth | None],
        variants: Mapping[str, list[int]],
        systems: Sequence[Sequence[Sequence[Prediction]]],
        metric: str,
    ) -> "list[Standing]":
        """Each system has the predictions of each of its seeds."""
        from ..scoring.sums import standings

        def tallied(seeds: Sequence[Sequence[Prediction]], rows: list[int]) -> Floats:
            own = [truths[row] for row in rows]
            return np.array([self.tallies([seed[row] for row in rows], own) for seed in seeds])

        tables = [{variant: tallied(seeds, rows) for variant, rows in variants.items()} for seeds in systems]
        return standings(tables, lambda sums: self.measured(sums, metric))


def rarest_labels(rows: Sequence[Sequence[str]]) -> list[Hashable]:
    counts = Counter(name for names in rows for name in names)
    return [min(names, key=counts.__getitem__, default="") for names in rows]


def by_label(labels: Sequence[str], right: Floats, actual: Floats, claimed: Floats) -> dict[str, Floats]:
    """Each label's figures, from counts of [..., labels]."""
    figures = f1_of(right, actual, claimed) | {"rows": actual}
    return {f"{name}:{label}": each[..., at] for at, label in enumerate(labels) for name, each in figures.items()}


def f1_of(right: Floats, actual: Floats, claimed: Floats) -> dict[str, Floats]:
    totals = {"f1": (actual + claimed) / 2, "precision": claimed, "recall": actual}
    return {name: 100 * right / np.maximum(0.5, total) for name, total in totals.items()}
