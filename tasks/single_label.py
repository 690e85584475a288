"""Each text has one of several classes."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, listed
from ..core.progress import warn
from ..scoring.labels import most_probable
from . import SINGLE_LABEL
from .given import ONE_LABEL, Columns, Votes, majority, refuse_marks
from .task import Answer, Cell, Floats, Labelled, Task

if TYPE_CHECKING:
    from torch import Tensor

    from ..scoring.comparison import Standing


class SingleLabel(Task):
    name, field = SINGLE_LABEL, "label"

    @classmethod
    def read(cls, records: Sequence[Labelled], model: Task | None = None) -> None:
        _columns_as_votes([record for record in records if isinstance(record.label, Columns)])
        # One list that repeats a label shows that all of its file's are votes, since a set of labels would not.
        voted = {record.file for record in records if _shows_votes(record.label)}
        for record in records:
            refuse_marks(record)
            if isinstance(record.label, list | dict):
                votes = [each[0] if isinstance(each, list) and len(each) == 1 else each for each in record.label]
                flat = isinstance(record.label, list) and not any(isinstance(each, list | dict) for each in votes)
                if not flat or (votes[1:] and record.file not in voted):
                    raise UserError(f"{record.place}: the label is not a single value. {ONE_LABEL}.")
                record.votes = [each for each in votes if each and each != "?"]
                record.label = majority(record.votes)
            record.label = record.label or None

    @classmethod
    def check(cls, splits: Mapping[str, Sequence[Labelled]]) -> None:
        from .classes import check_classes

        check_classes(splits)

    @staticmethod
    def names_in(truth: str) -> list[str]:
        return [truth]

    @classmethod
    def strata(cls, truths: Sequence[str]) -> list[Hashable]:
        return list(truths)

    def targets(self, truths: Sequence[str]) -> NDArray:
        numbers = {label: number for number, label in enumerate(self.labels)}
        return np.array([numbers[truth] for truth in truths], np.int64)

    def shares(self, votes: Sequence[str]) -> Floats:
        """A vote for a class that never wins is left out."""
        return (shares := super().shares(votes)) / shares.sum()

    def weights(self, targets: NDArray, balanced: bool) -> Floats:
        counts = np.bincount(targets)
        return counts.max() / counts[targets] if balanced else np.ones(len(targets))

    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """The targets are classes, or each class's share."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, reduction="none")

    def opinions(self, logits: Floats) -> Floats:
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def logits_of(self, opinions: Floats) -> Floats:
        return np.log(opinions + 1e-30)

    def guesses(self, learnt: Sequence[tuple[str, str]], asked: Sequence[tuple[str, str | None]]) -> dict[str, list]:
        return {"majority": [Counter(truth for _, truth in learnt).most_common(1)[0][0]] * len(asked)}

    def answers(self, logits: Floats) -> list[Answer]:
        rows = (dict(zip(self.labels, row, strict=True)) for row in self.opinions(logits).tolist())
        return [{"label": most_probable(scores), "scores": scores} for scores in rows]

    @property
    def headings(self) -> list[str]:
        return [self.field, *(f"p_{label}" for label in self.labels)]

    def cells(self, answer: Answer) -> list[Cell]:
        return [answer["label"], *(answer["scores"][label] for label in self.labels)]

    def written(self, prediction: str) -> str:
        return prediction

    def parsed(self, line: str) -> str:
        return line

    # A confusion matrix says all that these need, and stays small with a thousand classes.

    def merit(self, logits: Floats, truths: Sequence[str], metric: str) -> float:
        from scipy.special import log_softmax

        from ..scoring.confusion import confusion, score

        targets = self.targets(truths)
        if metric == "loss":
            chances = log_softmax(logits, axis=1)[np.arange(len(logits)), targets]
            return round(float(np.average(chances, weights=self.weights(targets, balanced=True))), 6)
        return round(score(confusion(targets, logits.argmax(axis=1), len(self.labels)), metric, self.labels), 4)

    def scores(self, predictions: Sequence[str], truths: Sequence[str]) -> dict[str, Any]:
        from ..scoring.classification import classification_scores

        return classification_scores(predictions, truths)

    def standings(
        self,
        truths: Sequence[str | None],
        variants: Mapping[str, list[int]],
        systems: Sequence[Sequence[Sequence[str]]],
        metric: str,
    ) -> "list[Standing]":
        from ..scoring.comparison import standings

        return standings([truth or "" for truth in truths], variants, systems, metric)


def _columns_as_votes(records: Sequence[Labelled]) -> None:
    if not records:
        return
    names = listed(records[0].label)
    if {str(cell or 0).lower() for record in records for cell in record.label.values()} <= {"0", "1", "true", "false"}:
        raise UserError(
            f"{records[0].file} has all of {names}, which hold 0 or 1. If each is a label, set task: multi-label and "
            f"label_columns: [{names}]. If each is an annotator, set annotators: [{names}]."
        )
    warn(f"{records[0].file} has all of {names}, so they are read as annotators, and their majority is the label.")
    for record in records:
        record.label = Votes(record.label.values())


def _shows_votes(label: Any) -> bool:
    if not isinstance(label, list):
        return False
    different = set(map(str, label))
    return isinstance(label, Votes) or (len(different) < len(label) and different != {"0", "1"})
