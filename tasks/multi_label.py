"""Each text has any number of labels, or none."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.progress import warn
from . import MULTI_LABEL
from .classes import refuse_mistyped, require_classes, require_one_spelling, require_texts
from .given import Votes, refuse_marks
from .task import Adjustment, Answer, Cell, Floats, Labelled, Task, by_label, f1_of, rarest_labels

if TYPE_CHECKING:
    from torch import Tensor

Labels = list[str]
YES, NO = {"1", "true", "yes", "y", "sí", "si", "x", "verdadero"}, {"0", "false", "no", "n", "falso"}
UNKNOWN = {"", "none", "null", "na", "n/a", "nan"}
NO_LABEL = {"", "-", "NA", "NULL", "NaN", "nan"}
FEWEST_FOR_A_THRESHOLD = 5  # held-out rows with the label; a rarer one takes the threshold that suits all
CANDIDATES = 101
_SMOOTHING = np.exp(-0.5 * (np.arange(-6, 7) / 2) ** 2)


class MultiLabel(Task):
    name, field, has_thresholds = MULTI_LABEL, "labels", True

    @classmethod
    def read(cls, records: Sequence[Labelled], model: Task | None = None) -> None:
        files = defaultdict(list)
        for record in records:
            refuse_marks(record)
            files[record.file].append(record)
        cells = {cell for record in records for cell in _cells_in(record.label)}
        splitter = _Splitter(cells, model.labels if model else [])
        for members in files.values():
            given = [record.label for record in members]
            flags = {str(cell).lower() for each in given if isinstance(each, dict) for cell in each.values()}
            vectors = all(_is_vector(each) for each in given if each is not None)
            for record in members:
                if isinstance(record.label, dict) and (flags - UNKNOWN) and flags.isdisjoint(YES | NO):
                    record.label = splitter.labels(list(record.label.values()))  # such as label_1 and label_2
                elif isinstance(record.label, dict):
                    record.label = _flagged(record, blank_is_no=flags.isdisjoint(NO))
                elif isinstance(record.label, Votes):
                    record.votes = [splitter.labels(each) for each in record.label if each is not None]
                    record.label = _by_most(record.votes) if record.votes else None
                elif vectors and record.label:
                    record.label = [str(at) for at, flag in enumerate(record.label) if flag == "1"]
                elif record.label is not None:
                    record.label = splitter.labels(record.label)
            # A column that is empty all the way down is waiting for labels.
            for record in members if flags.isdisjoint(NO) and not any(each.label for each in members) else []:
                record.label = record.votes = None

    @classmethod
    def check(cls, splits: Mapping[str, Sequence[Labelled]]) -> None:
        uses = [(record, name) for records in splits.values() for record in records for name in record.label or []]
        if not any(record.label for record in splits["train"]):
            raise UserError(f"{splits['train'][0].file}: no row of train has any label.")
        require_classes(uses)
        require_one_spelling(uses)
        super().check(splits)
        require_texts(uses)
        refuse_mistyped(uses)
        if all(len(record.label) == 1 for record in splits["train"]):
            warn("every row of train has exactly one label. If they exclude each other, set task: single-label.")

    @staticmethod
    def names_in(truth: Labels) -> Labels:
        return truth

    @classmethod
    def strata(cls, truths: Sequence[Labels]) -> list[Hashable]:
        return rarest_labels(truths)

    def targets(self, truths: Sequence[Labels]) -> NDArray:
        numbers, marks = {name: at for at, name in enumerate(self.labels)}, np.zeros((len(truths), len(self.labels)))
        for row, truth in enumerate(truths):
            marks[row, [numbers[name] for name in truth]] = 1
        return marks

    def weights(self, targets: NDArray, balanced: bool) -> Floats:
        """By the row's rarest label, and only by the root, since the thresholds do the rest."""
        marks = np.column_stack([targets, ~targets.any(axis=1)])
        counts = marks.sum(axis=0)
        return np.sqrt((marks * counts.max() / np.maximum(1, counts)).max(axis=1)) ** balanced

    def start(self, targets: NDArray) -> Adjustment:
        return Adjustment(self.logits_of((targets.sum(axis=0) + 1) / (len(targets) + 2)))

    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)

    def thresholds(self, logits: Floats, targets: NDArray) -> Floats:
        shared, enough = _best_threshold(logits, targets), targets.sum(axis=0) >= FEWEST_FOR_A_THRESHOLD
        return np.array(
            [_best_threshold(logits[:, [at]], targets[:, [at]]) if own else shared for at, own in enumerate(enough)]
        )

    def linear(self, features: Any, targets: NDArray, penalty: float, balanced: bool) -> tuple[Floats, Floats]:
        from sklearn.linear_model import LogisticRegression

        weight, bias = np.zeros((len(self.labels), features.shape[1])), self.start(targets).bias
        for at in np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0)):
            options = {"class_weight": "balanced" if balanced else None, "solver": "liblinear", "random_state": 0}
            model: Any = LogisticRegression(C=10 / penalty, **options).fit(features, targets[:, at])
            weight[at], bias[at] = model.coef_[0], model.intercept_[0]
        return weight, bias

    def opinions(self, logits: Floats) -> Floats:
        return np.exp(-np.logaddexp(0, -logits))

    def logits_of(self, opinions: Floats) -> Floats:
        return np.log(opinions + 1e-12) - np.log(1 - opinions + 1e-12)

    def guesses(self, learnt: Sequence[tuple[str, Labels]], asked: Sequence[tuple[str, Any]]) -> dict[str, list]:
        return {"majority": [_by_most([truth for _, truth in learnt])] * len(asked)}

    def answers(self, logits: Floats) -> list[Answer]:
        """Our own models hold their thresholds in their biases, so one half is every label's."""
        rows = (dict(zip(self.labels, row, strict=True)) for row in self.opinions(logits).tolist())
        return [{"labels": [name for name in row if row[name] > 0.5], "scores": row} for row in rows]

    @property
    def headings(self) -> list[str]:
        return [self.field, *(f"p_{label}" for label in self.labels)]

    def cells(self, answer: Answer) -> list[Cell]:
        return ["; ".join(answer["labels"]), *(answer["scores"][label] for label in self.labels)]

    def shown(self, text: str, truth: Labels, predicted: Labels) -> tuple[str, str, float]:
        return "; ".join(truth) or "–", "; ".join(predicted) or "–", len({*truth} ^ {*predicted})

    def tallies(self, predictions: Sequence[Labels], truths: Sequence[Labels]) -> Floats:
        claimed, actual = self.targets(predictions), self.targets(truths)
        exact = (claimed == actual).all(axis=1)
        return np.column_stack([claimed * actual, actual, claimed, exact, np.ones(len(exact))])

    def metrics(self, sums: Floats) -> dict[str, Floats]:
        right, actual, claimed = counts = np.split(sums[..., :-2], 3, axis=-1)
        present = np.maximum(1, (actual + claimed > 0).sum(axis=-1))
        return {
            "macro_f1": f1_of(right, actual, claimed)["f1"].sum(axis=-1) / present,
            "micro_f1": f1_of(*(each.sum(axis=-1) for each in counts))["f1"],
            "exact_match": 100 * sums[..., -2] / sums[..., -1],
            **by_label(self.labels, right, actual, claimed),
        }


class _Splitter:
    """Parts a cell at `;` and `|`. Any weaker mark may belong to a name, as in `ciencia, salud` or `body shaming`."""

    def __init__(self, cells: set[str], known: Labels) -> None:
        self.known = set(known)
        strong = any(re.search("[;|]", cell) for cell in cells - self.known)
        self.marks = re.compile("[;|]" if strong else "[;|,]")
        self.alone = {part for cell in cells for part in self._parts(cell)} | self.known

    def labels(self, given: Any) -> Labels:
        if isinstance(given, list):
            return sorted({str(each) for each in given if each})
        return sorted({name for part in self._parts(given) for name in self._weakly_joined(part)})

    def _parts(self, cell: str) -> Labels:
        if cell in self.known:
            return [cell]
        if re.fullmatch(r"\[.*\]|\{.*\}", cell, re.DOTALL):  # as pandas and numpy write a list
            quoted = [one or other for one, other in re.findall(r"""'([^']*)'|"([^"]*)\"""", cell)]
            return quoted or [part.strip() for part in cell[1:-1].split(",") if part.strip()]
        return [part for part in map(str.strip, self.marks.split(cell)) if part not in NO_LABEL]

    def _weakly_joined(self, part: str) -> Labels:
        for marks in (r"\s*,\s*", r"\s*[+/&#]\s*", r"\s+") if part not in self.known else ():
            if len(pieces := re.split(marks, part)) > 1 and self.alone.issuperset(pieces):
                return pieces
        return [part]


def _by_most(sets: Sequence[Labels]) -> Labels:
    counts = Counter(name for each in sets for name in each)
    return sorted(name for name, count in counts.items() if 2 * count > len(sets))


def _cells_in(given: Any) -> list[str]:
    return [each for each in (given if isinstance(given, Votes) else [given]) if isinstance(each, str)]


def _is_vector(given: Any) -> bool:
    return type(given) is list and len(given) > 1 and all(each in ("0", "1") for each in given)


def _flagged(record: Labelled, blank_is_no: bool) -> Labels | None:
    cells = {name: str(cell or "").lower() for name, cell in record.label.items()}
    if UNKNOWN.issuperset(cells.values()) and not (blank_is_no and not any(record.label.values())):
        return None
    for name in (name for name, cell in cells.items() if cell and cell not in YES | NO):
        raise UserError(
            f"{record.place}: {name} is '{record.label[name]}', and each of label_columns holds 0 or 1. "
            "If they are annotators' labels, list them under annotators instead; for scores, set task: regression."
        )
    return sorted(name for name, cell in cells.items() if cell in YES)


def _best_threshold(logits: Floats, marks: NDArray) -> float:
    """For the mean F1 of these columns. The curve is smoothed first, since on few rows its sharpest peak is luck."""
    if not (found := marks.any(axis=0)).any():
        return 0.0
    logits, marks = logits[:, found], marks[:, found]
    candidates = np.linspace(max(logits.min(), -20) - 1e-3, max(logits.max(), -20), CANDIDATES)
    given = (logits > threshold for threshold in candidates)
    curve = [f1_of((each * marks).sum(axis=0), marks.sum(axis=0), each.sum(axis=0))["f1"].mean() for each in given]
    smooth = np.convolve(np.pad(curve, len(_SMOOTHING) // 2, "edge"), _SMOOTHING, "valid")
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return float(candidates[best[len(best) // 2]])
